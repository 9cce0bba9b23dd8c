//! Whether a custom workload's pods would be denied whatever its operator adds to them.
//!
//! A condition is open if it reads something that the operator may set. A route with an open condition
//! may or may not take the pod, so the pod is judged with each choice of such pools. A denial stands
//! if every choice leaves one that no `allow` rule with an open condition could lift.

use itertools::Itertools;

use crate::admission::context::PodContext;
use crate::admission::modes::{self, PendingMutation};
use crate::admission::{Finding, Reason, Severity};
use crate::api::OperatorChanges;
use crate::policy::{Condition, NamePatterns, Pool, Rule};

/// Each doubles the number of choices. With more, the pod is taken to have a chance.
const MAX_OPEN_POOLS: usize = 4;
/// Starts the name of a service account, and of its groups.
const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount";

/// Whether a pod that is denied as its template stands might be admitted as the operator makes it.
pub fn may_be_admitted(context: &mut PodContext<'_>, changes: OperatorChanges) -> bool {
    let policy = context.policy;
    let is_open_pool = |pool: &&Pool| {
        let is_settled = |rule: &&Rule| !has_open_condition(context, changes, rule);
        pool.route.iter().any(|rule| may_match(context, changes, rule))
            && context.matches_any(pool.route.iter().filter(is_settled)) != Ok(true)
    };
    let open = policy.pools.iter().filter(is_open_pool).collect_vec();
    if open.len() > MAX_OPEN_POOLS {
        return true;
    }
    let written = context.pools.clone();
    let has_a_chance = open.iter().powerset().any(|chosen| {
        let takes_it = |pool: &&Pool| {
            let is_written =
                || written.binary_search_by_key(&pool.index, |routed| routed.index).is_ok();
            if open.contains(pool) { chosen.contains(&pool) } else { is_written() }
        };
        context.pools = policy
            .pools
            .iter()
            .filter(takes_it)
            .filter_map(|entry| context.shared().own_pool(entry))
            .collect();
        let found = modes::findings(context, PendingMutation::All);
        let mut denials = found.iter().filter(|finding| finding.severity == Severity::Deny);
        denials.all(|denial| may_be_allowed(context, changes, denial))
    });
    context.pools = written;
    has_a_chance
}

/// Turns a denial into a warning.
pub fn leave_to_the_pod(finding: &mut Finding) {
    if finding.severity == Severity::Deny {
        finding.severity = Severity::Warn;
        finding.problem.insert_str(0, "Its pods may be denied: ");
    }
}

fn may_be_allowed(context: &PodContext<'_>, changes: OperatorChanges, denial: &Finding) -> bool {
    let may_allow = |name: &str| {
        context.cluster.work.spend(2 * context.policy.pools.len());
        let entry = context.policy.entry_name(name);
        let named = context.policy.protected_nodes().filter(|target| Some(target.name()) == entry);
        named
            .flat_map(|target| context.policy.allow_rules_of(target))
            .any(|rule| may_match(context, changes, rule))
    };
    denial.reason == Reason::Trespass && denial.pools().all(may_allow)
}

/// Whether the rule has an open condition, and none of its others is known to fail.
fn may_match(context: &PodContext<'_>, changes: OperatorChanges, rule: &Rule) -> bool {
    has_open_condition(context, changes, rule)
        && context.matches_ignoring(rule, |condition| is_open(context, changes, condition))
            != Ok(false)
}

fn has_open_condition(context: &PodContext<'_>, changes: OperatorChanges, rule: &Rule) -> bool {
    rule.conditions().iter().any(|condition| is_open(context, changes, condition))
}

fn is_open(context: &PodContext<'_>, changes: OperatorChanges, condition: &Condition) -> bool {
    match condition {
        Condition::PodSelector(selector) => selector
            .requirements()
            .iter()
            .any(|requirement| !context.pod.labels().contains_key(&*requirement.key)),
        Condition::ServiceAccounts(_) => match changes {
            OperatorChanges::Labels => false,
            OperatorChanges::UnsetServiceAccount => context.pod.spec.service_account() == "default",
            OperatorChanges::ServiceAccount | OperatorChanges::Anything => true,
        },
        // The operator sends the pod, as a service account.
        Condition::Users(names) => may_name_a_service_account(names),
        Condition::Groups(names) => {
            may_name_a_service_account(names) || names.contains("system:authenticated")
        }
        Condition::Namespaces(_)
        | Condition::NamespaceSelector(_)
        | Condition::Resources(_)
        | Condition::DeviceClasses(_) => changes == OperatorChanges::Anything,
        Condition::Expires(_) => false,
    }
}

fn may_name_a_service_account(names: &NamePatterns) -> bool {
    names.entries().any(|pattern| {
        pattern.starts_with(SERVICE_ACCOUNT_PREFIX)
            || pattern
                .split_once('*')
                .is_some_and(|(start, _)| SERVICE_ACCOUNT_PREFIX.starts_with(start))
    })
}
