//! Bindings of a pod that has waited: the cluster and the policy change after it is admitted, it is
//! updated, and they change again.

use poolguard::admission::Severity;
use proptest::prelude::*;

use super::case::{assert_in_one_of, is_in_one_of};
use super::generate::{self, PodUpdate};
use super::model::Node;
use super::runner::{Exercised, check, check_with};
use super::waiting_pod::WaitingPod;
use super::webhook::Binder;
use crate::support::in_process::AdmissionResult;

/// Calls `property` with each pod that has waited, each node, and the answer to a binding of the two.
fn check_bindings(
    binder: Binder,
    min_percent: u64,
    property: impl Fn(&WaitingPod, &Node, &AdmissionResult) -> Exercised,
) {
    let changes = (generate::change(), generate::change());
    check_with(generate::any_policy(), changes, min_percent, |case, (first, second)| {
        let Some(mut pod) = WaitingPod::create(case)? else { return Ok(false) };
        pod.wait_through(first);
        pod.update(case.update)?;
        pod.make_claims();
        pod.wait_through(second);
        pod.bindings(binder).iter().try_fold(false, |exercised, (node, answer)| {
            Ok(property(&pod, node, answer)? || exercised)
        })
    });
}

#[test]
fn a_trusted_scheduler_binds_no_pod_against_todays_policy() {
    check_bindings(Binder::TrustedScheduler, 2, |pod, node, answer| {
        let pools = pod.entitlements().trespasses_on(node);
        prop_assert!(pools.is_empty() || !answer.is_admitted(), "bound to {node:?} of {pools:?}");
        Ok(!pools.is_empty())
    });
}

/// Its binding is not checked for this, so the pod's affinity has to see to it.
#[test]
fn a_trusted_scheduler_keeps_a_pod_to_the_pools_that_it_had_when_last_judged() {
    check_bindings(Binder::TrustedScheduler, 2, |pod, node, answer| {
        if answer.is_admitted() {
            assert_in_one_of(&pod.judged_pools, node)?;
        }
        Ok(answer.is_admitted() && !pod.judged_pools.is_empty())
    });
}

#[test]
fn a_trusted_schedulers_binding_is_denied_only_for_trespass() {
    check_bindings(Binder::TrustedScheduler, 10, |pod, node, answer| {
        let must_pass = pod.has_every_fact() && pod.entitlements().trespasses_on(node).is_empty();
        prop_assert!(!must_pass || answer.is_admitted(), "{}", answer.said(Severity::Deny));
        Ok(must_pass)
    });
}

#[test]
fn anyone_else_binds_no_pod_against_either_guarantee() {
    check_bindings(Binder::Other, 15, |pod, node, answer| {
        if answer.is_admitted() {
            let entitlements = pod.entitlements();
            let pools = entitlements.trespasses_on(node);
            prop_assert!(pools.is_empty(), "bound to {node:?} of {pools:?}");
            assert_in_one_of(&entitlements.required_pools(), node)?;
        }
        Ok(answer.is_admitted())
    });
}

#[test]
fn anyone_elses_binding_is_denied_only_if_it_breaks_a_guarantee() {
    check_bindings(Binder::Other, 15, |pod, node, answer| {
        let entitlements = pod.entitlements();
        let must_pass = pod.has_every_fact()
            && entitlements.trespasses_on(node).is_empty()
            && is_in_one_of(&entitlements.required_pools(), node);
        prop_assert!(!must_pass || answer.is_admitted(), "{}", answer.said(Severity::Deny));
        Ok(must_pass)
    });
}

/// A pool's node with no taint is the exception, since every pod fits it.
#[test]
fn while_nothing_changes_a_pod_loses_its_gate_and_binds_to_each_node_that_it_fits() {
    check(10, |case| {
        let Some(mut pod) = WaitingPod::create(case)? else { return Ok(false) };
        pod.update(&PodUpdate { removes_gate: true, ..PodUpdate::default() })?;
        prop_assert!(!pod.request.pod.is_gated, "its gate cannot be removed");
        let entitlements = pod.entitlements();
        let mut bindings = pod.bindings(Binder::TrustedScheduler);
        bindings.extend(pod.bindings(Binder::Other));
        bindings.retain(|(node, _)| {
            pod.request.pod.scheduling.fits(node)
                && entitlements.trespasses_on(node) == entitlements.trespasses_at_admission(node)
        });
        for (node, answer) in &bindings {
            prop_assert!(answer.is_admitted(), "{node:?}: {}", answer.said(Severity::Deny));
        }
        Ok(!bindings.is_empty())
    });
}
