//! `allow` and `exempt` entries that match nothing. Each is a risk: whoever later creates a
//! namespace or service account of that name gets what the entry grants.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;

use super::{AuditFinding, FindingKind, Fix, FixMethod};
use crate::admission::{Context, RunningPodCheck};
use crate::api::Pod;
use crate::policy::{
    ALWAYS_EXEMPT, Condition, ConditionInput, NamePatterns, Policy, ProtectedNodes, Rule,
};
use crate::reports::formatting::yaml_list;
use crate::snapshot::ClusterSnapshot;

/// The `allow` rules that no pod has matched so far, each with its pool unless it is a top-level one.
pub struct UnusedRules<'p>(Vec<(Option<ProtectedNodes<'p>>, &'p Rule)>);

impl<'p> UnusedRules<'p> {
    /// Leaves out rules for users or groups, since a snapshot does not say who created a pod.
    /// One that has expired gets a finding of its own.
    pub fn in_policy(policy: &'p Policy, now: Timestamp) -> Self {
        let can_be_told = |rule: &Rule| {
            !rule.reads(ConditionInput::User)
                && !rule.matches_every_pod()
                && rule.expires().is_none_or(|moment| now < moment)
        };
        Self(policy.all_allow_rules().filter(|(_, rule)| can_be_told(rule)).collect())
    }

    /// Forgets the rules that this pod matches.
    pub fn remove_matching(&mut self, context: Context<'_>, pod: &Pod<'_>) {
        let covers_namespace = |(_, rule): &(_, &Rule)| {
            rule.namespaces().is_none_or(|namespaces| namespaces.contains(context.namespace))
        };
        if self.0.iter().any(covers_namespace)
            && let Some(check) = RunningPodCheck::of(context, pod)
        {
            self.0.retain(|(_, rule)| !check.may_match(rule));
        }
    }

    pub fn findings(
        self,
        policy: &Policy,
        snapshot: &ClusterSnapshot,
        install_namespace: &str,
    ) -> Vec<AuditFinding> {
        let unused_allow = |(target, rule): (Option<ProtectedNodes<'_>>, &Rule)| {
            let nodes = target.map_or("all nodes".into(), |target| target.to_string());
            let message = format!(
                "The allow rule on {}, for {nodes}, matches no pod or workload that is judged.",
                rule.place
            );
            let written = itertools::join(rule.conditions().iter().map(abridged), ", ");
            let fix =
                Fix::by("Correct it, or remove it.", FixMethod::Policy(format!("- {{{written}}}")));
            AuditFinding::new(
                FindingKind::UnusedAllow,
                target.map(ProtectedNodes::name),
                message,
                vec![fix],
            )
        };
        let namespaces: BTreeSet<_> =
            snapshot.namespaces().chain([ALWAYS_EXEMPT, install_namespace]).collect();
        let is_unused = |entry: &String| {
            let pattern = NamePatterns::from_iter([&**entry]);
            !namespaces.iter().any(|namespace| pattern.contains(namespace))
        };
        let unused_exempt = |entry: String| {
            let message = format!(
                "The exempt entry \"{entry}\" matches no namespace. Whoever creates one gets past the policy."
            );
            let fix = Fix::by(
                "Correct it, or remove it.",
                FixMethod::Policy(format!("exempt: {}", yaml_list([entry]))),
            );
            AuditFinding::new(FindingKind::UnusedExempt, None, message, vec![fix])
        };
        self.0
            .into_iter()
            .map(unused_allow)
            .chain(policy.exempt_namespaces().entries().filter(is_unused).map(unused_exempt))
            .collect()
    }
}

/// Enough of a condition to find it in the policy's file.
fn abridged(condition: &Condition) -> String {
    match condition {
        Condition::Namespaces(names) | Condition::ServiceAccounts(names) => {
            format!("{}: {}", condition.key(), yaml_list(names.entries()))
        }
        _ => format!("{}: ...", condition.key()),
    }
}
