//! The controller, run with the shipped Deployment's arguments and its service account's rights.

use serde_json::{Value, json};

use super::{Installation, POOLS};
use crate::support::local_cluster::Kubectl;
use crate::support::objects::*;
use crate::support::process::Server;
use crate::support::{assert_mentions, eventually, until};

const GPU_TAINT: &str = "nvidia.com/gpu=present:NoSchedule";

pub fn start_controller(install: &Installation) -> Server {
    let controller = install.launch_deployment("poolguard-controller", &[], &[]);
    controller.wait_until_ready();
    controller
}

fn taints(admin: &Kubectl<'_>, node: &str) -> Vec<String> {
    let text = |taint: &Value| {
        let [key, value, effect] =
            ["key", "value", "effect"].map(|field| taint[field].as_str().unwrap_or_default());
        format!("{key}={value}:{effect}")
    };
    admin.get(&format!("node {node}"))["spec"]["taints"]
        .as_array()
        .into_iter()
        .flatten()
        .map(text)
        .collect()
}

#[track_caller]
fn await_taints(admin: &Kubectl<'_>, node: &str, wanted: &[&str]) {
    until(&format!("{wanted:?} on {node}"), || taints(admin, node) == wanted);
}

fn event(admin: &Kubectl<'_>, node: &str, reason: &str) -> String {
    eventually(reason, || {
        let events = admin
            .get(&format!("events --field-selector involvedObject.name={node},reason={reason}"));
        events["items"][0]["message"].as_str().map(String::from)
    })
}

#[test]
#[ignore = "needs a control plane"]
fn a_pools_node_gets_its_taint_and_the_waiting_pod_goes_elsewhere() {
    let install = Installation::with_policy(POOLS);
    let (admin, shop) = (install.cluster.admin(), install.cluster.tenant("shop", json!({})));
    install.cluster.add_nodes(&["bare gpu=true other:PreferNoSchedule"]);
    let _replicas = install.start(1);
    admin.run("cordon worker-1 worker-2").ok();
    shop.create(&pod(&[])).ok();
    until("the denial", || shop.get("pod app").to_string().contains("denied the request"));
    admin.run("uncordon worker-1").ok();

    let controller = start_controller(&install);
    await_taints(&admin, "bare", &["other=:PreferNoSchedule", GPU_TAINT]);
    until("the pod", || shop.get("pod app")["spec"]["nodeName"] == "worker-1");
    assert_mentions(&event(&admin, "bare", "TaintAdded"), &[GPU_TAINT, "pool \"gpu\""]);
    assert_mentions(&admin.run("describe node bare").ok(), &["TaintAdded"]);

    admin.run("taint node gpu-1 nvidia.com/gpu-").ok();
    await_taints(&admin, "gpu-1", &[GPU_TAINT]);
    until("the metric", || controller.metric("taints_added_total{pool=\"gpu\"}") == 2.0);
    assert!(!controller.log().contains("WARN"), "{}", controller.log());
    for forbidden in [
        "delete nodes",
        "create pods",
        "delete pods",
        "list secrets",
        "list configmaps",
        "update validatingwebhookconfigurations/poolguard",
    ] {
        let question = format!(
            "auth can-i {forbidden} --as system:serviceaccount:poolguard:poolguard-controller"
        );
        assert_eq!(install.admin().run(&question).stdout, "no\n", "{forbidden}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn it_evicts_nothing_and_routed_pods_tolerate_what_it_adds_instead() {
    let install = Installation::with_policy(POOLS);
    let (admin, shop) = (install.cluster.admin(), install.cluster.tenant("shop", json!({})));
    let payments = install.cluster.tenant("pay", json!({"team": "payments"}));
    install.cluster.add_nodes(&["busy", "empty"]);
    let (_replicas, _controller) = (install.start(1), start_controller(&install));
    shop.create(&pod(&["nodeName: busy"])).ok();
    admin.run("label node busy empty team=payments").ok();

    await_taints(&admin, "empty", &["dedicated=true:NoExecute"]);
    await_taints(&admin, "busy", &["dedicated=true:NoSchedule"]);
    assert_mentions(&event(&admin, "busy", "TaintAdded"), &["NoExecute would evict"]);
    assert_eq!(payments.schedule(&pod(&["nodeSelector: {kubernetes.io/hostname: busy}"])), "busy");
    assert_eq!(shop.get("pod app")["metadata"]["deletionTimestamp"], Value::Null);
}

#[test]
#[ignore = "needs a control plane"]
fn it_leaves_alone_the_last_untainted_node_and_pools_that_do_not_ask() {
    let pool = |name: &str, more: &str| {
        format!(
            "- {{name: {name}, nodes: {{matchLabels: {{{name}: 'y'}}}}, taints: ['{name}=y:NoSchedule'], {more}}}\n"
        )
    };
    let pools = [pool("kept", ""), pool("left", "keepTaints: false"), pool("warned", "mode: Warn")]
        .concat();
    let install = Installation::with_policy(&format!("pools:\n{pools}"));
    let admin = install.cluster.admin();
    admin.run("label node worker-1 worker-2 kept=y left=y warned=y").ok();
    install.cluster.add_nodes(&["other-value kept=y kept=n:NoSchedule"]);
    let controller = start_controller(&install);

    await_taints(&admin, "worker-1", &["kept=y:NoSchedule"]);
    assert_mentions(&event(&admin, "worker-2", "LastUntaintedNode"), &["kept=y:NoSchedule"]);
    assert!(taints(&admin, "worker-2").is_empty());
    until("the metric", || controller.metric("nodes_missing_taints") == 1.0);
    install.cluster.add_nodes(&["worker-3"]);
    await_taints(&admin, "worker-2", &["kept=y:NoSchedule"]);

    install.set_policy(&format!("pools:\n{}", pool("warned", ""))).ok();
    await_taints(&admin, "worker-1", &["kept=y:NoSchedule", "warned=y:NoSchedule"]);
    assert_eq!(taints(&admin, "other-value"), ["kept=n:NoSchedule"]);
}
