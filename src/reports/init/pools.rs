//! Finds the control plane, and a pool for each lasting taint on the other nodes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::draft::{DraftPolicy, DraftPool, DraftProtection};
use super::labels;
use super::taint_purpose::{is_bland, is_only_about_hardware};
use crate::api::{Node, Taint, TaintEffect, Text};
use crate::policy::{ControlPlane, Policy, is_control_plane_key};
use crate::reports::accelerators::is_accelerator;
use crate::reports::formatting::short_list;
use crate::snapshot::ClusterSnapshot;

/// Leaves room in a pool's name for a number.
const MAX_STEM_CHARS: usize = 56;

pub fn discover(snapshot: &ClusterSnapshot) -> Result<DraftPolicy> {
    let usual =
        Policy::built_in()?.control_plane.context("the built-in policy guards no control plane")?;
    let all = snapshot.hosts.values().map(|host| &*host.node).collect_vec();
    let (managers, workers): (Vec<&Node>, Vec<&Node>) =
        all.iter().partition(|node| usual.includes(node));
    let mut draft = DraftPolicy {
        control_plane: control_plane(&usual, &managers, &workers),
        ..DraftPolicy::default()
    };
    for ((names, _), taints) in tainted_sets(&workers) {
        let (members, others): (Vec<&Node>, Vec<&Node>) =
            all.iter().partition(|node| names.contains(&*node.name));
        let labels = labels::setting_apart(&members, &others, &taints);
        if labels.is_empty() {
            draft.remarks.push(format!(
                "No label sets apart the nodes tainted {}, so they are in no pool.",
                short_list(&taints)
            ));
            continue;
        }
        let name = name_for(&taints, &draft.pools);
        let mut protection =
            DraftProtection::new(names.iter().map(ToString::to_string).collect(), taints);
        if let Some(weak) = labels.iter().find(|label| label.is_accidental(&protection.taints)) {
            let key = Text::from(&*weak.key);
            protection.remarks.push(format!("{key} sets them apart only for now. Give them a label from the start, and select that."));
        }
        draft.pools.push(DraftPool { name, protection, labels, ..DraftPool::default() });
    }
    Ok(draft)
}

fn control_plane(
    usual: &ControlPlane,
    managers: &[&Node],
    workers: &[&Node],
) -> Option<DraftProtection> {
    // A listed taint marks any node that has it as part of the control plane.
    let elsewhere: BTreeSet<_> =
        workers.iter().flat_map(|node| &node.taints).map(|taint| &taint.key).collect();
    let own = tainted_sets(managers).into_values().flatten();
    let own =
        own.filter(|taint| !is_control_plane_key(&taint.key) && !elsewhere.contains(&taint.key));
    let taints = own
        .into_group_map_by(|taint| (taint.key.clone(), taint.effect))
        .into_values()
        .filter_map(merged);
    let names = managers.iter().map(|node| node.name.clone()).collect();
    let mut protection =
        DraftProtection::new(names, taints.sorted_by_key(ToString::to_string).collect());
    let open = managers
        .iter()
        .filter(|node| !usual.protects(node))
        .map(|node| Text::from(&*node.name))
        .collect_vec();
    if !open.is_empty() {
        protection.remarks.push(format!(
            "Untainted, and so open to every pod: {}. To close, add onTrespass: Fence.",
            short_list(open)
        ));
    }
    (!managers.is_empty()).then_some(protection)
}

/// One taint that stands for all these of one key and effect.
fn merged(mut alike: Vec<Taint>) -> Option<Taint> {
    let last = alike.pop()?;
    Some(if alike.iter().all(|other| *other == last) {
        last
    } else {
        Taint { value: String::new(), ..last }
    })
}

/// The nodes behind each taint. Taints that are always together make one set, but a team's is
/// kept apart from the hardware's, whose toleration a route hands to everyone.
fn tainted_sets<'n>(nodes: &[&'n Node]) -> BTreeMap<(BTreeSet<&'n str>, bool), Vec<Taint>> {
    let carried =
        nodes.iter().flat_map(|node| node.blocking_taints().map(|taint| (taint, &*node.name)));
    let by_key = carried
        .into_group_map_by(|(taint, _)| (&taint.key, taint.effect == TaintEffect::NoExecute));
    let mut sets = BTreeMap::<_, Vec<_>>::new();
    for (_, carriers) in by_key.into_iter().sorted_by_key(|(key, _)| *key) {
        // A policy cannot tell no value from any, and "true" and "present" mean one thing.
        let values = || carriers.iter().map(|(taint, _)| &*taint.value);
        let is_one = values().any(str::is_empty) || values().all(is_bland);
        let by_value =
            carriers.into_iter().into_group_map_by(|(taint, _)| (!is_one).then_some(&taint.value));
        for carriers in by_value.into_values() {
            let taint = merged(carriers.iter().map(|(taint, _)| (*taint).clone()).collect());
            let is_hardware = carriers.iter().all(|(taint, _)| is_only_about_hardware(taint));
            let names = carriers.into_iter().map(|(_, name)| name).collect();
            sets.entry((names, is_hardware)).or_default().extend(taint);
        }
    }
    sets
}

fn name_for(taints: &[Taint], earlier: &[DraftPool]) -> String {
    let telling = taints.iter().find(|taint| is_accelerator(&taint.key)).or(taints.first());
    let word = telling.map_or("", |taint| {
        if is_bland(&taint.value) {
            taint.key.rsplit('/').next().unwrap_or_default()
        } else {
            &taint.value
        }
    });
    let stem: String = word.to_lowercase().chars().take(MAX_STEM_CHARS).collect();
    let stem = stem.trim_end_matches(['-', '_', '.']);
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    let mut names = [stem.to_owned()].into_iter().chain(numbered);
    names.find(|name| earlier.iter().all(|pool| pool.name != *name)).unwrap_or_default()
}
