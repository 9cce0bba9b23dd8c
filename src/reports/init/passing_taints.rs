//! Sets aside the taints that should reserve nothing: those that look as if they will lift, and those on nodes
//! that another scheduler fills. A pool for such a taint would deny the pods that wait for it to go.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::draft::DraftPolicy;
use super::nodes::{DraftNode, DraftNodes, NodeSet};
use super::roles::Role;
use super::taint_purpose::{is_a_caution, is_named_like_a_state, is_only_about_hardware};
use super::workloads::Workload;
use crate::api::{Taint, Text};
use crate::policy::is_control_plane_key;
use crate::reports::formatting::{count, short_list};
use crate::reports::node_traits::node_group;

/// A GPU driver can take ten minutes to install.
const YOUNG: SignedDuration = SignedDuration::from_mins(30);
const FARGATE_TAINT_KEY: &str = "eks.amazonaws.com/compute-type";

pub fn remove(
    draft: &mut DraftPolicy,
    nodes: &mut DraftNodes<'_>,
    workloads: &[Workload<'_>],
    now: Timestamp,
) {
    let mut carriers = BTreeMap::<Taint, NodeSet>::new();
    for (position, DraftNode { node, .. }) in nodes.all.iter().enumerate() {
        for taint in &node.taints {
            carriers.entry(taint.clone()).or_default().insert(position);
        }
    }
    let group_sizes =
        nodes.all.iter().filter_map(|draft_node| node_group(&draft_node.node)).counts();
    let oldest = nodes.all.iter().filter_map(DraftNode::created_at).min();
    let evidence = Evidence { nodes, workloads, group_sizes, oldest, now };
    carriers.retain(|taint, carriers| {
        let shown = format!("{} ({})", count(carriers.len(), "node"), short_list(nodes.among(carriers).map(DraftNode::name)));
        let remark = match evidence.other_scheduler(taint, carriers) {
            Some(scheduler) => Some(format!("{taint} has no pool, since {scheduler} fills its {shown} with pods that do not tolerate it.")),
            None => evidence.doubt(taint, carriers).map(|doubt| format!("Is {taint}, on {shown}, there to stay? {doubt}, so it has no pool. If it is, add one.")),
        };
        remark.map(|remark| draft.remarks.push(remark)).is_some()
    });
    nodes.all.iter_mut().for_each(|draft_node| {
        draft_node.node.taints.retain(|taint| !carriers.contains_key(taint))
    });
}

struct Evidence<'e, 'c> {
    nodes: &'e DraftNodes<'c>,
    workloads: &'e [Workload<'e>],
    group_sizes: HashMap<(&'static str, &'e str), usize>,
    oldest: Option<Timestamp>,
    now: Timestamp,
}

impl Evidence<'_, '_> {
    fn other_scheduler(&self, taint: &Taint, carriers: &NodeSet) -> Option<String> {
        if taint.key == FARGATE_TAINT_KEY && taint.value == "fargate" {
            return Some("Fargate's scheduler".into());
        }
        let scheduled = self
            .workloads
            .iter()
            .filter(|workload| workload.role != Role::DaemonSet)
            .flat_map(|workload| &workload.samples);
        let mut schedulers = scheduled
            .filter(|sample| sample.origin.source.is_none() && !sample.nodes.is_disjoint(carriers))
            .map(|sample| {
                let name = sample.origin.pod.scheduling().ok()?.scheduler_name;
                (!matches!(&*name, "" | "default-scheduler")
                    && !sample.pod.spec.tolerates(taint.exactly()))
                .then_some(name)
            });
        let first = schedulers.next().filter(|_| !is_only_about_hardware(taint))??;
        schedulers
            .all(|other| other.as_ref() == Some(&first))
            .then(|| format!("the scheduler {first}"))
    }

    /// Why the taint looks as if it will lift.
    fn doubt(&self, taint: &Taint, carriers: &NodeSet) -> Option<String> {
        let carrying = || self.nodes.among(carriers);
        if is_control_plane_key(&taint.key) || carrying().any(|node| node.planned_by().is_some()) {
            return None;
        }
        if is_named_like_a_state(taint) {
            return Some("It is named like a state that passes".into());
        }
        let by_group = carrying().map(|draft_node| node_group(&draft_node.node)).counts();
        let is_partial = |(group, count): (&Option<_>, &usize)| {
            group.is_some_and(|group| self.group_sizes.get(&group) > Some(count))
        };
        // In a cluster that is new as a whole, youth says nothing.
        let is_young = |node: &DraftNode<'_>| {
            node.created_at().zip(self.oldest).is_some_and(|(created, oldest)| {
                self.now.duration_since(created) < YOUNG && created.duration_since(oldest) > YOUNG
            })
        };
        let doubt = if by_group.iter().all(is_partial) {
            let groups = by_group.keys().flatten().map(|(_, name)| Text::from(*name)).sorted();
            format!("Only some nodes of {} have it", short_list(groups))
        } else if carrying().all(is_young) {
            "Only nodes that have just joined have it".into()
        } else {
            return None;
        };
        let is_relied_on = |workload: &Workload<'_>| {
            workload.role != Role::DaemonSet && workload.has_chosen(taint, carriers)
        };
        let is_meant = is_only_about_hardware(taint)
            || is_a_caution(taint)
            || self.workloads.iter().any(is_relied_on);
        (!is_meant).then_some(doubt)
    }
}
