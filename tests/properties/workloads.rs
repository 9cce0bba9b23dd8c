//! Deployments and DaemonSets, which are judged by their templates.

use poolguard::admission::{Reason, Severity};
use proptest::prelude::*;

use super::case::Case;
use super::model::possible_nodes::{excludes_a_control_plane_label, selects_some_with};
use super::model::{CONTROL_PLANE, Node};
use super::runner::check;

#[test]
fn a_deployment_is_admitted_exactly_when_its_pod_is_unless_a_claim_is_missing() {
    check(30, |case| {
        let pod = case.webhook.create(&case.request.sent_by_a_controller());
        let deployment = case.webhook.create_workload("Deployment", case.request);
        if case.request.lacks_a_claim(case.cluster)
            && deployment.is_admitted()
            && !pod.is_admitted()
        {
            let mut warnings = deployment.validation.findings_of(Severity::Warn);
            prop_assert!(warnings.any(|warning| warning.reason == Reason::MissingFact));
            return Ok(false);
        }
        let said = [&deployment, &pod].map(|admission| admission.said(Severity::Deny));
        prop_assert_eq!(deployment.is_admitted(), pod.is_admitted(), "{:?}", said);
        Ok(pod.is_admitted())
    });
}

/// Its controller makes a pod for a pool's node that has no taint, so not even that one is excused.
#[test]
fn an_admitted_daemon_set_selects_no_node_that_it_is_not_entitled_to() {
    check(15, |case| {
        let request = case.request.sent_by_a_controller();
        let (entitlements, scheduling) =
            (Case { request: &request, ..*case }.entitlements(), &request.pod.scheduling);
        let waits_for_a_claim =
            case.request.lacks_a_claim(case.cluster) && !entitlements.undecided_pools.is_empty();
        if waits_for_a_claim
            || !case.webhook.create_workload("DaemonSet", case.request).is_admitted()
        {
            return Ok(false);
        }
        for node in case.present_nodes_fitting(scheduling) {
            let pools = entitlements.trespasses_on(node);
            prop_assert!(pools.is_empty(), "it fits {node:?} of {pools:?}");
        }
        let real = case.control_plane_nodes();
        let excludes_a_label = real.is_empty() && excludes_a_control_plane_label(scheduling);
        let is_left_to_the_binding = case.control_plane_left_to_the_binding(scheduling);
        for node in case.future_nodes_fitting(scheduling) {
            let mut pools = entitlements.trespasses_on(&node);
            let has_other_labels_than_real_nodes =
                !real.is_empty() && !real.iter().any(|real| real.roles().eq(node.roles()));
            if excludes_a_label || has_other_labels_than_real_nodes || is_left_to_the_binding(&node)
            {
                pools.retain(|pool| *pool != CONTROL_PLANE);
            }
            prop_assert!(pools.is_empty(), "it would fit {node:?} of {pools:?}");
        }
        case.assert_confined(scheduling)?;
        Ok(true)
    });
}

#[test]
fn a_daemon_set_need_exclude_only_the_control_plane_labels_that_real_nodes_carry() {
    check(5, |case| {
        let (real, scheduling) = (case.control_plane_nodes(), &case.request.pod.scheduling);
        let is_excluded = |node: &&Node| {
            node.roles().count() > 0
                && node.roles().all(|role| !selects_some_with(scheduling, &[role]))
        };
        let excludes_enough = if real.is_empty() {
            excludes_a_control_plane_label(scheduling)
        } else {
            real.iter().all(is_excluded)
        };
        if !excludes_enough || !scheduling.named_nodes().is_empty() {
            return Ok(false);
        }
        for finding in case.webhook.create_workload("DaemonSet", case.request).validation.findings {
            prop_assert!(finding.pools().all(|pool| pool != CONTROL_PLANE), "{finding:?}");
        }
        Ok(true)
    });
}
