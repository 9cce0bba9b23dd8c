//! The nodes that a pod's `nodeSelector` and required node affinity leave open, and how to narrow
//! them.
//!
//! Questions about a label selector are answered for every node that could exist, so the answers
//! hold for nodes that join later. Terms are ORed, and each is a set of requirements on independent
//! labels. So a term overlaps a selector if, key by key, some value meets both; and it lies within
//! the selector if it overlaps the negation of none of its requirements.

use std::collections::BTreeSet;

use super::node_affinity::{NAME_FIELD, is_met_by_name};
use super::requirement::can_hold_together;
use super::selector::holds;
use super::{
    LabelSelector, Labels, Node, NodeSelectorTerm, Operator, PodSpec, Requirement, Text, WorkMeter,
};

/// Fences and routes to several pools split terms, so their number multiplies.
pub const MAX_TERMS: usize = 256;
/// Terms, requirements and values together: room to name each node of the largest cluster.
pub const MAX_SELECTOR_ENTRIES: usize = 20_000;

/// The label that gives each node a domain of its own.
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

/// A pod's own selectors, and what has been added to them.
#[derive(Clone, Debug)]
pub struct RequiredNodeAffinity<'a> {
    shared: SharedByTerms<'a>,
    terms: Vec<ExtendedTerm<'a>>,
}

/// What every question about a term needs.
#[derive(Clone, Copy, Debug)]
struct SharedByTerms<'a> {
    node_selector: &'a Labels<'a>,
    work: OptionalMeter<'a>,
}

#[derive(Clone, Copy, Debug)]
struct OptionalMeter<'a>(Option<&'a WorkMeter>);

impl OptionalMeter<'_> {
    fn spend(self, steps: usize) -> bool {
        self.0.is_none_or(|work| work.spend(steps))
    }
}

