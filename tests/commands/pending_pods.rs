//! `explain` names the real cause of the common Pending pods.

use serde_json::{Value, json};

use super::GPU_POLICY;
use crate::support::command::{WorkDir, column, host, running};
use crate::support::distributions::{NODE_SELECTOR, annotated, app};
use crate::support::karpenter::{family, node_pool};
use crate::support::local_cluster::CommandOutput;
use crate::support::objects::*;
use crate::support::volumes::*;
use crate::support::{assert_mentions, yaml};

const EXPLAIN: &str = "explain --snapshot cluster.json";
const WITH_POLICY: &str = "--policy policy.yaml";

fn dir(nodes: &[&str], objects: &[Value]) -> WorkDir {
    let nodes = nodes.iter().map(|node| host(node)).collect();
    WorkDir::with_policy(GPU_POLICY).with_snapshot(&[nodes, objects.to_vec()].concat())
}

fn explain(dir: &WorkDir, flags: &str, manifest: &Value) -> CommandOutput {
    dir.feed(&format!("{EXPLAIN} {flags} -f -"), manifest)
}

#[test]
fn it_names_the_claim_and_what_keeps_its_volume_from_a_node() {
    let only_b =
        format!("allowedTopologies: [{{matchLabelExpressions: [{{key: {ZONE}, values: [b]}}]}}]");
    let storage = [
        storage_class("zonal", &only_b),
        volume_claim("waiting", "zonal", ""),
        volume_claim("typo", "zonl", ""),
    ];
    let dir = dir(
        &[&format!("a-1 {ZONE}=a")],
        &[&storage[..], &bound_in_zone("far", "b"), &bound_in_zone("near", "a")].concat(),
    );
    for (claim, cause) in [
        (
            "far",
            "volume claim far is bound to volume pv-far, which wants topology.kubernetes.io/zone In",
        ),
        ("waiting", "volume claim waiting has StorageClass zonal, which wants"),
        ("typo", "volume claim typo is not bound: StorageClass zonl does not exist"),
        ("absent", "volume claim absent does not exist"),
    ] {
        assert_mentions(&explain(&dir, "", &pod(&[&mount(claim)])).exits(1), &[cause]);
    }
    assert_mentions(&explain(&dir, "", &pod(&[&mount("near")])).exits(0), &["Fits 1 node: a-1"]);
}

#[test]
fn each_replica_of_a_stateful_set_has_its_own_volume() {
    let mut set = named("db", workload("StatefulSet", &pod(&[])));
    set["spec"]["replicas"] = 2.into();
    set["spec"]["volumeClaimTemplates"] = json!([volume_claim("data", "", "")]);
    let dir = dir(
        &[&format!("a-1 {ZONE}=a")],
        &[bound_in_zone("data-db-0", "a"), bound_in_zone("data-db-1", "b")].concat(),
    );
    assert_mentions(
        &explain(&dir, "", &set).exits(1),
        &["1 of 2 replicas fit", "volume claim data-db-1"],
    );
}

#[test]
fn a_snapshot_with_no_storage_does_not_make_a_claim_missing() {
    let shown = explain(&dir(&["worker"], &[]), "", &pod(&[&mount("data")])).exits(0);
    assert_mentions(&shown, &["by what is modelled", "not all were read"]);
}

#[test]
fn the_schedulers_message_is_shown_only_where_it_disagrees() {
    let with_message = |fields: &[&str], message: &str| {
        let mut pod = running("default/stuck", fields);
        pod["status"] = json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}]});
        dir(&["worker"], &[pod]).run(&format!("{EXPLAIN} pod/stuck")).exits(1)
    };
    let attach_limit = "0/1 nodes are available: 1 node(s) exceed max volume count.";
    assert_mentions(
        &with_message(&[], attach_limit),
        &["The scheduler says of pod stuck: ", attach_limit],
    );
    let agreeing = with_message(
        &[ONE_GPU],
        "0/1 nodes are available: 1 Insufficient nvidia.com/gpu. preemption: not eligible.",
    );
    assert!(!agreeing.contains("The scheduler says"), "{agreeing}");
}

#[test]
fn dra_and_gangs_are_named_as_not_modelled() {
    let class = yaml(
        "{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {extendedResourceName: nvidia.com/gpu}}",
    );
    let dir = dir(&["worker"], &[class]);
    let shown = explain(&dir, "", &pod(&[ONE_GPU])).exits(0);
    assert!(
        shown.contains("nvidia.com/gpu through DRA") && !shown.contains("Insufficient"),
        "{shown}"
    );
    let gang = explain(&dir, "", &pod(&["schedulerName: volcano"])).exits(0);
    assert_mentions(&gang, &["by what is modelled", "part of a gang"]);
}

#[test]
fn a_pool_at_zero_names_the_node_pool_that_can_supply_a_node() {
    let node_pools = [
        node_pool("general", &family("m7i")),
        node_pool("l4 gpu=true gpu=true:NoSchedule", &family("g6")),
    ];
    let dir = dir(&["worker"], &node_pools);
    let shown = explain(&dir, WITH_POLICY, &pod(&[ONE_GPU])).exits(1);
    assert_mentions(
        &shown,
        &["Pool \"gpu\" has no nodes.", "NodePool l4 has no nodes, and can supply one."],
    );
    let shown =
        explain(&dir, WITH_POLICY, &pod(&[ONE_GPU, "nodeSelector: {nvidia.com/gpu.product: L4}"]))
            .exits(1);
    assert_mentions(
        &shown,
        &["No NodePool can supply a node for it:", "l4 cannot meet nvidia.com/gpu.product"],
    );
}

