//! Which pods cannot be created while no replica answers, as far as the policy alone says.

use std::sync::Arc;

use itertools::Itertools;

use super::formatting::short_list;
use crate::admission::NodeIndex;
use crate::admission::match_conditions::{MAX_LABEL_ENTRIES, MatchConditions};
use crate::policy::{OnTrespass, Policy, Rule};

/// One sentence for each cause, those that hold up every pod first.
pub fn held_up_pods(policy: &Arc<Policy>) -> Vec<String> {
    let conditions =
        MatchConditions::new(policy, &NodeIndex::new(policy.clone()), &Default::default());
    if conditions.only_audits {
        return vec![
            "An outage of poolguard would hold up no pod, since this policy only audits.".into(),
        ];
    }
    let every_pod = "An outage of poolguard would hold up every pod outside the exempt namespaces";
    let mut notes = Vec::new();
    for pool in &policy.pools {
        let name = &pool.name;
        if pool.is_reserved() && pool.protection.blocking_taints().next().is_none() {
            let unless = if pool.protection.allow.is_empty() && policy.allow.is_empty() {
                ""
            } else {
                ", unless its allow rules cover the pod without a namespaceSelector"
            };
            notes.push(format!(
                "{every_pod}, since pool \"{name}\" has a Fence and no taint{unless}. Giving the pool a taint ends this."
            ));
        } else if pool.route.iter().any(Rule::matches_every_pod) {
            notes.push(format!("{every_pod}, since pool \"{name}\" routes them all."));
        }
    }
    let label_entries = format!(
        "its routes by namespaceSelector need over {MAX_LABEL_ENTRIES} webhook entries. Selecting by the values of one label ends this"
    );
    if notes.is_empty() && conditions.sends_every_pod {
        let cause = if conditions.lacks_label_entries {
            &label_entries
        } else {
            "its routes are too many for the API server to test"
        };
        notes.push(format!("{every_pod}, since {cause}."));
    }
    if notes.is_empty() {
        notes.push(some_pods(policy));
        notes.extend(policy.default_pool().map(|pool| {
            format!(
                "Other pods would be created without the affinity of the default pool, \"{}\".",
                pool.name
            )
        }));
        if conditions.lacks_label_entries {
            notes.push(format!(
                "It would hold up pods like those in other namespaces too, since {label_entries}."
            ));
        }
        if conditions.is_shrunk {
            notes.push("It would hold up some similar pods too, since the policy is too large for the API server to test exactly.".into());
        }
    }
    if policy
        .control_plane
        .as_ref()
        .is_some_and(|nodes| nodes.protection.on_trespass == OnTrespass::Fence)
    {
        notes.push(format!(
            "{every_pod} if a control-plane node has no taint, since controlPlane has a Fence. Tainting such nodes ends this."
        ));
    }
    notes
}

fn some_pods(policy: &Policy) -> String {
    let routing = policy
        .pools
        .iter()
        .filter(|pool| !pool.route.is_empty())
        .map(|pool| &pool.name)
        .collect_vec();
    let routed = (!routing.is_empty())
        .then(|| format!("those that a route may match ({})", short_list(routing)));
    let reaching = policy.protected_nodes().next().map(|_| {
        "those that set nodeName or tolerate a protected taint or every taint, unless an allow rule covers them".to_owned()
    });
    match routed.into_iter().chain(reaching).join(", and ") {
        pods if pods.is_empty() => "An outage of poolguard would hold up no pod.".into(),
        pods => format!("An outage of poolguard would hold up only some pods: {pods}."),
    }
}
