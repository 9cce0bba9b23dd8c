//! What `explain` adds to the scheduler's answer. `tests/scheduler` checks the answer itself.

use serde_json::{Value, json};

use super::{CONTROL_PLANE_NODE, GPU_POLICY};
use crate::support::command::{WorkDir, column, host, list, owned_by, running};
use crate::support::objects::*;
use crate::support::{assert_mentions, yaml};

const GPU_NODE: &str = "gpu-1 gpu=true gpu=true:NoSchedule +nvidia.com/gpu=2";
const EXPLAIN: &str = "explain --snapshot cluster.json";
const ON_GPU: &str = "nodeSelector: {gpu: 'true'}";

fn dir(nodes: &[&str], objects: &[Value]) -> WorkDir {
    WorkDir::with_policy(GPU_POLICY).with_snapshot(
        &nodes.iter().map(|node| host(node)).chain(objects.to_vec()).collect::<Vec<_>>(),
    )
}

fn explain(dir: &WorkDir, flags: &str, manifest: &Value) -> Value {
    dir.feed(&format!("{EXPLAIN} -o json {flags} -f -"), manifest).report()
}

fn requests(resources: &str) -> String {
    format!("containers: [{{name: main, image: app, resources: {{requests: {{{resources}}}}}}}]")
}

fn replicas(count: u32, fields: &[&str]) -> Value {
    let mut deployment = workload("Deployment", &pod(fields));
    deployment["spec"]["replicas"] = count.into();
    deployment
}

#[test]
fn it_names_the_taint_and_the_toleration_to_add() {
    let shown = dir(&[CONTROL_PLANE_NODE, GPU_NODE, "worker"], &[])
        .feed(&format!("{EXPLAIN} -f -"), pod(&[ON_GPU]))
        .exits(1);
    assert_mentions(
        &shown,
        &[
            "0/3 nodes are available: 1 node(s) didn't match Pod's node affinity/selector, 2 node(s) had untolerated taint(s).",
            "1 node: untolerated taint gpu=true:NoSchedule\n    gpu-1",
            "1 node: nodeSelector wants gpu=true\n    worker (no label gpu)",
            "Smallest change: Add the toleration {key: gpu, operator: Equal, value: \"true\", effect: NoSchedule}.",
            "it has no toleration for gpu=true:NoSchedule",
        ],
    );
}

#[test]
fn a_toleration_with_no_affinity_may_land_anywhere() {
    let dir = dir(&[GPU_NODE, "worker"], &[]);
    assert_mentions(
        column(&explain(&dir, "", &pod(&[&tolerate("gpu")]))["hints"], "")[0],
        &["may land anywhere", "worker"],
    );
    assert_eq!(explain(&dir, "", &pod(&[&tolerate("gpu"), ON_GPU]))["hints"], json!([]));
}

#[test]
fn it_shows_free_resources_and_the_pod_that_holds_a_host_port() {
    let port = "containers: [{name: main, image: app, ports: [{containerPort: 80, hostPort: 80}]}]";
    let dir = dir(
        &["a", "b"],
        &[
            running("shop/big a", &[&requests("cpu: 3")]),
            running("shop/big2 b", &[&requests("cpu: 2500m")]),
            running("shop/door a", &[port]),
        ],
    );
    let report = explain(&dir, "", &pod(&[&requests("cpu: 2")]));
    assert_eq!(column(&report["rejected"][0]["nodes"], "/detail"), ["1 free", "1500m free"]);
    assert_eq!(report["changes"], json!(["Ask for at most 1500m of cpu per pod."]));
    assert_eq!(
        explain(&dir, "", &pod(&[port]))["rejected"][0]["nodes"],
        json!([{"name": "a", "detail": "by pod shop/door"}])
    );
}

