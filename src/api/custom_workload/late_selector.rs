//! Labels and annotations with which a workload's pods get a `nodeSelector` that it does not show.

use super::template_path::JsonObject;
use crate::api::WorkloadKind;

const KEYS: [(&str, &str); 4] = [
    ("labels", "kueue.x-k8s.io/queue-name"),
    ("annotations", "alpha.jobset.sigs.k8s.io/exclusive-topology"),
    ("annotations", "leaderworkerset.sigs.k8s.io/exclusive-topology"),
    ("annotations", "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"),
];

/// Whether a built-in workload has one, on itself or on a template in it. A DaemonSet's nodes are
/// picked before anything is added to its pods.
pub fn gets_a_selector_later(kind: WorkloadKind, json: &str) -> bool {
    kind != WorkloadKind::DaemonSet
        && may_hold_a_key(json)
        && JsonObject::root(json).is_some_and(|root| is_marked_along(&root, kind.spec_path()))
}

fn is_marked_along(object: &JsonObject<'_, '_>, path: &str) -> bool {
    is_marked(object)
        || path.split_once('.').is_some_and(|(field, rest)| {
            object.child(field).is_some_and(|child| is_marked_along(&child, rest))
        })
}

/// Whether the object's own `metadata` has one.
pub(super) fn is_marked(object: &JsonObject<'_, '_>) -> bool {
    let has_a_key = |metadata: JsonObject<'_, '_>| {
        KEYS.iter().any(|(map, key)| metadata.child(map).is_some_and(|map| map.get(key).is_some()))
    };
    object.fields.get("metadata").is_some_and(|metadata| may_hold_a_key(metadata.get()))
        && object.child("metadata").is_some_and(has_a_key)
}

/// Spares most objects a second parse.
fn may_hold_a_key(json: &str) -> bool {
    json.contains("queue-name") || json.contains("exclusive-topology")
}
