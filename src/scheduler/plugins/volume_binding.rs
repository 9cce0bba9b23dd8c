//! `VolumeBinding` and `VolumeZone`: the node must reach each volume that is bound to one of the pod's
//! claims, and each claim that waits must find a volume there or have one provisioned.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::{CandidateNode, FilterPlugin};
use crate::api::{HOSTNAME_LABEL, Node, PersistentVolume};
use crate::scheduler::{
    ClaimState, Cluster, FilterFailure, NodeId, PendingPod, PodClaim, WaitingClaim,
};

/// The labels that tie a volume to zones or regions, each with the node label that has replaced it.
const ZONE_LABELS: [(&str, &str); 4] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
];

pub struct VolumeBinding<'a> {
    cluster: &'a Cluster<'a>,
    pod: &'a PendingPod<'a>,
    placed_replicas: usize,
    /// Those of the next replica. The ones that wait are in the order of their sizes.
    claims: Vec<PodClaim<'a>>,
    /// The volumes that earlier replicas took, and by name the claims that took them.
    taken: HashSet<&'a str>,
    newly_bound: HashMap<Rc<str>, &'a PersistentVolume>,
}

impl<'a> FilterPlugin<'a> for VolumeBinding<'a> {
    fn new(cluster: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
        let mut plugin = Self {
            cluster,
            pod,
            placed_replicas: 0,
            claims: Vec::new(),
            taken: HashSet::new(),
            newly_bound: HashMap::new(),
        };
        plugin.find_claims();
        plugin
    }

    fn filter(&self, candidate: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        let failures = (!self.claims.is_empty()).then(|| {
            let node = &*candidate.info.node;
            let bound = || {
                self.claims.iter().filter_map(|claim| match claim.state {
                    ClaimState::Bound(volume) => Some((claim, volume)),
                    _ => None,
                })
            };
            let unreachable = bound()
                .find(|(_, volume)| !volume.is_reachable_from(node))
                .map(|(claim, _)| Box::new(claim.clone()));
            let unbindable = self.bind_on(node).err().cloned().map(Box::new);
            let binding = (unreachable.is_some() || unbindable.is_some())
                .then_some(FilterFailure::VolumeBinding { unreachable, unbindable });
            let zone = bound().find_map(|(claim, volume)| {
                Some(FilterFailure::VolumeZone(claim.clone(), other_zone(volume, node)?))
            });
            binding.into_iter().chain(zone)
        });
        failures.into_iter().flatten()
    }

    fn reserve(&mut self, node_id: NodeId) {
        let Some(info) = self.cluster.node_info(node_id).filter(|_| !self.claims.is_empty()) else {
            return;
        };
        for (claim_name, volume) in self.bind_on(&info.node).unwrap_or_default() {
            self.taken.insert(&volume.name);
            self.newly_bound.extend(claim_name.map(|name| (name, volume)));
        }
        self.placed_replicas += 1;
        self.find_claims();
    }
}

/// The volumes that waiting claims would take, each with its claim's name.
type Bindings<'a> = Vec<(Option<Rc<str>>, &'a PersistentVolume)>;

impl<'a> VolumeBinding<'a> {
    /// The `PreFilter` step: a claim that keeps the next replica off every node.
    pub fn unusable_claim(&self) -> Option<FilterFailure<'a>> {
        let problems = self.claims.iter().filter_map(|claim| match claim.state {
            ClaimState::Unusable(problem) => Some((claim, problem)),
            _ => None,
        });
        let (claim, problem) = problems.min_by_key(|(_, problem)| problem.rank())?;
        Some(FilterFailure::UnusableClaim(claim.name.clone(), problem))
    }

    pub fn claims(&self) -> &[PodClaim<'a>] {
        &self.claims
    }

    fn find_claims(&mut self) {
        self.claims =
            self.pod.volumes.claims(self.cluster, self.pod.info.namespace, self.placed_replicas);
        for claim in &mut self.claims {
            if let Some(volume) = claim.name.as_ref().and_then(|name| self.newly_bound.get(name)) {
                claim.state = ClaimState::Bound(volume);
            }
        }
        self.claims.sort_by_key(|claim| match claim.state {
            ClaimState::Waiting(waiting) => Some(waiting.spec.size),
            _ => None,
        });
    }

    /// Fails with a claim that can get no volume on the node. As in kube-scheduler, one that is named twice needs two.
    fn bind_on(&self, node: &Node) -> Result<Bindings<'a>, &PodClaim<'a>> {
        let mut bindings = Bindings::new();
        for claim in &self.claims {
            let ClaimState::Waiting(waiting) = claim.state else { continue };
            if waiting.selected_node.is_some_and(|selected| selected != node.name) {
                return Err(claim);
            }
            let is_provisioned = || waiting.class.is_some_and(|class| class.provisions_for(node));
            let may_have_a_volume = self.cluster.storage.volumes.is_none()
                && waiting.class.is_none_or(|class| !class.has_provisioner);
            match self.smallest_volume(claim, waiting, node, &bindings) {
                Some(volume) => bindings.push((claim.name.clone(), volume)),
                None if is_provisioned() || may_have_a_volume => {}
                None => return Err(claim),
            }
        }
        Ok(bindings)
    }

    fn smallest_volume(
        &self,
        claim: &PodClaim<'_>,
        waiting: WaitingClaim<'_>,
        node: &Node,
        bindings: &Bindings<'_>,
    ) -> Option<&'a PersistentVolume> {
        let is_free = |volume: &PersistentVolume| {
            let is_kept_for_it = volume.claim.as_ref().is_none_or(|kept| {
                kept.namespace.as_deref() == Some(self.pod.info.namespace)
                    && claim.name.as_deref() == Some(&kept.name)
            });
            is_kept_for_it
                && !self.taken.contains(&*volume.name)
                && !bindings.iter().any(|(_, chosen)| chosen.name == volume.name)
        };
        let hostnames =
            node.labels.get(HOSTNAME_LABEL).map(|name| Some(&**name)).into_iter().chain([None]);
        hostnames
            .filter_map(|hostname| self.cluster.available_volumes.get(&hostname))
            .flatten()
            .copied()
            .filter(|volume| {
                waiting.selected_node.is_none()
                    && volume.satisfies(waiting.spec, waiting.class_name)
            })
            .filter(|volume| is_free(volume) && volume.is_reachable_from(node))
            .min_by_key(|volume| volume.size)
    }
}

/// The volume's zone label that the node does not match. A node with no zone or region matches all.
fn other_zone(volume: &PersistentVolume, node: &Node) -> Option<&'static str> {
    let differs = |(key, newer_key): &(&str, &str)| {
        volume.labels.get(*key).is_some_and(|zones| {
            let zone = node.labels.get(*key).or_else(|| node.labels.get(*newer_key));
            !zone.is_some_and(|zone| zones.split("__").any(|listed| *listed == **zone))
        })
    };
    let (key, _) = ZONE_LABELS.into_iter().find(differs)?;
    ZONE_LABELS.iter().any(|(key, _)| node.labels.contains_key(*key)).then_some(key)
}
