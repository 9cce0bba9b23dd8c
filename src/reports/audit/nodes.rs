//! Findings about nodes whose labels and taints do not agree with the policy.

use std::fmt::Display;

use itertools::Itertools;

use super::{AuditFinding, FindingKind, Fix, FixMethod};
use crate::admission::NodeIndex;
use crate::api::{LabelSelector, Node, ObjectName, Operator, TaintEffect, TaintPattern, Text};
use crate::policy::{ControlPlane, Policy, Pool, ProtectedNodes};
use crate::reports::formatting::{count, kubectl, short_list, yaml, yaml_list};
use crate::snapshot::ClusterSnapshot;

const CONTROL_PLANE_TAINT: &str = "node-role.kubernetes.io/control-plane:NoSchedule";

pub fn findings(policy: &Policy, pools: &[&Pool], snapshot: &ClusterSnapshot) -> Vec<AuditFinding> {
    let Some(node_index) = &snapshot.store.node_index else { return Vec::new() };
    let mut found = Vec::from_iter(
        policy
            .control_plane
            .as_ref()
            .and_then(|control_plane| open_control_plane(control_plane, node_index)),
    );
    found.extend(policy.pools.iter().filter_map(|pool| missing_runtime_class(pool, snapshot)));
    for pool in pools {
        let Some(labels) = &pool.nodes else { continue };
        found.extend(missing_taint(pool, node_index));
        found.extend(substitute_taint(pool, node_index));
        found.extend(missing_label(policy, pool, labels, node_index));
        let wanted = labels.requirements().iter().collect_vec();
        let has_scaled_to_zero = || {
            snapshot.node_pools.values().any(|node_pool| node_pool.first_unmet(&wanted).is_none())
        };
        if node_index.members(pool).next().is_none() && !has_scaled_to_zero() {
            found.push(empty_pool(pool, labels));
        }
    }
    found
}

fn missing_taint(pool: &Pool, node_index: &NodeIndex) -> Option<AuditFinding> {
    let nodes = node_index
        .mistainted_nodes(pool)
        .filter(|node| !pool.is_kept_by_substitutes(node))
        .collect_vec();
    let lacks = |node: &Node, pattern: TaintPattern<'_>| {
        !node.taints.iter().any(|taint| pattern.describes(taint))
    };
    let missing = pool
        .protection
        .taints
        .iter()
        .filter(|listed| nodes.iter().any(|node| lacks(node, listed.pattern())))
        .map(|listed| &listed.taint)
        .collect_vec();
    let action = if missing.iter().any(|taint| taint.effect == TaintEffect::NoExecute) {
        "Taint them. This evicts pods; poolguard preview taint, with the same arguments, says which."
    } else {
        "Taint them."
    };
    // The pool's key with another value or effect suggests that the mistake is in the policy.
    let near_miss = nodes
        .iter()
        .flat_map(|node| node.blocking_taints())
        .filter(|taint| pool.protection.blocking_taints().any(|listed| listed.key == taint.key))
        .find(|taint| !pool.is_blocked_by(taint))
        .filter(|taint| nodes.iter().all(|node| node.taints.contains(taint)));
    let consequence = near_miss
        .map_or("so outsiders may land there".into(), |taint| format!("and {taint} instead"));
    let problem = format!("the labels of pool \"{}\" but not its taints, {consequence}", pool.name);
    let fix = Fix::by(action, node_command("taint nodes --overwrite", &nodes, missing));
    let mut finding = node_finding(FindingKind::MissingTaint, &pool.name, &nodes, &problem, fix)?;
    // Where most nodes have the policy's taint, the policy is right.
    if let Some(taint) = near_miss
        .filter(|_| pool.scope.is_none() && 2 * nodes.len() >= node_index.members(pool).count())
    {
        let snippet = format!(
            "pools:\n- name: {}\n  taints: {}",
            yaml(&pool.name),
            yaml_list([taint.to_string()])
        );
        finding.fixes.insert(
            0,
            Fix::by("If the nodes are right, correct the policy.", FixMethod::Policy(snippet)),
        );
    }
    Some(finding)
}

/// The nodes that the controller has given `NoSchedule` in place of `NoExecute`.
fn substitute_taint(pool: &Pool, node_index: &NodeIndex) -> Option<AuditFinding> {
    let nodes = node_index
        .mistainted_nodes(pool)
        .filter(|node| pool.is_kept_by_substitutes(node))
        .collect_vec();
    let swaps = pool.protection.taints.iter().filter_map(|listed| {
        Some([listed.taint.to_string(), format!("{}-", listed.substitute()?)])
    });
    let problem = format!(
        "the NoExecute taint of pool \"{}\" as NoSchedule, which also keeps off DaemonSets and allowed pods that tolerate only NoExecute",
        pool.name
    );
    let action = "Swap the taint. This evicts pods; poolguard preview taint, with the same arguments, says which.";
    let fix = Fix::by(action, node_command("taint nodes --overwrite", &nodes, swaps.flatten()));
    let finding = node_finding(FindingKind::MissingTaint, &pool.name, &nodes, &problem, fix)?;
    Some(AuditFinding { is_note: true, ..finding })
}

