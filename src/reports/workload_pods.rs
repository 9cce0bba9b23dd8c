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

/// A workload, a controller of some other kind, or a bare pod.
#[derive(Default)]
pub struct WorkloadPods<'c> {
    pub workload: Option<&'c WorkloadRecord>,
    pub pods: Vec<NamedPod<'c>>,
}

/// Static pods and those on their way out are left aside.
pub fn of(snapshot: &ClusterSnapshot) -> BTreeMap<Reference, WorkloadPods<'_>> {
    let tops =
        snapshot.workloads.iter().filter(|(_, workload)| snapshot.parent_of(workload).is_none());
    let mut workloads: BTreeMap<_, _> = tops
        .map(|(name, own)| (name.clone(), WorkloadPods { workload: Some(own), pods: Vec::new() }))
        .collect();
    for (top, name, pod) in snapshot.pods_by_top() {
        if pod.owner != Owner::Kubelet && !pod.is_terminating {
            workloads.entry(top).or_default().pods.push(NamedPod { name, record: pod });
        }
    }
    workloads
}

/// What admission would do to a tenant's next pod.
pub struct NextPod<'a> {
    pub service_account: String,
    pub denials: Vec<Finding>,
    /// `None` where only a DaemonSet's pods are known, and not its template.
    pub dry_run: Option<DryRun<'a>>,
}

impl<'c> WorkloadPods<'c> {
    /// Its template, or else one of its pods.
    pub fn model(&self) -> Option<&'c InternedPod> {
        self.workload.map(|own| &own.template).or(self.pods.first().map(|pod| &pod.record.interned))
    }

    pub fn is_bare(&self) -> bool {
        self.workload.is_none() && self.pods.iter().all(|pod| pod.record.owner == Owner::Nobody)
    }

    /// A bare pod has none, and is judged as if someone created it again.
    pub fn next_pod<'a>(
        &self,
        context: Context<'a>,
        model: &'a Pod<'a>,
    ) -> Result<NextPod<'a>, ParseError>
    where
        'c: 'a,
    {
        let service_account = model.spec.service_account().to_owned();
        if self.workload.is_none() && self.pods.iter().any(|pod| pod.record.owner.is_daemon_set()) {
            return Ok(NextPod {
                service_account,
                denials: self.denials_on_nodes(context, model),
                dry_run: None,
            });
        }
        let kind: Option<WorkloadKind> = self.workload.map(|own| own.kind);
        let dry_run = DryRun::of(context, &UserInfo::default(), kind, model)?;
        let denials = dry_run.verdict.findings_of(Severity::Deny).cloned().collect();
        Ok(NextPod { service_account, denials, dry_run: Some(dry_run) })
    }

    /// A DaemonSet's next pod on a node is judged by that node, as the running one is.
    fn denials_on_nodes<'a>(&self, context: Context<'a>, model: &'a Pod<'a>) -> Vec<Finding>
    where
        'c: 'a,
    {
        let Some(check) = RunningPodCheck::of(context, model) else { return Vec::new() };
        let nodes = self.pods.iter().filter_map(|pod| pod.record.node.as_deref());
        let found = nodes.flat_map(|node| check.on(node).into_iter().map(move |one| (node, one)));
        let denial = |(node, misplacement): (&str, Misplacement<'_>)| Finding {
            severity: Severity::Deny,
            reason: if matches!(misplacement, Misplacement::Inside(_)) {
                Reason::Trespass
            } else {
                Reason::Confinement
            },
            pool: misplacement.target().map(|target| target.name().to_owned()),
            problem: format!("Node \"{}\" is {misplacement}.", Text::from(node)),
            fix: "Keep the DaemonSet's template to the right nodes.".into(),
        };
        found.unique_by(|(_, one)| one.target().map(|target| target.name())).map(denial).collect()
    }
}
