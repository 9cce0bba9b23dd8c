//! Nodes that are not as the policy says.

use itertools::Itertools;

use super::{AuditFinding, FindingKind, Fix, FixMethod};
use crate::admission::NodeIndex;
use crate::api::{LabelSelector, Node, Operator, TaintPattern, Text};
use crate::policy::{ControlPlane, Policy, Pool, ProtectedNodes};
use crate::reports::formatting::{count, kubectl, short_list, yaml, yaml_list};
use crate::snapshot::ClusterSnapshot;

const CONTROL_PLANE_TAINT: &str = "node-role.kubernetes.io/control-plane:NoSchedule";

pub fn findings(policy: &Policy, snapshot: &ClusterSnapshot) -> Vec<AuditFinding> {
    let Some(node_index) = &snapshot.store.node_index else { return Vec::new() };
    let mut found = Vec::from_iter(
        policy.control_plane.as_ref().and_then(|own| open_control_plane(own, node_index)),
    );
    for pool in &policy.pools {
        let Some(labels) = &pool.nodes else { continue };
        found.extend(missing_taint(pool, node_index));
        found.extend(missing_label(policy, pool, labels, node_index));
        if node_index.members(pool).next().is_none() {
            found.push(empty(pool, labels));
        }
    }
    found
}

fn missing_taint(pool: &Pool, node_index: &NodeIndex) -> Option<AuditFinding> {
    let nodes = node_index.mistainted_nodes(pool).collect_vec();
    let lacks =
        |node: &&Node, taint: TaintPattern<'_>| !node.taints.iter().any(|own| taint.describes(own));
    let missing = pool
        .protection
        .taints
        .iter()
        .filter(|listed| nodes.iter().any(|node| lacks(node, listed.pattern())));
    let missing = missing.map(|listed| listed.taint.to_string()).collect_vec();
    let action = if missing.iter().any(|taint| taint.ends_with(":NoExecute")) {
        "Taint them. This evicts pods; poolguard preview taint, with the same arguments, says which."
    } else {
        "Taint them."
    };
    let mut rivals = nodes
        .iter()
        .flat_map(|node| node.blocking_taints())
        .filter(|own| pool.protection.blocking_taints().any(|listed| listed.key == own.key));
    let rival = rivals.find(|own| !pool.is_blocked_by(own));
    let consequence =
        rival.map_or("so outsiders may land there".into(), |own| format!("and {own} instead"));
    let problem = format!("the labels of pool \"{}\" but not its taints, {consequence}", pool.name);
    let mut finding = about(
        FindingKind::MissingTaint,
        &pool.name,
        &nodes,
        &problem,
        (action, "taint nodes --overwrite", &missing),
    )?;
    if let Some(rival) = rival {
        let snippet = format!(
            "pools:\n- name: {}\n  taints: {}",
            yaml(&pool.name),
            yaml_list([rival.to_string()])
        );
        finding.fixes.insert(
            0,
            Fix::by("If the nodes are right, correct the policy.", FixMethod::Policy(snippet)),
        );
    }
    Some(finding)
}

/// A control-plane node may share a pool's taint, and must not join it.
fn missing_label(
    policy: &Policy,
    pool: &Pool,
    labels: &LabelSelector,
    node_index: &NodeIndex,
) -> Option<AuditFinding> {
    let is_a_worker =
        |node: &&Node| !policy.control_plane.as_ref().is_some_and(|own| own.includes(node));
    let nodes = node_index.unlabelled_nodes(pool).filter(is_a_worker).collect_vec();
    let edits = labels.requirements().iter().map(|one| match (&one.operator, one.values.first()) {
        (Operator::In, Some(value)) => format!("{}={value}", one.key),
        (Operator::Exists, _) => format!("{}=true", one.key),
        _ => format!("{}-", one.key),
    });
    let problem = format!(
        "the taints of pool \"{}\" but not its labels ({labels}), so routed pods never go there",
        pool.name
    );
    let fix = ("Label them.", "label nodes --overwrite", &*edits.collect_vec());
    let mut finding = about(FindingKind::MissingLabel, &pool.name, &nodes, &problem, fix)?;
    // Another value means something to someone, such as the cloud that set it.
    let mut values = itertools::iproduct!(labels.requirements(), &nodes)
        .filter_map(|(one, node)| Some((one, node.labels.get(&*one.key)?)));
    if let Some((one, value)) = values.find(|(one, value)| !one.accepts(Some(value))) {
        let show = kubectl("get nodes --show-labels", nodes.iter().map(|node| &*node.name));
        finding.fixes = vec![Fix::by(
            format!("Widen the pool's selector, since they have {}={value}.", one.key),
            FixMethod::Command(show),
        )];
    }
    Some(finding)
}

fn open_control_plane(own: &ControlPlane, node_index: &NodeIndex) -> Option<AuditFinding> {
    let nodes = node_index
        .control_plane()
        .map(|real| &*real.node)
        .filter(|node| !own.protects(node))
        .collect_vec();
    let problem = "a control-plane label but no taint, so any pod may land there";
    let fix = (
        "Taint them, if other nodes can take their pods.",
        "taint nodes",
        &[CONTROL_PLANE_TAINT.to_owned()][..],
    );
    let mut finding =
        about(FindingKind::OpenControlPlane, ProtectedNodes::CONTROL_PLANE, &nodes, problem, fix)?;
    let fence = FixMethod::Policy("controlPlane:\n  onTrespass: Fence".into());
    finding.fixes.push(Fix::by("Give every other pod affinity away from them.", fence));
    Some(finding)
}

fn empty(pool: &Pool, labels: &LabelSelector) -> AuditFinding {
    let message = format!("Pool \"{}\" has no node: none matches {labels}.", pool.name);
    let keys = labels.requirements().iter().map(|one| &*one.key).join(",");
    let look = FixMethod::Command(kubectl("get nodes --label-columns", [&*keys]));
    let fix =
        Fix::by("Unless it has scaled to zero, compare its selector with the nodes' labels.", look);
    AuditFinding::new(FindingKind::EmptyPool, Some(&pool.name), message, vec![fix])
}

/// `None` if there are no such nodes.
fn about(
    kind: FindingKind,
    pool: &str,
    nodes: &[&Node],
    problem: &str,
    (action, verb, arguments): (&str, &str, &[String]),
) -> Option<AuditFinding> {
    let names = nodes.iter().map(|node| node.name.clone()).collect_vec();
    let have = if names.len() == 1 { "has" } else { "have" };
    let some = short_list(names.iter().map(|name| Text::from(&**name)));
    let message = format!("{} ({some}) {have} {problem}.", count(names.len(), "node"));
    let fix = Fix::by(
        action,
        FixMethod::Command(kubectl(verb, names.iter().chain(arguments).map(String::as_str))),
    );
    (!names.is_empty()).then(|| AuditFinding {
        nodes: names,
        ..AuditFinding::new(kind, Some(pool), message, vec![fix])
    })
}
