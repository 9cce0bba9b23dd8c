//! Edits to the policy's ConfigMap and to the webhook configurations, while replicas run.

use serde_json::json;

use super::{ALL_CONFIGURATIONS, Installation, POOLS, ROUTING_CONFIGURATION};
use crate::support::objects::*;
use crate::support::{assert_mentions, policy_text, until};

const TYPO: &str = "poolz: []";

#[test]
#[ignore = "needs a control plane"]
fn a_bad_edit_is_refused_and_one_that_gets_through_changes_nothing() {
    let install = Installation::with_policy(POOLS);
    let replicas = install.start(2);
    let shop = install.cluster.tenant("shop", json!({}));
    install
        .set_policy(TYPO)
        .denied(&["policy.yaml:3:1: unknown field `poolz`", "The policy in force is unchanged"]);
    install.edit_policy(json!({"data": null})).denied(&["no key that ends in .yaml"]);
    install.admin().run("create configmap another --from-literal policy.yaml=junk").ok();

    for upgrade in [
        json!({"annotations": {"poolguard.dev/image": "poolguard:next"}}),
        json!({"labels": {"app.kubernetes.io/version": "99.0.0"}}),
    ] {
        install.set_policy(POOLS).ok();
        install
            .edit_policy(json!({"metadata": upgrade, "data": {"policy.yaml": policy_text(TYPO)}}))
            .warned(&["`poolz`"]);
    }
    install
        .edit_policy(
            json!({"metadata": {"labels": null}, "data": {"policy.yaml": "half: repaired"}}),
        )
        .warned(&["`half`"]);
    for replica in &replicas {
        assert_mentions(&replica.log_line("policy refused"), &["`poolz`", "ERROR"]);
        until("the metric", || replica.metric("policy_valid") == 0.0);
    }
    assert_eq!(shop.schedule(&pod(&[ONE_GPU])), "gpu-1");

    let new_replica = install.launch(1, &[]);
    new_replica[0].log_line("policy refused");
    assert_eq!(new_replica[0].probe("/readyz"), (503, "waiting for a valid policy\n".into()));

    install.set_policy(&format!("mode: Warn{POOLS}")).ok();
    new_replica[0].wait_until_ready();
    until("the repair", || replicas.iter().all(|replica| replica.metric("policy_valid") == 1.0));
    shop.dry_run(&pod(&[TOLERATE_ALL])).warned(&["Would be denied"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_deleted_config_map_leaves_the_policy_in_force_until_another_is_made() {
    let install = Installation::with_policy(POOLS);
    let replicas = install.start(1);
    install.admin().run("delete configmap poolguard").ok();
    replicas[0].log_line("ConfigMap poolguard does not exist");
    install.cluster.admin().dry_run(&pod(&[&tolerate("dedicated")])).denied(&["pool \"payments\""]);

    install
        .admin()
        .feed("create configmap poolguard --from-file policy.yaml=/dev/stdin", policy_text(""))
        .ok();
    install.await_policy();
    assert!(!json!(install.configurations()).to_string().contains("by-label"));
    install.cluster.admin().dry_run(&pod(&[&tolerate("dedicated")])).ok();
}

#[test]
#[ignore = "needs a control plane"]
fn what_is_tampered_with_is_mended_and_a_newer_replicas_claim_expires() {
    let install = Installation::with_policy(POOLS);
    let replicas = install.start(1);
    let admin = install.admin();
    let in_sync = || replicas[0].metric("registration_in_sync") == 1.0;
    let first_webhook = || install.configurations()[0]["webhooks"][0].take();
    let original = first_webhook();
    let tamper = |annotation: &str| {
        admin
            .run(&format!("annotate --overwrite {ALL_CONFIGURATIONS} poolguard.dev/{annotation}"))
            .ok();
        let operations = json!([
            {"op": "add", "path": "/webhooks/0/matchConditions/0/expression", "value": "true"},
            {"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"},
        ]);
        admin.patch(ROUTING_CONFIGURATION, operations).ok();
        until("the caBundle", || first_webhook()["clientConfig"] == original["clientConfig"]);
        first_webhook()["matchConditions"][0]["expression"].take()
    };
    assert_eq!(tamper("policy-revision=999999999"), original["matchConditions"][0]["expression"]);
    install.await_policy();

    // As after a rollout is undone, the later binary never answers.
    assert_eq!(tamper("version=99.0.0"), "true");
    until("the metric", || !in_sync());
    replicas[0].log_line("has the rules of a newer replica");
    until("the claim to expire", || first_webhook() == original && in_sync());
}

#[test]
#[ignore = "needs a control plane"]
fn a_removed_entry_is_put_back_as_shipped_or_else_reported() {
    const VALIDATING: &str = "validatingwebhookconfiguration/poolguard";
    let install = Installation::with_policy(POOLS);
    let replicas = install.start(1);
    let admin = install.admin();
    let entries = || {
        install
            .configurations()
            .into_iter()
            .map(|mut object| object["webhooks"].take())
            .collect::<Vec<_>>()
    };
    let original = entries();
    for configuration in [ROUTING_CONFIGURATION, VALIDATING] {
        admin.patch(configuration, json!([{"op": "remove", "path": "/webhooks"}])).ok();
    }
    until("the entries", || entries() == original);

    // While the last configuration is missing, as in a rollback, its owner routes.
    admin.run(&format!("delete {ROUTING_CONFIGURATION}")).ok();
    replicas[0].log_line("zzzz-poolguard does not exist");
    assert_eq!(install.cluster.tenant("shop", json!({})).schedule(&pod(&[ONE_GPU])), "gpu-1");
    install.cluster.admin().feed("apply -f -", install.manifests()).ok();
    until("the metric", || replicas[0].metric("registration_in_sync") == 1.0);

    let selector =
        |value| json!([{"op": "replace", "path": "/webhooks/0/objectSelector", "value": value}]);
    admin.patch(VALIDATING, selector(json!({"matchLabels": {"a": "b"}}))).ok();
    replicas[0].log_line("has an objectSelector on the entry pods.poolguard.dev");
    assert_eq!(replicas[0].metric("registration_in_sync"), 0.0);
    admin.patch(VALIDATING, selector(json!({}))).ok();

    admin.run(&format!("label --overwrite {VALIDATING} app.kubernetes.io/version=0.0.1")).ok();
    admin.patch(VALIDATING, json!([{"op": "remove", "path": "/webhooks/0"}])).ok();
    replicas[0].log_line("lacks the entry pods.poolguard.dev");
    assert_eq!(replicas[0].metric("registration_in_sync"), 0.0);
}
