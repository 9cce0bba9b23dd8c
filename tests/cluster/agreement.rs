//! `check` says what kubectl and the API server then do.

use std::process::Command;

use poolguard::snapshot::files::{self, ManifestEntry};
use serde_json::{Value, json};

use super::{NODES, cluster_with_poolguard};
use crate::commands::QUIRKS;
use crate::support::api::Api;
use crate::support::claims::{ClaimVersion, with_claims};
use crate::support::command::{WorkDir, column, within};
use crate::support::local_cluster::CommandOutput;
use crate::support::objects::*;
use crate::support::{assert_mentions, until, yaml};

fn fixtures() -> Vec<Value> {
    let shapes: [&[&str]; 12] = [
        &[],
        &[ONE_GPU],
        &[ONE_GPU, &require("{key: zone, operator: In, values: [a]}")],
        &[ONE_GPU, "nodeSelector: {gpu: 'false'}"],
        &[TOLERATE_ALL],
        &[&tolerate(CONTROL_PLANE), &exclude(CONTROL_PLANE)],
        &[&tolerate("ledger")],
        &[&tolerate("warn")],
        &["nodeName: cp"],
        &["runtimeClassName: anywhere"],
        &["resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]"],
        &["serviceAccountName: node-exporter", &tolerate("spot")],
    ];
    let forms = |pod: Value| {
        [workload("Deployment", &pod), workload("DaemonSet", &pod), workload("CronJob", &pod), pod]
    };
    shapes.into_iter().map(pod).flat_map(forms).collect()
}

/// ExtendedResourceToleration is optional, so `check` leaves out what it adds.
fn placement(pod: &Value) -> (Vec<&Value>, &Value) {
    let tolerations = pod["spec"]["tolerations"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|toleration| toleration["key"] != "nvidia.com/gpu");
    (tolerations.collect(), &pod["spec"]["affinity"])
}

#[test]
#[ignore = "needs a control plane; use tests/run"]
fn check_and_the_api_server_agree() {
    let policy = include_str!("policy.yaml");
    let (cluster, _server) = cluster_with_poolguard(policy, &NODES);
    let class = yaml(
        "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: anywhere}, handler: runc, scheduling: {tolerations: [{operator: Exists}]}}",
    );
    // A release with no claims drops them from pods, which `check` cannot know.
    let template =
        ClaimVersion::of(&cluster).map(|version| version.template("gpu", &["gpu.nvidia.com"]));
    let mut fixtures = fixtures();
    fixtures.retain(|object| template.is_some() || !object.to_string().contains("resourceClaims"));
    cluster.admin().create(&class).ok();
    let tenants = [
        ("shop", json!({})),
        ("bank", json!({"team": "payments"})),
        ("batch-1", json!({})),
        ("monitoring", json!({})),
        ("kube-flannel", json!({})),
    ]
    .map(|(name, labels)| cluster.tenant(name, labels));
    for tenant in &tenants {
        if let Some(template) = &template {
            tenant.as_admin().create(template).ok();
        }
        tenant.run("create serviceaccount node-exporter").ok();
    }
    let (unjudged, api) = (&tenants[4], Api::of(&cluster, "tenant"));
    until("the RuntimeClass", || unjudged.dry_run(&pod(&["runtimeClassName: anywhere"])).succeeded);
    let resources = with_claims(&cluster, "nodes,namespaces,runtimeclasses");
    let dir = WorkDir::new()
        .with("policy.yaml", policy)
        .with("cluster.yaml", cluster.admin().run(&format!("get {resources} -A -o yaml")).ok());

    let (mut denied, mut patched) = (0, 0);
    for (tenant, object) in itertools::iproduct!(&tenants[..4], fixtures) {
        let object = within(&tenant.namespace, object);
        let checked = dir
            .feed("check --policy policy.yaml --snapshot cluster.yaml -o json -", &object)
            .report()["workloads"][0]
            .take();
        let real = api.dry_run(&object);
        let objections = checked["objections"].as_array().unwrap();
        let with_severity = |severity: &str| {
            json!(Vec::from_iter(
                objections.iter().filter(|objection| objection["severity"] == severity)
            ))
        };
        if let Some(error) = real.error() {
            assert_eq!(checked["verdict"], "denied", "{object}: {error}");
            // ExtendedResourceToleration's toleration shifts no index of the author's.
            assert_mentions(error, &column(&with_severity("deny"), "/problem"));
            denied += 1;
            continue;
        }
        assert_eq!(
            (&checked["verdict"], with_severity("warn") == json!([])),
            (&json!("allowed"), real.warnings.is_empty()),
            "{object}: {checked}"
        );
        if object["kind"] == "Pod" {
            let mut predicted = api.dry_run(&within(&unjudged.namespace, object)).body;
            json_patch::patch(
                &mut predicted,
                &serde_json::from_value::<json_patch::Patch>(checked["patch"].clone()).unwrap(),
            )
            .unwrap();
            assert_eq!(placement(&predicted), placement(&real.body));
            patched += usize::from(checked["patch"] != json!([]));
        }
    }
    assert!(denied > 40 && patched > 15, "{denied} denied, {patched} patched");
}

#[test]
#[ignore = "needs kubectl; use tests/run"]
fn yaml_means_what_it_means_to_kubectl() {
    let mut kubectl = Command::new("kubectl");
    let read_by_kubectl = CommandOutput::of(
        kubectl.args(["patch", "--local", "--type=json", "-p=[]", "-o=json", "-f=-"]),
        QUIRKS,
    )
    .json();
    let mut read_by_poolguard = Vec::new();
    let mut keep = |_, entry: ManifestEntry<'_>| {
        let ManifestEntry::Object(object) = entry else { panic!("not read as a Job") };
        read_by_poolguard.push(serde_json::from_str::<Value>(object.json).unwrap());
    };
    files::read(QUIRKS.as_bytes(), &mut keep).unwrap();
    assert_eq!(read_by_poolguard, [read_by_kubectl]);
}
