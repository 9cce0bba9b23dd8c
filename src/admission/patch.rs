//! Writes what mutation adds as a JSON patch that touches nothing else in the pod.

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::placement::MutatedPlacement;
use crate::api::{
    ADMITTED_FOR_ANNOTATION, Affinity, ExtendedTerm, NodeAffinity, NodeSelector, PodMetadata,
    PodSpec,
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// A JSON patch. Its values are serialized as they are added, since building a tree of them would
/// cost a tenth of a review.
#[derive(Debug, Default, Serialize)]
pub struct Patch(Vec<PatchOperation>);

#[derive(Debug, Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum PatchOperation {
    Add { path: String, value: Option<Box<RawValue>> },
    Remove { path: String },
}

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Applies it to a pod as the API server would.
    pub fn apply(&self, pod: &mut Value) -> serde_json::Result<()> {
        let patch: json_patch::Patch = serde_json::from_slice(&serde_json::to_vec(self)?)?;
        json_patch::patch(pod, &patch).map_err(serde::de::Error::custom)
    }
}

/// The patch that turns the pod into one with this placement.
pub fn between(spec: &PodSpec<'_>, placement: &MutatedPlacement<'_>) -> Patch {
    let mut patch = Patch::default();
    patch.tolerations(spec, placement);
    patch.affinity(spec, placement);
    placement.added_runtime_class().inspect(|class| patch.add(&["runtimeClassName"], class.name));
    patch
}

/// Whether the placement differs from the pod.
pub fn adds_anything(spec: &PodSpec<'_>, placement: &MutatedPlacement<'_>) -> bool {
    placement.tolerations.len() > spec.tolerations.len()
        || !placement.retimed.is_empty()
        || !placement.preferences.is_empty()
        || placement.added_runtime_class().is_some()
        || narrows(placement)
}

/// All of the placement's required terms, written out.
pub fn required_terms<'a>(placement: &MutatedPlacement<'a>) -> NodeSelector<'a> {
    NodeSelector {
        node_selector_terms: placement.affinity.terms().iter().map(ExtendedTerm::to_term).collect(),
    }
}

/// Whether the placement adds to the pod's required affinity.
pub fn narrows(placement: &MutatedPlacement<'_>) -> bool {
    placement.affinity.terms().iter().any(|term| !term.added.is_empty())
}

impl Patch {
    /// Sets or removes the annotation that says whom the pod was admitted for.
    pub(super) fn admitted_for(&mut self, metadata: &PodMetadata<'_>, wanted: Option<&str>) {
        if metadata.admitted_for() == wanted {
            return;
        }
        let annotations = "/metadata/annotations";
        let path = format!("{annotations}/{}", ADMITTED_FOR_ANNOTATION.replace('/', "~1"));
        let add =
            |path, value: Value| PatchOperation::Add { path, value: to_raw_value(&value).ok() };
        self.0.push(match (wanted, &metadata.annotations) {
            (None, _) => PatchOperation::Remove { path },
            (Some(value), Some(_)) => add(path, value.into()),
            (Some(value), None) => add(annotations.into(), json!({ADMITTED_FOR_ANNOTATION: value})),
        });
    }

    fn tolerations(&mut self, spec: &PodSpec<'_>, placement: &MutatedPlacement<'_>) {
        for &(index, seconds) in &placement.retimed {
            let path = ["tolerations", &index.to_string(), "tolerationSeconds"];
            match seconds {
                _ if spec
                    .tolerations
                    .get(index)
                    .is_some_and(|written| written.toleration_seconds == seconds) => {}
                Some(seconds) => self.add(&path, seconds),
                None => self.0.push(PatchOperation::Remove { path: pointer(&path) }),
            }
        }
        let added = placement.tolerations.get(spec.tolerations.len()..).unwrap_or_default();
        self.append(&["tolerations"], &spec.tolerations, added);
    }

    fn affinity(&mut self, spec: &PodSpec<'_>, placement: &MutatedPlacement<'_>) {
        let Some(written) = spec.node_affinity() else {
            let required = narrows(placement).then(|| required_terms(placement));
            let node_affinity = NodeAffinity { required, preferred: placement.preferences.clone() };
            match spec.affinity {
                _ if node_affinity == NodeAffinity::default() => {}
                Some(_) => self.add(&["affinity", "nodeAffinity"], node_affinity),
                None => self.add(&["affinity"], Affinity { node_affinity: Some(node_affinity) }),
            }
            return;
        };
        if spec.required_terms().is_empty() && narrows(placement) {
            self.add(&["affinity", "nodeAffinity", REQUIRED], required_terms(placement));
        }
        self.written_terms(placement.affinity.terms());
        self.append(
            &["affinity", "nodeAffinity", PREFERRED],
            &written.preferred,
            &placement.preferences,
        );
    }

    /// Each term is extended in place. Where one has been split, its copies go at the end.
    fn written_terms(&mut self, terms: &[ExtendedTerm<'_>]) {
        let list = ["affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"];
        let mut previous = None;
        for term in terms {
            let Some((index, written)) = term.origin else { continue };
            if previous.replace(index) == Some(index) {
                self.add(&[&list[..], &["-"]].concat(), term.to_term());
            } else {
                let index = index.to_string();
                let path = [&list[..], &[&index, "matchExpressions"]].concat();
                self.append(&path, &written.match_expressions, &term.added);
            }
        }
    }

    /// A list that reads as empty may be absent or null, so it is written whole.
    fn append<T>(&mut self, path: &[&str], written: &[T], added: &[impl Serialize]) {
        if !written.is_empty() {
            added.iter().for_each(|item| self.add(&[path, &["-"]].concat(), item));
        } else if !added.is_empty() {
            self.add(path, added);
        }
    }

    fn add(&mut self, path: &[&str], value: impl Serialize) {
        self.0.push(PatchOperation::Add { path: pointer(path), value: to_raw_value(&value).ok() });
    }
}

/// Each step is a field name of ours or an index, so none needs escaping.
fn pointer(below_spec: &[&str]) -> String {
    [&["/spec"], below_spec].concat().join("/")
}
