//! One pod against every node, and its replicas after it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use super::failure::{self, POD_COUNT};
use super::inter_pod_affinity::Company;
use super::score::{self, Appeal};
use super::topology_spread::Spread;
use super::{Applicant, Cluster, HostId, Misfit, Occupant, Shortage};
use crate::api::{
    CORDON_KEY, Effect, NAME_FIELD, NodeFilter, Operator, PodSpec, Quantity, TaintPattern, Term,
};
use crate::scheduler::Host;

const CORDON: TaintPattern<'static> =
    TaintPattern { key: CORDON_KEY, value: Some(""), effect: Some(Effect::NoSchedule) };
/// In a large cluster the scheduler, too, stops looking once it has enough nodes to choose from.
const ENOUGH_TO_CHOOSE_FROM: usize = 100;

/// It leaves the cluster as it is, and keeps its own count of the replicas that it has placed.
pub struct Attempt<'a, 'c> {
    cluster: &'a Cluster<'c>,
    applicant: &'a Applicant<'a>,
    filter: NodeFilter<'a>,
    /// The only nodes that the scheduler looks at, if the pod lists them.
    named: Option<BTreeSet<&'a str>>,
    spread: Vec<Spread<'a>>,
    company: Company<'a, 'c>,
    /// By host.
    placed: Vec<u32>,
    /// Hosts that no later replica can fit either are dropped, and the search goes round the rest.
    candidates: VecDeque<HostId>,
}

