use serde_json::json;

use super::cluster;
use crate::support::objects::*;

#[test]
fn a_toleration_added_later_is_denied() {
    cluster()
        .update("shop", &pod(&[]), &pod(&[&tolerate(CONTROL_PLANE)]))
        .denied(&["spec.tolerations[0]", "control-plane nodes"]);
}

#[test]
fn a_pod_older_than_the_policy_can_still_be_changed_and_is_never_patched() {
    for fields in [TOLERATE_ALL, "nodeName: cp", "nodeName: gone", ONE_GPU] {
        let old = pod(&[fields]);
        let mut new = old.clone();
        new["metadata"]["labels"]["more"] = "yes".into();
        cluster().update("shop", &old, &new).untouched();
    }
}

#[test]
fn a_pod_that_trespasses_on_paper_cannot_gain_the_toleration_that_lets_it_land() {
    let old = pod(&[&tolerate("node-role.kubernetes.io/master")]);
    let adding = |key| {
        let mut new = old.clone();
        new["spec"]["tolerations"]
            .as_array_mut()
            .unwrap()
            .insert(0, json!({"key": key, "operator": "Exists"}));
        cluster().update("shop", &old, &new)
    };
    adding(CONTROL_PLANE).denied(&["control-plane nodes"]);
    adding("harmless").untouched();
}

#[test]
fn a_running_pod_is_judged_by_its_node() {
    cluster()
        .update("shop", &pod(&["nodeName: worker"]), &pod(&["nodeName: worker", TOLERATE_ALL]))
        .untouched();
}

#[test]
fn a_claim_template_that_has_since_gone_does_not_freeze_its_pods() {
    let claim = "resourceClaims: [{name: a, resourceClaimTemplateName: gone}]";
    cluster().update("shop", &pod(&[claim]), &pod(&[claim, &tolerate("harmless")])).untouched();
    cluster()
        .update("shop", &pod(&[claim]), &pod(&[claim, &tolerate("nvidia.com/gpu")]))
        .denied(&["\"gone\"", "pool \"gpu\""]);
}

#[test]
fn a_running_pod_cannot_drop_the_label_that_let_it_in() {
    let policy = "pools: [{name: a, nodes: {matchLabels: {a: b}}, taints: ['a:NoSchedule'], \
                  route: [{namespaces: [shop], podSelector: {matchLabels: {app: app}}}]}]";
    let webhook = crate::support::in_process::InProcessWebhook::new(policy)
        .with_nodes(&["member a=b a:NoSchedule"]);
    let old = pod(&["nodeName: member"]);
    let mut new = old.clone();
    new["metadata"]["labels"].take();
    webhook.update("shop", &old, &new).denied(&[
        "metadata.labels",
        "pool \"a\"",
        "Keep the labels",
    ]);
}

#[test]
fn a_running_pod_cannot_hide_a_change_of_pool_behind_its_size() {
    let policy = "pools: [{name: a, nodes: {matchLabels: {a: b}}, taints: ['a:NoSchedule'], \
                  route: [{namespaces: [shop], podSelector: {matchLabels: {app: app}}}]}]";
    let webhook = crate::support::in_process::InProcessWebhook::new(policy)
        .with_nodes(&["member a=b a:NoSchedule"]);
    let many = |entry: fn(usize) -> serde_json::Value| json!(Vec::from_iter((0..1_001).map(entry)));
    for (field, entries, reason) in [
        ("tolerations", many(|n| json!({"key": format!("k{n}")})), "pool \"a\""),
        ("resourceClaims", many(|n| json!({"name": format!("c{n}")})), "limit of 1000"),
    ] {
        let mut old = pod(&["nodeName: member"]);
        old["spec"][field] = entries;
        let mut new = old.clone();
        new["metadata"]["labels"]["more"] = "yes".into();
        webhook.update("shop", &old, &new).untouched();
        new["metadata"]["labels"].take();
        webhook.update("shop", &old, &new).denied(&[reason]);
    }
}

#[test]
fn only_the_last_gate_has_a_pod_judged_in_full() {
    let gated =
        |gates: &str| pod(&[&tolerate(CONTROL_PLANE), &format!("schedulingGates: [{gates}]")]);
    cluster().update("shop", &gated("{name: a}, {name: b}"), &gated("{name: b}")).untouched();
    cluster()
        .update("shop", &gated("{name: b}"), &gated(""))
        .denied(&["spec.schedulingGates", "control-plane nodes"]);
}
