//! `InterPodAffinity`: the pod's affinity and anti-affinity, and that of existing pods towards it.
//!
//! The existing pods are read once, into a table for each term or topology key with an entry for
//! each domain that has some. Filtering or scoring a node then only looks up its domain.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{CandidateNode, FilterPlugin};
use crate::api::{PodAffinityTerm, SchedulingSpec};
use crate::scheduler::topology::SparsePerDomain;
use crate::scheduler::{AssignedPod, Cluster, FilterFailure, NodeId, PendingPod, PodInfo, PodRef};

/// What an existing pod's required affinity for the pending pod adds to the score. This is the
/// default of kube-scheduler's `hardPodAffinityWeight`.
const HARD_POD_AFFINITY_WEIGHT: i64 = 1;

/// In each domain, the first pod found that keeps the pending pod out.
type ConflictingPods<'a> = SparsePerDomain<Option<PodRef<'a>>>;

pub struct InterPodAffinity<'a> {
    cluster: &'a Cluster<'a>,
    pod: &'a PodInfo<'a>,
    /// For each required affinity term, the domains with a pod that matches all of those terms.
    affinity: Vec<(&'a PodAffinityTerm<'a>, SparsePerDomain<bool>)>,
    /// The pod matches its own affinity terms and no existing pod does. It is then exempt from
    /// them, or the first of a group of such pods could never be scheduled.
    is_first_of_group: bool,
    /// For each required anti-affinity term, the pods that it selects.
    anti_affinity: Vec<(&'a PodAffinityTerm<'a>, ConflictingPods<'a>)>,
    /// By topology key, the pods whose required anti-affinity selects the pending pod.
    existing_anti_affinity: BTreeMap<&'a str, ConflictingPods<'a>>,
    /// By topology key.
    scores: BTreeMap<&'a str, SparsePerDomain<i64>>,
}

impl<'a> FilterPlugin<'a> for InterPodAffinity<'a> {
    fn new(cluster: &'a Cluster<'a>, PendingPod { info: pod, .. }: &'a PendingPod<'a>) -> Self {
        let topology = |term: &PodAffinityTerm<'_>| cluster.topology(&term.topology_key);
        let affinity = &pod.scheduling.pod_affinity.required;
        let anti_affinity = &pod.scheduling.pod_anti_affinity.required;
        let mut plugin = Self {
            cluster,
            pod,
            affinity: affinity
                .iter()
                .map(|term| (term, SparsePerDomain::new(topology(term))))
                .collect(),
            is_first_of_group: affinity
                .iter()
                .all(|term| cluster.selects(term, pod.namespace, pod)),
            anti_affinity: anti_affinity
                .iter()
                .map(|term| (term, SparsePerDomain::new(topology(term))))
                .collect(),
            existing_anti_affinity: BTreeMap::new(),
            scores: BTreeMap::new(),
        };
        let terms = pod.scheduling.inter_pod_terms();
        let selected = terms.flat_map(|term| cluster.groups_selected_by(term, pod.namespace));
        let related = selected.chain(cluster.groups_selecting(pod));
        for group in related.unique_by(|group| std::ptr::from_ref(*group)) {
            plugin.add_pods(&group.info(), &group.scheduling, &group.assigned_pods);
        }
        plugin
    }

    fn filter(&self, node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        let node_id = node.id;
        let affinity = self.affinity.iter().filter_map(move |(term, has_match)| {
            let is_met =
                has_match.at(node_id).is_some_and(|has_match| has_match || self.is_first_of_group);
            (!is_met).then_some(FilterFailure::PodAffinity(term))
        });
        let anti_affinity = self.anti_affinity.iter().filter_map(move |(term, conflicts)| {
            Some(FilterFailure::PodAntiAffinity(term, conflicts.at(node_id)??))
        });
        let existing = self.existing_anti_affinity.iter().filter_map(move |(key, conflicts)| {
            Some(FilterFailure::ExistingPodAntiAffinity(key, conflicts.at(node_id)??))
        });
        affinity.chain(anti_affinity).chain(existing)
    }

    fn reserve(&mut self, node_id: NodeId) {
        self.add_pods(
            self.pod,
            &self.pod.scheduling,
            &[AssignedPod { name: None, node_id, is_terminating: false }],
        );
    }
}

