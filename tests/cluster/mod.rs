//! The binary behind a real kube-apiserver, with the real scheduler and controllers.
//!
//! Most tests share one cluster and one policy, each as a tenant of its own namespace.

mod agreement;
mod control_plane;
mod dedicated;
mod gpu;
mod listing;
mod modes;
mod watches;
mod workloads;

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::eventually;
use crate::support::local_cluster::{Kubectl, LocalCluster};
use crate::support::objects::{CONTROL_PLANE, PREFERRED, pod, tolerate};
use crate::support::process::Server;

const NODES: [&str; 11] = [
    "cp node-role.kubernetes.io/control-plane node-role.kubernetes.io/control-plane:NoSchedule",
    "worker zone=a",
    "gpu-a gpu=true zone=a nvidia.com/gpu=present:NoSchedule",
    "gpu-b gpu=true zone=b nvidia.com/gpu=present:NoSchedule",
    "payments team=payments dedicated=payments:NoExecute",
    "payments-gpu team=payments gpu=true zone=c dedicated=payments:NoExecute nvidia.com/gpu=present:NoSchedule",
    "ledger ledger=true zone=d ledger:NoSchedule",
    "spot spot=true spot=true:NoSchedule",
    "spot-gpu spot=true gpu=true zone=e spot=true:NoSchedule nvidia.com/gpu=present:NoSchedule",
    "warned trial=warn warn:NoSchedule",
    "audited trial=audit audit:NoSchedule",
];

static SHARED: LazyLock<(LocalCluster, Server)> =
    LazyLock::new(|| cluster_with_poolguard(include_str!("policy.yaml"), &NODES));

fn tenant(namespace: &str) -> Kubectl<'static> {
    SHARED.0.tenant(namespace, json!({}))
}

fn payments_tenant(namespace: &str) -> Kubectl<'static> {
    SHARED.0.tenant(namespace, json!({"team": "payments"}))
}

/// Preferred affinity for one node, so that a pod which ends up elsewhere was kept from it.
fn prefer_node(node: &str) -> String {
    let term = format!("{{matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]}}");
    format!("affinity: {{nodeAffinity: {{{PREFERRED}: [{{weight: 100, preference: {term}}}]}}}}")
}

/// Webhook configurations that send every pod to a server with a development certificate.
pub fn local_webhooks(server: &Server) -> String {
    let ca_bundle =
        BASE64_STANDARD.encode(std::fs::read(server.certificate_file("ca.crt")).unwrap());
    include_str!("../../examples/local-webhooks.yaml")
        .replace("127.0.0.1:8443", &server.address)
        .replace("CA_BUNDLE", &ca_bundle)
}

/// A cluster with poolguard registered as the manual describes.
fn cluster_with_poolguard(policy: &str, nodes: &[&str]) -> (LocalCluster, Server) {
    let cluster = LocalCluster::start();
    cluster.add_nodes(nodes);
    let server =
        Server::start(Some(policy), &["--kubeconfig", cluster.kubeconfig.to_str().unwrap()]);
    server.wait_until_ready();
    cluster.admin().feed("create -f -", local_webhooks(&server)).ok();
    eventually("the webhooks", || {
        cluster
            .admin()
            .dry_run(&pod(&[&tolerate(CONTROL_PLANE)]))
            .stderr
            .contains("denied")
            .then_some(())
    });
    (cluster, server)
}