/// One of the ORed terms: the pod's own, if it has any, with the requirements added to it.
#[derive(Clone, Debug)]
pub struct ExtendedTerm<'a> {
    /// The pod's term and its index. Several share one that has been split.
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
        Self::new(pod, OptionalMeter(None))
    }

    /// The same, with the steps of every question counted.
    pub fn metered(pod: &'a PodSpec<'a>, work: &'a WorkMeter) -> Self {
        Self::new(pod, OptionalMeter(Some(work)))
    }

    fn new(pod: &'a PodSpec<'a>, work: OptionalMeter<'a>) -> Self {
        let shared = SharedByTerms { node_selector: &pod.node_selector, work };
        let term = |origin| ExtendedTerm::new(origin, shared);
        let terms = match pod.required_terms() {
            [] => vec![term(None)],
            terms => terms.iter().enumerate().map(Some).map(term).collect(),
        };
        Self { shared, terms }
    }

    /// That of a pod with no selectors.
    pub fn unrestricted(work: &'a WorkMeter) -> Self {
        static NONE: Labels<'static> = Labels::new();
        let shared = SharedByTerms { node_selector: &NONE, work: OptionalMeter(Some(work)) };
        Self { shared, terms: vec![ExtendedTerm::new(None, shared)] }
    }

    /// The alternatives, of which a node must match one.
    pub fn terms(&self) -> &[ExtendedTerm<'a>] {
        &self.terms
    }

    /// Whether the scheduler would let the pod onto this node, taints aside.
    pub fn matches(&self, node: &Node) -> bool {
        let SharedByTerms { node_selector, work } = self.shared;
        let has = |(key, value): (&Text<'_>, _)| {
            work.spend(WorkMeter::LOOKUP) && node.labels.get(&**key) == Some(value)
        };
        node_selector.iter().all(has) && self.open_terms().any(|term| term.matches(node, work))
    }

    /// Whether some possible node matches both the pod and the selector.
    pub fn overlaps(&self, nodes: &LabelSelector) -> bool {
        self.open_terms().any(|term| term.allows(nodes.requirements(), self.shared))
    }

    /// Whether some possible node matches the pod, and all that do match the selector.
    pub fn is_within(&self, nodes: &LabelSelector) -> bool {
        self.enclosing(&[nodes]).is_some()
    }

    /// If each open term lies within one of the selectors, the positions of those: for each term,
    /// the first. `None` too if no possible node matches the pod.
    pub fn enclosing(&self, selectors: &[&LabelSelector]) -> Option<Vec<usize>> {
        let mut positions = Vec::new();
        for term in self.open_terms() {
            let position = selectors.iter().position(|nodes| term.is_within(nodes, self.shared))?;
            if !positions.contains(&position) {
                positions.push(position);
            }
        }
        Some(positions).filter(|positions| !positions.is_empty())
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
        self.shared.node_selector.contains_key(HOSTNAME_LABEL)
            || self
                .open_terms()
                .all(|term| term.labels(self.shared.work).any(|r| lists(r, HOSTNAME_LABEL)))
    }

    /// Its `nodeSelector` entries, terms, requirements and values, counted together.
    pub fn entries(&self) -> usize {
        self.shared.node_selector.len() + self.terms.iter().map(|term| term.entries).sum::<usize>()
    }

    /// The affinity that also keeps the pod to nodes that match one of the selectors. With `a` and
    /// `b`, a term T becomes `T and a`, or `T and b`. `None` if that would be too large.
    pub fn within(&self, selectors: &[&'a LabelSelector]) -> Option<Self> {
        let shared = self.shared;
        self.replace_terms(|term, terms| {
            if selectors.iter().any(|nodes| term.is_within(nodes, shared)) {
                return terms.push(term.clone());
            }
            let is_open = |nodes: &&&LabelSelector| term.allows(nodes.requirements(), shared);
            let confined = |nodes: &'a LabelSelector, is_open| {
                let pairs = nodes.requirements().iter().zip(nodes.negations());
                let missing = pairs.filter(|(_, negation)| term.allows_one(negation, shared));
                term.and(missing.map(|(requirement, _)| requirement), is_open)
            };
            let before = terms.len();
            terms.extend(selectors.iter().filter(is_open).map(|nodes| confined(nodes, true)));
            if terms.len() == before {
                // The term lies wholly outside them, so it is closed.
                terms.extend(selectors.first().map(|nodes| confined(nodes, false)));
            }
        })
    }

    /// The affinity that also keeps the pod off the selected nodes. To be outside `a=1, b=1` is to
    /// fail one of the two, so a term T becomes `T and a!=1`, or `T and b!=1`.
    pub fn without(&self, nodes: &'a LabelSelector) -> Result<Self, FenceError> {
        let shared = self.shared;
        let fenced = self.replace_terms(|term, terms| {
            if !term.allows(nodes.requirements(), shared) {
                return terms.push(term.clone());
            }
            let before = terms.len();
            let ways_out =
                nodes.negations().iter().filter(|negation| term.allows_one(negation, shared));
            terms.extend(ways_out.map(|negation| term.and([negation], true)));
            if terms.len() == before {
                // The term lies wholly inside the selector, so it is closed.
                terms.extend(nodes.negations().first().map(|negation| term.and([negation], false)));
            }
        });
        let fenced = fenced.ok_or(FenceError::TooManyTerms)?;
        if fenced.open_terms().next().is_none() {
            return Err(FenceError::NoNodeLeft);
        }
        Ok(fenced)
    }

    /// Has `replace` append what each open term becomes. `None` once the result is over a limit.
    fn replace_terms(
        &self,
        replace: impl Fn(&ExtendedTerm<'a>, &mut Vec<ExtendedTerm<'a>>),
    ) -> Option<Self> {
        let (mut terms, mut entries) =
            (Vec::with_capacity(self.terms.len()), self.shared.node_selector.len());
        for term in &self.terms {
            let before = terms.len();
            if term.is_open {
                replace(term, &mut terms);
            } else {
                terms.push(term.clone());
            }
            // A term that the pod did not write counts too, once it is written.
            let size = |term: &ExtendedTerm<'_>| term.entries + usize::from(term.origin.is_none());
            entries += terms.iter().skip(before).map(size).sum::<usize>();
            let copying = (terms.len() - before) * (3 * WorkMeter::LOOKUP + term.added.len() / 2);
            if terms.len() > MAX_TERMS.max(self.terms.len())
                || entries > MAX_SELECTOR_ENTRIES
                || !self.shared.work.spend(copying)
            {
                return None;
            }
        }
        Some(Self { shared: self.shared, terms })
    }

    fn open_terms(&self) -> impl Iterator<Item = &ExtendedTerm<'a>> {
        self.terms.iter().take_while(|_| self.shared.work.spend(1)).filter(|term| term.is_open)
    }
}

