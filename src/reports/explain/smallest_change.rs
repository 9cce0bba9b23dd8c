//! Finds the smallest change that would place a pod.
//!
//! Each node gives one candidate: the set of changes that would clear all its filter failures. The
//! candidates are sorted by size, then by how little they give up, and simulated in that order
//! through admission and the scheduler. One is suggested only if it places more replicas.
//!
//! Say that node `a` has an untolerated taint, and `b` lacks both a selected label and CPU. The
//! candidates are {tolerate the taint} and {lower the request, drop the selector}. The first is
//! suggested, unless it fails in simulation, as when the policy denies that toleration.
//!
//! A DaemonSet's pod can use no node but its own, so only the nodes where one is stuck give candidates.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::near_miss::NearMisses;
use super::pod_change::PodChange;
use super::simulation::{Simulation, SimulationInput, SimulationResult};
use crate::api::{CORDON_KEY, HOSTNAME_LABEL, PodAffinityTerm, Quantity, RequiredNodeAffinity};
use crate::policy::is_control_plane_key;
use crate::reports::formatting::count;
use crate::scheduler::{FilterFailure, NodeId, NodeInfo, PendingPod};

const MAX_TRIED: usize = 12;
const MAX_SUGGESTED: usize = 2;
/// A label that the next such node will have too is better than a hostname.
const EXCLUDING_LABELS: [&str; 4] = [
    "eks.amazonaws.com/compute-type",
    "kubernetes.io/os",
    "node.kubernetes.io/instance-type",
    HOSTNAME_LABEL,
];
/// Nobody would paste a longer list.
const MAX_EXCLUDED_VALUES: usize = 50;

/// Alternative changes in words, all of the same size. `outcome` is what `simulation.run()` gave.
pub fn suggest(
    input: &SimulationInput<'_, '_>,
    simulation: &Simulation<'_, '_>,
    near_misses: &NearMisses<'_>,
    outcome: &SimulationResult<'_>,
) -> Vec<String> {
    let candidates = candidates(input, simulation, near_misses, outcome);
    let mut suggested: Vec<(Vec<PodChange>, String)> = Vec::new();
    for changes in candidates.into_iter().filter(|changes| !changes.is_empty()).take(MAX_TRIED) {
        let is_larger = suggested.first().is_some_and(|(first, _)| first.len() < changes.len());
        if is_larger || suggested.len() == MAX_SUGGESTED {
            break;
        }
        if let Some(sentence) = simulate_changes(input, &changes, outcome) {
            suggested.push((changes, sentence));
        }
    }
    let exclusion =
        exclusion(input, outcome).and_then(|change| simulate_changes(input, &[change], outcome));
    suggested.into_iter().map(|(_, sentence)| sentence).chain(exclusion).collect()
}

/// Keeps a DaemonSet off the nodes where its pod is stuck, by the first label that sets them apart.
fn exclusion(input: &SimulationInput<'_, '_>, outcome: &SimulationResult<'_>) -> Option<PodChange> {
    let stuck = outcome
        .stuck
        .as_ref()
        .filter(|_| input.target.is_daemon_set() && !outcome.placed.is_empty())?;
    EXCLUDING_LABELS.into_iter().find_map(|key| {
        let value_on = |id: NodeId| input.cluster.node_info(id)?.node.labels.get(key);
        let values: BTreeSet<_> =
            stuck.rejected.iter().map(|(id, _)| value_on(*id)).collect::<Option<_>>()?;
        let takes_others = outcome
            .placed
            .iter()
            .filter_map(|id| value_on(*id))
            .any(|value| values.contains(value));
        (!takes_others && values.len() <= MAX_EXCLUDED_VALUES)
            .then(|| PodChange::ExcludeNodes(key, values.iter().map(ToString::to_string).collect()))
    })
}

/// Sets of changes that might place another replica, the smallest first.
fn candidates(
    input: &SimulationInput<'_, '_>,
    simulation: &Simulation<'_, '_>,
    near_misses: &NearMisses<'_>,
    outcome: &SimulationResult<'_>,
) -> Vec<Vec<PodChange>> {
    let (written, placed) = (&input.target.written, outcome.placed.iter().counts());
    // By resource, what each node that is short of it alone had free before any replica was placed.
    let mut available = HashMap::<_, Vec<_>>::new();
    let mut candidates = Vec::new();
    for &(id, _) in outcome.stuck.iter().flat_map(|stuck| &stuck.rejected) {
        let Some(node_info) = input.cluster.node_info(id) else { continue };
        let failures = simulation.failures(id);
        if let [FilterFailure::InsufficientResources(shortages)] = &failures[..]
            && let [shortage] = &shortages[..]
        {
            let replicas =
                placed.get(&id).map_or(0, |count| u32::try_from(*count).unwrap_or(u32::MAX));
            available
                .entry(shortage.resource)
                .or_default()
                .push(shortage.free + shortage.requested.times(replicas));
        }
        let honor_taints = failures.iter().filter_map(|failure| match failure {
            FilterFailure::MaxSkew { constraint, .. } => {
                Some(vec![PodChange::HonorTaints(constraint.topology_key.to_string())])
            }
            _ => None,
        });
        candidates.extend(honor_taints);
        let by_failure = failures
            .iter()
            .map(|failure| changes_for(written, near_misses, node_info, failure))
            .collect::<Option<Vec<_>>>();
        candidates.extend(
            by_failure.map(|changes| changes.into_iter().flatten().sorted().dedup().collect_vec()),
        );
    }
    // A lower request shrinks the placed replicas too. Three replicas of 3 CPUs on two nodes of 4
    // leave 1 free on each node, yet all three fit with a request of 2.
    for (resource, amounts) in available
        .into_iter()
        .filter(|(resource, _)| written.info.scheduling.requests.contains_key(*resource))
    {
        let step = Quantity::step_of(resource);
        let share = match input.target.is_daemon_set() {
            true => amounts.into_iter().filter(|free| *free > Quantity::ZERO).min(),
            false => Quantity::largest_share(&amounts, outcome.wanted, step),
        };
        let Some(share) = share else { continue };
        candidates.retain(
            |changes| !matches!(&changes[..], [PodChange::LowerRequest(name, _)] if name == resource),
        );
        candidates.push(vec![PodChange::LowerRequest(resource.to_owned(), Reverse(share))]);
    }
    candidates.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    // The same change for another node or amount is no alternative.
    candidates.dedup_by(|later, earlier| {
        later.len() == earlier.len() && later.iter().zip(earlier).all(|(a, b)| a.is_same_advice(b))
    });
    candidates
}

