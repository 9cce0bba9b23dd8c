//! What is being explained: the pod to place, how many of it, and which running pods it replaces.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::{Context, Result};

use crate::api::{
    CONTROLLER_REVISION_HASH_LABEL, Labels, POD_TEMPLATE_HASH_LABEL, TemplateSource, Text,
    UnknownPart, WorkloadKind,
};
use crate::reports::formatting::{count, kubectl};
use crate::reports::scheduler_input;
use crate::reports::workload_pods::NamedPod;
use crate::scheduler::{PendingPod, PodInfo, PodVolumes};
use crate::snapshot::{ClusterSnapshot, ControllerSettings, InternedPod, Manifest, Reference};

/// Kubernetes supports no more pods in a cluster.
const MAX_REPLICAS: usize = 150_000;
/// Stands for a hash or a name that no running pod has.
const NEW_REVISION: &str = "new-revision";

#[derive(Clone)]
pub struct ExplainTarget<'a> {
    pub(super) reference: &'a Reference,
    /// The pod as the manifest, the template or the cluster has it.
    pub(super) written: PendingPod<'a>,
    /// What `written` was read from.
    pub(super) interned: &'a InternedPod,
    pub(super) state: PodState<'a>,
    /// Whether it is a stored pod with no node.
    pub(super) waits_for_a_node: bool,
    /// The live pods that the scheduler has said something about: that one, or a DaemonSet's.
    pub(super) unscheduled: Vec<NamedPod<'a>>,
    pub(super) is_suspended: bool,
    /// Why the API server refuses a live workload's pods.
    pub(super) replica_failure: Option<&'a str>,
    /// Which of a custom workload's templates it is.
    pub(super) template: Option<&'a str>,
    pub(super) unknown_part: Option<UnknownPart>,
    /// How many replicas have yet to be placed. `None` for a bare pod, or if that is not known.
    pub(super) wanted: Option<usize>,
    /// How many replicas keep their nodes.
    pub(super) running: usize,
    /// Where a live pod runs now.
    pub(super) node: Option<&'a str>,
    /// Left out of the simulated cluster, so that they do not take the new pods' resources.
    pub(super) replaced_pods: Vec<&'a Reference>,
    pub(super) surge: Option<Surge<'a>>,
    pub(super) hints: Vec<String>,
}

/// A rollout that deletes no old pod until a new one runs, since `maxUnavailable` is 0 or used up.
#[derive(Clone)]
pub(super) struct Surge<'a> {
    /// Those of the replaced pods that stay until then.
    pub old_pods: Vec<&'a Reference>,
    pub rollout: Rollout,
    /// How many replicas have no node, and so count against `maxUnavailable`.
    pub missing_replicas: usize,
}

