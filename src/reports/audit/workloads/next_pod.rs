//! What admission would do to a workload's next pods.

use std::collections::HashMap;

use itertools::Itertools;

use super::{MisplacedPods, WorkloadAuditor, record_pods};
use crate::admission::{Finding, Reason, Severity, Verdict};
use crate::api::{OperatorChanges, PodSpec, RequiredNodeAffinity, TemplateSource};
use crate::reports::audit::restarts::{LeavingPod, Risk};
use crate::reports::audit::{AuditFinding, FindingKind, Fix, FixMethod, UnusedRules};
use crate::reports::formatting::yaml;
use crate::reports::workload_pods::{NamedPod, SamplePod};
use crate::snapshot::ParseError;

#[derive(Default)]
pub(super) struct NextPods {
    pub denied: Vec<AuditFinding>,
    /// Denials that an operator's changes to its template may lift.
    pub in_doubt: Vec<AuditFinding>,
    /// About pods that would be admitted.
    pub others: Vec<AuditFinding>,
    /// Whether a pod that is deleted may be refused.
    pub is_denied: bool,
    /// What else speaks against replacing its pods.
    pub risk: Option<Risk>,
}

impl<'c> WorkloadAuditor<'_, 'c> {
    /// A custom workload's pods were made from earlier templates, perhaps. So they count as its next
    /// only where its templates leave the answer open.
    pub(super) fn next_pods(
        &self,
        misplaced: &[MisplacedPods<'c>],
        unused: &mut UnusedRules<'_>,
    ) -> Result<NextPods, ParseError> {
        let (mut next, mut is_open) = (NextPods::default(), self.workload.templates.is_empty());
        for representative in self.workload.representatives() {
            let changes = representative.source.and_then(TemplateSource::operator_changes);
            let is_partial = changes == Some(OperatorChanges::Anything);
            is_open |= is_partial;
            let counts = representative.source.is_some()
                || next.denied.is_empty() && (is_open || !next.in_doubt.is_empty());
            match self.judge(&representative, counts, misplaced, &mut next, unused) {
                Err(error) if !is_partial => return Err(error),
                _ => {}
            }
        }
        Ok(next)
    }

    fn judge(
        &self,
        representative: &SamplePod<'c>,
        counts_denials: bool,
        misplaced: &[MisplacedPods<'c>],
        next: &mut NextPods,
        unused: &mut UnusedRules<'_>,
    ) -> Result<(), ParseError> {
        let pod = representative.as_submitted(self.snapshot, self.context.namespace)?;
        unused.remove_matching(self.context, &pod);
        if self.workload.is_bare() {
            return Ok(());
        }
        let judged = representative.next_pod(self.context, &pod)?;
        let (remedies, denials): (Vec<_>, Vec<_>) =
            judged.denials.iter().partition(|denial| denial.reason == Reason::DaemonSetRemedy);
        for denial in denials.iter().filter(|_| counts_denials) {
            let remedy = remedies.first().unwrap_or(denial);
            let mut finding = self.denied_finding(denial, remedy, &judged.service_account);
            let is_new =
                !next.denied.iter().any(|earlier| earlier.message.starts_with(&finding.message));
            // The message's path is then one in the pod, which the custom workload does not have.
            if let (None, Some(_), Some(pod)) =
                (representative.source, &self.name.group, representative.replicas.first())
            {
                finding.message +=
                    &format!(" This is judged from {}, and any path is in that pod.", pod.name);
            }
            next.denied.extend(is_new.then_some(finding));
            next.is_denied = true;
        }
        let Some(dry_run) = judged.dry_run.filter(|dry_run| dry_run.verdict.is_allowed()) else {
            return Ok(());
        };
        // Every pool is enforced here, so a violation is a warning only if it is left to the pod.
        let doubts = dry_run.verdict.findings_of(Severity::Warn);
        for doubt in
            doubts.filter(|doubt| matches!(doubt.reason, Reason::Trespass | Reason::Confinement))
        {
            let (message, fixes) = (doubt.problem.clone(), vec![Fix::manual(&doubt.fix)]);
            next.in_doubt.push(AuditFinding::new(
                FindingKind::Undecided,
                doubt.pool.as_deref(),
                message,
                fixes,
            ));
        }
        let no_pods =
            dry_run.verdict.findings.iter().filter(|finding| finding.reason == Reason::NoPods);
        next.others.extend(no_pods.map(|finding| {
            AuditFinding::new(
                FindingKind::NoPods,
                finding.pool.as_deref(),
                finding.problem.clone(),
                vec![Fix::manual(&finding.fix)],
            )
        }));
        if dry_run.verdict.patch.is_empty() && misplaced.is_empty() {
            return Ok(());
        }
        let stored = dry_run.stored()?;
        let moved = self.moved_pods(&dry_run.created.spec, &stored.spec, &representative.replicas);
        let risk = self.restarts.risk(
            representative.pod,
            &stored.spec,
            self.workload
                .workload
                .is_some_and(|workload| workload.controller_settings.must_surge()),
            &leaving(representative, misplaced, &moved),
        );
        if !moved.is_empty() {
            next.others.push(self.moved_finding(&dry_run.verdict, &moved, risk.as_ref()));
        }
        next.risk = next.risk.take().or(risk);
        Ok(())
    }

    fn denied_finding(
        &self,
        denial: &Finding,
        remedy: &Finding,
        service_account: &str,
    ) -> AuditFinding {
        let by_policy = denial.pool.as_deref().and_then(|pool| match denial.reason {
            Reason::Trespass => Some(self.allow_fix(denial.pools(), service_account)),
            Reason::Confinement
                if self
                    .context
                    .policy
                    .default_pool()
                    .is_some_and(|default| default.name == pool) =>
            {
                None
            }
            Reason::Confinement => Some(Fix::by(
                "Let the pool's pods run elsewhere too.",
                FixMethod::Policy(format!(
                    "pools:\n- name: {}\n  placement: Preferred",
                    yaml(self.context.policy.entry_name(pool).unwrap_or(pool))
                )),
            )),
            Reason::MissingFact | Reason::DaemonSetRemedy | Reason::NoPods | Reason::Other => None,
        });
        let (kind, prefix) = match denial.reason {
            Reason::MissingFact => (FindingKind::Undecided, ""),
            Reason::Other => (FindingKind::Denied, ""),
            _ => (FindingKind::Denied, "Its next pod would be denied: "),
        };
        let fixes = [Fix::manual(&remedy.fix)].into_iter().chain(by_policy).collect();
        AuditFinding::new(
            kind,
            denial.pool.as_deref(),
            format!("{prefix}{}", denial.problem),
            fixes,
        )
    }

    /// The pods on nodes that the template allows, but that routing or a fence would keep the next
    /// pod off.
    fn moved_pods(
        &self,
        created: &PodSpec<'_>,
        stored: &PodSpec<'_>,
        replicas: &[NamedPod<'c>],
    ) -> Vec<NamedPod<'c>> {
        let (before, after) = (RequiredNodeAffinity::of(created), RequiredNodeAffinity::of(stored));
        // Mutation appends, so a term past the original ones is that of a `Preferred` pool. Several only
        // rank the `Required` pools among which the pod may spill.
        let added =
            stored.preferred_terms().get(created.preferred_terms().len()..).unwrap_or_default();
        let preference = added.iter().exactly_one().ok();
        let is_moved = |NamedPod { record: pod, .. }: &NamedPod<'_>| {
            let Some(node_info) =
                pod.node.as_deref().and_then(|node| self.snapshot.hosts.get(node))
            else {
                return false;
            };
            // A pod that already has the preference spilled out of its pool, which is allowed.
            let is_new = |preference| {
                pod.interned
                    .pod()
                    .is_ok_and(|running| !running.spec.preferred_terms().contains(preference))
            };
            before.matches(&node_info.node)
                && (!after.matches(&node_info.node)
                    || preference.is_some_and(|preference| {
                        !preference.preference.matches(&node_info.node) && is_new(preference)
                    }))
        };
        replicas.iter().copied().filter(is_moved).collect()
    }

    fn moved_finding(
        &self,
        verdict: &Verdict,
        pods: &[NamedPod<'_>],
        risk: Option<&Risk>,
    ) -> AuditFinding {
        let routed = verdict.routed.iter().map(|pool| format!("routed to {pool}"));
        let steering = routed
            .chain(verdict.fenced.iter().map(|pool| format!("kept off {pool}")))
            .join(" and ");
        let pool = verdict.routed.iter().chain(&verdict.fenced).next();
        let mut finding = AuditFinding::new(
            FindingKind::Moved,
            pool.map(String::as_str),
            String::new(),
            vec![self.replace_fix(pods, risk)],
        );
        finding.message =
            format!("{}, but its next pod would be {steering}.", record_pods(&mut finding, pods));
        finding
    }
}

/// Those of the sample's pods whose replacements need another node. A DaemonSet's never do.
fn leaving<'c>(
    sample: &SamplePod<'c>,
    misplaced: &[MisplacedPods<'c>],
    moved: &[NamedPod<'c>],
) -> Vec<LeavingPod<'c>> {
    let mut is_trespassing: HashMap<_, _> = moved.iter().map(|pod| (pod.name, false)).collect();
    for MisplacedPods { pods, allow_fix, .. } in misplaced {
        pods.iter()
            .for_each(|pod| *is_trespassing.entry(pod.name).or_default() |= allow_fix.is_some());
    }
    let movable = sample.replicas.iter().filter(|pod| !pod.record.owner.is_daemon_set());
    movable
        .filter_map(|&pod| Some(LeavingPod { pod, is_trespassing: *is_trespassing.get(pod.name)? }))
        .collect()
}
