//! The annotations by which admission plugins place a namespace's pods: those of PodNodeSelector,
//! PodTolerationRestriction and OpenShift.

use serde::Deserialize;

use crate::api::{LabelSelector, Toleration, peek};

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
