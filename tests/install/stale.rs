//! A replica notices when it no longer hears from the API server.

use serde_json::json;

use super::{Installation, POOLS};
use crate::support::objects::*;
use crate::support::{assert_mentions, until};

const AGE: &str = r#"watch_age_seconds{resource="namespaces"}"#;

#[test]
#[ignore = "needs a control plane"]
fn a_silent_connection_is_replaced_and_stale_facts_let_no_pod_in() {
    let install = Installation::with_policy(
        &POOLS.replace("[monitoring]}", "[monitoring]}, {users: [tenant], namespaces: [debug]}"),
    );
    let shop = install.cluster.tenant("shop", json!({}));
    let payments = install.cluster.tenant("pay", json!({"team": "payments"}));
    let debug = install.cluster.tenant("debug", json!({}));
    let replicas = install.start(1);
    let intruder = pod(&[&tolerate("dedicated")]);
    payments.dry_run(&intruder).ok();

    install.api_server_relay.silence();
    install.cluster.admin().run("label namespace pay team-").ok();
    until("the next watch", || !payments.dry_run(&intruder).succeeded);
    payments.dry_run(&intruder).denied(&["pool \"payments\""]);
    assert!(replicas[0].metric(r#"watch_errors_total{resource="namespaces"}"#) > 0.0);

    install.cluster.admin().run("label namespace pay team=payments").ok();
    until("the label", || payments.dry_run(&intruder).succeeded);
    install.api_server_relay.cut();
    until("the cache to age", || replicas[0].metric(AGE) > 30.0);
    payments.dry_run(&intruder).denied(&["namespace \"pay\", which could not be read"]);
    assert_mentions(&shop.schedule(&pod(&[])), &["worker"]);
    debug.dry_run(&pod(&["nodeName: cp", TOLERATE_ALL])).ok();
    assert_eq!(replicas[0].probe("/readyz").0, 200);

    install.connect_api_server();
    until("the watches", || {
        replicas[0].metric(AGE) < 25.0 && payments.dry_run(&intruder).succeeded
    });
}
