//! `VolumeRestrictions`: no other pod may be using one of the pod's `ReadWriteOncePod` claims.

use super::{CandidateNode, FilterPlugin};
use crate::api::PodVolume;
use crate::scheduler::{Cluster, FilterFailure, NodeId, PendingPod, PodRef};

pub struct VolumeRestrictions<'a> {
    namespace: &'a str,
    /// Each such claim that all replicas name, with the pod that uses it.
    claims: Vec<(&'a str, Option<PodRef<'a>>)>,
}

impl<'a> FilterPlugin<'a> for VolumeRestrictions<'a> {
    fn new(cluster: &'a Cluster<'a>, pod: &'a PendingPod<'a>) -> Self {
        let namespace = pod.info.namespace;
        let exclusive = pod.volumes.volumes.iter().filter_map(|volume| {
            let PodVolume::Claim(name) = volume else { return None };
            let user = cluster.claims_in_use.get(&(namespace, &**name)).copied();
            cluster.storage.claim(namespace, name)?.spec.is_for_one_pod().then_some((&**name, user))
        });
        Self { namespace, claims: exclusive.collect() }
    }

    fn filter(&self, _node: CandidateNode<'a>) -> impl Iterator<Item = FilterFailure<'a>> {
        self.claims
            .iter()
            .find_map(|(name, user)| Some(FilterFailure::ClaimInUse(name, (*user)?)))
            .into_iter()
    }

    fn reserve(&mut self, _node_id: NodeId) {
        for (_, user) in &mut self.claims {
            user.get_or_insert(PodRef { namespace: self.namespace, name: None });
        }
    }
}
