use poolguard::api::ObjectName;
use serde_json::json;

use super::{NODES, POOLS, cluster};
use crate::support::in_process::{AdmissionResult, InProcessWebhook};
use crate::support::objects::*;

const FARGATE: &str = "fargate eks.amazonaws.com/compute-type=fargate:NoSchedule";

/// Admits the pod, and has someone other than a trusted scheduler bind it.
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
fn a_binding_cannot_enter_protected_nodes_or_leave_a_pool() {
    bind("shop", &[], "cp")
        .denied(&["target.name puts this pod on node \"cp\"", "control-plane nodes"]);
    bind("shop", &[ONE_GPU], "worker").denied(&["outside pool \"gpu\""]);
}

#[test]
fn a_binding_that_breaks_no_guarantee_passes_whatever_the_pods_taints_and_selectors() {
    bind("gpu-operator", &[], "gpu-1").untouched();
    bind("shop", &["nodeSelector: {zone: a}"], "worker").untouched();
    for policy in ["", POOLS] {
        let mut webhook = InProcessWebhook::new(policy).with_nodes(&[FARGATE]);
        webhook.store_pod("shop", &pod(&[]));
        webhook.create("shop", &binding("app", "fargate")).untouched();
    }
}

#[test]
fn a_binding_of_an_unknown_pod_or_node_is_denied() {
    cluster()
        .create("shop", &binding("ghost", "worker"))
        .denied(&["pod \"ghost\", which does not exist"]);
    bind("shop", &[], "ghost").denied(&["node \"ghost\", which does not exist"]);
}

/// No pod is stored here, so a binding that needs one is denied.
#[test]
fn a_scheduler_needs_no_look_up_for_an_ordinary_node_or_a_namespace_that_is_let_in_whole() {
    let bind = |namespace, node| cluster().bind_as_scheduler(namespace, &binding("app", node));
    bind("shop", "worker").untouched();
    bind("payments", "payments-1").untouched();
    bind("gpu-operator", "gpu-1").untouched();
    bind("shop", "gpu-1").denied(&["pod \"app\", which does not exist"]);
}

#[test]
fn a_scheduler_cannot_bind_an_outsider_to_a_node_that_lacks_its_taint() {
    let mut webhook = InProcessWebhook::new(POOLS).with_nodes(&["bare gpu=true"]);
    webhook.store_pod("shop", &pod(&[]));
    webhook
        .bind_as_scheduler("shop", &binding("app", "bare"))
        .denied(&["pool \"gpu\"", "given the pool's taints"]);
    webhook.store_pod("shop", &pod(&[ONE_GPU]));
    webhook.bind_as_scheduler("shop", &binding("app", "bare")).untouched();
}

#[test]
fn the_claim_that_was_made_counts_and_not_its_template() {
    for (template, claim, is_let_in) in
        [("gpu.nvidia.com", "nic", false), ("nic", "gpu.nvidia.com", true)]
    {
        let mut webhook = cluster();
        let store = webhook.store_mut();
        store.claim_templates.insert(ObjectName::within("ml", "wanted"), vec![template.into()]);
        store.claims.insert(ObjectName::within("ml", "made"), vec![claim.into()]);
        let mut stored = pod(&["resourceClaims: [{name: a, resourceClaimTemplateName: wanted}]"]);
        stored["status"] =
            json!({"resourceClaimStatuses": [{"name": "a", "resourceClaimName": "made"}]});
        webhook.store_pod("ml", &stored);
        let bound = webhook.bind_as_scheduler("ml", &binding("app", "gpu-1"));
        if is_let_in { bound.untouched() } else { bound.denied(&["pool \"gpu\""]) }
    }
}

#[test]
fn labels_that_a_binding_copies_onto_the_pod_cannot_change_its_pools() {
    let policy = "pools: [{name: gpu, nodes: {matchLabels: {gpu: 'true'}}, taints: ['nvidia.com/gpu:NoSchedule'], \
                  route: [{namespaces: [shop], podSelector: {matchLabels: {app: app}}}]}]";
    let mut webhook = InProcessWebhook::new(policy).with_nodes(&NODES);
    webhook.store_pod("shop", &pod(&[]));
    let mut relabelling = binding("app", "gpu-1");
    relabelling["metadata"]["labels"] = json!({"topology.kubernetes.io/zone": "a"});
    webhook.create("shop", &relabelling).untouched();
    relabelling["metadata"]["labels"] = json!({"app": "other"});
    webhook.create("shop", &relabelling).denied(&["pool \"gpu\""]);
}
