//! A rule with `expires` is the same rule until then, and no rule afterwards.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::generate::any_policy;
use super::runner::check_with;
use super::webhook::Webhook;

/// Edits each `allow` list, but that of a pool with no labels, which must stay open to all.
fn with_allow_lists(mut policy: Value, edit: impl Fn(&mut Vec<Value>)) -> String {
    let pools = (0..policy["pools"].as_array().unwrap().len())
        .filter(|index| policy["pools"][index]["nodes"].is_object());
    let lists: Vec<_> = pools
        .map(|index| format!("/pools/{index}/allow"))
        .chain(["/allow".into(), "/controlPlane/allow".into()])
        .collect();
    for list in lists {
        policy.pointer_mut(&list).and_then(Value::as_array_mut).map(&edit);
    }
    policy.to_string()
}

#[test]
fn a_rule_holds_until_it_expires_and_never_after() {
    check_with(any_policy(), Just(()), 1, |case, ()| {
        let create = |edit: &dyn Fn(&mut Vec<Value>)| {
            let admission =
                Webhook::of_text(with_allow_lists(case.policy.to_json(), edit), case.cluster)
                    .create(case.request);
            admission.is_admitted().then(|| admission.object["spec"].clone())
        };
        let until = |date: &str| {
            create(&|rules| rules.iter_mut().for_each(|rule| rule["expires"] = json!(date)))
        };
        let (with_rules, without) = (create(&|_| {}), create(&Vec::clear));
        prop_assert_eq!(&until("2999-01-01"), &with_rules);
        prop_assert_eq!(&until("2001-01-01T00:00:00+02:00"), &without);
        Ok(with_rules != without)
    });
}
