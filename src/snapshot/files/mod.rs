//! Reads files of Kubernetes objects as kubectl does, one object at a time, so that a list of any
//! length takes the memory of one item.

mod json;
mod lines;
mod scalar;
mod yaml;

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::api::{ObjectKind, Text, names, peek};
use crate::snapshot::{Object, ParseError};

/// The API server takes 3 MiB, which indentation can make several times longer.
const MAX_OBJECT_BYTES: usize = 64 << 20;
const BUFFER_BYTES: usize = 256 << 10;
/// kubectl makes a List of Lists at most.
const MAX_NESTED_LISTS: u8 = 8;

/// One document or list item.
pub enum Entry<'a> {
    Object(Object<'a>),
    /// An object of a kind that does not bear on placement.
    Other,
    /// Why it cannot be read.
    Broken(String),
}

/// Hands each entry to `take`, with its line. Reading goes on after a broken document.
pub fn read(source: impl Read, take: &mut dyn FnMut(u64, Entry<'_>)) -> io::Result<()> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    let mut text = BufReader::with_capacity(BUFFER_BYTES, text);
    let mut start = Vec::new();
    text.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut start)?;
    // As for kubectl, JSON is a stream of values with no "---" between them.
    let is_json = start.iter().filter(|byte| !byte.is_ascii_whitespace()).take(2).eq(b"{\"")
        && !start.as_slice().split(|byte| *byte == b'\n').any(lines::is_separator);
    let (whole, mut sink) =
        (io::Cursor::new(start).chain(text), Sink { take, unnamed: Vec::new() });
    let whole: &mut dyn BufRead = &mut { whole };
    if is_json { json::read(whole, &mut sink) } else { yaml::read(whole, &mut sink) }?;
    sink.end_of(&UNLISTED);
    Ok(())
}

/// What a list says of its items, which in a `PodList` say nothing.
#[derive(Clone, Default)]
struct ListType {
    api_version: String,
    kind: String,
}

/// For an object that is in no list.
static UNLISTED: ListType = ListType { api_version: String::new(), kind: String::new() };

impl ListType {
    fn note(&mut self, key: &str, value: &str) {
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

struct Sink<'t> {
    take: &'t mut dyn FnMut(u64, Entry<'_>),
    /// Items with no kind, which their list may yet give after them.
    unnamed: Vec<(u64, String)>,
}

impl Sink<'_> {
    fn broken(&mut self, line: u64, cause: impl Into<String>) {
        (self.take)(line, Entry::Broken(cause.into()));
    }

    fn item(&mut self, line: u64, json: &str, list: &ListType) {
        if list.kind.is_empty() && peek::<Text<'_>>(json.as_bytes(), "kind").is_err() {
            return self.unnamed.push((line, json.to_owned()));
        }
        self.object(line, json, list);
    }

    fn end_of(&mut self, list: &ListType) {
        std::mem::take(&mut self.unnamed)
            .into_iter()
            .for_each(|(line, json)| self.object(line, &json, list));
    }

    fn object(&mut self, line: u64, json: &str, list: &ListType) {
        if let Err(cause) = self.flatten(line, json, list, MAX_NESTED_LISTS) {
            self.broken(line, cause);
        }
    }

    fn flatten(&mut self, line: u64, json: &str, list: &ListType, depth: u8) -> Result<(), String> {
        if !json.starts_with('{') {
            return Err("this is not a Kubernetes object, which has apiVersion and kind".into());
        }
        let field = |name, of_list: &str| {
            let own = peek::<Text<'_>>(json.as_bytes(), name).ok().filter(|own| !own.is_empty());
            let of_list = (!list.kind.is_empty()).then(|| of_list.to_owned().into());
            own.or(of_list).ok_or_else(|| format!("this object has no {name}. Add it, or if this is part of a chart or a kustomization, render that first"))
        };
        let (kind, api_version) =
            (field("kind", &list.kind)?, field("apiVersion", &list.api_version)?);
        if let Some(kind) = ObjectKind::of(&api_version, &kind) {
            (self.take)(line, Entry::Object(Object { kind, json }));
            return Ok(());
        }
        if !names::is_dns_label(&kind.to_ascii_lowercase()) {
            return Err(format!(
                "\"{kind}\" is not a kind. Write it in plain letters, such as Deployment"
            ));
        }
        // The API server serves no such kind, so passing over it would hide a workload.
        let is_built_in = !api_version.contains('.');
        let meant =
            ObjectKind::all().find(|known| is_built_in && known.name().eq_ignore_ascii_case(&kind));
        if let Some(meant) = meant {
            let (version, name) = (meant.api_names().api_version(), meant.name());
            return Err(format!(
                "there is no kind {kind} in {api_version}. Use apiVersion: {version} and kind: {name}"
            ));
        }
        let List { items } =
            serde_json::from_str(json).map_err(|error| ParseError::from(error).to_string())?;
        if items.is_none() && !kind.ends_with("List") {
            (self.take)(line, Entry::Other);
        }
        let mut own = ListType::default();
        own.note("apiVersion", &api_version);
        own.note("kind", &kind);
        let depth = depth.checked_sub(1).ok_or("these Lists are nested too deeply")?;
        for item in items.into_iter().flatten() {
            if let Err(cause) = self.flatten(line, item.get(), &own, depth) {
                self.broken(line, cause);
            }
        }
        Ok(())
    }
}
