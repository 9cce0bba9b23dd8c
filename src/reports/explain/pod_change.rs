//! The changes that `explain` can suggest: how each is applied to a pod, and how it is worded.

use std::cmp::Reverse;
use std::fmt;
use std::rc::Rc;

use serde_json::json;

use crate::api::{
    CORDON_KEY, NodeInclusionPolicy, NodeSelector, NodeSelectorTerm, Operator, Quantity,
    Requirement, Taint, Text, Toleration, WhenUnsatisfiable,
};
use crate::reports::formatting::{inline_yaml, kubectl};
use crate::scheduler::PendingPod;

/// One edit to the pod, or an uncordon. Ordered from the one that gives up least.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodChange {
    /// Sets `nodeTaintsPolicy: Honor` on the spread constraints with this topology key.
    HonorTaints(String),
    /// Mends a toleration that has the taint's key.
    CorrectToleration(Taint),
    Tolerate(Taint),
    Uncordon(String),
    /// The larger request is the smaller change.
    LowerRequest(String, Reverse<Quantity>),
    /// Sets `ScheduleAnyway` on the spread constraints with this topology key.
    SpreadAnyway(String),
    /// Makes the terms with this topology key preferred.
    RelaxPodAntiAffinity(String),
    /// Makes the terms with this topology key preferred.
    RelaxPodAffinity(String),
    DropHostPort(u16),
    /// Removes this key from `nodeSelector`.
    DropSelector(String),
    DropNodeAffinity,
    /// Keeps a DaemonSet off the nodes whose label of this key has one of these values.
    ExcludeNodes(&'static str, Vec<String>),
}

impl PodChange {
    /// Whether the two are equal but for the node to uncordon or the amount to request.
    pub fn is_same_advice(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Uncordon(_), Self::Uncordon(_)) => true,
            (Self::LowerRequest(a, _), Self::LowerRequest(b, _)) => a == b,
            _ => self == other,
        }
    }

    pub fn apply<'a>(&'a self, PendingPod { info, spec, .. }: &mut PendingPod<'a>) {
        let scheduling = Rc::make_mut(&mut info.scheduling);
        let spreads = scheduling.topology_spread.iter_mut();
        match self {
            Self::HonorTaints(key) => {
                spreads.filter(|constraint| *constraint.topology_key == **key).for_each(
                    |constraint| constraint.node_taints_policy = Some(NodeInclusionPolicy::Honor),
                )
            }
            Self::SpreadAnyway(key) => {
                spreads.filter(|constraint| *constraint.topology_key == **key).for_each(
                    |constraint| constraint.when_unsatisfiable = WhenUnsatisfiable::ScheduleAnyway,
                )
            }
            Self::CorrectToleration(taint) | Self::Tolerate(taint) => {
                spec.tolerations.push(Toleration::of(taint))
            }
            // To the pod, that is the same as tolerating the cordon.
            Self::Uncordon(_) => spec
                .tolerations
                .push(Toleration { key: CORDON_KEY.into(), ..Toleration::default() }),
            Self::LowerRequest(resource, Reverse(amount)) => {
                scheduling.requests.extend([(Text::from(&**resource), *amount)]);
            }
            Self::RelaxPodAntiAffinity(key) => {
                scheduling.pod_anti_affinity.required.retain(|term| *term.topology_key != **key)
            }
            Self::RelaxPodAffinity(key) => {
                scheduling.pod_affinity.required.retain(|term| *term.topology_key != **key)
            }
            Self::DropHostPort(number) => {
                scheduling.host_ports.retain(|port| port.number != *number)
            }
            Self::DropSelector(key) => drop(spec.node_selector.remove(&**key)),
            Self::DropNodeAffinity => *spec.required_mut() = None,
            Self::ExcludeNodes(key, values) => {
                let whole = || NodeSelector { node_selector_terms: Vec::new() };
                let terms = &mut spec.required_mut().get_or_insert_with(whole).node_selector_terms;
                let excluded = exclusion(key, values);
                terms
                    .iter_mut()
                    .filter(|term| !term.is_empty())
                    .for_each(|term| term.match_expressions.push(excluded.clone()));
                if terms.is_empty() {
                    terms.push(NodeSelectorTerm::new(vec![excluded]));
                }
            }
        }
    }
}

fn exclusion<'a>(key: &'a str, values: &'a [String]) -> Requirement<'a> {
    Requirement {
        operator: Operator::NotIn,
        ..Requirement::one_of(key, values.iter().map(|value| Text::from(&**value)))
    }
}

impl fmt::Display for PodChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HonorTaints(key) => write!(
                f,
                "Set nodeTaintsPolicy: Honor on its spread by {key}, where a tainted node counts as an empty domain"
            ),
            Self::CorrectToleration(taint) => {
                write!(
                    f,
                    "Correct its toleration to {}",
                    inline_yaml(&json!(Toleration::of(taint)))
                )
            }
            Self::ExcludeNodes(key, values) => {
                write!(
                    f,
                    "Leave those nodes out, with {} in each term of its required node affinity",
                    inline_yaml(&json!(exclusion(key, values)))
                )
            }
            Self::Tolerate(taint) => {
                write!(f, "Add the toleration {}", inline_yaml(&json!(Toleration::of(taint))))
            }
            Self::Uncordon(node) => write!(
                f,
                "Uncordon the cordoned nodes, as with: {}",
                kubectl("uncordon", [&**node])
            ),
            Self::LowerRequest(resource, Reverse(amount)) => {
                write!(f, "Ask for at most {amount} of {resource} per pod")
            }
            Self::SpreadAnyway(key) => {
                write!(f, "Set whenUnsatisfiable: ScheduleAnyway on its spread by {key}")
            }
            Self::RelaxPodAntiAffinity(key) => {
                write!(f, "Make its pod anti-affinity by {key} preferred, not required")
            }
            Self::RelaxPodAffinity(key) => {
                write!(f, "Make its pod affinity by {key} preferred, not required")
            }
            Self::DropHostPort(number) => write!(f, "Give up host port {number}"),
            Self::DropSelector(key) => write!(f, "Remove {key} from its nodeSelector"),
            Self::DropNodeAffinity => f.write_str("Remove or widen its required node affinity"),
        }
    }
}
