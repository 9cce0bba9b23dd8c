//! The files that a kustomization names. Paths are canonical.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The lists whose entries are a patch's path, or have it as `path`.
const PATCH_LISTS: [&str; 3] = ["patches", "patchesStrategicMerge", "patchesJson6902"];
const PATCH_TRANSFORMERS: [&str; 3] =
    ["PatchTransformer", "PatchStrategicMergeTransformer", "PatchJson6902Transformer"];

pub struct Kustomization<'a> {
    folder: &'a Path,
    fields: Value,
}

impl<'a> Kustomization<'a> {
    /// `None` if the folder has none that can be read.
    pub fn read(folder: &'a Path) -> Option<Self> {
        let mut documents = FILE_NAMES.iter().flat_map(|name| documents_in(&folder.join(name)));
        Some(Self { folder, fields: documents.next()? })
    }

    pub fn resources(&self) -> Vec<PathBuf> {
        self.files(entries(&self.fields, "resources"))
    }

    /// Its own, and those of its transformers, each of which is a file or is written in place.
    pub fn patches(&self) -> Vec<PathBuf> {
        let listed = PATCH_LISTS.iter().flat_map(|list| entries(&self.fields, list));
        let mut patches = self.files(listed);
        let transformers = entries(&self.fields, "transformers").filter_map(Value::as_str);
        let documents = transformers.flat_map(|entry| match entry.contains('\n') {
            true => parse(entry),
            false => documents_in(&self.folder.join(entry)),
        });
        for transformer in documents.filter(|document| has_kind(document, &PATCH_TRANSFORMERS)) {
            patches.extend(self.files(entries(&transformer, "paths").chain([&transformer])));
        }
        patches
    }

    fn files<'v>(&self, entries: impl Iterator<Item = &'v Value>) -> Vec<PathBuf> {
        let paths = entries.filter_map(|entry| entry.get("path").unwrap_or(entry).as_str());
        paths.filter_map(|path| self.folder.join(path).canonicalize().ok()).collect()
    }
}

/// Whether the file is a kustomization that gives its kind alone, which kustomize accepts.
pub fn has_no_api_version(file: &Path) -> bool {
    FILE_NAMES.iter().any(|name| file.ends_with(name))
        && matches!(&*documents_in(file), [only]
            if only.get("apiVersion").is_none() && has_kind(only, &["Kustomization", "Component"]))
}

fn has_kind(document: &Value, kinds: &[&str]) -> bool {
    document.get("kind").and_then(Value::as_str).is_some_and(|kind| kinds.contains(&kind))
}

fn entries<'v>(document: &'v Value, list: &str) -> impl Iterator<Item = &'v Value> + use<'v> {
    document.get(list).and_then(Value::as_array).into_iter().flatten()
}

/// Reading anything but a regular file could block.
fn documents_in(file: &Path) -> Vec<Value> {
    let text = file.is_file().then(|| fs::read_to_string(file).ok()).flatten();
    text.as_deref().map(parse).unwrap_or_default()
}

fn parse(text: &str) -> Vec<Value> {
    let options =
        serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
    serde_saphyr::from_multiple_with_options(text, options).unwrap_or_default()
}
