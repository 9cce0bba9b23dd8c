//! Time added to a pod's CREATE by a real API server. Each contender has a namespace of its own,
//! and requests to them are interleaved.

use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::inputs::{self, GPU, PLAIN};
use crate::install::{GUARDED, install_poolguard, namespace_selector};
use crate::process::{Peer, WebhookKind};
use crate::support::api::Api;
use crate::support::command::within;
use crate::support::local_cluster::LocalCluster;
use crate::support::objects::TOLERATE_ALL;
use crate::support::process::Server;
use crate::support::{objects, until};
use crate::{median, print_table_header};

const REQUESTS: usize = 2_000;
const CONTENDERS: [&str; 4] = ["nothing", GUARDED, "cel", "opa"];
const CEL_FLAGS: [&str; 2] = [
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
];

pub fn run() {
    let cluster = LocalCluster::with(&CEL_FLAGS, "");
    (0..10).for_each(|n| drop(cluster.admin().create(&inputs::node(n)).ok()));
    CONTENDERS.iter().for_each(|name| drop(cluster.tenant(name, json!({}))));
    let _poolguard = install_poolguard(&cluster);
    let certificate_source = Server::start(None, &[]);
    let _opa = [WebhookKind::Mutating, WebhookKind::Validating]
        .map(|kind| register_opa(&cluster, &certificate_source, kind));
    for mut object in
        serde_saphyr::from_multiple::<Value>(include_str!("../peers/cel.yaml")).unwrap()
    {
        if object["kind"].as_str().unwrap().ends_with("Binding") {
            object["spec"]["matchResources"] =
                json!({"namespaceSelector": namespace_selector("cel")});
        }
        cluster.admin().create(&object).ok();
    }

    let (api, mut rng) = (Api::of(&cluster, "admin"), fastrand::Rng::with_seed(1));
    for name in &CONTENDERS[1..] {
        until(name, || {
            let is_routed = api.dry_run(&within(name, inputs::pod_in(GPU))).body["spec"]["affinity"]["nodeAffinity"].is_object();
            is_routed && api.dry_run(&within(name, objects::pod(&[TOLERATE_ALL]))).error().is_some()
        });
    }
    print_table_header(&[
        "Pod",
        "With no admission, ms",
        "poolguard adds",
        "CEL adds",
        "OPA adds",
        "To CEL",
    ]);
    for (name, review) in [("Plain", PLAIN), ("GPU", GPU)] {
        let pods = CONTENDERS.map(|namespace| within(namespace, inputs::pod_in(review)));
        let (mut times, mut order) = (CONTENDERS.map(|_| Vec::new()), [0, 1, 2, 3]);
        for _ in 0..REQUESTS {
            rng.shuffle(&mut order);
            for index in order {
                let start = Instant::now();
                let answer = api.dry_run(&pods[index]);
                times[index].push(start.elapsed().as_secs_f64() * 1e3);
                assert_eq!(answer.error(), None);
            }
        }
        let [baseline, poolguard, cel, opa] = times.map(median);
        println!(
            "| {name} | {baseline:.2} | {:.2} | {:.2} | {:.2} | {:.2} |",
            poolguard - baseline,
            cel - baseline,
            opa - baseline,
            (poolguard - baseline) / (cel - baseline)
        );
    }
}

fn register_opa(cluster: &LocalCluster, certificate_source: &Server, kind: WebhookKind) -> Peer {
    let peer = Peer::opa(certificate_source.folder.path(), kind);
    let ca_bundle = BASE64_STANDARD
        .encode(std::fs::read(certificate_source.certificate_file("ca.crt")).unwrap());
    let webhook = json!({
        "name": "opa.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "namespaceSelector": namespace_selector("opa"),
        "clientConfig": {"url": format!("https://{}/", peer.address), "caBundle": ca_bundle},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    });
    let kind = match kind {
        WebhookKind::Mutating => "MutatingWebhookConfiguration",
        WebhookKind::Validating => "ValidatingWebhookConfiguration",
    };
    cluster.admin().create(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "opa"}, "webhooks": [webhook]})).ok();
    peer
}
