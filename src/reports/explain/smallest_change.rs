//! Finds the smallest change that would place a pod. Each is tried before it is suggested.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

use itertools::Itertools;
use serde_json::json;

use super::simulation::{Simulation, SimulationInput, SimulationResult};
use crate::api::{
    CORDON_KEY, NodeInclusionPolicy, PodAffinityTerm, Quantity, RequiredNodeAffinity, Taint, Text,
    Toleration, WhenUnsatisfiable, is_transient_key,
};
use crate::policy::is_control_plane_key;
use crate::reports::formatting::{count, inline_yaml, kubectl};
use crate::scheduler::{FilterFailure, NodeInfo, PendingPod};

const MAX_TRIED: usize = 12;
const MAX_SUGGESTED: usize = 2;

/// Ordered from the one that gives up least.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum PodChange {
    HonorTaints(String),
    Tolerate(Taint),
    Uncordon(String),
    /// The larger request is the smaller change.
    Request(String, Reverse<Quantity>),
    SpreadAnyway(String),
    PreferApart(String),
    PreferTogether(String),
    FreePort(u16),
    DropSelector(String),
    DropNodeAffinity,
}

/// `trial` has placed as many as it can, with this outcome.
pub fn smallest(
    input: &SimulationInput<'_, '_>,
    simulation: &Simulation<'_, '_>,
    outcome: &SimulationResult<'_>,
) -> Vec<String> {
    let (placed, mut rooms) = (outcome.placed.iter().counts(), HashMap::<_, Vec<_>>::new());
    let written = &input.target.written;
    let mut candidates = Vec::new();
    for (id, host) in input.cluster.hosts() {
        let failures = simulation.failures(id).collect_vec();
        if let [FilterFailure::InsufficientResources(shortages)] = &failures[..]
            && let [only] = &shortages[..]
        {
            let own = placed.get(&id).map_or(0, |count| u32::try_from(*count).unwrap_or(u32::MAX));
            rooms.entry(only.resource).or_default().push(only.free + only.wanted.times(own));
        }
        let honored = failures.iter().filter_map(|failure| match failure {
            FilterFailure::MaxSkew { constraint, .. } => {
                Some(vec![PodChange::HonorTaints(constraint.topology_key.to_string())])
            }
            _ => None,
        });
        candidates.extend(honored);
        let all = failures
            .iter()
            .map(|failure| changes_for(written, host, failure))
            .collect::<Option<Vec<_>>>();
        candidates.extend(all.map(|all| all.into_iter().flatten().sorted().dedup().collect_vec()));
    }
    // Smaller replicas leave room for each other, so the room that is left now is not the measure.
    for (resource, rooms) in rooms
        .into_iter()
        .filter(|(resource, _)| written.info.scheduling.requests.contains_key(*resource))
    {
        let step = Quantity::step_of(resource);
        let Some(share) = Quantity::largest_share(&rooms, outcome.wanted, step) else { continue };
        candidates.retain(
            |changes| !matches!(&changes[..], [PodChange::Request(own, _)] if own == resource),
        );
        candidates.push(vec![PodChange::Request(resource.to_owned(), Reverse(share))]);
    }
    candidates.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    // The same change for another node or amount is no alternative.
    candidates.dedup_by(|later, earlier| {
        later.len() == earlier.len() && later.iter().zip(earlier).all(|(a, b)| a.is_like(b))
    });

    let mut suggested: Vec<(Vec<PodChange>, String)> = Vec::new();
    for changes in candidates.into_iter().filter(|changes| !changes.is_empty()).take(MAX_TRIED) {
        let is_larger = suggested.first().is_some_and(|(first, _)| first.len() < changes.len());
        if is_larger || suggested.len() == MAX_SUGGESTED {
            break;
        }
        if let Some(sentence) = try_out(input, &changes, outcome.placed.len()) {
            suggested.push((changes, sentence));
        }
    }
    suggested.into_iter().map(|(_, sentence)| sentence).collect()
}

/// `None` if the changes place no more pods.
fn try_out(
    input: &SimulationInput<'_, '_>,
    changes: &[PodChange],
    before: usize,
) -> Option<String> {
    let (mut changed, mut outcome) = (input.target.written.clone(), None);
    changes.iter().for_each(|change| change.apply(&mut changed));
    let run = |pending_pod: &PendingPod<'_>| {
        let own = Simulation::new(input, pending_pod).run();
        outcome = Some((own.placed.len(), own.wanted));
    };
    input.admit(&changed, run).ok()?;
    let (placed, wanted) =
        outcome.filter(|(placed, _)| *placed > before && input.permits(&changed))?;
    let effect = match input.target.wanted.map(|_| input.target.running) {
        Some(running) => {
            format!(" Then {} of {} fit.", running + placed, count(running + wanted, "replica"))
        }
        None => String::new(),
    };
    Some(format!("{}.{effect}", changes.iter().format(". ")))
}

