//! What a change to taints would evict, when, and what would become of those pods.

mod edit;

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Serialize;

pub use edit::{TaintChange, TaintEdit};

use super::occupancy;
use super::refusals::{self, Refusal};
use crate::objects::{Census, Owner, PodRecord, Reference};
use crate::placement::scheduler::{Applicant, Attempt, Cluster, HostId, Resident};
use crate::placement::{Eviction, Host, PodSpec};

/// A summary says how many nodes refuse. The reasons name this many of each.
const MAX_REFUSERS: usize = 3;
/// Giving reasons takes a look at every node, and nobody reads more than these.
const MAX_EXPLAINED: usize = 100;

#[derive(Default, Serialize)]
pub struct Preview {
    /// The nodes that would change.
    pub nodes: Vec<String>,
    /// Soonest first.
    pub evicted: Vec<Evicted>,
    pub staying: Vec<Staying>,
    /// Pending pods that a removed taint lets in.
    pub unblocked: Vec<Placed>,
    pub unmodelled: BTreeSet<String>,
}

/// A pod, and the node that it is on or would get.
#[derive(Serialize)]
pub struct Placed {
    pub namespace: String,
    pub name: String,
    pub node: String,
    /// The pod itself if it is bare.
    pub workload: Reference,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Evicted {
    #[serde(flatten)]
    pub pod: Placed,
    pub after_seconds: u64,
    pub taint: String,
    /// An earlier taint has started its timer, which the change does not reset.
    pub is_already_due: bool,
    pub replacement: Replacement,
}

#[derive(Clone, Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Replacement {
    /// A bare pod.
    None,
    /// A DaemonSet makes no pod for a node whose taints it does not tolerate.
    NotRecreated,
    /// Its Job has no retry left.
    JobFails,
    /// Its template names the node, so each replacement is put there and evicted.
    Loops,
    Placed {
        node: String,
        is_evicted_again: bool,
    },
    Pending {
        summary: Option<String>,
        rejected: Vec<Refusal>,
    },
}

#[derive(Serialize)]
pub struct Staying {
    #[serde(flatten)]
    pub pod: Placed,
    pub because: Shelter,
}

/// Why a pod stays.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shelter {
    Tolerates,
    NothingEvicts,
    /// The removal cancels its eviction.
    Reprieved,
    /// Its kubelet runs it whatever becomes of its mirror.
    Static,
}

type Stored<'c> = (Reference, &'c Reference, &'c PodRecord);

pub fn preview(census: &Census, edit: &TaintEdit) -> Result<Preview> {
    let changed = edit.apply(census)?;
    let mut preview =
        Preview { nodes: changed.keys().map(ToString::to_string).collect(), ..Preview::default() };
    let (mut leaving, mut pending, mut specs) = (Vec::new(), Vec::new(), HashMap::new());
    for stored @ (_, name, pod) in census.pods_by_top().filter(|(.., pod)| !pod.is_terminating) {
        let Some(node) = pod.node.as_deref() else {
            pending.push(stored);
            continue;
        };
        let (Some(after), Some(before)) = (changed.get(node), census.hosts.get(node)) else {
            continue;
        };
        let spec: &PodSpec<'_> = match specs.entry(pod.sketch.spec_identity()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(pod.sketch.pod().with_context(|| format!("cannot read {name}"))?.spec)
            }
        };
        let [was, will] =
            [before, after].map(|host| Eviction::of(&spec.tolerations, &host.node.taints));
        let because = match (was, will) {
            _ if pod.owner == Owner::Kubelet => Shelter::Static,
            (was, Some(will)) => {
                let running_timer = was.filter(|_| will.after_seconds > 0);
                leaving.push((running_timer.unwrap_or(will), running_timer.is_some(), stored));
                continue;
            }
            (Some(_), None) => Shelter::Reprieved,
            (None, None) if edit.adds_no_execute() => Shelter::Tolerates,
            (None, None) => Shelter::NothingEvicts,
        };
        preview.staying.push(Staying { pod: placed(&stored, node), because });
    }
    if leaving.is_empty() && (pending.is_empty() || !edit.removes()) {
        return Ok(preview);
    }

    leaving.sort_by_key(|(eviction, ..)| eviction.after_seconds);
    let gone: HashSet<_> = leaving.iter().map(|(.., (_, name, _))| *name).collect();
    let hosts = census.hosts.iter().map(|(name, host)| changed.get(&**name).unwrap_or(host));
    let mut cluster = occupancy::cluster(census, hosts, |name| !gone.contains(name))?;
    let replacements =
        preview.place_all(census, &mut cluster, leaving.iter().map(|(.., stored)| stored))?;
    for ((eviction, is_already_due, stored), replacement) in leaving.iter().zip(replacements) {
        preview.evicted.push(Evicted {
            pod: placed(stored, stored.2.node.as_deref().unwrap_or_default()),
            after_seconds: eviction.after_seconds,
            taint: eviction.taint.to_string(),
            is_already_due: *is_already_due,
            replacement,
        });
    }
    if edit.removes() {
        for (stored, outcome) in
            pending.iter().zip(preview.place_all(census, &mut cluster, pending.iter())?)
        {
            if let Replacement::Placed { node, .. } = outcome {
                preview.unblocked.push(placed(stored, &node));
            }
        }
    }
    Ok(preview)
}

