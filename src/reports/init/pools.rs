//! Finds the control plane, and a pool for each lasting taint on the other nodes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::draft::{DraftPolicy, DraftPool, DraftProtection};
use super::labels;
use super::nodes::{DraftNode, DraftNodes, NodeSet};
use super::taint_purpose::{is_generic_value, is_only_about_hardware};
use crate::api::{HOSTNAME_LABEL, NODE_POOL_LABEL, Requirement, Taint, TaintEffect, Text};
use crate::policy::{ControlPlane, Policy, is_control_plane_key};
use crate::reports::accelerators::is_accelerator;
use crate::reports::formatting::short_list;
use crate::reports::node_traits::{ARCH_LABEL, accelerator_model, label, node_group, spot_label};

/// The nodes that have a taint. Taints with equal `TaintedNodes` make one pool.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TaintedNodes {
    members: NodeSet,
    /// Keeps a team's taint out of a hardware pool on the same nodes, since that pool's route gives
    /// its tolerations to any pod that asks for the hardware.
    is_hardware: bool,
}

/// Some of the nodes that share taints, by what sets them apart from the rest. That is empty for all of them.
type Parts = BTreeMap<String, NodeSet>;

pub fn add(draft: &mut DraftPolicy, nodes: &DraftNodes<'_>) -> Result<()> {
    let built_in =
        Policy::built_in()?.control_plane.context("the built-in policy guards no control plane")?;
    let workers = nodes.filter(|draft_node| !built_in.includes(&draft_node.node));
    draft.control_plane = control_plane(&built_in, nodes, &workers);
    for (TaintedNodes { members, is_hardware }, taints) in taints_by_node_set(nodes, &workers) {
        let (by_hardware, whole) = (
            is_hardware.then(|| by_hardware(nodes, &members)),
            Parts::from([(String::new(), members.clone())]),
        );
        let splits = by_hardware
            .filter(|parts| parts.len() > 1)
            .into_iter()
            .chain([whole, by_node_group(nodes, &members)]);
        let labelled = |parts: Parts| {
            parts
                .into_iter()
                .map(|(name, part)| Some((name, labels_of(nodes, &part, &taints)?, part)))
                .collect::<Option<Vec<_>>>()
        };
        let by_hostname = || {
            Some(vec![(
                String::new(),
                vec![labels::shared(&nodes.among(&members).collect_vec(), HOSTNAME_LABEL)?],
                members.clone(),
            )])
        };
        let Some(parts) = splits.filter_map(labelled).next().or_else(by_hostname) else {
            draft.remarks.push(format!(
                "No label sets apart the nodes tainted {}, so they are in no pool.",
                short_list(&taints)
            ));
            continue;
        };
        for (suffix, labels, part) in parts {
            let name = name_for(nodes, &part, &taints, &suffix);
            let mut protection = DraftProtection::new(nodes, part, taints.clone());
            if let Some(unreliable) =
                labels.iter().find(|label| labels::is_unreliable(label, &taints))
            {
                let key = &unreliable.key;
                protection.remarks.push(format!("{key} sets them apart only for now. Give them a label from the start, and select that."));
            }
            draft.add_pool(DraftPool { name, protection, labels, ..DraftPool::default() });
        }
    }
    add_untainted(draft, nodes, &workers);
    Ok(())
}

fn labels_of(
    nodes: &DraftNodes<'_>,
    members: &NodeSet,
    taints: &[Taint],
) -> Option<Vec<Requirement<'static>>> {
    let others = nodes
        .all
        .iter()
        .enumerate()
        .filter(|(position, _)| !members.contains(position))
        .map(|(_, node)| node);
    labels::choose(&nodes.among(members).collect_vec(), &others.collect_vec(), taints)
}

/// By accelerator model and architecture. A node group stays whole, and goes by its name if its models differ.
fn by_hardware(nodes: &DraftNodes<'_>, members: &NodeSet) -> Parts {
    let hardware_of = |draft_node: &DraftNode<'_>| {
        let arch = label(&draft_node.node, ARCH_LABEL).filter(|arch| *arch != "amd64");
        accelerator_model(&draft_node.node).map(|model| [model].into_iter().chain(arch).join("-"))
    };
    let mut parts = Parts::new();
    for (group, part) in by_node_group(nodes, members) {
        if group.is_empty() {
            for (position, node) in part.iter().zip(nodes.among(&part)) {
                parts.entry(hardware_of(node).unwrap_or_default()).or_default().insert(*position);
            }
        } else {
            let hardware = nodes.among(&part).filter_map(hardware_of).all_equal_value();
            parts.entry(hardware.unwrap_or(group)).or_default().extend(part);
        }
    }
    parts
}

