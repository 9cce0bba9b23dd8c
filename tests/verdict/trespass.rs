use poolguard::admission::Severity;
use serde_json::json;

use super::{NODES, POOLS, cluster};
use crate::support::in_process::InProcessWebhook;
use crate::support::objects::*;
use crate::support::yaml;

const FENCED: &str =
    "pools: [{name: quiet, nodes: {matchLabels: {a: '1', b: '1'}}, onTrespass: Fence}]";

#[test]
fn an_outsider_with_the_toleration_is_denied_and_told_what_to_do() {
    cluster().create("shop", &pod(&["tolerations: [{key: other}, {key: dedicated, value: 'true'}]"])).denied(&[
        "spec.tolerations[1] (dedicated=true) lets this pod onto the nodes of pool \"payments\".",
        "team NotIn [\"payments\"]",
        "to the allow list of pool \"payments\"",
    ]);
}

#[test]
fn a_denial_lists_every_violation_and_nobody_elses_rules() {
    let each = format!(
        "tolerations: [{{key: nvidia.com/gpu, operator: Exists}}, {{key: dedicated, operator: Exists}}, {{key: {CONTROL_PLANE}}}]"
    );
    let denial = cluster().create("shop", &pod(&[&each])).said(Severity::Deny);
    assert_eq!(denial.lines().count(), 3, "{denial}");
    assert!(!denial.contains("gpu-operator"), "{denial}");
}

#[test]
fn a_pod_that_could_not_land_there_is_untouched() {
    for fields in [
        "tolerations: [{key: dedicated, value: 'false'}]",
        "tolerations: [{key: dedicated, operator: Exists, effect: NoSchedule}]",
        "tolerations: [{operator: Exists, effect: PreferNoSchedule}]",
        "tolerations: [{key: dedicated, operator: Exists}], nodeSelector: {team: shop}",
        "nodeSelector: {team: payments}",
        &pin("payments-1"),
    ] {
        cluster().create("shop", &pod(&[fields])).untouched();
    }
}

#[test]
fn one_open_term_is_enough_to_reach_a_pool() {
    let either = terms(
        "{matchExpressions: [{key: team, operator: DoesNotExist}]}, {matchExpressions: [{key: z, operator: Exists}]}",
    );
    cluster()
        .create("shop", &pod(&[&tolerate("dedicated"), &either]))
        .denied(&["pool \"payments\""]);
}

#[test]
fn an_allowed_pod_comes_by_its_own_tolerations() {
    cluster().create("gpu-operator", &pod(&[&tolerate("nvidia.com/gpu")])).untouched();
    cluster().create("gpu-operator", &pod(&["nodeName: gpu-1"])).untouched();
}

#[test]
fn a_taint_with_no_value_is_reached_by_tolerating_any() {
    let webhook = InProcessWebhook::new(
        "pools: [{name: a, nodes: {matchLabels: {a: b}}, taints: ['sla:NoSchedule']}]",
    );
    for toleration in ["{key: sla, value: gold}", "{key: sla, operator: Gt, value: '5'}"] {
        webhook
            .create("shop", &pod(&[&format!("tolerations: [{toleration}]")]))
            .denied(&["pool \"a\""]);
    }
}

#[test]
fn a_pool_with_no_blocking_taint_is_not_reserved() {
    let webhook = InProcessWebhook::new(
        "pools: [{name: a, nodes: {matchLabels: {a: b}}, taints: ['a:PreferNoSchedule']}]",
    );
    webhook.create("shop", &pod(&[&tolerate("a"), "nodeSelector: {a: b}"])).untouched();
}

#[test]
fn naming_a_pools_node_is_denied() {
    cluster()
        .create("shop", &pod(&["nodeName: gpu-1"]))
        .denied(&["spec.nodeName puts this pod on node \"gpu-1\"", "pool \"gpu\""]);
    cluster()
        .create("shop", &pod(&[&pin("gpu-1"), TOLERATE_ALL]))
        .denied(&["spec.affinity puts this pod on node \"gpu-1\""]);
    cluster().create("shop", &pod(&[&pin("worker"), TOLERATE_ALL])).admitted();
}

#[test]
fn a_fence_on_two_labels_splits_each_term_and_keeps_its_fields() {
    let own = "matchFields: [{key: metadata.name, operator: NotIn, values: [old]}], future: 1";
    let fenced = InProcessWebhook::new(FENCED)
        .create("shop", &pod(&[&terms(&format!("{{{own}}}"))]))
        .admitted();
    let term = |key| {
        yaml(&format!(
            "{{{own}, matchExpressions: [{{key: {key}, operator: NotIn, values: ['1']}}]}}"
        ))
    };
    assert_eq!(*required_terms(&fenced), json!([term("a"), term("b")]));
}

#[test]
fn a_fence_that_leaves_no_node_is_a_denial() {
    InProcessWebhook::new(FENCED)
        .create("shop", &pod(&["nodeSelector: {a: '1', b: '1'}"]))
        .denied(&["leave it no other node"]);
    let by_hostname = pod(&["nodeSelector: {kubernetes.io/hostname: quiet-1}"]);
    InProcessWebhook::new(FENCED)
        .with_nodes(&["quiet-1 a=1 b=1", "worker"])
        .create("shop", &by_hostname)
        .denied(&["no other node"]);
}

#[test]
fn fences_that_multiply_without_end_are_refused_at_the_limit() {
    let pool = |n| {
        format!("{{name: p{n}, nodes: {{matchLabels: {{a{n}: x, b{n}: x}}}}, onTrespass: Fence}}")
    };
    let webhook =
        InProcessWebhook::new(&format!("pools: [{}]", itertools::join((0..40).map(pool), ",")));
    webhook.create("shop", &pod(&[])).denied(&["more than 256 affinity terms"]);
}

