//! A DeviceClass can stand behind an ordinary resource name.

use serde_json::json;

use super::{Installation, POOLS};
use crate::support::local_cluster::LocalCluster;
use crate::support::objects::*;
use crate::support::{until, yaml};

#[test]
#[ignore = "needs a control plane"]
fn a_route_by_device_class_takes_pods_that_ask_by_its_extended_resource_name() {
    let cluster = LocalCluster::with(&["--feature-gates=DRAExtendedResource=true"], "");
    let policy =
        POOLS.replace("{resources: [nvidia.com/gpu]}", "{deviceClasses: [gpu.nvidia.com]}");
    let install = Installation::prepare_in(cluster).install(&policy);
    let ml = install.cluster.tenant("ml", json!({}));
    let _replicas = install.start(1);
    // No toleration is added for a resource of this name that the policy's taint would match.
    let asking = pod(&[&ONE_GPU.replace("nvidia.com/gpu", "example.com/accelerator")]);
    assert!(ml.dry_run(&asking).json()["spec"]["affinity"].is_null());

    let class = "{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu.nvidia.com}, \
                 spec: {extendedResourceName: example.com/accelerator}}";
    install.cluster.admin().create(&yaml(class)).ok();
    let on_gpu = yaml("[{matchExpressions: [{key: gpu, operator: In, values: ['true']}]}]");
    until("the route", || *required_terms(&ml.dry_run(&asking).json()) == on_gpu);

    install.service.cut();
    ml.dry_run(&pod(&[&ONE_GPU.replace("nvidia.com/gpu", "example.com/unrelated")])).ok();
}
