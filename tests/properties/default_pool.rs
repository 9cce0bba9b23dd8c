//! The default pool keeps a pod to the nodes that the policy gives it, and takes none of those away.

use proptest::prelude::*;
use serde_json::json;

use super::generate::{any_policy, names, selector};
use super::model::{CONTROL_PLANE, Node, Placement, Pool, Scheduling};
use super::runner::check_with;
use super::webhook::Webhook;

#[test]
fn a_pod_with_no_required_pool_stays_in_the_default_or_where_it_is_entitled_to() {
    check_with(any_policy(), selector(names::NODE_LABELS), 15, |case, general| {
        let mut policy = case.policy.to_json();
        policy["pools"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "general", "nodes": general, "default": true, "mode": "Enforce"}));
        let webhook = Webhook::of_text(policy.to_string(), case.cluster);
        let (without, with) = (case.webhook.create(case.request), webhook.create(case.request));
        let (entitlements, written) = (case.entitlements(), &case.request.pod.scheduling);
        let has_a_required_pool = entitlements
            .pools
            .iter()
            .chain(&entitlements.undecided_pools)
            .any(|pool| pool.placement != Some(Placement::Preferred));
        if has_a_required_pool
            || !written.named_nodes().is_empty()
            || webhook.parsed_policy().exempts(case.request.namespace)
        {
            prop_assert_eq!(
                (with.is_admitted(), &with.object),
                (without.is_admitted(), &without.object)
            );
            return Ok(false);
        }
        let (before, after) = (Scheduling::of(&without.object), Scheduling::of(&with.object));
        let is_allowed = |pool: &&Pool| entitlements.is_allowed_in(&pool.name);
        let is_its_own = |node: &Node| {
            let is_reached =
                |pool: &Pool| pool.blocking_taints().all(|taint| before.tolerates(taint));
            general.matches(&node.labels)
                || case.policy.pools_selecting(&node.labels).filter(is_allowed).any(is_reached)
        };
        for node in case
            .future_nodes_fitting(&before)
            .iter()
            .filter(|node| without.is_admitted() && is_its_own(node))
        {
            prop_assert!(with.is_admitted() && after.fits(node), "{after:?} lost {node:?}");
        }
        if !with.is_admitted() || case.request.lacks_a_fact(case.cluster) {
            return Ok(false);
        }
        case.assert_no_trespass(&after)?;
        let may_use_unlabelled = case.policy.pools.iter().any(|pool| pool.nodes.is_none());
        for node in case.future_nodes_fitting(&after).iter().filter(|_| !may_use_unlabelled) {
            let is_entitled = general.matches(&node.labels)
                || case.policy.pools_selecting(&node.labels).any(|pool| is_allowed(&pool))
                || case.policy.control_plane.includes(node)
                    && entitlements.is_allowed_in(CONTROL_PLANE);
            prop_assert!(is_entitled, "{after:?} fits {node:?}");
        }
        let second = webhook.create_object(case.request, with.object).mutation.patch;
        prop_assert!(second.is_empty(), "{}", json!(second));
        Ok(true)
    });
}
