//! What a denied author is told.

use poolguard::admission::Severity;
use serde_json::json;

use super::{POOLS, cluster};
use crate::support::assert_mentions;
use crate::support::in_process::InProcessWebhook;
use crate::support::objects::*;

#[test]
fn one_toleration_gives_one_line_that_starts_with_the_fix_and_names_the_usable_pools() {
    let admission = cluster().create("shop", &workload("Deployment", &pod(&[TOLERATE_ALL])));
    let [finding] = &admission.validation.findings[..] else {
        panic!("{:?}", admission.validation)
    };
    assert_eq!(Vec::from_iter(finding.pools()), ["gpu", "payments", "controlPlane"]);
    assert_eq!(
        finding.to_string(),
        "Name the taints that this pod needs. spec.template.spec.tolerations[0] (any key, Exists) lets this pod onto \
         control-plane nodes and the nodes of pools \"gpu\" and \"payments\". Some pods of namespace \"shop\" may use pool \"gpu\", but not this one. \
         If the pod needs those nodes, ask a cluster admin to add namespace \"shop\" to their allow lists."
    );
}

#[test]
fn the_pools_that_the_namespace_may_use_are_named() {
    cluster()
        .create("shop", &pod(&[&tolerate("dedicated")]))
        .denied(&["Namespace \"shop\" may use pool \"gpu\"."]);
}

#[test]
fn a_persons_bare_pod_is_offered_a_rule_for_that_person() {
    for (user, advice) in [
        ("on\"call", r#"add {users: ["on\"call"]} or a groups rule to controlPlane.allow"#),
        (
            "system:serviceaccount:kube-system:job-controller",
            r#"add namespace "shop" to controlPlane.allow"#,
        ),
    ] {
        let mut request = review("shop", &pod(&["nodeName: cp", TOLERATE_ALL]), None);
        request["request"]["userInfo"] = json!({"username": user});
        assert_mentions(
            &cluster().admit(request).said(Severity::Deny),
            &["Choose another node.", advice],
        );
    }
}

#[test]
fn a_namespace_that_its_pool_holds_is_not_offered_later_pools() {
    let webhook = InProcessWebhook::new(
        "pools: [{name: payments, nodes: {matchLabels: {pool: payments}}, route: [{namespaces: [payments]}]}, \
         {name: gpu, nodes: {matchLabels: {pool: gpu}}, route: [{resources: [nvidia.com/gpu]}]}]",
    );
    webhook.create("payments", &pod(&[TOLERATE_ALL])).denied(&["may use pool \"payments\"."]);
}

#[test]
fn a_daemon_set_is_warned_of_a_node_that_has_the_controllers_substitute_taint() {
    let webhook =
        InProcessWebhook::new(POOLS).with_nodes(&["busy team=payments dedicated=true:NoSchedule"]);
    let agent = |effect| {
        pod(&[
            "nodeSelector: {team: payments}",
            &format!("tolerations: [{{key: dedicated, value: 'true', effect: '{effect}'}}]"),
        ])
    };
    webhook
        .create("payments", &workload("DaemonSet", &agent("NoExecute")))
        .warned(&["no new pod on node \"busy\"", "NoSchedule"]);
    webhook.create("payments", &workload("DaemonSet", &agent(""))).untouched();
}
