//! Many rules as one test, which stays short however many they are.
//!
//! Rules that differ in one field alone are merged, which loses nothing. If too many routes remain,
//! each of these steps in turn merges more of them, and calls for more pods:
//!
//! 1. Routes that read the same fields become one. With `team-a` and `app: x`, and `team-b` and
//!    `app: y`, a pod in `team-a` with `app: y` is now sent too.
//! 2. Each keeps one label, and all label keys count as the same field.
//! 3. Each keeps one field.
//!
//! A list that is still too long is cut to prefixes. `allow` rules and their names are left out instead.

use std::collections::BTreeMap;
use std::mem::take;

use indexmap::IndexMap;
use itertools::Itertools;

use super::budget::Shrinkable;
use super::cel::{Approximation, Cel};
use super::field::CelField;
use super::name_set::NameSet;
use super::rule::RuleTests;
use crate::policy::Rule;

/// An ordinary pod fails every rule, so each adds to its delay.
const MAX_RULES: usize = 16;
/// About what one rule's operators weigh.
const BYTES_PER_RULE: usize = 256;

/// Holds if any of its rules does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct RuleSet<'p> {
    rules: Vec<RuleTests<'p>>,
    errs: Approximation,
}

impl<'p> RuleSet<'p> {
    /// True of every request that passes one of the tests.
    pub fn at_least(rules: impl IntoIterator<Item = RuleTests<'p>>) -> Self {
        Self::new(rules, Approximation::Over)
    }

    /// True only of pods that one of the `allow` rules matches.
    pub fn surely_allowed(rules: &'p [Rule]) -> Self {
        Self::new(rules.iter().filter_map(RuleTests::of_allow), Approximation::Under)
    }

    fn new(rules: impl IntoIterator<Item = RuleTests<'p>>, errs: Approximation) -> Self {
        let can_pass = |rule: &RuleTests<'_>| !rule.required.values().any(NameSet::is_empty);
        let mut set = Self { rules: rules.into_iter().filter(can_pass).collect(), errs };
        if set.is_always_true() {
            set.rules = vec![RuleTests::default()];
        }
        let most_fields = set.rules.iter().map(|rule| rule.required.len()).max();
        (0..most_fields.unwrap_or(0)).for_each(|position| set.merge_differing_at(position));
        set.rules.sort();
        set
    }

    pub fn rules(&self) -> &[RuleTests<'p>] {
        &self.rules
    }

    pub fn is_always_true(&self) -> bool {
        self.rules.contains(&RuleTests::default())
    }

    /// True only of requests that both sets of `allow` rules are true of.
    pub fn shared_with(&self, other: &Self) -> Self {
        let pairs =
            self.rules.iter().take(MAX_RULES).cartesian_product(other.rules.iter().take(MAX_RULES));
        let shared = pairs
            .filter(|(left, right)| left.required.keys().eq(right.required.keys()))
            .map(|(left, right)| {
                let fields = left.required.iter().zip(right.required.values());
                let required = fields
                    .map(|((field, left), right)| (*field, left.shared_with(right)))
                    .collect();
                RuleTests { required, ..RuleTests::default() }
            });
        Self::new(shared, Approximation::Under)
    }

