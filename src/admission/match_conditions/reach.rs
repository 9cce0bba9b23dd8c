//! What a pod must have before it can reach protected nodes, in CEL. It ignores affinity, values
//! and effects, so it is true of every pod for which `checks::reach` finds a path.

use std::mem::take;

use itertools::Itertools;
use serde_json::json;

use super::budget::Shrinkable;
use super::cel::{Approximation::Over, Cel};
use super::name_set::{NameSet, Subject};
use super::rule_set::RuleSet;
use crate::admission::NodeIndex;
use crate::policy::{Policy, ProtectedNodes};

const TOLERATIONS: &str = "object.spec.?tolerations.orValue([])";
/// Empty for a toleration of every key.
const KEY: &str = "t.?key.orValue('')";
const TERMS: &str = "object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms";
/// A stand-in taint key for a pod that names its node by affinity. No real key is `/`.
const BY_NAME: &str = "/";

/// A pod with more of either counts as reaching what they could lead to.
const MAX_TOLERATIONS: usize = 64;
const MAX_TERMS: usize = 64;
/// About what one group's operators weigh.
const BYTES_PER_GROUP: usize = 256;

const KEYS: Subject = Subject {
    max_count: MAX_TOLERATIONS + 1,
    max_length: 96,
    may_be_longer: true,
    // The API server gives every pod these tolerations.
    common: &["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"],
};

/// True of every pod that can reach protected nodes where it is not surely allowed.
pub(super) struct MayTrespassTest<'a> {
    groups: Vec<NodeGroup<'a>>,
    /// The top-level `allow` rules, which are tested once for all groups.
    allowed_everywhere: RuleSet<'a>,
}

/// Protected nodes with the same `allow` rules, and what it takes to reach some of them. `nodeName`
/// always does.
struct NodeGroup<'a> {
    allowed: RuleSet<'a>,
    /// Tolerating one of these, or every key.
    taint_keys: NameSet<'a>,
    /// A pod needs no toleration, as under a fence around untainted nodes.
    is_open_to_all: bool,
    /// A pod that names its node by affinity needs none, since some member lacks its taint.
    is_open_by_name: bool,
}

impl<'a> MayTrespassTest<'a> {
    pub fn new(policy: &'a Policy, node_index: &'a NodeIndex) -> Self {
        let groups = policy.protected_nodes().map(|target| NodeGroup::new(target, node_index));
        Self {
            groups: NodeGroup::merged(groups.filter(|group| !group.allowed.is_always_true())),
            allowed_everywhere: RuleSet::surely_allowed(&policy.allow),
        }
    }

    /// True of every pod that can reach protected nodes, allowed or not.
    pub fn ignoring_allow_rules(policy: &'a Policy, node_index: &'a NodeIndex) -> Self {
        let nobody = || RuleSet::surely_allowed(&[]);
        let groups = policy
            .protected_nodes()
            .map(|target| NodeGroup { allowed: nobody(), ..NodeGroup::new(target, node_index) });
        Self { groups: NodeGroup::merged(groups), allowed_everywhere: nobody() }
    }

    /// A shorter test for pods that tolerate one of these keys. It is true only where the whole is.
    pub fn narrowed_to(&self, mut keys: NameSet<'a>) -> Cel {
        let narrowed = self.groups.iter().filter_map(|group| {
            let taint_keys = keys.take_shared_with(&group.taint_keys);
            (!taint_keys.is_empty()).then(|| NodeGroup {
                allowed: group.allowed.clone(),
                taint_keys,
                is_open_to_all: false,
                is_open_by_name: false,
            })
        });
        Self { groups: narrowed.collect(), allowed_everywhere: self.allowed_everywhere.clone() }
            .to_cel()
    }
}

impl Shrinkable for MayTrespassTest<'_> {
    /// Groups that are merged keep the `allow` rules that they share.
    fn shrink(&mut self, max_bytes: usize) -> bool {
        let merged_size = self.groups.len().div_ceil((max_bytes / BYTES_PER_GROUP).max(1));
        let mut changed = merged_size > 1;
        if changed {
            let chunks = take(&mut self.groups).into_iter().chunks(merged_size);
            self.groups = NodeGroup::merged(chunks.into_iter().filter_map(|chunk| {
                chunk.reduce(|mut merged, group| {
                    merged.allowed = merged.allowed.shared_with(&group.allowed);
                    merged.add(group);
                    merged
                })
            }));
        }
        for group in &mut self.groups {
            changed |= group.allowed.shrink(max_bytes);
            changed |= group.taint_keys.shrink(max_bytes, KEYS, Over);
        }
        changed | self.allowed_everywhere.shrink(max_bytes)
    }

    fn to_cel(&self) -> Cel {
        let (open, tainted) =
            self.groups.iter().partition::<Vec<_>, _>(|group| group.is_open_to_all);
        let by_taint = match tainted.as_slice() {
            [only] => Cel::all([only.is_reached(), only.allowed.to_cel().not()]),
            several => any_is_trespassed(several),
        };
        let by_group =
            Cel::any(open.iter().map(|group| group.allowed.to_cel().not()).chain([by_taint]));
        Cel::all([by_group, self.allowed_everywhere.to_cel().not()])
    }
}

