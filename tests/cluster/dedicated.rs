//! A pool that is dedicated to one team.

use super::{payments_tenant, prefer_node, tenant};
use crate::support::objects::*;
use crate::support::yaml;

#[test]
#[ignore = "needs a control plane"]
fn a_member_lands_in_its_pool_and_cannot_leave() {
    let team = payments_tenant("members");
    assert_eq!(team.schedule(&pod(&[&prefer_node("worker")])), "payments");
    team.create(&pod(&["nodeSelector: {team: shop}"])).denied(&["rules out pool \"payments\""]);
    for pinned in ["nodeName: worker", &pin("worker")] {
        team.create(&pod(&[pinned])).denied(&["node \"worker\", outside pool \"payments\""]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_members_toleration_for_its_pool_comes_before_a_keyless_one_with_a_time_limit() {
    let timed = "tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 5}]";
    let stored = payments_tenant("timed").dry_run(&pod(&[timed])).json();
    let [first, second] = [0, 1].map(|index| &stored["spec"]["tolerations"][index]);
    assert_eq!(
        *first,
        yaml("{key: dedicated, operator: Equal, value: payments, effect: NoExecute}")
    );
    assert_eq!(second["tolerationSeconds"], 5);
}

#[test]
#[ignore = "needs a control plane"]
fn an_outsider_is_denied_and_one_that_could_not_land_is_left_alone() {
    let shop = tenant("outsiders");
    shop.create(&pod(&[&tolerate("dedicated")]))
        .denied(&["spec.tolerations[0] (dedicated, Exists)", "pool \"payments\""]);
    shop.create(&pod(&["nodeName: gpu-a"])).denied(&["spec.nodeName", "pool \"gpu\""]);
    assert_eq!(shop.schedule(&pod(&["nodeSelector: {team: payments}"])), "Pending");
    assert_eq!(shop.schedule(&pod(&[&tolerate("dedicated"), &exclude("team")])), "worker");
}

#[test]
#[ignore = "needs a control plane"]
fn an_outsider_is_fenced_where_the_pool_says_so() {
    let shop = tenant("fenced");
    assert_eq!(shop.schedule(&pod(&[&tolerate("ledger"), &prefer_node("ledger")])), "worker");
    for selector in ["ledger: 'true'", "kubernetes.io/hostname: ledger"] {
        shop.create(&pod(&[&tolerate("ledger"), &format!("nodeSelector: {{{selector}}}")]))
            .denied(&["leave it no other node"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_tenant_with_two_pools_gets_the_first_unless_its_pod_selects_the_second() {
    let team = payments_tenant("two-pools");
    assert_eq!(team.schedule(&pod(&[&prefer_node("ledger")])), "payments");
    assert_eq!(team.schedule(&pod(&["nodeSelector: {ledger: 'true'}"])), "ledger");
    assert_eq!(team.schedule(&pod(&["nodeSelector: {zone: d}"])), "ledger");
}
