//! What admission would do to a workload's next pods.

use itertools::Itertools;

use super::{WorkloadAuditor, record_pods};
use crate::admission::{DryRun, Finding, Reason, Severity};
use crate::api::{Node, OperatorChanges, RequiredNodeAffinity, TemplateSource};
use crate::reports::audit::{AuditFinding, FindingKind, Fix, FixMethod, UnusedRules};
use crate::reports::formatting::yaml;
use crate::reports::workload_pods::{NamedPod, SamplePod};
use crate::snapshot::ParseError;

#[derive(Default)]
pub(super) struct NextPods {
    pub denied: Vec<AuditFinding>,
    /// Denials that an operator's changes to its template may lift.
    pub in_doubt: Vec<AuditFinding>,
    pub moved: Vec<AuditFinding>,
    /// Whether a pod that is deleted may be refused, or find no node.
    pub is_stuck: bool,
}

/// Pods that run where the next one would not be sent.
struct MovedPods {
    finding: AuditFinding,
    /// Whether some node suits the next pod.
    has_destination: bool,
}

impl WorkloadAuditor<'_> {
    /// A custom workload's pods were made from earlier templates, perhaps. So they count as its next
    /// only where its templates leave the answer open.
    pub(super) fn next_pods(&self, unused: &mut UnusedRules<'_>) -> Result<NextPods, ParseError> {
        let (mut next, mut is_open) = (NextPods::default(), self.workload.templates.is_empty());
        for representative in self.workload.representatives() {
            let changes = representative.source.and_then(TemplateSource::operator_changes);
            let is_partial = changes == Some(OperatorChanges::Anything);
            is_open |= is_partial;
            let counts = representative.source.is_some()
                || next.denied.is_empty() && (is_open || !next.in_doubt.is_empty());
            match self.judge(&representative, counts, &mut next, unused) {
                Err(error) if !is_partial => return Err(error),
                _ => {}
            }
        }
        Ok(next)
    }

    fn judge(
        &self,
        representative: &SamplePod<'_>,
        counts_denials: bool,
        next: &mut NextPods,
        unused: &mut UnusedRules<'_>,
    ) -> Result<(), ParseError> {
        let pod = representative.pod.pod()?;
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
            next.is_stuck = true;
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
        if let Some(moved) = self.moved_pods(&dry_run, &representative.replicas)? {
            next.is_stuck |= !moved.has_destination;
            next.moved.push(moved.finding);
        }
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
            Reason::Confinement => Some(Fix::by(
                "Let the pool's pods run elsewhere too.",
                FixMethod::Policy(format!(
                    "pools:\n- name: {}\n  placement: Preferred",
                    yaml(pool)
                )),
            )),
            Reason::MissingFact | Reason::DaemonSetRemedy | Reason::Other => None,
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
        next: &DryRun<'_>,
        replicas: &[NamedPod<'_>],
    ) -> Result<Option<MovedPods>, ParseError> {
        if next.verdict.patch.is_empty() {
            return Ok(None);
        }
        let stored = next.stored()?;
        let (before, after) =
            (RequiredNodeAffinity::of(&next.created.spec), RequiredNodeAffinity::of(&stored.spec));
        // Mutation appends, so a term past the original ones is that of a `Preferred` pool.
        let preference =
            stored.spec.preferred_terms().get(next.created.spec.preferred_terms().len());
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
        let pods = replicas.iter().copied().filter(is_moved).collect_vec();
        if pods.is_empty() {
            return Ok(None);
        }
        let routed = next.verdict.routed.iter().map(|pool| format!("routed to {pool}"));
        let steering = routed
            .chain(next.verdict.fenced.iter().map(|pool| format!("kept off {pool}")))
            .join(" and ");
        let pool = next.verdict.routed.iter().chain(&next.verdict.fenced).next();
        let is_suitable = |node: &Node| {
            after.matches(node)
                && node.blocking_taints().all(|taint| stored.spec.tolerates(taint.exactly()))
        };
        let has_destination =
            self.snapshot.hosts.values().any(|node_info| is_suitable(&node_info.node));
        let (fix, no_destination) = match has_destination {
            true => (self.replace_fix(&pods), ""),
            false => (
                Fix::manual("Add a node that suits it, or change its selectors or the route."),
                ", where no node suits its selectors and tolerations",
            ),
        };
        let mut finding = AuditFinding::new(
            FindingKind::Moved,
            pool.map(String::as_str),
            String::new(),
            vec![fix],
        );
        finding.message = format!(
            "{}, but its next pod would be {steering}{no_destination}.",
            record_pods(&mut finding, &pods)
        );
        Ok(Some(MovedPods { finding, has_destination }))
    }
}
