use super::cluster;
use crate::support::in_process::AdmissionResult;
use crate::support::objects::*;

fn bind(namespace: &str, fields: &[&str], node: &str) -> AdmissionResult {
    let mut webhook = cluster();
    let stored = webhook.create(namespace, &pod(fields)).admitted();
    webhook.store_pod(namespace, &stored);
    webhook.create(namespace, &binding("app", node))
}

#[test]
fn a_binding_passes_where_the_pod_fits() {
    bind("shop", &[], "worker").untouched();
    bind("shop", &[ONE_GPU], "gpu-1").untouched();
}

#[test]
fn a_binding_cannot_enter_an_area_or_leave_a_pool() {
    bind("shop", &[], "cp")
        .denied(&["target.name puts this pod on node \"cp\"", "control-plane nodes"]);
    bind("shop", &[ONE_GPU], "worker").denied(&["outside pool \"gpu\""]);
}

#[test]
fn a_binding_cannot_override_the_pods_own_taints_or_selectors() {
    bind("gpu-operator", &[], "gpu-1")
        .denied(&["untolerated taint nvidia.com/gpu=present:NoSchedule"]);
    bind("shop", &["nodeSelector: {zone: a}"], "worker")
        .denied(&["nodeSelector or required affinity excludes"]);
}

#[test]
fn a_binding_of_an_unknown_pod_or_node_is_denied() {
    cluster()
        .create("shop", &binding("ghost", "worker"))
        .denied(&["pod \"ghost\", which does not exist"]);
    bind("shop", &[], "ghost").denied(&["node \"ghost\", which does not exist"]);
}
