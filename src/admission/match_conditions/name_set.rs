//! Names and globs that a condition tests one value against, and how to make do with fewer.

use std::borrow::Cow;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::cel::{self, Approximation, Cel};
use crate::api::cut_to;
use crate::policy::NamePatterns;

/// The most that one regular expression may cost, over all the values that it is run on.
const MAX_GLOB_COST: usize = 150_000;
/// What quotes, separators and escapes add to a name.
const BYTES_PER_NAME: usize = 3;
/// No valid name is longer, so cutting a pattern there loses nothing.
const MAX_PREFIX_BYTES: usize = 320;

/// The values of one kind that a request holds, such as its tolerations' keys.
#[derive(Clone, Copy)]
pub(super) struct Subject {
    /// How many are tested at most.
    pub max_count: usize,
    /// The longest that is matched against globs.
    pub max_length: usize,
    /// Whether a valid request can hold a longer one.
    pub may_be_longer: bool,
    /// Those that nearly every pod has. They count only where a set lists them exactly, so that
    /// widening the set never takes in every pod.
    pub common: &'static [&'static str],
}

/// In each pattern, `*` stands for any text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct NameSet<'p>(BTreeSet<Cow<'p, str>>);

impl<'p> NameSet<'p> {
    pub fn everything() -> Self {
        Self::from_iter(["*"])
    }

    pub fn is_everything(&self) -> bool {
        self.0.contains("*")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|pattern| &**pattern)
    }

    pub fn has_globs(&self) -> bool {
        self.iter().any(is_glob)
    }

    /// About how long it is in CEL.
    pub fn bytes(&self) -> usize {
        bytes(self.iter())
    }

    pub fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The patterns that both list.
    pub fn shared_with(&self, other: &Self) -> Self {
        self.0.intersection(&other.0).cloned().collect()
    }

    /// Removes the patterns that both list, and returns them.
    pub fn take_shared_with(&mut self, other: &Self) -> Self {
        other.0.iter().filter_map(|pattern| self.0.take(pattern)).collect()
    }

    /// Makes it fit in `max_bytes`, and its globs in what they may cost. Returns whether it changed.
    pub fn shrink(&mut self, max_bytes: usize, subject: Subject, errs: Approximation) -> bool {
        let cost_of_four_bytes = subject.max_count * cel::match_cost(subject.max_length, 4);
        let max_glob_bytes = max_bytes.min(MAX_GLOB_COST / cost_of_four_bytes * 4);
        let is_too_long = self.bytes() > max_bytes;
        if !is_too_long && bytes(self.iter().filter(|name| is_glob(name))) <= max_glob_bytes {
            return false;
        }
        let (globs, exact) = self.iter().partition::<Vec<_>, _>(|name| is_glob(name));
        let shrunk: Vec<_> = match errs {
            Approximation::Under => {
                let globs = first_within(&globs, max_glob_bytes);
                let exact = first_within(&exact, max_bytes - bytes(globs.iter().copied()));
                globs.iter().chain(exact).map(ToString::to_string).collect()
            }
            Approximation::Over => {
                let (kept, cut) = self.iter().partition::<Vec<_>, _>(|name| {
                    subject.common.contains(name) || !is_too_long && !is_glob(name)
                });
                let prefixes = prefixes_within(&cut, max_glob_bytes);
                kept.into_iter().map(str::to_owned).chain(prefixes).collect()
            }
        };
        *self = Self::from_iter(shrunk);
        true
    }

    /// Whether the string that `value` gives is in the set.
    pub fn to_cel(&self, value: &str, subject: Subject, errs: Approximation) -> Cel {
        let (globs, exact) = self.iter().partition::<Vec<_>, _>(|name| is_glob(name));
        let by_glob = if globs.is_empty() {
            Cel::Constant(false)
        } else if self.is_everything() {
            Cel::Constant(true)
        } else if subject.may_be_longer {
            Cel::matches(value, subject.max_length, &regex(&globs)).up_to(
                value,
                subject.max_length,
                errs,
            )
        } else {
            Cel::matches(value, subject.max_length, &regex(&globs))
        };
        let is_common = Cel::is_one_of(value, subject.common.iter().copied());
        Cel::any([Cel::is_one_of(value, exact), Cel::all([is_common.not(), by_glob])])
    }
}

impl<'p, T: Into<Cow<'p, str>>> FromIterator<T> for NameSet<'p> {
    fn from_iter<I: IntoIterator<Item = T>>(patterns: I) -> Self {
        Self(patterns.into_iter().map(Into::into).collect())
    }
}

impl<'p> From<&'p NamePatterns> for NameSet<'p> {
    fn from(names: &'p NamePatterns) -> Self {
        names.exact().map(Cow::from).chain(names.globs().map(Cow::from)).collect()
    }
}

fn is_glob(pattern: &str) -> bool {
    pattern.contains('*')
}

fn bytes<'n>(patterns: impl IntoIterator<Item = &'n str>) -> usize {
    patterns.into_iter().map(|pattern| pattern.len() + BYTES_PER_NAME).sum()
}

fn first_within<'l, 'n>(patterns: &'l [&'n str], max_bytes: usize) -> &'l [&'n str] {
    let mut total = 0;
    let too_many = patterns.iter().position(|pattern| {
        total += bytes([*pattern]);
        total > max_bytes
    });
    too_many.and_then(|count| patterns.get(..count)).unwrap_or(patterns)
}

/// Cuts sorted patterns to the longest length at which they fit, and ends each with `*`. For
/// example, `team-100` to `team-299` become `team-1*` and `team-2*`.
fn prefixes_within(patterns: &[&str], max_bytes: usize) -> Vec<String> {
    let prefixes = |length| patterns.iter().map(move |pattern| cut_to(pattern, length)).dedup();
    let fits = |length: &usize| {
        let add = |total, prefix| Some(total + bytes([prefix])).filter(|total| *total <= max_bytes);
        prefixes(*length).try_fold(0, add).is_some()
    };
    let length = Vec::from_iter(1..=MAX_PREFIX_BYTES).partition_point(fits);
    prefixes(length).map(|prefix| format!("{}*", prefix.trim_end_matches('*'))).collect()
}

/// Go's regular expressions try common prefixes of sorted alternatives once, but only up to a
/// wildcard. So globs that agree up to their first `*` share that part here.
fn regex(sorted_globs: &[&str]) -> String {
    let escape = |text| regex_syntax::escape(text).replace("\\-", "-");
    let by_start =
        sorted_globs.iter().filter_map(|glob| glob.split_once('*')).chunk_by(|(start, _)| *start);
    let mut alternatives = by_start.into_iter().map(|(start, globs)| {
        let ends = globs.map(|(_, end)| end.split('*').map(escape).join(".*")).collect_vec();
        match ends.as_slice() {
            [end] => format!("{}.*{end}", escape(start)),
            _ => format!("{}.*(?:{})", escape(start), ends.join("|")),
        }
    });
    format!("^(?s:{})$", alternatives.join("|"))
}
