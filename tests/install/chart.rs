//! The Helm chart: what it renders, and installing, upgrading and removing it.

use std::fs;
use std::process::Command;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use poolguard::server::tls::CertBundle;
use serde_json::{Value, json};

use super::certificates::HOST;
use super::{Installation, POOLS};
use crate::support::local_cluster::CommandOutput;
use crate::support::objects::*;
use crate::support::{assert_mentions, policy_text, until, yaml};

const EVERY_OPTION: &str = "--set certManager.enabled=true,serviceMonitor.enabled=true,networkPolicy.enabled=true,ipv6=true,clientCA=pem \
                            --set tolerations[0].operator=Exists,imagePullSecrets[0].name=a,networkPolicy.webhookFrom[0].ipBlock.cidr=10.0.0.0/8";

pub fn helm(arguments: &str, input: &str) -> CommandOutput {
    CommandOutput::of(Command::new("helm").args(arguments.split_whitespace()), input)
}

/// The rendered objects, less those that need an operator's custom resources.
fn built_in_kinds(arguments: &str) -> Value {
    let text =
        helm(&format!("template poolguard manifests/chart --namespace default {arguments}"), "")
            .ok();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
    let is_custom = |object: &Value| {
        ["cert-manager.io/v1", "monitoring.coreos.com/v1"]
            .contains(&object["apiVersion"].as_str().unwrap())
    };
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects.into_iter().filter(|object| !is_custom(object)))})
}

#[test]
fn the_chart_has_the_binarys_version_and_its_built_in_policy() {
    assert_eq!(
        yaml(include_str!("../../manifests/chart/Chart.yaml"))["appVersion"],
        env!("CARGO_PKG_VERSION")
    );
    assert_eq!(
        include_str!("../../manifests/chart/built-in.yaml"),
        include_str!("../../src/policy/built-in.yaml")
    );
}

#[test]
#[ignore = "needs helm and kubectl"]
fn install_yaml_is_what_the_chart_renders() {
    let rendered = CommandOutput::of(&mut Command::new("manifests/render"), "").ok();
    assert!(
        rendered == include_str!("../../manifests/install.yaml"),
        "run: manifests/render >manifests/install.yaml"
    );
    assert_mentions(
        &CommandOutput::of(Command::new("kubectl").args(["kustomize", "manifests"]), "").ok(),
        &["kind: Deployment"],
    );
}

#[test]
#[ignore = "needs helm"]
fn the_chart_refuses_a_misspelt_value_and_keeps_a_policy_as_text() {
    assert_mentions(
        &helm("template manifests/chart --set replicaCount=3", "").stderr,
        &["replicaCount"],
    );
    let awkward = "\u{feff}---\r\n# {{ .Values }} \"a\"\r\n  kind: x\n\n---\n";
    let rendered = helm(
        "template manifests/chart --show-only templates/policy.yaml --set-file policy=/dev/stdin",
        awkward,
    )
    .ok();
    assert_eq!(yaml(&rendered)["data"]["policy.yaml"], awkward);
}

#[test]
#[ignore = "needs a control plane"]
fn helm_installs_upgrades_and_uninstalls_without_disturbing_the_server() {
    let install = Installation::prepare();
    let cluster_flags = format!(
        "--namespace poolguard --kubeconfig {} --kube-context admin",
        install.cluster.kubeconfig.display()
    );
    let deploy = |policy: &str| {
        let values = format!(
            "--set port={},commonLabels.team=a,commonAnnotations.owner=a --set-file policy=/dev/stdin",
            install.service.port
        );
        helm(
            &format!(
                "upgrade --install poolguard manifests/chart --create-namespace {values} {cluster_flags}"
            ),
            &policy_text(policy),
        )
    };
    deploy(POOLS).ok();
    install.connect_service();
    let replicas = install.start(1);
    let secret = || install.admin().get("secret poolguard-tls")["data"].take();
    let (configurations, certificate) = (install.configurations(), secret());

    deploy(POOLS).ok();
    let entries = |configurations: &[Value]| {
        configurations
            .iter()
            .map(|configuration| configuration["webhooks"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (entries(&install.configurations()), secret()),
        (entries(&configurations), certificate)
    );
    deploy("poolz: []").denied(&["unknown field `poolz`"]);
    deploy(&format!("mode: Warn{POOLS}")).ok();
    until("the upgrade", || install.cluster.admin().dry_run(&pod(&[TOLERATE_ALL])).succeeded);

    helm(&format!("uninstall poolguard {cluster_flags}"), "").ok();
    drop(replicas);
    until("the uninstall", || install.cluster.admin().dry_run(&pod(&[ONE_GPU])).succeeded);
    let left = "get mutatingwebhookconfigurations,validatingwebhookconfigurations,secrets -o name";
    assert_eq!(install.admin().run(left).ok(), "");
}

#[test]
#[ignore = "needs a control plane"]
fn with_cert_manager_the_rules_wait_for_the_injected_ca() {
    let install = Installation::prepare();
    let admin = install.cluster.admin();
    let port = format!("--set port={}", install.service.port);
    assert_eq!(
        admin.feed("apply -f -", built_in_kinds(&format!("{port} {EVERY_OPTION}"))).stderr,
        ""
    );
    admin
        .feed("apply -f -", built_in_kinds(&format!("{port} --set certManager.enabled=true")))
        .ok();
    install.connect_service();
    install.set_policy(POOLS).ok();

    // What cert-manager would mount and inject.
    let issued = CertBundle::default().renewed(HOST, SystemTime::now(), false).unwrap();
    let [certificate, key] =
        [("tls.crt", &issued.server.certificate), ("tls.key", &issued.server.key)].map(
            |(name, pem)| {
                let path = install.cluster.kubeconfig.with_file_name(name);
                fs::write(&path, pem).unwrap();
                path.display().to_string()
            },
        );
    let replicas = install.launch(1, &["--tls-cert", &certificate, "--tls-key", &key]);
    install.await_policy();
    assert_mentions(&replicas[0].probe("/readyz").1, &["waiting for the webhook configurations"]);
    admin.dry_run(&pod(&[TOLERATE_ALL])).ok();

    for mut configuration in install.configurations() {
        for entry in configuration["webhooks"].as_array_mut().unwrap() {
            entry["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(&issued.ca_bundle).into();
        }
        admin.feed("replace -f -", configuration).ok();
    }
    install.serve_from(&replicas);
    assert_eq!(
        install.cluster.tenant("pay", json!({"team": "payments"})).schedule(&pod(&[])),
        "payments-1"
    );
}

#[test]
#[ignore = "needs helm"]
fn a_tenants_namespace_does_not_become_exempt_by_being_the_current_one() {
    let exempts = |arguments: &str, namespace: &str| {
        let manifests = helm(&format!("template poolguard manifests/chart {arguments}"), "").ok();
        assert_mentions(&manifests, &[&format!("values: [kube-system, \"{namespace}\"]")]);
    };
    exempts("--namespace shop", "poolguard");
    exempts("--namespace poolguard-system", "poolguard-system");
    exempts("--namespace ops --set namespace=ops", "ops");
}
