//! The record of whom a pod was admitted for.

use serde_json::{Value, json};

use super::NODES;
use crate::support::in_process::{AdmissionResult, InProcessWebhook};
use crate::support::objects::*;

const ANNOTATION: &str = "poolguard.dev/admitted-for";
const POLICY: &str = "controlPlane: {allow: [{groups: [sre]}]}";
const FORGED: [&str; 2] = [ANNOTATION, "only poolguard may write"];

fn webhook(policy: &str) -> InProcessWebhook {
    InProcessWebhook::new(policy).with_nodes(&NODES)
}

fn send_as_sre(webhook: &InProcessWebhook, object: &Value, old: Option<&Value>) -> AdmissionResult {
    let mut request = review("shop", object, old);
    request["request"]["userInfo"] = json!({"username": "on-call", "groups": ["private", "sre"]});
    webhook.admit(request)
}

fn with_record(mut object: Value, record: Value) -> Value {
    json_patch::merge(&mut object, &json!({"metadata": {"annotations": {ANNOTATION: record}}}));
    object
}

fn debug_pod() -> Value {
    send_as_sre(&webhook(POLICY), &pod(&[&tolerate(CONTROL_PLANE)]), None).admitted()
}

#[test]
fn only_a_pod_that_needs_the_rule_is_marked_and_only_with_names_from_the_policy() {
    assert_eq!(
        debug_pod()["metadata"]["annotations"],
        json!({ANNOTATION: r#"{"groups":["sre"]}"#})
    );
    send_as_sre(&webhook(POLICY), &debug_pod(), None).untouched();
    send_as_sre(&webhook(POLICY), &pod(&[]), None).untouched();
    let by_namespace_too =
        webhook("controlPlane: {allow: [{groups: [sre]}, {namespaces: [shop]}]}");
    send_as_sre(&by_namespace_too, &pod(&[&tolerate(CONTROL_PLANE)]), None).untouched();
}

#[test]
fn it_binds_for_as_long_as_the_policy_names_the_user() {
    let bind = |policy: &str| {
        let mut webhook = webhook(policy);
        webhook.store_pod("shop", &debug_pod());
        webhook.bind_as_scheduler("shop", &binding("app", "cp"))
    };
    bind(POLICY).untouched();
    bind(&POLICY.replace("sre", "platform")).denied(&["node \"cp\"", "control-plane nodes"]);
    bind("controlPlane: {allow: [{groups: [sre], users: ['on*']}]}")
        .denied(&["control-plane nodes"]);
}

#[test]
fn a_tenant_cannot_write_change_or_remove_it() {
    let mut webhook = webhook(POLICY);
    let record = json!(r#"{"groups":["sre"]}"#);
    let copy = with_record(pod(&[]), record.clone());
    assert_eq!(webhook.create("shop", &copy).admitted()["metadata"]["annotations"], json!({}));
    webhook.create("shop", &debug_pod()).denied(&["control-plane nodes"]);
    webhook.validate("shop", &copy).denied(&FORGED);
    webhook.update("shop", &pod(&[]), &copy).denied(&FORGED);
    for changed in [json!("{}"), Value::Null] {
        webhook.update("shop", &debug_pod(), &with_record(debug_pod(), changed)).denied(&FORGED);
    }
    webhook.store_pod("shop", &pod(&[]));
    webhook.create("shop", &with_record(binding("app", "worker"), record)).denied(&FORGED);
}

#[test]
fn it_lets_a_queue_remove_the_gate_but_no_tenant_add_a_toleration() {
    let webhook = webhook(POLICY);
    let written = pod(&[&tolerate(CONTROL_PLANE), "schedulingGates: [{name: queue}]"]);
    let gated = send_as_sre(&webhook, &written, None).admitted();
    let mut released = gated.clone();
    released["spec"]["schedulingGates"].take();
    webhook.update("shop", &gated, &released).untouched();
    released["spec"]["tolerations"].as_array_mut().unwrap().push(json!({"operator": "Exists"}));
    webhook.update("shop", &gated, &released).denied(&["control-plane nodes"]);
}

#[test]
fn a_toleration_that_the_named_user_adds_later_is_marked_too() {
    let tolerating = pod(&[&tolerate(CONTROL_PLANE)]);
    assert_eq!(send_as_sre(&webhook(POLICY), &tolerating, Some(&pod(&[]))).admitted(), debug_pod());
}

#[test]
fn a_pod_for_a_node_with_a_pools_taints_and_no_labels_is_marked_too() {
    let policy = "pools: [{name: gpu, nodes: {matchLabels: {gpu: 'true'}}, taints: ['gpu:NoSchedule'], allow: [{groups: [sre]}]}]";
    let mut webhook = InProcessWebhook::new(policy).with_nodes(&["booting gpu:NoSchedule"]);
    for affinity in [pin("booting"), exclude("gpu")] {
        let stored = send_as_sre(&webhook, &pod(&[&tolerate("gpu"), &affinity]), None).admitted();
        webhook.store_pod("shop", &stored);
        webhook.bind_as_scheduler("shop", &binding("app", "booting")).untouched();
    }
}

#[test]
fn it_cannot_be_planted_while_the_policy_only_audits_or_warns() {
    let copy = with_record(pod(&[]), json!(r#"{"groups":["sre"]}"#));
    let mut oversized = copy.clone();
    oversized["spec"]["tolerations"] =
        (0..1_001).map(|n| json!({"key": format!("k{n}")})).collect();
    for mode in ["Audit", "Warn"] {
        let webhook = webhook(&format!("mode: {mode}\n{POLICY}"));
        assert_eq!(webhook.create("shop", &copy).admitted()["metadata"]["annotations"], json!({}));
        webhook.update("shop", &pod(&[]), &copy).denied(&FORGED);
        webhook.create("shop", &oversized).denied(&FORGED);
    }
}
