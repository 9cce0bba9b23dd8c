//! Which pods a draft routes.

use serde_json::{Value, json};

use super::init::{init, pool};
use crate::support::command::{column, host};
use crate::support::distributions::{DEFAULT_TOLERATIONS, NODE_SELECTOR, annotated, app_on};
use crate::support::objects::{ONE_GPU, tolerate};
use crate::support::{assert_mentions, yaml};

fn cluster(objects: &[Vec<Value>]) -> Vec<Value> {
    let nodes = [
        "worker room=a",
        "other room=b",
        "pay-1 team=pay dedicated=pay:NoSchedule +nvidia.com/gpu=1",
    ];
    [nodes.map(host).to_vec(), objects.concat()].concat()
}

#[test]
fn annotations_become_pools_and_routes() {
    let tolerations = r#"[{"Key": "dedicated", "Operator": "Exists"}]"#;
    let namespaces = vec![
        annotated("bank", &[(NODE_SELECTOR, "team=pay"), (DEFAULT_TOLERATIONS, tolerations)]),
        annotated("library", &[("openshift.io/node-selector", "room=b")]),
        annotated("guest", &[("scheduler.alpha.kubernetes.io/tolerationsWhitelist", tolerations)]),
    ];
    let (_, policy) =
        init(&cluster(&[namespaces, app_on("Deployment guest/web", &[], &["worker"])]), &[]);
    assert_eq!(
        policy["pools"],
        yaml(
            "[{name: pay, nodes: {matchLabels: {team: pay}}, taints: ['dedicated=pay:NoSchedule'],
               route: [{namespaces: [bank]}], allow: [{namespaces: [guest]}]},
              {name: b, nodes: {matchLabels: {room: b}}, route: [{namespaces: [library]}]}]"
        )
    );
}

#[test]
fn an_annotation_that_is_broken_or_not_in_force_routes_nothing() {
    for (selector, cause) in [
        ("room=b", "not in force, since Deployment shop/web runs elsewhere"),
        ("room=\n- (", "cannot be read"),
    ] {
        let objects = [
            vec![annotated("shop", &[(NODE_SELECTOR, selector)])],
            app_on("Deployment shop/web", &[], &["worker"]),
        ];
        let (text, policy) = init(&cluster(&objects), &[]);
        assert!(!policy.to_string().contains("shop"), "{text}");
        assert_mentions(&text, &["Namespace shop is not routed by its annotations", cause]);
    }
}

#[test]
fn a_namespace_is_routed_only_if_all_its_pods_run_on_one_tainted_pool() {
    let api = app_on("Deployment bank/api", &[&tolerate("dedicated")], &["pay-1"]);
    let (_, policy) = init(&cluster(std::slice::from_ref(&api)), &[]);
    assert_eq!(pool(&policy, "pay")["route"], json!([{"namespaces": ["bank"]}]));
    let (_, policy) = init(&cluster(&[api, app_on("Deployment bank/site", &[], &["worker"])]), &[]);
    assert!(!pool(&policy, "pay")["route"].to_string().contains("bank"), "{policy}");
    assert_eq!(column(&pool(&policy, "pay")["allow"], "/serviceAccounts/0"), ["api"]);
}

#[test]
fn a_teams_gpu_workload_stays_on_its_own_nodes() {
    let shared = vec![host("gpu-1 gpu=true nvidia.com/gpu:NoSchedule +nvidia.com/gpu=8")];
    let model = app_on("Deployment bank/model", &[ONE_GPU, &tolerate("dedicated")], &["pay-1"]);
    let (_, policy) =
        init(&cluster(&[shared, model, app_on("Deployment bank/site", &[], &["worker"])]), &[]);
    assert_eq!(column(&policy["pools"], "/name"), ["pay", "gpu"]);
    assert_eq!(
        pool(&policy, "pay")["route"],
        yaml("[{namespaces: [bank], resources: [nvidia.com/gpu]}]")
    );
}

#[test]
fn costly_gpus_are_kept_for_the_namespaces_that_use_them() {
    let gpu = |model| {
        host(&format!(
            "{model} cloud.google.com/gke-accelerator={model} nvidia.com/gpu:NoSchedule +nvidia.com/gpu=8"
        ))
    };
    let train =
        app_on("StatefulSet research/train", &[ONE_GPU, &tolerate("nvidia.com/gpu")], &["h100"]);
    let (_, policy) = init(&cluster(&[vec![gpu("h100"), gpu("l4")], train]), &[]);
    assert_eq!(
        pool(&policy, "gpu-h100")["route"],
        yaml("[{namespaces: [research], resources: [nvidia.com/gpu]}]")
    );
    assert_eq!(pool(&policy, "gpu-l4")["route"], yaml("[{resources: [nvidia.com/gpu]}]"));
}

#[test]
fn a_namespace_that_uses_two_gpu_pools_keeps_both() {
    let gpu = |model| {
        host(&format!(
            "{model} karpenter.sh/nodepool={model} nvidia.com/gpu:NoSchedule +nvidia.com/gpu=8"
        ))
    };
    let (nodes, tolerating) = (vec![gpu("h100"), gpu("a10")], tolerate("nvidia.com/gpu"));
    let serve = app_on("Deployment ml/serve", &[ONE_GPU, &tolerating], &["a10"]);
    let pinned = app_on(
        "Deployment ml/llm",
        &[ONE_GPU, &tolerating, "nodeSelector: {karpenter.sh/nodepool: h100}"],
        &["h100"],
    );
    let (text, policy) = init(&cluster(&[nodes.clone(), serve.clone(), pinned.clone()]), &[]);
    assert_eq!(
        column(&policy["pools"], "/nodes/matchLabels/karpenter.sh~1nodepool"),
        ["a10", "h100", "-"]
    );
    assert!(!text.contains("Preferred") && !text.contains("spill"), "{text}");

    let unpinned = app_on("Deployment ml/tune", &[ONE_GPU, &tolerating], &["h100"]);
    let (text, _) = init(&cluster(&[nodes, serve, pinned, unpinned]), &[]);
    assert!(text.contains("spill: true") && !text.contains("Preferred"), "{text}");
}

#[test]
fn a_rollout_that_a_route_would_stall_is_named() {
    let large = "containers: [{name: main, image: app, resources: {requests: {cpu: 3}}}]";
    let (text, _) = init(
        &cluster(&[app_on("Deployment bank/api", &[large, &tolerate("dedicated")], &["pay-1"])]),
        &[],
    );
    assert_mentions(&text, &["rollouts of these will stall", "#   Deployment bank/api"]);
}
