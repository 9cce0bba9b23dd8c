//! What `Warn` and `Audit` may and may not do.

use poolguard::admission::{Reason, Severity};
use proptest::prelude::*;

use super::generate;
use super::model::{Entitlements, Mode, Policy, Pool, User};
use super::runner::{check, check_under};
use super::webhook::Binder;
use crate::support::in_process::AdmissionResult;

/// The warning that no node meets a pod's selectors is the same in every mode, so it does not count.
fn has_finding(admission: &AdmissionResult, severity: Severity) -> bool {
    let mut findings = admission.validation.findings_of(severity);
    findings.any(|finding| !finding.problem.starts_with("No node of"))
}

#[test]
fn only_an_enforced_pool_denies_or_fences() {
    check(10, |case| {
        let admission = case.webhook.create(case.request);
        for pool in &admission.mutation.fenced {
            prop_assert!(case.policy.enforces(pool), "fenced off {pool}");
        }
        for denial in admission.validation.findings_of(Severity::Deny) {
            // A pod that leaves its pools is denied in the name of the first, which may be in `Warn`.
            let is_about_its_pools = denial.reason != Reason::Trespass
                && !case.entitlements().required_pools().is_empty();
            let is_enforced = denial.pools().all(|pool| case.policy.enforces(pool));
            prop_assert!(denial.pool.is_some(), "{denial:?}");
            prop_assert!(is_enforced || is_about_its_pools, "{denial:?}");
        }
        Ok(has_finding(&admission, Severity::Warn) || has_finding(&admission, Severity::Audit))
    });
}

#[test]
fn a_policy_that_enforces_nothing_denies_nothing() {
    let soften = |mut policy: Policy| {
        let overrides = policy.pools.iter_mut().map(|pool| &mut pool.mode);
        let overrides = overrides.chain([&mut policy.control_plane.mode]).flatten();
        for mode in overrides.chain([&mut policy.mode]).filter(|mode| **mode == Mode::Enforce) {
            *mode = Mode::Warn;
        }
        policy
    };
    check_under(generate::any_policy().prop_map(soften), 30, |case| {
        let (webhook, request) = (case.webhook, case.request);
        let created = webhook.create(request);
        let bind =
            |binder| webhook.bind(binder, request, &created.object, generate::names::NODES[0]);
        let admissions = [
            webhook.create_workload("Deployment", request),
            webhook.create_workload("DaemonSet", request),
            bind(Binder::TrustedScheduler),
            bind(Binder::Other),
            created,
        ];
        for admission in &admissions {
            prop_assert!(admission.is_admitted(), "{}", admission.said(Severity::Deny));
        }
        Ok(admissions.iter().any(|admission| has_finding(admission, Severity::Warn)))
    });
}

#[test]
fn warn_and_audit_report_what_enforce_would_deny_or_fence() {
    let enforced = generate::any_policy().prop_map(|policy| policy.in_mode(Mode::Enforce));
    check_under(enforced, 30, |case| {
        let enforced = case.webhook.create(case.request);
        let [warned, audited] = [Mode::Warn, Mode::Audit]
            .map(|mode| case.webhook.with_policy(&case.policy.in_mode(mode)).create(case.request));
        // A pod that names its nodes is fenced only in case they change, and trespasses on nothing.
        let is_fenced = !enforced.mutation.fenced.is_empty()
            && case.request.pod.scheduling.named_nodes().is_empty();
        let is_stopped = !enforced.is_admitted() || is_fenced;
        prop_assert_eq!(
            has_finding(&warned, Severity::Warn),
            is_stopped,
            "{:?}",
            warned.validation
        );
        prop_assert_eq!(
            has_finding(&audited, Severity::Audit),
            is_stopped,
            "{:?}",
            audited.validation
        );
        prop_assert!(audited.mutation.patch.is_empty(), "{:?}", audited.mutation);
        prop_assert_eq!(audited.said(Severity::Deny) + &audited.said(Severity::Warn), "");
        Ok(is_stopped)
    });
}

#[test]
fn a_pool_in_audit_changes_neither_the_patch_nor_the_answer() {
    check(5, |case| {
        let mut without = case.policy.clone();
        without.pools.retain(|pool| case.policy.mode_of(&pool.name) != Mode::Audit);
        // In any mode a pool accounts for its taints, so without it a node may count as unlabelled.
        let entitlements = Entitlements::new(&without, case.cluster, case.request);
        let has_an_unlabelled_node = itertools::iproduct!(&without.pools, &case.cluster.nodes)
            .any(|(pool, node)| entitlements.is_unlabelled_node_of(pool, node));
        if without.pools.len() == case.policy.pools.len() || has_an_unlabelled_node {
            return Ok(false);
        }
        let actual = case.webhook.create(case.request);
        let expected = case.webhook.with_policy(&without).create(case.request);
        // In any mode, tolerating the taints of one's own pool earns a fence in place of a denial.
        let has_taints_in_audit =
            |pool: &&Pool| without.pool(&pool.name).is_none() && !pool.taints.is_empty();
        if case.entitlements().pools.iter().any(has_taints_in_audit)
            && !expected.is_admitted()
            && actual.mutation.fenced != expected.mutation.fenced
        {
            return Ok(false);
        }
        prop_assert_eq!(actual.is_admitted(), expected.is_admitted());
        prop_assert_eq!(&actual.object["spec"], &expected.object["spec"]);
        // The annotation holds the names that any pool mentions, so only its presence is compared.
        let [is_marked, should_be] = [&actual, &expected]
            .map(|admission| !User::default().is_recorded_on(&admission.object));
        prop_assert_eq!(is_marked, should_be);
        Ok(has_finding(&actual, Severity::Audit) || !actual.mutation.findings.is_empty())
    });
}
