//! A pod with several pools: which hold it, and whose affinity it gets.

use serde_json::{Value, json};

use crate::support::in_process::InProcessWebhook;
use crate::support::objects::*;
use crate::support::yaml;

const GATED: &str = "schedulingGates: [{name: kueue.x-k8s.io/admission}]";
const PAYMENTS: &str =
    "{name: payments, nodes: {matchLabels: {pool: payments}}, route: [{namespaces: [payments]}]";
const H100: &str = "{name: h100, nodes: {matchLabels: {pool: h100}}, route: [{namespaces: [research], resources: [nvidia.com/gpu]}]";
const L4: &str =
    "{name: l4, nodes: {matchLabels: {pool: l4}}, route: [{resources: [nvidia.com/gpu]}]";
const NODES: [&str; 2] = ["pci pool=payments os=linux", "l4 pool=l4 model=l4 os=linux"];

/// Each pool is left open, for more fields.
fn webhook(pools: &[&str]) -> InProcessWebhook {
    InProcessWebhook::new(&format!("pools: [{}}}]", pools.join("}, "))).with_nodes(&NODES)
}

/// The pools that the required terms name, which must be those that the verdict reports.
#[track_caller]
fn routed(webhook: &InProcessWebhook, namespace: &str, fields: &[&str]) -> Vec<String> {
    let admission = webhook.create(namespace, &pod(fields));
    let reported = admission.mutation.routed.clone();
    let stored = admission.admitted();
    let pool = |term: &Value| {
        term["matchExpressions"].as_array()?.last()?["values"][0].as_str().map(String::from)
    };
    let in_affinity: Vec<_> =
        required_terms(&stored).as_array().unwrap().iter().filter_map(pool).collect();
    assert_eq!(in_affinity, reported);
    webhook.create(namespace, &stored).untouched();
    reported
}

#[test]
fn a_dedicated_pool_holds_its_pods_against_a_gpu_request_or_an_opt_in_label() {
    let opt_in = "{name: arm, nodes: {matchLabels: {pool: arm}}, route: [{namespaces: ['*'], podSelector: {matchLabels: {app: app}}}]";
    let webhook = webhook(&[PAYMENTS, L4, opt_in]);
    assert_eq!(routed(&webhook, "payments", &[ONE_GPU, GATED]), ["payments"]);
    for escape in ["nodeSelector: {pool: l4}", "nodeSelector: {pool: arm}"] {
        webhook
            .create("payments", &pod(&[ONE_GPU, escape]))
            .denied(&["rules out pool \"payments\""]);
    }
    webhook
        .create("payments", &pod(&[ONE_GPU, "nodeName: l4"]))
        .denied(&["outside pool \"payments\""]);
    let stored = webhook
        .create("payments", &pod(&[ONE_GPU, "nodeSelector: {model: l4}"]))
        .warned(&["No node of pool \"payments\"", "stays Pending"]);
    assert_eq!(required_terms(&stored)[0]["matchExpressions"][0]["values"], json!(["payments"]));
}

#[test]
fn an_earlier_pool_and_a_later_one_that_names_the_namespace_stay_candidates() {
    assert_eq!(
        routed(&webhook(&[L4, PAYMENTS]), "payments", &[ONE_GPU, GATED]),
        ["l4", "payments"]
    );
    let named = H100.replace("research", "payments");
    assert_eq!(
        routed(&webhook(&[PAYMENTS, L4, &named]), "payments", &[ONE_GPU, GATED]),
        ["payments", "h100"]
    );
}

#[test]
fn spill_lifts_the_hold_and_ranks_the_pools_in_their_order() {
    let named = H100.replace("research", "payments");
    let webhook = webhook(&[&format!("{PAYMENTS}, spill: true"), &named, L4]);
    assert_eq!(routed(&webhook, "payments", &[ONE_GPU]), ["payments", "h100", "l4"]);
    assert_eq!(routed(&webhook, "payments", &[]), ["payments"]);
    let stored = webhook.create("payments", &pod(&[ONE_GPU])).admitted();
    let term = |weight, pool| {
        yaml(&format!(
            "{{weight: {weight}, preference: {{matchExpressions: [{{key: pool, operator: In, values: [{pool}]}}]}}}}"
        ))
    };
    assert_eq!(
        stored["spec"]["affinity"]["nodeAffinity"][PREFERRED],
        json!([term(100, "payments"), term(51, "h100"), term(1, "l4")])
    );
}

