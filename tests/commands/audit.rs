use serde_json::{Value, json};

use super::{CONTROL_PLANE_NODE, GPU_POLICY};
use crate::support::assert_mentions;
use crate::support::command::{
    WorkDir, column, host, mirrored, namespace, owned_by, running, within,
};
use crate::support::objects::*;

const AUDIT: &str = "audit --policy policy.yaml --snapshot cluster.json";

fn dir(policy: &str, objects: &[Value]) -> WorkDir {
    let nodes = [
        CONTROL_PLANE_NODE,
        "worker +nvidia.com/gpu=1",
        "gpu-1 gpu=true gpu=true:NoSchedule +nvidia.com/gpu=4",
    ];
    // Pods come first, as after `kubectl get pods,nodes`.
    WorkDir::with_policy(policy).with_snapshot(&[objects, &nodes.map(host)].concat())
}

fn findings(policy: &str, objects: &[Value]) -> Value {
    dir(policy, objects).run(&format!("{AUDIT} -o json")).report()["findings"].take()
}

fn replica(place: &str, fields: &[&str]) -> Value {
    let mut pod = owned_by("ReplicaSet", "deployment-5d9c", running(place, fields));
    pod["metadata"]["labels"]["pod-template-hash"] = "5d9c".into();
    pod
}

#[test]
fn a_cluster_with_no_findings_gets_only_the_pool_table() {
    let shown =
        dir(GPU_POLICY, &[running("ml/train gpu-1", &[ONE_GPU]), running("shop/web worker", &[])])
            .run(AUDIT)
            .exits(0);
    assert_eq!(
        shown,
        "\
POOL           NODES   PODS   ACCELERATORS
controlPlane   1       0
gpu            1       1      nvidia.com/gpu: 1 used, 3 free
(no pool)      1       1      nvidia.com/gpu: 0 used, 1 free

No findings.
"
    );
}

#[test]
fn findings_are_grouped_by_workload_and_the_worst_comes_first() {
    let objects = [
        within("a", workload("CronJob", &pod(&[TOLERATE_ALL]))),
        within("ml", workload("Deployment", &pod(&[ONE_GPU]))),
        replica("ml/train-1 worker", &[ONE_GPU]),
        running("z/miner cp", &[]),
    ];
    let found = findings(GPU_POLICY, &objects);
    assert_eq!(column(&found, "/workload/name"), ["deployment", "deployment", "miner", "cronjob"]);
    assert_eq!(column(&found, "/kind"), ["misplaced", "moved", "misplaced", "denied"]);
    assert_mentions(column(&found, "/message")[0], &["1 pod on worker, outside pool \"gpu\""]);
    assert_eq!(
        found[0]["fixes"][0]["command"],
        "kubectl rollout restart --namespace ml deployment/deployment"
    );
    assert_mentions(column(&found, "/fixes/0/action")[2], &["No controller would create it again"]);
}

#[test]
fn the_suggested_rule_ends_the_finding() {
    let exporter = [within(
        "no",
        workload("DaemonSet", &pod(&[&tolerate(CONTROL_PLANE), "serviceAccountName: '123'"])),
    )];
    let found = findings("", &exporter);
    assert_mentions(
        column(&found, "/message")[0],
        &["next pod would be denied", "onto control-plane nodes"],
    );
    assert_eq!(findings(found[0]["fixes"][1]["policy"].as_str().unwrap(), &exporter), json!([]));
}

#[test]
fn pods_alone_are_enough_to_judge_their_workloads() {
    let pods = [
        replica("shop/web-1 worker", &[&tolerate("gpu")]),
        owned_by("DaemonSet", "agent", running("ops/agent-1 cp", &[TOLERATE_ALL, &pin("cp")])),
        owned_by(
            "DaemonSet",
            "fine",
            running("ops/fine-1 worker", &[TOLERATE_ALL, &pin("worker")]),
        ),
    ];
    let found = findings(GPU_POLICY, &pods);
    assert_eq!(column(&found, "/kind"), ["misplaced", "denied", "denied"]);
    assert_eq!(column(&found, "/workload/kind"), ["DaemonSet", "DaemonSet", "Deployment"]);
}

#[test]
fn an_owner_of_kind_node_does_not_make_a_pod_static() {
    let found = findings(GPU_POLICY, &[owned_by("Node", "cp", running("shop/hidden cp", &[]))]);
    assert_eq!(column(&found, "/kind"), ["misplaced"]);
    assert_mentions(column(&found, "/message")[0], &["1 pod on cp"]);
}

#[test]
fn static_finished_and_exempt_pods_are_left_alone() {
    let mut done = running("shop/done cp", &[]);
    done["status"] = json!({"phase": "Succeeded"});
    let pods = [done, mirrored(running("edge/proxy cp", &[])), running("kube-system/dns cp", &[])];
    assert_eq!(findings(GPU_POLICY, &pods), json!([]));
}

