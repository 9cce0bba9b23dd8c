use serde_json::{Value, json};

use super::GPU_POLICY;
use crate::support::command::{WorkDir, column, host, list, namespace, within};
use crate::support::objects::*;
use crate::support::{assert_mentions, policy_text, yaml};

const NAMESPACE_SELECTOR_POLICY: &str = "
pools:
- name: payments
  nodes: {matchLabels: {team: payments}}
  taints: ['dedicated:NoExecute']
  route: [{namespaceSelector: {matchLabels: {team: payments}}}]";

fn first_workload(dir: &WorkDir, flags: &str, objects: &[Value]) -> Value {
    dir.feed(&format!("check --policy policy.yaml -o json {flags} -"), list(objects)).report()["workloads"][0].take()
}

#[test]
fn a_routed_workload_is_shown_with_its_file_line_and_diff() {
    let manifest = format!("# A trainer\n---\n{}\n", workload("Deployment", &pod(&[ONE_GPU])));
    let shown = WorkDir::with_policy(GPU_POLICY)
        .with("app.yaml", manifest)
        .run("check --policy policy.yaml app.yaml")
        .exits(0);
    assert_eq!(
        shown,
        r#"app.yaml:3: Deployment default/deployment: allowed, routed to gpu
    spec:
  +   affinity:
  +     nodeAffinity:
  +       requiredDuringSchedulingIgnoredDuringExecution:
  +         nodeSelectorTerms:
  +         - matchExpressions:
  +           - {key: gpu, operator: In, values: ["true"]}
      tolerations:
  +   - {key: gpu, operator: Equal, value: "true", effect: NoSchedule}

1 object: 1 allowed.
"#
    );
}

#[test]
fn every_workload_kind_is_judged_and_other_kinds_are_counted() {
    let mut objects = WORKLOAD_KINDS.map(|kind| workload(kind, &pod(&[TOLERATE_ALL]))).to_vec();
    objects.push(pod(&[TOLERATE_ALL]));
    objects.push(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}}));
    objects.push(json!({"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "spec": {}}));
    let report: Value =
        serde_json::from_str(&WorkDir::new().feed("check -o json -", list(&objects)).exits(1))
            .unwrap();
    assert_eq!(
        (&report["summary"]["denied"], &report["summary"]["skipped"]),
        (&json!(8), &json!(2))
    );
    for problem in column(&report["workloads"], "/objections/0/problem") {
        assert_mentions(
            problem,
            &["tolerations[0] (any key, Exists) lets this pod onto control-plane nodes"],
        );
    }
}

#[test]
fn a_missing_namespace_leaves_the_verdict_open_and_a_later_one_settles_it() {
    let (dir, app) = (WorkDir::with_policy(NAMESPACE_SELECTOR_POLICY), within("bank", pod(&[])));
    let shown = dir.feed("check --policy policy.yaml -", &app).exits(1);
    assert_mentions(
        &shown,
        &[
            "undecided",
            "depends on namespace \"bank\", which is not among the objects",
            "--snapshot",
        ],
    );

    let bank = namespace("bank", json!({"team": "payments"}));
    assert_eq!(
        first_workload(&dir, "", &[app.clone(), bank.clone()])["routed"],
        json!(["payments"])
    );
    let dir = dir.with_snapshot(&[bank, pod(&[TOLERATE_ALL])]);
    let of_the_app = namespace("bank", json!({"app": "bank"}));
    assert_eq!(
        first_workload(&dir, "--snapshot cluster.json", &[of_the_app, app])["routed"],
        json!(["payments"])
    );
}

#[test]
fn a_certain_denial_outweighs_a_missing_fact() {
    let found = first_workload(
        &WorkDir::with_policy(NAMESPACE_SELECTOR_POLICY),
        "",
        &[pod(&[&tolerate(CONTROL_PLANE)])],
    );
    assert_eq!(found["verdict"], "denied");
    assert_eq!(column(&found["objections"], "/ground"), ["missing-fact", "trespass"]);
}

#[test]
fn nodes_runtime_classes_and_claims_in_the_input_affect_the_verdict() {
    let dir = WorkDir::with_policy(GPU_POLICY);
    let add_on = pod(&[&tolerate("CriticalAddonsOnly")]);
    assert_mentions(&dir.feed("check -", &add_on).exits(0), &["No nodes were given"]);
    let server = host(&format!("k3s {CONTROL_PLANE}=true CriticalAddonsOnly=true:NoExecute"));
    assert_mentions(
        &first_workload(&dir, "", &[add_on, server]).to_string(),
        &["denied", "onto control-plane nodes"],
    );

    let class = yaml(
        "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: any}, scheduling: {tolerations: [{operator: Exists}]}}",
    );
    let sandboxed = pod(&["runtimeClassName: any"]);
    assert_eq!(first_workload(&dir, "", std::slice::from_ref(&sandboxed))["verdict"], "undecided");
    assert_mentions(
        &first_workload(&dir, "", &[sandboxed, class]).to_string(),
        &["denied", "spec.runtimeClassName"],
    );

    let template = yaml(
        "{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: one},
          spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}}}}",
    );
    let claimant = pod(&["resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]"]);
    assert_eq!(first_workload(&dir, "-n ml", &[claimant, template])["routed"], json!(["gpu"]));
}

