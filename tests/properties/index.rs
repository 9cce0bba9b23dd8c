//! The policy's index may find too many pools, but never fewer than a scan of them all.

use std::collections::BTreeSet;

use poolguard::api;
use poolguard::policy::{PodAttributes, PoolIndex};
use proptest::prelude::*;
use serde::Deserialize;
use serde_json::json;

use super::case::Case;
use super::generate;
use super::model::possible_nodes::tolerates_some;
use super::model::{PodRequest, Pool};
use super::runner::{Exercised, check_under};
use crate::support::in_process::labels;

/// The index stores a pool under its rarest key, so its choices vary only among many pools.
#[test]
fn the_index_finds_every_pool_that_a_scan_does() {
    check_under(generate::policy_with_pools(4..=24), 25, |case| {
        Ok([by_route(case)?, by_tolerations(case)?, by_node(case)?] == [true; 3])
    });
}

fn by_route(case: &Case) -> Exercised {
    let PodRequest { namespace, pod, .. } = case.request;
    let resources: BTreeSet<_> = pod.requested_resources().collect();
    let attributes = PodAttributes {
        namespace,
        resources: &resources,
        labels: &labels(&json!(pod.labels)),
        claims_devices: !pod.claims.is_empty()
            || resources.iter().any(|name| case.cluster.classes_behind(name).next().is_some()),
    };
    let namespace_labels = case.cluster.namespaces.get(namespace).map(|map| labels(&json!(map)));
    compare(
        case,
        "by_route",
        |index, found| index.by_route(&attributes, || namespace_labels.as_ref(), found),
        |pool| {
            pool.route.iter().any(|rule| rule.matches(case.cluster, case.request) != Some(false))
        },
    )
}

fn by_tolerations(case: &Case) -> Exercised {
    let scheduling = &case.request.pod.scheduling;
    let written = json!(scheduling.tolerations);
    let tolerations = Vec::<api::Toleration>::deserialize(&written).unwrap();
    compare(
        case,
        "by_tolerations",
        |index, found| index.by_tolerations(&Vec::from_iter(&tolerations), found),
        |pool| {
            pool.is_reserved()
                && pool.blocking_taints().all(|taint| tolerates_some(scheduling, taint))
        },
    )
}

fn by_node(case: &Case) -> Exercised {
    case.cluster.nodes.iter().try_fold(false, |exercised, node| {
        let parsed = api::Node {
            name: node.name.into(),
            labels: labels(&json!(node.labels)),
            taints: Vec::deserialize(json!(node.taints)).unwrap(),
        };
        let compared = compare(
            case,
            &format!("by_node for {}", node.name),
            |index, found| index.by_node(&parsed, found),
            |pool| pool.selects(&node.labels) || pool.is_reserved() && pool.has_its_taints_on(node),
        );
        Ok(compared? || exercised)
    })
}

/// It counts as exercised when the index had a pool to find, and left another out.
fn compare(
    case: &Case,
    method: &str,
    look_up: impl FnOnce(&PoolIndex, &mut Vec<usize>),
    must_be_found: impl Fn(&Pool) -> bool,
) -> Exercised {
    let found = case.webhook.parsed_policy().pools_found(look_up);
    let scanned: Vec<_> = case.policy.pools.iter().filter(|pool| must_be_found(pool)).collect();
    for Pool { name, .. } in &scanned {
        prop_assert!(found.iter().any(|pool| pool.name == *name), "{method} misses {name}");
    }
    Ok(!scanned.is_empty() && found.len() < case.policy.pools.len())
}