/// The suggestion in words. `None` if the policy objects, or it helps no pod.
fn simulate_changes(
    input: &SimulationInput<'_, '_>,
    changes: &[PodChange],
    before: &SimulationResult<'_>,
) -> Option<String> {
    let (mut changed, mut outcome) = (input.target.written.clone(), None);
    changes.iter().for_each(|change| change.apply(&mut changed));
    let run = |pending_pod: &PendingPod<'_>| {
        let result = Simulation::new(input, &changed, pending_pod).run();
        outcome = Some((result.placed.len(), result.wanted));
    };
    input.admit(&changed, run).ok()?;
    let helps = |&(placed, wanted): &(usize, usize)| match before.wanted - before.placed.len() {
        0 => placed > 0,
        stuck => placed >= before.placed.len() && wanted - placed < stuck,
    };
    let (placed, wanted) =
        outcome.filter(|after| helps(after) && input.would_admit_unpatched(&changed))?;
    let effect = match input.target.wanted.map(|_| input.target.running) {
        Some(running) => {
            format!(" Then {} of {} fit.", running + placed, count(running + wanted, "replica"))
        }
        None => String::new(),
    };
    Some(format!("{}.{effect}", changes.iter().format(". ")))
}

/// The changes that clear one failure. `None` rules the node out: the pod's author cannot clear
/// the failure, or should not, as with a control-plane taint that the pod did not try to tolerate.
fn changes_for(
    written: &PendingPod<'_>,
    near_misses: &NearMisses<'_>,
    node_info: &NodeInfo,
    failure: &FilterFailure<'_>,
) -> Option<Vec<PodChange>> {
    let key_of = |term: &PodAffinityTerm<'_>| term.topology_key.to_string();
    Some(match failure {
        FilterFailure::NotNamed
        | FilterFailure::UnusableClaim(..)
        | FilterFailure::ClaimInUse(..)
        | FilterFailure::VolumeBinding { .. }
        | FilterFailure::VolumeZone(..) => return None,
        // If the other pod is a replica of this one, relaxing their anti-affinity clears this too.
        FilterFailure::ExistingPodAntiAffinity(..) => Vec::new(),
        FilterFailure::Cordoned => vec![PodChange::Uncordon(node_info.node.name.clone())],
        FilterFailure::UntoleratedTaint(taint)
            if taint.key == CORDON_KEY && node_info.is_cordoned =>
        {
            Vec::new()
        }
        FilterFailure::UntoleratedTaint(taint) => match near_misses.get(taint) {
            Some(near_miss) if !near_miss.is_in_use => {
                vec![PodChange::CorrectToleration((*taint).clone())]
            }
            None if taint.is_transient() || is_control_plane_key(&taint.key) => return None,
            _ => vec![PodChange::Tolerate((*taint).clone())],
        },
        FilterFailure::NodeAffinity => {
            let mut spec = written.spec.clone();
            let unmet = written
                .spec
                .unmet_selectors(&node_info.node)
                .map(|(key, _)| PodChange::DropSelector(key.to_string()));
            spec.node_selector.clear();
            let affinity = (!RequiredNodeAffinity::of(&spec).matches(&node_info.node))
                .then_some(PodChange::DropNodeAffinity);
            // With nothing to drop, the unmet affinity was added by admission.
            Some(unmet.chain(affinity).collect_vec()).filter(|changes| !changes.is_empty())?
        }
        FilterFailure::HostPortTaken(port, _) => vec![PodChange::DropHostPort(port.number)],
        FilterFailure::InsufficientResources(shortages) => {
            let lowered = shortages.iter().map(|shortage| {
                let is_possible = !shortage.is_pod_count() && shortage.free > Quantity::ZERO;
                is_possible.then(|| {
                    PodChange::LowerRequest(shortage.resource.to_owned(), Reverse(shortage.free))
                })
            });
            lowered.collect::<Option<_>>()?
        }
        FilterFailure::MissingTopologyLabel(constraint)
        | FilterFailure::MaxSkew { constraint, .. } => {
            vec![PodChange::SpreadAnyway(constraint.topology_key.to_string())]
        }
        FilterFailure::PodAffinity(term) => vec![PodChange::RelaxPodAffinity(key_of(term))],
        FilterFailure::PodAntiAffinity(term, _) => {
            vec![PodChange::RelaxPodAntiAffinity(key_of(term))]
        }
    })
}
