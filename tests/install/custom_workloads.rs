//! Custom resources on a real API server, through the webhook rules that the server writes.

use serde_json::json;

use super::{Installation, POOLS};
use crate::support::claims::with_claims;
use crate::support::command::WorkDir;
use crate::support::custom_workloads::*;
use crate::support::objects::*;
use crate::support::{assert_mentions, until};

#[test]
#[ignore = "needs a control plane"]
fn custom_workloads_are_judged_at_apply_and_listed() {
    let install = Installation::with_policy(POOLS);
    let admin = install.cluster.admin();
    for definition in [
        definition("ray.io", "RayCluster", "Namespaced", &["v1", "v1alpha1"]),
        definition("kubeflow.org", "PyTorchJob", "Namespaced", &["v1"]),
        definition("kubeflow.org", "MPIJob", "Namespaced", &["v2beta1"]),
        definition("serving.kserve.io", "ClusterServingRuntime", "Cluster", &["v1alpha1"]),
        definition("example.com", "Trainer", "Namespaced", &["v1"]),
    ] {
        admin.create(&definition).ok();
    }
    admin.run("wait --for condition=Established customresourcedefinitions --all").ok();
    let squatter = pod(&[&tolerate("nvidia.com/gpu")]);
    let mut older = ray_cluster(&pod(&[]), &[pod(&[]), squatter.clone()]);
    older["metadata"]["finalizers"] = json!(["example.com/hold"]);
    admin.create(&older).ok();
    let path = "spec.mpiReplicaSpecs.Worker.template";
    admin.create(&custom("kubeflow.org/v2beta1", "MPIJob", path, &template_of(&squatter))).ok();
    admin.create(&trainer(&squatter)).ok();
    let replicas = install.start(1);

    for version in ["ray.io/v1", "ray.io/v1alpha1"] {
        let mut new = named("new", older.clone());
        new["apiVersion"] = version.into();
        admin.create(&new).denied(&["spec.workerGroupSpecs[1].template.spec.tolerations[0]"]);
    }
    let routed = named("routed", ray_cluster(&pod(&[]), &[pod(&[ONE_GPU])]));
    assert_eq!(admin.create(&routed).json()["spec"], routed["spec"]);
    admin
        .dry_run(&named("odd", ray_cluster(&pod(&["tolerations: all"]), &[])))
        .warned(&["was not checked"]);
    let runtime =
        custom("serving.kserve.io/v1alpha1", "ClusterServingRuntime", "spec", &squatter["spec"]);
    admin.create(&runtime).warned(&["Its pods may be denied: spec.tolerations[0]"]);

    let own = named("new", trainer(&squatter));
    admin.dry_run(&own).ok();
    let policy = format!("{POOLS}{TRAINERS}");
    install.set_policy(&policy).ok();
    until("the rule for trainers", || !admin.dry_run(&own).succeeded);
    admin.dry_run(&own).denied(&["spec.workers[0].template.spec.tolerations[0]"]);

    let dir = WorkDir::with_policy(&policy);
    assert_mentions(
        &dir.ask(&install.cluster, "audit --policy policy.yaml", "").exits(1),
        &[
            "RayCluster default/train",
            "MPIJob default/train",
            "Trainer default/train",
            "3 denied, 1 undecided",
        ],
    );
    let explained = dir.ask(&install.cluster, "explain raycluster/routed --policy policy.yaml", "");
    assert_mentions(&explained.ok(), &["2 on gpu-1"]);
    let kinds = "nodes,namespaces,runtimeclasses,pods,deployments,statefulsets,daemonsets,replicasets,replicationcontrollers,jobs,cronjobs";
    let kinds = with_claims(&install.cluster, kinds);
    admin.run(&format!("create clusterrole reader --verb list --resource {kinds},trainers")).ok();
    admin.run("create clusterrolebinding reader --clusterrole reader --user tenant").ok();
    let restricted = dir.ask(&install.cluster, "audit --policy policy.yaml --context tenant", "");
    assert_mentions(
        &restricted.exits(1),
        &["Trainer default/train", "Could not list rayclusters.ray.io", "forbidden"],
    );

    let scale = json!([{"op": "add", "path": "/spec/workerGroupSpecs/1/replicas", "value": 0}]);
    admin.patch("raycluster train", scale).warned(&["Its pods may be denied"]);
    admin.run("delete raycluster train --wait=false").ok();
    admin.patch("raycluster train", json!([{"op": "remove", "path": "/metadata/finalizers"}])).ok();
    drop(replicas);
    admin.create(&named("in-an-outage", older)).ok();
}
