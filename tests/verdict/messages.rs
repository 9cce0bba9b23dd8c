//! What a denied author is told.

use poolguard::admission::Severity;
use serde_json::json;

use super::cluster;
use crate::support::assert_mentions;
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
         control-plane nodes and the nodes of pools \"gpu\" and \"payments\". Only other pods of namespace \"shop\" may use pool \"gpu\". \
         If the pod needs those nodes, ask a cluster admin to add namespace \"shop\" to their allow lists."
    );
}

#[test]
fn the_pools_that_the_namespace_may_use_are_named() {
    cluster().create("shop", &pod(&[&tolerate("dedicated")])).denied(&["Namespace \"shop\" may use pool \"gpu\"."]);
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