impl<'a> NodeGroup<'a> {
    fn new(target: ProtectedNodes<'a>, node_index: &'a NodeIndex) -> Self {
        let mut keys = target.protection().blocking_taints().map(|taint| taint.key).collect_vec();
        let (mut is_open_to_all, mut is_open_by_name) = (false, false);
        match target {
            ProtectedNodes::Pool(pool) => {
                is_open_to_all = keys.is_empty();
                for node in node_index.mistainted_nodes(pool) {
                    keys.extend(node.blocking_taints().map(|taint| &*taint.key));
                    is_open_by_name = true;
                }
            }
            ProtectedNodes::ControlPlane(control_plane) => {
                keys.extend(control_plane.roles.iter().filter_map(|role| Some(role.taint?.key)));
                for node in node_index
                    .control_plane()
                    .map(|real| &real.node)
                    .filter(|node| control_plane.protects(node))
                {
                    keys.extend(node.blocking_taints().map(|taint| &*taint.key));
                    is_open_to_all |=
                        control_plane.protection.blocking_taints_on(node).next().is_none();
                }
            }
        }
        let allowed = RuleSet::surely_allowed(&target.protection().allow);
        Self { allowed, taint_keys: keys.into_iter().collect(), is_open_to_all, is_open_by_name }
    }

    /// One group for each set of `allow` rules.
    fn merged(groups: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let sorted = groups
            .into_iter()
            .sorted_by(|left, right| left.allowed.rules().cmp(right.allowed.rules()));
        let mut groups = Vec::<Self>::new();
        for group in sorted {
            match groups.last_mut().filter(|last| last.allowed == group.allowed) {
                Some(last) => last.add(group),
                None => groups.push(group),
            }
        }
        groups
    }

    fn add(&mut self, other: Self) {
        self.taint_keys.add(other.taint_keys);
        self.is_open_to_all |= other.is_open_to_all;
        self.is_open_by_name |= other.is_open_by_name;
    }

    /// Whether `key` is one of its taints' keys, or empty.
    fn is_opened_by(&self, key: &str, or_by_name: bool) -> Cel {
        let mut keys = self.taint_keys.clone();
        keys.add([""].into_iter().chain(or_by_name.then_some(BY_NAME)).collect());
        keys.to_cel(key, KEYS, Over)
    }

    fn is_reached(&self) -> Cel {
        let tolerates =
            Cel::exists(TOLERATIONS, MAX_TOLERATIONS, "t", self.is_opened_by(KEY, false));
        Cel::any([
            Cel::new("has(object.spec.nodeName)"),
            tolerates.up_to(TOLERATIONS, MAX_TOLERATIONS, Over),
            Cel::all([Cel::Constant(self.is_open_by_name), names_a_node()]),
        ])
    }
}

/// Lists the keys that the pod tolerates once, for all groups. An ordinary pod's list is empty, so
/// it skips them all.
fn any_is_trespassed(groups: &[&NodeGroup<'_>]) -> Cel {
    let opens_nothing =
        |key: &&&str| !groups.iter().any(|group| group.taint_keys.iter().contains(*key));
    let ignored = json!(KEYS.common.iter().filter(opens_nothing).collect_vec());
    let mut keys = format!(
        "has(object.spec.nodeName) || size({TOLERATIONS}) > {MAX_TOLERATIONS} \
         ? [''] : {TOLERATIONS}.map(t, !({KEY} in {ignored}), {KEY})"
    );
    if groups.iter().any(|group| group.is_open_by_name) {
        keys = format!("({keys}) + ({} ? ['{BY_NAME}'] : [])", names_a_node());
    }
    let trespassed = Cel::any(groups.iter().map(|group| {
        let opens = group.is_opened_by("k", group.is_open_by_name);
        Cel::all([Cel::exists("keys", KEYS.max_count, "k", opens), group.allowed.to_cel().not()])
    }));
    let listing_cost = keys.len() * MAX_TOLERATIONS.max(MAX_TERMS);
    Cel::bind("keys", &keys, Cel::all([Cel::new("size(keys) > 0"), trespassed]))
        .plus_cost(listing_cost / 2)
}

fn names_a_node() -> Cel {
    let has_fields = Cel::exists("terms", MAX_TERMS, "t", Cel::new("has(t.matchFields)"));
    let is_named =
        Cel::all([Cel::new("terms != null"), has_fields.up_to("terms", MAX_TERMS, Over)]);
    Cel::bind("terms", &format!("dyn({TERMS}.orValue(null))"), is_named)
}
