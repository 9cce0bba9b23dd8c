//! Updates to a pod that exists.

use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::labels::labels;
use super::names::{POD_LABELS, users};
use super::pod::{toleration, unknown_toleration};
use crate::properties::model::{ADMITTED_FOR, Labels, Pod, Scheduling, Toleration, User};

/// The default changes nothing.
#[derive(Clone, Debug, Default)]
pub struct PodUpdate {
    pub sender: User,
    pub added_toleration: Option<Toleration>,
    pub new_labels: Option<Labels>,
    pub removes_gate: bool,
    /// Names to write into the annotation. With none, the annotation is removed.
    pub forgery: Option<User>,
}

impl PodUpdate {
    /// Makes the same change to the stored object and to the model of it.
    pub fn apply(&self, object: &mut Value, pod: &mut Pod) {
        pod.scheduling = Scheduling::of(object);
        if let Some(toleration) = &self.added_toleration {
            pod.scheduling.tolerations.push(toleration.clone());
            object["spec"]["tolerations"] = json!(pod.scheduling.tolerations);
        }
        if let Some(labels) = &self.new_labels {
            pod.labels = labels.clone();
            object["metadata"]["labels"] = json!(labels);
        }
        if self.removes_gate {
            pod.is_gated = false;
            json_patch::merge(object, &json!({"spec": {"schedulingGates": null}}));
        }
        self.forge(object);
    }

    pub fn forge(&self, object: &mut Value) {
        if let Some(user) = &self.forgery {
            let record = (*user != User::default()).then(|| json!(user).to_string());
            json_patch::merge(
                object,
                &json!({"metadata": {"annotations": {ADMITTED_FOR: record}}}),
            );
        }
    }
}

pub fn pod_update() -> impl Strategy<Value = PodUpdate> {
    let toleration =
        option::weighted(0.6, prop_oneof![9 => toleration(), 1 => unknown_toleration()]);
    let forgery = option::weighted(0.15, select([users(), vec![User::default()]].concat()));
    (
        select(users()),
        toleration,
        option::of(labels(POD_LABELS)),
        prop::bool::weighted(0.8),
        forgery,
    )
        .prop_map(|(sender, added_toleration, new_labels, removes_gate, forgery)| PodUpdate {
            sender,
            added_toleration,
            new_labels,
            removes_gate,
            forgery,
        })
}
