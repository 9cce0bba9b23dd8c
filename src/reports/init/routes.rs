//! Routes each accelerator to the pools that exist for it.
//!
//! Those are the pools that have it and whose taints speak only of hardware, such as `sku=gpu`. A
//! route is open to every pod, so a pool tainted `team=vision` gets one only if its nodes are
//! exactly those that have the accelerator. If it is also on nodes outside the chosen pools, they
//! are `Preferred`.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::draft::{DraftPolicy, DraftPool};
use super::taint_purpose::is_only_about_hardware;
use crate::api::Text;
use crate::reports::accelerators::{advertised, family_of, is_accelerator};
use crate::reports::formatting::{count, short_list};
use crate::snapshot::ClusterSnapshot;

/// Each vendor's resource prefix, with a DRA device class of that vendor.
const DEVICE_CLASSES: [(&str, &str); 3] = [
    ("nvidia.com/", "gpu.nvidia.com"),
    ("nvidia.com/", "mig.nvidia.com"),
    ("amd.com/", "gpu.amd.com"),
];

pub fn add(draft: &mut DraftPolicy, snapshot: &ClusterSnapshot) {
    for (family, nodes) in nodes_by_family(snapshot) {
        let nodes_with_it = |pool: &DraftPool| {
            pool.protection.nodes.iter().filter(|name| nodes.contains(name.as_str())).count()
        };
        let is_hardware_pool = |pool: &DraftPool| {
            nodes_with_it(pool) > 0 && pool.protection.taints.iter().all(is_only_about_hardware)
        };
        let mut chosen = draft.pools.iter().positions(is_hardware_pool).collect_vec();
        if chosen.is_empty() {
            let fully_equipped = draft
                .pools
                .iter()
                .positions(|pool| nodes_with_it(pool) == pool.protection.nodes.len());
            let has_them_all =
                |index: &usize| draft.pools.get(*index).map(nodes_with_it) == Some(nodes.len());
            chosen.extend(fully_equipped.exactly_one().ok().filter(has_them_all));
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

/// The nodes that have each accelerator. A taint named after one counts too, since the device
/// plugin may not be up yet, or DRA may be in use.
fn nodes_by_family(snapshot: &ClusterSnapshot) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut families = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, node_info) in &snapshot.hosts {
        let mut resources = advertised(node_info)
            .map(|(resource, _)| resource)
            .filter(|resource| is_accelerator(resource))
            .collect_vec();
        if resources.is_empty() {
            resources.extend(
                node_info
                    .node
                    .blocking_taints()
                    .map(|taint| &*taint.key)
                    .filter(|key| is_vendor_resource(key)),
            );
        }
        for resource in resources {
            families.entry(family_of(resource)).or_default().insert(&**name);
        }
    }
    families
}

fn is_vendor_resource(key: &str) -> bool {
    ["nvidia.com/gpu", "amd.com/gpu", "google.com/tpu", "aws.amazon.com/neuron"].contains(&key)
}

/// The vendor's device classes that some claim in the cluster asks for.
fn claimed_classes(snapshot: &ClusterSnapshot, family: &str) -> Vec<String> {
    let claims =
        || snapshot.store.claims.values().chain(snapshot.store.claim_templates.values()).flatten();
    let of_vendor = DEVICE_CLASSES.into_iter().filter(|(vendor, _)| family.starts_with(vendor));
    of_vendor
        .filter(|(_, class)| claims().any(|asked| asked == class))
        .map(|(_, class)| class.to_owned())
        .collect()
}