#[test]
fn a_policy_routes_or_refuses_a_manifest_first() {
    let dir = dir(&[CONTROL_PLANE_NODE, GPU_NODE, "worker"], &[]);
    let trainer = replicas(3, &[ONE_GPU]);
    assert_eq!(explain(&dir, "", &trainer)["replicas"]["fit"], 0);
    let shown = dir.feed(&format!("{EXPLAIN} --policy policy.yaml -f -"), &trainer).exits(1);
    assert_mentions(
        &shown,
        &[
            "allowed, routed to gpu",
            "+   - {key: gpu",
            "2 of 3 replicas fit: 2 on gpu-1",
            "not enough nvidia.com/gpu",
        ],
    );
    let shown =
        dir.feed(&format!("{EXPLAIN} --policy policy.yaml -f -"), pod(&[TOLERATE_ALL])).exits(1);
    assert_mentions(&shown, &["denied", "lets this pod onto control-plane nodes"]);
}

#[test]
fn it_suggests_nothing_that_the_policy_would_deny_and_never_the_control_plane() {
    let dir = dir(&[CONTROL_PLANE_NODE, GPU_NODE], &[]);
    assert_eq!(explain(&dir, "", &pod(&[]))["changes"].as_array().unwrap().len(), 1);
    assert_eq!(explain(&dir, "--policy policy.yaml", &pod(&[]))["changes"], json!([]));
}

#[test]
fn a_live_pods_own_requests_do_not_count_against_it() {
    let dir = dir(&["a"], &[running("shop/big a", &[&requests("cpu: 3")])]);
    assert_mentions(
        &dir.run(&format!("{EXPLAIN} -n shop po/big")).exits(0),
        &["runs on a", "Fits 1 node: a"],
    );
    dir.run(&format!("{EXPLAIN} big")).failed(&["there is no Pod default/big"]);
}

#[test]
fn a_live_workload_keeps_its_running_pods() {
    let big = requests("cpu: 3");
    let mut set = workload("StatefulSet", &pod(&[&big]));
    set["spec"]["replicas"] = 3.into();
    let dir = dir(
        &["a", "b"],
        &[set, owned_by("StatefulSet", "statefulset", running("default/s-0 a", &[&big]))],
    );
    let counts = dir.run(&format!("{EXPLAIN} sts/statefulset -o json")).report()["replicas"].take();
    assert_eq!(
        [&counts["wanted"], &counts["fit"], &counts["running"], &counts["placed"]],
        [&json!(3), &json!(2), &json!(1), &json!({"b": 1})]
    );
}

#[test]
fn a_daemon_set_wants_each_node_that_it_tolerates() {
    let dir = dir(
        &[GPU_NODE, "a", "full +pods=0", "sick node.kubernetes.io/disk-pressure:NoSchedule"],
        &[],
    );
    let counts = explain(&dir, "", &workload("DaemonSet", &pod(&[])))["replicas"].take();
    assert_eq!([&counts["wanted"], &counts["placed"]], [&json!(3), &json!({"a": 1, "sick": 1})]);
}

#[test]
fn node_name_passes_a_no_schedule_taint() {
    let report = explain(&dir(&[GPU_NODE, "a"], &[]), "", &pod(&["nodeName: gpu-1"]));
    assert_eq!(report["feasible"], json!(["gpu-1"]));
    assert_mentions(column(&report["hints"], "")[0], &["skips the scheduler"]);
}

#[test]
fn a_runtime_class_brings_its_overhead_and_selector() {
    let class = yaml(
        "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: vm}, overhead: {podFixed: {cpu: 2}}, scheduling: {nodeSelector: {vm: 'yes'}}}",
    );
    let dir = dir(&["plain", "small vm=yes", "large vm=yes +cpu=8"], &[]);
    assert_eq!(
        explain(&dir, "", &list(&[class, pod(&["runtimeClassName: vm", &requests("cpu: 3")])]))["feasible"],
        json!(["large"])
    );
}

#[test]
fn it_says_what_it_does_not_model() {
    let fields = [
        "volumes: [{name: a, persistentVolumeClaim: {claimName: a}}]",
        "resourceClaims: [{name: a, resourceClaimName: a}]",
        "priorityClassName: high",
    ];
    let notes = explain(&dir(&[GPU_NODE], &[]), "", &pod(&fields))["unmodelled"].to_string();
    assert_mentions(&notes, &["volumes", "devices", "Preemption"]);
}

