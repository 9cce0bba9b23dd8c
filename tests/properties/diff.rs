//! If any pod's verdict differs between two policies, `diff` reports a difference.

use poolguard::policy::Policy;
use poolguard::reports::diff::differences;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use super::case::Case;
use super::generate::any_policy;
use super::runner::check_with;
use super::webhook::Webhook;

/// The pointer to each value, at any depth.
fn pointers(value: &Value, own: String, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| pointers(value, format!("{own}/{key}"), found))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| pointers(item, format!("{own}/{index}"), found)),
        _ => {}
    }
    found.push(own);
}

/// Policies that each differ from `policy` in one place, since a large change would hide a field that is overlooked.
fn neighbours(policy: &Value, other: &Value, choices: &[Index]) -> Vec<Value> {
    let [own, others] = [policy, other].map(|policy| {
        let mut found = Vec::new();
        pointers(policy, String::new(), &mut found);
        found
    });
    let unmodelled = [
        ("/pools/0/default", json!(true)),
        ("/pools/0/weight", json!(7)),
        ("/pools/0/runtimeClassName", json!("special")),
        ("/pools/0/tolerations", json!([{"key": "other", "operator": "Exists"}])),
        ("/pools/0/allow/0/expires", json!("2001-01-01")),
        ("/controlPlane/allow/0/expires", json!("2001-01-01")),
        ("/pools/0/route/0/namespaces/-", json!("*")),
    ];
    let by_label = json!([{"op": "add", "path": "/pools/0/perNamespaceLabel", "value": "tier"}, {"op": "add", "path": "/pools/0/nodes", "value": {"matchLabels": {"a": "$(value)"}}}]);
    let edits = choices.iter().flat_map(|choice| {
        let (theirs, (path, value)) = (choice.get(&others), choice.get(&unmodelled));
        [
            json!([{"op": "remove", "path": choice.get(&own)}]),
            json!([{"op": "replace", "path": theirs, "value": other.pointer(theirs)}]),
            json!([{"op": "add", "path": theirs, "value": other.pointer(theirs)}]),
            json!([{"op": "move", "from": choice.get(&own), "path": format!("{}/0", choice.get(&own).rsplit_once('/').unwrap_or_default().0)}]),
            json!([{"op": "add", "path": path, "value": value}]),
        ]
    });
    let edited = |edit| {
        let mut policy = policy.clone();
        json_patch::patch(&mut policy, &serde_json::from_value::<json_patch::Patch>(edit).ok()?)
            .ok()?;
        Some(policy)
    };
    edits.chain([by_label]).filter_map(edited).collect()
}

fn verdict(webhook: &Webhook, case: &Case) -> Value {
    let admission = webhook.create(case.request);
    let findings = admission.mutation.findings.iter().chain(&admission.validation.findings);
    json!([
        admission.object,
        Vec::from_iter(findings.map(|finding| json!([
            finding.severity,
            finding.reason,
            finding.pool
        ])))
    ])
}

#[test]
fn a_difference_in_any_verdict_is_reported() {
    check_with(
        any_policy(),
        (any_policy().boxed(), any::<[Index; 3]>()),
        20,
        |case, (other, choices)| {
            let (before, mut differs) = (verdict(case.webhook, case), false);
            prop_assert!(
                differences(case.webhook.parsed_policy(), case.webhook.parsed_policy()).is_empty()
            );
            for text in neighbours(&case.policy.to_json(), &other.to_json(), choices)
                .iter()
                .map(Value::to_string)
            {
                let Ok(new) = Policy::parse("new", text.as_bytes()) else { continue };
                let is_reported = !differences(case.webhook.parsed_policy(), &new).is_empty();
                // One reported change that matters to the pod is enough to count it as checked.
                if !is_reported || !differs {
                    let is_the_same =
                        verdict(&Webhook::of_text(text.clone(), case.cluster), case) == before;
                    prop_assert!(is_the_same || is_reported, "not reported: {text}");
                    differs |= !is_the_same;
                }
            }
            Ok(differs)
        },
    );
}