    /// Merges the rules that are the same but for the names of their field at this position.
    fn merge_differing_at(&mut self, position: usize) {
        let mut merged = IndexMap::<_, NameSet<'p>>::new();
        for mut rule in take(&mut self.rules) {
            let field = rule.required.keys().nth(position).copied();
            let names = field.and_then(|field| rule.required.remove(&field));
            merged.entry((rule, field)).or_default().add(names.unwrap_or_default());
        }
        let restore = |((rule, field), names): ((RuleTests<'p>, Option<_>), _)| match field {
            Some(field) => rule.and(field, names),
            None => rule,
        };
        self.rules = merged.into_iter().map(restore).collect();
    }

    /// Loosens each rule, then merges those that read the same fields.
    fn merge_by_fields(&mut self, loosen: impl Fn(&mut RuleTests<'p>)) {
        let mut merged = BTreeMap::<_, BTreeMap<_, NameSet<'p>>>::new();
        for mut rule in take(&mut self.rules) {
            loosen(&mut rule);
            let fields = rule.required.keys().copied().collect_vec();
            let required = merged.entry((fields, rule.excluded)).or_default();
            for (field, names) in rule.required {
                required.entry(field).or_default().add(names);
            }
        }
        let restore = |((_, excluded), required)| RuleTests { required, excluded };
        self.rules = merged.into_iter().map(restore).collect();
    }

    /// Returns whether it had too many rules.
    fn limit_rules(&mut self, max_rules: usize) -> bool {
        let had_too_many = self.rules.len() > max_rules;
        match self.errs {
            Approximation::Under => self.rules.truncate(max_rules),
            Approximation::Over => {
                let steps: [fn(&mut RuleTests<'_>); 3] = [|_| {}, keep_one_label, keep_one_field];
                for step in steps {
                    if self.rules.len() > max_rules {
                        self.merge_by_fields(step);
                    }
                }
            }
        }
        had_too_many
    }
}

impl Shrinkable for RuleSet<'_> {
    fn shrink(&mut self, max_bytes: usize) -> bool {
        let mut changed = self.limit_rules((max_bytes / BYTES_PER_RULE).clamp(1, MAX_RULES));
        for rule in &mut self.rules {
            let is_too_long = |names: &NameSet<'_>| names.bytes() > max_bytes;
            if rule.required.get(&CelField::LabelPair).is_some_and(is_too_long) {
                keep_label_keys(rule);
                changed = true;
            }
            for (field, names) in &mut rule.required {
                changed |= names.shrink(max_bytes, field.subject(), self.errs);
            }
            changed |= rule.excluded.values().any(is_too_long);
            rule.excluded.retain(|_, names| !is_too_long(names));
        }
        changed
    }

    /// Rules for the same namespaces share that test.
    fn to_cel(&self) -> Cel {
        let mut by_namespaces = IndexMap::<_, Vec<_>>::new();
        for mut rule in self.rules.iter().cloned() {
            let namespaces = rule.required.remove(&CelField::Namespace);
            by_namespaces.entry(namespaces).or_default().push(rule.to_cel(self.errs));
        }
        let tests = by_namespaces.into_iter().map(|(namespaces, rules)| {
            let is_within = namespaces.map(|names| CelField::Namespace.to_cel(&names, self.errs));
            Cel::all(is_within.into_iter().chain([Cel::any(rules)]))
        });
        Cel::any(tests.sorted_by_key(Cel::cost))
    }
}

/// Keeps the label with the most values, since that one tells the merged routes apart.
fn keep_one_label(rule: &mut RuleTests<'_>) {
    rule.excluded.clear();
    let labels = rule.required.extract_if(.., |field, _| matches!(field, CelField::Label(_)));
    let kept = labels.max_by_key(|(_, values)| (!values.has_globs(), values.iter().count()));
    let Some((CelField::Label(key), values)) = kept else { return };
    if values.has_globs() {
        rule.required.insert(CelField::LabelKey, NameSet::from_iter([key]));
    } else {
        let pairs = values.iter().map(|value| format!("{key}={value}"));
        rule.required.insert(CelField::LabelPair, pairs.collect());
    }
}

/// Keeps the last, so that a route for some pods of a namespace does not take all of them.
fn keep_one_field(rule: &mut RuleTests<'_>) {
    rule.required = rule.required.pop_last().into_iter().collect();
}

fn keep_label_keys(rule: &mut RuleTests<'_>) {
    let pairs = rule.required.remove(&CelField::LabelPair).unwrap_or_default();
    let keys = pairs.iter().filter_map(|pair| Some(pair.split_once('=')?.0)).dedup();
    rule.required.insert(CelField::LabelKey, keys.map(str::to_owned).collect());
}