#[test]
fn a_pool_at_zero_keeps_its_pods_unless_their_selectors_choose() {
    let webhook = webhook(&[H100, L4]);
    for (selector, wanted) in [
        ("{}", &["h100"][..]),
        ("{os: linux}", &["h100"]),
        ("{model: h100}", &["h100", "l4"]),
        ("{model: l4}", &["h100", "l4"]),
    ] {
        assert_eq!(
            routed(&webhook, "research", &[ONE_GPU, &format!("nodeSelector: {selector}")]),
            wanted,
            "{selector}"
        );
    }
    let wants_h100 = pod(&[ONE_GPU, "nodeSelector: {model: h100}"]);
    webhook.create("vision", &wants_h100).warned(&["No node of pool \"l4\"", "spec.nodeSelector"]);
    webhook
        .create("vision", &workload("Job", &wants_h100))
        .warned(&["spec.template.spec.nodeSelector"]);
}

#[test]
fn a_queue_may_choose_any_candidate_and_nothing_else() {
    let webhook = webhook(&[H100, L4]);
    let gated = webhook.create("research", &pod(&[ONE_GPU, GATED])).admitted();
    let released_to = |pool: &str| {
        let mut released = gated.clone();
        json_patch::merge(
            &mut released,
            &json!({"spec": {"schedulingGates": null, "nodeSelector": {"pool": pool}}}),
        );
        webhook.update("research", &gated, &released)
    };
    released_to("l4").untouched();
    released_to("payments").denied(&["rules out pool \"h100\""]);
}

#[test]
fn each_of_the_pods_terms_is_crossed_with_each_candidate_up_to_the_limit() {
    let webhook = webhook(&[H100, L4]);
    let count_with = |count: usize| {
        let zones = (0..count).map(|zone| {
            format!("{{matchExpressions: [{{key: zone, operator: In, values: [z{zone}]}}]}}")
        });
        let stored = webhook
            .create("research", &pod(&[ONE_GPU, GATED, &terms(&itertools::join(zones, ", "))]))
            .admitted();
        required_terms(&stored).as_array().unwrap().len()
    };
    assert_eq!([count_with(2), count_with(128), count_with(129)], [4, 256, 129]);
}

#[test]
fn a_dedicated_pool_that_only_warns_denies_nothing() {
    let webhook = webhook(&[&format!("{PAYMENTS}, mode: Warn"), L4]);
    assert_eq!(routed(&webhook, "payments", &[ONE_GPU, GATED]), ["payments"]);
    let away = require("{key: pool, operator: NotIn, values: [payments]}");
    let stored = webhook
        .create("payments", &pod(&[ONE_GPU, &away]))
        .warned(&["Would be denied", "pool \"payments\""]);
    assert_eq!(required_terms(&stored)[0]["matchExpressions"][1]["values"], json!(["l4"]));
}

#[test]
fn a_pod_that_names_a_node_of_its_pool_by_affinity_must_also_be_kept_to_the_pool() {
    let webhook =
        InProcessWebhook::new(&format!("pools: [{PAYMENTS}}}]")).with_nodes(&["own pool=payments"]);
    webhook.create("payments", &pod(&[&pin("own")])).admitted();
    webhook
        .validate("payments", &pod(&[&pin("own")]))
        .denied(&["does not keep this pod to pool \"payments\""]);
    let for_when_it_leaves = pod(&[&pin("own"), "nodeSelector: {pool: general}"]);
    webhook.create("payments", &for_when_it_leaves).denied(&["rules out pool \"payments\""]);
}
