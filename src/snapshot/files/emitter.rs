//! Turns each document of a file into entries: finds its kind, and unwraps a list into its items.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::ManifestEntry;
use crate::api::{ObjectKind, Text, names, peek};
use crate::snapshot::{OtherObject, ParseError, RawObject};

/// Far more than kubectl writes, which is at most a List of Lists.
const MAX_NESTED_LISTS: u8 = 8;
/// Supported clusters still serve its older versions. Those of all other kinds have been removed.
const GROUP_WITH_BETA_VERSIONS: &str = "resource.k8s.io";

/// The `apiVersion` and `kind` that a list implies for its items. The items of a `PodList` state
/// neither. The `kind` is empty for a plain `List`.
#[derive(Clone, Default)]
pub struct ListItemType {
    api_version: String,
    kind: String,
}

/// For an object that is in no list.
pub static NOT_IN_A_LIST: ListItemType =
    ListItemType { api_version: String::new(), kind: String::new() };

impl ListItemType {
    /// Takes note of a top-level field of the list, if it is one of the two.
    pub fn record_field(&mut self, key: &str, value: &str) {
        match key {
            "apiVersion" => value.clone_into(&mut self.api_version),
            "kind" => value.strip_suffix("List").unwrap_or_default().clone_into(&mut self.kind),
            _ => {}
        }
    }
}

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// Takes JSON from the file's reader, and calls back with each entry and its line.
pub struct EntryEmitter<'t> {
    on_entry: &'t mut dyn FnMut(u64, ManifestEntry<'_>),
    /// Items that state no kind, with their lines. Their list's `kind` may come after `items`.
    awaiting_kind: Vec<(u64, String)>,
}

impl<'t> EntryEmitter<'t> {
    pub fn new(on_entry: &'t mut dyn FnMut(u64, ManifestEntry<'_>)) -> Self {
        Self { on_entry, awaiting_kind: Vec::new() }
    }

    /// Reports something that cannot be read.
    pub fn broken(&mut self, line: u64, cause: impl Into<String>) {
        (self.on_entry)(line, ManifestEntry::Broken(cause.into()));
    }

    /// Emits an item, or holds it back until [`Self::end_document`] if its kind is not yet known.
    pub fn item(&mut self, line: u64, json: &str, list: &ListItemType) {
        if list.kind.is_empty() && peek::<Text<'_>>(json.as_bytes(), "kind").is_err() {
            return self.awaiting_kind.push((line, json.to_owned()));
        }
        self.object(line, json, list);
    }

    /// Emits the items that were held back, with what the whole list has said about them.
    pub fn end_document(&mut self, list: &ListItemType) {
        std::mem::take(&mut self.awaiting_kind)
            .into_iter()
            .for_each(|(line, json)| self.object(line, &json, list));
    }

    /// Emits an object at once, or its items if it is a list.
    pub fn object(&mut self, line: u64, json: &str, list: &ListItemType) {
        if let Err(cause) = self.flatten(line, json, list, MAX_NESTED_LISTS) {
            self.broken(line, cause);
        }
    }

    fn flatten(
        &mut self,
        line: u64,
        json: &str,
        list: &ListItemType,
        depth: u8,
    ) -> Result<(), String> {
        if !json.starts_with('{') {
            return Err("this is not a Kubernetes object, which has apiVersion and kind".into());
        }
        let field = |name, from_list: &str| {
            let stated =
                peek::<Text<'_>>(json.as_bytes(), name).ok().filter(|text| !text.is_empty());
            let from_list = (!list.kind.is_empty()).then(|| from_list.to_owned().into());
            stated.or(from_list).ok_or_else(|| format!("this object has no {name}. Add it, or if this is part of a chart or a kustomization, render that first"))
        };
        let (kind, api_version) =
            (field("kind", &list.kind)?, field("apiVersion", &list.api_version)?);
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        if let Some(kind) = ObjectKind::of(&api_version, &kind) {
            let (served, name) = (kind.api_names().api_version(), kind.name());
            if *api_version != *served && group != GROUP_WITH_BETA_VERSIONS {
                return Err(format!(
                    "Kubernetes does not serve {name} in {api_version}. Use apiVersion: {served}"
                ));
            }
            (self.on_entry)(line, ManifestEntry::Object(RawObject { kind, json }));
            return Ok(());
        }
        if !names::is_dns_label(&kind.to_ascii_lowercase()) {
            return Err(format!(
                "\"{kind}\" is not a kind. Write it in plain letters, such as Deployment"
            ));
        }
        // A near miss such as `kind: deployment` is an error. Skipping it would hide a workload.
        let is_built_in = !api_version.contains('.');
        let intended =
            ObjectKind::all().find(|known| is_built_in && known.name().eq_ignore_ascii_case(&kind));
        if let Some(intended) = intended {
            let (version, name) = (intended.api_names().api_version(), intended.name());
            return Err(format!(
                "there is no kind {kind} in {api_version}. Use apiVersion: {version} and kind: {name}"
            ));
        }
        let List { items } =
            serde_json::from_str(json).map_err(|error| ParseError::from(error).to_string())?;
        if items.is_none() && !kind.ends_with("List") {
            (self.on_entry)(line, ManifestEntry::Other(OtherObject { group, kind: &kind, json }));
        }
        let mut item_type = ListItemType::default();
        item_type.record_field("apiVersion", &api_version);
        item_type.record_field("kind", &kind);
        let depth = depth.checked_sub(1).ok_or("these Lists are nested too deeply")?;
        for item in items.into_iter().flatten() {
            if let Err(cause) = self.flatten(line, item.get(), &item_type, depth) {
                self.broken(line, cause);
            }
        }
        Ok(())
    }
}
