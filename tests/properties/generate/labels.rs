//! Labels and selectors.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::names::LabelNames;
use super::one_or_two;
use crate::properties::model::Operator::{DoesNotExist, Exists, In, NotIn};
use crate::properties::model::{Labels, Requirement, Selector};

pub fn labels(names: LabelNames) -> impl Strategy<Value = Labels> {
    vec((select(names.keys), select(names.values)), 0..=3).prop_map(Labels::from_iter)
}

pub fn requirement(names: LabelNames) -> impl Strategy<Value = Requirement> {
    let operator = select(&[In, In, In, In, In, NotIn, NotIn, Exists, DoesNotExist][..]);
    (select(names.keys), operator, one_or_two(names.values)).prop_map(|(key, operator, values)| {
        Requirement::new(key, operator, if matches!(operator, In | NotIn) { &values } else { &[] })
    })
}

/// It names each key once, so that it cannot contradict itself.
pub fn selector(names: LabelNames) -> impl Strategy<Value = Selector> {
    vec(requirement(names), 1..=2).prop_map(|mut match_expressions| {
        match_expressions.dedup_by(|second, first| second.key == first.key);
        Selector { match_expressions }
    })
}
