//! A cluster's pods, gathered under the workloads that make them.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::admission::{
    Caller, Ground, Misplacement, Objection, Rehearsal, Setting, Severity, Standing,
};
use crate::api::WorkloadKind;
use crate::api::{Pod, Text};
use crate::snapshot::{Census, Invalid, Owner, PodRecord, Reference, Sketch, WorkloadRecord};

/// A workload, a controller of some other kind, or a bare pod.
#[derive(Default)]
pub struct Tenant<'c> {
    pub workload: Option<&'c WorkloadRecord>,
    pub pods: Vec<(&'c Reference, &'c PodRecord)>,
}

/// Static pods and those on their way out are left aside.
pub fn of(census: &Census) -> BTreeMap<Reference, Tenant<'_>> {
    let tops = census.workloads.iter().filter(|(_, workload)| census.parent_of(workload).is_none());
    let mut tenants: BTreeMap<_, _> = tops
        .map(|(name, own)| (name.clone(), Tenant { workload: Some(own), pods: Vec::new() }))
        .collect();
    for (top, name, pod) in census.pods_by_top() {
        if pod.owner != Owner::Kubelet && !pod.is_terminating {
            tenants.entry(top).or_default().pods.push((name, pod));
        }
    }
    tenants
}

/// What admission would do to a tenant's next pod.
pub struct NextPod<'a> {
    pub service_account: String,
    pub denials: Vec<Objection>,
    /// `None` where only a DaemonSet's pods are known, and not its template.
    pub rehearsal: Option<Rehearsal<'a>>,
}

impl<'c> Tenant<'c> {
    /// Its template, or else one of its pods.
    pub fn model(&self) -> Option<&'c Sketch> {
        self.workload.map(|own| &own.template).or(self.pods.first().map(|(_, pod)| &pod.sketch))
    }

    pub fn is_bare(&self) -> bool {
        self.workload.is_none() && self.pods.iter().all(|(_, pod)| pod.owner == Owner::Nobody)
    }

    /// A bare pod has none, and is judged as if someone created it again.
    pub fn next_pod<'a>(
        &self,
        setting: Setting<'a>,
        model: &'a Pod<'a>,
    ) -> Result<NextPod<'a>, Invalid>
    where
        'c: 'a,
    {
        let service_account = model.spec.service_account().to_owned();
        if self.workload.is_none() && self.pods.iter().any(|(_, pod)| pod.owner.is_daemon_set()) {
            return Ok(NextPod {
                service_account,
                denials: self.denials_on_nodes(setting, model),
                rehearsal: None,
            });
        }
        let kind: Option<WorkloadKind> = self.workload.map(|own| own.kind);
        let rehearsal = Rehearsal::of(setting, &Caller::default(), kind, model)?;
        let denials = rehearsal.verdict.objections_of(Severity::Deny).cloned().collect();
        Ok(NextPod { service_account, denials, rehearsal: Some(rehearsal) })
    }

    /// A DaemonSet's next pod on a node is judged by that node, as the running one is.
    fn denials_on_nodes<'a>(&self, setting: Setting<'a>, model: &'a Pod<'a>) -> Vec<Objection>
    where
        'c: 'a,
    {
        let Some(mut standing) = Standing::of(setting, model) else { return Vec::new() };
        let nodes = self.pods.iter().filter_map(|(_, pod)| pod.node.as_deref());
        let found =
            nodes.flat_map(|node| standing.on(node).into_iter().map(move |one| (node, one)));
        let denial = |(node, misplacement): (&str, Misplacement<'_>)| Objection {
            severity: Severity::Deny,
            ground: if matches!(misplacement, Misplacement::Inside(_)) {
                Ground::Trespass
            } else {
                Ground::Confinement
            },
            pool: misplacement.area().map(|area| area.name().to_owned()),
            problem: format!("Node \"{}\" is {misplacement}.", Text::from(node)),
            fix: "Keep the DaemonSet's template to the right nodes.".into(),
        };
        found.unique_by(|(_, one)| one.area().map(|area| area.name())).map(denial).collect()
    }
}
