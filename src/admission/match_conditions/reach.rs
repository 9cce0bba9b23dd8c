//! What a pod must have before it can reach protected nodes, in CEL. It ignores affinity, values
//! and effects, so it is true of every pod for which `checks::reach` finds a path.

use std::collections::{BTreeMap, BTreeSet};

use super::cel::Cel;
use super::rule;
use crate::admission::NodeIndex;
use crate::policy::{Policy, ProtectedNodes};

const TERMS: &str = "object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms";

/// What it takes to reach some protected nodes. `nodeName` always does.
#[derive(Default)]
struct AccessRequirements<'a> {
    /// Tolerating one of these, or every key.
    taint_keys: BTreeSet<&'a str>,
    /// A pod needs no toleration, as under a fence around untainted nodes.
    is_open_to_all: bool,
    /// A pod that names its node by affinity needs none, since some member lacks its taint.
    is_open_by_name: bool,
}

/// True of every pod that can reach protected nodes, allowed or not.
pub fn may_reach(policy: &Policy, node_index: &NodeIndex) -> Cel {
    condition(policy.protected_nodes(), node_index)
}

/// True of every pod that can reach protected nodes where it is not surely allowed. Pools with the
/// same `allow` rules share one test.
pub fn may_trespass(policy: &Policy, node_index: &NodeIndex) -> Cel {
    let mut by_allowed = BTreeMap::<Cel, Vec<ProtectedNodes<'_>>>::new();
    for target in policy.protected_nodes() {
        by_allowed
            .entry(rule::surely_matches_any(&target.protection().allow))
            .or_default()
            .push(target);
    }
    // With several groups, one shared test lets the ordinary pod skip them all.
    let shortcut = (by_allowed.len() > 1).then(|| may_reach(policy, node_index));
    let groups = by_allowed.into_iter().map(|(allowed, protected_nodes)| {
        Cel::all([condition(protected_nodes, node_index), allowed.not()])
    });
    Cel::all(shortcut.into_iter().chain([Cel::any(groups)]))
}

fn condition<'a>(
    protected_nodes: impl IntoIterator<Item = ProtectedNodes<'a>>,
    node_index: &'a NodeIndex,
) -> Cel {
    let access =
        protected_nodes.into_iter().fold(None::<AccessRequirements<'a>>, |access, target| {
            Some(access.unwrap_or_default().and(target, node_index))
        });
    let Some(access) = access else { return Cel::Constant(false) };
    let opens = Cel::any([Cel::new("!has(t.key)"), Cel::is_one_of("t.key", access.taint_keys)]);
    let names_a_node = Cel::all([
        Cel::new(format!("{TERMS}.orValue(null) != null")),
        Cel::exists(&format!("{TERMS}.value()"), "t", Cel::new("has(t.matchFields)")),
    ]);
    Cel::any([
        Cel::Constant(access.is_open_to_all),
        Cel::new("has(object.spec.nodeName)"),
        Cel::exists("object.spec.?tolerations.orValue([])", "t", opens),
        Cel::all([Cel::Constant(access.is_open_by_name), names_a_node]),
    ])
}

impl<'a> AccessRequirements<'a> {
    fn and(mut self, target: ProtectedNodes<'a>, node_index: &'a NodeIndex) -> Self {
        self.taint_keys.extend(target.protection().blocking_taints().map(|taint| taint.key));
        match target {
            ProtectedNodes::Pool(pool) => {
                self.is_open_to_all |= pool.protection.blocking_taints().next().is_none();
                for node in node_index.mistainted_nodes(pool) {
                    self.taint_keys.extend(node.blocking_taints().map(|taint| &*taint.key));
                    self.is_open_by_name = true;
                }
            }
            ProtectedNodes::ControlPlane(control_plane) => {
                self.taint_keys
                    .extend(control_plane.roles.iter().filter_map(|role| Some(role.taint?.key)));
                for node in node_index
                    .control_plane()
                    .map(|real| &real.node)
                    .filter(|node| control_plane.protects(node))
                {
                    self.taint_keys.extend(node.blocking_taints().map(|taint| &*taint.key));
                    self.is_open_to_all |=
                        control_plane.protection.blocking_taints_on(node).next().is_none();
                }
            }
        }
        self
    }
}
