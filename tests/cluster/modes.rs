//! Pools in the `warn` and `audit` modes.

use super::{SHARED, prefer_node, tenant};
use crate::support::assert_mentions;
use crate::support::objects::*;

#[test]
#[ignore = "needs a control plane"]
fn a_pool_in_warn_routes_its_members_and_warns_outsiders() {
    assert_eq!(tenant("warn-member").schedule(&pod(&[&prefer_node("worker")])), "warned");
    let shop = tenant("warn-outsider");
    shop.create(&pod(&[&tolerate("warn"), &prefer_node("warned")]))
        .warned(&["Would be denied", "pool \"warned\""]);
    assert_eq!(shop.place_of("app"), "warned");
}

#[test]
#[ignore = "needs a control plane"]
fn a_pool_in_audit_only_logs() {
    assert_eq!(tenant("audit-member").schedule(&pod(&[])), "worker");
    let shop = tenant("audit-outsider");
    assert_eq!(shop.create(&pod(&[&tolerate("audit"), &prefer_node("audited")])).stderr, "");
    assert_eq!(shop.place_of("app"), "audited");
    assert_mentions(&SHARED.1.log_line("audit-member"), &["Would be routed to pool"]);
    assert_mentions(
        &SHARED.1.log_line("audit-outsider"),
        &["Would be denied: spec.tolerations[0]"],
    );
}
