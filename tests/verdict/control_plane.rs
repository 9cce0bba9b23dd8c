use poolguard::admission::Severity;
use serde_json::json;

use super::{KUBEADM, cluster};
use crate::support::in_process::InProcessWebhook;
use crate::support::objects::*;

const K3S: &str = "server node-role.kubernetes.io/control-plane=true node-role.kubernetes.io/master=true \
                   CriticalAddonsOnly=true:NoExecute";
const UNTAINTED: &str =
    "only node-role.kubernetes.io/control-plane node.kubernetes.io/not-ready:NoExecute";

fn guarding(node: &str) -> InProcessWebhook {
    InProcessWebhook::new("").with_nodes(&[node, "worker"])
}

#[test]
fn the_denial_names_the_field_and_the_fix() {
    assert_eq!(
        InProcessWebhook::new("").create("shop", &pod(&[TOLERATE_ALL])).said(Severity::Deny),
        "Name the taints that this pod needs. spec.tolerations[0] (any key, Exists) lets this pod onto control-plane nodes. \
         If the pod needs those nodes, ask a cluster admin to add {users: [\"tenant\"]} or a groups rule to controlPlane.allow."
    );
}

#[test]
fn any_one_role_taint_with_any_value_and_either_blocking_effect_reaches_it() {
    for role in ["control-plane", "master", "controlplane", "etcd"] {
        for rest in ["operator: Exists", "value: 'true', effect: NoExecute", "effect: NoSchedule"] {
            let toleration =
                format!("tolerations: [{{key: node-role.kubernetes.io/{role}, {rest}}}]");
            InProcessWebhook::new("")
                .create("shop", &pod(&[&toleration]))
                .denied(&[role, "control-plane nodes"]);
        }
    }
}

#[test]
fn the_tolerations_that_kubernetes_adds_are_never_a_violation() {
    let keys = [
        "not-ready",
        "unreachable",
        "disk-pressure",
        "memory-pressure",
        "pid-pressure",
        "unschedulable",
        "network-unavailable",
    ];
    let mut daemon = pod(&[]);
    daemon["spec"]["tolerations"] = keys
        .map(|key| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists"}))
        .into();
    for node in [KUBEADM, K3S, UNTAINTED] {
        guarding(node).create("shop", &daemon).untouched();
    }
}

#[test]
fn excluding_the_label_of_the_tolerated_taint_is_enough() {
    guarding(KUBEADM)
        .create("shop", &pod(&[&tolerate(CONTROL_PLANE), &exclude(CONTROL_PLANE)]))
        .untouched();
    let one_value =
        require(&format!("{{key: {CONTROL_PLANE}, operator: NotIn, values: ['true']}}"));
    guarding(KUBEADM)
        .create("shop", &pod(&[&tolerate(CONTROL_PLANE), &one_value]))
        .denied(&["control-plane nodes"]);
}

#[test]
fn a_pod_that_excludes_one_label_is_fenced_off_the_others() {
    let fenced =
        guarding(KUBEADM).create("shop", &pod(&[TOLERATE_ALL, &exclude(CONTROL_PLANE)])).admitted();
    let excluded = ["control-plane", "master", "controlplane", "etcd"]
        .map(|role| json!({"key": format!("node-role.kubernetes.io/{role}"), "operator": "DoesNotExist"}));
    assert_eq!(*required_terms(&fenced), json!([{"matchExpressions": excluded}]));
}

#[test]
fn a_real_nodes_own_taints_count() {
    let critical = pod(&[&tolerate("CriticalAddonsOnly")]);
    guarding(K3S).create("shop", &critical).denied(&["CriticalAddonsOnly", "control-plane nodes"]);
    guarding("m node.kubernetes.io/microk8s-controlplane=x CriticalAddonsOnly:NoSchedule")
        .create("shop", &critical)
        .denied(&["microk8s"]);
    guarding(KUBEADM).create("shop", &critical).untouched();
    guarding(K3S)
        .create(
            "shop",
            &pod(&[&tolerate("CriticalAddonsOnly"), &exclude("node-role.kubernetes.io/master")]),
        )
        .untouched();
}

#[test]
fn listed_taints_count_with_no_cluster() {
    let webhook = InProcessWebhook::new("controlPlane: {taints: ['CriticalAddonsOnly:NoExecute']}");
    webhook
        .create("shop", &pod(&[&tolerate("CriticalAddonsOnly")]))
        .denied(&["control-plane nodes"]);
}

#[test]
fn a_node_with_the_taint_but_no_label_cannot_be_excluded() {
    let webhook = guarding("bare node-role.kubernetes.io/control-plane:NoSchedule");
    webhook
        .create("shop", &pod(&[&tolerate(CONTROL_PLANE), &exclude(CONTROL_PLANE)]))
        .denied(&["Node \"bare\" has their taint"]);
}

#[test]
fn an_untainted_node_is_open_unless_the_policy_says_fence() {
    guarding(UNTAINTED).create("shop", &pod(&[])).untouched();
    guarding(UNTAINTED).create("shop", &pod(&["nodeName: only"])).untouched();

    let fencing = || InProcessWebhook::new("controlPlane: {onTrespass: Fence}");
    assert_eq!(
        fencing().with_nodes(&[UNTAINTED]).create("shop", &pod(&[])).mutation.fenced,
        ["controlPlane"]
    );
    fencing()
        .with_nodes(&[UNTAINTED])
        .create("shop", &pod(&["nodeName: only"]))
        .denied(&["control-plane nodes"]);
    fencing().with_nodes(&[KUBEADM]).create("shop", &pod(&[])).untouched();
}

#[test]
fn it_can_be_switched_off() {
    InProcessWebhook::new("controlPlane: {enabled: false}")
        .create("shop", &pod(&[TOLERATE_ALL]))
        .untouched();
}

#[test]
fn an_allowed_service_account_counts_only_in_its_namespace() {
    let webhook = InProcessWebhook::new(
        "controlPlane: {allow: [{namespaces: [monitoring], serviceAccounts: [exporter]}]}",
    );
    let exporter = pod(&[TOLERATE_ALL, "serviceAccountName: exporter"]);
    webhook.create("monitoring", &exporter).untouched();
    webhook.create("shop", &exporter).denied(&["control-plane nodes"]);
    webhook.create("monitoring", &pod(&[TOLERATE_ALL])).denied(&["control-plane nodes"]);
}

#[test]
fn an_allowed_caller_brings_bare_pods_only() {
    for rule in ["{groups: [tenants]}", "{users: [ten*]}"] {
        let webhook = InProcessWebhook::new(&format!("controlPlane: {{allow: [{rule}]}}"));
        let bare = pod(&[TOLERATE_ALL]);
        assert_eq!(webhook.create("shop", &bare).admitted()["spec"], bare["spec"]);
        webhook
            .create("shop", &workload("Job", &pod(&[TOLERATE_ALL])))
            .denied(&["control-plane nodes"]);
    }
}

#[test]
fn only_a_nodes_own_kubelet_brings_a_mirror_pod() {
    let mut mirror = pod(&[ONE_GPU, "nodeName: cp"]);
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "1"});
    let from = |user: &str| {
        let mut review = review("shop", &mirror, None);
        review["request"]["userInfo"]["username"] = user.into();
        super::cluster().admit(review)
    };
    from("system:node:cp").untouched();
    from("system:node:worker").denied(&["control-plane nodes"]);
    from("tenant").denied(&["control-plane nodes"]);
}

