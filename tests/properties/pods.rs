//! Pods that are created and updated. The policies mix modes, so each guarantee is shown to hold
//! for an enforced pool whatever the modes of the others.

use itertools::iproduct;
use poolguard::admission::{Reason, Severity};
use proptest::prelude::*;
use serde_json::json;

use super::case::{Case, assert_in_one_of};
use super::generate::names::NODES;
use super::generate::{PodUpdate, policy_often_reading_namespace_labels};
use super::model::possible_nodes::{fitting, selects_some_of, selects_some_with, tolerates_some};
use super::model::{
    CONTROL_PLANE, Effect, Node, Pool, ROLES, Scheduling, Taint, Toleration, TolerationOperator,
};
use super::runner::{check, check_under};

#[test]
fn an_admitted_pod_fits_no_node_that_it_is_not_entitled_to() {
    check(30, |case| {
        let admissions = [case.webhook.create(case.request), case.webhook.validate(case.request)];
        for admission in admissions.iter().filter(|admission| admission.is_admitted()) {
            case.assert_no_trespass(&Scheduling::of(&admission.object))?;
        }
        Ok(admissions[0].is_admitted())
    });
}

#[test]
fn a_pod_with_a_required_pool_fits_only_its_pools() {
    check(5, |case| {
        if case.entitlements().required_pools().is_empty() {
            return Ok(false);
        }
        let admissions = [case.webhook.create(case.request), case.webhook.validate(case.request)];
        for admission in admissions.iter().filter(|admission| admission.is_admitted()) {
            case.assert_confined(&Scheduling::of(&admission.object))?;
        }
        Ok(admissions[0].is_admitted())
    });
}

/// The pod tolerates the taints of each such node, which few generated pods would by chance.
#[test]
fn an_admitted_pod_fits_no_unlabelled_or_mistainted_node_that_is_protected() {
    check(5, |case| {
        let entitlements = case.entitlements();
        let is_set_up_wrongly = |node: &&Node| {
            let names = entitlements.trespasses_at_admission(node).into_iter();
            let mut pools = names.filter_map(|name| case.policy.pool(name));
            pools.any(|pool| {
                pool.blocking_taints().count() > 0
                    && pool.selects(&node.labels) != pool.has_its_taints_on(node)
            })
        };
        let nodes: Vec<_> = case.cluster.nodes.iter().filter(is_set_up_wrongly).collect();
        for node in &nodes {
            let mut request = case.request.clone();
            request.pod.scheduling.tolerations.extend(node.taints.iter().map(Toleration::of));
            let admission = case.webhook.create(&request);
            if admission.is_admitted() {
                case.assert_no_trespass(&Scheduling::of(&admission.object))?;
            }
        }
        Ok(!nodes.is_empty())
    });
}

#[test]
fn a_pod_that_names_its_nodes_by_affinity_keeps_both_guarantees_however_they_change() {
    check(2, |case| {
        let admission = case.webhook.create(case.request);
        let scheduling = Scheduling::of(&admission.object);
        let named = scheduling.named_nodes();
        if !admission.is_admitted() || scheduling.node_name.is_some() || named.is_empty() {
            return Ok(false);
        }
        let required = case.entitlements().required_pools();
        for name in NODES.iter().filter(|name| named.contains(name)) {
            let changed = fitting(case.policy, &scheduling, name);
            case.assert_no_trespass_on_future(&changed, &scheduling)?;
            changed.iter().try_for_each(|node| assert_in_one_of(&required, node))?;
        }
        Ok(true)
    });
}

#[test]
fn both_guarantees_hold_after_an_admitted_update() {
    check(25, |case| {
        let created = case.webhook.create(case.request);
        if !created.is_admitted() {
            return Ok(false);
        }
        // A gate's removal may leave a missing fence to the binding, where `bindings.rs` follows it.
        let update = PodUpdate { removes_gate: false, ..case.update.clone() };
        let (mut request, mut object) = (case.request.clone(), created.object.clone());
        update.apply(&mut object, &mut request.pod);
        if !case.webhook.update(&request, &created.object, object).is_admitted() {
            return Ok(false);
        }
        let updated = Case { request: &request, ..*case };
        updated.assert_no_trespass(&request.pod.scheduling)?;
        updated.assert_confined(&request.pod.scheduling)?;
        Ok(true)
    });
}

#[test]
fn a_pod_gets_the_tolerations_of_all_its_pools() {
    check(5, |case| {
        let admission = case.webhook.create(case.request);
        let (entitlements, scheduling) = (case.entitlements(), Scheduling::of(&admission.object));
        let taints: Vec<_> = entitlements.routing_pools().flat_map(Pool::possible_taints).collect();
        if taints.is_empty() || !admission.is_admitted() {
            return Ok(false);
        }
        let scheduling =
            scheduling.keeping(|toleration| toleration.operator != TolerationOperator::Unknown);
        for taint in taints.iter().flat_map(|taint| ["", "x"].map(|value| taint.or_value(value))) {
            prop_assert!(scheduling.tolerates(&taint), "{scheduling:?} lacks {taint:?}");
        }
        Ok(true)
    });
}

