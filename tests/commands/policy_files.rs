//! A policy of several files.

use serde_json::json;

use crate::support::command::WorkDir;
use crate::support::objects::{CONTROL_PLANE, ONE_GPU, pod, tolerate};
use crate::support::{assert_mentions, policy_text};

fn gpu_pool(name: &str) -> String {
    policy_text(&format!(
        "pools: [{{name: {name}, nodes: {{matchLabels: {{gpu: {name}}}}}, route: [{{resources: [nvidia.com/gpu]}}]}}]"
    ))
}

#[test]
fn files_are_joined_in_the_order_of_their_names_however_they_are_given() {
    let dir = WorkDir::new()
        .with("policy/z/10-l4.yaml", gpu_pool("l4"))
        .with("policy/20-h100.yml", gpu_pool("h100").replace('\n', "\r\n"))
        .with("policy/30-ops.yaml", policy_text("controlPlane: {allow: [{namespaces: [ops]}]}"))
        .with(
            "policy/40-sre.yaml",
            policy_text("controlPlane: {onTrespass: Deny, allow: [{namespaces: [sre]}]}"),
        )
        .with("policy/kustomization.yaml", "resources: []")
        .with("policy/.hidden.yaml", "broken: [")
        .with("policy/README.md", "text");
    for flags in [
        "--policy policy",
        "--policy policy/20-h100.yml --policy policy/z",
        "--policy policy --policy ./policy/z/10-l4.yaml",
    ] {
        let report = dir.feed(&format!("check {flags} -o json -"), pod(&[ONE_GPU])).json();
        assert_eq!(report["workloads"][0]["routed"], json!(["l4"]), "{flags}");
    }
    for (namespace, code) in [("ops", 0), ("sre", 0), ("shop", 1)] {
        dir.feed(
            &format!("check --policy policy -n {namespace} -"),
            pod(&[&tolerate(CONTROL_PLANE)]),
        )
        .exits(code);
    }
}

#[test]
fn files_are_refused_together_and_an_error_names_its_file() {
    for (first, second, error) in [
        (
            "mode: Warn",
            "mode: Warn",
            "b.yaml:3: error: mode may stand in one file only, and line 3 of ./a.yaml",
        ),
        (
            "controlPlane: {mode: Warn}",
            "controlPlane: {enabled: false}",
            "b.yaml:3: error: controlPlane's enabled, mode and onTrespass",
        ),
        (
            "pools: [{name: x, nodes: {matchLabels: {a: b}}}]",
            "pools: [{name: x, nodes: {matchLabels: {a: c}}}]",
            "merge it with the one on line 3 of ./a.yaml",
        ),
        ("exempt: [Bad]", "", "a.yaml:3: error: \"Bad\" is not a namespace name"),
        ("", "pool: []", "b.yaml:3: error: unknown field"),
    ] {
        let dir =
            WorkDir::new().with("a.yaml", policy_text(first)).with("b.yaml", policy_text(second));
        assert_mentions(&dir.run("check --policy .").exits(1), &[error]);
    }
}

#[test]
fn an_empty_folder_and_files_that_are_too_large_together_are_refused() {
    let dir = WorkDir::new().with("empty/README.md", "");
    dir.run("check --policy empty").failed(&["empty holds no .yaml"]);
    for name in ["a", "b"] {
        dir.write(&format!("large/{name}.yaml"), policy_text(&"# padding\n".repeat(60_000)));
    }
    assert_mentions(
        &dir.run("check --policy large").exits(1),
        &["large/b.yaml:1", "over the limit of 1 MiB"],
    );
}