impl<'a> Surge<'a> {
    /// `None` if the controller may delete an old pod. `running` counts the pods of every revision.
    fn of(
        settings: &ControllerSettings,
        old_pods: Vec<&'a Reference>,
        running: usize,
        rollout: Rollout,
    ) -> Option<Self> {
        let missing_replicas = (settings.replicas as usize).saturating_sub(running);
        let is_used_up = missing_replicas as u64 >= settings.max_unavailable?;
        is_used_up.then_some(Self { old_pods, rollout, missing_replicas })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rollout {
    UnderWay,
    /// A manifest may or may not change the template.
    Possible,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PodState<'a> {
    /// It has been through the API server.
    Stored,
    /// It has yet to be created: bare, or from a template.
    Unsubmitted(Option<TemplateSource<'a>>),
}

impl<'a> ExplainTarget<'a> {
    /// A manifest that has yet to be applied. Its pods replace those of a workload of its name.
    pub fn of_manifest(snapshot: &'a ClusterSnapshot, manifest: &'a Manifest) -> Result<Self> {
        let Manifest { reference, kind, interned, controller_settings, .. } = manifest;
        let mut target = Self::of_template(
            reference,
            manifest.source(),
            interned,
            controller_settings.replicas,
            None,
        )?;
        target.template = manifest.template_path();
        target.is_suspended = controller_settings.is_suspended;
        target.replaced_pods = pods_of(snapshot, reference)
            .filter(|pod| pod.record.node.is_some())
            .map(|pod| pod.name)
            .collect();
        if *kind == Some(WorkloadKind::StatefulSet) {
            target.hints.extend(pending_stateful_set_hint(pods_of(snapshot, reference)));
            target.written.volumes.pod_names =
                stateful_set_pod_names(reference, controller_settings).collect();
        }
        if !target.replaced_pods.is_empty() {
            let (old_pods, running) = (target.replaced_pods.clone(), target.replaced_pods.len());
            target.surge = Surge::of(controller_settings, old_pods, running, Rollout::Possible);
            target.hints.push(format!(
                "It is taken to replace the {} of the same name.",
                match manifest.source() {
                    Some(_) => format!(
                        "{} of the workload",
                        count(target.replaced_pods.len(), "running pod")
                    ),
                    None => "running pod".into(),
                }
            ));
        }
        Ok(target)
    }

    /// A pod or a workload in the cluster.
    pub fn of_live(snapshot: &'a ClusterSnapshot, name: &Reference) -> Result<Self> {
        if let Some((name, record)) = snapshot.pods.get_key_value(name) {
            let target = Self::of_pod(NamedPod { name, record })?;
            return Ok(Self { node: record.node.as_deref(), ..target });
        }
        let can_finish = matches!(&*name.kind, "Pod" | "Job");
        let missing = || {
            format!("there is no {name}{}", if can_finish { ", or it has finished" } else { "" })
        };
        let (reference, workload) = snapshot.workloads.get_key_value(name).with_context(missing)?;
        let (outdated, current): (Vec<_>, Vec<_>) = pods_of(snapshot, name)
            .filter(|pod| !pod.record.is_terminating)
            .partition(|pod| snapshot.is_outdated(pod.record));
        let (running, pending): (Vec<_>, Vec<_>) =
            current.into_iter().partition(|pod| pod.record.node.is_some());
        let (replicas, sibling) = (
            workload.controller_settings.replicas,
            running.first().map(|pod| &pod.record.interned),
        );
        let template = || {
            Self::of_template(
                reference,
                Some(workload.source()),
                &workload.template,
                replicas,
                sibling,
            )
        };
        if workload.kind == WorkloadKind::DaemonSet {
            return Ok(Self {
                replaced_pods: running.iter().map(|pod| pod.name).collect(),
                unscheduled: pending,
                ..template()?
            });
        }
        // A real pod shows what admission has added, which the template does not.
        let missing_replicas = (replicas as usize).saturating_sub(running.len());
        let running_names: HashSet<_> = running.iter().map(|pod| &pod.name.name).collect();
        let (mut target, wanted, running) = match (most_telling(&pending), running.last()) {
            (Some(pod), _) => {
                (Self::of_pod(pod)?, missing_replicas.max(pending.len()), running.len())
            }
            (None, Some(pod)) if missing_replicas == 0 => {
                let mut target = Self::of_pod(*pod)?;
                target.hints.push(format!(
                    "All its pods run, so {} is placed again.",
                    Text::from(&*pod.name.name)
                ));
                (target, 1, running.len() - 1)
            }
            (None, _) => (template()?, missing_replicas, running.len()),
        };
        let old_pods: Vec<_> =
            outdated.iter().filter(|pod| pod.record.node.is_some()).map(|pod| pod.name).collect();
        if !old_pods.is_empty() {
            target.hints.push(format!(
                "A rollout is under way, and is taken to replace {}.",
                count(old_pods.len(), "older pod")
            ));
            target.replaced_pods.extend(&old_pods);
            let all_running = old_pods.len() + running_names.len();
            target.surge =
                Surge::of(&workload.controller_settings, old_pods, all_running, Rollout::UnderWay);
        }
        if workload.kind == WorkloadKind::StatefulSet {
            target.hints.extend(pending_stateful_set_hint(outdated.into_iter()));
            // Each replica has claims of its own, so those of the pod that is the model will not do for the others.
            let model = target.written.volumes.pod_names.pop();
            let is_left =
                |name: &Rc<str>| !running_names.contains(name) && Some(name) != model.as_ref();
            let others =
                stateful_set_pod_names(reference, &workload.controller_settings).filter(is_left);
            let pod_names = model.iter().cloned().chain(others).collect();
            target.written.volumes = PodVolumes { volumes: &workload.template.volumes, pod_names };
        }
        target.is_suspended = workload.controller_settings.is_suspended;
        target.replica_failure = workload.controller_settings.replica_failure.as_deref();
        Ok(Self { reference, wanted: Some(wanted.min(MAX_REPLICAS)), running, ..target })
    }

    pub(super) fn of_pod(pod: NamedPod<'a>) -> Result<Self> {
        let NamedPod { name: reference, record } = pod;
        let mut written = scheduler_input::pending_pod(pod)?;
        if let Some(node) = record.node.as_deref().filter(|_| record.owner.is_daemon_set()) {
            written.spec.pin_to(node);
        }
        Ok(Self {
            reference,
            written,
            interned: &record.interned,
            state: PodState::Stored,
            waits_for_a_node: record.node.is_none(),
            unscheduled: Vec::from_iter(record.node.is_none().then_some(pod)),
            is_suspended: false,
            replica_failure: None,
            template: None,
            unknown_part: None,
            wanted: None,
            running: 0,
            node: None,
            replaced_pods: vec![reference],
            surge: None,
            hints: Vec::new(),
        })
    }

    /// `sibling` is a running pod of the same revision, which has the controller's labels.
    fn of_template(
        reference: &'a Reference,
        source: Option<TemplateSource<'a>>,
        interned: &'a InternedPod,
        replicas: u32,
        sibling: Option<&'a InternedPod>,
    ) -> Result<Self> {
        let (mut labels, mut scheduling) = (interned.labels()?, interned.scheduling()?);
        let sibling_labels = sibling.map(InternedPod::labels).transpose()?.unwrap_or_default();
        add_controller_labels(
            &mut labels,
            source.and_then(TemplateSource::built_in),
            &reference.name,
            &sibling_labels,
        );
        scheduling.merge_label_keys(&labels);
        let info =
            PodInfo { namespace: &reference.namespace, labels, scheduling: Rc::new(scheduling) };
        Ok(Self {
            reference,
            written: PendingPod {
                info,
                spec: interned.pod()?.spec,
                volumes: PodVolumes { volumes: &interned.volumes, pod_names: Vec::new() },
            },
            interned,
            waits_for_a_node: false,
            unscheduled: Vec::new(),
            is_suspended: false,
            replica_failure: None,
            state: PodState::Unsubmitted(source),
            template: None,
            unknown_part: None,
            wanted: source.map(|_| MAX_REPLICAS.min(replicas as usize)),
            running: 0,
            node: None,
            replaced_pods: Vec::new(),
            surge: None,
            hints: Vec::new(),
        })
    }

    pub(super) fn is_daemon_set(&self) -> bool {
        matches!(self.state, PodState::Unsubmitted(Some(source)) if source.is_daemon_set())
    }
}

/// The pod of this name, or the pods that this workload makes, itself or through another.
pub(super) fn pods_of<'a>(
    snapshot: &'a ClusterSnapshot,
    name: &Reference,
) -> impl Iterator<Item = NamedPod<'a>> {
    let pods = snapshot.pods.iter().map(|(name, record)| NamedPod { name, record });
    pods.filter(|pod| pod.name.namespace == name.namespace).filter(move |pod| {
        pod.name == name
            || pod.record.owner.controller().is_some_and(|controller| match name.group {
                Some(_) => snapshot.owners(controller).any(|owner| owner == name),
                None => {
                    controller == name
                        || snapshot.workload_of(controller, &pod.record.interned) == *name
                }
            })
    })
}

/// The Pending pod to explain: one that the scheduler has tried, if there is one.
pub(super) fn most_telling<'a>(pending: &[NamedPod<'a>]) -> Option<NamedPod<'a>> {
    pending.iter().find(|pod| pod.record.scheduler_message.is_some()).or(pending.first()).copied()
}

