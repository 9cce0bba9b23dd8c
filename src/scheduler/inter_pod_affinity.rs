//! Pod affinity and anti-affinity: the applicant's terms, and other pods' terms that select it.

use std::collections::BTreeMap;

use super::topology::PerDomain;
use super::{AssignedPod, Cluster, FilterFailure, NodeId, PodInfo, PodRef};
use crate::api::PodAffinityTerm;

/// What a resident's required affinity for the applicant adds to the score.
const REQUIRED_AFFINITY_WEIGHT: i64 = 1;

/// In each domain, a pod that keeps the applicant out.
type Blockers<'a> = PerDomain<Option<PodRef<'a>>>;

pub(super) struct InterPodAffinity<'a, 'c> {
    cluster: &'a Cluster<'c>,
    own: &'a PodInfo<'a>,
    /// For each required affinity term, the domains with a pod that matches all of those terms.
    sought: Vec<(&'a PodAffinityTerm<'a>, PerDomain<bool>)>,
    /// With nobody to join anywhere, a pod that matches its own terms may start the group.
    may_be_first: bool,
    shunned: Vec<(&'a PodAffinityTerm<'a>, Blockers<'a>)>,
    /// By topology key.
    repelling: BTreeMap<&'a str, Blockers<'a>>,
    scores: BTreeMap<&'a str, PerDomain<i64>>,
}

impl<'a, 'c: 'a> InterPodAffinity<'a, 'c> {
    pub fn new(cluster: &'a Cluster<'c>, own: &'a PodInfo<'a>) -> Self {
        let topology = |term: &PodAffinityTerm<'_>| cluster.topology(&term.topology_key);
        let (sought, shunned) =
            (&own.scheduling.affinity.required, &own.scheduling.anti_affinity.required);
        let mut inter_pod_affinity = Self {
            cluster,
            own,
            sought: sought.iter().map(|term| (term, PerDomain::new(topology(term)))).collect(),
            may_be_first: sought.iter().all(|term| cluster.selects(term, own.namespace, own)),
            shunned: shunned.iter().map(|term| (term, PerDomain::new(topology(term)))).collect(),
            repelling: BTreeMap::new(),
            scores: BTreeMap::new(),
        };
        let terms = own.scheduling.affinity.all().chain(own.scheduling.anti_affinity.all());
        let selected = terms.flat_map(|term| cluster.selected_by(term, own.namespace));
        let relevant = selected.chain(cluster.watching(own.namespace).filter(|group| {
            let PodInfo { namespace, scheduling, .. } = &group.info;
            scheduling
                .affinity
                .all()
                .chain(scheduling.anti_affinity.all())
                .any(|term| cluster.selects(term, namespace, own))
        }));
        for group in itertools::Itertools::unique_by(relevant, |group| std::ptr::from_ref(*group)) {
            inter_pod_affinity.meet(&group.info, &group.assigned_pods);
        }
        inter_pod_affinity
    }

    /// Counts one more of the applicant's kind.
    pub fn place(&mut self, host: NodeId) {
        self.meet(self.own, &[AssignedPod { name: None, host, is_terminating: false }]);
    }

    pub fn failures(&self, host: NodeId) -> impl Iterator<Item = FilterFailure<'a>> {
        let alone = self.sought.iter().filter(move |(_, found)| match found.at(host) {
            Some(is_there) => !is_there && !self.may_be_first,
            None => true,
        });
        let shunned = self.shunned.iter().filter_map(move |(term, found)| {
            Some(FilterFailure::PodAntiAffinity(term, (*found.at(host)?)?))
        });
        let repelled = self.repelling.iter().filter_map(move |(key, found)| {
            Some(FilterFailure::ExistingPodAntiAffinity(key, (*found.at(host)?)?))
        });
        alone.map(|(term, _)| FilterFailure::PodAffinity(term)).chain(shunned).chain(repelled)
    }

    /// The sum of the weights of every preference that the node meets, less those that it breaks.
    pub fn score(&self, host: NodeId) -> i64 {
        self.scores.values().filter_map(|scores| scores.at(host)).sum()
    }

    fn meet(&mut self, other: &'a PodInfo<'a>, assigned_pods: &[AssignedPod<'a>]) {
        let (cluster, own) = (self.cluster, self.own);
        let block = |blockers: &mut Blockers<'a>| {
            for AssignedPod { name, host, .. } in assigned_pods {
                let pod_ref = PodRef { namespace: other.namespace, name: *name };
                blockers.at_mut(*host).map(|blocker| blocker.get_or_insert(pod_ref));
            }
        };
        if self.sought.iter().all(|(term, _)| cluster.selects(term, own.namespace, other)) {
            for (_, found) in &mut self.sought {
                for assigned_pod in assigned_pods {
                    if let Some(is_there) = found.at_mut(assigned_pod.host) {
                        (*is_there, self.may_be_first) = (true, false);
                    }
                }
            }
        }
        for (term, blockers) in &mut self.shunned {
            if cluster.selects(term, own.namespace, other) {
                block(blockers);
            }
        }
        let selects_us = |term: &&PodAffinityTerm<'_>| cluster.selects(term, other.namespace, own);
        for PodAffinityTerm { topology_key: key, .. } in
            other.scheduling.anti_affinity.required.iter().filter(selects_us)
        {
            block(
                self.repelling.entry(key).or_insert_with(|| PerDomain::new(cluster.topology(key))),
            );
        }

        let ours = preferences(own).filter(|(term, _)| cluster.selects(term, own.namespace, other));
        let required =
            other.scheduling.affinity.required.iter().map(|term| (term, REQUIRED_AFFINITY_WEIGHT));
        let theirs = preferences(other).chain(required).filter(|(term, _)| selects_us(term));
        for (PodAffinityTerm { topology_key: key, .. }, weight) in ours.chain(theirs) {
            let scores =
                self.scores.entry(key).or_insert_with(|| PerDomain::new(cluster.topology(key)));
            for assigned_pod in assigned_pods {
                scores.at_mut(assigned_pod.host).into_iter().for_each(|score| *score += weight);
            }
        }
    }
}

/// Anti-affinity weighs against a node.
fn preferences<'a>(pod: &'a PodInfo<'a>) -> impl Iterator<Item = (&'a PodAffinityTerm<'a>, i64)> {
    let signed = [(&pod.scheduling.affinity, 1), (&pod.scheduling.anti_affinity, -1)];
    signed.into_iter().flat_map(|(terms, sign)| {
        terms.preferred.iter().map(move |one| (&one.term, sign * i64::from(one.weight)))
    })
}
