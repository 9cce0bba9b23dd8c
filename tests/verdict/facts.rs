use poolguard::api::ObjectName;
use serde_json::json;

use super::{POOLS, cluster};
use crate::support::objects::*;
use crate::support::offline::{Offline, labels};

const BY_LABEL: &str = "pools: [{name: a, nodes: {matchLabels: {a: b}}, route: [{namespaces: [shop-*], \
                        namespaceSelector: {matchLabels: {team: a}}}]}]";
const CLAIM: &str = "resourceClaims: [{name: a, resourceClaimName: device}]";

#[test]
fn a_namespace_is_routed_by_its_labels() {
    let mut offline = Offline::new(BY_LABEL).with_nodes(&[]);
    offline.facts().namespaces.insert(ObjectName::global("shop-1"), labels(&json!({"team": "a"})));
    offline.facts().namespaces.insert(ObjectName::global("shop-2"), labels(&json!({})));
    assert_eq!(offline.create("shop-1", &pod(&[])).mutation.routed, ["a"]);
    offline.create("shop-2", &pod(&[])).untouched();
}

#[test]
fn a_missing_fact_denies_only_where_it_decides() {
    let offline = Offline::new(BY_LABEL);
    offline.create("shop-1", &pod(&[])).denied(&[
        "namespace \"shop-1\"",
        "without a cluster",
        "--kubeconfig",
    ]);
    offline.create("other", &pod(&[])).untouched();
    offline.create("other", &pod(&[CLAIM])).untouched();

    cluster()
        .create("shop", &pod(&[CLAIM]))
        .denied(&["pool \"gpu\"", "ResourceClaim \"device\", which does not exist"]);
    cluster().create("shop", &pod(&[CLAIM, ONE_GPU])).admitted();
}

#[test]
fn a_claim_routes_by_its_device_class_in_its_own_namespace() {
    let mut offline = cluster();
    offline
        .facts()
        .claims
        .insert(ObjectName::within("ml", "device"), vec!["gpu.nvidia.com".into()]);
    offline
        .facts()
        .claims
        .insert(ObjectName::within("shop", "device"), vec!["nic.example.com".into()]);
    assert_eq!(offline.create("ml", &pod(&[CLAIM])).mutation.routed, ["gpu"]);
    offline.create("shop", &pod(&[CLAIM])).untouched();
}

#[test]
fn a_node_that_cannot_be_looked_up_is_protected() {
    let admission = cluster().create("shop", &pod(&["nodeName: ghost"]));
    assert_eq!(admission.validation.findings.len(), 1);
    admission.denied(&[
        "spec.nodeName names node \"ghost\", which does not exist, so it is treated as protected",
    ]);
    Offline::new(POOLS)
        .create("shop", &pod(&[&pin("ghost"), TOLERATE_ALL]))
        .denied(&["node \"ghost\"", "protected"]);
    Offline::new(POOLS).create("shop", &pod(&[&pin("ghost")])).untouched();
}

#[test]
fn until_the_nodes_are_listed_only_pods_that_tolerate_nothing_lasting_pass() {
    let mut offline = Offline::new("");
    offline.facts().node_index = None;
    offline.create("shop", &pod(&[&tolerate("node.kubernetes.io/not-ready")])).untouched();
    offline
        .create("shop", &pod(&[&tolerate("CriticalAddonsOnly")]))
        .denied(&["the list of nodes, which could not be read"]);
}
