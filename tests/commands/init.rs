use serde_json::{Value, json};

use super::CONTROL_PLANE_NODE;
use super::distributions::{self, app};
use crate::support::command::{WorkDir, column, host, running};
use crate::support::objects::{ONE_GPU, TOLERATE_ALL};
use crate::support::{assert_mentions, yaml};

/// The drafted policy as YAML text and as JSON. Asserts that auditing the cluster against it gives
/// exactly the `expected` kinds of finding.
#[track_caller]
fn init(cluster: &[Value], expected: &[&str]) -> (String, Value) {
    let dir = WorkDir::new().with_snapshot(cluster);
    let text = dir.run("init --snapshot cluster.json").ok();
    dir.write("policy.yaml", &text);
    let audit = dir.run("audit --policy policy.yaml --snapshot cluster.json -o json").report();
    assert_eq!(column(&audit["findings"], "/kind"), expected, "{text}{audit:#}");
    let policy = dir.run("init --snapshot cluster.json -o json").json();
    (text, policy)
}

fn pool<'p>(policy: &'p Value, name: &str) -> &'p Value {
    policy["pools"]
        .as_array()
        .unwrap()
        .iter()
        .find(|pool| pool["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {policy:#}"))
}

#[test]
fn kubeadm_with_calico_and_node_exporter() {
    let (text, policy) = init(&distributions::kubeadm(), &[]);
    assert_eq!(policy["exempt"], json!(["calico-system", "tigera-operator"]));
    assert_eq!(
        column(&policy["controlPlane"]["allow"], "/serviceAccounts/0"),
        ["speaker", "node-exporter"]
    );
    assert_eq!(
        *pool(&policy, "gpu"),
        yaml(
            "{name: gpu, nodes: {matchLabels: {gpu: 'true'}}, taints: ['nvidia.com/gpu=present:NoSchedule'],
              route: [{resources: [nvidia.com/gpu, nvidia.com/mig-*]}],
              allow: [{namespaces: [gpu-operator], serviceAccounts: [device-plugin]},
                      {namespaces: [monitoring], serviceAccounts: [node-exporter]}]}"
        )
    );
    assert_eq!(pool(&policy, "database")["taints"], json!(["dedicated=database:NoExecute"]));
    assert_mentions(&text, &["serviceAccounts: [postgres]}  # StatefulSet bank/postgres"]);
}

#[test]
fn k3s_with_an_open_server() {
    let (text, policy) = init(&distributions::k3s(), &["open-control-plane"]);
    assert_eq!(
        (&policy["pools"], &policy["controlPlane"]["enabled"]),
        (&Value::Null, &json!(true))
    );
    assert_mentions(&text, &["open to every pod: server"]);
}

#[test]
fn rke2_with_its_own_taint() {
    let (_, policy) = init(&distributions::rke2(), &[]);
    assert_eq!(policy["controlPlane"]["taints"], json!(["CriticalAddonsOnly=true:NoExecute"]));
    // node-exporter tolerates only NoSchedule taints, so it needs no rule.
    assert_eq!(column(&policy["controlPlane"]["allow"], "/namespaces/0"), ["cattle-system"]);
}

#[test]
fn eks_with_karpenter() {
    let (_, policy) = init(&distributions::eks(), &[]);
    assert_eq!(policy["controlPlane"], json!({"enabled": false}));
    assert_eq!(column(&policy["pools"], "/name"), ["criticaladdonsonly", "gpu", "neuron"]);
    assert_eq!(pool(&policy, "gpu")["taints"], json!(["nvidia.com/gpu:NoSchedule"]));
    assert_eq!(
        pool(&policy, "neuron")["route"],
        json!([{"resources": ["aws.amazon.com/neuron*"]}])
    );
}

