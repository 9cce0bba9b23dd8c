//! What is wrong with one workload: where its pods are, and what admission would do to its next.

mod fixes;

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{AuditFinding, FindingKind, Fix, FixMethod, UnusedRules};
use crate::admission::{Context, DryRun, Finding, Misplacement, Reason, RunningPodCheck};
use crate::api::{Node, RequiredNodeAffinity, Text};
use crate::policy::ConditionInput;
use crate::reports::formatting::{count, short_list, yaml};
use crate::reports::workload_pods::{NamedPod, WorkloadPods};
use crate::snapshot::{ClusterSnapshot, ParseError, Reference};

/// Worst first.
pub fn findings(
    context: Context<'_>,
    snapshot: &ClusterSnapshot,
    name: &Reference,
    workload: &WorkloadPods<'_>,
    unused: &mut UnusedRules<'_>,
) -> Vec<AuditFinding> {
    let auditor = WorkloadAuditor { context, snapshot, name, workload };
    let mut found = auditor.findings(unused).unwrap_or_else(|error| {
        let message = format!("Its pods cannot be read, so they would be refused: {error}.");
        vec![AuditFinding::new(
            FindingKind::Denied,
            None,
            message,
            vec![Fix::manual("Correct that field.")],
        )]
    });
    found.sort_by_key(|finding| finding.kind);
    found.iter_mut().for_each(|finding| finding.workload = Some(name.clone()));
    found
}

struct WorkloadAuditor<'a> {
    context: Context<'a>,
    snapshot: &'a ClusterSnapshot,
    name: &'a Reference,
    workload: &'a WorkloadPods<'a>,
}

/// Pods that run where the next one would not be sent.
struct MovedPods {
    finding: AuditFinding,
    /// Whether some node suits the next pod.
    has_destination: bool,
}

/// Pods that are on the wrong nodes in the same way.
struct MisplacedPods<'c> {
    /// Ends the finding's message. Pods with the same description share a finding.
    description: String,
    pool: Option<String>,
    allow_fix: Option<Fix>,
    pods: Vec<NamedPod<'c>>,
}

impl<'a> WorkloadAuditor<'a> {
    fn findings(&self, unused: &mut UnusedRules<'_>) -> Result<Vec<AuditFinding>, ParseError> {
        let Some(representative) = self.workload.representative() else { return Ok(Vec::new()) };
        let representative = representative.pod()?;
        unused.remove_matching(self.context, &representative);
        // Replacing a pod helps only if the next one is admitted and has somewhere to go.
        let (mut found, mut can_be_replaced) = (Vec::new(), true);
        if !self.workload.is_bare() {
            let next = self.workload.next_pod(self.context, &representative)?;
            let (remedies, denials): (Vec<_>, Vec<_>) =
                next.denials.iter().partition(|denial| denial.reason == Reason::DaemonSetRemedy);
            found.extend(denials.iter().map(|denial| {
                self.denied_finding(
                    denial,
                    remedies.first().unwrap_or(denial),
                    &next.service_account,
                )
            }));
            can_be_replaced = denials.is_empty();
            if let Some(dry_run) = next.dry_run.filter(|dry_run| dry_run.verdict.is_allowed())
                && let Some(moved) = self.moved_pods(&dry_run)?
            {
                can_be_replaced = moved.has_destination;
                found.push(moved.finding);
            }
        }
        found.extend(
            self.misplaced_pods(unused)?
                .into_iter()
                .map(|misplaced_pods| self.misplaced_finding(misplaced_pods, can_be_replaced)),
        );
        Ok(found)
    }

    fn misplaced_pods(
        &self,
        unused: &mut UnusedRules<'_>,
    ) -> Result<Vec<MisplacedPods<'a>>, ParseError> {
        let mut found: Vec<MisplacedPods<'a>> = Vec::new();
        for replicas in self
            .workload
            .pods
            .chunk_by(|a, b| a.record.interned.identity() == b.record.interned.identity())
        {
            let Some(first) = replicas.first() else { continue };
            let pod = first.record.interned.pod()?;
            unused.remove_matching(self.context, &pod);
            let Some(check) = RunningPodCheck::of(self.context, &pod) else { continue };
            for running in replicas {
                for misplacement in
                    running.record.node.iter().flat_map(|node| check.on(node)).collect_vec()
                {
                    let description = format!(
                        "{misplacement}.{}",
                        self.unknown_creator_note(&check, &misplacement)
                    );
                    match found
                        .iter_mut()
                        .find(|misplaced_pods| misplaced_pods.description == description)
                    {
                        Some(misplaced_pods) => misplaced_pods.pods.push(*running),
                        None => found.push(MisplacedPods {
                            description,
                            pool: misplacement.target().map(|target| target.name().to_owned()),
                            allow_fix: match misplacement {
                                Misplacement::Inside(target) => Some(
                                    self.allow_fix([target.name()], pod.spec.service_account()),
                                ),
                                Misplacement::Outside(_) => None,
                            },
                            pods: vec![*running],
                        }),
                    }
                }
            }
        }
        Ok(found)
    }

    /// A sentence to add if a rule for users or groups might have let the pod in, or else nothing.
    fn unknown_creator_note(
        &self,
        check: &RunningPodCheck<'_>,
        misplacement: &Misplacement<'_>,
    ) -> String {
        let (Misplacement::Inside(target), None) = (misplacement, self.workload.workload) else {
            return String::new();
        };
        let rule = target.protection().allow.iter().find(|rule| {
            rule.reads(ConditionInput::User) && !check.names_its_user() && check.may_match(rule)
        });
        rule.map(|rule| {
            format!(
                " The rule on line {} may have, but this pod does not say who created it.",
                rule.line
            )
        })
        .unwrap_or_default()
    }

    fn misplaced_finding(
        &self,
        misplaced_pods: MisplacedPods<'_>,
        can_be_replaced: bool,
    ) -> AuditFinding {
        let eviction = match self.workload.is_bare() {
            true => Some(Fix::by(
                "Delete it. Nothing creates it again.",
                self.delete_command(&misplaced_pods.pods),
            )),
            false => can_be_replaced.then(|| self.replace_fix(&misplaced_pods.pods)),
        };
        let mut fixes = eviction.into_iter().chain(misplaced_pods.allow_fix).collect_vec();
        if fixes.is_empty() {
            fixes.push(Fix::by(
                "Mend the finding below, then delete these pods.",
                self.delete_command(&misplaced_pods.pods),
            ));
        }
        let mut finding = AuditFinding::new(
            FindingKind::Misplaced,
            misplaced_pods.pool.as_deref(),
            String::new(),
            fixes,
        );
        finding.message = format!(
            "{}, {}",
            record_pods(&mut finding, &misplaced_pods.pods),
            misplaced_pods.description
        );
        finding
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
    fn moved_pods(&self, next: &DryRun<'_>) -> Result<Option<MovedPods>, ParseError> {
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
        let pods = self.workload.pods.iter().copied().filter(is_moved).collect_vec();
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

/// Lists the pods and their nodes in the finding, and says where they run.
fn record_pods(finding: &mut AuditFinding, pods: &[NamedPod<'_>]) -> String {
    let nodes: BTreeSet<_> = pods.iter().filter_map(|pod| pod.record.node.as_deref()).collect();
    finding.pods = pods.iter().map(|pod| pod.name.name.to_string()).collect();
    finding.nodes = nodes.iter().map(ToString::to_string).collect();
    format!(
        "It has {} on {}",
        count(pods.len(), "pod"),
        short_list(nodes.into_iter().map(Text::from))
    )
}
