//! `audit` advises replacing a pod only if its replacement has somewhere as good to go.

use serde_json::Value;

use super::GPU_POLICY;
use crate::support::assert_mentions;
use crate::support::command::{WorkDir, host, running};
use crate::support::distributions::{NODE_SELECTOR, annotated, app_on};
use crate::support::karpenter::{family, node_pool};
use crate::support::objects::{ONE_GPU, tolerate};
use crate::support::volumes::{ZONE, bound_in_zone, mount};

const GPU: &str = "gpu-1 gpu=true gpu=true:NoSchedule +nvidia.com/gpu=1";
const RESTART: &str = "kubectl rollout restart";

fn audit(nodes: &[&str], objects: &[Value]) -> String {
    let nodes = nodes.iter().map(|node| host(node)).collect();
    let dir = WorkDir::with_policy(GPU_POLICY).with_snapshot(&[nodes, objects.to_vec()].concat());
    dir.run("audit --policy policy.yaml --snapshot cluster.json").exits(1)
}

#[track_caller]
fn assert_left_running(report: &str, reason: &str) {
    assert_mentions(report, &["Leave its pods running", reason]);
    assert!(!report.contains(RESTART) && !report.contains("kubectl delete"), "{report}");
}

#[test]
fn a_restart_needs_room_on_a_node_or_a_node_pool() {
    let (desk, serve) =
        ("desk +nvidia.com/gpu=2", app_on("Deployment default/serve", &[ONE_GPU], &["desk"]));
    assert_mentions(&audit(&[GPU, desk], &serve), &[RESTART]);
    let full = [serve.clone(), vec![running("ml/train gpu-1", &[ONE_GPU])]].concat();
    assert_left_running(&audit(&[GPU, desk], &full), "has room for it");
    let scalable =
        [full, vec![node_pool("gpu gpu=true gpu=true:NoSchedule", &family("g6"))]].concat();
    assert_mentions(&audit(&[GPU, desk], &scalable), &[RESTART]);

    let two = audit(
        &[GPU, desk],
        &[serve, app_on("Deployment default/twin", &[ONE_GPU], &["desk"])].concat(),
    );
    let (first, second) = two.split_once("Deployment default/twin").unwrap();
    assert_mentions(first, &[RESTART]);
    assert_left_running(second, "has room for it");
}

#[test]
fn a_restart_must_not_move_a_workload_somewhere_worse() {
    let fields = [ONE_GPU, &tolerate("payments")];
    for (own, gpu, how) in [
        ("payments:NoSchedule", "", "not one of the nodes tainted payments:NoSchedule"),
        ("", "karpenter.sh/capacity-type=spot", "is a spot node"),
        ("kubernetes.io/arch=amd64", "kubernetes.io/arch=arm64", "is arm64 and not amd64"),
        ("kubernetes.io/os=linux", "kubernetes.io/os=windows", "is windows and not linux"),
        ("nvidia.com/gpu.product=H100", "nvidia.com/gpu.product=T4", "has T4 and not H100"),
    ] {
        let nodes = [&*format!("{GPU} {gpu}"), &format!("own {own} +nvidia.com/gpu=1")];
        assert_left_running(
            &audit(&nodes, &app_on("Deployment default/model", &fields, &["own"])),
            how,
        );
    }
}

#[test]
fn a_restart_must_not_part_a_pod_from_its_volume() {
    let nodes = [&*format!("{GPU} {ZONE}=b"), &format!("desk {ZONE}=a +nvidia.com/gpu=1")];
    let database = app_on("StatefulSet default/db", &[ONE_GPU, &mount("data")], &["desk"]);
    assert_left_running(&audit(&nodes, &database), "volumes or devices that were not read");
    let with_volume = |zone| audit(&nodes, &[&database[..], &bound_in_zone("data", zone)].concat());
    assert_left_running(&with_volume("a"), "no node suits");
    assert_mentions(&with_volume("b"), &[RESTART]);
}

#[test]
fn a_pod_that_would_not_come_back_is_never_to_be_deleted() {
    for pods in [vec![running("shop/bare gpu-1", &[])], app_on("Job shop/batch", &[], &["gpu-1"])] {
        let report = audit(&[GPU, "worker"], &pods);
        assert!(report.contains("misplaced") && !report.contains("kubectl"), "{report}");
    }
}

#[test]
fn a_restart_must_not_leave_data_behind_or_wait_for_its_own_volume() {
    let nodes = [&*format!("{GPU} {ZONE}=a"), &format!("desk {ZONE}=a +nvidia.com/gpu=1")];
    let with = |volumes: &str| app_on("Deployment default/db", &[ONE_GPU, volumes], &["desk"]);
    assert_left_running(
        &audit(&nodes, &with("volumes: [{name: data, hostPath: {path: /data}}]")),
        "hostPath",
    );
    assert_left_running(
        &audit(&nodes, &[&with(&mount("data"))[..], &bound_in_zone("data", "a")].concat()),
        "Recreate",
    );
}

#[test]
fn a_restart_counts_the_selector_that_the_namespace_adds() {
    let mut objects = app_on("Deployment default/serve", &[ONE_GPU], &["desk"]);
    objects.push(annotated("default", &[(NODE_SELECTOR, "tier=std")]));
    let nodes = [GPU, "desk tier=std +nvidia.com/gpu=1"];
    assert_mentions(&audit(&nodes, &objects), &[RESTART]);
    objects[0]["spec"]["nodeSelector"]["tier"] = "std".into();
    assert_left_running(&audit(&nodes, &objects), "no node suits");
}

#[test]
fn a_paused_deployment_has_its_pods_deleted_instead() {
    let mut objects = app_on("Deployment default/serve", &[ONE_GPU], &["desk"]);
    objects[1]["spec"]["paused"] = true.into();
    assert_mentions(
        &audit(&[GPU, "desk +nvidia.com/gpu=1"], &objects),
        &["kubectl delete pod --namespace default serve-desk"],
    );
}
