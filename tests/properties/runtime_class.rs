//! A pool's RuntimeClass opens no way past either guarantee.

use poolguard::admission::Severity;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use super::case::Case;
use super::generate::{any_policy, toleration};
use super::model::{OnTrespass, Scheduling};
use super::runner::{check, check_with};
use super::webhook::Webhook;

fn with_classes(case: &Case) -> Webhook {
    let mut policy = case.policy.to_json();
    for pool in
        policy["pools"].as_array_mut().unwrap().iter_mut().filter(|pool| pool["route"].is_array())
    {
        pool["runtimeClassName"] = "special".into();
    }
    Webhook::of_text(policy.to_string(), case.cluster)
}

#[test]
fn a_routed_pod_gets_the_class_and_keeps_both_guarantees() {
    let class = (vec(toleration(), 0..=2), prop::option::of(prop::sample::select(&["1", "2"][..])));
    check_with(any_policy(), class, 5, |case, (tolerations, label)| {
        if !case.cluster.is_known {
            return Ok(false);
        }
        let selector = label.map_or(json!({}), |value| json!({"b": value}));
        let webhook = with_classes(case).with_runtime_class(
            "special",
            json!({"tolerations": tolerations, "nodeSelector": selector}),
        );
        let admission = webhook.create(case.request);
        let has_the_class = admission.object["spec"]["runtimeClassName"] == "special";
        let is_routed = case.entitlements().routing_pools().next().is_some();
        prop_assert!(is_routed || !has_the_class);
        if !admission.is_admitted() || !has_the_class {
            prop_assert!(
                !admission.is_admitted()
                    || !is_routed
                    || admission.said(Severity::Warn).contains("conflicts")
            );
            return Ok(false);
        }
        // The API server then adds these.
        let mut scheduling = Scheduling::of(&admission.object);
        scheduling.tolerations.extend(tolerations.iter().cloned());
        scheduling.node_selector.extend(label.map(|value| ("b".into(), value.into())));
        // Its author is not to blame for the class's tolerations, so it is fenced, not denied.
        let mut policy = case.policy.clone();
        if !tolerations.is_empty() {
            policy.control_plane.on_trespass = Some(OnTrespass::Fence);
        }
        Case { policy: &policy, ..*case }.assert_no_trespass(&scheduling)?;
        case.assert_confined(&scheduling)?;
        Ok(true)
    });
}

#[test]
fn a_class_that_does_not_exist_is_named_and_never_given() {
    check(5, |case| {
        let entitlements = case.entitlements();
        if !case.cluster.is_known
            || entitlements.routing_pools().next().is_none()
            || !entitlements.undecided_pools.is_empty()
        {
            return Ok(false);
        }
        let admission = with_classes(case).create(case.request);
        let said = admission.said(Severity::Deny) + &admission.said(Severity::Warn);
        prop_assert!(said.contains("RuntimeClass \"special\", which does not exist"), "{said}");
        prop_assert!(admission.object["spec"]["runtimeClassName"].is_null());
        Ok(true)
    });
}
