//! The files in a repository that cannot be judged as they stand.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use crate::reports::formatting::{count, short_list};

const KUSTOMIZATION_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The lists in a kustomization whose entries are a patch's path, or have it as `path`.
const PATCH_LISTS: [&str; 3] = ["patches", "patchesStrategicMerge", "patchesJson6902"];

#[derive(Serialize)]
pub struct LeftOutFile {
    pub file: String,
    pub reason: LeftOutReason,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LeftOutReason {
    ChartTemplate,
    KustomizePatch,
    NotKubernetes,
}

/// One sentence for each reason, with how to check those files.
pub fn describe_left_out(files: &[LeftOutFile]) -> Vec<String> {
    let sorted = files.iter().sorted_by_key(|file| file.reason).collect_vec();
    let sentence = |same: &[&LeftOutFile]| {
        let (what, hint) = match same.first()?.reason {
            LeftOutReason::ChartTemplate => (
                "from a chart's templates",
                " Check the rendered chart: helm template CHART | poolguard check -",
            ),
            LeftOutReason::KustomizePatch => (
                "that a kustomization uses as a patch",
                " Check the rendered overlay: kubectl kustomize FOLDER | poolguard check -",
            ),
            LeftOutReason::NotKubernetes => ("with no Kubernetes object", ""),
        };
        let names = short_list(same.iter().map(|file| &file.file));
        Some(format!("Left out {} {what}: {names}.{hint}", count(same.len(), "file")))
    };
    sorted.chunk_by(|a, b| a.reason == b.reason).filter_map(sentence).collect()
}

/// The files that only Helm or kustomize can turn into objects. Paths are canonical.
pub struct UnrenderedFiles {
    template_folders: HashSet<PathBuf>,
    patches: HashSet<PathBuf>,
}

impl UnrenderedFiles {
    /// Looks for charts and kustomizations in every folder that holds one of the files, or is above it.
    pub fn around(files: &[PathBuf]) -> Self {
        let parents = files.iter().filter_map(|file| file.parent()).unique();
        let parents = parents.filter_map(|folder| folder.canonicalize().ok()).collect_vec();
        let folders = parents.iter().flat_map(|folder| folder.ancestors()).unique().collect_vec();
        let charts = folders.iter().filter(|folder| folder.join("Chart.yaml").is_file());
        Self {
            template_folders: charts.map(|chart| chart.join("templates")).collect(),
            patches: folders.iter().flat_map(|folder| patches_in(folder)).collect(),
        }
    }

    pub fn reason_for(&self, file: &Path) -> Option<LeftOutReason> {
        if self.template_folders.is_empty() && self.patches.is_empty() {
            return None;
        }
        // A template may be a link to a file outside its chart.
        let folder = file.parent()?.canonicalize().ok()?;
        if folder.ancestors().any(|above| self.template_folders.contains(above)) {
            return Some(LeftOutReason::ChartTemplate);
        }
        // A chart's values may have any key, `apiVersion` and `kind` included.
        let is_values = file.file_name()?.as_encoded_bytes().starts_with(b"values");
        if is_values && self.template_folders.contains(&folder.join("templates")) {
            return Some(LeftOutReason::NotKubernetes);
        }
        self.patches.contains(&file.canonicalize().ok()?).then_some(LeftOutReason::KustomizePatch)
    }
}

/// The patch files that the folder's kustomization names, if it has one that can be read.
fn patches_in(folder: &Path) -> Vec<PathBuf> {
    let files =
        KUSTOMIZATION_NAMES.iter().map(|name| folder.join(name)).filter(|file| file.is_file());
    let options =
        || serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
    let parse =
        |file| serde_saphyr::from_reader_with_options(fs::File::open(file).ok()?, options()).ok();
    let kustomization: Value = files.filter_map(parse).next().unwrap_or_default();
    let entries =
        PATCH_LISTS.iter().filter_map(|list| kustomization.get(list)?.as_array()).flatten();
    let paths = entries.filter_map(|entry| entry.get("path").unwrap_or(entry).as_str());
    paths.filter_map(|path| folder.join(path).canonicalize().ok()).collect()
}