/// Control-plane nodes are left out: one may have a pool's taint, but must not be labelled into it.
fn missing_label(
    policy: &Policy,
    pool: &Pool,
    labels: &LabelSelector,
    node_index: &NodeIndex,
) -> Option<AuditFinding> {
    let is_a_worker = |node: &&Node| {
        !policy.control_plane.as_ref().is_some_and(|control_plane| control_plane.includes(node))
    };
    let nodes = node_index.unlabelled_nodes(pool).filter(is_a_worker).collect_vec();
    let edits = labels.requirements().iter().map(|requirement| {
        match (&requirement.operator, requirement.values.first()) {
            (Operator::In, Some(value)) => format!("{}={value}", requirement.key),
            (Operator::Exists, _) => format!("{}=true", requirement.key),
            _ => format!("{}-", requirement.key),
        }
    });
    let problem = format!(
        "the taints of pool \"{}\" but not its labels ({labels}), so routed pods never go there",
        pool.name
    );
    let fix = Fix::by("Label them.", node_command("label nodes --overwrite", &nodes, edits));
    let mut finding = node_finding(FindingKind::MissingLabel, &pool.name, &nodes, &problem, fix)?;
    // Overwriting another value could break whatever set or reads it, such as the cloud provider.
    let mut values = itertools::iproduct!(labels.requirements(), &nodes)
        .filter_map(|(requirement, node)| Some((requirement, node.labels.get(&*requirement.key)?)));
    if let Some((requirement, value)) =
        values.find(|(requirement, value)| !requirement.accepts(Some(value)))
    {
        let show = kubectl("get nodes --show-labels", nodes.iter().map(|node| &*node.name));
        finding.fixes = vec![Fix::by(
            format!("Widen the pool's selector, since they have {}={value}.", requirement.key),
            FixMethod::Command(show),
        )];
    }
    Some(finding)
}

fn open_control_plane(
    control_plane: &ControlPlane,
    node_index: &NodeIndex,
) -> Option<AuditFinding> {
    let nodes = node_index
        .control_plane()
        .map(|indexed| &*indexed.node)
        .filter(|node| !control_plane.protects(node))
        .collect_vec();
    let problem = "a control-plane label but no taint, so any pod may land there";
    let fix = Fix::by(
        "Taint them, if other nodes can take their pods.",
        node_command("taint nodes", &nodes, [CONTROL_PLANE_TAINT]),
    );
    let mut finding = node_finding(
        FindingKind::OpenControlPlane,
        ProtectedNodes::CONTROL_PLANE,
        &nodes,
        problem,
        fix,
    )?;
    let fence = FixMethod::Policy("controlPlane:\n  onTrespass: Fence".into());
    finding.fixes.push(Fix::by("Give every other pod affinity away from them.", fence));
    Some(finding)
}

fn missing_runtime_class(pool: &Pool, snapshot: &ClusterSnapshot) -> Option<AuditFinding> {
    let name = pool
        .runtime_class_name
        .as_ref()
        .filter(|name| !snapshot.store.runtime_classes.contains_key(&ObjectName::global(name)))?;
    let message = format!(
        "Pool \"{}\" gives its pods RuntimeClass \"{name}\", which was not found. Without it they are denied.",
        pool.name
    );
    let fix = Fix::by(
        "Create it, or correct the name.",
        FixMethod::Command("kubectl get runtimeclasses".into()),
    );
    Some(AuditFinding::new(FindingKind::MissingRuntimeClass, Some(&pool.name), message, vec![fix]))
}

fn empty_pool(pool: &Pool, labels: &LabelSelector) -> AuditFinding {
    let message = format!("Pool \"{}\" has no node: none matches {labels}.", pool.name);
    let keys = labels.requirements().iter().map(|requirement| &*requirement.key).join(",");
    let show = FixMethod::Command(kubectl("get nodes --label-columns", [&*keys]));
    let fix =
        Fix::by("Unless it has scaled to zero, compare its selector with the nodes' labels.", show);
    AuditFinding::new(FindingKind::EmptyPool, Some(&pool.name), message, vec![fix])
}

/// Says "2 nodes (a, b) have `problem`". `None` if `nodes` is empty.
fn node_finding(
    kind: FindingKind,
    pool: &str,
    nodes: &[&Node],
    problem: &str,
    fix: Fix,
) -> Option<AuditFinding> {
    let names = nodes.iter().map(|node| node.name.clone()).collect_vec();
    let have = if names.len() == 1 { "has" } else { "have" };
    let listed_names = short_list(names.iter().map(|name| Text::from(&**name)));
    let message = format!("{} ({listed_names}) {have} {problem}.", count(names.len(), "node"));
    (!names.is_empty()).then(|| AuditFinding {
        nodes: names,
        ..AuditFinding::new(kind, Some(pool), message, vec![fix])
    })
}

/// `kubectl SUBCOMMAND NODE... ARGUMENT...`
fn node_command(
    subcommand: &str,
    nodes: &[&Node],
    arguments: impl IntoIterator<Item = impl Display>,
) -> FixMethod {
    let arguments = arguments.into_iter().map(|argument| argument.to_string()).collect_vec();
    let words = nodes.iter().map(|node| &node.name).chain(&arguments);
    FixMethod::Command(kubectl(subcommand, words.map(String::as_str)))
}
