//! The files in a repository that cannot be judged as they stand.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Serialize;

use super::kustomization::{self, Kustomization};
use crate::reports::formatting::{count, short_list};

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
    Encrypted,
    Ignored,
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
            LeftOutReason::Encrypted => (
                "that SOPS has encrypted",
                " Check the plain text: sops --decrypt FILE | poolguard check -",
            ),
            LeftOutReason::Ignored => {
                ("that git ignores", " To check one, name it on the command line.")
            }
        };
        let names = short_list(same.iter().map(|file| &file.file));
        let noun = if same.first()?.reason == LeftOutReason::Ignored { "path" } else { "file" };
        Some(format!("Left out {} {what}: {names}.{hint}", count(same.len(), noun)))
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
        let kustomizations =
            folders.iter().filter_map(|folder| Kustomization::read(folder)).collect_vec();
        let resources: HashSet<_> =
            kustomizations.iter().flat_map(Kustomization::resources).collect();
        let patches = kustomizations.iter().flat_map(Kustomization::patches);
        Self {
            template_folders: charts.map(|chart| chart.join("templates")).collect(),
            patches: patches.filter(|patch| !resources.contains(patch)).collect(),
        }
    }

    pub fn reason_for(&self, file: &Path) -> Option<LeftOutReason> {
        if kustomization::has_no_api_version(file) {
            return Some(LeftOutReason::NotKubernetes);
        }
        if self.template_folders.is_empty() && self.patches.is_empty() {
            return None;
        }
        // A template may be a link to a file outside its chart.
        let folder = file.parent()?.canonicalize().ok()?;
        if folder.ancestors().any(|above| self.template_folders.contains(above)) {
            return Some(LeftOutReason::ChartTemplate);
        }
        let is_chart_files = |above: &Path| {
            above.ends_with("files")
                && self.template_folders.contains(&above.with_file_name("templates"))
        };
        if folder.ancestors().any(is_chart_files)
            && fs::read_to_string(file).is_ok_and(|text| text.contains("{{"))
        {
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
