//! What containers ask for, and what a pod takes from its node in all.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Quantity, Text, nullable};

/// Quantities by resource name.
pub type ResourceList<'a> = BTreeMap<Text<'a>, Quantity>;

/// The `resources` of a container or a pod.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct ResourceRequirements<'a> {
    #[serde(borrow, deserialize_with = "nullable")]
    requests: ResourceList<'a>,
    #[serde(borrow, deserialize_with = "nullable")]
    limits: ResourceList<'a>,
}

impl<'a> ResourceRequirements<'a> {
    /// The API server copies a limit to a missing request, on pods but not on templates.
    pub fn requests(&self) -> impl Iterator<Item = (&Text<'a>, Quantity)> {
        let implied = self.limits.iter().filter(|(name, _)| !self.requests.contains_key(*name));
        self.requests.iter().chain(implied).map(|(name, quantity)| (name, *quantity))
    }

    pub fn add_to(&self, total: &mut ResourceList<'a>) {
        for (name, quantity) in self.requests() {
            *total.entry(name.clone()).or_default() += quantity;
        }
    }

    /// A pod's own request replaces the sum of its containers'. Its limit stands in only where
    /// they ask for nothing.
    pub fn overrule(&self, containers: &mut ResourceList<'a>) {
        for (name, quantity) in self.requests() {
            if self.requests.contains_key(name) || !containers.contains_key(name) {
                containers.insert(name.clone(), quantity);
            }
        }
    }
}
