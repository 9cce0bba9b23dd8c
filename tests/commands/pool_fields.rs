//! `perNamespaceLabel`, `default` and `runtimeClassName` where they meet other pools.

use serde_json::{Value, json};

use crate::support::assert_mentions;
use crate::support::command::{WorkDir, host, namespace, within};
use crate::support::objects::{pod, tolerate};

const GENERAL: &str = "{name: general, nodes: {matchLabels: {pool: general}}, default: true";
const SPOT: &str = "{name: spot, nodes: {matchLabels: {pool: spot}}, taints: ['spot:NoSchedule']";

fn class_for(pool: &str) -> Value {
    json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "special"}, "scheduling": {"nodeSelector": {"pool": pool}}})
}

fn checked(pools: &str, class: Value, pod: Value) -> Value {
    let nodes = ["general-1 pool=general", "spot-1 pool=spot spot:NoSchedule"].map(host);
    let dir = WorkDir::with_policy(&format!("pools: [{pools}]"))
        .with_snapshot(&[&nodes[..], &[class, namespace("ci", json!({}))]].concat());
    dir.feed("check --policy policy.yaml --snapshot cluster.json -o json -", within("ci", pod))
        .json()["workloads"][0]
        .take()
}

#[test]
fn a_pool_for_each_value_must_leave_out_the_values_of_other_pools() {
    let teams = |more: &str| {
        format!(
            "{{name: team, perNamespaceLabel: team, nodes: {{matchLabels: {{pool: $(value)}}{more}}}, taints: ['team=$(value):NoSchedule']}}, {GENERAL}}}, {SPOT}}}"
        )
    };
    let advice =
        "matchExpressions: [{key: pool, operator: NotIn, values: [\"general\", \"spot\"]}]";
    let refusal =
        WorkDir::with_policy(&format!("pools: [{}]", teams(""))).run("check --policy policy.yaml");
    assert_mentions(&refusal.exits(1), &["would also reserve the nodes of other pools", advice]);

    let mended = teams(&format!(", {advice}"));
    assert_eq!(
        checked(&mended, class_for("general"), pod(&["nodeName: general-1"]))["verdict"],
        "allowed"
    );
    let dir = WorkDir::with_policy(&format!("pools: [{mended}]")).with_snapshot(
        &[
            "general-1 pool=general",
            "spot-1 pool=spot spot:NoSchedule",
            "a-1 pool=a team=a:NoSchedule",
        ]
        .map(host),
    );
    let report = dir.run("audit --policy policy.yaml --snapshot cluster.json -o json").json();
    assert_eq!(report["findings"], json!([]));
}

#[test]
fn a_pod_is_not_said_to_be_routed_where_its_class_keeps_it_from() {
    let pools = format!(
        "{SPOT}, placement: Preferred, runtimeClassName: special, route: [{{namespaces: [ci]}}]}}, {GENERAL}}}"
    );
    assert_eq!(checked(&pools, class_for("spot"), pod(&[]))["routed"], json!(["spot"]));
}

#[test]
fn a_pod_that_chooses_another_pool_does_not_get_the_default_pools_class() {
    let pools =
        format!("{SPOT}, allow: [{{namespaces: [ci]}}]}}, {GENERAL}, runtimeClassName: special}}");
    let result = checked(
        &pools,
        class_for("general"),
        pod(&[&tolerate("spot"), "nodeSelector: {pool: spot}"]),
    );
    assert_eq!([&result["verdict"], &result["patch"]], [&json!("allowed"), &json!([])], "{result}");
}
