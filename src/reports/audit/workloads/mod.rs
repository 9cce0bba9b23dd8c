//! What is wrong with one workload: where its pods are, and what admission would do to its next.

mod fixes;
mod lossy_pods;
mod next_pod;

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{AuditFinding, FindingKind, Fix, Restarts, UnusedRules};
use crate::admission::{Context, Misplacement, RunningPodCheck};
use crate::api::Text;
use crate::policy::ConditionInput;
use crate::reports::formatting::{count, short_list};
use crate::reports::workload_pods::{NamedPod, WorkloadPods};
use crate::snapshot::{ClusterSnapshot, ParseError, Reference};
use next_pod::NextPods;

/// The findings about `top`, worst first. `members` are the workloads that it owns, and itself.
///
/// A JobSet's Jobs repeat its templates, so denials are taken from the outermost workload that has any.
pub fn findings<'c>(
    context: Context<'_>,
    snapshot: &ClusterSnapshot,
    restarts: &Restarts<'c>,
    top: &Reference,
    mut members: Vec<(&Reference, &WorkloadPods<'c>)>,
    unused: &mut UnusedRules<'_>,
) -> Vec<AuditFinding> {
    let depth_of = |name| snapshot.owners(name).position(|owner| owner == top);
    members.sort_by_cached_key(|(name, _)| depth_of(name));
    let has_pods = members.iter().any(|(_, workload)| !workload.pods.is_empty());
    let (mut found, mut denials, mut doubts) = (Vec::new(), Vec::new(), Vec::new());
    let mut denied_at = None;
    for (name, workload) in members {
        let auditor =
            WorkloadAuditor { context, snapshot, restarts, name, is_top: name == top, workload };
        let next = auditor.misplaced_pods(unused).and_then(|misplaced| {
            let mut next = auditor.next_pods(&misplaced, unused)?;
            next.is_denied |= denied_at.is_some();
            found.extend(misplaced.into_iter().map(|pods| auditor.misplaced_finding(pods, &next)));
            Ok(next)
        });
        let NextPods { denied, in_doubt, others, .. } = next.unwrap_or_else(unreadable);
        if !denied.is_empty() && *denied_at.get_or_insert(depth_of(name)) == depth_of(name) {
            denials.extend(denied.into_iter().map(|denial| (name, denial)));
        }
        if doubts.is_empty() {
            doubts.extend(in_doubt.into_iter().map(|doubt| (name, doubt)));
        }
        found.extend(others);
    }
    // Pods that exist show what the operator makes of a template.
    let unproven = doubts.into_iter().filter(|_| !has_pods && denied_at.is_none());
    let distinct =
        denials.into_iter().chain(unproven).unique_by(|(_, finding)| finding.message.clone());
    for (name, mut finding) in distinct {
        if name != top {
            finding.message.insert_str(0, &format!("Through {name}: "));
        }
        found.push(finding);
    }
    if lossy_pods::loses_work(top) {
        found = lossy_pods::joined(found);
    }
    found.sort_by_key(|finding| finding.kind);
    found.iter_mut().for_each(|finding| finding.workload = Some(top.clone()));
    found
}

fn unreadable(error: ParseError) -> NextPods {
    let message = format!("Its pods cannot be read, so they would be refused: {error}.");
    let fixes = vec![Fix::manual("Correct that field.")];
    NextPods {
        denied: vec![AuditFinding::new(FindingKind::Denied, None, message, fixes)],
        ..NextPods::default()
    }
}

struct WorkloadAuditor<'a, 'c> {
    restarts: &'a Restarts<'c>,
    context: Context<'a>,
    snapshot: &'a ClusterSnapshot,
    name: &'a Reference,
    /// Whether no custom workload owns it.
    is_top: bool,
    workload: &'a WorkloadPods<'c>,
}

/// Pods that are on the wrong nodes in the same way.
struct MisplacedPods<'c> {
    /// Ends the finding's message. Pods with the same description share a finding.
    description: String,
    pool: Option<String>,
    /// Only for pods that trespass.
    allow_fix: Option<Fix>,
    pods: Vec<NamedPod<'c>>,
}

impl<'c> WorkloadAuditor<'_, 'c> {
    fn misplaced_pods(
        &self,
        unused: &mut UnusedRules<'_>,
    ) -> Result<Vec<MisplacedPods<'c>>, ParseError> {
        let mut found: Vec<MisplacedPods<'c>> = Vec::new();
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
        let rule = self.context.policy.allow_rules_of(*target).find(|rule| {
            rule.reads(ConditionInput::User) && !check.names_its_user() && check.may_match(rule)
        });
        rule.map(|rule| {
            format!(
                " The rule on {} may have, but this pod does not say who created it.",
                rule.place
            )
        })
        .unwrap_or_default()
    }

    fn misplaced_finding(
        &self,
        misplaced_pods: MisplacedPods<'_>,
        next: &NextPods,
    ) -> AuditFinding {
        let replacement =
            (!next.is_denied).then(|| self.replace_fix(&misplaced_pods.pods, next.risk.as_ref()));
        let mut fixes = replacement.into_iter().chain(misplaced_pods.allow_fix).collect_vec();
        if fixes.is_empty() {
            fixes.push(Fix::manual("Leave its pods running until the finding below is mended, since new ones would be refused."));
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
}

/// Lists the pods and their nodes in the finding, and says where they run.
fn record_pods(finding: &mut AuditFinding, pods: &[NamedPod<'_>]) -> String {
    let nodes: BTreeSet<_> = pods.iter().filter_map(|pod| pod.record.node.as_deref()).collect();
    finding.pods = pods.iter().map(|pod| pod.name.name.to_string()).collect();
    finding.nodes = nodes.iter().map(ToString::to_string).collect();
    where_pods_run(finding)
}

fn where_pods_run(AuditFinding { pods, nodes, .. }: &AuditFinding) -> String {
    let nodes = nodes.iter().map(|node| Text::from(node.as_str()));
    format!("It has {} on {}", count(pods.len(), "pod"), short_list(nodes))
}
