//! Takes a pod through the API server, and then its replicas through the scheduler.

use std::rc::Rc;

use anyhow::Result;

use super::target::{Source, Subject};
use crate::admission::{Caller, Facts, ObjectName, Rehearsal, Setting, as_created};
use crate::api::Effect;
use crate::policy::Policy;
use crate::reports::check::Admission;
use crate::scheduler::{Applicant, Attempt, Cluster, HostId, Misfit, Survey};
use crate::snapshot::Census;

/// Everything but the pod, which a remedy may change.
pub struct Stage<'s, 'c> {
    pub census: &'s Census,
    pub cluster: &'s Cluster<'c>,
    pub policy: Option<&'s Policy>,
    pub subject: &'s Subject<'s>,
}

impl Stage<'_, '_> {
    /// Hands `schedule` the pod as it would be stored, unless the policy refuses it.
    pub fn admit(
        &self,
        written: &Applicant<'_>,
        schedule: impl FnOnce(&Applicant<'_>),
    ) -> Result<Option<Admission>> {
        let Source::Written(kind) = self.subject.source else {
            schedule(written);
            return Ok(None);
        };
        let mut profile = written.profile.clone();
        if let Some(class) = self
            .census
            .snapshot
            .runtime_classes
            .get(&ObjectName::global(&written.spec.runtime_class_name))
        {
            Rc::make_mut(&mut profile.needs).add_overhead(&class.overhead);
        }
        let (pod, facts) = (written.pod(), Facts::given(&self.census.snapshot));
        let Some(policy) = self.policy else {
            schedule(&Applicant { profile, spec: as_created(&facts, kind, &pod).0.spec });
            return Ok(None);
        };
        let setting = Setting { policy, facts: &facts, namespace: profile.namespace };
        let rehearsal = Rehearsal::of(setting, &Caller::default(), kind, &pod)?;
        if rehearsal.verdict.is_allowed() {
            schedule(&Applicant { profile, spec: rehearsal.stored()?.spec });
        }
        Ok(Some(Admission::of(setting, rehearsal)))
    }

    /// Whether a policy, if there is one, would let a stored pod be created again with this spec.
    pub fn permits(&self, changed: &Applicant<'_>) -> bool {
        let (Some(policy), Source::Stored) = (self.policy, self.subject.source) else {
            return true;
        };
        let (pod, facts) = (changed.pod(), Facts::given(&self.census.snapshot));
        let setting = Setting { policy, facts: &facts, namespace: changed.profile.namespace };
        Rehearsal::of(setting, &Caller::default(), None, &pod)
            .is_ok_and(|own| own.verdict.is_allowed() && own.verdict.patch.is_empty())
    }

    pub fn missing_runtime_class(&self) -> Option<String> {
        let name = &self.subject.written.spec.runtime_class_name;
        let is_known = self.census.snapshot.runtime_classes.contains_key(&ObjectName::global(name));
        (self.subject.source != Source::Stored && !name.is_empty() && !is_known)
            .then(|| format!("RuntimeClass \"{name}\" was not found, so its selectors, tolerations and overhead are left out."))
    }
}

/// How a pod gets its node.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Scheduler,
    /// One to each node that its selectors and tolerations allow.
    DaemonSet,
    /// By `nodeName`, where only the kubelet checks. `None` if there is no such node.
    Named(Option<HostId>),
}

pub struct Trial<'a, 'c> {
    cluster: &'a Cluster<'c>,
    attempt: Attempt<'a, 'c>,
    way: Way,
    wanted: usize,
    /// A DaemonSet's nodes that have their pod.
    served: Vec<bool>,
}

pub struct Outcome<'a> {
    pub wanted: usize,
    pub placed: Vec<HostId>,
    /// How the first pod that is left over fits.
    pub stuck: Option<Survey<'a>>,
}

impl<'a, 'c: 'a> Trial<'a, 'c> {
    pub fn new(stage: &Stage<'a, 'c>, applicant: &'a Applicant<'a>) -> Self {
        let Stage { cluster, subject, .. } = *stage;
        let way = match &*applicant.spec.node_name {
            "" if subject.is_daemon_set() => Way::DaemonSet,
            "" => Way::Scheduler,
            name => Way::Named(cluster.id_of(name)),
        };
        let (wanted, served) = (subject.wanted.unwrap_or(1), vec![false; cluster.hosts().len()]);
        Self { cluster, attempt: Attempt::new(cluster, applicant), way, wanted, served }
    }

    /// Everything that keeps the next pod off the node.
    pub fn misfits(&self, id: HostId) -> impl Iterator<Item = Misfit<'a>> {
        let is_elsewhere = matches!(self.way, Way::Named(named) if named != Some(id))
            || self.served.get(id) == Some(&true);
        let counts = move |misfit: &Misfit<'_>| match (self.way, misfit) {
            (Way::Scheduler, _)
            | (_, Misfit::Selectors | Misfit::Port(..) | Misfit::Resources(_)) => true,
            (Way::Named(_), Misfit::Taint(taint)) => taint.effect == Effect::NoExecute,
            // Each of a DaemonSet's pods is pinned to one node, which is then its only domain.
            (Way::Named(_), _) | (Way::DaemonSet, Misfit::Skew { .. }) => false,
            (Way::DaemonSet, _) => true,
        };
        is_elsewhere
            .then_some(Misfit::NotNamed)
            .into_iter()
            .chain(self.attempt.misfits(id).into_iter().filter(counts))
    }

    pub fn survey(&self) -> Survey<'a> {
        let mut survey = self.attempt.survey_by(|id| self.misfits(id).next());
        if self.way != Way::Scheduler {
            // The scheduler's sentence is about a pod that it never sees in this form.
            survey.summary = None;
            survey.refused.retain(|(id, _)| self.served.get(*id) != Some(&true));
        }
        survey
    }

    pub fn run(&mut self) -> Outcome<'a> {
        let mut placed = Vec::new();
        if self.way == Way::DaemonSet {
            let is_shut = |id| {
                self.misfits(id).any(|misfit| {
                    matches!(misfit, Misfit::NotNamed | Misfit::Taint(_) | Misfit::Selectors)
                })
            };
            let eligible: Vec<_> =
                self.cluster.hosts().map(|(id, _)| id).filter(|id| !is_shut(*id)).collect();
            placed.extend(eligible.iter().filter_map(|id| self.place_on(*id)));
            let is_stuck = placed.len() < eligible.len() || eligible.is_empty();
            return Outcome {
                wanted: eligible.len(),
                placed,
                stuck: is_stuck.then(|| self.survey()),
            };
        }
        while placed.len() < self.wanted {
            let next = match self.way {
                Way::Named(named) => named.and_then(|id| self.place_on(id)),
                _ => self.attempt.place_next(),
            };
            let Some(id) = next else { break };
            placed.push(id);
        }
        Outcome {
            wanted: self.wanted,
            stuck: (placed.len() < self.wanted).then(|| self.survey()),
            placed,
        }
    }

    fn place_on(&mut self, id: HostId) -> Option<HostId> {
        if self.misfits(id).next().is_some() {
            return None;
        }
        self.attempt.place(id);
        *self.served.get_mut(id)? = self.way == Way::DaemonSet;
        Some(id)
    }
}
