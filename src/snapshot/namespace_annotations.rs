//! The annotations by which admission plugins place a namespace's pods: those of PodNodeSelector,
//! PodTolerationRestriction and OpenShift.

use serde::Deserialize;

use super::{ClusterSnapshot, Reference};
use crate::api::{LabelSelector, Labels, Operator, PodSpec, Toleration, peek};

/// This many of a namespace's pods are read to tell whether its annotations are in force.
const MAX_PODS_READ: usize = 20;

/// What admission plugins add to each pod of a namespace, before any webhook sees it.
#[derive(Default)]
pub struct NamespaceDefaults<'s> {
    pub node_selector: Labels<'s>,
    tolerations: Vec<Toleration<'s>>,
}

impl<'s> NamespaceDefaults<'s> {
    /// A selector of the pod's own stays, though the API server refuses such a conflict.
    pub fn add_to<'p>(&self, spec: &mut PodSpec<'p>)
    where
        's: 'p,
    {
        for (key, value) in &self.node_selector {
            spec.node_selector.entry(key.clone()).or_insert_with(|| value.clone());
        }
        let missing = self
            .tolerations
            .iter()
            .filter(|given| !spec.tolerations.iter().any(|own| own.covers(given)));
        spec.tolerations.extend(Vec::from_iter(missing.cloned()));
    }

    /// Keeps only what the pod has.
    pub fn as_given_to(mut self, spec: &PodSpec<'_>) -> Self {
        self.node_selector.retain(|key, value| {
            spec.node_selector.get(&**key).is_some_and(|own| **own == **value)
        });
        self.tolerations.retain(|given| spec.tolerations.iter().any(|own| own.covers(given)));
        self
    }

    fn len(&self) -> usize {
        self.node_selector.len() + self.tolerations.len()
    }
}

impl ClusterSnapshot {
    /// The annotations do nothing unless their plugins are enabled, and only a namespace's pods show that. One
    /// with no pods is taken at its word.
    pub fn namespace_defaults(&self, namespace: &str) -> NamespaceDefaults<'_> {
        let Some(annotations) = self.namespace_annotations.get(namespace) else {
            return NamespaceDefaults::default();
        };
        let selector = annotations.node_selector().unwrap_or_default();
        let all = || {
            let fixed = selector
                .requirements()
                .iter()
                .filter(|label| label.operator == Operator::In && label.values.len() == 1);
            NamespaceDefaults {
                node_selector: fixed
                    .filter_map(|label| Some((label.key.clone(), label.values.first()?.clone())))
                    .collect(),
                tolerations: annotations.default_tolerations().unwrap_or_default(),
            }
        };
        let first = Reference {
            namespace: namespace.into(),
            kind: "".into(),
            name: "".into(),
            group: None,
        };
        let pods = self
            .pods
            .range(first..)
            .take_while(|(name, _)| *name.namespace == *namespace)
            .take(MAX_PODS_READ);
        let given =
            pods.filter_map(|(_, pod)| Some(all().as_given_to(&pod.interned.pod().ok()?.spec)));
        given.max_by_key(NamespaceDefaults::len).unwrap_or_else(all)
    }
}

/// As they are written. Nothing checks them until a pod is created.
#[derive(Debug, Default, PartialEq, Deserialize)]
pub struct NamespaceAnnotations {
    #[serde(rename = "scheduler.alpha.kubernetes.io/node-selector")]
    node_selector: Option<String>,
    #[serde(rename = "openshift.io/node-selector")]
    openshift_node_selector: Option<String>,
    #[serde(rename = "scheduler.alpha.kubernetes.io/defaultTolerations")]
    default_tolerations: Option<String>,
    #[serde(rename = "scheduler.alpha.kubernetes.io/tolerationsWhitelist")]
    tolerations_whitelist: Option<String>,
}

impl NamespaceAnnotations {
    /// `None` if the namespace has none of them.
    pub(super) fn of(namespace_json: &str) -> Option<Self> {
        peek(namespace_json.as_bytes(), "metadata.annotations")
            .ok()
            .filter(|read| *read != Self::default())
    }

    /// The nodes that its pods are kept to, which is all if no requirement is given.
    pub fn node_selector(&self) -> anyhow::Result<LabelSelector> {
        let selectors = self.node_selector.iter().chain(&self.openshift_node_selector);
        Ok(itertools::join(selectors.filter(|text| !text.trim().is_empty()), ",").parse()?)
    }

    /// The tolerations that its pods are given.
    pub fn default_tolerations(&self) -> serde_json::Result<Vec<Toleration<'_>>> {
        tolerations(self.default_tolerations.as_deref())
    }

    /// The tolerations that its pods may bring.
    pub fn whitelisted_tolerations(&self) -> serde_json::Result<Vec<Toleration<'_>>> {
        tolerations(self.tolerations_whitelist.as_deref())
    }
}

/// Go reads JSON's keys in any case, and OpenShift's manual has spelt them with capitals.
fn tolerations(json: Option<&str>) -> serde_json::Result<Vec<Toleration<'static>>> {
    let Some(json) = json.filter(|json| !json.trim().is_empty()) else { return Ok(Vec::new()) };
    let written: Option<Vec<serde_json::Map<_, _>>> = serde_json::from_str(json)?;
    let read = |fields: serde_json::Map<String, _>| {
        let in_camel_case = |key: String| key.to_lowercase().replace("seconds", "Seconds");
        let fields = fields.into_iter().map(|(key, value)| (in_camel_case(key), value));
        Toleration::deserialize(serde_json::Value::Object(fields.collect()))
    };
    written.into_iter().flatten().map(read).collect()
}