#[test]
fn a_file_of_several_workloads_needs_a_name() {
    let (dir, both) = (dir(&["a"], &[]), list(&[pod(&[]), replicas(2, &[])]));
    dir.feed(&format!("{EXPLAIN} -f -"), &both)
        .failed(&["Name one: pod/app, deployment/deployment"]);
    assert_eq!(explain(&dir, "deploy/deployment", &both)["replicas"]["fit"], 2);
}

#[test]
fn five_thousand_nodes_fit_a_screen() {
    let nodes: Vec<_> =
        (0..5_000).map(|n| host(&format!("node-{n} team={}:NoSchedule", n % 100))).collect();
    let shown = dir(&[], &nodes).feed(&format!("{EXPLAIN} -f -"), pod(&[])).exits(1);
    assert!(shown.lines().count() <= 24 && shown.lines().all(|line| line.len() <= 120), "{shown}");
    assert_mentions(&shown, &["4700 more nodes, for 94 other reasons"]);
}

#[test]
fn a_smaller_request_is_sized_for_all_the_replicas() {
    let report = explain(&dir(&["a", "b"], &[]), "", &replicas(3, &[&requests("cpu: 3")]));
    assert_eq!(
        report["changes"],
        json!(["Ask for at most 2 of cpu per pod. Then 3 of 3 replicas fit."])
    );
}

/// A Deployment of one replica at its second revision, with a pod of each.
fn mid_rollout(old: Value, new: &[&str]) -> Vec<Value> {
    let at = |revision: &str, mut object: Value| {
        object["metadata"]["annotations"] = json!({"deployment.kubernetes.io/revision": revision});
        object
    };
    let set_and_pod = |revision, mut replica: Value| {
        let name = format!("deployment-{revision}");
        replica["metadata"]["labels"]["pod-template-hash"] = json!(revision);
        let set =
            owned_by("Deployment", "deployment", named(&name, workload("ReplicaSet", &replica)));
        vec![at(revision, set), owned_by("ReplicaSet", &name, replica)]
    };
    [
        vec![at("2", replicas(1, new))],
        set_and_pod("1", old),
        set_and_pod("2", running("default/new", new)),
    ]
    .concat()
}

#[test]
fn a_rollout_is_judged_by_its_new_pods_and_can_stall() {
    let (command, big) = (format!("{EXPLAIN} deploy/deployment"), requests("cpu: 3"));
    let corrected = dir(&["a"], &mid_rollout(running("default/an-old-one", &[ON_GPU]), &[]));
    assert_mentions(&corrected.run(&command).exits(0), &["1 of 1 replica fit"]);

    let stalled = dir(&["a"], &mid_rollout(running("default/old a", &[&big]), &[&big]));
    assert_mentions(
        &stalled.run(&command).exits(1),
        &["Insufficient cpu", "maxUnavailable: 1", "has stalled"],
    );
    let mut next = replicas(1, &[&big]);
    assert_mentions(
        &explain(&stalled, "deploy/deployment", &next)["hints"].to_string(),
        &["will stall"],
    );
    next["spec"]["strategy"] = json!({"type": "Recreate"});
    assert!(!explain(&stalled, "deploy/deployment", &next)["hints"].to_string().contains("stall"));
}

#[test]
fn a_stateful_sets_outdated_pending_pod_must_be_deleted() {
    let (mut set, mut stuck) = (
        workload("StatefulSet", &pod(&[])),
        owned_by("StatefulSet", "statefulset", running("default/s-0", &[ON_GPU])),
    );
    (set["status"], stuck["metadata"]["labels"]) =
        (json!({"updateRevision": "b"}), json!({"controller-revision-hash": "a"}));
    let shown = dir(&["a"], &[set, stuck]).run(&format!("{EXPLAIN} sts/statefulset")).ok();
    assert_mentions(&shown, &["1 of 1 replica fit", "kubectl delete pod --namespace default s-0"]);
}

