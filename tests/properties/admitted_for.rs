//! Pods that a `users` or `groups` rule lets in, and the annotation that says so.

use poolguard::admission::Severity;
use proptest::prelude::*;

use super::case::Case;
use super::generate;
use super::model::{Entitlements, Node, Policy, Rule, Scheduling, Toleration, User};
use super::runner::{check_under, check_with};
use super::waiting_pod::WaitingPod;
use super::webhook::Binder;

/// Policies in which every pool, and the control plane, allows some users or groups.
fn policy_naming_users() -> impl Strategy<Value = Policy> {
    (generate::any_policy(), any::<bool>()).prop_map(|(mut policy, by_group)| {
        let rule = if by_group {
            Rule { groups: vec!["tenants"], ..Rule::default() }
        } else {
            Rule { users: vec!["ad*"], ..Rule::default() }
        };
        policy.pools.iter_mut().for_each(|pool| pool.allow.push(rule.clone()));
        if policy.control_plane.enabled {
            policy.control_plane.allow.push(rule);
        }
        policy
    })
}

/// The pod tolerates every taint in the cluster. The names come from the sender and not from the
/// annotation, so a pod that should have got one and did not is caught.
#[test]
fn a_pod_that_needed_a_users_rule_binds_while_the_policy_names_the_user() {
    check_with(policy_naming_users(), generate::change(), 3, |case, change| {
        let mut request = case.request.clone();
        request.pod.is_gated = false;
        let taints = case.cluster.nodes.iter().flat_map(|node| &node.taints);
        request.pod.scheduling.tolerations.extend(taints.map(Toleration::of));
        let case = Case { request: &request, ..*case };
        let Some(mut pod) = WaitingPod::create(&case)? else { return Ok(false) };
        if !needs_its_sender(&case, &pod.request.pod.scheduling) {
            return Ok(false);
        }
        pod.request.user = request.user.as_named_by(case.policy);
        pod.wait_through(change);
        let mut bindings = pod.bindings(Binder::TrustedScheduler);
        let entitlements = pod.entitlements();
        bindings.retain(|(node, _)| {
            pod.has_every_fact() && entitlements.trespasses_on(node).is_empty()
        });
        for (node, answer) in &bindings {
            prop_assert!(answer.is_admitted(), "{node:?}: {}", answer.said(Severity::Deny));
        }
        Ok(!bindings.is_empty())
    });
}

/// Whether the pod fits a node that would be closed to it if someone else had sent it.
fn needs_its_sender(case: &Case, scheduling: &Scheduling) -> bool {
    let anonymous = case.request.sent_by(User::default());
    let anonymous = Entitlements::new(case.policy, case.cluster, &anonymous);
    let is_closed = |node: &Node| !anonymous.trespasses_at_admission(node).is_empty();
    case.present_nodes_fitting(scheduling).into_iter().any(is_closed)
}

#[test]
fn nobody_gets_other_names_than_their_own_into_the_annotation() {
    check_under(policy_naming_users(), 5, |case| {
        if case.update.forgery.is_none() || !case.entitlements().is_guarded() {
            return Ok(false);
        }
        let mut forged = case.request.pod.to_json();
        case.update.forge(&mut forged);
        let created = case.webhook.create_object(case.request, forged.clone());
        let honest = case.webhook.create(case.request);
        prop_assert_eq!(created.is_admitted(), honest.is_admitted(), "{:?}", created.validation);
        let names = [User::default(), case.request.user.as_named_by(case.policy)];
        for admission in [created, case.webhook.validate_object(case.request, forged)] {
            let is_genuine = names.iter().any(|names| names.is_recorded_on(&admission.object));
            prop_assert!(is_genuine || !admission.is_admitted(), "{}", admission.object);
        }
        if let Some(mut pod) = WaitingPod::create(case)? {
            pod.update(case.update)?;
        }
        Ok(true)
    });
}
