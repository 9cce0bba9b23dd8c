//! The cluster or the policy changes between a pod's admission and its binding.

use serde_json::{Value, json};

use super::{Installation, POOLS};
use crate::support::local_cluster::Kubectl;
use crate::support::objects::*;
use crate::support::{assert_mentions, eventually, until};

const GATED: &str = "schedulingGates: [{name: example.com/queue}]";
const ON_CONTROL_PLANE: &str = "nodeSelector: {node-role.kubernetes.io/control-plane: ''}";

fn remove_gates() -> Value {
    json!([{"op": "remove", "path": "/spec/schedulingGates"}])
}

/// Waits until the scheduler reports that poolguard refused the pod's binding for this reason.
#[track_caller]
pub fn assert_binding_denied(kubectl: &Kubectl<'_>, pod: &str, reason: &[&str]) {
    let message = eventually("a denied binding", || {
        let pod = kubectl.get(&format!("pod {pod}"));
        assert_eq!(pod["spec"]["nodeName"], Value::Null, "it was bound");
        let message = pod["status"]["conditions"][0]["message"].as_str()?;
        message.contains("scheduler-bindings.poolguard.dev").then(|| message.to_owned())
    });
    assert_mentions(&message, reason);
}

#[track_caller]
fn await_node(kubectl: &Kubectl<'_>, pod: &str, node: &str) {
    until("the binding", || kubectl.get(&format!("pod {pod}"))["spec"]["nodeName"] == node);
}