/// A pool that shares a taint with the pod's own may be opened too, if it allows the pod or is not
/// enforced.
#[test]
fn mutation_opens_no_node_outside_the_pods_pools() {
    check(2, |case| {
        let admission = case.webhook.create(case.request);
        if !admission.is_admitted() || admission.mutation.patch.is_empty() {
            return Ok(false);
        }
        let entitlements = case.entitlements();
        let mut opened = case.future_nodes_fitting(&Scheduling::of(&admission.object));
        opened.retain(|node| !case.request.pod.scheduling.fits(node));
        for node in &opened {
            let is_open = case.policy.pools_selecting(&node.labels).any(|pool| {
                entitlements.is_allowed_in(&pool.name) || !case.policy.enforces(&pool.name)
            });
            prop_assert!(is_open, "{} opens {node:?}", json!(admission.mutation.patch));
        }
        Ok(!opened.is_empty())
    });
}

#[test]
fn each_patch_applies_and_a_second_pass_is_empty() {
    check(15, |case| {
        let first = case.webhook.create(case.request);
        if first.mutation.patch.is_empty() {
            return Ok(false);
        }
        let second = case.webhook.create_object(case.request, first.object).mutation.patch;
        prop_assert!(second.is_empty(), "{} after {}", json!(second), json!(first.mutation.patch));
        Ok(true)
    });
}

#[test]
fn a_pod_is_denied_for_a_missing_fact_if_its_route_needs_one_and_never_if_none_is_missing() {
    check_under(policy_often_reading_namespace_labels(), 3, |case| {
        let admission = case.webhook.create(case.request);
        let mut denials = admission.validation.findings_of(Severity::Deny);
        let is_denied = denials.any(|finding| finding.reason == Reason::MissingFact);
        let undecided = case.entitlements().undecided_pools;
        let needs_a_fact = undecided.iter().any(|pool| case.policy.enforces(&pool.name));
        let named_nodes = case.request.pod.scheduling.named_nodes();
        let lacks_a_fact = case.request.lacks_a_fact(case.cluster)
            || named_nodes.iter().any(|name| case.cluster.node(name).is_none());
        prop_assert!(is_denied || !needs_a_fact, "{:?}", admission.validation);
        prop_assert!(!is_denied || lacks_a_fact, "{:?}", admission.validation);
        Ok(needs_a_fact)
    });
}

#[test]
fn a_denial_for_trespass_has_a_witness() {
    check(5, |case| {
        let admission = case.webhook.create(case.request);
        let (entitlements, scheduling) = (case.entitlements(), Scheduling::of(&admission.object));
        let named = scheduling.named_nodes();
        let denials = admission.validation.findings_of(Severity::Deny);
        let trespasses: Vec<_> =
            denials.filter(|denial| denial.reason == Reason::Trespass).collect();
        let by_pool = trespasses
            .iter()
            .flat_map(|trespass| trespass.pools().map(move |pool| (trespass, pool)));
        for (trespass, pool) in by_pool {
            let closed = case.cluster.nodes.iter();
            let closed: Vec<_> =
                closed.filter(|node| entitlements.trespasses_on(node).contains(&pool)).collect();
            prop_assert!(!entitlements.is_allowed_in(pool), "{trespass:?}");
            prop_assert!(
                named.is_empty() || closed.iter().any(|node| named.contains(&node.name)),
                "no node that it names explains {trespass:?}"
            );
            prop_assert!(
                closed.iter().any(|node| scheduling.fits(node)) || reaches(case, &scheduling, pool),
                "{scheduling:?} fits no node that explains {trespass:?}"
            );
        }
        Ok(!trespasses.is_empty())
    });
}

/// "Reach" as docs/rules.md defines it, for the pool of this name or the control plane.
fn reaches(case: &Case, scheduling: &Scheduling, name: &str) -> bool {
    if name != CONTROL_PLANE {
        let pool = case.policy.pool(name).unwrap();
        return pool.blocking_taints().all(|taint| tolerates_some(scheduling, taint))
            && selects_some_of(scheduling, pool);
    }
    let control_plane = &case.policy.control_plane;
    let by_a_listed_taint =
        control_plane.taints.iter().any(|taint| tolerates_some(scheduling, taint));
    let counted = case.as_counted_for_role_taints(scheduling);
    let by_a_role =
        iproduct!(ROLES, [Effect::NoSchedule, Effect::NoExecute]).any(|(key, effect)| {
            (by_a_listed_taint || tolerates_some(&counted, &Taint { key, value: "", effect }))
                && selects_some_with(scheduling, &[key])
        });
    let like_a_real_node = |node: &Node| {
        let roles: Vec<_> = node.roles().collect();
        control_plane.protects(node)
            && scheduling.tolerates_all(&node.taints)
            && !roles.is_empty()
            && selects_some_with(scheduling, &roles)
    };
    by_a_role || case.cluster.nodes.iter().any(like_a_real_node)
}
