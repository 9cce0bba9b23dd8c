//! Why a filter rejects a node, in kube-scheduler's words.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;

use super::{ClaimProblem, PodClaim, PodRef};
use crate::api::{HostPort, PodAffinityTerm, Quantity, Taint, TopologySpreadConstraint};

/// The entry of `allocatable` that limits the number of pods on a node.
pub(super) const PODS_RESOURCE: &str = "pods";

/// One reason why a pod does not fit a node. The variants are in the order of the filters.
#[derive(Clone, Debug)]
pub enum FilterFailure<'a> {
    /// The claim of this name keeps the pod off every node.
    UnusableClaim(Option<Rc<str>>, ClaimProblem<'a>),
    /// The pod's affinity lists nodes by name, and not this one.
    NotNamed,
    Cordoned,
    UntoleratedTaint(&'a Taint),
    NodeAffinity,
    /// The port, and the pod that holds it.
    HostPortTaken(&'a HostPort<'a>, PodRef<'a>),
    InsufficientResources(Vec<InsufficientResource<'a>>),
    /// The `ReadWriteOncePod` claim of this name, and the pod that uses it.
    ClaimInUse(&'a str, PodRef<'a>),
    /// At least one of the two is given.
    VolumeBinding {
        /// A claim whose volume the node cannot reach.
        unreachable: Option<Box<PodClaim<'a>>>,
        /// A claim that can get no volume on the node.
        unbindable: Option<Box<PodClaim<'a>>>,
    },
    /// The claim's volume has this zone or region label, with other values than the node.
    VolumeZone(PodClaim<'a>, &'static str),
    /// The node lacks the constraint's `topologyKey`.
    MissingTopologyLabel(&'a TopologySpreadConstraint<'a>),
    /// The node's domain has `matching_pods`, too many more than the `global_minimum`.
    MaxSkew {
        constraint: &'a TopologySpreadConstraint<'a>,
        matching_pods: u32,
        global_minimum: u32,
        eligible_domains: usize,
    },
    /// No pod in the node's domain satisfies this term.
    PodAffinity(&'a PodAffinityTerm<'a>),
    /// This term selects that pod in the node's domain.
    PodAntiAffinity(&'a PodAffinityTerm<'a>, PodRef<'a>),
    /// That pod's anti-affinity, with this topology key, selects the pending pod.
    ExistingPodAntiAffinity(&'a str, PodRef<'a>),
}

/// A resource of which the pod requests more than the node has left.
#[derive(Clone, Copy, Debug)]
pub struct InsufficientResource<'a> {
    pub resource: &'a str,
    pub requested: Quantity,
    pub free: Quantity,
    /// Whether the node has none at all, used or free.
    pub is_absent: bool,
}

impl InsufficientResource<'_> {
    /// Whether this is the node's limit on the number of pods.
    pub fn is_pod_count(&self) -> bool {
        self.resource == PODS_RESOURCE
    }
}

impl FilterFailure<'_> {
    /// Whether placing replicas on other nodes can make this node pass. If not, the search for
    /// later replicas skips the node.
    pub(super) fn may_clear_with_more_replicas(&self) -> bool {
        match self {
            // The next replica of a StatefulSet has other claims.
            Self::UnusableClaim(..) | Self::VolumeBinding { .. } | Self::VolumeZone(..) => true,
            Self::MaxSkew { .. } | Self::PodAffinity(_) => true,
            Self::NotNamed
            | Self::Cordoned
            | Self::ClaimInUse(..)
            | Self::UntoleratedTaint(_)
            | Self::NodeAffinity
            | Self::HostPortTaken(..)
            | Self::InsufficientResources(_)
            | Self::MissingTopologyLabel(_)
            | Self::PodAntiAffinity(..)
            | Self::ExistingPodAntiAffinity(..) => false,
        }
    }

    /// As they appear in a `FailedScheduling` event.
    pub fn reasons(&self) -> Vec<String> {
        let reason = match self {
            Self::UnusableClaim(name, problem) => {
                return vec![claim_problem(name.as_deref().unwrap_or_default(), *problem)];
            }
            Self::VolumeBinding { unreachable, unbindable } => {
                let reasons = [
                    (unreachable, "node(s) didn't match PersistentVolume's node affinity"),
                    (unbindable, "node(s) didn't find available persistent volumes to bind"),
                ];
                return reasons
                    .into_iter()
                    .filter(|(claim, _)| claim.is_some())
                    .map(|(_, reason)| reason.into())
                    .collect();
            }
            Self::ClaimInUse(..) => {
                "unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
            }
            Self::VolumeZone(..) => "had no available volume zone",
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
            Self::InsufficientResources(resources) => {
                let reason =
                    |insufficient: &InsufficientResource<'_>| match insufficient.is_pod_count() {
                        true => "Too many pods".to_owned(),
                        false => format!("Insufficient {}", insufficient.resource),
                    };
                return resources.iter().map(reason).collect();
            }
        };
        vec![format!("node(s) {reason}")]
    }
}

fn claim_problem(name: &str, problem: ClaimProblem<'_>) -> String {
    match problem {
        ClaimProblem::Missing => format!("persistentvolumeclaim {name:?} not found"),
        ClaimProblem::Lost(volume) => format!(
            "persistentvolumeclaim {name:?} bound to non-existent persistentvolume {volume:?}"
        ),
        ClaimProblem::Terminating => format!("persistentvolumeclaim {name:?} is being deleted"),
        ClaimProblem::Unbound(_) => "pod has unbound immediate PersistentVolumeClaims".into(),
        ClaimProblem::VolumeMissing(volume) => format!("persistentvolume {volume:?} not found"),
    }
}

/// The message of a `FailedScheduling` event, from each node's first failure.
pub(super) fn summary<'m>(
    failures: impl ExactSizeIterator<Item = &'m FilterFailure<'m>>,
) -> String {
    let (node_count, mut counts) = (failures.len(), BTreeMap::<_, usize>::new());
    for reason in failures.flat_map(FilterFailure::reasons) {
        *counts.entry(reason).or_default() += 1;
    }
    let entries = counts.into_iter().map(|(reason, count)| format!("{count} {reason}"));
    no_nodes_available(node_count, &entries.sorted().join(", "))
}

pub(super) fn no_nodes_available(node_count: usize, reasons: &str) -> String {
    match node_count {
        0 => "no nodes available to schedule pods".into(),
        _ => format!("0/{node_count} nodes are available: {reasons}."),
    }
}
