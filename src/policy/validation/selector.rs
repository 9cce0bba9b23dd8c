//! Checks label selectors.

use serde_saphyr::Spanned;

use super::{Problems, per_namespace_label};
use crate::api::{LabelOperator, LabelSelector, Text, names};
use crate::policy::document;

pub fn selector(written: &Spanned<document::Selector>, problems: &mut Problems) -> LabelSelector {
    without(written, None, problems)
}

/// Leaves out the label of `matchLabels` that holds `$(value)`.
pub fn without(
    written: &Spanned<document::Selector>,
    value_key: Option<&String>,
    problems: &mut Problems,
) -> LabelSelector {
    let before = problems.found.len();
    let mut selector = LabelSelector::default();
    for (key, place) in &written.value.match_labels {
        check_key(key, place, problems);
        if value_key == Some(key) {
            continue;
        } else if place.value.is_none() {
            problems.report(place, "this label has no value. Write \"\" for an empty one, or use operator Exists for any");
        }
        let value = place.value.as_deref().unwrap_or_default();
        check_value(value, place, problems);
        selector.require(key, LabelOperator::In, &[value]);
    }
    for document::Expression { key, operator, values } in &written.value.match_expressions {
        check_key(&key.value, key, problems);
        values.iter().for_each(|value| check_value(&value.value, value, problems));
        match (matches!(operator, LabelOperator::In | LabelOperator::NotIn), values.is_empty()) {
            (true, true) => {
                problems.report(key, format!("{operator} needs values. List at least one"))
            }
            (false, false) => problems.report(
                key,
                format!("{operator} takes no values. Remove them, or use In or NotIn"),
            ),
            _ => {}
        }
        let values: Vec<_> = values.iter().map(|value| &*value.value).collect();
        selector.require(&key.value, *operator, &values);
    }
    if selector.requirements().is_empty() && value_key.is_none() {
        problems.report(written, "this selector is empty, so it would match everything. Add matchLabels or matchExpressions");
    } else if problems.found.len() == before && !selector.is_satisfiable() {
        problems.report(written, "nothing can match this selector, since all its parts must hold. To mean \"or\", use one In with several values");
    }
    selector
}

pub fn check_key<T>(key: &str, place: &Spanned<T>, problems: &mut Problems) {
    if !names::is_qualified_name(key) {
        let key = Text::from(key);
        problems.report(
            place,
            format!(
                "\"{key}\" is not a label key. Write it as name or example.com/name, with no globs"
            ),
        );
    }
}

fn check_value<T>(value: &str, place: &Spanned<T>, problems: &mut Problems) {
    if let Some(message) = per_namespace_label::misplaced(value) {
        problems.report(place, message);
    } else if !names::is_label_value(value) {
        let value = Text::from(value);
        problems.report(place, format!("\"{value}\" is not a label value. Use up to 63 letters, digits, '-', '_' and '.', with no globs"));
    }
}
