//! Every node that could exist, as far as a generated selector or toleration can tell nodes apart.

use std::sync::LazyLock;

use itertools::iproduct;

use super::{Effect, Labels, Node, Policy, Pool, ROLES, Scheduling, Taint, control_plane_labels};

/// Each stands for all the values that nothing generated tells apart from it. Only `a` is compared
/// as a number: `02` is 2 to `Gt` and `Lt`, but not to `In` and `NotIn`.
const VALUES_OF_A: [Option<&str>; 7] =
    [None, Some("0"), Some("1"), Some("2"), Some("02"), Some("3"), Some("z")];
const VALUES_OF_B: [Option<&str>; 4] = [None, Some("1"), Some("2"), Some("z")];
pub const TAINT_VALUES: [&str; 3] = ["", "x", "y"];

/// The labels of every node outside the control plane.
pub static WORKER_LABELS: LazyLock<Vec<Labels>> = LazyLock::new(|| {
    let labels = |(a, b)| {
        let pairs: [(_, Option<_>); 2] = [("a", a), ("b", b)];
        pairs.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    };
    iproduct!(VALUES_OF_A, VALUES_OF_B).map(labels).collect()
});

/// Those, with each choice of roles. Pods may ask for the first two roles, so these also come together.
pub static ALL_LABELS: LazyLock<Vec<Labels>> = LazyLock::new(|| {
    let roles = [&[], &ROLES[..1], &ROLES[1..2], &ROLES[..2], &ROLES[2..3], &ROLES[3..]];
    let with_roles = |(roles, labels): (&[&'static str], &Labels)| {
        labels.clone().into_iter().chain(roles.iter().map(|role| (*role, ""))).collect()
    };
    iproduct!(roles, WORKER_LABELS.iter()).map(with_roles).collect()
});

/// The taints of the pools that select these labels, with `value` wherever the policy has none.
pub fn pool_taints(policy: &Policy, labels: &Labels, value: &'static str) -> Vec<Taint> {
    let listed = policy.pools_selecting(labels).flat_map(|pool| &pool.taints);
    listed.map(|taint| taint.or_value(value)).collect()
}

/// The taints that go with the control-plane labels among these.
pub fn role_taints(labels: &Labels, value: &'static str) -> Vec<Taint> {
    let roles = ROLES.into_iter().filter(|role| labels.contains_key(role));
    roles.map(|key| Taint { key, value, effect: Effect::NoSchedule }).collect()
}

/// The nodes that may join under this name and take the pod. Each has the taints that go with its
/// labels; a control-plane node may have one of `controlPlane.taints` in place of its roles' own.
pub fn fitting(policy: &Policy, scheduling: &Scheduling, name: &'static str) -> Vec<Node> {
    let is_bound = scheduling.node_name.is_some();
    if scheduling.node_name.as_ref().is_some_and(|bound_to| bound_to != name) {
        return Vec::new();
    }
    let mut nodes = Vec::new();
    for labels in
        ALL_LABELS.iter().filter(|labels| is_bound || scheduling.selects(Some(name), labels))
    {
        let mut seen = Vec::new();
        for value in TAINT_VALUES {
            let of_roles = role_taints(labels, value);
            let listed = if of_roles.is_empty() { &[][..] } else { &policy.control_plane.taints };
            let listed = listed.iter().map(|taint| vec![taint.or_value(value)]);
            for mut taints in listed.chain([of_roles]) {
                if is_bound || scheduling.tolerates_all(&taints) {
                    taints.extend(pool_taints(policy, labels, value));
                    if (is_bound || scheduling.tolerates_all(&taints)) && !seen.contains(&taints) {
                        seen.push(taints);
                    }
                }
            }
        }
        nodes.extend(seen.into_iter().map(|taints| Node { name, labels: labels.clone(), taints }));
    }
    nodes
}

/// Whether the pod selects some node that has these labels, and perhaps others.
pub fn selects_some_with(scheduling: &Scheduling, wanted: &[&'static str]) -> bool {
    ALL_LABELS.iter().any(|labels| {
        let mut labels = labels.clone();
        labels.extend(wanted.iter().map(|label| (*label, "")));
        scheduling.selects(None, &labels)
    })
}

/// Whether the pod selects some node of the pool.
pub fn selects_some_of(scheduling: &Scheduling, pool: &Pool) -> bool {
    ALL_LABELS.iter().any(|labels| pool.selects(labels) && scheduling.selects(None, labels))
}

/// Whether the pod tolerates some taint that this taint of a policy stands for.
pub fn tolerates_some(scheduling: &Scheduling, listed: &Taint) -> bool {
    TAINT_VALUES.into_iter().any(|value| scheduling.tolerates(&listed.or_value(value)))
}

/// Whether the pod selects no node with one of the control-plane labels.
pub fn excludes_a_control_plane_label(scheduling: &Scheduling) -> bool {
    control_plane_labels().any(|label| !selects_some_with(scheduling, &[label]))
}
