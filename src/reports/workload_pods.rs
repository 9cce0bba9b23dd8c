//! A cluster's pods, gathered under the workloads that make them.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::admission::{
    Context, DryRun, Finding, Misplacement, Reason, RunningPodCheck, Severity, UserInfo,
};
use crate::api::{Pod, TemplateSource, Text};
use crate::snapshot::{
    ClusterSnapshot, Finished, InternedPod, Manifest, Owner, ParseError, PodRecord, Reference,
    WorkloadRecord,
};

/// A pod of the snapshot, with the name that it is stored under.
#[derive(Clone, Copy)]
pub struct NamedPod<'c> {
    pub name: &'c Reference,
    pub record: &'c PodRecord,
}

/// The pods of one workload, of a controller of some other kind, or one bare pod.
#[derive(Default)]
pub struct WorkloadPods<'c> {
    /// Only for a built-in workload that the snapshot holds.
    pub workload: Option<&'c WorkloadRecord>,
    /// Only for a custom one.
    pub templates: &'c [Manifest],
    pub pods: Vec<NamedPod<'c>>,
}

/// A template or a pod that shows what a workload's next pod will be like.
pub struct SamplePod<'c> {
    pub pod: &'c InternedPod,
    /// `None` if it is a pod.
    pub source: Option<TemplateSource<'c>>,
    /// The pods that are known to be made like it.
    pub replicas: Vec<NamedPod<'c>>,
}

/// Groups the pods by workload. Static and terminating pods are left out.
pub fn of(snapshot: &ClusterSnapshot) -> BTreeMap<Reference, WorkloadPods<'_>> {
    let top_level =
        snapshot.workloads.iter().filter(|(_, workload)| snapshot.parent_of(workload).is_none());
    let built_in = top_level.map(|(name, workload)| {
        (name.clone(), WorkloadPods { workload: Some(workload), ..WorkloadPods::default() })
    });
    let custom = snapshot.custom_workloads.iter().map(|(name, custom)| {
        (name.clone(), WorkloadPods { templates: &custom.templates, ..WorkloadPods::default() })
    });
    let mut workloads: BTreeMap<_, _> = built_in.chain(custom).collect();
    for (owner, name, pod) in snapshot.pods_by_workload() {
        if pod.owner != Owner::Kubelet && !pod.is_terminating {
            workloads.entry(owner).or_default().pods.push(NamedPod { name, record: pod });
        }
    }
    workloads
}

/// The same, with the finished pods of whatever has none that runs.
pub fn with_finished(snapshot: &ClusterSnapshot) -> BTreeMap<Reference, WorkloadPods<'_>> {
    let (mut workloads, mut by_owner) = (of(snapshot), BTreeMap::<_, Vec<_>>::new());
    let Some(Finished { pods, job_owners }) = &snapshot.finished else { return workloads };
    for (name, record) in pods.iter().filter(|(_, pod)| pod.owner != Owner::Kubelet) {
        let controller = record
            .owner
            .controller()
            .map(|controller| job_owners.get(controller).unwrap_or(controller));
        let owner = controller.map_or_else(
            || name.clone(),
            |controller| snapshot.workload_of(controller, &record.interned),
        );
        by_owner.entry(owner).or_default().push(NamedPod { name, record });
    }
    for (owner, finished) in by_owner {
        let workload = workloads.entry(owner).or_default();
        if workload.pods.is_empty() {
            workload.pods = finished;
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
    /// A built-in workload's template. For any other, its templates and then one pod of each spec,
    /// since nothing says which template a pod is from.
    pub fn representatives(&self) -> Vec<SamplePod<'c>> {
        if let Some(workload @ WorkloadRecord { template, .. }) = self.workload {
            let source = Some(workload.source());
            return vec![SamplePod { pod: template, source, replicas: self.pods.clone() }];
        }
        let templates = self.templates.iter().map(|template| SamplePod {
            pod: &template.interned,
            source: template.source(),
            replicas: Vec::new(),
        });
        templates.chain(self.distinct_pods()).collect()
    }

    /// One pod of each spec.
    pub fn distinct_pods(&self) -> impl Iterator<Item = SamplePod<'c>> + use<'c> {
        let mut by_spec = IndexMap::<_, SamplePod<'c>>::new();
        for named in &self.pods {
            let pod = &named.record.interned;
            let first = || SamplePod { pod, source: None, replicas: Vec::new() };
            by_spec.entry(pod.spec_identity()).or_insert_with(first).replicas.push(*named);
        }
        by_spec.into_values()
    }

    pub fn is_bare(&self) -> bool {
        self.pods.first().is_some_and(|pod| pod.record.owner == Owner::Nobody)
    }
}

impl<'c> SamplePod<'c> {
    /// Its pod as the webhook would get it, but for the API server's defaults. A DaemonSet is judged by its template alone.
    pub fn as_submitted<'s>(
        &self,
        snapshot: &'s ClusterSnapshot,
        namespace: &str,
    ) -> Result<Pod<'s>, ParseError>
    where
        'c: 's,
    {
        let mut pod = self.pod.pod()?;
        if self.source.is_some_and(|source| !source.is_daemon_set()) {
            snapshot.namespace_defaults(namespace).add_to(&mut pod.spec);
        }
        Ok(pod)
    }

    /// Takes its pod, once parsed, through admission. A bare pod is judged as if someone created it
    /// again.
    pub fn next_pod<'a>(
        &self,
        context: Context<'a>,
        representative: &'a Pod<'a>,
    ) -> Result<NextPod<'a>, ParseError>
    where
        'c: 'a,
    {
        let service_account = representative.spec.service_account().to_owned();
        if self.source.is_none() && self.replicas.iter().any(|pod| pod.record.owner.is_daemon_set())
        {
            return Ok(NextPod {
                service_account,
                denials: self.denials_on_nodes(context, representative),
                dry_run: None,
            });
        }
        let dry_run = DryRun::of(context, &UserInfo::default(), self.source, representative)?;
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
        let nodes = self.replicas.iter().filter_map(|pod| pod.record.node.as_deref());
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
