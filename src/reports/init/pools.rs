//! Finds the control plane, and a pool for each taint on the other nodes that is not transient.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::draft::{DraftPolicy, DraftPool, DraftProtection};
use super::labels;
use super::taint_purpose::{is_generic_value, is_only_about_hardware};
use crate::api::{Node, Taint, TaintEffect, Text};
use crate::policy::{ControlPlane, Policy, is_control_plane_key};
use crate::reports::accelerators::is_accelerator;
use crate::reports::formatting::short_list;
use crate::snapshot::ClusterSnapshot;

/// Leaves room in a pool's name for a number.
const MAX_STEM_CHARS: usize = 56;

/// The nodes that have a taint. Taints with equal `TaintedNodes` make one pool.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TaintedNodes<'n> {
    names: BTreeSet<&'n str>,
    /// Keeps a team's taint out of a hardware pool on the same nodes, since that pool's route gives
    /// its tolerations to any pod that asks for the hardware.
    is_hardware: bool,
}

pub fn discover(snapshot: &ClusterSnapshot) -> Result<DraftPolicy> {
    let built_in =
        Policy::built_in()?.control_plane.context("the built-in policy guards no control plane")?;
    let all = snapshot.hosts.values().map(|node_info| &*node_info.node).collect_vec();
    let (control_plane_nodes, workers): (Vec<&Node>, Vec<&Node>) =
        all.iter().partition(|node| built_in.includes(node));
    let mut draft = DraftPolicy {
        control_plane: control_plane(&built_in, &control_plane_nodes, &workers),
        ..DraftPolicy::default()
    };
    for (TaintedNodes { names, .. }, taints) in taints_by_node_set(&workers) {
        let (members, others): (Vec<&Node>, Vec<&Node>) =
            all.iter().partition(|node| names.contains(&*node.name));
        let labels = labels::choose(&members, &others, &taints);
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
        if let Some(unreliable) =
            labels.iter().find(|label| label.is_unreliable(&protection.taints))
        {
            let key = Text::from(&*unreliable.key);
            protection.remarks.push(format!("{key} sets them apart only for now. Give them a label from the start, and select that."));
        }
        draft.pools.push(DraftPool { name, protection, labels, ..DraftPool::default() });
    }
    Ok(draft)
}

fn control_plane(
    built_in: &ControlPlane,
    control_plane_nodes: &[&Node],
    workers: &[&Node],
) -> Option<DraftProtection> {
    // Any node with a listed taint counts as control plane, so one that workers have is left out.
    let keys_on_workers: BTreeSet<_> =
        workers.iter().flat_map(|node| &node.taints).map(|taint| &taint.key).collect();
    let candidates = taints_by_node_set(control_plane_nodes).into_values().flatten();
    let candidates = candidates
        .filter(|taint| !is_control_plane_key(&taint.key) && !keys_on_workers.contains(&taint.key));
    let taints = candidates
        .into_group_map_by(|taint| (taint.key.clone(), taint.effect))
        .into_values()
        .filter_map(merged);
    let names = control_plane_nodes.iter().map(|node| node.name.clone()).collect();
    let mut protection =
        DraftProtection::new(names, taints.sorted_by_key(ToString::to_string).collect());
    let untainted = control_plane_nodes
        .iter()
        .filter(|node| !built_in.protects(node))
        .map(|node| Text::from(&*node.name))
        .collect_vec();
    if !untainted.is_empty() {
        protection.remarks.push(format!(
            "Untainted, and so open to every pod: {}. To close, add onTrespass: Fence.",
            short_list(untainted)
        ));
    }
    (!control_plane_nodes.is_empty()).then_some(protection)
}

/// One taint that stands for several of the same key and effect. It has no value if theirs differ.
fn merged(mut taints: Vec<Taint>) -> Option<Taint> {
    let last = taints.pop()?;
    Some(if taints.iter().all(|other| *other == last) {
        last
    } else {
        Taint { value: String::new(), ..last }
    })
}

/// Groups the blocking taints by the nodes that have them. `team=a` and `team=b` count as two
/// taints, but `gpu=true` and `gpu=present` as one.
fn taints_by_node_set<'n>(nodes: &[&'n Node]) -> BTreeMap<TaintedNodes<'n>, Vec<Taint>> {
    let carried =
        nodes.iter().flat_map(|node| node.blocking_taints().map(|taint| (taint, &*node.name)));
    let by_key = carried
        .into_group_map_by(|(taint, _)| (&taint.key, taint.effect == TaintEffect::NoExecute));
    let mut sets = BTreeMap::<_, Vec<_>>::new();
    for (_, carriers) in by_key.into_iter().sorted_by_key(|(key, _)| *key) {
        // In a policy, a taint with no value stands for every value of its key.
        let values = || carriers.iter().map(|(taint, _)| &*taint.value);
        let ignores_value = values().any(str::is_empty) || values().all(is_generic_value);
        let by_value = carriers
            .into_iter()
            .into_group_map_by(|(taint, _)| (!ignores_value).then_some(&taint.value));
        for carriers in by_value.into_values() {
            let taint = merged(carriers.iter().map(|(taint, _)| (*taint).clone()).collect());
            let is_hardware = carriers.iter().all(|(taint, _)| is_only_about_hardware(taint));
            let names = carriers.into_iter().map(|(_, name)| name).collect();
            sets.entry(TaintedNodes { names, is_hardware }).or_default().extend(taint);
        }
    }
    sets
}

fn name_for(taints: &[Taint], earlier: &[DraftPool]) -> String {
    let naming_taint = taints.iter().find(|taint| is_accelerator(&taint.key)).or(taints.first());
    let word = naming_taint.map_or("", |taint| {
        if is_generic_value(&taint.value) {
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