#[test]
fn a_job_wants_no_more_pods_than_it_has_work_left() {
    let mut job = workload("Job", &pod(&[]));
    json_patch::merge(
        &mut job,
        &json!({"spec": {"parallelism": 3, "completions": 4}, "status": {"succeeded": 3}}),
    );
    assert_eq!(
        dir(&["a"], &[job]).run(&format!("{EXPLAIN} job/job -o json")).json()["replicas"]["wanted"],
        1
    );
}

#[test]
fn a_gpu_toleration_is_assumed_only_where_the_api_server_adds_it_to_every_gpu_pod() {
    let gpu = "{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}";
    let default = "{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}";
    let tolerating = |name: &str, tolerations: &[&str]| {
        let tolerations = format!("tolerations: [{}]", tolerations.join(", "));
        running(&format!("default/{name} gpu-1"), &[ONE_GPU, &tolerations])
    };
    let added = || tolerating("added", &[default, gpu]);
    let written = || tolerating("written", &[gpu, default]);
    let gpu_pod = pod(&[ONE_GPU]);
    for (pods, manifest, fits) in [
        (vec![added(), written()], &gpu_pod, true),
        (vec![added()], &workload("DaemonSet", &gpu_pod), false),
        (vec![added(), tolerating("missing", &[default])], &gpu_pod, false),
        (vec![written()], &gpu_pod, false),
    ] {
        let dir = dir(&["gpu-1 nvidia.com/gpu=present:NoSchedule +nvidia.com/gpu=8"], &pods);
        let report = explain(&dir, "", manifest);
        assert_eq!(report["feasible"] == json!(["gpu-1"]), fits, "{report}");
        assert_eq!(report["rejected"].to_string().contains("untolerated taint"), !fits);
    }
}

#[test]
fn missing_replicas_use_up_max_unavailable() {
    let big = requests("cpu: 3");
    let old = ["a", "b", "c"].map(|node| {
        let mut pod = running(&format!("default/old-{node} {node}"), &[&big]);
        pod["metadata"]["labels"] = json!({"app": "deployment", "pod-template-hash": "1"});
        owned_by("ReplicaSet", "deployment-1", pod)
    });
    let dir = dir(&["a", "b", "c"], &old);
    let mut next = replicas(5, &[&requests("cpu: 2")]);
    let hints = |next: &Value| explain(&dir, "", next)["hints"].to_string();
    assert_mentions(&hints(&next), &["will stall", "maxUnavailable: 3"]);
    next["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 3}});
    assert!(!hints(&next).contains("stall"));
}

#[test]
fn the_first_replica_gets_the_preferred_node_of_a_large_cluster() {
    let mut nodes: Vec<_> = (0..150).map(|number| format!("node-{number}")).collect();
    nodes.push("ssd disk=ssd".into());
    let prefers = format!(
        "affinity: {{nodeAffinity: {{{PREFERRED}: [{{weight: 1, preference: {{matchExpressions: [{{key: disk, operator: Exists}}]}}}}]}}}}"
    );
    let dir = dir(&Vec::from_iter(nodes.iter().map(String::as_str)), &[]);
    assert_eq!(
        explain(&dir, "", &replicas(1, &[&prefers]))["replicas"]["placed"],
        json!({"ssd": 1})
    );
}

#[test]
fn a_node_that_simulated_replicas_filled_has_room_again_when_a_change_is_tried() {
    let dir = dir(&["a", "b", "c spot:NoSchedule"], &[]);
    let report = explain(&dir, "", &replicas(3, &[&requests("cpu: 3")]));
    let changes = column(&report["changes"], "");
    let tolerating = changes.iter().find(|change| change.contains("Add the toleration"));
    assert_mentions(tolerating.unwrap_or(&""), &["Then 3 of 3 replicas fit"]);
}
