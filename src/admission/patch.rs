//! Writes what mutation adds as a JSON patch that touches nothing else in the pod.

use std::fmt::Display;
use std::io::Write;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::placement::MutatedPlacement;
use crate::api::{
    ADMITTED_FOR_ANNOTATION, Affinity, ExtendedTerm, NodeAffinity, NodeSelector, PodMetadata,
    PodSpec,
};

const NODE_AFFINITY: &str = "/spec/affinity/nodeAffinity";
const REQUIRED: &str = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str =
    "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution";
/// Most patches fit in this.
const USUAL_BYTES: usize = 512;

/// A JSON patch, kept as the text that is sent. Building a tree first would cost a tenth of a review.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patch(Vec<u8>);

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The list of operations.
    pub fn json(&self) -> &[u8] {
        if self.is_empty() { b"[]" } else { &self.0 }
    }

    /// Applies it to a pod as the API server would.
    pub fn apply(&self, pod: &mut Value) -> serde_json::Result<()> {
        let patch: json_patch::Patch = serde_json::from_slice(self.json())?;
        json_patch::patch(pod, &patch).map_err(serde::de::Error::custom)
    }
}

impl Serialize for Patch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let operations: Vec<&RawValue> =
            serde_json::from_slice(self.json()).map_err(serde::ser::Error::custom)?;
        operations.serialize(serializer)
    }
}

/// The patch that turns the pod into one with this placement.
pub fn between(spec: &PodSpec<'_>, placement: &MutatedPlacement<'_>) -> Patch {
    let mut patch = Patch::default();
    patch.tolerations(spec, placement);
    patch.affinity(spec, placement);
    placement
        .added_runtime_class()
        .inspect(|class| patch.add("/spec/runtimeClassName", class.name));
    patch
}

/// Whether the placement differs from the pod.
pub fn adds_anything(spec: &PodSpec<'_>, placement: &MutatedPlacement<'_>) -> bool {
    placement.tolerations.len() > spec.tolerations.len()
        || !placement.retimed.is_empty()
        || !placement.inserted.is_empty()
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
        match (wanted, &metadata.annotations) {
            (None, _) => self.remove(path),
            (Some(value), Some(_)) => self.add(path, value),
            (Some(value), None) => self.add(annotations, json!({ADMITTED_FOR_ANNOTATION: value})),
        }
    }

    fn tolerations(&mut self, spec: &PodSpec<'_>, placement: &MutatedPlacement<'_>) {
        for &(index, seconds) in &placement.retimed {
            let path = format_args!("/spec/tolerations/{index}/tolerationSeconds");
            match seconds {
                _ if spec
                    .tolerations
                    .get(index)
                    .is_some_and(|written| written.toleration_seconds == seconds) => {}
                Some(seconds) => self.add(path, seconds),
                None => self.remove(path),
            }
        }
        let added = placement.tolerations.get(spec.tolerations.len()..).unwrap_or_default();
        self.append("/spec/tolerations", &spec.tolerations, added);
        // These come last, since they move the pod's own.
        for (index, toleration) in &placement.inserted {
            self.add(format_args!("/spec/tolerations/{index}"), toleration);
        }
    }

    fn affinity(&mut self, spec: &PodSpec<'_>, placement: &MutatedPlacement<'_>) {
        let Some(written) = spec.node_affinity() else {
            let required = narrows(placement).then(|| required_terms(placement));
            let node_affinity = NodeAffinity { required, preferred: placement.preferences.clone() };
            match spec.affinity {
                _ if node_affinity == NodeAffinity::default() => {}
                Some(_) => self.add(NODE_AFFINITY, node_affinity),
                None => self.add("/spec/affinity", Affinity { node_affinity: Some(node_affinity) }),
            }
            return;
        };
        if spec.required_terms().is_empty() && narrows(placement) {
            self.add(REQUIRED, required_terms(placement));
        }
        self.written_terms(placement.affinity.terms());
        self.append(PREFERRED, &written.preferred, &placement.preferences);
    }

    /// Each term is extended in place. Where one has been split, its copies go at the end.
    fn written_terms(&mut self, terms: &[ExtendedTerm<'_>]) {
        let mut previous = None;
        for term in terms {
            let Some((index, written)) = term.origin else { continue };
            if previous.replace(index) == Some(index) {
                self.add(format_args!("{REQUIRED}/nodeSelectorTerms/-"), term.to_term());
            } else {
                let path = format_args!("{REQUIRED}/nodeSelectorTerms/{index}/matchExpressions");
                self.append(path, &written.match_expressions, &term.added);
            }
        }
    }

    /// A list that reads as empty may be absent or null, so it is written whole.
    fn append<T>(&mut self, path: impl Display, written: &[T], added: &[impl Serialize]) {
        if !written.is_empty() {
            added.iter().for_each(|item| self.add(format_args!("{path}/-"), item));
        } else if !added.is_empty() {
            self.add(path, added);
        }
    }

    fn add(&mut self, path: impl Display, value: impl Serialize) {
        self.start_operation("add", path);
        self.0.extend(br#","value":"#);
        // These types always serialize. If one did not, the API server would refuse the patch.
        serde_json::to_writer(&mut self.0, &value).ok();
        self.0.extend(b"}]");
    }

    fn remove(&mut self, path: impl Display) {
        self.start_operation("remove", path);
        self.0.extend(b"}]");
    }

    /// Each step of a path is a field name of ours or an index, so none needs escaping.
    fn start_operation(&mut self, operation: &str, path: impl Display) {
        let separator = if self.0.pop().is_some() { ',' } else { '[' };
        self.0.reserve(USUAL_BYTES.saturating_sub(self.0.len()));
        write!(self.0, r#"{separator}{{"op":"{operation}","path":"{path}""#).ok();
    }
}
