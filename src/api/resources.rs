//! The resource requests and limits of containers and pods.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::deserialize::capped_map;
use super::{Quantity, Text};

/// Quantities by resource name.
pub type ResourceList<'a> = BTreeMap<Text<'a>, Quantity>;

/// Frees the quantities from their document.
pub fn owned_resources(resources: Option<ResourceList<'_>>) -> ResourceList<'static> {
    resources.into_iter().flatten().map(|(name, quantity)| (name.into_owned(), quantity)).collect()
}

/// The `resources` of a container or a pod.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct ResourceRequirements<'a> {
    #[serde(borrow, deserialize_with = "capped_map")]
    requests: ResourceList<'a>,
    #[serde(borrow, deserialize_with = "capped_map")]
    limits: ResourceList<'a>,
}

impl<'a> ResourceRequirements<'a> {
    /// A limit stands in for a missing request. The API server has already copied it in a pod, but
    /// not in a template.
    pub fn requests(&self) -> impl Iterator<Item = (&Text<'a>, Quantity)> {
        let from_limits = self.limits.iter().filter(|(name, _)| !self.requests.contains_key(*name));
        self.requests.iter().chain(from_limits).map(|(name, quantity)| (name, *quantity))
    }

    /// Adds the requests to a total.
    pub fn add_to(&self, total: &mut ResourceList<'a>) {
        for (name, quantity) in self.requests() {
            *total.entry(name.clone()).or_default() += quantity;
        }
    }

    /// Applies pod-level resources. A request replaces the containers' total. A limit is used only
    /// for a resource that no container requests.
    pub fn apply_pod_level(&self, container_totals: &mut ResourceList<'a>) {
        for (name, quantity) in self.requests() {
            if self.requests.contains_key(name) || !container_totals.contains_key(name) {
                container_totals.insert(name.clone(), quantity);
            }
        }
    }
}
