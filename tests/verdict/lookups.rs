use poolguard::api::ObjectName;
use serde_json::json;

use super::{POOLS, cluster};
use crate::support::in_process::{InProcessWebhook, labels};
use crate::support::objects::*;

const BY_LABEL: &str = "pools: [{name: a, nodes: {matchLabels: {a: b}}, route: [{namespaces: [shop-*], \
                        namespaceSelector: {matchLabels: {team: a}}}]}]";
const CLAIM: &str = "resourceClaims: [{name: a, resourceClaimName: device}]";

#[test]
fn a_namespace_is_routed_by_its_labels() {
    let mut webhook = InProcessWebhook::new(BY_LABEL).with_nodes(&[]);
    webhook
        .store_mut()
        .namespaces
        .insert(ObjectName::global("shop-1"), labels(&json!({"team": "a"})));
    webhook.store_mut().namespaces.insert(ObjectName::global("shop-2"), labels(&json!({})));
    assert_eq!(webhook.create("shop-1", &pod(&[])).mutation.routed, ["a"]);
    webhook.create("shop-2", &pod(&[])).untouched();
}

#[test]
fn a_missing_fact_denies_only_where_it_decides() {
    let webhook = InProcessWebhook::new(BY_LABEL);
    webhook.create("shop-1", &pod(&[])).denied(&[
        "namespace \"shop-1\"",
        "without a cluster",
        "--kubeconfig",
    ]);
    webhook.create("other", &pod(&[])).untouched();
    webhook.create("other", &pod(&[CLAIM])).untouched();

    cluster()
        .create("shop", &pod(&[CLAIM]))
        .denied(&["pool \"gpu\"", "ResourceClaim \"device\", which does not exist"]);
    cluster().create("shop", &pod(&[CLAIM, ONE_GPU])).admitted();
}

#[test]
fn a_claim_routes_by_its_device_class_in_its_own_namespace() {
    let mut webhook = cluster();
    webhook
        .store_mut()
        .claims
        .insert(ObjectName::within("ml", "device"), vec!["gpu.nvidia.com".into()]);
    webhook
        .store_mut()
        .claims
        .insert(ObjectName::within("shop", "device"), vec!["nic.example.com".into()]);
    assert_eq!(webhook.create("ml", &pod(&[CLAIM])).mutation.routed, ["gpu"]);
    webhook.create("shop", &pod(&[CLAIM])).untouched();
}

#[test]
fn a_node_that_cannot_be_looked_up_is_protected() {
    let admission = cluster().create("shop", &pod(&["nodeName: ghost"]));
    assert_eq!(admission.validation.findings.len(), 1);
    admission.denied(&[
        "spec.nodeName names node \"ghost\", which does not exist, so it is treated as protected",
    ]);
    InProcessWebhook::new(POOLS)
        .create("shop", &pod(&[&pin("ghost"), TOLERATE_ALL]))
        .denied(&["node \"ghost\"", "protected"]);
    InProcessWebhook::new(POOLS).create("shop", &pod(&[&pin("ghost")])).untouched();
}

#[test]
fn until_the_nodes_are_listed_only_pods_that_tolerate_nothing_lasting_pass() {
    let mut webhook = InProcessWebhook::new("");
    webhook.store_mut().node_index = None;
    webhook.create("shop", &pod(&[&tolerate("node.kubernetes.io/not-ready")])).untouched();
    webhook
        .create("shop", &pod(&[&tolerate("CriticalAddonsOnly")]))
        .denied(&["the list of nodes, which could not be read"]);
}

#[test]
fn a_device_class_routes_the_pods_that_ask_by_its_extended_resource_name() {
    let asking = pod(&[&ONE_GPU.replace("nvidia.com/gpu", "example.com/accelerator")]);
    let mut webhook = cluster();
    for (class, is_routed) in [("nic.example.com", false), ("gpu.nvidia.com", true)] {
        webhook
            .store_mut()
            .device_classes
            .insert(ObjectName::global(class), Some("example.com/accelerator".into()));
        assert_eq!(webhook.create("ml", &asking).mutation.routed == ["gpu"], is_routed, "{class}");
    }
}
