//! What is legal in a policy, but probably not meant.

use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;

use super::expiry;
use super::formatting::short_list;
use crate::api::{LabelSelector, Labels};
use crate::policy::{
    Condition, NamePatterns, Place, Placement, Policy, Pool, ProtectedNodes, Rule,
};

/// A name that no policy has, for a namespace that a new tenant might get.
const ANY_NAMESPACE: &str = "/";

pub struct PolicyWarning {
    pub place: Place,
    pub message: String,
}

/// In the order of the files.
pub fn all(policy: &Policy, now: Timestamp) -> Vec<PolicyWarning> {
    let dedicated = policy.pools.iter().filter(|pool| is_dedicated(pool)).collect_vec();
    let mut found = of_expiry(policy, now);
    found.extend(
        policy
            .pools
            .iter()
            .flat_map(|pool| pool.route.iter().filter_map(|rule| always_won(policy, pool, rule))),
    );
    found.extend(policy.pools.iter().filter_map(|pool| way_out(pool, &dedicated)));
    found.extend(
        policy
            .all_allow_rules()
            .filter_map(|(target, rule)| open_to_everyone(policy, target, rule, &dedicated)),
    );
    found.extend(
        policy
            .exempt_entries
            .iter()
            .filter_map(|(entry, place)| wide_exemption(entry, place, &dedicated)),
    );
    found.extend(policy.pools_per_label().flat_map(|(entry, _)| shared_names(policy, entry)));
    found.sort_by(|a, b| a.place.cmp(&b.place));
    found
}

/// The rules that have expired, or will within a week.
pub fn of_expiry(policy: &Policy, now: Timestamp) -> Vec<PolicyWarning> {
    let warning = |notice: expiry::ExpiryNotice<'_>| PolicyWarning {
        place: notice.rule.place.clone(),
        message: format!("This rule {notice}."),
    };
    expiry::notices(policy, now).map(warning).collect()
}

fn holds_its_pods(pool: &Pool) -> bool {
    pool.nodes.is_some() && pool.placement == Placement::Required && !pool.spills
}

/// Whether it takes whole namespaces, and holds their pods.
fn is_dedicated(pool: &Pool) -> bool {
    holds_its_pods(pool) && pool.route.iter().any(Rule::dedicates_a_namespace)
}

fn names_of(pools: &[&Pool]) -> String {
    short_list(pools.iter().map(|pool| format!("\"{}\"", pool.name)))
}

fn always_won(policy: &Policy, pool: &Pool, rule: &Rule) -> Option<PolicyWarning> {
    pool.nodes.as_ref()?;
    let is_preferred = |pool: &Pool| pool.nodes.is_some() && pool.placement != Placement::Required;
    let comes_first = |other: &&Pool| match is_preferred(pool) {
        true => holds_its_pods(other) || is_preferred(other) && other.index < pool.index,
        false => holds_its_pods(other) && other.index < pool.index,
    };
    let mut rivals = policy
        .pools
        .iter()
        .filter(comes_first)
        .filter(|other| other.protection.mode >= pool.protection.mode);
    let winner = rivals.find(|other| other.route.iter().any(|earlier| earlier.covers(rule)))?;
    let fix = match is_preferred(pool) {
        true => "Narrow that pool's route, or remove this one",
        false => "List this pool first, or put spill: true on that one",
    };
    let message = format!(
        "Pool \"{}\" takes every pod that this route does, so pool \"{}\" gets only those whose own selectors choose it. {fix}.",
        winner.name, pool.name
    );
    Some(PolicyWarning { place: rule.place.clone(), message })
}

fn way_out(pool: &Pool, dedicated: &[&Pool]) -> Option<PolicyWarning> {
    let is_required = pool.nodes.is_some() && pool.placement == Placement::Required;
    let rule = pool.route.iter().find(|rule| is_required && rule.applies_in_every_namespace())?;
    let later = dedicated
        .get(dedicated.partition_point(|other| other.index <= pool.index)..)
        .filter(|later| !later.is_empty())?;
    let message = format!(
        "This route is open to every namespace, and pool \"{}\" is listed before {}, so their pods can leave for it. List it after them.",
        pool.name,
        names_of(later)
    );
    Some(PolicyWarning { place: rule.place.clone(), message })
}

fn shared_names(policy: &Policy, entry: &Pool) -> impl Iterator<Item = PolicyWarning> {
    policy.pools.iter().filter_map(|pool| {
        let value = pool.name.strip_prefix(&entry.name)?.strip_prefix('-')?;
        let message = format!("Pool \"{}\" has the name that this entry's pool for the value \"{value}\" would get. Rename one.", pool.name);
        Some(PolicyWarning { place: entry.route.first()?.place.clone(), message })
    })
}

fn open_to_everyone(
    policy: &Policy,
    target: Option<ProtectedNodes<'_>>,
    rule: &Rule,
    dedicated: &[&Pool],
) -> Option<PolicyWarning> {
    let takes_any = |selector: &LabelSelector| {
        selector
            .matches(&Labels::from([("kubernetes.io/metadata.name".into(), ANY_NAMESPACE.into())]))
    };
    let holds_for_a_new_tenant = |condition: &Condition| match condition {
        Condition::Namespaces(names) => names.contains(ANY_NAMESPACE),
        Condition::NamespaceSelector(selector) => takes_any(selector),
        Condition::Expires(_) => true,
        _ => false,
    };
    let nodes = match target {
        _ if !rule.conditions().iter().all(holds_for_a_new_tenant) => return None,
        None if policy.control_plane.is_some() => "control-plane nodes and every pool".into(),
        None if !dedicated.is_empty() => format!("every pool, {} included", names_of(dedicated)),
        Some(ProtectedNodes::Pool(pool)) if !is_dedicated(pool) => return None,
        Some(target) => target.to_string(),
        None => return None,
    };
    let message = format!(
        "This rule lets the pods of any new namespace onto {nodes}. Name the namespaces that need them."
    );
    Some(PolicyWarning { place: rule.place.clone(), message })
}

fn wide_exemption(entry: &str, place: &Place, dedicated: &[&Pool]) -> Option<PolicyWarning> {
    let pattern = NamePatterns::from_iter([entry]);
    let is_voided = |pool: &&&Pool| {
        pool.route
            .iter()
            .filter_map(Rule::namespaces)
            .any(|names| names.entries().any(|name| pattern.contains(&name)))
    };
    let message = match dedicated.iter().find(is_voided) {
        _ if pattern.contains(ANY_NAMESPACE) => "This exempts every namespace, so the policy does nothing. To try a policy out, use mode: Audit.".into(),
        Some(pool) => format!(
            "\"{entry}\" exempts a namespace of pool \"{}\", whose pods are then not kept there, and may use any node. Narrow it, or remove it.",
            pool.name
        ),
        None => return None,
    };
    Some(PolicyWarning { place: place.clone(), message })
}