#[test]
fn a_toleration_that_the_author_did_not_write_is_fenced_not_denied() {
    let added = "tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]";
    assert_eq!(cluster().create("shop", &pod(&[ZERO_GPUS, added])).mutation.fenced, ["gpu"]);
    cluster()
        .validate("shop", &pod(&[ZERO_GPUS, added]))
        .denied(&["pool \"gpu\"", "gpu NotIn [\"true\"]"]);

    let sharing = "- {name: a100, nodes: {matchLabels: {a100: 'y'}}, taints: ['nvidia.com/gpu=present:NoSchedule']}";
    let webhook = InProcessWebhook::new(&format!("{POOLS}{sharing}"));
    let admission = webhook.create("shop", &pod(&[ONE_GPU]));
    assert_eq!(admission.mutation.fenced, ["a100"]);
    admission.admitted();
}

#[test]
fn a_fence_cannot_hold_against_a_node_with_the_taint_but_not_the_label() {
    let webhook = InProcessWebhook::new(POOLS)
        .with_nodes(&[&NODES[..], &["booting nvidia.com/gpu=present:NoSchedule"]].concat());
    let reason = ["Node \"booting\" has their taint but not their label"];
    webhook.create("shop", &pod(&[ZERO_GPUS, &tolerate("nvidia.com/gpu")])).denied(&reason);
    webhook.create("shop", &pod(&[&exclude("gpu"), &tolerate("nvidia.com/gpu")])).denied(&reason);
    webhook.create("shop", &pod(&["nodeName: booting"])).denied(&["pool \"gpu\""]);
    webhook.create("shop", &pod(&[ONE_GPU])).admitted();
}

#[test]
fn a_fence_holds_once_a_later_one_excludes_the_unlabelled_node() {
    let quiet = "- {name: quiet, nodes: {matchLabels: {quiet: 'y'}}, onTrespass: Fence}";
    let webhook = InProcessWebhook::new(&format!("{POOLS}{quiet}"))
        .with_nodes(&["booting quiet=y nvidia.com/gpu=present:NoSchedule"]);
    let admission = webhook.create("shop", &pod(&[ZERO_GPUS, &tolerate("nvidia.com/gpu")]));
    assert_eq!(admission.mutation.fenced, ["quiet", "gpu"]);
    webhook.create("shop", &admission.admitted()).untouched();
}

#[test]
fn a_pod_past_a_size_limit_is_refused_by_name() {
    let mut heavy = pod(&[]);
    heavy["spec"]["tolerations"] = vec![json!({"key": "a"}); 1_000].into();
    cluster().create("shop", &heavy).untouched();
    heavy["spec"]["tolerations"] = vec![json!({"key": "a"}); 1_001].into();
    cluster()
        .create("shop", &heavy)
        .denied(&["spec.tolerations is over poolguard's limit of 1000"]);
}

#[test]
fn a_member_with_another_taint_than_the_policy_says_is_still_protected() {
    let webhook =
        InProcessWebhook::new(POOLS).with_nodes(&["typo gpu=true nvidia.com/gpu=true:NoSchedule"]);
    let toleration = "tolerations: [{key: nvidia.com/gpu, value: 'true'}]";
    assert_eq!(webhook.create("shop", &pod(&[toleration])).mutation.fenced, ["gpu"]);
    webhook
        .create("shop", &pod(&[toleration, "nodeSelector: {gpu: 'true'}"]))
        .denied(&["pool \"gpu\"", "no other node"]);
    webhook.create("shop", &pod(&[])).untouched();
}

#[test]
fn fences_add_no_more_than_a_pod_may_have() {
    let pool =
        |n| format!("- {{name: p{n}, nodes: {{matchLabels: {{p{n}: v}}}}, onTrespass: Fence}}\n");
    let webhook =
        InProcessWebhook::new(&format!("pools:\n{}", (0..40).map(pool).collect::<String>()));
    let term = |n| format!("{{matchExpressions: [{{key: k{n}, operator: Exists}}]}}");
    let admission =
        webhook.create("shop", &pod(&[&terms(&itertools::join((0..400).map(term), ", "))]));
    admission.denied(&["keeping it off would take more than", "20000 entries"]);
}

#[test]
fn names_too_long_to_hold_against_every_glob_are_denied() {
    let long = "x".repeat(32_000);
    let mut by_resource = pod(&[]);
    by_resource["spec"]["containers"][0]["resources"]["limits"][&long] = "1".into();
    let mut by_account = pod(&[]);
    by_account["spec"]["serviceAccountName"] = format!("{long}x").into();
    for pod in [by_resource, by_account] {
        InProcessWebhook::new("")
            .create("shop", &pod)
            .denied(&["limit of 32000 bytes of resource names"]);
    }
}

#[test]
fn a_top_level_allow_rule_holds_in_every_pool_and_on_the_control_plane() {
    let allow = "allow: [{namespaces: [monitoring, payments], serviceAccounts: [exporter]}]";
    let webhook =
        InProcessWebhook::new(&format!("{allow}{}", super::POOLS)).with_nodes(&super::NODES);
    let exporter = pod(&[TOLERATE_ALL, "serviceAccountName: exporter"]);
    webhook.create("monitoring", &workload("DaemonSet", &exporter)).untouched();
    webhook
        .create("monitoring", &pod(&[TOLERATE_ALL]))
        .denied(&["control-plane nodes and the nodes of pools \"gpu\" and \"payments\""]);
    // It lets a pod in, but not out of its own pool.
    webhook
        .create("payments", &pod(&["serviceAccountName: exporter", "nodeName: worker"]))
        .denied(&["outside pool \"payments\""]);
}
