//! Pod affinity and anti-affinity: the applicant's terms, and other pods' terms that select it.

use std::collections::BTreeMap;

use super::topology::PerDomain;
use super::{Cluster, HostId, Misfit, Occupant, Profile, Resident};
use crate::api::PodTerm;

/// What a resident's required affinity for the applicant adds to the score.
const REQUIRED_AFFINITY_WEIGHT: i64 = 1;

/// In each domain, a pod that keeps the applicant out.
type Blockers<'a> = PerDomain<Option<Occupant<'a>>>;

pub(super) struct Company<'a, 'c> {
    cluster: &'a Cluster<'c>,
    own: &'a Profile<'a>,
    /// For each required affinity term, the domains with a pod that matches all of those terms.
    sought: Vec<(&'a PodTerm<'a>, PerDomain<bool>)>,
    /// With nobody to join anywhere, a pod that matches its own terms may start the group.
    may_be_first: bool,
    shunned: Vec<(&'a PodTerm<'a>, Blockers<'a>)>,
    /// By topology key.
    repelling: BTreeMap<&'a str, Blockers<'a>>,
    scores: BTreeMap<&'a str, PerDomain<i64>>,
}

impl<'a, 'c: 'a> Company<'a, 'c> {
    pub fn new(cluster: &'a Cluster<'c>, own: &'a Profile<'a>) -> Self {
        let topology = |term: &PodTerm<'_>| cluster.topology(&term.topology_key);
        let (sought, shunned) = (&own.needs.affinity.required, &own.needs.anti_affinity.required);
        let mut company = Self {
            cluster,
            own,
            sought: sought.iter().map(|term| (term, PerDomain::new(topology(term)))).collect(),
            may_be_first: sought.iter().all(|term| cluster.selects(term, own.namespace, own)),
            shunned: shunned.iter().map(|term| (term, PerDomain::new(topology(term)))).collect(),
            repelling: BTreeMap::new(),
            scores: BTreeMap::new(),
        };
        let terms = own.needs.affinity.all().chain(own.needs.anti_affinity.all());
        let selected = terms.flat_map(|term| cluster.selected_by(term, own.namespace));
        let relevant = selected.chain(cluster.watching(own.namespace).filter(|cohort| {
            let Profile { namespace, needs, .. } = &cohort.profile;
            needs
                .affinity
                .all()
                .chain(needs.anti_affinity.all())
                .any(|term| cluster.selects(term, namespace, own))
        }));
        for cohort in
            itertools::Itertools::unique_by(relevant, |cohort| std::ptr::from_ref(*cohort))
        {
            company.meet(&cohort.profile, &cohort.residents);
        }
        company
    }

    /// Counts one more of the applicant's kind.
    pub fn place(&mut self, host: HostId) {
        self.meet(self.own, &[Resident { name: None, host, is_terminating: false }]);
    }

    pub fn misfits(&self, host: HostId) -> impl Iterator<Item = Misfit<'a>> {
        let alone = self.sought.iter().filter(move |(_, found)| match found.at(host) {
            Some(is_there) => !is_there && !self.may_be_first,
            None => true,
        });
        let shunned = self
            .shunned
            .iter()
            .filter_map(move |(term, found)| Some(Misfit::AntiAffinity(term, (*found.at(host)?)?)));
        let repelled = self
            .repelling
            .iter()
            .filter_map(move |(key, found)| Some(Misfit::Repelled(key, (*found.at(host)?)?)));
        alone.map(|(term, _)| Misfit::Affinity(term)).chain(shunned).chain(repelled)
    }

    /// The sum of the weights of every preference that the node meets, less those that it breaks.
    pub fn score(&self, host: HostId) -> i64 {
        self.scores.values().filter_map(|scores| scores.at(host)).sum()
    }

    fn meet(&mut self, other: &'a Profile<'a>, residents: &[Resident<'a>]) {
        let (cluster, own) = (self.cluster, self.own);
        let block = |blockers: &mut Blockers<'a>| {
            for Resident { name, host, .. } in residents {
                let occupant = Occupant { namespace: other.namespace, name: *name };
                blockers.at_mut(*host).map(|blocker| blocker.get_or_insert(occupant));
            }
        };
        if self.sought.iter().all(|(term, _)| cluster.selects(term, own.namespace, other)) {
            for (_, found) in &mut self.sought {
                for resident in residents {
                    if let Some(is_there) = found.at_mut(resident.host) {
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
        let selects_us = |term: &&PodTerm<'_>| cluster.selects(term, other.namespace, own);
        for PodTerm { topology_key: key, .. } in
            other.needs.anti_affinity.required.iter().filter(selects_us)
        {
            block(
                self.repelling.entry(key).or_insert_with(|| PerDomain::new(cluster.topology(key))),
            );
        }

        let ours = preferences(own).filter(|(term, _)| cluster.selects(term, own.namespace, other));
        let required =
            other.needs.affinity.required.iter().map(|term| (term, REQUIRED_AFFINITY_WEIGHT));
        let theirs = preferences(other).chain(required).filter(|(term, _)| selects_us(term));
        for (PodTerm { topology_key: key, .. }, weight) in ours.chain(theirs) {
            let scores =
                self.scores.entry(key).or_insert_with(|| PerDomain::new(cluster.topology(key)));
            for resident in residents {
                scores.at_mut(resident.host).into_iter().for_each(|score| *score += weight);
            }
        }
    }
}

/// Anti-affinity weighs against a node.
fn preferences<'a>(pod: &'a Profile<'a>) -> impl Iterator<Item = (&'a PodTerm<'a>, i64)> {
    let signed = [(&pod.needs.affinity, 1), (&pod.needs.anti_affinity, -1)];
    signed.into_iter().flat_map(|(terms, sign)| {
        terms.preferred.iter().map(move |one| (&one.term, sign * i64::from(one.weight)))
    })
}