impl<'a, 'c: 'a> Attempt<'a, 'c> {
    pub fn new(cluster: &'a Cluster<'c>, applicant: &'a Applicant<'a>) -> Self {
        let filter = NodeFilter::of(&applicant.spec);
        Self {
            cluster,
            applicant,
            named: named_nodes(&applicant.spec),
            spread: Spread::all(cluster, applicant, &filter),
            company: Company::new(cluster, &applicant.profile),
            filter,
            placed: vec![0; cluster.hosts.len()],
            candidates: (0..cluster.hosts.len()).collect(),
        }
    }

    /// Everything that keeps the pod off the node.
    pub fn misfits(&self, id: HostId) -> Vec<Misfit<'a>> {
        let mut all = Vec::new();
        self.find_misfit(id, |misfit| {
            all.push(misfit.clone());
            false
        });
        all
    }

    /// The first misfit that `counts`, in the order of the scheduler's filters.
    pub fn find_misfit(
        &self,
        id: HostId,
        mut counts: impl FnMut(&Misfit<'a>) -> bool,
    ) -> Option<Misfit<'a>> {
        let (host, spec) = (self.cluster.host(id)?, &self.applicant.spec);
        let is_named = self.named.as_ref().is_none_or(|named| named.contains(&*host.node.name));
        let is_cordoned = host.is_cordoned && !spec.tolerates(CORDON);
        ((!is_named).then_some(Misfit::NotNamed).filter(&mut counts))
            .or_else(|| is_cordoned.then_some(Misfit::Cordoned).filter(&mut counts))
            .or_else(|| spec.untolerated(&host.node).map(Misfit::Taint).find(&mut counts))
            .or_else(|| {
                (!self.filter.matches(&host.node)).then_some(Misfit::Selectors).filter(&mut counts)
            })
            .or_else(|| self.taken_port(id).filter(&mut counts))
            .or_else(|| self.shortages(id, host).filter(&mut counts))
            .or_else(|| self.spread.iter().filter_map(|spread| spread.misfit(id)).find(&mut counts))
            .or_else(|| self.company.misfits(id).find(&mut counts))
    }

    /// The nodes that fit with their scores, best first, and the first misfit of each other one.
    pub fn survey(&self) -> Survey<'a> {
        self.survey_by(|id| self.find_misfit(id, |_| true))
    }

    /// The same, for a pod that only some of the filters apply to.
    pub fn survey_by(&self, first_misfit: impl Fn(HostId) -> Option<Misfit<'a>>) -> Survey<'a> {
        let (mut fitting, mut refused) = (Vec::new(), Vec::new());
        for (id, _) in self.cluster.hosts() {
            match first_misfit(id) {
                None => fitting.push(id),
                Some(misfit) => refused.push((id, misfit)),
            }
        }
        let summary = fitting.is_empty().then(|| match &self.named {
            Some(named) if named.is_empty() => {
                failure::unavailable(refused.len(), "pod affinity terms conflict")
            }
            _ => failure::summary(refused.iter().map(|(_, misfit)| misfit)),
        });
        let mut ranked = self.scored(&fitting);
        ranked.sort_by_key(|(_, score)| Reverse(*score));
        Survey { ranked, refused, summary }
    }

    /// Puts a replica on the best node, and among equals on the one with the fewest pods.
    pub fn place_next(&mut self) -> Option<HostId> {
        let mut fitting = Vec::new();
        for _ in 0..self.candidates.len() {
            let id = self.candidates.pop_front()?;
            // Spread is asked first here, since it is the cheapest and may refuse most nodes.
            let by_spread = self.spread.iter().find_map(|spread| spread.misfit(id));
            let misfit = by_spread.or_else(|| self.find_misfit(id, |_| true));
            if matches!(misfit, None | Some(Misfit::Skew { .. } | Misfit::Affinity(_))) {
                self.candidates.push_back(id);
            }
            fitting.extend(misfit.is_none().then_some(id));
            if fitting.len() == ENOUGH_TO_CHOOSE_FROM {
                break;
            }
        }
        let pods = |id: HostId| self.cluster.hosts.get(id).map(|(_, load)| load.pods);
        let order =
            |&(id, score): &(HostId, i64)| (Reverse(score), self.placed_on(id), pods(id), id);
        let (best, _) = self.scored(&fitting).into_iter().min_by_key(order)?;
        self.place(best);
        Some(best)
    }

    /// Counts a replica on this node, whether or not it fits.
    pub fn place(&mut self, id: HostId) {
        self.placed.get_mut(id).into_iter().for_each(|count| *count += 1);
        self.spread.iter_mut().for_each(|spread| spread.place(id));
        self.company.place(id);
    }

    fn placed_on(&self, id: HostId) -> u32 {
        self.placed.get(id).copied().unwrap_or(0)
    }

    fn taken_port(&self, id: HostId) -> Option<Misfit<'a>> {
        let (profile, (_, load)) = (&self.applicant.profile, self.cluster.hosts.get(id)?);
        let replica = (self.placed_on(id) > 0)
            .then_some(Occupant { namespace: profile.namespace, name: None });
        profile.needs.host_ports.iter().find_map(|wanted| {
            let holder = load.ports.iter().find(|(taken, _)| taken.collides_with(wanted));
            Some(Misfit::Port(wanted, holder.map(|(_, occupant)| *occupant).or(replica)?))
        })
    }

    fn shortages(&self, id: HostId, host: &'a Host) -> Option<Misfit<'a>> {
        let ((_, load), placed) = (self.cluster.hosts.get(id)?, self.placed_on(id));
        let requests = self.applicant.profile.needs.requests.iter().map(|(resource, wanted)| {
            (&**resource, *wanted, load.requested.get(&**resource).copied().unwrap_or_default())
        });
        let shortage = |(resource, wanted, taken): (&'a str, Quantity, Quantity)| {
            let room = host.allocatable.get(resource).copied().unwrap_or_default();
            let room = room.as_counted(resource);
            let free = room - taken - wanted.times(placed);
            (wanted > free).then_some(Shortage { resource, wanted, free })
        };
        let a_place = (POD_COUNT, Quantity::ONE, Quantity::ONE.times(load.pods));
        let shortages: Vec<_> =
            [a_place].into_iter().chain(requests).filter_map(shortage).collect();
        (!shortages.is_empty()).then_some(Misfit::Resources(shortages))
    }

    fn scored(&self, ids: &[HostId]) -> Vec<(HostId, i64)> {
        let spec = &self.applicant.spec;
        let appeal = |&id: &HostId| {
            let node = &self.cluster.host(id)?.node;
            let soft = node.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule);
            let met = spec.preferred_terms().iter().filter(|term| term.preference.matches(node));
            Some(Appeal {
                taints: soft.map(|taint| i64::from(!spec.tolerates(taint.exactly()))).sum(),
                node_affinity: met.map(|term| i64::from(term.weight)).sum(),
                pod_affinity: self.company.score(id),
            })
        };
        let appeals: Vec<_> = ids.iter().filter_map(appeal).collect();
        ids.iter().copied().zip(score::scores(&appeals)).collect()
    }
}

/// Every node's answer to one pod.
pub struct Survey<'a> {
    pub ranked: Vec<(HostId, i64)>,
    pub refused: Vec<(HostId, Misfit<'a>)>,
    /// The scheduler's sentence, if no node fits.
    pub summary: Option<String>,
}

/// Unlike [`NodeFilter::named_nodes`], this gives up at an empty term, as the scheduler does.
fn named_nodes<'a>(spec: &'a PodSpec<'a>) -> Option<BTreeSet<&'a str>> {
    let of_term = |term: &'a Term<'a>| {
        let lists = term
            .match_fields
            .iter()
            .filter(|one| *one.key == *NAME_FIELD && one.operator == Operator::In);
        lists
            .map(|list| list.values.iter().map(|name| &**name).collect::<BTreeSet<_>>())
            .reduce(|a, b| &a & &b)
    };
    let by_term: Vec<_> = spec.required_terms().iter().map(of_term).collect::<Option<_>>()?;
    (!by_term.is_empty()).then(|| by_term.into_iter().flatten().collect())
}
