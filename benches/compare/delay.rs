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
    let poolguard = install_poolguard(&cluster);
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

    let api = Api::of(&cluster, "admin");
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
        let [baseline, poolguard, cel, opa] = medians(&api, CONTENDERS, review);
        println!(
            "| {name} | {baseline:.2} | {:.2} | {:.2} | {:.2} | {:.2} |",
            poolguard - baseline,
            cel - baseline,
            opa - baseline,
            (poolguard - baseline) / (cel - baseline)
        );
    }
    println!();
    by_policy(&cluster, &api, &poolguard);
}

/// What poolguard adds under larger policies, none of whose further pools takes the pod.
fn by_policy(cluster: &LocalCluster, api: &Api, poolguard: &Server) {
    let of_500 = |route: &str| {
        let pool = |n: usize| {
            let route = route.replace('N', &n.to_string());
            format!(
                "- {{name: p{n}, nodes: {{matchLabels: {{pool: p{n}}}}}, taints: ['pool=p{n}:NoSchedule'], route: [{{{route}}}]}}\n"
            )
        };
        (2..500).map(pool).collect::<String>()
    };
    print_table_header(&["Policy", "Plain, ms", "GPU, ms", "Plain, to 2 pools", "GPU, to 2 pools"]);
    let mut under_two = None;
    for (name, more_pools) in [
        ("2 pools", String::new()),
        ("500, by namespace", of_500("namespaces: [own-N]")),
        ("500, by a glob of namespaces", of_500("namespaces: ['own-N-*']")),
        ("500, by a namespace's label", of_500("namespaceSelector: {matchLabels: {owner: oN}}")),
        ("500, by a pod's label", of_500("namespaces: ['*'], podSelector: {matchLabels: {pool: pN}}")),
        ("500, by resource", of_500("resources: [example.com/device-N]")),
        ("500, by service account", of_500("namespaces: ['*'], serviceAccounts: [robot-N]")),
        ("500, by device class", of_500("deviceClasses: [class-N.example.com]")),
        ("A pool for each team", "- {name: own, perNamespaceLabel: owner, nodes: {matchLabels: {owner: $(value)}}, taints: ['owner=$(value):NoSchedule']}".into()),
        ("A default pool", "- {name: rest, nodes: {matchLabels: {pool: rest}}, default: true}".into()),
    ] {
        let change = json!({"data": {"policy.yaml": inputs::policy(2) + &more_pools}});
        let config_map = api.must("PATCH", "/api/v1/namespaces/poolguard/configmaps/poolguard", &change);
        let revision = &config_map["metadata"]["resourceVersion"];
        until(name, || {
            let configuration = cluster.admin().get("validatingwebhookconfiguration poolguard");
            configuration["metadata"]["annotations"]["poolguard.dev/policy-revision"] == *revision
        });
        assert_eq!(poolguard.metric("policy_valid"), 1.0);
        let added @ [plain, gpu] = [PLAIN, GPU].map(|review| {
            let [baseline, guarded] = medians(api, [CONTENDERS[0], GUARDED], review);
            guarded - baseline
        });
        let [plain_under_two, gpu_under_two] = *under_two.get_or_insert(added);
        println!("| {name} | {plain:.2} | {gpu:.2} | {:.2} | {:.2} |", plain / plain_under_two, gpu / gpu_under_two);
    }
}

/// The time that the review's pod takes in each namespace, in milliseconds.
fn medians<const COUNT: usize>(api: &Api, namespaces: [&str; COUNT], review: &str) -> [f64; COUNT] {
    let mut contenders =
        namespaces.map(|namespace| (within(namespace, inputs::pod_in(review)), Vec::new()));
    let (mut order, mut rng) = (Vec::from_iter(&mut contenders), fastrand::Rng::with_seed(1));
    for _ in 0..REQUESTS {
        rng.shuffle(&mut order);
        for (pod, times) in &mut order {
            let start = Instant::now();
            let answer = api.dry_run(pod);
            times.push(start.elapsed().as_secs_f64() * 1e3);
            assert_eq!(answer.error(), None);
        }
    }
    contenders.map(|(_, times)| median(times))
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
