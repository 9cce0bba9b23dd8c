//! Finds what state each of a pod's volume claims is in.

use std::rc::Rc;

use super::Cluster;
use crate::api::{
    ObjectName, PersistentVolume, PersistentVolumeClaim, PodVolume, StorageClass, VolumeClaimPhase,
    VolumeClaimSpec,
};

/// The volumes of a pod and of its replicas.
#[derive(Clone, Debug, Default)]
pub struct PodVolumes<'a> {
    pub volumes: &'a [PodVolume],
    /// The names of the first replicas, in the order in which they are placed. Some claims are named after their pod.
    pub pod_names: Vec<Rc<str>>,
}

#[derive(Clone, Debug)]
pub struct PodClaim<'a> {
    /// `None` if it will be named after a pod that has no name yet.
    pub name: Option<Rc<str>>,
    pub state: ClaimState<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum ClaimState<'a> {
    /// It keeps the pod off every node.
    Unusable(ClaimProblem<'a>),
    Bound(&'a PersistentVolume),
    /// It gets a volume once the pod has a node.
    Waiting(WaitingClaim<'a>),
    /// The objects that would tell were not read.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct WaitingClaim<'a> {
    pub spec: &'a VolumeClaimSpec,
    pub class_name: &'a str,
    /// `None` if there is no such class, so that only a volume that exists will do.
    pub class: Option<&'a StorageClass>,
    pub selected_node: Option<&'a str>,
}

#[derive(Clone, Copy, Debug)]
pub enum ClaimProblem<'a> {
    Missing,
    /// Its volume, of this name, is gone.
    Lost(&'a str),
    Terminating,
    /// It must be bound before any pod can use it, and is not.
    Unbound(WaitingClaim<'a>),
    /// The same as `Lost`, before its phase says so.
    VolumeMissing(&'a str),
}

impl ClaimProblem<'_> {
    /// kube-scheduler reports the problem with the lowest rank.
    pub(super) fn rank(self) -> u8 {
        match self {
            Self::Missing => 0,
            Self::Lost(_) | Self::Terminating => 1,
            Self::Unbound(_) => 2,
            Self::VolumeMissing(_) => 3,
        }
    }
}

impl<'a> PodVolumes<'a> {
    /// The claims of the replica at this position.
    pub fn claims(
        &self,
        cluster: &Cluster<'a>,
        namespace: &str,
        replica: usize,
    ) -> Vec<PodClaim<'a>> {
        let claim = |volume: &'a PodVolume| {
            let name = volume.claim_name(self.pod_names.get(replica).map(Rc::as_ref));
            let state = cluster.storage.claims.as_ref().map_or(ClaimState::Unknown, |claims| {
                let stored =
                    name.as_ref().and_then(|name| claims.get(&ObjectName::within(namespace, name)));
                match (stored, volume) {
                    (Some(stored), _) => of_stored(cluster, stored),
                    (None, PodVolume::Claim(_)) => ClaimState::Unusable(ClaimProblem::Missing),
                    (None, PodVolume::Ephemeral(_, spec) | PodVolume::ClaimTemplate(_, spec)) => {
                        of_new(cluster, spec)
                    }
                }
            });
            PodClaim { name, state }
        };
        self.volumes.iter().map(claim).collect()
    }
}

fn of_stored<'a>(cluster: &Cluster<'a>, claim: &'a PersistentVolumeClaim) -> ClaimState<'a> {
    let PersistentVolumeClaim { spec, phase, selected_node, .. } = claim;
    match phase {
        VolumeClaimPhase::Proposed => of_new(cluster, spec),
        VolumeClaimPhase::Lost => ClaimState::Unusable(ClaimProblem::Lost(&spec.volume_name)),
        VolumeClaimPhase::Terminating => ClaimState::Unusable(ClaimProblem::Terminating),
        VolumeClaimPhase::Bound => bound_to(cluster, &spec.volume_name),
        VolumeClaimPhase::Pending => {
            let Some(classes) = &cluster.storage.classes else { return ClaimState::Unknown };
            let class_name = spec.class_name.as_deref().unwrap_or_default();
            let class = classes.get(class_name);
            let claim =
                WaitingClaim { spec, class_name, class, selected_node: selected_node.as_deref() };
            if class.is_some_and(|class| class.waits_for_consumer) && spec.volume_name.is_empty() {
                return ClaimState::Waiting(claim);
            }
            ClaimState::Unusable(ClaimProblem::Unbound(claim))
        }
    }
}

/// A claim that has yet to be created. One that binds at once is taken to get a volume that suits the pod.
fn of_new<'a>(cluster: &Cluster<'a>, spec: &'a VolumeClaimSpec) -> ClaimState<'a> {
    if !spec.volume_name.is_empty() {
        return bound_to(cluster, &spec.volume_name);
    }
    let Some(classes) = &cluster.storage.classes else { return ClaimState::Unknown };
    let default = || classes.values().find(|class| class.is_default).map(|class| &*class.name);
    let class_name = spec.class_name.as_deref().or_else(default).unwrap_or_default();
    let claim =
        WaitingClaim { spec, class_name, class: classes.get(class_name), selected_node: None };
    let can_bind =
        claim.class.is_some_and(|class| class.waits_for_consumer || class.has_provisioner)
            || cluster
                .available_volumes
                .values()
                .flatten()
                .any(|volume| volume.satisfies(spec, class_name));
    if can_bind {
        ClaimState::Waiting(claim)
    } else {
        ClaimState::Unusable(ClaimProblem::Unbound(claim))
    }
}

fn bound_to<'a>(cluster: &Cluster<'a>, name: &'a str) -> ClaimState<'a> {
    let Some(volumes) = &cluster.storage.volumes else { return ClaimState::Unknown };
    volumes
        .get(name)
        .map_or(ClaimState::Unusable(ClaimProblem::VolumeMissing(name)), ClaimState::Bound)
}
