//! Which nodes a pod fits, why not the others, and what would change that.

mod hints;
mod simulation;
mod smallest_change;
mod target;

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde::Serialize;

pub use target::Subject;

use super::check::{Admission, Ruling};
use super::rejected_nodes::{self, Refusal};
use super::scheduler_input;
use crate::policy::Policy;
use crate::scheduler::{Applicant, Cluster, HostId, Survey};
use crate::snapshot::{Census, Reference};
use simulation::{Stage, Trial};
use target::Rollout;

const MAKE_WAY: &str =
    "Set strategy.rollingUpdate.maxUnavailable: 1, so that an old pod makes way.";

#[derive(Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    pub reference: Reference,
    /// Where a live pod runs. It is explained as if it were scheduled again.
    pub node: Option<String>,
    /// With a policy, for a pod that has yet to be created.
    pub admission: Option<Admission>,
    #[serde(flatten)]
    pub first: Fit,
    /// For a workload.
    pub replicas: Option<Replicas>,
    /// Alternatives that would place it, the smallest first.
    pub changes: Vec<String>,
    pub hints: Vec<String>,
    pub unmodelled: Vec<String>,
}

/// How one pod fits.
#[derive(Default, Serialize)]
pub struct Fit {
    /// Best first.
    pub feasible: Vec<String>,
    pub scores: BTreeMap<String, i64>,
    /// The scheduler's sentence, when no node fits.
    pub summary: Option<String>,
    pub rejected: Vec<Refusal>,
}

#[derive(Serialize)]
pub struct Replicas {
    pub wanted: usize,
    /// Those that run, and those that could.
    pub fit: usize,
    pub running: usize,
    /// Where the others would go.
    pub placed: BTreeMap<String, usize>,
    /// The first that is left over.
    pub stuck: Option<Fit>,
}

impl Explanation {
    /// Whether admission stopped it before the scheduler could.
    pub fn is_refused(&self) -> bool {
        self.admission.as_ref().is_some_and(|own| own.verdict != Ruling::Allowed)
    }

    /// Whether every pod is admitted and has a node.
    pub fn is_fine(&self) -> bool {
        match &self.replicas {
            Some(replicas) => replicas.stuck.is_none(),
            None => !self.first.feasible.is_empty(),
        }
    }
}

/// The census's nodes must be sorted by the policy, if there is one.
pub fn explain(
    census: &Census,
    policy: Option<&Policy>,
    subject: &Subject<'_>,
) -> Result<Explanation> {
    let mut in_the_end = schedule(census, policy, subject)?;
    let Some((older, rollout)) =
        subject.surges_over.as_ref().filter(|_| !in_the_end.first.feasible.is_empty())
    else {
        return Ok(in_the_end);
    };
    let older: HashSet<_> = older.iter().collect();
    let set_aside =
        subject.set_aside.iter().filter(|name| !older.contains(name)).copied().collect();
    let wanted = if *rollout == Rollout::Possible { Some(1) } else { subject.wanted };
    let mut beside_them = schedule(
        census,
        policy,
        &Subject { set_aside, wanted, remarks: Vec::new(), ..subject.clone() },
    )?;
    if !beside_them.first.feasible.is_empty() {
        return Ok(in_the_end);
    }
    if *rollout == Rollout::Possible {
        in_the_end.hints.push(format!("If this changes the template, the rollout will stall: no new pod fits beside the old. {MAKE_WAY}"));
        return Ok(in_the_end);
    }
    beside_them.hints.push(
        "Its rollout has stalled: no new pod fits beside the old, and no old one may go first."
            .into(),
    );
    beside_them.changes = vec![MAKE_WAY.into()];
    Ok(beside_them)
}

fn schedule(
    census: &Census,
    policy: Option<&Policy>,
    subject: &Subject<'_>,
) -> Result<Explanation> {
    let aside: HashSet<_> = subject.set_aside.iter().copied().collect();
    let cluster =
        scheduler_input::cluster(census, census.hosts.values(), |name| !aside.contains(name))?;
    let stage = Stage { census, cluster: &cluster, policy, subject };
    let mut explanation = Explanation {
        reference: subject.reference.clone(),
        node: subject.node.map(str::to_owned),
        admission: None,
        first: Fit::default(),
        replicas: None,
        changes: Vec::new(),
        hints: subject.remarks.clone(),
        unmodelled: Vec::new(),
    };
    let admission = stage.admit(&subject.written, |applicant| {
        let mut trial = Trial::new(&stage, applicant);
        let fit = |survey: &Survey<'_>| Fit::of(&cluster, applicant, survey);
        let first = trial.survey();
        explanation.first = fit(&first);
        explanation.hints.extend(hints::about(&cluster, applicant, &first));
        let outcome = trial.run();
        let is_stuck = outcome.stuck.is_some();
        if is_stuck {
            explanation.changes = smallest_change::smallest(&stage, &trial, &outcome);
        }
        explanation.unmodelled.extend(
            scheduler_input::unmodelled(&cluster, applicant, is_stuck)
                .into_iter()
                .map(String::from),
        );
        explanation.replicas = subject.wanted.map(|_| Replicas {
            wanted: subject.running + outcome.wanted,
            fit: subject.running + outcome.placed.len(),
            running: subject.running,
            placed: tally(&cluster, &outcome.placed),
            stuck: outcome.stuck.as_ref().map(fit),
        });
    })?;
    explanation.unmodelled.extend(stage.missing_runtime_class());
    explanation.admission = admission;
    Ok(explanation)
}

impl Fit {
    fn of(cluster: &Cluster<'_>, applicant: &Applicant<'_>, survey: &Survey<'_>) -> Self {
        let named = || {
            survey
                .ranked
                .iter()
                .filter_map(|(id, score)| Some((cluster.host(*id)?.node.name.clone(), *score)))
        };
        Self {
            feasible: named().map(|(name, _)| name).collect(),
            scores: named().collect(),
            summary: survey.summary.clone(),
            rejected: rejected_nodes::sample(cluster, &applicant.spec, &survey.refused, usize::MAX),
        }
    }
}

fn tally(cluster: &Cluster<'_>, hosts: &[HostId]) -> BTreeMap<String, usize> {
    let counts = itertools::Itertools::counts(hosts.iter()).into_iter();
    counts.filter_map(|(id, count)| Some((cluster.host(*id)?.node.name.clone(), count))).collect()
}