#[test]
#[ignore = "needs a control plane"]
fn a_node_that_changes_while_a_pod_waits_does_not_let_it_in() {
    let install = Installation::with_policy(POOLS);
    let (admin, shop) = (install.cluster.admin(), install.cluster.tenant("shop", json!({})));
    let payments = install.cluster.tenant("pay", json!({"team": "payments"}));
    install.cluster.add_nodes(&[
        "promoted",
        "demoted team=payments dedicated=true:NoExecute",
        "bare gpu=true spot=a",
    ]);
    admin.run("taint node cp example.com/starting:NoSchedule").ok();
    let replicas = install.start(1);

    shop.create(&named("ordinary", pod(&["nodeSelector: {spot: a}"]))).ok();
    assert_binding_denied(&shop, "ordinary", &["node \"bare\"", "pool \"gpu\""]);
    assert!(
        replicas[0].metric(
            r#"decisions_total{webhook="validate-scheduler-binding",outcome="denied",pool="gpu"}"#
        ) > 0.0
    );

    // Pinned pods carry their fence or their pool, so the scheduler itself keeps them off.
    shop.create(&named("pinned", pod(&[&tolerate(CONTROL_PLANE), &pin("promoted"), GATED]))).ok();
    payments.create(&named("pinned", pod(&[&pin("demoted"), GATED]))).ok();
    admin.run(&format!("label node promoted {CONTROL_PLANE}=")).ok();
    admin.run(&format!("taint node promoted {CONTROL_PLANE}:NoSchedule")).ok();
    admin.run("label node demoted team-").ok();
    until("the nodes", || {
        shop.dry_run(&pod(&["nodeName: promoted"])).stderr.contains("control-plane")
    });
    until("the nodes", || {
        payments.dry_run(&pod(&["nodeName: demoted"])).stderr.contains("outside")
    });
    payments
        .patch("pod pinned", remove_gates())
        .denied(&["spec.schedulingGates", "outside pool \"payments\""]);
    shop.patch("pod pinned", remove_gates()).ok();
    assert_eq!(shop.place_of("pinned"), "Pending");

    // A k3s server, whose only lasting taint the pod tolerates, still has a start-up taint.
    install.cluster.add_nodes(&["k3s node-role.kubernetes.io/master=true CriticalAddonsOnly:NoExecute example.com/starting:NoSchedule"]);
    let selector = "nodeSelector: {kubernetes.io/hostname: k3s}";
    shop.create(&named("early", pod(&[&tolerate("CriticalAddonsOnly"), selector]))).ok();
    assert_eq!(shop.place_of("early"), "Pending");
    admin.run("taint node k3s example.com/starting-").ok();
    assert_binding_denied(&shop, "early", &["node \"k3s\"", "control-plane nodes"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_namespace_that_changes_while_a_pod_waits_does_not_let_it_in() {
    let install = Installation::with_policy(POOLS);
    let admin = install.cluster.admin();
    let payments = install.cluster.tenant("pay", json!({"team": "payments"}));
    let _replicas = install.start(1);

    admin.run("cordon payments-1").ok();
    payments.create(&named("gated", pod(&[GATED]))).ok();
    payments.create(&named("pending", pod(&[]))).ok();
    assert_eq!(payments.place_of("pending"), "Pending");
    admin.run("label namespace pay team-").ok();
    until("the namespace", || payments.dry_run(&pod(&[])).json()["spec"]["affinity"].is_null());
    payments
        .patch("pod gated", remove_gates())
        .denied(&["spec.schedulingGates", "pool \"payments\""]);
    admin.run("uncordon payments-1").ok();
    assert_binding_denied(&payments, "pending", &["pool \"payments\""]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_users_own_pod_binds_in_and_out_of_an_outage_and_nobody_can_forge_its_record() {
    let install =
        Installation::with_policy("controlPlane: {allow: [{groups: ['system:masters']}]}");
    let shop = install.cluster.tenant("shop", json!({}));
    let admin = shop.as_admin();
    let replicas = install.launch(1, &[]);
    install.serve_from_as(&replicas, &shop);
    let debug = pod(&[&tolerate(CONTROL_PLANE), ON_CONTROL_PLANE]);
    let marked = eventually("the record", || {
        let annotations = admin.dry_run(&debug).json()["metadata"]["annotations"].take();
        annotations.is_object().then_some(annotations)
    });
    assert_eq!(admin.schedule(&debug), "cp");

    let mut copy = named("copy", pod(&["nodeSelector: {nowhere: 'true'}"]));
    copy["metadata"]["annotations"] = marked.clone();
    assert_eq!(shop.create(&copy).json()["metadata"]["annotations"], Value::Null);
    shop.patch(
        "pod copy",
        json!([{"op": "add", "path": "/metadata/annotations", "value": marked}]),
    )
    .denied(&["only poolguard may write"]);
    shop.run("annotate pod copy other=annotation").ok();

    admin.create(&named("later", pod(&[ON_CONTROL_PLANE]))).ok();
    let toleration = json!({"key": CONTROL_PLANE, "operator": "Exists"});
    admin
        .patch(
            "pod later",
            json!([{"op": "add", "path": "/spec/tolerations/-", "value": toleration}]),
        )
        .ok();
    await_node(&admin, "later", "cp");

    drop(replicas);
    assert_eq!(admin.schedule(&debug), "cp");
}

#[test]
#[ignore = "needs a control plane"]
fn ordinary_pods_are_placed_while_every_replica_is_silent_and_fargate_binds_its_own() {
    let install = Installation::with_policy(POOLS);
    let shop = install.cluster.tenant("shop", json!({}));
    install.cluster.add_nodes(&["fargate eks.amazonaws.com/compute-type=fargate:NoSchedule"]);
    let _replicas = install.start(1);
    shop.create(&pod(&["schedulerName: fargate-scheduler"])).ok();
    shop.as_admin()
        .feed("create --raw /api/v1/namespaces/shop/bindings -f -", binding("app", "fargate"))
        .ok();

    let common = "tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 300}]";
    install.set_policy("").ok();
    until("the policy", || shop.dry_run(&named("common", pod(&[common]))).succeeded);

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    install.service.cut();
    install.service.send_to([&silent.local_addr().unwrap().to_string()]);
    assert_mentions(&shop.schedule(&pod(&[])), &["worker"]);
}
