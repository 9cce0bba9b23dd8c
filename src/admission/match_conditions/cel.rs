//! Builds CEL conditions, and keeps count of what the API server pays to compile and to run them.
//! Text from a policy enters them only as a string literal.

use std::fmt;

use itertools::Itertools;
use serde_json::json;

/// A byte of operators takes about this many times as long to compile as a byte of a literal.
const OPERATOR_WEIGHT: usize = 8;
/// What a comprehension costs for each item, besides its condition.
const ITERATION_COST: usize = 8;

/// A boolean expression. Constants fold away, since the API server pays for each operator.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cel {
    Constant(bool),
    Expression {
        source: String,
        /// How much of `source` is lists of names and regular expressions.
        literal_bytes: usize,
        /// The most that it costs on a valid pod, in the units of CEL's runtime limit.
        cost: usize,
    },
}

/// Which way a test errs where it cannot be exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Approximation {
    /// It is true of every request that it stands for, and perhaps of more.
    Over,
    /// It is true only of requests that it stands for, and perhaps not of all.
    Under,
}

impl Cel {
    /// `source` must bind at least as tightly as `==`, and hold no loop or regular expression.
    pub(super) fn new(source: impl Into<String>) -> Self {
        let source = source.into();
        // A name or an operator costs 1, and takes two bytes with what parts it from the next.
        Self::Expression { cost: source.len().div_ceil(2), literal_bytes: 0, source }
    }

    pub(super) fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, true, " || ")
    }

    pub(super) fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, false, " && ")
    }

    pub(super) fn not(self) -> Self {
        match self {
            Self::Constant(value) => Self::Constant(!value),
            Self::Expression { .. } => self.wrap("!(", ")"),
        }
    }

    /// The API server turns a constant list into a hash set, so its length costs nothing.
    pub(super) fn is_one_of<'v>(subject: &str, values: impl IntoIterator<Item = &'v str>) -> Self {
        let values: Vec<_> = values.into_iter().collect();
        if values.is_empty() {
            return Self::Constant(false);
        }
        Self::constant_text(json!(values).to_string()).wrap(&format!("{subject} in "), "")
    }

    /// Whether a string of at most `max_length` characters matches the regular expression.
    pub(super) fn matches(subject: &str, max_length: usize, regex: &str) -> Self {
        Self::constant_text(literal(regex))
            .wrap(&format!("{subject}.matches("), ")")
            .plus_cost(match_cost(max_length, regex.len()))
    }

    /// Whether some `item` meets the condition, in a list or map of at most `max_items`.
    pub(super) fn exists(collection: &str, max_items: usize, item: &str, condition: Self) -> Self {
        if condition == Self::Constant(false) {
            return condition;
        }
        let cost = (condition.cost() + ITERATION_COST).saturating_mul(max_items);
        condition.wrap(&format!("{collection}.exists({item}, "), ")").plus_cost(cost)
    }

    /// The same for a list of constants.
    pub(super) fn exists_among(values: &[&str], item: &str, condition: Self) -> Self {
        let list = json!(values).to_string();
        let loop_cost = Self::exists("", values.len(), item, condition.clone()).cost();
        match Self::exists(&list, 0, item, condition) {
            Self::Expression { source, literal_bytes, .. } => Self::Expression {
                source,
                literal_bytes: literal_bytes + list.len(),
                cost: loop_cost,
            },
            constant => constant,
        }
    }

    /// Gives a value a name within the condition. Kubernetes has no `cel.bind`.
    pub(super) fn bind(name: &str, value: &str, condition: Self) -> Self {
        match condition {
            Self::Constant(_) => condition,
            Self::Expression { .. } => condition.wrap(&format!("[{value}].exists({name}, "), ")"),
        }
    }

    /// Runs this test only if the subject's size is at most `max_size`, which bounds its cost. Past
    /// that, the answer is the one that the approximation errs towards.
    pub(super) fn up_to(self, subject: &str, max_size: usize, errs: Approximation) -> Self {
        match (&self, errs) {
            (Self::Constant(_), _) => self,
            (_, Approximation::Over) => {
                Self::any([Self::new(format!("size({subject}) > {max_size}")), self])
            }
            (_, Approximation::Under) => {
                Self::all([Self::new(format!("size({subject}) <= {max_size}")), self])
            }
        }
    }

    /// Counts work that the length of the source does not show.
    pub(super) fn plus_cost(mut self, extra: usize) -> Self {
        if let Self::Expression { cost, .. } = &mut self {
            *cost = cost.saturating_add(extra);
        }
        self
    }

    pub(super) fn cost(&self) -> usize {
        match self {
            Self::Constant(_) => 0,
            Self::Expression { cost, .. } => *cost,
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Constant(_) => 0,
            Self::Expression { source, .. } => source.len(),
        }
    }

    /// Its size, weighted by the time to compile it. A unit takes about a microsecond.
    pub(super) fn weight(&self) -> usize {
        (self.len() - self.literal_bytes()) * OPERATOR_WEIGHT + self.literal_bytes()
    }

    fn literal_bytes(&self) -> usize {
        match self {
            Self::Constant(_) => 0,
            Self::Expression { literal_bytes, .. } => *literal_bytes,
        }
    }

    fn constant_text(source: String) -> Self {
        Self::Expression { literal_bytes: source.len(), cost: 0, source }
    }

    fn wrap(&self, before: &str, after: &str) -> Self {
        Self::Expression {
            source: format!("{before}{self}{after}"),
            literal_bytes: self.literal_bytes(),
            cost: self.cost() + (before.len() + after.len()).div_ceil(2),
        }
    }

    /// `settles_it` is the constant that decides the whole: true for `||`, false for `&&`.
    fn join(parts: impl IntoIterator<Item = Self>, settles_it: bool, operator: &str) -> Self {
        let mut parts: Vec<_> =
            parts.into_iter().filter(|part| *part != Self::Constant(!settles_it)).collect();
        if parts.contains(&Self::Constant(settles_it)) {
            return Self::Constant(settles_it);
        }
        if parts.len() < 2 {
            return parts.pop().unwrap_or(Self::Constant(!settles_it));
        }
        Self::Expression {
            source: format!("({})", parts.iter().format(operator)),
            literal_bytes: parts.iter().map(Self::literal_bytes).sum(),
            cost: parts.iter().map(Self::cost).sum(),
        }
    }
}

impl fmt::Display for Cel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(value) => value.fmt(f),
            Self::Expression { source, .. } => f.write_str(source),
        }
    }
}

/// What cel-go charges for `matches`.
pub(super) fn match_cost(subject_length: usize, regex_length: usize) -> usize {
    (subject_length + 1).div_ceil(10) * regex_length.div_ceil(4)
}

/// Every JSON string that serde_json writes is a CEL string of the same value.
pub(super) fn literal(text: &str) -> String {
    json!(text).to_string()
}
