//! The pools of a draft. `init_routes` and `init_grants` test who gets into them.

use serde_json::{Value, json};

use crate::support::command::{WorkDir, column, host};
use crate::support::distributions::{self, app};
use crate::support::karpenter::{family, node_pool};
use crate::support::objects::{ONE_GPU, tolerate};
use crate::support::{assert_mentions, yaml};

/// The drafted policy as YAML text and as JSON. Asserts that auditing the cluster against it gives
/// exactly the `expected` kinds of finding.
#[track_caller]
pub fn init(cluster: &[Value], expected: &[&str]) -> (String, Value) {
    let dir = WorkDir::new().with_snapshot(cluster);
    let text = dir.run("init --snapshot cluster.json").ok();
    dir.write("policy.yaml", &text);
    let audit = dir.run("audit --policy policy.yaml --snapshot cluster.json -o json").report();
    assert_eq!(column(&audit["findings"], "/kind"), expected, "{text}{audit:#}");
    let policy = dir.run("init --snapshot cluster.json -o json").json();
    (text, policy)
}

pub fn pool<'p>(policy: &'p Value, name: &str) -> &'p Value {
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
    assert_eq!(column(&policy["allow"], "/serviceAccounts/0"), ["node-exporter"]);
    assert_eq!(column(&policy["controlPlane"]["allow"], "/serviceAccounts/0"), ["speaker"]);
    assert_eq!(
        *pool(&policy, "gpu"),
        yaml(
            "{name: gpu, nodes: {matchLabels: {gpu: 'true'}}, taints: ['nvidia.com/gpu=present:NoSchedule'],
              route: [{resources: [nvidia.com/gpu, nvidia.com/mig-*]}],
              allow: [{namespaces: [gpu-operator], serviceAccounts: [device-plugin]}]}"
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
    assert_eq!(column(&policy["pools"], "/name"), ["gpu", "neuron", "criticaladdonsonly"]);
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
        pool(&policy, "gpu-nvidia-l4")["nodes"],
        yaml("matchLabels: {cloud.google.com/gke-accelerator: nvidia-l4}")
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
fn node_pools_at_zero_are_pools_without_their_startup_taints() {
    let startup = "startupTaints: [{key: agent.example.com/hold, effect: NoSchedule}]";
    let cluster = [
        host("worker"),
        host(
            "l4-1 karpenter.sh/nodepool=l4 nvidia.com/gpu.present=true nvidia.com/gpu:NoSchedule agent.example.com/hold:NoSchedule",
        ),
        node_pool("l4 nvidia.com/gpu:NoSchedule", &format!("{}, {startup}", family("g6"))),
        node_pool("h100 nvidia.com/gpu:NoSchedule", &format!("{}, {startup}", family("p5"))),
        node_pool("plain", startup),
    ];
    let (text, policy) = init(&cluster, &[]);
    assert_eq!(column(&policy["pools"], "/name"), ["l4", "h100"]);
    assert_eq!(
        column(&policy["pools"], "/nodes/matchLabels/karpenter.sh~1nodepool"),
        ["l4", "h100"]
    );
    assert!(!text.contains("agent.example.com"), "{text}");
}

#[test]
fn spot_and_arm64_nodes_have_pools_even_with_no_taint() {
    let nodes = [
        "a kubernetes.io/arch=amd64",
        "b kubernetes.io/arch=arm64",
        "c kubernetes.io/arch=amd64 karpenter.sh/capacity-type=spot",
    ];
    let (_, policy) = init(&nodes.map(host), &[]);
    assert_eq!(
        policy["pools"],
        yaml(
            "[{name: spot, nodes: {matchLabels: {karpenter.sh/capacity-type: spot}}}, {name: arm64, nodes: {matchLabels: {kubernetes.io/arch: arm64}}}]"
        )
    );
}

#[test]
fn a_taint_that_looks_passing_is_a_question() {
    let created = |node, time: &str| {
        let mut node = host(node);
        node["metadata"]["creationTimestamp"] = time.into();
        node["status"]["conditions"] = json!([{"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-03-01T12:00:00Z"}]);
        node
    };
    let group = "eks.amazonaws.com/nodegroup=web";
    for (nodes, doubt) in [
        (
            [host("a"), host("b kind=b agent.example.com/not-ready:NoSchedule")],
            "named like a state",
        ),
        (
            [host(&format!("a {group}")), host(&format!("b {group} odd:NoSchedule"))],
            "Only some nodes of web",
        ),
        (
            [
                created("a", "2026-01-01T00:00:00Z"),
                created("b kind=b odd:NoSchedule", "2026-03-01T11:58:00Z"),
            ],
            "just joined",
        ),
    ] {
        let (text, policy) = init(&nodes, &[]);
        assert_eq!(policy["pools"], Value::Null, "{text}");
        assert_mentions(&text, &["on 1 node (b), there to stay?", doubt]);
    }
    let partial = [host(&format!("a {group}")), host(&format!("b {group} kind=b odd:NoSchedule"))];
    let chosen = distributions::app_on("Deployment shop/odd", &[&tolerate("odd")], &["b"]);
    assert_eq!(column(&init(&[&partial[..], &chosen].concat(), &[]).1["pools"], "/name"), ["odd"]);
}

#[test]
fn a_job_is_allowed_once_the_taint_of_a_booting_node_has_lifted() {
    let gpu = "g1 karpenter.sh/nodepool=gpu nvidia.com/gpu=true:NoSchedule +nvidia.com/gpu=1";
    let (draft, _) = init(
        &[host("worker"), host(&format!("{gpu} agent.example.com/not-ready=presence:NoSchedule"))],
        &[],
    );
    let dir = WorkDir::new().with("policy.yaml", draft).with_snapshot(&[host("worker"), host(gpu)]);
    let checked = dir.feed(
        "check --policy policy.yaml --snapshot cluster.json -",
        app("Job ml/train", &[ONE_GPU]),
    );
    assert_mentions(&checked.exits(0), &["allowed, routed to gpu"]);
}

#[test]
fn nodes_that_another_scheduler_fills_are_not_reserved() {
    for (node, scheduler) in [
        ("f eks.amazonaws.com/compute-type=fargate:NoSchedule", "fargate-scheduler"),
        ("f kind=v virtual:NoSchedule", "burst"),
    ] {
        let pods = distributions::app_on(
            "Deployment keda/operator",
            &[&format!("schedulerName: {scheduler}")],
            &["f"],
        );
        let (text, policy) = init(&[vec![host("worker"), host(node)], pods].concat(), &[]);
        assert_eq!(policy["pools"], Value::Null, "{text}");
        assert_mentions(&text, &["fills its 1 node (f)"]);
    }
}