impl<'a> ExtendedTerm<'a> {
    fn new(origin: Option<(usize, &'a NodeSelectorTerm<'a>)>, shared: SharedByTerms<'_>) -> Self {
        let is_open = origin.is_none_or(|(_, term)| {
            let mut sorted: Vec<_> =
                term.match_expressions.iter().filter(|r| r.is_understood()).collect();
            sorted.sort_unstable_by(|a, b| a.key.cmp(&b.key));
            let mut by_key = sorted.chunk_by(|a, b| a.key == b.key);
            !term.is_empty()
                && shared.work.spend(WorkMeter::LOOKUP * term.match_expressions.len())
                && by_key.all(|same| can_hold_under(shared, same.iter().copied()))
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

    fn and(&self, more: impl IntoIterator<Item = &'a Requirement<'a>>, is_open: bool) -> Self {
        let mut term = Self { is_open, ..self.clone() };
        for requirement in more {
            term.added.push(requirement);
            term.entries += requirement.entries();
        }
        term
    }

    fn is_within(&self, nodes: &LabelSelector, shared: SharedByTerms<'_>) -> bool {
        !nodes.negations().iter().any(|negation| self.allows_one(negation, shared))
    }

    fn labels(&self, work: OptionalMeter<'_>) -> impl Iterator<Item = &Requirement<'a>> + Clone {
        let written = self.origin.map_or(&[][..], |(_, term)| &term.match_expressions);
        written.iter().chain(self.added.iter().copied()).take_while(move |_| work.spend(1))
    }

    fn matches(&self, node: &Node, work: OptionalMeter<'_>) -> bool {
        let fields = self.origin.map_or(&[][..], |(_, term)| &term.match_fields);
        fields.iter().all(|field| work.spend(WorkMeter::LOOKUP / 2) && is_met_by_name(field, node))
            && self.labels(work).all(|requirement| {
                work.spend(WorkMeter::LOOKUP) && holds(requirement, &node.labels)
            })
    }

    fn allows_one(&self, more: &Requirement<'_>, shared: SharedByTerms<'_>) -> bool {
        self.allows(std::slice::from_ref(more), shared)
    }

    /// Whether an open term stays open with more requirements. Labels are independent, so only the
    /// keys that those name need a look.
    fn allows(&self, more: &[Requirement<'_>], shared: SharedByTerms<'_>) -> bool {
        more.iter().all(|requirement| {
            let held = self
                .labels(shared.work)
                .filter(|held| held.key == requirement.key && held.is_understood());
            let more = more.iter().filter(|other| other.key == requirement.key);
            shared.work.spend(WorkMeter::LOOKUP)
                && can_hold_under(shared, more.map(shorten).chain(held.map(shorten)))
        })
    }
}

/// Whether requirements on one key can hold, given that `nodeSelector` may fix its value.
fn can_hold_under<'r>(
    SharedByTerms { node_selector, work }: SharedByTerms<'_>,
    same_key: impl Iterator<Item = &'r Requirement<'r>> + Clone,
) -> bool {
    let mut same_key = same_key.take_while(|_| work.spend(WorkMeter::LOOKUP / 4));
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
