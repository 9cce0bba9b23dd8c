//! Pod templates are checked when their workloads are applied.

use serde_json::{Value, json};

use super::{payments_tenant, tenant};
use crate::support::objects::*;

#[test]
#[ignore = "needs a control plane"]
fn every_kind_is_denied_at_apply() {
    let shop = tenant("kinds");
    for kind in WORKLOAD_KINDS {
        shop.create(&workload(kind, &pod(&[&tolerate(CONTROL_PLANE)])))
            .denied(&["template.spec.tolerations[0]", "control-plane nodes"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_workload_applied_twice_keeps_its_template_and_its_pods_are_routed() {
    let team = payments_tenant("twice");
    for kind in ["Deployment", "Job", "StatefulSet"] {
        let written = workload(kind, &pod(&[]));
        team.feed("apply -f -", &written).ok();
        let again = team.feed("apply -o json -f -", &written).json();
        let spec = &again["spec"]["template"]["spec"];
        assert_eq!(
            json!([again["metadata"]["generation"], spec["tolerations"], spec["affinity"]]),
            json!([1, null, null])
        );
        assert_eq!(team.places_of(&kind.to_lowercase(), 1), ["payments"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_daemon_set_is_told_what_to_paste_and_then_runs_in_the_right_places() {
    let everywhere_allowed = ["audited", "warned", "worker"];
    for (user, fields, wanted) in [
        (payments_tenant("team-daemons"), &[][..], &["payments"][..]),
        (tenant("daemons"), &[TOLERATE_ALL], &everywhere_allowed),
    ] {
        let mut daemon_set = workload("DaemonSet", &pod(fields));
        let reply = user.create(&daemon_set);
        paste_advice(&reply.stderr, &mut daemon_set);
        reply.denied(&["A DaemonSet's pods cannot be steered"]);
        user.create(&daemon_set).ok();
        assert_eq!(user.places_of("daemonset", wanted.len()), wanted);
        let status = crate::support::eventually("its status", || {
            Some(user.get("daemonset daemonset")["status"].take())
                .filter(|status| status["observedGeneration"] == 1)
        });
        assert_eq!(status["desiredNumberScheduled"], wanted.len());
    }
}

#[test]
#[ignore = "needs a control plane"]
fn what_is_older_than_its_route_can_be_wound_down_but_not_restarted() {
    let shop = tenant("older");
    let outside = pod(&["nodeSelector: {zone: a}", &exclude("team")]);
    let mut finalized = outside.clone();
    finalized["metadata"]["finalizers"] = json!(["example.com/hold"]);
    shop.create(&finalized).ok();
    shop.create(&workload("Deployment", &outside)).ok();
    assert_eq!([shop.place_of("app")], *shop.places_of("deployment", 1));

    shop.as_admin().run("label namespace older team=payments").ok();
    crate::support::eventually("the new route", || {
        (!shop.dry_run(&named("probe", outside.clone())).succeeded).then_some(())
    });

    let before: Value = shop.get("pod app")["spec"].take();
    shop.patch("pod app", json!([{"op": "remove", "path": "/metadata/finalizers"}])).ok();
    assert_eq!(shop.get("pod app")["spec"], before);
    shop.run("rollout restart deployment deployment").denied(&["rules out pool \"payments\""]);
    shop.patch(
        "deployment deployment",
        json!([{"op": "add", "path": "/spec/replicas", "value": 0}]),
    )
    .warned(&["New pods will be denied"]);
}
