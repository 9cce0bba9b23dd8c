//! Follows owners from a pod to its workload, and on to any custom workload above that.

use std::collections::HashMap;
use std::rc::Rc;

use super::{ClusterSnapshot, InternedPod, Owner, PodRecord, Reference, WorkloadRecord};
use crate::api::{CONTROLLER_REVISION_HASH_LABEL, POD_TEMPLATE_HASH_LABEL, WorkloadKind};

/// Owners can form a loop. From a KServe pod to its InferenceService there are six.
const MAX_OWNERS: usize = 16;

impl ClusterSnapshot {
    /// Whether the pod is known to come from an earlier template than its workload's current one.
    ///
    /// A Deployment's pod is if its ReplicaSet's revision is not the Deployment's. A StatefulSet's is
    /// if its revision label is not the StatefulSet's `updateRevision`.
    pub fn is_outdated(&self, pod: &PodRecord) -> bool {
        let Some(controller) = pod.owner.controller().and_then(|name| self.workloads.get(name))
        else {
            return false;
        };
        let Some(revision) = &controller.controller_settings.revision else { return false };
        match self.parent_of(controller).and_then(|name| self.workloads.get(name)) {
            Some(parent) => parent
                .controller_settings
                .revision
                .as_ref()
                .is_some_and(|latest| latest != revision),
            None => pod.interned.labels().is_ok_and(|labels| {
                labels.get(CONTROLLER_REVISION_HASH_LABEL).is_some_and(|hash| **hash != **revision)
            }),
        }
    }

    /// The workload of a pod with this controller: the Deployment, not its ReplicaSet.
    pub fn workload_of(&self, controller: &Reference, pod: &InternedPod) -> Reference {
        match self.workloads.get(controller) {
            Some(workload) => self.parent_of(workload).unwrap_or(controller).clone(),
            None => deployment_of(controller, pod).unwrap_or_else(|| controller.clone()),
        }
    }

    /// The workload's controller, if that is a built-in one in the snapshot, such as a Job's CronJob.
    pub fn parent_of<'w>(&self, workload: &'w WorkloadRecord) -> Option<&'w Reference> {
        workload.owner.as_ref().filter(|owner| self.workloads.contains_key(owner))
    }

    /// Each pod, as its workload, its own reference and its record. A pod with no controller is its
    /// own workload.
    pub fn pods_by_workload(&self) -> impl Iterator<Item = (Reference, &Reference, &PodRecord)> {
        let mut by_controller = HashMap::new();
        self.pods.iter().map(move |(name, pod)| {
            let pod = &**pod;
            let Owner::Controller(controller) = &pod.owner else {
                return (name.clone(), name, pod);
            };
            let workload = by_controller
                .entry(controller)
                .or_insert_with(|| self.workload_of(controller, &pod.interned));
            (workload.clone(), name, pod)
        })
    }

    /// The object, its controller, that one's controller and so on, as far as they are known. A pod
    /// can be among them: a LeaderWorkerSet's leader owns its workers.
    pub fn owners<'s>(&'s self, name: &'s Reference) -> impl Iterator<Item = &'s Reference> {
        let controller =
            |name: &&Reference| match (self.workloads.get(name), self.custom_workloads.get(name)) {
                (Some(workload), _) => workload.owner.as_ref(),
                (_, Some(custom)) => custom.owner.as_ref(),
                _ => self.pods.get(name)?.owner.controller(),
            };
        std::iter::successors(Some(name), controller).take(MAX_OWNERS)
    }

    /// The outermost custom workload that owns this one, such as a Job's JobSet, or else itself.
    pub fn top_owner_of<'s>(&'s self, workload: &'s Reference) -> &'s Reference {
        let is_custom_workload = |owner: &&Reference| {
            owner
                .group
                .as_ref()
                .is_some_and(|group| self.custom_kinds.get(group, &owner.kind).is_some())
        };
        self.owners(workload).filter(is_custom_workload).last().unwrap_or(workload)
    }
}

/// Infers the Deployment of a ReplicaSet that is not in the snapshot. A Deployment `web` names its
/// ReplicaSets like `web-5d9c`, and gives their pods the hash `5d9c` as a label.
fn deployment_of(controller: &Reference, pod: &InternedPod) -> Option<Reference> {
    let (name, hash) = controller.name.rsplit_once('-')?;
    let is_hashed = controller.is(WorkloadKind::ReplicaSet)
        && **pod.labels().ok()?.get(POD_TEMPLATE_HASH_LABEL)? == *hash;
    let kind = Rc::from(WorkloadKind::Deployment.name());
    is_hashed.then(|| Reference {
        namespace: controller.namespace.clone(),
        kind,
        name: name.into(),
        group: None,
    })
}
