//! Verdicts follow changes in the cluster, which the server watches.

use serde_json::json;

use super::{cluster_with_poolguard, prefer_node};
use crate::support::objects::*;
use crate::support::{eventually, policy_text};

#[test]
#[ignore = "needs a control plane"]
fn verdicts_follow_nodes_as_they_join_change_and_leave() {
    let (cluster, _server) = cluster_with_poolguard(&policy_text(""), &["worker"]);
    let (admin, shop) = (cluster.admin(), cluster.tenant("shop", json!({})));
    let critical = pod(&[&tolerate("CriticalAddonsOnly"), &prefer_node("k3s")]);
    let until_admitted_is = |wanted| {
        eventually("the watch", || {
            Some(shop.dry_run(&critical)).filter(|reply| reply.succeeded == wanted)
        })
    };

    cluster.add_nodes(&["k3s node-role.kubernetes.io/control-plane=true"]);
    assert_eq!(shop.schedule(&critical), "k3s", "an untainted node is open");

    admin.run("taint node k3s CriticalAddonsOnly=true:NoExecute").ok();
    until_admitted_is(false).denied(&["CriticalAddonsOnly", "control-plane nodes"]);

    admin.run("delete node k3s").ok();
    until_admitted_is(true).ok();
}