fn by_node_group(nodes: &DraftNodes<'_>, members: &NodeSet) -> Parts {
    let mut parts = Parts::new();
    for (position, draft_node) in members.iter().zip(nodes.among(members)) {
        parts
            .entry(node_group(&draft_node.node).map_or("", |(_, name)| name).to_owned())
            .or_default()
            .insert(*position);
    }
    parts
}

/// Spot and arm64 nodes that any pod may land on get pools that reserve nothing, to be counted and routed to.
fn add_untainted(draft: &mut DraftPolicy, nodes: &DraftNodes<'_>, workers: &NodeSet) {
    let untainted = || {
        nodes
            .among(workers)
            .map(|draft_node| &draft_node.node)
            .filter(|node| node.taints.is_empty())
    };
    let spot = untainted().filter_map(spot_label).unique().map(|label| ("spot", label));
    for (name, (key, value)) in spot.chain([("arm64", (ARCH_LABEL, "arm64"))]) {
        if untainted().map(|node| label(node, key) == Some(value)).unique().count() == 2 {
            let members = nodes.filter(|draft_node| label(&draft_node.node, key) == Some(value));
            let mut protection = DraftProtection::new(nodes, members, Vec::new());
            protection.remarks.push("No taint keeps pods off them, and this pool keeps none off. Add a route to send pods here.".into());
            let labels = vec![Requirement::one_of(key, [Text::from(value)])];
            draft.add_pool(DraftPool {
                name: name.into(),
                protection,
                labels,
                ..DraftPool::default()
            });
        }
    }
}

fn control_plane(
    built_in: &ControlPlane,
    nodes: &DraftNodes<'_>,
    workers: &NodeSet,
) -> Option<DraftProtection> {
    let members: NodeSet =
        (0..nodes.all.len()).filter(|position| !workers.contains(position)).collect();
    // Any node with a listed taint counts as control plane, so one that workers have is left out.
    let keys_on_workers: BTreeSet<_> = nodes
        .among(workers)
        .flat_map(|worker| &worker.node.taints)
        .map(|taint| &taint.key)
        .collect();
    let candidates = taints_by_node_set(nodes, &members).into_values().flatten();
    let candidates = candidates
        .filter(|taint| !is_control_plane_key(&taint.key) && !keys_on_workers.contains(&taint.key));
    let taints = candidates
        .into_group_map_by(|taint| (taint.key.clone(), taint.effect))
        .into_values()
        .filter_map(merged);
    let untainted = nodes
        .among(&members)
        .filter(|member| !built_in.protects(&member.node))
        .map(DraftNode::name)
        .collect_vec();
    let mut protection =
        DraftProtection::new(nodes, members, taints.sorted_by_key(ToString::to_string).collect());
    if !untainted.is_empty() {
        protection.remarks.push(format!(
            "Untainted, and so open to every pod: {}. To close, add onTrespass: Fence.",
            short_list(untainted)
        ));
    }
    (!protection.members.is_empty()).then_some(protection)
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
fn taints_by_node_set(
    nodes: &DraftNodes<'_>,
    among: &NodeSet,
) -> BTreeMap<TaintedNodes, Vec<Taint>> {
    let carried = among.iter().zip(nodes.among(among)).flat_map(|(position, draft_node)| {
        // A node that lacks a taint of its NodePool is about to be replaced by one that has it.
        let declared = draft_node
            .node_pool
            .iter()
            .flat_map(|node_pool| &node_pool.taints)
            .filter(|taint| taint.effect.blocks() && !taint.is_transient());
        draft_node.node.taints.iter().chain(declared).map(|taint| (taint, *position))
    });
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
            let members = carriers.into_iter().map(|(_, position)| position).collect();
            sets.entry(TaintedNodes { members, is_hardware }).or_default().extend(taint);
        }
    }
    sets
}

/// That of its NodePool, or else a word from its taints and what sets it apart from other pools with those.
fn name_for(nodes: &DraftNodes<'_>, members: &NodeSet, taints: &[Taint], suffix: &str) -> String {
    let node_pool = nodes
        .among(members)
        .map(|member| member.node_pool.and(label(&member.node, NODE_POOL_LABEL)))
        .all_equal_value();
    let has_all_its_taints =
        || nodes.among(members).all(|member| member.node.taints.len() <= taints.len());
    if let Ok(Some(name)) = node_pool
        && has_all_its_taints()
    {
        return name.to_owned();
    }
    let naming_taint = taints.iter().find(|taint| is_accelerator(&taint.key)).or(taints.first());
    let word = naming_taint.map_or("", |taint| {
        if is_generic_value(&taint.value) {
            taint.key.rsplit('/').next().unwrap_or_default()
        } else {
            &taint.value
        }
    });
    if suffix.contains(word) { suffix.to_owned() } else { [word, suffix].join("-") }
}
