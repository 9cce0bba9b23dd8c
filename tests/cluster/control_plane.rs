//! Pods are kept off the control plane.

use serde_json::json;

use super::{SHARED, payments_tenant, prefer_node, tenant};
use crate::support::objects::*;
use crate::support::until;

const REASON: &str = "control-plane nodes";

#[test]
#[ignore = "needs a control plane"]
fn named_and_keyless_tolerations_and_node_names_are_denied_with_the_fix() {
    let shop = tenant("routes");
    let control_plane = "or a groups rule to controlPlane.allow";
    for (fields, fix) in [
        (&[&*tolerate(CONTROL_PLANE)][..], control_plane),
        (&[TOLERATE_ALL], "or a groups rule to their allow lists"),
        (&["nodeName: cp"], control_plane),
        (&[&pin("cp"), TOLERATE_ALL], control_plane),
    ] {
        shop.create(&pod(fields)).denied(&[REASON, fix]);
    }
    shop.create(&pod(&["nodeName: joins-later"]))
        .denied(&["node \"joins-later\", which does not exist"]);
}

#[test]
#[ignore = "needs a control plane"]
fn pods_that_could_not_land_there_are_admitted() {
    let shop = tenant("harmless");
    assert_eq!(shop.schedule(&pod(&[&prefer_node("cp")])), "worker");
    assert_eq!(shop.schedule(&pod(&[&tolerate(CONTROL_PLANE), &exclude(CONTROL_PLANE)])), "worker");
    assert_eq!(shop.schedule(&pod(&[&pin("cp")])), "Pending");
    assert_eq!(shop.schedule(&pod(&["nodeName: worker", TOLERATE_ALL])), "worker");
}

#[test]
#[ignore = "needs a control plane"]
fn a_toleration_cannot_be_added_to_a_pending_pod() {
    let shop = tenant("later");
    shop.create(&pod(&[&format!("nodeSelector: {{{CONTROL_PLANE}: ''}}")])).ok();
    let add = |key| {
        shop.patch("pod app", json!([{"op": "add", "path": "/spec/tolerations/-", "value": {"key": key, "operator": "Exists"}}]))
    };
    add(CONTROL_PLANE).denied(&["spec.tolerations[2]", REASON]);
    add("harmless").ok();
    assert_eq!(shop.place_of("app"), "Pending");
}

#[test]
#[ignore = "needs a control plane"]
fn a_runtime_classs_tolerations_are_no_way_in() {
    let shop = tenant("sandboxed");
    let scheduling = json!({"tolerations": [{"key": CONTROL_PLANE, "operator": "Exists"}]});
    let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "kata"}, "handler": "kata", "scheduling": scheduling});
    shop.as_admin().create(&class).ok();
    let sandboxed = pod(&["runtimeClassName: kata"]);
    for object in [workload("Deployment", &sandboxed), sandboxed] {
        shop.create(&object).denied(&["runtimeClassName (RuntimeClass \"kata\"", REASON]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn both_binding_resources_are_held_to_the_stored_pod() {
    for (user, home, elsewhere) in [
        (tenant("binder"), "worker", "payments"),
        (payments_tenant("team-binder"), "payments", "worker"),
    ] {
        user.as_admin()
            .run("create role binder --verb create --resource pods/binding,bindings")
            .ok();
        user.as_admin().run("create rolebinding binder --role binder --user tenant").ok();
        until("the role", || user.run("auth can-i create bindings").succeeded);
        for (name, path) in [("first", "pods/first/binding"), ("second", "bindings")] {
            user.create(&named(name, pod(&["schedulerName: by-hand"]))).ok();
            let bind = |node| {
                user.feed(
                    &format!("create --raw /api/v1/namespaces/{}/{path} -f -", user.namespace),
                    binding(name, node),
                )
            };
            bind("cp").denied(&["target.name", REASON]);
            bind(elsewhere).denied(&["pool \"payments\""]);
            bind(home).ok();
            assert_eq!(user.place_of(name), home);
        }
    }
}

#[test]
#[ignore = "needs a control plane"]
fn what_a_tenant_can_forge_opens_nothing() {
    let shop = tenant("forger");
    shop.run("create serviceaccount node-exporter").ok();
    let mut forged = pod(&[
        "nodeName: cp, serviceAccountName: node-exporter, priorityClassName: system-node-critical",
    ]);
    forged["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "a", "uid": "1"}]);
    shop.create(&forged).denied(&[REASON]);
    shop.create(&mirror()).denied(&[REASON]);
}

fn mirror() -> serde_json::Value {
    let mut mirror = pod(&[ONE_GPU, "nodeName: cp"]);
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "1"});
    mirror
}

#[test]
#[ignore = "needs a control plane"]
fn a_kubelets_mirror_pod_is_untouched() {
    let admin = tenant("static").as_admin();
    let stored = admin
        .feed(
            "create --as system:node:cp --as-group system:nodes --validate=false -o json -f -",
            mirror(),
        )
        .json();
    assert_eq!(stored["spec"]["nodeName"], "cp");
    assert!(!stored["spec"]["tolerations"].to_string().contains("900"), "{stored}");
}

#[test]
#[ignore = "needs a control plane"]
fn allowed_and_exempt_add_ons_run_on_every_node() {
    let monitoring = tenant("monitoring");
    monitoring.run("create serviceaccount node-exporter").ok();
    for (user, account) in [(monitoring, "node-exporter"), (tenant("kube-flannel"), "default")] {
        user.create(&workload(
            "DaemonSet",
            &pod(&[TOLERATE_ALL, &format!("serviceAccountName: {account}")]),
        ))
        .ok();
        let places = user.places_of("daemonset", super::NODES.len());
        assert!(places.contains(&"cp".into()) && !places.contains(&"Pending".into()), "{places:?}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn an_allowed_group_brings_bare_pods_only() {
    let debugging = tenant("debugging");
    let on_the_control_plane = pod(&[&tolerate(CONTROL_PLANE), &prefer_node("cp")]);
    assert_eq!(debugging.schedule(&on_the_control_plane), "cp");
    debugging.create(&workload("Job", &on_the_control_plane)).denied(&[REASON]);
    SHARED.0.admin().dry_run(&on_the_control_plane).denied(&[REASON]);
}
