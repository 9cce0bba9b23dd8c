//! What is wrong with one workload: where its pods are, and what awaits the next one.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{AuditFinding, FindingKind, Fix, FixMethod, UnusedRules};
use crate::admission::{Context, DryRun, Finding, Misplacement, Reason, RunningPodCheck};
use crate::api::{Node, RequiredNodeAffinity, Text, WorkloadKind};
use crate::policy::{ConditionInput, ProtectedNodes};
use crate::reports::formatting::{allow_rule, count, kubectl, short_list, yaml};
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
    let auditor = Auditor { context, snapshot, name, workload };
    let mut found = auditor.all(unused).unwrap_or_else(|error| {
        let message = format!("Its pods cannot be read, so they would be refused: {error}.");
        vec![AuditFinding::new(
            FindingKind::Denied,
            None,
            message,
            vec![Fix::by_hand("Correct that field.")],
        )]
    });
    found.sort_by_key(|finding| finding.kind);
    found.iter_mut().for_each(|finding| finding.workload = Some(name.clone()));
    found
}

struct Auditor<'a> {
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
    place: String,
    pool: Option<String>,
    allowance: Option<Fix>,
    pods: Vec<NamedPod<'c>>,
}

impl<'a> Auditor<'a> {
    fn all(&self, unused: &mut UnusedRules<'_>) -> Result<Vec<AuditFinding>, ParseError> {
        let Some(model) = self.workload.model() else { return Ok(Vec::new()) };
        let model = model.pod()?;
        unused.note(self.context, &model);
        // Replacing a pod helps only if the next one is admitted and has somewhere to go.
        let (mut found, mut comes_back) = (Vec::new(), true);
        if !self.workload.is_bare() {
            let next = self.workload.next_pod(self.context, &model)?;
            let (remedies, denials): (Vec<_>, Vec<_>) =
                next.denials.iter().partition(|denial| denial.reason == Reason::DaemonSetRemedy);
            found.extend(denials.iter().map(|denial| {
                self.denied(denial, remedies.first().unwrap_or(denial), &next.service_account)
            }));
            comes_back = denials.is_empty();
            if let Some(dry_run) = next.dry_run.filter(|dry_run| dry_run.verdict.is_allowed())
                && let Some(moved) = self.moved(&dry_run)?
            {
                comes_back = moved.has_destination;
                found.push(moved.finding);
            }
        }
        found.extend(
            self.misplaced_pods(unused)?
                .into_iter()
                .map(|misplaced_pods| self.misplaced(misplaced_pods, comes_back)),
        );
        Ok(found)
    }

