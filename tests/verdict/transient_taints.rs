//! Autoscalers' taints reserve nothing, unless the policy lists them.

use crate::support::command::{WorkDir, host};
use crate::support::in_process::InProcessWebhook;
use crate::support::objects::*;

const TRANSIENT: [&str; 6] = [
    "readiness.k8s.io/network=pending",
    "startup-taint.cluster-autoscaler.kubernetes.io/driver=true",
    "status-taint.cluster-autoscaler.kubernetes.io/repair=true",
    "ignore-taint.cluster-autoscaler.kubernetes.io/cni=true",
    "NodeWithImpairedVolumes=true",
    "eks.amazonaws.com/nodegroup=unschedulable",
];
const LASTING: [&str; 2] =
    ["eks.amazonaws.com/nodegroup=batch", "readiness.k8s.io.example.com/a=b"];

fn tolerating(taint: &str) -> String {
    let (key, value) = taint.split_once('=').unwrap();
    format!("tolerations: [{{key: {key}, value: '{value}'}}]")
}

#[test]
fn a_transient_taint_does_not_hide_a_control_plane_node() {
    let create = |taint: &str| {
        let server = format!(
            "server {CONTROL_PLANE}=true CriticalAddonsOnly=true:NoExecute {taint}:NoSchedule"
        );
        InProcessWebhook::new("")
            .with_nodes(&[&server])
            .create("shop", &pod(&[&tolerate("CriticalAddonsOnly")]))
    };
    for taint in TRANSIENT {
        create(taint).denied(&["CriticalAddonsOnly", "control-plane nodes"]);
    }
    for taint in LASTING {
        create(taint).untouched();
    }
}

#[test]
fn tolerating_only_transient_taints_needs_no_list_of_nodes() {
    let mut webhook = InProcessWebhook::new("");
    webhook.store_mut().node_index = None;
    for taint in TRANSIENT {
        webhook.create("shop", &pod(&[&tolerating(taint)])).untouched();
    }
    for tolerations in [tolerating(LASTING[0]), tolerate("eks.amazonaws.com/nodegroup")] {
        webhook.create("shop", &pod(&[&tolerations])).denied(&["the list of nodes"]);
    }
}

#[test]
fn init_drafts_no_pool_for_a_transient_taint() {
    let taints = TRANSIENT.iter().chain(&LASTING).enumerate();
    let nodes = taints
        .map(|(number, taint)| host(&format!("node-{number} group=g{number} {taint}:NoSchedule")));
    let dir = WorkDir::new().with_snapshot(&Vec::from_iter(nodes.chain([host("worker")])));
    let draft = dir.run("init --snapshot cluster.json").ok();
    let drafted = TRANSIENT.into_iter().chain(LASTING).filter(|taint| draft.contains(taint));
    assert_eq!(Vec::from_iter(drafted), LASTING, "{draft}");
}

#[test]
fn a_pool_that_lists_one_keeps_outsiders_off() {
    for taint in TRANSIENT {
        let policy = format!(
            "pools: [{{name: batch, nodes: {{matchLabels: {{pool: batch}}}}, taints: ['{taint}:NoSchedule'], route: [{{namespaces: [batch]}}]}}]"
        );
        let webhook = InProcessWebhook::new(&policy).with_nodes(&[
            &format!("member pool=batch {taint}:NoSchedule"),
            &format!("unlabelled {taint}:NoSchedule"),
        ]);
        let create = |fields: &[&str]| webhook.create("shop", &pod(fields));
        create(&[&tolerating(taint)]).denied(&["batch"]);
        create(&[&tolerating(taint), &exclude("pool")]).denied(&["batch"]);
        create(&["nodeName: member"]).denied(&["batch"]);
        create(&["nodeName: unlabelled"]).denied(&["batch"]);
        // The taint keeps these off, so they need neither a denial nor a fence.
        create(&[&pin("member")]).untouched();
        webhook.create("shop", &workload("DaemonSet", &pod(&[]))).untouched();
    }
}

#[test]
fn a_control_plane_that_lists_one_keeps_outsiders_off() {
    for taint in TRANSIENT {
        let webhook =
            InProcessWebhook::new(&format!("controlPlane: {{taints: ['{taint}:NoSchedule']}}"))
                .with_nodes(&[&format!("server {taint}:NoSchedule")]);
        webhook.create("shop", &pod(&[&tolerating(taint)])).denied(&["control-plane"]);
        webhook.create("shop", &pod(&["nodeName: server"])).denied(&["control-plane"]);
        webhook.create("shop", &pod(&[])).untouched();
    }
}