/// `None` where the pod's author can do nothing, or should not.
fn changes_for(
    written: &PendingPod<'_>,
    host: &NodeInfo,
    failure: &FilterFailure<'_>,
) -> Option<Vec<PodChange>> {
    let key_of = |term: &PodAffinityTerm<'_>| term.topology_key.to_string();
    Some(match failure {
        FilterFailure::NotNamed => return None,
        // If that is one of its own replicas, another change lifts it.
        FilterFailure::ExistingPodAntiAffinity(..) => Vec::new(),
        FilterFailure::Cordoned => vec![PodChange::Uncordon(host.node.name.clone())],
        FilterFailure::UntoleratedTaint(taint) if taint.key == CORDON_KEY && host.is_cordoned => {
            Vec::new()
        }
        FilterFailure::UntoleratedTaint(taint)
            if is_transient_key(&taint.key) || is_control_plane_key(&taint.key) =>
        {
            return None;
        }
        FilterFailure::UntoleratedTaint(taint) => vec![PodChange::Tolerate((*taint).clone())],
        FilterFailure::NodeAffinity => {
            let mut spec = written.spec.clone();
            let unmet = written
                .spec
                .unmet_selectors(&host.node)
                .map(|(key, _)| PodChange::DropSelector(key.to_string()));
            spec.node_selector.clear();
            let affinity = (!RequiredNodeAffinity::of(&spec).matches(&host.node))
                .then_some(PodChange::DropNodeAffinity);
            // If neither is the author's, the policy put it there.
            Some(unmet.chain(affinity).collect_vec()).filter(|changes| !changes.is_empty())?
        }
        FilterFailure::HostPortTaken(port, _) => vec![PodChange::FreePort(port.number)],
        FilterFailure::InsufficientResources(shortages) => {
            let less = shortages.iter().map(|one| {
                let is_possible = !one.is_of_pods() && one.free > Quantity::ZERO;
                is_possible.then(|| PodChange::Request(one.resource.to_owned(), Reverse(one.free)))
            });
            less.collect::<Option<_>>()?
        }
        FilterFailure::MissingTopologyLabel(constraint)
        | FilterFailure::MaxSkew { constraint, .. } => {
            vec![PodChange::SpreadAnyway(constraint.topology_key.to_string())]
        }
        FilterFailure::PodAffinity(term) => vec![PodChange::PreferTogether(key_of(term))],
        FilterFailure::PodAntiAffinity(term, _) => vec![PodChange::PreferApart(key_of(term))],
    })
}

impl PodChange {
    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Uncordon(_), Self::Uncordon(_)) => true,
            (Self::Request(a, _), Self::Request(b, _)) => a == b,
            _ => self == other,
        }
    }

    fn apply<'a>(&'a self, PendingPod { info, spec }: &mut PendingPod<'a>) {
        let scheduling = Rc::make_mut(&mut info.scheduling);
        let spreads = scheduling.spread.iter_mut();
        match self {
            Self::HonorTaints(key) => spreads
                .filter(|one| *one.topology_key == **key)
                .for_each(|one| one.node_taints_policy = Some(NodeInclusionPolicy::Honor)),
            Self::SpreadAnyway(key) => spreads
                .filter(|one| *one.topology_key == **key)
                .for_each(|one| one.when_unsatisfiable = WhenUnsatisfiable::ScheduleAnyway),
            Self::Tolerate(taint) => spec.tolerations.push(Toleration::of(taint)),
            // To the pod, that is the same as tolerating the cordon.
            Self::Uncordon(_) => spec
                .tolerations
                .push(Toleration { key: CORDON_KEY.into(), ..Toleration::default() }),
            Self::Request(resource, Reverse(amount)) => {
                scheduling.requests.extend([(Text::from(&**resource), *amount)]);
            }
            Self::PreferApart(key) => {
                scheduling.anti_affinity.required.retain(|term| *term.topology_key != **key)
            }
            Self::PreferTogether(key) => {
                scheduling.affinity.required.retain(|term| *term.topology_key != **key)
            }
            Self::FreePort(number) => scheduling.host_ports.retain(|port| port.number != *number),
            Self::DropSelector(key) => drop(spec.node_selector.remove(&**key)),
            Self::DropNodeAffinity => *spec.required_mut() = None,
        }
    }
}

impl fmt::Display for PodChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HonorTaints(key) => write!(
                f,
                "Set nodeTaintsPolicy: Honor on its spread by {key}, where a tainted node counts as an empty domain"
            ),
            Self::Tolerate(taint) => {
                write!(f, "Add the toleration {}", inline_yaml(&json!(Toleration::of(taint))))
            }
            Self::Uncordon(node) => write!(
                f,
                "Uncordon the cordoned nodes, as with: {}",
                kubectl("uncordon", [&**node])
            ),
            Self::Request(resource, Reverse(amount)) => {
                write!(f, "Ask for at most {amount} of {resource} per pod")
            }
            Self::SpreadAnyway(key) => {
                write!(f, "Set whenUnsatisfiable: ScheduleAnyway on its spread by {key}")
            }
            Self::PreferApart(key) => {
                write!(f, "Make its pod anti-affinity by {key} preferred, not required")
            }
            Self::PreferTogether(key) => {
                write!(f, "Make its pod affinity by {key} preferred, not required")
            }
            Self::FreePort(number) => write!(f, "Give up host port {number}"),
            Self::DropSelector(key) => write!(f, "Remove {key} from its nodeSelector"),
            Self::DropNodeAffinity => f.write_str("Remove or widen its required node affinity"),
        }
    }
}
