//! Why a node is refused, in kube-scheduler's words.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Occupant;
use crate::api::{HostPort, PodTerm, Quantity, SpreadConstraint, Taint};

/// The name under which a node says how many pods it takes.
pub(super) const POD_COUNT: &str = "pods";

/// In the order of the scheduler's filters.
#[derive(Clone, Debug)]
pub enum Misfit<'a> {
    /// The pod's affinity lists nodes by name, and not this one.
    NotNamed,
    Cordoned,
    Taint(&'a Taint),
    Selectors,
    Port(&'a HostPort<'a>, Occupant<'a>),
    Resources(Vec<Shortage<'a>>),
    /// The node lacks the constraint's label.
    NoDomain(&'a SpreadConstraint<'a>),
    /// Its domain holds `here` of the pods, and the emptiest `least`.
    Skew {
        constraint: &'a SpreadConstraint<'a>,
        here: u32,
        least: u32,
        domains: usize,
    },
    Affinity(&'a PodTerm<'a>),
    AntiAffinity(&'a PodTerm<'a>, Occupant<'a>),
    /// Another pod's anti-affinity, by this topology key.
    Repelled(&'a str, Occupant<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct Shortage<'a> {
    pub resource: &'a str,
    pub wanted: Quantity,
    pub free: Quantity,
}

impl Shortage<'_> {
    /// Whether the node holds as many pods as it may.
    pub fn is_of_pods(&self) -> bool {
        self.resource == POD_COUNT
    }
}

impl Misfit<'_> {
    fn reasons(&self) -> Vec<String> {
        let reason = match self {
            Self::NotNamed => "didn't satisfy plugin(s) [NodeAffinity]",
            Self::Cordoned => "were unschedulable",
            Self::Taint(_) => "had untolerated taint(s)",
            Self::Selectors => "didn't match Pod's node affinity/selector",
            Self::Port(..) => "didn't have free ports for the requested pod ports",
            Self::NoDomain(_) => {
                "didn't match pod topology spread constraints (missing required label)"
            }
            Self::Skew { .. } => "didn't match pod topology spread constraints",
            Self::Affinity(_) => "didn't match pod affinity rules",
            Self::AntiAffinity(..) => "didn't match pod anti-affinity rules",
            Self::Repelled(..) => "didn't satisfy existing pods anti-affinity rules",
            Self::Resources(shortages) => {
                let reason = |one: &Shortage<'_>| match one.is_of_pods() {
                    true => "Too many pods".to_owned(),
                    false => format!("Insufficient {}", one.resource),
                };
                return shortages.iter().map(reason).collect();
            }
        };
        vec![format!("node(s) {reason}")]
    }
}

/// The scheduler's sentence, from every node's first misfit.
pub(super) fn summary<'m>(misfits: impl ExactSizeIterator<Item = &'m Misfit<'m>>) -> String {
    let (nodes, mut counts) = (misfits.len(), BTreeMap::<_, usize>::new());
    for reason in misfits.flat_map(Misfit::reasons) {
        *counts.entry(reason).or_default() += 1;
    }
    let entries = counts.into_iter().map(|(reason, count)| format!("{count} {reason}"));
    unavailable(nodes, &entries.sorted().join(", "))
}

pub(super) fn unavailable(nodes: usize, why: &str) -> String {
    match nodes {
        0 => "no nodes available to schedule pods".into(),
        _ => format!("0/{nodes} nodes are available: {why}."),
    }
}