#[test]
fn a_keyless_toleration_is_no_trespass_if_it_fits_no_control_plane_node() {
    let common =
        pod(&["tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 300}]"]);
    let with_nodes = |nodes: &[&str]| InProcessWebhook::new("").with_nodes(nodes);
    with_nodes(&[KUBEADM]).create("shop", &common).untouched();
    with_nodes(&["worker"]).create("shop", &pod(&[TOLERATE_ALL])).untouched();
    let etcd = "rke node-role.kubernetes.io/etcd=true node-role.kubernetes.io/etcd=true:NoExecute";
    for webhook in [with_nodes(&[etcd]), InProcessWebhook::new("")] {
        webhook.create("shop", &common).denied(&["control-plane nodes"]);
    }
    cluster().create("shop", &common).denied(&["pool \"payments\""]);
}

#[test]
fn a_cluster_with_no_control_plane_node_gets_no_node_role_affinity() {
    let tolerating = pod(&[&tolerate(CONTROL_PLANE)]);
    let webhook = || InProcessWebhook::new("controlPlane: {onTrespass: Fence}");
    assert_eq!(
        webhook().with_nodes(&[KUBEADM]).create("shop", &tolerating).mutation.fenced,
        ["controlPlane"]
    );
    let hosted = webhook().with_nodes(&["worker"]);
    hosted.create("shop", &tolerating).untouched();
    hosted.create("shop", &pod(&[&tolerate(CONTROL_PLANE), &pin("worker")])).untouched();
}

#[test]
fn an_unknown_operator_tolerates_its_key() {
    let like =
        |key| pod(&[&format!("tolerations: [{{key: {key}, operator: Like, value: other}}]")]);
    cluster()
        .create("shop", &like(CONTROL_PLANE))
        .denied(&["spec.tolerations[0]", "control-plane nodes"]);
    cluster().create("shop", &like("dedicated")).denied(&["pool \"payments\""]);
    cluster().create("shop", &like("unrelated")).untouched();
}

#[test]
fn a_pod_that_is_pinned_to_a_worker_is_fenced_off_what_it_tolerates() {
    let pinned =
        cluster().create("shop", &pod(&[&tolerate(CONTROL_PLANE), &pin("worker")])).admitted();
    assert_eq!(
        required_terms(&pinned)[0]["matchExpressions"],
        json!([{"key": CONTROL_PLANE, "operator": "DoesNotExist"}])
    );
    cluster().create("shop", &pinned).untouched();
}
