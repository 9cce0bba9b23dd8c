//! Which of a pod's candidates end up in its affinity.

use proptest::prelude::*;

use super::case::Case;
use super::generate;
use super::model::possible_nodes::{ALL_LABELS, WORKER_LABELS, selects_some_of};
use super::model::{Labels, Node, Pool, Scheduling, Term};
use super::runner::check_under;

#[test]
fn a_pod_gets_the_affinity_of_its_first_candidate_or_of_all_as_the_rules_say() {
    check_under(generate::policy_with_overlapping_pools(), 5, |case| {
        let (entitlements, written) = (case.entitlements(), &case.request.pod.scheduling);
        let (admission, chosen) = (case.webhook.create(case.request), chosen_pools(case));
        if !admission.is_admitted() || !written.named_nodes().is_empty() || chosen.is_empty() {
            return Ok(false);
        }
        let stored = Scheduling::of(&admission.object);
        for labels in WORKER_LABELS.iter() {
            let is_wanted = written.selects(None, labels) && is_in_any(&chosen, labels);
            let mut pools = case.policy.pools_selecting(labels);
            let is_fenced = pools.any(|pool| admission.mutation.fenced.contains(&pool.name));
            prop_assert_eq!(
                stored.selects(None, labels),
                is_wanted && !is_fenced,
                "{:?} on {:?}, routed to {:?}",
                stored,
                labels,
                admission.mutation.routed
            );
        }
        Ok(entitlements.routing_pools().filter(|pool| pool.is_required()).count() > 1)
    });
}

/// The table under "Routing" in docs/rules.md.
fn chosen_pools<'a>(case: &Case<'a>) -> Vec<&'a Pool> {
    let (pod, mut candidates) = (&case.request.pod, case.entitlements().candidates());
    candidates.retain(|pool| selects_some_of(&pod.scheduling, pool));
    let Some(&first) = candidates.first() else { return candidates };
    let meets = |node: &Node| pod.scheduling.selects(Some(node.name), &node.labels);
    let nodes = &case.cluster.nodes;
    let looks_elsewhere = !nodes.iter().any(|node| first.selects(&node.labels) && meets(node))
        && !nodes.iter().all(meets);
    if is_kept_to(&candidates, &pod.scheduling) || first.spill || pod.is_gated || looks_elsewhere {
        candidates
    } else {
        vec![first]
    }
}

/// Whether each of the pod's terms, with its `nodeSelector`, keeps it to one of the pools.
fn is_kept_to(pools: &[&Pool], scheduling: &Scheduling) -> bool {
    let is_inside_one = |terms: &[Term]| {
        let scheduling = Scheduling { terms: terms.to_vec(), ..scheduling.clone() };
        let selected = || ALL_LABELS.iter().filter(|labels| scheduling.selects(None, labels));
        pools.iter().any(|pool| selected().all(|labels| pool.selects(labels)))
    };
    if scheduling.terms.is_empty() {
        is_inside_one(&[])
    } else {
        scheduling.terms.chunks(1).all(is_inside_one)
    }
}

fn is_in_any(pools: &[&Pool], labels: &Labels) -> bool {
    pools.iter().any(|pool| pool.selects(labels))
}
