//! Routes each accelerator to the pools that exist for it, and not to a team that happens to own some.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::draft::{DraftPolicy, DraftPool};
use super::taint_purpose::is_only_about_hardware;
use crate::api::Text;
use crate::reports::accelerators::{advertised, family_of, is_accelerator};
use crate::reports::formatting::{count, short_list};
use crate::snapshot::ClusterSnapshot;

const DEVICE_CLASSES: [(&str, &str); 3] = [
    ("nvidia.com/", "gpu.nvidia.com"),
    ("nvidia.com/", "mig.nvidia.com"),
    ("amd.com/", "gpu.amd.com"),
];

pub fn add(draft: &mut DraftPolicy, snapshot: &ClusterSnapshot) {
    for (family, nodes) in nodes_by_family(snapshot) {
        let holders = |pool: &DraftPool| {
            pool.protection.nodes.iter().filter(|name| nodes.contains(name.as_str())).count()
        };
        let is_for_it = |pool: &DraftPool| {
            holders(pool) > 0 && pool.protection.taints.iter().all(is_only_about_hardware)
        };
        let mut chosen = draft.pools.iter().positions(is_for_it).collect_vec();
        if chosen.is_empty() {
            let whole =
                draft.pools.iter().positions(|pool| holders(pool) == pool.protection.nodes.len());
            let is_all_of_them =
                |index: &usize| draft.pools.get(*index).map(holders) == Some(nodes.len());
            chosen.extend(whole.exactly_one().ok().filter(is_all_of_them));
        }
        let pools = chosen.iter().filter_map(|index| draft.pools.get(*index));
        let inside: BTreeSet<_> =
            pools.flat_map(|pool| &pool.protection.nodes).map(String::as_str).collect();
        let outside = nodes.difference(&inside).map(|name| Text::from(*name)).collect_vec();
        let (shown, others) = (
            Text::from(family),
            format!("{} ({})", count(outside.len(), "node"), short_list(&outside)),
        );
        let spills = !outside.is_empty();
        if chosen.is_empty() {
            draft.remarks.push(format!(
                "{shown} is not routed: no taint reserves its {others} for that alone."
            ));
        }
        for (_, pool) in
            draft.pools.iter_mut().enumerate().filter(|(index, _)| chosen.contains(index))
        {
            pool.resources.insert(family.to_owned());
            pool.device_classes.extend(claimed_classes(snapshot, family));
            if spills {
                pool.preferred_because = Some(format!("{shown} is also on {others}"));
            }
        }
    }
}

/// A taint named after a resource counts too: the device plugin may not be up, or DRA may be in use.
fn nodes_by_family(snapshot: &ClusterSnapshot) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut families = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, host) in &snapshot.hosts {
        let mut resources = advertised(host)
            .map(|(resource, _)| resource)
            .filter(|own| is_accelerator(own))
            .collect_vec();
        if resources.is_empty() {
            resources.extend(
                host.node.blocking_taints().map(|taint| &*taint.key).filter(|key| is_vendors(key)),
            );
        }
        for resource in resources {
            families.entry(family_of(resource)).or_default().insert(&**name);
        }
    }
    families
}

fn is_vendors(key: &str) -> bool {
    ["nvidia.com/gpu", "amd.com/gpu", "google.com/tpu", "aws.amazon.com/neuron"].contains(&key)
}

/// The vendor's device classes that some claim in the cluster asks for.
fn claimed_classes(snapshot: &ClusterSnapshot, family: &str) -> Vec<String> {
    let claims =
        || snapshot.store.claims.values().chain(snapshot.store.claim_templates.values()).flatten();
    let own = DEVICE_CLASSES.into_iter().filter(|(vendor, _)| family.starts_with(vendor));
    own.filter(|(_, class)| claims().any(|asked| asked == class))
        .map(|(_, class)| class.to_owned())
        .collect()
}
