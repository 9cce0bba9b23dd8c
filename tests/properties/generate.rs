//! Policies and pods over few enough names that they collide all the time.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use super::model::{GPU, ROLES};
use crate::support::objects::{self, REQUIRED};

pub const NAMESPACES: &[&str] = &["red", "blue", "green"];
const TAINT_KEYS: &[&str] = &[GPU, "team", "spot"];
const EFFECTS: &[&str] = &["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"];

/// Drops the fields that came out as `None`.
fn tidy(value: Value) -> Value {
    let mut tidied = json!({});
    json_patch::merge(&mut tidied, &value);
    tidied
}

fn label_expression(key: &'static str) -> impl Strategy<Value = Value> {
    let listing = (select(&["In", "In", "NotIn"][..]), subsequence(&["1", "2"], 1..=2));
    prop_oneof![
        4 => listing.prop_map(move |(operator, values)| json!({"key": key, "operator": operator, "values": values})),
        1 => select(&["Exists", "DoesNotExist"][..]).prop_map(move |operator| json!({"key": key, "operator": operator})),
    ]
}

fn rules(with_resources: bool) -> impl Strategy<Value = Vec<Value>> {
    let by_namespace = NAMESPACES.iter().map(|namespace| json!({"namespaces": [namespace]}));
    let choices: Vec<_> =
        by_namespace.chain(with_resources.then(|| json!({"resources": [GPU]}))).collect();
    subsequence(choices, 0..=1 + usize::from(with_resources))
}

fn on_trespass() -> impl Strategy<Value = &'static str> {
    select(&["Deny", "Deny", "Fence"][..])
}

fn pool() -> impl Strategy<Value = Value> {
    let nodes = subsequence(&["a", "b"], 1..=2)
        .prop_flat_map(|keys| keys.into_iter().map(label_expression).collect::<Vec<_>>());
    let taint = |key| {
        (option::of(select(&["x", "y"][..])), select(EFFECTS)).prop_map(move |(value, effect)| {
            tidy(json!({"key": key, "value": value, "effect": effect}))
        })
    };
    let taints = subsequence(TAINT_KEYS, 0..=2)
        .prop_flat_map(move |keys| keys.into_iter().map(taint).collect::<Vec<_>>());
    let placement = select(&["Required", "Required", "Preferred"][..]);
    (nodes, taints, rules(true), rules(false), placement, on_trespass()).prop_map(|(nodes, taints, route, allow, placement, on_trespass)| {
        json!({"nodes": {"matchExpressions": nodes}, "taints": taints, "route": route, "allow": allow,
               "placement": placement, "onTrespass": on_trespass})
    })
}

pub fn policy() -> impl Strategy<Value = Value> {
    (vec(pool(), 1..=3), rules(false), on_trespass()).prop_map(|(mut pools, allow, on_trespass)| {
        for (index, pool) in pools.iter_mut().enumerate() {
            pool["name"] = format!("pool-{index}").into();
        }
        json!({"apiVersion": "poolguard.dev/v1alpha1", "kind": "PlacementPolicy", "pools": pools,
               "controlPlane": {"allow": allow, "onTrespass": on_trespass}})
    })
}

pub fn toleration() -> impl Strategy<Value = Value> {
    let key = option::weighted(0.9, select([TAINT_KEYS, &ROLES].concat()));
    (key, option::of(select(&["", "x", "y"][..])), option::of(select(EFFECTS))).prop_map(|(key, value, effect)| {
        let value = key.and(value);
        tidy(json!({"key": key, "operator": if value.is_some() { "Equal" } else { "Exists" }, "value": value, "effect": effect}))
    })
}

fn term() -> impl Strategy<Value = Value> {
    let comparison = select(&[("Gt", "1"), ("Gt", "2"), ("Lt", "2"), ("Lt", "3")][..]);
    let role = (select(&ROLES[..]), select(&["Exists", "DoesNotExist", "DoesNotExist"][..]));
    let expression = prop_oneof![
        3 => select(&["a", "b"][..]).prop_flat_map(label_expression),
        1 => comparison.prop_map(|(operator, bound)| json!({"key": "a", "operator": operator, "values": [bound]})),
        2 => role.prop_map(|(key, operator)| json!({"key": key, "operator": operator})),
    ];
    vec(expression, 0..=2).prop_map(|expressions| json!({"matchExpressions": expressions}))
}

/// A pod that names no node.
pub fn pod() -> impl Strategy<Value = Value> {
    let gpus = option::of(select(&["0", "1", "1"][..]));
    let selector = option::weighted(0.2, (select(&["a", "b"][..]), select(&["1", "2"][..])));
    (gpus, vec(toleration(), 0..=2), selector, option::of(vec(term(), 1..=2))).prop_map(|(gpus, tolerations, selector, terms)| {
        let mut pod = objects::pod(&[]);
        pod["spec"]["containers"][0]["resources"] = tidy(json!({"limits": {GPU: gpus}}));
        let rest = json!({
            "tolerations": tolerations,
            "nodeSelector": selector.map(|(key, value)| json!({key: value})),
            "affinity": terms.map(|terms| json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})),
        });
        json_patch::merge(&mut pod["spec"], &rest);
        pod
    })
}