    fn misplaced_pods(
        &self,
        unused: &mut UnusedRules<'_>,
    ) -> Result<Vec<MisplacedPods<'a>>, ParseError> {
        let mut found: Vec<MisplacedPods<'a>> = Vec::new();
        for alike in self
            .workload
            .pods
            .chunk_by(|a, b| a.record.interned.identity() == b.record.interned.identity())
        {
            let Some(first) = alike.first() else { continue };
            let pod = first.record.interned.pod()?;
            unused.note(self.context, &pod);
            let Some(check) = RunningPodCheck::of(self.context, &pod) else { continue };
            for running in alike {
                for misplacement in
                    running.record.node.iter().flat_map(|node| check.on(node)).collect_vec()
                {
                    let place = format!("{misplacement}.{}", self.caveat(&check, &misplacement));
                    match found.iter_mut().find(|misplaced_pods| misplaced_pods.place == place) {
                        Some(misplaced_pods) => misplaced_pods.pods.push(*running),
                        None => found.push(MisplacedPods {
                            place,
                            pool: misplacement.target().map(|target| target.name().to_owned()),
                            allowance: match misplacement {
                                Misplacement::Inside(target) => {
                                    Some(self.allowance(target.name(), pod.spec.service_account()))
                                }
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

    fn caveat(&self, check: &RunningPodCheck<'_>, misplacement: &Misplacement<'_>) -> String {
        let (Misplacement::Inside(target), None) = (misplacement, self.workload.workload) else {
            return String::new();
        };
        let rule = target
            .protection()
            .allow
            .iter()
            .find(|rule| rule.reads(ConditionInput::User) && check.may_match(rule));
        rule.map(|rule| {
            format!(
                " The rule on line {} may have, but a pod does not say who created it.",
                rule.line
            )
        })
        .unwrap_or_default()
    }

    fn misplaced(&self, misplaced_pods: MisplacedPods<'_>, comes_back: bool) -> AuditFinding {
        let eviction = match self.workload.is_bare() {
            true => Some(Fix::by(
                "Delete it. Nothing creates it again.",
                self.deletion(&misplaced_pods.pods),
            )),
            false => comes_back.then(|| self.replacement(&misplaced_pods.pods)),
        };
        let mut fixes = eviction.into_iter().chain(misplaced_pods.allowance).collect_vec();
        if fixes.is_empty() {
            fixes.push(Fix::by(
                "Mend the finding below, then delete these pods.",
                self.deletion(&misplaced_pods.pods),
            ));
        }
        let mut finding = AuditFinding::new(
            FindingKind::Misplaced,
            misplaced_pods.pool.as_deref(),
            String::new(),
            fixes,
        );
        finding.message =
            format!("{}, {}", locate(&mut finding, &misplaced_pods.pods), misplaced_pods.place);
        finding
    }

    fn denied(&self, denial: &Finding, remedy: &Finding, service_account: &str) -> AuditFinding {
        let by_policy = denial.pool.as_deref().and_then(|pool| match denial.reason {
            Reason::Trespass => Some(self.allowance(pool, service_account)),
            Reason::Confinement => Some(Fix::by(
                "Let the pool's pods run elsewhere too.",
                FixMethod::Policy(format!(
                    "pools:\n- name: {}\n  placement: Preferred",
                    yaml(pool)
                )),
            )),
            Reason::MissingFact | Reason::DaemonSetRemedy | Reason::Other => None,
        });
        let (kind, lead) = match denial.reason {
            Reason::MissingFact => (FindingKind::Undecided, ""),
            Reason::Other => (FindingKind::Denied, ""),
            _ => (FindingKind::Denied, "Its next pod would be denied: "),
        };
        let fixes = [Fix::by_hand(&remedy.fix)].into_iter().chain(by_policy).collect();
        AuditFinding::new(kind, denial.pool.as_deref(), format!("{lead}{}", denial.problem), fixes)
    }

    /// The pods whose nodes the template allows, but routing or a fence would steer the next one from.
    fn moved(&self, next: &DryRun<'_>) -> Result<Option<MovedPods>, ParseError> {
        if next.verdict.patch.is_empty() {
            return Ok(None);
        }
        let stored = next.stored()?;
        let (before, after) =
            (RequiredNodeAffinity::of(&next.created.spec), RequiredNodeAffinity::of(&stored.spec));
        let wish = stored.spec.preferred_terms().get(next.created.spec.preferred_terms().len());
        let is_moved = |NamedPod { record: pod, .. }: &NamedPod<'_>| {
            let Some(host) = pod.node.as_deref().and_then(|node| self.snapshot.hosts.get(node))
            else {
                return false;
            };
            // A pod that had the wish and spilled all the same is where it may be.
            let is_new = |wish| {
                pod.interned.pod().is_ok_and(|own| !own.spec.preferred_terms().contains(wish))
            };
            before.matches(&host.node)
                && (!after.matches(&host.node)
                    || wish
                        .is_some_and(|wish| !wish.preference.matches(&host.node) && is_new(wish)))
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
        let takes_it = |node: &Node| {
            after.matches(node)
                && node.blocking_taints().all(|taint| stored.spec.tolerates(taint.exactly()))
        };
        let has_destination = self.snapshot.hosts.values().any(|host| takes_it(&host.node));
        let (fix, outlook) = match has_destination {
            true => (self.replacement(&pods), ""),
            false => (
                Fix::by_hand("Add a node that suits it, or change its selectors or the route."),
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
            "{}, but its next pod would be {steering}{outlook}.",
            locate(&mut finding, &pods)
        );
        Ok(Some(MovedPods { finding, has_destination }))
    }

    fn allowance(&self, target: &str, service_account: &str) -> Fix {
        let owner = if target == ProtectedNodes::CONTROL_PLANE {
            format!("{target}:")
        } else {
            format!("pools:\n- name: {}", yaml(target))
        };
        let rule = allow_rule(&self.name.namespace, service_account);
        Fix::by("Allow it.", FixMethod::Policy(format!("{owner}\n  allow:\n  - {rule}")))
    }

    fn replacement(&self, pods: &[NamedPod<'_>]) -> Fix {
        use WorkloadKind::{DaemonSet, Deployment, StatefulSet};
        let is_rolled =
            !self.workload.workload.is_some_and(|own| own.controller_settings.waits_for_deletion);
        let means = match [Deployment, StatefulSet, DaemonSet]
            .iter()
            .find(|kind| *kind.name() == *self.name.kind && is_rolled)
        {
            Some(kind) => {
                let target = format!("{}/{}", kind.name().to_lowercase(), self.name.name);
                FixMethod::Command(kubectl(
                    "rollout restart --namespace",
                    [&*self.name.namespace, &target],
                ))
            }
            None => self.deletion(pods),
        };
        Fix::by("Once the policy is enforced, replace its pods.", means)
    }

    fn deletion(&self, pods: &[NamedPod<'_>]) -> FixMethod {
        let names = pods.iter().map(|pod| &*pod.name.name);
        FixMethod::Command(kubectl(
            "delete pod --namespace",
            [&*self.name.namespace].into_iter().chain(names),
        ))
    }
}

/// Lists the pods and their nodes in the finding, and says where they run.
fn locate(finding: &mut AuditFinding, pods: &[NamedPod<'_>]) -> String {
    let nodes: BTreeSet<_> = pods.iter().filter_map(|pod| pod.record.node.as_deref()).collect();
    finding.pods = pods.iter().map(|pod| pod.name.name.to_string()).collect();
    finding.nodes = nodes.iter().map(ToString::to_string).collect();
    format!(
        "It has {} on {}",
        count(pods.len(), "pod"),
        short_list(nodes.into_iter().map(Text::from))
    )
}
