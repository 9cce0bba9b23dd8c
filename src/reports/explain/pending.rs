//! Why a pod is Pending, in a few sentences for its owner, who may not list nodes or other namespaces.
//!
//! So they leave out each node's own details, which can name a pod, and the name and taints of a pool that is
//! closed to it, which can name a team.

use anyhow::Result;
use itertools::Itertools;

use super::simulation::SimulationInput;
use super::{ExplainTarget, simulate};
use crate::admission::{ClusterView, Context, Misplacement, RunningPodCheck};
use crate::policy::Policy;
use crate::reports::formatting::short_list;
use crate::reports::rejected_nodes::{Filter, RejectedNode};
use crate::reports::scheduler_input;
use crate::scheduler::Cluster;
use crate::snapshot::{ClusterSnapshot, Reference};

const MAX_REASONS: usize = 2;

/// Holds the scheduler's view of the cluster, which takes longer to build than a pod takes to explain.
pub struct PendingExplainer<'s> {
    snapshot: &'s ClusterSnapshot,
    cluster: Cluster<'s>,
    policy: &'s Policy,
}

pub struct PendingCause {
    pub cause: String,
    pub advice: String,
}

impl<'s> PendingExplainer<'s> {
    pub fn new(snapshot: &'s ClusterSnapshot, policy: &'s Policy) -> Result<Self> {
        Ok(Self {
            snapshot,
            policy,
            cluster: scheduler_input::cluster(snapshot, snapshot.hosts.values(), |_| true)?,
        })
    }

    /// `None` unless a taint, a selector or a pool has a part in it.
    pub fn explain(&self, pod: &Reference) -> Result<Option<PendingCause>> {
        let Self { snapshot, cluster, policy } = self;
        let target = &ExplainTarget::of_live(snapshot, pod)?;
        let report = simulate(SimulationInput {
            snapshot,
            cluster,
            policy: Some(policy),
            target,
            added_tolerations: &[],
        })?;
        if report.later_denial.is_some() {
            let cause = "Today's policy does not let it onto the node that suits it best.".into();
            return Ok(Some(PendingCause {
                cause,
                advice: "Create the pod again, so that it is routed anew.".into(),
            }));
        }
        let spec = &target.written.spec;
        let has_selectors = !spec.node_selector.is_empty() || !spec.required_terms().is_empty();
        let Some(closest) =
            report.first.rejected.first().filter(|closest| {
                !report.fits() && (has_selectors || closest.filter != Filter::Other)
            })
        else {
            return Ok(None);
        };
        let (admitted, view) = (target.written.pod(), ClusterView::given(&snapshot.store));
        let check = RunningPodCheck::of(
            Context { policy, cluster: &view, namespace: &pod.namespace },
            &admitted,
        );
        let is_closed = |node: &RejectedNode| {
            let mut found = check.iter().flat_map(|check| {
                check.on(snapshot.hosts.get(&node.name).map_or("", |info| &info.node.name))
            });
            found.any(|misplacement| matches!(misplacement, Misplacement::Inside(_)))
        };
        let mut sentences = Vec::from_iter(check.as_ref().and_then(required_pools));
        let lacks_room = closest.is_deciding && closest.filter == Filter::Other;
        if lacks_room {
            let deciding = report
                .first
                .rejected
                .iter()
                .take_while(|group| group.is_deciding && group.filter == Filter::Other);
            let reasons = deciding.take(MAX_REASONS).map(|group| &group.reason).sorted().join("; ");
            sentences.push(format!("On the nodes that it may use: {reasons}."));
        } else if report.new_nodes.empty_pools.is_empty() {
            sentences.push(
                match closest.filter == Filter::Taints
                    && closest.nodes.first().is_some_and(is_closed)
                {
                    true => "The nodes that come closest are reserved for others.".into(),
                    false => format!("On the nodes that come closest: {}.", closest.reason),
                },
            );
        }
        let advice = match report.changes.first() {
            _ if report.new_nodes.can_be_supplied() => String::new(),
            Some(change) => format!("Smallest change: {change}"),
            None if lacks_room => "No small change to the pod would place it now.".into(),
            None => "No small change to the pod would place it. Check its selectors, or ask a cluster admin.".into(),
        };
        // Why a NodePool cannot help comes last, and may be another team's taint.
        let shown =
            report.new_nodes.empty_pools.len() + usize::from(report.new_nodes.can_be_supplied());
        sentences.extend(report.new_nodes.sentences().into_iter().take(shown));
        Ok(Some(PendingCause { cause: sentences.join(" "), advice }))
    }
}

fn required_pools(check: &RunningPodCheck<'_>) -> Option<String> {
    let pools = check.required_pools();
    let names = short_list(pools.iter().map(|pool| format!("\"{}\"", pool.name)));
    (!pools.is_empty()).then(|| {
        format!(
            "It must run in {} {names}.",
            if pools.len() == 1 { "pool" } else { "one of the pools" }
        )
    })
}
