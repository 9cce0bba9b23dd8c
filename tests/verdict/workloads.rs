use poolguard::admission::Severity;
use poolguard::api::{ObjectName, RuntimeClass, Toleration, TolerationOperator};
use serde_json::Value;

use super::{KUBEADM, POOLS, cluster};
use crate::support::in_process::InProcessWebhook;
use crate::support::objects::*;

fn daemon_set(fields: &[&str]) -> Value {
    workload("DaemonSet", &pod(fields))
}

#[test]
fn every_kind_is_denied_at_apply_with_the_path_to_its_template() {
    for kind in WORKLOAD_KINDS {
        let path = if kind == "CronJob" {
            "spec.jobTemplate.spec.template.spec"
        } else {
            "spec.template.spec"
        };
        let admission =
            cluster().create("shop", &workload(kind, &pod(&[&tolerate(CONTROL_PLANE)])));
        admission.denied(&[&format!("{path}.tolerations[0]"), "control-plane nodes"]);
    }
}

#[test]
fn a_template_whose_pods_will_be_routed_or_fenced_passes_unpatched() {
    for fields in [&[ONE_GPU][..], &[ZERO_GPUS, &tolerate("nvidia.com/gpu")]] {
        cluster().create("shop", &workload("Deployment", &pod(fields))).untouched();
    }
}

#[test]
fn a_custom_resource_of_the_same_name_is_not_judged() {
    let mut custom = workload("Job", &pod(&[TOLERATE_ALL]));
    custom["apiVersion"] = "example.com/v1".into();
    cluster().create("shop", &custom).untouched();
}

#[test]
fn a_selector_that_conflicts_with_the_runtime_class_draws_a_warning() {
    let mut webhook = cluster();
    let class = RuntimeClass {
        node_selector: [("sandbox".into(), "kata".into())].into(),
        ..RuntimeClass::default()
    };
    webhook.store_mut().runtime_classes.insert(ObjectName::global("vm"), class);
    let conflicting = pod(&["runtimeClassName: vm", "nodeSelector: {sandbox: gvisor}"]);
    webhook
        .create("shop", &workload("Job", &conflicting))
        .warned(&["sandbox=gvisor", "sandbox=kata"]);
}

#[test]
fn a_bad_workload_may_be_scaled_but_not_restarted() {
    let old = workload("Deployment", &pod(&[&tolerate(CONTROL_PLANE)]));
    let mut new = old.clone();
    new["spec"]["replicas"] = 0.into();
    cluster()
        .update("shop", &old, &new)
        .warned(&["New pods will be denied", "control-plane nodes"]);
    new["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"] =
        "now".into();
    cluster().update("shop", &old, &new).denied(&["control-plane nodes"]);
}

#[test]
fn a_runtime_classs_tolerations_count() {
    let mut webhook = cluster();
    let tolerations =
        vec![Toleration { operator: TolerationOperator::Exists, ..Toleration::default() }];
    webhook.store_mut().runtime_classes.insert(
        ObjectName::global("kata"),
        RuntimeClass { tolerations, ..RuntimeClass::default() },
    );
    let sandboxed = workload("Job", &pod(&["runtimeClassName: kata"]));
    webhook.create("shop", &sandboxed).denied(&[
        "spec.template.spec.runtimeClassName (RuntimeClass \"kata\"",
        "control-plane nodes",
    ]);
}

#[test]
fn what_a_release_may_create_next_is_only_a_warning() {
    cluster()
        .create("shop", &workload("Job", &pod(&["runtimeClassName: kata"])))
        .warned(&["RuntimeClass \"kata\", which does not exist"]);
    let claiming = pod(&[
        "resourceClaims: [{name: a, resourceClaimTemplateName: one-gpu}]",
        &tolerate("nvidia.com/gpu"),
    ]);
    cluster()
        .create("shop", &workload("Job", &claiming))
        .warned(&["ResourceClaimTemplate \"one-gpu\""]);
}

#[test]
fn a_daemon_set_is_admitted_once_the_printed_affinity_is_pasted() {
    for (namespace, fields) in
        [("payments", &[][..]), ("shop", &[TOLERATE_ALL]), ("shop", &[ONE_GPU, &exclude("old")])]
    {
        let mut written = daemon_set(fields);
        paste_advice(&cluster().create(namespace, &written).said(Severity::Deny), &mut written);
        cluster().create(namespace, &written).untouched();
    }
}

#[test]
fn a_daemon_set_that_would_get_no_pods_is_told_so() {
    let selecting = daemon_set(&["nodeSelector: {team: payments}"]);
    cluster().create("payments", &selecting).warned(&["will get no pods", "\"key\":\"dedicated\""]);
}

#[test]
fn a_daemon_set_needs_to_exclude_only_the_control_plane_labels_in_use() {
    let excluding = |label| daemon_set(&[TOLERATE_ALL, &exclude(label)]);
    let old_label = "node-role.kubernetes.io/master";
    InProcessWebhook::new("").create("shop", &excluding(old_label)).untouched();
    InProcessWebhook::new("")
        .with_nodes(&[KUBEADM])
        .create("shop", &excluding(CONTROL_PLANE))
        .untouched();
    InProcessWebhook::new("")
        .with_nodes(&[KUBEADM])
        .create("shop", &excluding(old_label))
        .denied(&["control-plane nodes"]);
}

#[test]
fn a_daemon_set_is_denied_at_apply_if_one_of_its_pods_would_be() {
    let webhook = InProcessWebhook::new(POOLS).with_nodes(&["untainted gpu=true"]);
    webhook.create("shop", &pod(&[&pin("untainted")])).denied(&["pool \"gpu\""]);
    webhook.create("shop", &daemon_set(&[])).denied(&["pool \"gpu\"", "\"operator\":\"NotIn\""]);
}

#[test]
fn a_template_that_names_its_node_counts_the_fences_that_its_pods_will_get() {
    let nodes = [
        "old node-role.kubernetes.io/master node-role.kubernetes.io/master:NoSchedule",
        "untainted node-role.kubernetes.io/control-plane",
    ];
    let webhook = InProcessWebhook::new("controlPlane: {onTrespass: Fence}").with_nodes(&nodes);
    let pinned = pod(&[&pin("old")]);
    webhook.create("shop", &pinned).admitted();
    webhook.create("shop", &workload("Deployment", &pinned)).untouched();
}
