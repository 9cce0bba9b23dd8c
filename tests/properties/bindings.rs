//! Bindings of an admitted pod, to each node of the cluster.

use poolguard::admission::Severity;
use proptest::prelude::*;

use super::case::Case;
use super::model::{Node, Scheduling};
use super::runner::{Exercised, check};
use crate::support::in_process::AdmissionResult;

/// Calls `property` with the stored pod, each node, and the answer to a binding of the two.
fn for_each_binding(
    case: &Case,
    property: impl Fn(&Scheduling, &Node, &AdmissionResult) -> Exercised,
) -> Exercised {
    let created = case.webhook.create(case.request);
    let scheduling = Scheduling::of(&created.object);
    if !created.is_admitted() || scheduling.node_name.is_some() {
        return Ok(false);
    }
    case.cluster.nodes.iter().try_fold(false, |exercised, node| {
        let binding = case.webhook.bind(case.request, &created.object, node.name);
        Ok(property(&scheduling, node, &binding)? || exercised)
    })
}

#[test]
fn an_admitted_binding_keeps_both_guarantees() {
    check(15, |case| {
        let entitlements = case.entitlements();
        let required = entitlements.required_pools();
        for_each_binding(case, |_, node, binding| {
            if binding.is_admitted() {
                let pools = entitlements.preventable_trespasses_on(node);
                prop_assert!(pools.is_empty(), "bound to {node:?} of {pools:?}");
                prop_assert!(
                    required.is_empty() || required.iter().any(|pool| pool.selects(&node.labels)),
                    "bound to {node:?}, outside its pools"
                );
            }
            Ok(binding.is_admitted())
        })
    });
}

#[test]
fn a_binding_passes_if_the_pod_fits_the_node() {
    check(15, |case| {
        for_each_binding(case, |scheduling, node, binding| {
            let fits = scheduling.fits(node);
            prop_assert!(!fits || binding.is_admitted(), "{}", binding.said(Severity::Deny));
            Ok(fits)
        })
    });
}
