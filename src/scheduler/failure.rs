//! Why a node is refused, in kube-scheduler's words.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::PodRef;
use crate::api::{HostPort, PodAffinityTerm, Quantity, Taint, TopologySpreadConstraint};

/// The name under which a node says how many pods it takes.
pub(super) const POD_COUNT: &str = "pods";

/// In the order of the scheduler's filters.
#[derive(Clone, Debug)]
pub enum FilterFailure<'a> {
    /// The pod's affinity lists nodes by name, and not this one.
    NotNamed,
    Cordoned,
    UntoleratedTaint(&'a Taint),
    NodeAffinity,
    HostPortTaken(&'a HostPort<'a>, PodRef<'a>),
    InsufficientResources(Vec<InsufficientResource<'a>>),
    /// The node lacks the constraint's label.
    MissingTopologyLabel(&'a TopologySpreadConstraint<'a>),
    /// Its domain holds `here` of the pods, and the emptiest `least`.
    MaxSkew {
        constraint: &'a TopologySpreadConstraint<'a>,
        here: u32,
        least: u32,
        domains: usize,
    },
    PodAffinity(&'a PodAffinityTerm<'a>),
    PodAntiAffinity(&'a PodAffinityTerm<'a>, PodRef<'a>),
    /// Another pod's anti-affinity, by this topology key.
    ExistingPodAntiAffinity(&'a str, PodRef<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct InsufficientResource<'a> {
    pub resource: &'a str,
    pub wanted: Quantity,
    pub free: Quantity,
}

impl InsufficientResource<'_> {
    /// Whether the node holds as many pods as it may.
    pub fn is_of_pods(&self) -> bool {
        self.resource == POD_COUNT
    }
}

impl FilterFailure<'_> {
    fn reasons(&self) -> Vec<String> {
        let reason = match self {
            Self::NotNamed => "didn't satisfy plugin(s) [NodeAffinity]",
            Self::Cordoned => "were unschedulable",
            Self::UntoleratedTaint(_) => "had untolerated taint(s)",
            Self::NodeAffinity => "didn't match Pod's node affinity/selector",
            Self::HostPortTaken(..) => "didn't have free ports for the requested pod ports",
            Self::MissingTopologyLabel(_) => {
                "didn't match pod topology spread constraints (missing required label)"
            }
            Self::MaxSkew { .. } => "didn't match pod topology spread constraints",
            Self::PodAffinity(_) => "didn't match pod affinity rules",
            Self::PodAntiAffinity(..) => "didn't match pod anti-affinity rules",
            Self::ExistingPodAntiAffinity(..) => "didn't satisfy existing pods anti-affinity rules",
            Self::InsufficientResources(shortages) => {
                let reason = |one: &InsufficientResource<'_>| match one.is_of_pods() {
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
pub(super) fn summary<'m>(
    failures: impl ExactSizeIterator<Item = &'m FilterFailure<'m>>,
) -> String {
    let (nodes, mut counts) = (failures.len(), BTreeMap::<_, usize>::new());
    for reason in failures.flat_map(FilterFailure::reasons) {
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