impl<'a> InterPodAffinity<'a> {
    /// The weights of the affinity that the node meets, less those of the anti-affinity it breaks.
    pub fn score(&self, node_id: NodeId) -> i64 {
        self.scores.values().filter_map(|scores| scores.at(node_id)).sum()
    }

    /// Enters the replicas of an existing pod in every table.
    fn add_pods(
        &mut self,
        existing: &PodInfo<'a>,
        its_spec: &'a SchedulingSpec<'a>,
        replicas: &[AssignedPod<'a>],
    ) {
        self.add_affinity_matches(existing, replicas);
        self.add_conflicts(existing, its_spec, replicas);
        self.add_scores(existing, its_spec, replicas);
    }

    fn add_affinity_matches(&mut self, existing: &PodInfo<'_>, replicas: &[AssignedPod<'_>]) {
        let Self { cluster, pod, .. } = *self;
        if !self.affinity.iter().all(|(term, _)| cluster.selects(term, pod.namespace, existing)) {
            return;
        }
        for (_, has_match) in &mut self.affinity {
            for replica in replicas {
                if let Some(has_match) = has_match.at_mut(replica.node_id) {
                    *has_match = true;
                    self.is_first_of_group = false;
                }
            }
        }
    }

    fn add_conflicts(
        &mut self,
        existing: &PodInfo<'a>,
        its_spec: &'a SchedulingSpec<'a>,
        replicas: &[AssignedPod<'a>],
    ) {
        let Self { cluster, pod, .. } = *self;
        let record = |conflicts: &mut ConflictingPods<'a>| {
            for replica in replicas {
                if let Some(conflict) = conflicts.at_mut(replica.node_id) {
                    conflict.get_or_insert(PodRef {
                        namespace: existing.namespace,
                        name: replica.name,
                    });
                }
            }
        };
        for (term, conflicts) in &mut self.anti_affinity {
            if cluster.selects(term, pod.namespace, existing) {
                record(conflicts);
            }
        }
        for term in &its_spec.pod_anti_affinity.required {
            if cluster.selects(term, existing.namespace, pod) {
                let entry = self.existing_anti_affinity.entry(&term.topology_key);
                record(
                    entry.or_insert_with(|| {
                        SparsePerDomain::new(cluster.topology(&term.topology_key))
                    }),
                );
            }
        }
    }

    fn add_scores(
        &mut self,
        existing: &PodInfo<'a>,
        its_spec: &'a SchedulingSpec<'a>,
        replicas: &[AssignedPod<'_>],
    ) {
        let Self { cluster, pod, .. } = *self;
        let towards_existing = preferred_terms(&pod.scheduling)
            .filter(|(term, _)| cluster.selects(term, pod.namespace, existing));
        let required = its_spec.pod_affinity.required.iter();
        let towards_pending = preferred_terms(its_spec)
            .chain(required.map(|term| (term, HARD_POD_AFFINITY_WEIGHT)))
            .filter(|(term, _)| cluster.selects(term, existing.namespace, pod));
        for (term, weight) in towards_existing.chain(towards_pending) {
            let entry = self.scores.entry(&term.topology_key);
            let scores =
                entry.or_insert_with(|| SparsePerDomain::new(cluster.topology(&term.topology_key)));
            for replica in replicas {
                if let Some(score) = scores.at_mut(replica.node_id) {
                    *score += weight;
                }
            }
        }
    }
}

/// Each with its weight, which is negative for anti-affinity.
fn preferred_terms<'a>(
    spec: &'a SchedulingSpec<'a>,
) -> impl Iterator<Item = (&'a PodAffinityTerm<'a>, i64)> {
    let signed = [(&spec.pod_affinity, 1), (&spec.pod_anti_affinity, -1)];
    signed.into_iter().flat_map(|(terms, sign)| {
        terms
            .preferred
            .iter()
            .map(move |weighted| (&weighted.term, sign * i64::from(weighted.weight)))
    })
}
