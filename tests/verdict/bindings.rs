use super::cluster;
use crate::support::objects::*;
use crate::support::offline::Admission;

fn bind(namespace: &str, fields: &[&str], node: &str) -> Admission {
    let mut offline = cluster();
    let stored = offline.create(namespace, &pod(fields)).admitted();
    offline.store_pod(namespace, &stored);
    offline.create(namespace, &binding("app", node))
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
