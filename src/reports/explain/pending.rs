//! Why a pod is Pending, in a few sentences for its owner, who may not list nodes or other namespaces.
//!
//! So they name no pod. Each node's own details are left out, since those can.

use anyhow::Result;
use itertools::Itertools;

use super::simulation::SimulationInput;
use super::{ExplainTarget, simulate};
use crate::admission::{ClusterView, Context, RunningPodCheck};
use crate::policy::Policy;
use crate::reports::formatting::short_list;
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
        let report = simulate(SimulationInput { snapshot, cluster, policy: Some(policy), target })?;
        if let Some(cause) = report.later_denial {
            return Ok(Some(PendingCause { cause, advice: String::new() }));
        }
        let spec = &target.written.spec;
        let has_selectors = !spec.node_selector.is_empty() || !spec.required_terms().is_empty();
        let Some(closest) =
            report.first.rejected.first().filter(|closest| {
                !report.fits() && (has_selectors || closest.is_by_taint_or_selector)
            })
        else {
            return Ok(None);
        };
        let mut sentences = Vec::from_iter(self.pools_of(target));
        let empty_pools = &report.new_nodes.empty_pools;
        if closest.is_deciding && !closest.is_by_taint_or_selector {
            let deciding = report.first.rejected.iter().take_while(|group| group.is_deciding);
            let reasons = deciding.take(MAX_REASONS).map(|group| &group.reason).sorted().join("; ");
            sentences.push(format!("On the nodes that it may use: {reasons}."));
        } else if empty_pools.is_empty() {
            sentences.push(format!("On the nodes that come closest: {}.", closest.reason));
        }
        sentences.extend(report.new_nodes.sentences());
        let advice = match report.changes.first() {
            _ if report.new_nodes.can_be_supplied() => String::new(),
            Some(change) => format!("Smallest change: {change}"),
            None => {
                "No small change to the pod would place it. Wait for room, or ask a cluster admin."
                    .into()
            }
        };
        Ok(Some(PendingCause { cause: sentences.join(" "), advice }))
    }

    fn pools_of(&self, target: &ExplainTarget<'_>) -> Option<String> {
        let (pod, cluster) = (target.written.pod(), ClusterView::given(&self.snapshot.store));
        let context = Context {
            policy: self.policy,
            cluster: &cluster,
            namespace: target.written.info.namespace,
        };
        let pools = RunningPodCheck::of(context, &pod)?.required_pools();
        let names = short_list(pools.iter().map(|pool| format!("\"{}\"", pool.name)));
        (!pools.is_empty()).then(|| {
            format!(
                "It must run in {} {names}.",
                if pools.len() == 1 { "pool" } else { "one of the pools" }
            )
        })
    }
}