impl Preview {
    /// What becomes of each pod, or of the one that takes its place, in the same order.
    fn place_all<'s, 'c: 's>(
        &mut self,
        census: &Census,
        cluster: &mut Cluster<'c>,
        pods: impl Iterator<Item = &'s Stored<'c>>,
    ) -> Result<Vec<Replacement>> {
        let (mut outcomes, mut cohorts) = (Vec::new(), IndexMap::<_, Vec<_>>::new());
        for (index, stored @ (top, name, pod)) in pods.enumerate() {
            let fate = pod.node.as_ref().and_then(|_| sealed_fate(census, pod));
            if pod.node.is_some() && census.is_outdated(pod) {
                self.unmodelled.insert(format!("{top}: Its template has changed, so a replacement may differ from the evicted pod."));
            }
            outcomes.push(fate.clone().unwrap_or(Replacement::None));
            if fate.is_none() {
                cohorts
                    .entry((&name.namespace, pod.sketch.identity()))
                    .or_default()
                    .push((index, stored));
            }
        }
        let mut explained = 0;
        for members in cohorts.into_values() {
            let Some((_, (top, name, pod))) = members.first() else { continue };
            let applicant = occupancy::applicant(name, pod)?;
            let (found, hosts) = place_alike(
                cluster,
                &applicant,
                explained < MAX_EXPLAINED,
                members.iter().map(|(_, (.., pod))| *pod),
            );
            let is_stuck = found.iter().any(|one| matches!(one, Replacement::Pending { .. }));
            explained += usize::from(is_stuck);
            self.unmodelled.extend(
                occupancy::unmodelled(cluster, &applicant, is_stuck)
                    .iter()
                    .map(|note| format!("{top}: {note}")),
            );
            for ((index, _), outcome) in members.iter().zip(found) {
                outcomes.get_mut(*index).into_iter().for_each(|slot| *slot = outcome.clone());
            }
            let residents =
                hosts.into_iter().map(|host| Resident { name: None, host, is_terminating: false });
            cluster.settle(applicant.profile, residents.collect());
        }
        Ok(outcomes)
    }
}

/// What follows an eviction whatever the scheduler would say.
fn sealed_fate(census: &Census, pod: &PodRecord) -> Option<Replacement> {
    let Some(controller) = pod.owner.controller() else { return Some(Replacement::None) };
    let workload = census.workloads.get(controller)?;
    if workload.habits.has_no_retry_left {
        return Some(Replacement::JobFails);
    }
    let names_the_node =
        Some(&*workload.template.pod().ok()?.spec.node_name) == pod.node.as_deref();
    (names_the_node && !pod.owner.is_daemon_set()).then_some(Replacement::Loops)
}

/// Once one is stuck, so are all after it, and for the same reasons.
fn place_alike<'p>(
    cluster: &Cluster<'_>,
    applicant: &Applicant<'_>,
    gives_reasons: bool,
    pods: impl Iterator<Item = &'p PodRecord>,
) -> (Vec<Replacement>, Vec<HostId>) {
    let (spec, mut attempt) = (&applicant.spec, Attempt::new(cluster, applicant));
    let (mut hosts, mut stuck) = (Vec::new(), None);
    let mut on = |id: HostId, host: &Host| {
        hosts.push(id);
        let is_evicted_again = Eviction::of(&spec.tolerations, &host.node.taints).is_some();
        Replacement::Placed { node: host.node.name.clone(), is_evicted_again }
    };
    let place = |pod: &PodRecord| {
        if let Some(node) = pod.node.as_deref().filter(|_| pod.owner.is_daemon_set()) {
            let own = cluster.id_of(node).and_then(|id| Some((id, cluster.host(id)?)));
            let open = own.filter(|(_, host)| spec.untolerated(&host.node).next().is_none());
            return open.map_or(Replacement::NotRecreated, |(id, host)| on(id, host));
        }
        let next = if stuck.is_none() { attempt.place_next() } else { None };
        match next.and_then(|id| Some((id, cluster.host(id)?))) {
            Some((id, host)) => on(id, host),
            None if gives_reasons => {
                stuck.get_or_insert_with(|| pending(cluster, spec, &attempt)).clone()
            }
            None => {
                stuck.insert(Replacement::Pending { summary: None, rejected: Vec::new() }).clone()
            }
        }
    };
    (pods.map(place).collect(), hosts)
}

fn pending(cluster: &Cluster<'_>, spec: &PodSpec<'_>, attempt: &Attempt<'_, '_>) -> Replacement {
    let survey = attempt.survey();
    let rejected = refusals::sample(cluster, spec, &survey.refused, MAX_REFUSERS);
    Replacement::Pending { summary: survey.summary, rejected }
}

fn placed((top, name, _): &Stored<'_>, node: &str) -> Placed {
    Placed {
        namespace: name.namespace.to_string(),
        name: name.name.to_string(),
        node: node.to_owned(),
        workload: top.clone(),
    }
}
