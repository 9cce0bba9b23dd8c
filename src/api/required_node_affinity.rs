//! The nodes that a pod's `nodeSelector` and required node affinity leave open, and how to narrow
//! them.
//!
//! Questions about a label selector are answered for every node that could exist, so the answers
//! hold for nodes that join later. Terms are ORed, and each is a set of requirements on independent
//! labels. So a term overlaps a selector if, key by key, some value meets both; and it lies within
//! the selector if it overlaps the negation of none of its requirements.

use std::collections::BTreeSet;

use super::node_affinity::NAME_FIELD;
use super::requirement::can_hold_together;
use super::selector::holds;
use super::{LabelSelector, Labels, Node, NodeSelectorTerm, Operator, PodSpec, Requirement, Text};

/// Excluding a selector of several labels splits each term into as many, so fences multiply.
pub const MAX_FENCED_TERMS: usize = 256;
/// Terms, requirements and values together: room to name each node of the largest cluster.
pub const MAX_SELECTOR_ENTRIES: usize = 20_000;

/// The label that gives each node a domain of its own.
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

/// A pod's own selectors, and what has been added to them.
#[derive(Clone, Debug)]
pub struct RequiredNodeAffinity<'a> {
    node_selector: &'a Labels<'a>,
    terms: Vec<ExtendedTerm<'a>>,
}

/// One of the ORed terms: the pod's own, if it has any, with the requirements added to it.
#[derive(Clone, Debug)]
pub struct ExtendedTerm<'a> {
    /// The pod's term and its index. Several share one that a fence has split.
    pub origin: Option<(usize, &'a NodeSelectorTerm<'a>)>,
    pub added: Vec<&'a Requirement<'a>>,
    /// Whether any node could match. A closed term is kept, so that indices stay true.
    is_open: bool,
    entries: usize,
}

/// Why a pod cannot be kept off some nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FenceError {
    NoNodeLeft,
    TooManyTerms,
}

impl<'a> RequiredNodeAffinity<'a> {
    /// The pod's selectors as it wrote them.
    pub fn of(pod: &'a PodSpec<'a>) -> Self {
        let node_selector = &pod.node_selector;
        let term = |origin| ExtendedTerm::new(origin, node_selector);
        let terms = match pod.required_terms() {
            [] => vec![term(None)],
            terms => terms.iter().enumerate().map(Some).map(term).collect(),
        };
        Self { node_selector, terms }
    }

    /// That of a pod with no selectors.
    pub fn unrestricted() -> Self {
        static NONE: Labels<'static> = Labels::new();
        Self { node_selector: &NONE, terms: vec![ExtendedTerm::new(None, &NONE)] }
    }

    /// The alternatives, of which a node must match one.
    pub fn terms(&self) -> &[ExtendedTerm<'a>] {
        &self.terms
    }

    /// Whether the scheduler would let the pod onto this node, taints aside.
    pub fn matches(&self, node: &Node) -> bool {
        self.node_selector.iter().all(|(key, value)| node.labels.get(&**key) == Some(value))
            && self.open_terms().any(|term| term.matches(node))
    }

    /// Whether some possible node matches both the pod and the selector.
    pub fn overlaps(&self, nodes: &LabelSelector) -> bool {
        self.open_terms().any(|term| term.allows(nodes.requirements(), self.node_selector))
    }

    /// Whether some possible node matches the pod, and all that do match the selector.
    pub fn is_within(&self, nodes: &LabelSelector) -> bool {
        let can_fail =
            |negation| self.open_terms().any(|term| term.allows_one(negation, self.node_selector));
        self.open_terms().next().is_some() && !nodes.negations().iter().any(can_fail)
    }