fn stateful_set_pod_names(
    set: &Reference,
    settings: &ControllerSettings,
) -> impl Iterator<Item = Rc<str>> {
    let ordinals = settings.first_ordinal..settings.first_ordinal.saturating_add(settings.replicas);
    ordinals.take(MAX_REPLICAS).map(|ordinal| format!("{}-{ordinal}", set.name).into())
}

fn pending_stateful_set_hint<'a>(
    mut outdated: impl Iterator<Item = NamedPod<'a>>,
) -> Option<String> {
    let Reference { namespace, name, .. } = outdated.find(|pod| pod.record.node.is_none())?.name;
    let command = kubectl("delete pod --namespace", [&**namespace, name]);
    Some(format!(
        "A StatefulSet does not replace a Pending pod when its template changes. Delete it: {command}"
    ))
}

/// The labels that a controller gives all the pods of one revision, which `matchLabelKeys` often names.
fn add_controller_labels<'a>(
    labels: &mut Labels<'a>,
    kind: Option<WorkloadKind>,
    name: &'a str,
    sibling: &Labels<'a>,
) {
    let (keys, value): (&[&'static str], _) = match kind {
        Some(WorkloadKind::Deployment) => (&[POD_TEMPLATE_HASH_LABEL], NEW_REVISION),
        Some(WorkloadKind::StatefulSet) => {
            (&[CONTROLLER_REVISION_HASH_LABEL, "statefulset.kubernetes.io/pod-name"], NEW_REVISION)
        }
        Some(WorkloadKind::DaemonSet) => (&[CONTROLLER_REVISION_HASH_LABEL], NEW_REVISION),
        Some(WorkloadKind::Job) => (&["job-name", "batch.kubernetes.io/job-name"], name),
        Some(WorkloadKind::CronJob) => {
            (&["job-name", "batch.kubernetes.io/job-name"], NEW_REVISION)
        }
        _ => return,
    };
    for &key in keys {
        labels
            .entry(key.into())
            .or_insert_with(|| sibling.get(key).cloned().unwrap_or(value.into()));
    }
}