#[test]
fn gke_with_spot_gpus() {
    let (_, policy) = init(&distributions::gke(), &[]);
    assert_eq!(
        pool(&policy, "gpu")["nodes"],
        yaml("matchExpressions: [{key: cloud.google.com/gke-accelerator, operator: Exists}]")
    );
    assert_eq!(pool(&policy, "gke-spot")["route"], Value::Null);
}

#[test]
fn aks_with_a_system_pool() {
    let (_, policy) = init(&distributions::aks(), &[]);
    assert_eq!(
        pool(&policy, "gpu")["nodes"],
        yaml("matchLabels: {kubernetes.azure.com/accelerator: nvidia}")
    );
    assert_eq!(pool(&policy, "gpu")["route"], json!([{"resources": ["nvidia.com/gpu"]}]));
}

#[test]
fn a_pool_is_only_preferred_where_requiring_it_would_strand_pods() {
    let gpu = host("gpu-1 gpu=true gpu=true:NoSchedule +nvidia.com/gpu=1");
    let (text, _) = init(&[gpu.clone(), host("desk +nvidia.com/gpu=1")], &[]);
    assert_mentions(&text, &["placement: Preferred  # nvidia.com/gpu is also on 1 node (desk)"]);
    let (text, _) = init(
        &[gpu, host("worker"), app("Job ml/odd", &[ONE_GPU, "nodeSelector: {gpu: 'no'}"])],
        &[],
    );
    assert_mentions(&text, &["placement: Preferred  # Job ml/odd"]);
}

#[test]
fn two_teams_gpus_are_not_opened_to_everyone() {
    for [a, b] in [
        ["team=a", "team=b"],
        ["dedicated=vision-gpu", "dedicated=fraud-gpu"],
        ["nvidia.com/gpu=team-a", "nvidia.com/gpu=team-b"],
    ] {
        let nodes = [
            format!("a team=a {a}:NoSchedule +nvidia.com/gpu=1"),
            format!("b team=b {b}:NoSchedule +nvidia.com/gpu=1"),
        ];
        let (text, policy) = init(&nodes.map(|node| host(&node)), &[]);
        assert_eq!(column(&policy["pools"], "/route/0/resources/0"), ["-", "-"]);
        assert_mentions(&text, &["nvidia.com/gpu is not routed"]);
    }
    let (_, policy) = init(
        &[
            host("w"),
            host("a team=a team=a:NoSchedule nvidia.com/gpu:NoSchedule +nvidia.com/gpu=1"),
        ],
        &[],
    );
    assert_eq!(
        (&pool(&policy, "gpu")["taints"], &pool(&policy, "a")["route"]),
        (&json!(["nvidia.com/gpu:NoSchedule"]), &Value::Null)
    );
}

#[test]
fn nodes_are_set_apart_by_two_labels_or_else_by_name() {
    let nodes =
        ["a zone=x disk=ssd fast:NoSchedule", "b zone=x", "c disk=ssd", "d zone=x odd:NoSchedule"];
    let (text, policy) = init(&nodes.map(host), &[]);
    assert_eq!(pool(&policy, "fast")["nodes"], yaml("matchLabels: {zone: x, disk: ssd}"));
    assert_eq!(pool(&policy, "odd")["nodes"], yaml("matchLabels: {kubernetes.io/hostname: d}"));
    assert_mentions(&text, &["kubernetes.io/hostname sets them apart only for now"]);
}

#[test]
fn neither_a_bare_pod_nor_a_network_plugins_name_earns_an_allow_or_exempt_entry() {
    let cluster = [
        host(CONTROL_PLANE_NODE),
        running("default/debugger cp", &[TOLERATE_ALL]),
        app("DaemonSet shop/cilium", &[]),
    ];
    let (text, policy) = init(&cluster, &["misplaced"]);
    assert_eq!((&policy["exempt"], &policy["controlPlane"]["allow"]), (&Value::Null, &Value::Null));
    assert_mentions(&text, &["denied if created again: Pod default/debugger"]);
}
