//! A cluster's pods, gathered under the workloads that make them.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::admission::{
    Context, DryRun, Finding, Misplacement, Reason, RunningPodCheck, Severity, UserInfo,
};
use crate::api::{Pod, Text, WorkloadKind};
use crate::snapshot::{
    ClusterSnapshot, InternedPod, Owner, ParseError, PodRecord, Reference, WorkloadRecord,
};

/// A pod of the snapshot, with the name that it is stored under.
#[derive(Clone, Copy)]
pub struct NamedPod<'c> {
    pub name: &'c Reference,
    pub record: &'c PodRecord,
}

/// The pods of one top-level workload, of a controller of some other kind, or one bare pod.
#[derive(Default)]
pub struct WorkloadPods<'c> {
    /// `None` for a bare pod, and for a controller that the snapshot does not hold.
    pub workload: Option<&'c WorkloadRecord>,
    pub pods: Vec<NamedPod<'c>>,
}

/// Groups the pods by top-level owner. Static and terminating pods are left out.
pub fn of(snapshot: &ClusterSnapshot) -> BTreeMap<Reference, WorkloadPods<'_>> {
    let top_level =
        snapshot.workloads.iter().filter(|(_, workload)| snapshot.parent_of(workload).is_none());
    let mut workloads: BTreeMap<_, _> = top_level
        .map(|(name, workload)| {
            (name.clone(), WorkloadPods { workload: Some(workload), pods: Vec::new() })
        })
        .collect();
    for (owner, name, pod) in snapshot.pods_by_top() {
        if pod.owner != Owner::Kubelet && !pod.is_terminating {
            workloads.entry(owner).or_default().pods.push(NamedPod { name, record: pod });
        }
    }
    workloads
}

/// What admission would do to the next pod that a workload creates.
pub struct NextPod<'a> {
    pub service_account: String,
    pub denials: Vec<Finding>,
    /// `None` where only a DaemonSet's pods are known, and not its template.
    pub dry_run: Option<DryRun<'a>>,
}

impl<'c> WorkloadPods<'c> {
    /// The pod that stands for them all: the template, or else the first pod.
    pub fn representative(&self) -> Option<&'c InternedPod> {
        self.workload
            .map(|workload| &workload.template)
            .or(self.pods.first().map(|pod| &pod.record.interned))
    }

    pub fn is_bare(&self) -> bool {
        self.workload.is_none() && self.pods.iter().all(|pod| pod.record.owner == Owner::Nobody)
    }

    /// Takes the representative pod through admission. A bare pod is judged as if someone created
    /// it again.
    pub fn next_pod<'a>(
        &self,
        context: Context<'a>,
        representative: &'a Pod<'a>,
    ) -> Result<NextPod<'a>, ParseError>
    where
        'c: 'a,
    {
        let service_account = representative.spec.service_account().to_owned();
        if self.workload.is_none() && self.pods.iter().any(|pod| pod.record.owner.is_daemon_set()) {
            return Ok(NextPod {
                service_account,
                denials: self.denials_on_nodes(context, representative),
                dry_run: None,
            });
        }
        let kind: Option<WorkloadKind> = self.workload.map(|workload| workload.kind);
        let dry_run = DryRun::of(context, &UserInfo::default(), kind, representative)?;
        let denials = dry_run.verdict.findings_of(Severity::Deny).cloned().collect();
        Ok(NextPod { service_account, denials, dry_run: Some(dry_run) })
    }

    /// For a DaemonSet whose template is unknown. Each of its pods would be recreated on the same
    /// node, so the next pod is denied wherever a running one is misplaced.
    fn denials_on_nodes<'a>(
        &self,
        context: Context<'a>,
        representative: &'a Pod<'a>,
    ) -> Vec<Finding>
    where
        'c: 'a,
    {
        let Some(check) = RunningPodCheck::of(context, representative) else { return Vec::new() };
        let nodes = self.pods.iter().filter_map(|pod| pod.record.node.as_deref());
        let misplacements = nodes.flat_map(|node| {
            check.on(node).into_iter().map(move |misplacement| (node, misplacement))
        });
        let denial = |(node, misplacement): (&str, Misplacement<'_>)| Finding {
            reason: if matches!(misplacement, Misplacement::Inside(_)) {
                Reason::Trespass
            } else {
                Reason::Confinement
            },
            pool: misplacement.target().map(|target| target.name().to_owned()),
            ..Finding::new(
                Severity::Deny,
                format!("Node \"{}\" is {misplacement}.", Text::from(node)),
                "Keep the DaemonSet's template to the right nodes.".into(),
            )
        };
        misplacements
            .unique_by(|(_, misplacement)| misplacement.target().map(|target| target.name()))
            .map(denial)
            .collect()
    }
}
