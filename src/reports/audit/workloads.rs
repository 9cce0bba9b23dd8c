//! What is wrong with one workload: where its pods are, and what awaits the next one.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Finding, FindingKind, Fix, Means, Unused};
use crate::admission::{Ground, Misplacement, Objection, Rehearsal, Setting, Standing};
use crate::api::WorkloadKind;
use crate::api::{Node, NodeFilter, Text};
use crate::policy::Area;
use crate::reports::phrasing::{allow_rule, count, kubectl, some_of, yaml};
use crate::reports::workload_pods::Tenant;
use crate::snapshot::{Census, Invalid, PodRecord, Reference};

const REPLACE: &str = "Once the policy is enforced, replace its pods.";

type Running<'c> = (&'c Reference, &'c PodRecord);

/// Worst first.
pub fn findings(
    setting: Setting<'_>,
    census: &Census,
    name: &Reference,
    tenant: &Tenant<'_>,
    unused: &mut Unused<'_>,
) -> Vec<Finding> {
    let auditor = Auditor { setting, census, name, tenant };
    let mut found = auditor.all(unused).unwrap_or_else(|error| {
        let message = format!("Its pods cannot be read, so they would be refused: {error}.");
        vec![Finding::new(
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
    setting: Setting<'a>,
    census: &'a Census,
    name: &'a Reference,
    tenant: &'a Tenant<'a>,
}

/// Pods that are on the wrong nodes in the same way.
struct Strays<'c> {
    place: String,
    pool: Option<String>,
    allowance: Option<Fix>,
    pods: Vec<Running<'c>>,
}

impl<'a> Auditor<'a> {
    fn all(&self, unused: &mut Unused<'_>) -> Result<Vec<Finding>, Invalid> {
        let Some(model) = self.tenant.model() else { return Ok(Vec::new()) };
        let model = model.pod()?;
        unused.note(self.setting, &model);
        let mut found = Vec::new();
        if !self.tenant.is_bare() {
            let next = self.tenant.next_pod(self.setting, &model)?;
            // A DaemonSet's denials end with the one change that mends them all.
            let (remedy, denials) = match next.denials.split_last() {
                Some((last, rest)) if last.ground == Ground::Other && !rest.is_empty() => {
                    (Some(last), rest)
                }
                _ => (None, &next.denials[..]),
            };
            found.extend(denials.iter().map(|denial| {
                self.denied(denial, remedy.unwrap_or(denial), &next.service_account)
            }));
            if let Some(rehearsal) = next.rehearsal.filter(|own| own.verdict.is_allowed()) {
                found.extend(self.moved(&rehearsal)?);
            }
        }
        // Replacing a pod helps only if the next one is admitted and has somewhere to go.
        let comes_back = found
            .iter()
            .all(|finding| finding.fixes.first().is_some_and(|fix| fix.action == REPLACE));
        found.extend(
            self.strays(unused)?.into_iter().map(|strays| self.misplaced(strays, comes_back)),
        );
        Ok(found)
    }

    fn strays(&self, unused: &mut Unused<'_>) -> Result<Vec<Strays<'a>>, Invalid> {
        let mut found: Vec<Strays<'a>> = Vec::new();
        for alike in
            self.tenant.pods.chunk_by(|(_, a), (_, b)| a.sketch.identity() == b.sketch.identity())
        {
            let Some((_, first)) = alike.first() else { continue };
            let pod = first.sketch.pod()?;
            unused.note(self.setting, &pod);
            let Some(mut standing) = Standing::of(self.setting, &pod) else { continue };
            for running @ (_, PodRecord { node, .. }) in alike {
                for misplacement in node.iter().flat_map(|node| standing.on(node)).collect_vec() {
                    let place = format!("{misplacement}.{}", self.caveat(&standing, &misplacement));
                    match found.iter_mut().find(|strays| strays.place == place) {
                        Some(strays) => strays.pods.push(*running),
                        None => found.push(Strays {
                            place,
                            pool: misplacement.area().map(|area| area.name().to_owned()),
                            allowance: match misplacement {
                                Misplacement::Inside(area) => {
                                    Some(self.allowance(area.name(), pod.spec.service_account()))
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

    fn caveat(&self, standing: &Standing<'_>, misplacement: &Misplacement<'_>) -> String {
        let (Misplacement::Inside(area), None) = (misplacement, self.tenant.workload) else {
            return String::new();
        };
        let rule =
            area.guard().allow.iter().find(|rule| rule.names_callers() && standing.may_match(rule));
        rule.map(|rule| {
            format!(
                " The rule on line {} may have, but a pod does not say who created it.",
                rule.line
            )
        })
        .unwrap_or_default()
    }

    fn misplaced(&self, strays: Strays<'_>, comes_back: bool) -> Finding {
        let eviction = match self.tenant.is_bare() {
            true => {
                Some(Fix::by("Delete it. Nothing creates it again.", self.deletion(&strays.pods)))
            }
            false => comes_back.then(|| self.replacement(&strays.pods)),
        };
        let mut fixes = eviction.into_iter().chain(strays.allowance).collect_vec();
        if fixes.is_empty() {
            fixes.push(Fix::by(
                "Mend the finding below, then delete these pods.",
                self.deletion(&strays.pods),
            ));
        }
        let mut finding =
            Finding::new(FindingKind::Misplaced, strays.pool.as_deref(), String::new(), fixes);
        finding.message = format!("{}, {}", locate(&mut finding, &strays.pods), strays.place);
        finding
    }

    fn denied(&self, denial: &Objection, remedy: &Objection, service_account: &str) -> Finding {
        let by_policy = denial.pool.as_deref().and_then(|pool| match denial.ground {
            Ground::Trespass => Some(self.allowance(pool, service_account)),
            Ground::Confinement => Some(Fix::by(
                "Let the pool's pods run elsewhere too.",
                Means::Policy(format!("pools:\n- name: {}\n  placement: Preferred", yaml(pool))),
            )),
            Ground::MissingFact | Ground::Other => None,
        });
        let (kind, lead) = match denial.ground {
            Ground::MissingFact => (FindingKind::Undecided, ""),
            Ground::Other => (FindingKind::Denied, ""),
            _ => (FindingKind::Denied, "Its next pod would be denied: "),
        };
        let fixes = [Fix::by_hand(&remedy.fix)].into_iter().chain(by_policy).collect();
        Finding::new(kind, denial.pool.as_deref(), format!("{lead}{}", denial.problem), fixes)
    }

    /// The pods whose nodes the template allows, but routing or a fence would steer the next one from.
    fn moved(&self, next: &Rehearsal<'_>) -> Result<Option<Finding>, Invalid> {
        if next.verdict.patch.is_empty() {
            return Ok(None);
        }
        let stored = next.stored()?;
        let (before, after) = (NodeFilter::of(&next.created.spec), NodeFilter::of(&stored.spec));
        let wish = stored.spec.preferred_terms().get(next.created.spec.preferred_terms().len());
        let is_moved = |(_, pod): &Running<'_>| {
            let Some(host) = pod.node.as_deref().and_then(|node| self.census.hosts.get(node))
            else {
                return false;
            };
            // A pod that had the wish and spilled all the same is where it may be.
            let is_new =
                |wish| pod.sketch.pod().is_ok_and(|own| !own.spec.preferred_terms().contains(wish));
            before.matches(&host.node)
                && (!after.matches(&host.node)
                    || wish
                        .is_some_and(|wish| !wish.preference.matches(&host.node) && is_new(wish)))
        };
        let pods = self.tenant.pods.iter().copied().filter(is_moved).collect_vec();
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
                && node.barriers().all(|taint| stored.spec.tolerates(taint.exactly()))
        };
        let (fix, outlook) = match self.census.hosts.values().any(|host| takes_it(&host.node)) {
            true => (self.replacement(&pods), ""),
            false => (
                Fix::by_hand("Add a node that suits it, or change its selectors or the route."),
                ", where no node suits its selectors and tolerations",
            ),
        };
        let mut finding =
            Finding::new(FindingKind::Moved, pool.map(String::as_str), String::new(), vec![fix]);
        finding.message = format!(
            "{}, but its next pod would be {steering}{outlook}.",
            locate(&mut finding, &pods)
        );
        Ok(Some(finding))
    }

    fn allowance(&self, area: &str, service_account: &str) -> Fix {
        let owner = if area == Area::CONTROL_PLANE {
            format!("{area}:")
        } else {
            format!("pools:\n- name: {}", yaml(area))
        };
        let rule = allow_rule(&self.name.namespace, service_account);
        Fix::by("Allow it.", Means::Policy(format!("{owner}\n  allow:\n  - {rule}")))
    }

    fn replacement(&self, pods: &[Running<'_>]) -> Fix {
        use WorkloadKind::{DaemonSet, Deployment, StatefulSet};
        let is_rolled = !self.tenant.workload.is_some_and(|own| own.habits.waits_for_deletion);
        let means = match [Deployment, StatefulSet, DaemonSet]
            .iter()
            .find(|kind| *kind.name() == *self.name.kind && is_rolled)
        {
            Some(kind) => {
                let target = format!("{}/{}", kind.name().to_lowercase(), self.name.name);
                Means::Command(kubectl(
                    "rollout restart --namespace",
                    [&*self.name.namespace, &target],
                ))
            }
            None => self.deletion(pods),
        };
        Fix::by(REPLACE, means)
    }

    fn deletion(&self, pods: &[Running<'_>]) -> Means {
        let names = pods.iter().map(|(name, _)| &*name.name);
        Means::Command(kubectl(
            "delete pod --namespace",
            [&*self.name.namespace].into_iter().chain(names),
        ))
    }
}

/// Lists the pods and their nodes in the finding, and says where they run.
fn locate(finding: &mut Finding, pods: &[Running<'_>]) -> String {
    let nodes: BTreeSet<_> = pods.iter().filter_map(|(_, pod)| pod.node.as_deref()).collect();
    finding.pods = pods.iter().map(|(name, _)| name.name.to_string()).collect();
    finding.nodes = nodes.iter().map(ToString::to_string).collect();
    format!("It has {} on {}", count(pods.len(), "pod"), some_of(nodes.into_iter().map(Text::from)))
}