#[test]
fn a_daemon_set_whose_template_fits_no_node_gets_no_pods() {
    let policy = "pools: [{name: dmz, nodes: {matchLabels: {zone: dmz}}, taints: ['zone=dmz:NoSchedule'], route: [{namespaces: [vip]}]}]";
    let daemon_set = app("DaemonSet vip/vip", &["nodeSelector: {zone: dmz}"]);
    let dir = WorkDir::with_policy(policy).with_snapshot(&[
        host("dmz-1 zone=dmz zone=dmz:NoSchedule"),
        host("worker"),
        daemon_set,
    ]);
    let shown = dir.run(&format!("{EXPLAIN} {WITH_POLICY} -n vip daemonset vip")).exits(1);
    assert_mentions(&shown, &["It gets no pods", "Add the toleration {key: zone"]);
    let audit = dir.run("audit --policy policy.yaml --snapshot cluster.json -o json").report();
    assert_eq!(column(&audit["findings"], "/kind"), ["no-pods"]);
}

#[test]
fn a_daemon_set_leads_with_the_nodes_where_its_pod_is_stuck() {
    let skipped: Vec<_> =
        (0..8).map(|team| format!("team-{team} team={team}:NoSchedule")).collect();
    let nodes: Vec<_> =
        skipped.iter().map(String::as_str).chain(["big", "tiny +memory=1Gi"]).collect();
    let hungry = "containers: [{name: main, image: app, resources: {requests: {memory: 2Gi}}}]";
    let shown = explain(&dir(&nodes, &[]), "", &workload("DaemonSet", &pod(&[hungry]))).exits(1);
    assert_mentions(
        &shown,
        &[
            "stuck on 1 of 2 nodes:\n  1 node: not enough memory",
            "tiny (1Gi free)",
            "at most 1Gi",
            "NotIn, values: [tiny]",
        ],
    );
    assert!(!shown.contains("team"), "{shown}");
}

#[test]
fn a_toleration_with_the_right_key_and_the_wrong_value_or_effect_is_pointed_out() {
    let dir = dir(&["db-1 db=true:NoSchedule"], &[]);
    for (toleration, fault) in [
        ("{key: db, effect: NoSchedule}", "wrong value"),
        ("{key: db, value: 'true', effect: NoExecute}", "wrong effect"),
    ] {
        let shown = explain(&dir, "", &pod(&[&format!("tolerations: [{toleration}]")])).exits(1);
        assert_mentions(
            &shown,
            &[
                "Correct its toleration to {key: db, operator: Equal, value: \"true\", effect: NoSchedule}",
                fault,
            ],
        );
    }
}

#[test]
fn the_deciding_reason_is_never_folded_into_more_nodes() {
    let crowd: Vec<_> = (0..20)
        .map(|node| format!("n{node} team={}:NoSchedule +nvidia.com/gpu=1", node / 2))
        .collect();
    for (own, reason) in [
        ("own +nvidia.com/gpu=1 +pods=0", "no room for another pod"),
        ("own", "not enough nvidia.com/gpu"),
    ] {
        let nodes: Vec<_> = crowd.iter().map(String::as_str).chain([own]).collect();
        assert_mentions(
            &explain(&dir(&nodes, &[]), "", &pod(&[ONE_GPU])).exits(1),
            &[reason, "more nodes"],
        );
    }
}

#[test]
fn a_suspended_job_is_said_to_be() {
    let mut job = workload("Job", &pod(&[]));
    job["spec"]["suspend"] = true.into();
    assert_mentions(
        &dir(&["worker"], &[job]).run(&format!("{EXPLAIN} job job")).stdout,
        &["It is suspended"],
    );
}

#[test]
fn pods_that_never_reach_the_scheduler_do_not_fit() {
    let mut refused = workload("Deployment", &pod(&[]));
    refused["status"] = json!({"conditions": [{"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: compute"}]});
    let waiting = running(
        "default/waiting",
        &["resourceClaims: [{name: gpu, resourceClaimTemplateName: gone}]"],
    );
    let dir = dir(&["worker"], &[refused, waiting]);
    assert_mentions(
        &dir.run(&format!("{EXPLAIN} deploy/deployment")).exits(1),
        &["refuses its pods: exceeded quota: compute"],
    );
    assert_mentions(
        &dir.run(&format!("{EXPLAIN} pod/waiting")).exits(1),
        &["It needs ResourceClaimTemplate \"gone\""],
    );
}

#[test]
fn the_selector_that_a_namespace_adds_counts_and_is_not_the_authors_to_remove() {
    let dir = dir(&["worker team=b"], &[annotated("default", &[(NODE_SELECTOR, "team=a")])]);
    let shown = explain(&dir, "", &pod(&[])).exits(1);
    assert!(shown.contains("annotation adds team=a") && !shown.contains("Remove"), "{shown}");
    assert_mentions(
        &explain(&dir, "", &pod(&["nodeSelector: {team: b}"])).exits(1),
        &["refuses its pods: its nodeSelector has team=b"],
    );
}