#[test]
fn a_pod_outside_its_preferred_pool_is_moved_only_if_it_lacks_the_preference() {
    let policy = format!("{GPU_POLICY}  placement: Preferred");
    let preference = format!(
        "affinity: {{nodeAffinity: {{{PREFERRED}: [{{weight: 100, preference: {{matchExpressions: [{{key: gpu, operator: In, values: ['true']}}]}}}}]}}}}"
    );
    let with = |fields: &[&str]| {
        findings(
            &policy,
            &[
                within("ml", workload("Deployment", &pod(&[ONE_GPU]))),
                replica("ml/a worker", fields),
            ],
        )
    };
    assert_eq!(column(&with(&[ONE_GPU]), "/kind"), ["moved"]);
    assert_eq!(with(&[ONE_GPU, &preference]), json!([]));
}

#[test]
fn nodes_and_entries_that_do_not_match_the_policy_come_with_commands() {
    let policy = format!(
        "exempt: [gone, 'kube-*']{GPU_POLICY}  allow: [{{namespaces: [ops]}}, {{namespaces: [old]}}, {{groups: [sre]}}]
- {{name: arm, nodes: {{matchLabels: {{arch: arm}}}}, taints: ['arm:NoSchedule']}}"
    );
    let nodes =
        ["gpu-2 gpu=true", "gpu-3 gpu=true:NoSchedule", &format!("open {CONTROL_PLANE}")].map(host);
    let found = findings(
        &policy,
        &[&nodes[..], &[running("ops/tool worker", &[]), namespace("ops", json!({}))]].concat(),
    );
    assert_eq!(
        column(&found, "/kind"),
        [
            "missing-taint",
            "missing-label",
            "open-control-plane",
            "empty-pool",
            "unused-allow",
            "unused-exempt"
        ]
    );
    assert_eq!(
        column(&found, "/fixes/0/command")[..3],
        [
            "kubectl taint nodes --overwrite gpu-2 gpu=true:NoSchedule",
            "kubectl label nodes --overwrite gpu-3 gpu=true",
            "kubectl taint nodes open node-role.kubernetes.io/control-plane:NoSchedule"
        ]
    );
    assert_eq!(column(&found, "/fixes/0/policy")[4..], ["- {namespaces: [old]}", "exempt: [gone]"]);
}

#[test]
fn a_policy_in_audit_mode_is_checked_as_if_it_were_enforced() {
    let dir = dir("mode: Audit", &[running("shop/miner cp", &[]), namespace("other", json!({}))]);
    assert_mentions(&dir.run(AUDIT).exits(1), &["misplaced", "what Enforce would find"]);
    assert_mentions(&dir.run(&format!("{AUDIT} -n other")).exits(0), &["No findings"]);
    dir.run(&format!("{AUDIT} -n typo")).failed(&["there is no namespace \"typo\""]);
}

#[test]
fn a_snapshot_that_cannot_be_trusted_stops_the_audit() {
    let dir = WorkDir::with_policy("").with_snapshot(&[pod(&[])]);
    dir.run(AUDIT).failed(&["holds no nodes", "kubectl get nodes,"]);
    dir.with("cluster.json", "kind: [").run(AUDIT).failed(&["cluster.json:1", "not valid YAML"]);
}

#[test]
fn a_fix_that_would_do_harm_or_nothing_is_not_offered() {
    let on_windows = [ONE_GPU, "nodeSelector: {os: windows}"];
    let objects = [
        host("win os=windows"),
        within("ml", workload("Deployment", &pod(&on_windows))),
        replica("ml/a win", &on_windows),
    ];
    let found = findings(GPU_POLICY, &objects).to_string();
    assert!(found.contains("no node suits") && !found.contains("rollout restart"), "{found}");

    let mut set = workload("StatefulSet", &pod(&[ONE_GPU]));
    set["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    let found = findings(
        GPU_POLICY,
        &[set, owned_by("StatefulSet", "statefulset", running("default/s-0 worker", &[ONE_GPU]))],
    );
    assert_eq!(found[0]["fixes"][0]["command"], "kubectl delete pod --namespace default s-0");

    let nodes = [
        &format!("big {CONTROL_PLANE} gpu=true:NoSchedule"),
        "other gpu=t4 gpu=true:NoSchedule",
        "odd gpu=true gpu=yes:NoSchedule",
    ];
    let found = findings(GPU_POLICY, &nodes.map(host));
    assert_eq!(column(&found, "/nodes/0"), ["odd", "other"]);
    assert_mentions(
        &column(&found, "/fixes/0/action").concat(),
        &["correct the policy", "they have gpu=t4"],
    );
}

#[test]
fn a_node_with_the_controllers_substitute_taint_is_told_to_swap_it() {
    let policy = "pools: [{name: a, nodes: {matchLabels: {a: b}}, taints: ['a=b:NoExecute']}]";
    let found = findings(policy, &[host("busy a=b a=b:NoSchedule")]);
    assert_eq!(column(&found, "/kind"), ["missing-taint"]);
    crate::support::assert_mentions(
        &found.to_string(),
        &["as NoSchedule", "busy", "a=b:NoSchedule-"],
    );
}
