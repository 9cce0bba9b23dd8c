//! Everything in a policy but its rules, as fields with values to compare.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;

use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use crate::api::Text;
use crate::policy::{OnTrespass, Placement, Policy, Pool, ProtectedNodes, Protection, VALUE};
use crate::reports::formatting::inline_yaml;

/// A value is `None` where the field has its default, or its pool does not exist.
#[derive(Serialize)]
pub struct SettingChange {
    pub field: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

type Settings = BTreeMap<String, String>;
/// A pool or the control plane, with the policy that has or lacks it.
type Side<'p> = (&'p Policy, Option<ProtectedNodes<'p>>);

pub fn of_top_level(old: &Policy, new: &Policy) -> Vec<SettingChange> {
    let (old_order, new_order) = (shared_pools(old, new), shared_pools(new, old));
    // Only the stretch in which the order differs is shown.
    let pairs = || old_order.iter().zip(&new_order);
    let moved = pairs().position(|(a, b)| a != b).zip(pairs().rposition(|(a, b)| a != b));
    let [before, after] = [(old, &old_order), (new, &new_order)].map(|(policy, order)| {
        let kinds = policy.workloads.iter().map(|kind| {
            (
                format!("workloads: {}.{}", kind.kind, kind.group),
                format!(
                    "{}{}: {}",
                    kind.plural,
                    if kind.is_from_policy { "" } else { " (built in)" },
                    kind.paths().join(", ")
                ),
            )
        });
        let order = moved.and_then(|(first, last)| listed(order.get(first..=last)?));
        let fields = [("mode", Some(format!("{:?}", policy.mode))), ("order of pools", order)];
        kinds.chain(with_values(fields)).collect()
    });
    between(&before, &after)
}

pub fn of_target(old: Side<'_>, new: Side<'_>) -> Vec<SettingChange> {
    let [mut before, mut after] =
        [old, new].map(|(_, target)| target.map(settings).unwrap_or_default());
    // A pool that follows the top-level mode on both sides is not reported for a change in that.
    let has_its_own_mode = |(policy, target): Side<'_>| {
        target.is_some_and(|target| target.protection().mode != policy.mode)
    };
    if !has_its_own_mode(old) && !has_its_own_mode(new) {
        before.remove("mode");
        after.remove("mode");
    }
    if let (None, (policy, Some(ProtectedNodes::Pool(pool)))) = (old.1, new) {
        after.extend(
            policy
                .pools
                .get(pool.index + 1)
                .map(|next| ("listed before".into(), next.name.clone())),
        );
    }
    // One that does not follow such a change is, or a reviewer would take it to.
    let stays = before
        .get("mode")
        .filter(|mode| old.0.mode != new.0.mode && after.get("mode") == Some(mode));
    let stays = stays.map(|mode| SettingChange {
        field: "mode".into(),
        before: Some(mode.clone()),
        after: Some(mode.clone()),
    });
    between(&before, &after).into_iter().chain(stays).collect()
}

fn shared_pools<'p>(policy: &'p Policy, other: &Policy) -> Vec<&'p str> {
    let others: HashSet<_> = other.pools.iter().map(|pool| &pool.name).collect();
    policy.pools.iter().filter(|pool| others.contains(&pool.name)).map(|pool| &*pool.name).collect()
}

fn settings(target: ProtectedNodes<'_>) -> Settings {
    // With no `..` here or below, a field that is added must be compared, or left out on purpose.
    let Protection { mode, on_trespass, taints, allow: _ } = target.protection();
    let mut settings: Settings = with_values([
        ("mode", Some(format!("{mode:?}"))),
        ("onTrespass", (*on_trespass == OnTrespass::Fence).then(|| "Fence".into())),
        ("taints", listed(taints.iter().map(|listed| &listed.taint))),
    ])
    .collect();
    let ProtectedNodes::Pool(pool) = target else { return settings };
    let Pool {
        scope,
        nodes,
        placement,
        spills,
        is_default,
        keeps_taints,
        extra_tolerations,
        runtime_class_name,
        index: _,
        name: _,
        protection: _,
        route: _,
        substitute_tolerations: _,
        is_open: _,
    } = pool;
    let labels = match scope {
        Some(scope) => listed(
            scope
                .label
                .other_node_labels
                .requirements()
                .iter()
                .map(ToString::to_string)
                .chain([format!("{}={VALUE}", Text::from(&*scope.label.node_key))]),
        ),
        None => nodes.as_ref().and_then(|nodes| listed(nodes.requirements())),
    };
    let preference = if let Placement::Preferred { weight } = placement {
        Some(format!("Preferred, weight {weight}"))
    } else {
        None
    };
    settings.extend(with_values([
        ("perNamespaceLabel", scope.as_ref().map(|scope| scope.label.key.clone())),
        ("nodes", labels),
        ("placement", preference),
        ("spill", spills.then(|| "true".into())),
        ("default", is_default.then(|| "true".into())),
        ("keepTaints", (nodes.is_some() && !keeps_taints).then(|| "false".into())),
        (
            "tolerations",
            listed(extra_tolerations.iter().map(|toleration| inline_yaml(&json!(toleration)))),
        ),
        ("runtimeClassName", runtime_class_name.clone()),
    ]));
    settings
}

fn with_values<const N: usize>(
    fields: [(&str, Option<String>); N],
) -> impl Iterator<Item = (String, String)> {
    fields.into_iter().filter_map(|(field, value)| Some((field.to_owned(), value?)))
}

/// `None` for no items.
fn listed(items: impl IntoIterator<Item = impl Display>) -> Option<String> {
    Some(items.into_iter().join(", ")).filter(|text| !text.is_empty())
}

fn between(before: &Settings, after: &Settings) -> Vec<SettingChange> {
    let fields = before
        .keys()
        .merge(after.keys())
        .dedup()
        .filter(|field| before.get(*field) != after.get(*field));
    let change = |field: &String| SettingChange {
        field: field.clone(),
        before: before.get(field).cloned(),
        after: after.get(field).cloned(),
    };
    fields.map(change).collect()
}
