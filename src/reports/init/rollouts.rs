//! Warns of Deployments whose rollouts would stall, because routing takes away the nodes that they surge onto.

use std::cell::OnceCell;

use super::draft::DraftPolicy;
use super::workloads::Workload;
use crate::admission::{ClusterView, Context};
use crate::api::PodSpec;
use crate::policy::Policy;
use crate::reports::{node_supply, scheduler_input};
use crate::scheduler::{PendingPod, SchedulingCycle};
use crate::snapshot::ClusterSnapshot;

const STALLS: &str = "the rollouts of these will stall, since their pools have no room for a new pod beside the old ones. \
    Add a node, or let one old pod go first with maxUnavailable: 1.";

pub fn warn(
    draft: &mut DraftPolicy,
    snapshot: &ClusterSnapshot,
    policy: &Policy,
    view: &ClusterView<'_>,
    workloads: &[&Workload<'_>],
) {
    let cluster = OnceCell::new();
    let stalls = |Workload { name, samples, .. }: &Workload<'_>| {
        snapshot.workloads.get(name).filter(|record| record.controller_settings.must_surge())?;
        let (template, context) =
            (samples.first()?, Context { policy, cluster: view, namespace: &name.namespace });
        let next = template
            .origin
            .next_pod(context, &template.pod)
            .ok()?
            .dry_run
            .filter(|next| !next.verdict.routed.is_empty())?;
        let sibling = scheduler_input::replacement_of(
            *template.origin.replicas.iter().find(|pod| pod.record.node.is_some())?,
        )
        .ok()?;
        let cluster = cluster
            .get_or_init(|| {
                scheduler_input::cluster(snapshot, snapshot.hosts.values(), |_| true).ok()
            })
            .as_ref()?;
        let fits = |spec: &PodSpec<'_>| {
            let pod = PendingPod { spec: spec.clone(), ..sibling.clone() };
            let mut cycle = SchedulingCycle::new(cluster, &pod);
            cycle.place_next().is_some()
                || node_supply::obstacles(snapshot, &pod, cycle.claims())
                    .iter()
                    .any(|(_, obstacle)| obstacle.is_none())
        };
        Some(!fits(&next.stored().ok()?.spec) && fits(&next.created.spec))
    };
    for workload in workloads.iter().filter(|workload| stalls(workload) == Some(true)) {
        draft.warnings.entry(STALLS.into()).or_default().insert(workload.name.clone());
    }
}