    /// The nodes that the pod names, if every term asks for `metadata.name`.
    pub fn named_nodes(&self) -> Option<BTreeSet<&'a str>> {
        let mut names = BTreeSet::new();
        for term in &self.terms {
            let (_, term) = term.origin?;
            if !term.is_empty() {
                let list = term.match_fields.iter().find(|field| lists(field, NAME_FIELD))?;
                names.extend(list.values.iter().map(|name| &**name));
            }
        }
        Some(names).filter(|names| !names.is_empty())
    }

    /// Whether it lists its nodes by hostname, so that no new node will widen its choice.
    pub fn lists_hostnames(&self) -> bool {
        self.node_selector.contains_key(HOSTNAME_LABEL)
            || self.open_terms().all(|term| term.labels().any(|r| lists(r, HOSTNAME_LABEL)))
    }

    /// Its `nodeSelector` entries, terms, requirements and values, counted together.
    fn entries(&self) -> usize {
        self.node_selector.len() + self.terms.iter().map(|term| term.entries).sum::<usize>()
    }

    /// ANDs the selector into each term, unless that would take too many entries.
    pub fn confine(&mut self, nodes: &'a LabelSelector) {
        let each: usize = nodes.requirements().iter().map(Requirement::entries).sum();
        if self.entries() + each * self.open_terms().count() > MAX_SELECTOR_ENTRIES {
            return;
        }
        for term in self.terms.iter_mut().filter(|term| term.is_open) {
            let stays_open = term.allows(nodes.requirements(), self.node_selector);
            let missing: Vec<_> = (nodes.requirements().iter().zip(nodes.negations()))
                .filter(|(_, negation)| term.allows_one(negation, self.node_selector))
                .map(|(requirement, _)| requirement)
                .collect();
            term.entries += missing.iter().map(|requirement| requirement.entries()).sum::<usize>();
            term.added.extend(missing);
            term.is_open = stays_open;
        }
    }

    /// The affinity that also keeps the pod off the selected nodes. To be outside `a=1, b=1` is to
    /// fail one of the two, so a term T becomes `T and a!=1`, or `T and b!=1`.
    pub fn without(&self, nodes: &'a LabelSelector) -> Result<Self, FenceError> {
        let (mut terms, mut entries) = (Vec::with_capacity(self.terms.len()), self.entries());
        for term in &self.terms {
            if !term.is_open || !term.allows(nodes.requirements(), self.node_selector) {
                terms.push(term.clone());
                continue;
            }
            let before = terms.len();
            let ways_out = nodes
                .negations()
                .iter()
                .filter(|negation| term.allows_one(negation, self.node_selector));
            terms.extend(ways_out.map(|negation| term.and(negation, true)));
            if terms.len() == before {
                // The term lies wholly inside the selector, so it is closed.
                terms.extend(nodes.negations().first().map(|negation| term.and(negation, false)));
            }
            entries += terms
                .get(before..)
                .unwrap_or_default()
                .iter()
                .map(|term| term.entries)
                .sum::<usize>();
            entries = entries.saturating_sub(term.entries);
            if terms.len() > MAX_FENCED_TERMS.max(self.terms.len())
                || entries >= MAX_SELECTOR_ENTRIES
            {
                return Err(FenceError::TooManyTerms);
            }
        }
        let fenced = Self { node_selector: self.node_selector, terms };
        if fenced.open_terms().next().is_none() {
            return Err(FenceError::NoNodeLeft);
        }
        Ok(fenced)
    }

    fn open_terms(&self) -> impl Iterator<Item = &ExtendedTerm<'a>> {
        self.terms.iter().filter(|term| term.is_open)
    }
}

impl<'a> ExtendedTerm<'a> {
    fn new(origin: Option<(usize, &'a NodeSelectorTerm<'a>)>, node_selector: &Labels<'_>) -> Self {
        let is_open = origin.is_none_or(|(_, term)| {
            let mut sorted: Vec<_> =
                term.match_expressions.iter().filter(|r| r.is_understood()).collect();
            sorted.sort_unstable_by(|a, b| a.key.cmp(&b.key));
            let mut by_key = sorted.chunk_by(|a, b| a.key == b.key);
            !term.is_empty()
                && by_key.all(|same| can_hold_under(node_selector, same.iter().copied()))
        });
        Self {
            origin,
            added: Vec::new(),
            is_open,
            entries: origin.map_or(0, |(_, term)| term.entries()),
        }
    }

    /// As it is written in a pod.
    pub fn to_term(&self) -> NodeSelectorTerm<'a> {
        let mut term = self.origin.map(|(_, term)| term.clone()).unwrap_or_default();
        term.match_expressions.extend(self.added.iter().copied().cloned());
        term
    }

    fn and(&self, requirement: &'a Requirement<'a>, is_open: bool) -> Self {
        let added = self.added.iter().copied().chain([requirement]).collect();
        Self { origin: self.origin, added, is_open, entries: self.entries + requirement.entries() }
    }

    fn labels(&self) -> impl Iterator<Item = &Requirement<'a>> + Clone {
        let written = self.origin.map_or(&[][..], |(_, term)| &term.match_expressions);
        written.iter().chain(self.added.iter().copied())
    }

    fn matches(&self, node: &Node) -> bool {
        self.origin.is_none_or(|(_, term)| term.unmet(node).is_none())
            && self.added.iter().all(|requirement| holds(requirement, &node.labels))
    }

    fn allows_one(&self, more: &Requirement<'_>, node_selector: &Labels<'_>) -> bool {
        self.allows(std::slice::from_ref(more), node_selector)
    }

    /// Whether an open term stays open with more requirements. Labels are independent, so only the
    /// keys that those name need a look.
    fn allows(&self, more: &[Requirement<'_>], node_selector: &Labels<'_>) -> bool {
        more.iter().all(|requirement| {
            let held =
                self.labels().filter(|held| held.key == requirement.key && held.is_understood());
            let more = more.iter().filter(|other| other.key == requirement.key);
            can_hold_under(node_selector, held.map(shorten).chain(more.map(shorten)))
        })
    }
}

/// Whether requirements on one key can hold, given that `nodeSelector` may fix its value.
fn can_hold_under<'r>(
    node_selector: &Labels<'_>,
    mut same_key: impl Iterator<Item = &'r Requirement<'r>> + Clone,
) -> bool {
    match same_key.clone().next().and_then(|first| node_selector.get(&*first.key)) {
        Some(fixed) => same_key.all(|requirement| requirement.accepts(Some(fixed))),
        None => can_hold_together(same_key),
    }
}

/// Gives requirements from the pod and from the policy one lifetime.
fn shorten<'r, 'a: 'r>(requirement: &'r Requirement<'a>) -> &'r Requirement<'r> {
    requirement
}

fn lists(requirement: &Requirement<'_>, key: &str) -> bool {
    requirement.operator == Operator::In && requirement.key == Text::from(key)
}