#[test]
fn the_namespace_the_service_account_and_the_caller_have_their_defaults() {
    let dir = WorkDir::with_policy(
        "controlPlane: {allow: [{namespaces: [ops], serviceAccounts: [default]}, {groups: [sre]}]}",
    );
    let bare = [pod(&[TOLERATE_ALL])];
    assert_eq!(first_workload(&dir, "", &bare)["verdict"], "denied");
    assert_eq!(first_workload(&dir, "-n ops", &bare)["verdict"], "allowed");
    assert_eq!(first_workload(&dir, "-n poolguard", &bare)["exempt"], true);
    assert_eq!(first_workload(&dir, "--as-group sre", &bare)["verdict"], "allowed");
    assert_eq!(
        first_workload(&dir, "--as-group sre", &[workload("Job", &bare[0])])["verdict"],
        "denied"
    );
}

#[test]
fn a_warning_is_shown_and_passes() {
    let shown = WorkDir::with_policy("mode: Warn")
        .feed("check --policy policy.yaml -", pod(&[TOLERATE_ALL]))
        .exits(0);
    assert_mentions(&shown, &["allowed", "warning: Would be denied: spec.tolerations[0]"]);
}

#[test]
fn folders_are_read_in_order_without_hidden_or_foreign_files() {
    let app = pod(&[]).to_string();
    let dir = WorkDir::new()
        .with("k8s/b.yml", &app)
        .with("k8s/a/one.JSON", &app)
        .with("k8s/.git/x.yaml", "{")
        .with("k8s/README.md", "{");
    let report = dir.run("check -o json k8s").json();
    assert_eq!(column(&report["workloads"], "/file"), ["k8s/a/one.JSON", "k8s/b.yml"]);
}

#[test]
fn sarif_gives_each_finding_a_location() {
    let manifest = format!("---\n{}\n---\nkind: [\n", pod(&[TOLERATE_ALL]));
    let log =
        WorkDir::new().with("my app.yaml", manifest).run("check -o sarif 'my app.yaml'").report();
    let results = &log["runs"][0]["results"];
    assert_eq!(
        (&log["version"], column(results, "/ruleId")),
        (&json!("2.1.0"), vec!["trespass", "broken"])
    );
    let location =
        json!({"artifactLocation": {"uri": "my%20app.yaml"}, "region": {"startLine": 2}});
    assert_eq!(
        (&results[0]["level"], &results[0]["locations"][0]["physicalLocation"]),
        (&json!("error"), &location)
    );
}

#[test]
fn with_no_path_the_policy_is_what_is_checked() {
    let dir = WorkDir::with_policy(GPU_POLICY).with("bad.yaml", policy_text("mode: Strict"));
    assert_mentions(&dir.run("check --policy policy.yaml").exits(0), &["valid"]);
    assert_mentions(
        &dir.run("check --policy bad.yaml").exits(1),
        &["bad.yaml:3: error:", "Strict"],
    );
    dir.feed("check --policy bad.yaml -", pod(&[])).failed(&["bad.yaml:3:", "Strict"]);
}

#[test]
fn having_nothing_to_check_is_not_a_pass() {
    let dir = WorkDir::new().with("empty/notes.txt", "");
    dir.run("check").failed(&["nothing to check"]);
    dir.feed("check -", "# helm failed\n").failed(&["holds no objects"]);
    dir.run("check empty").failed(&["empty holds no .yaml"]);
    dir.run("check gone.yaml").failed(&["cannot read gone.yaml"]);
}

#[test]
fn a_policy_is_told_which_pods_an_outage_would_hold_up() {
    let spot = "pools: [{name: spot, nodes: {matchLabels: {spot: 'y'}}, onTrespass: Fence, route: [{namespaces: [ci]}]";
    for (policy, wanted) in [
        (
            format!("{spot}}}]"),
            &["every pod", "pool \"spot\"", "Giving the pool a taint ends this"][..],
        ),
        (
            format!("{spot}, taints: ['spot:NoSchedule']}}]"),
            &["only some pods", "route may match (spot)", "nodeName"],
        ),
        (format!("mode: Audit\n{spot}}}]"), &["no pod", "only audits"]),
    ] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("policy.yaml"), crate::support::policy_text(&policy))
            .unwrap();
        let output =
            crate::support::command::run_in(folder.path(), "check --policy policy.yaml", "").ok();
        crate::support::assert_mentions(&output, wanted);
    }
}
