//! The chart's values for labels, annotations, affinity and environment.

use serde_json::{Value, json};

use super::chart::helm;
use crate::support::assert_mentions;

const TEMPLATE: &str = "template poolguard manifests/chart --namespace default --values -";

fn render(values: Value) -> Vec<Value> {
    serde_saphyr::from_multiple(&helm(TEMPLATE, &values.to_string()).ok()).unwrap()
}

/// One field of the objects whose kind ends in this way, in the order of their names.
fn field_of_each<'v>(objects: &'v [Value], kind: &str, pointer: &str) -> Vec<&'v Value> {
    let mut found = Vec::from_iter(
        objects.iter().filter(|object| object["kind"].as_str().unwrap().ends_with(kind)),
    );
    found.sort_by_key(|object| object["metadata"]["name"].as_str());
    Vec::from_iter(found.iter().map(|object| object.pointer(pointer).unwrap()))
}

#[test]
#[ignore = "needs helm"]
fn extra_metadata_reaches_every_object_and_leaves_the_charts_own_alone() {
    let note = "a: {{ .b }}\n\"c\"";
    let objects = render(json!({
        "commonLabels": {"team": "007", "tier": "common"},
        "commonAnnotations": {"note": note, "admissions.enforcer/disabled": "false"},
        "podLabels": {"tier": "pod"},
        "podAnnotations": {"scrape": "true"},
        "serviceAccount": {"annotations": {"role": "reader"}},
        "serviceMonitor": {"enabled": true, "labels": {"tier": "monitor"}},
        "certManager": {"enabled": true},
        "networkPolicy": {"enabled": true},
    }));
    let pods = field_of_each(&objects, "Deployment", "/spec/template");
    for metadata in objects.iter().chain(pods.iter().copied()).map(|object| &object["metadata"]) {
        assert!(
            metadata["labels"]["team"] == "007" && metadata["annotations"]["note"] == note,
            "{metadata}"
        );
    }
    for (pod, selector) in
        pods.into_iter().zip(field_of_each(&objects, "Deployment", "/spec/selector/matchLabels"))
    {
        let name = &pod["metadata"]["labels"]["app.kubernetes.io/name"];
        assert_eq!(*selector, json!({"app.kubernetes.io/name": name}));
    }
    for (kind, pointer, expected) in [
        ("Deployment", "/metadata/labels/tier", "common"),
        ("Deployment", "/spec/template/metadata/labels/tier", "pod"),
        ("Deployment", "/spec/template/metadata/annotations/scrape", "true"),
        ("Monitor", "/metadata/labels/tier", "monitor"),
        ("ServiceAccount", "/metadata/annotations/role", "reader"),
        ("WebhookConfiguration", "/metadata/annotations/admissions.enforcer~1disabled", "true"),
        (
            "WebhookConfiguration",
            "/metadata/annotations/cert-manager.io~1inject-ca-from",
            "poolguard/poolguard",
        ),
    ] {
        let count = if kind == "WebhookConfiguration" { 3 } else { 2 };
        assert_eq!(
            field_of_each(&objects, kind, pointer),
            vec![expected; count],
            "{kind} {pointer}"
        );
    }
}

#[test]
#[ignore = "needs helm"]
fn labels_that_select_the_pods_are_refused() {
    for value in ["commonLabels", "podLabels"] {
        for label in ["app.kubernetes.io/name", "pod-template-hash"] {
            let output = helm(TEMPLATE, &json!({value: {label: "mine"}}).to_string());
            assert_mentions(&output.stderr, &[&format!("{value} may not set {label}")]);
        }
    }
}

#[test]
#[ignore = "needs helm"]
fn both_deployments_get_the_affinity_and_the_environment() {
    let (shared, own) = (json!({"nodeAffinity": {}}), json!({"podAffinity": {}}));
    let env = json!([{"name": "RUST_LOG", "value": "debug"}]);
    let objects = render(json!({"affinity": shared, "extraEnv": env}));
    assert_eq!(
        field_of_each(&objects, "Deployment", "/spec/template/spec/containers/0/env"),
        [&env; 2]
    );
    assert_eq!(field_of_each(&objects, "Deployment", "/spec/template/spec/affinity"), [&shared; 2]);
    let objects = render(json!({"affinity": shared, "controller": {"affinity": own}}));
    assert_eq!(
        field_of_each(&objects, "Deployment", "/spec/template/spec/affinity"),
        [&shared, &own]
    );
}

/// `--reuse-values` leaves out the values that the older chart lacked, as `null` does.
#[test]
#[ignore = "needs helm"]
fn the_chart_renders_without_the_values_that_0_1_0_lacked() {
    let objects = render(json!({
        "commonLabels": null, "commonAnnotations": null, "podLabels": null, "affinity": null,
        "extraEnv": null, "serviceAccount": null, "controller": null,
    }));
    let opt_out = "/metadata/annotations/admissions.enforcer~1disabled";
    assert_eq!(field_of_each(&objects, "WebhookConfiguration", opt_out), ["true"; 3]);
    assert_eq!(
        field_of_each(&objects, "Deployment", "/metadata/name"),
        ["poolguard", "poolguard-controller"]
    );
}

#[test]
#[ignore = "needs helm"]
fn the_alerts_and_the_dashboard_read_only_metrics_that_the_manual_lists() {
    let rule = json!({"apiGroups": ["example.com"], "resources": ["trainers"], "verbs": ["list", "watch"]});
    let objects = render(
        json!({"serviceMonitor": {"enabled": true}, "dashboard": {"enabled": true}, "controller": {"extraRules": [rule]}}),
    );
    assert_eq!(
        field_of_each(&objects, "ClusterRole", "/rules")[1].as_array().unwrap().last(),
        Some(&rule)
    );
    let config_map = objects
        .iter()
        .find(|object| object["metadata"]["labels"]["grafana_dashboard"] == "1")
        .unwrap();
    let dashboard: Value =
        serde_json::from_str(config_map["data"]["poolguard.json"].as_str().unwrap()).unwrap();
    let queries = format!("{dashboard} {}", field_of_each(&objects, "PrometheusRule", "/spec")[0]);
    let manual = include_str!("../../docs/monitoring.md");
    let words = queries.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let names = Vec::from_iter(words.filter_map(|word| word.strip_prefix("poolguard_")));
    assert!(names.len() > 25, "{names:?}");
    for name in names {
        assert_mentions(
            manual,
            &[&format!("`{}`", name.trim_end_matches("_count").trim_end_matches("_bucket"))],
        );
    }
}
