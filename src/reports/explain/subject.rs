//! What is being explained: the pod to place, how many of it, and which running pods make way.

use std::rc::Rc;

use anyhow::{Context, Result};

use crate::admission::WorkloadKind;
use crate::objects::{Census, Manifest, PodRecord, Reference, Sketch};
use crate::placement::scheduler::{Applicant, Profile};
use crate::placement::{Labels, Text};
use crate::reports::occupancy;
use crate::reports::phrasing::count;

/// Kubernetes supports no more pods in a cluster.
const MAX_REPLICAS: usize = 150_000;
/// Stands for a hash or a name that no running pod has.
const NEW_VALUE: &str = "new-revision";

pub struct Subject<'a> {
    pub(super) reference: &'a Reference,
    pub(super) written: Applicant<'a>,
    /// `None` for a pod that has been through the API server. Otherwise the kind that makes it.
    pub(super) source: Option<Option<WorkloadKind>>,
    /// How many replicas have yet to be placed. `None` for a bare pod.
    pub(super) wanted: Option<usize>,
    pub(super) running: usize,
    pub(super) node: Option<&'a str>,
    pub(super) set_aside: Vec<&'a Reference>,
    pub(super) remarks: Vec<String>,
}

type Stored<'a> = (&'a Reference, &'a PodRecord);

impl<'a> Subject<'a> {
    /// Its pods replace those of the same workload.
    pub fn of_manifest(census: &'a Census, manifest: &'a Manifest) -> Result<Self> {
        let Manifest { reference, kind, sketch, replicas } = manifest;
        let mut subject = Self::of_template(reference, *kind, sketch, *replicas, None)?;
        subject.set_aside = pods_of(census, reference)
            .filter(|(_, pod)| pod.node.is_some())
            .map(|(name, _)| name)
            .collect();
        if !subject.set_aside.is_empty() {
            subject.remarks.push(format!("It is taken to replace the {} of the same name.", match kind {
                Some(_) => format!("{} of the workload", count(subject.set_aside.len(), "running pod")),
                None => "running pod".into(),
            }));
        }
        Ok(subject)
    }

    /// A pod or a workload in the cluster.
    pub fn of_live(census: &'a Census, name: &Reference) -> Result<Self> {
        if let Some(pod) = census.pods.get_key_value(name) {
            return Ok(Self { node: pod.1.node.as_deref(), ..Self::of_pod(pod)? });
        }
        let missing = || format!("there is no {name}, or it has finished");
        let (reference, workload) = census.workloads.get_key_value(name).with_context(missing)?;
        let (running, pending): (Vec<_>, Vec<_>) = pods_of(census, name)
            .filter(|(_, pod)| !pod.is_terminating)
            .partition(|(_, pod)| pod.node.is_some());
        let sibling = running.first().map(|(_, pod)| &pod.sketch);
        let template = || {
            Self::of_template(
                reference,
                Some(workload.kind),
                &workload.template,
                workload.replicas,
                sibling,
            )
        };
        if workload.kind == WorkloadKind::DaemonSet {
            return Ok(Self {
                set_aside: running.iter().map(|(name, _)| *name).collect(),
                ..template()?
            });
        }
        // A real pod shows what admission has added, which the template does not.
        let lacking = (workload.replicas as usize).saturating_sub(running.len());
        let (subject, wanted, running) = match (pending.first(), running.last()) {
            (Some(pod), _) => (Self::of_pod(*pod)?, lacking.max(pending.len()), running.len()),
            (None, Some(pod)) if lacking == 0 => {
                let mut subject = Self::of_pod(*pod)?;
                subject.remarks.push(format!(
                    "All its pods run, so {} is placed again.",
                    Text::from(&*pod.0.name)
                ));
                (subject, 1, running.len() - 1)
            }
            (None, _) => (template()?, lacking, running.len()),
        };
        Ok(Self { reference, wanted: Some(wanted.min(MAX_REPLICAS)), running, ..subject })
    }

    fn of_pod((reference, pod): Stored<'a>) -> Result<Self> {
        let mut written = occupancy::applicant(reference, pod)?;
        if let Some(node) = pod.node.as_deref().filter(|_| pod.owner.is_daemon_set()) {
            written.spec.pin_to(node);
        }
        Ok(Self {
            reference,
            written,
            source: None,
            wanted: None,
            running: 0,
            node: None,
            set_aside: vec![reference],
            remarks: Vec::new(),
        })
    }

    fn of_template(
        reference: &'a Reference,
        kind: Option<WorkloadKind>,
        sketch: &'a Sketch,
        replicas: u32,
        sibling: Option<&'a Sketch>,
    ) -> Result<Self> {
        let (mut labels, mut needs) = (sketch.labels()?, sketch.needs()?);
        let of_sibling = sibling.map(Sketch::labels).transpose()?.unwrap_or_default();
        add_controller_labels(&mut labels, kind, &reference.name, &of_sibling);
        needs.merge_label_keys(&labels);
        let profile = Profile { namespace: &reference.namespace, labels, needs: Rc::new(needs) };
        Ok(Self {
            reference,
            written: Applicant { profile, spec: sketch.pod()?.spec },
            source: Some(kind),
            wanted: kind.map(|_| MAX_REPLICAS.min(replicas as usize)),
            running: 0,
            node: None,
            set_aside: Vec::new(),
            remarks: Vec::new(),
        })
    }

    pub(super) fn is_daemon_set(&self) -> bool {
        self.source == Some(Some(WorkloadKind::DaemonSet))
    }
}

/// The pod of this name, or the pods that this workload makes, itself or through another.
fn pods_of<'a>(census: &'a Census, name: &Reference) -> impl Iterator<Item = Stored<'a>> {
    let near = census.pods.iter().filter(|(own, _)| own.namespace == name.namespace);
    near.filter(move |(own, pod)| {
        let controller = pod.owner.controller();
        *own == name
            || controller.is_some_and(|own| own == name || census.top_of(own, &pod.sketch) == *name)
    })
}

/// The labels that a controller gives all the pods of one revision, which `matchLabelKeys` often names.
fn add_controller_labels<'a>(
    labels: &mut Labels<'a>,
    kind: Option<WorkloadKind>,
    name: &'a str,
    sibling: &Labels<'a>,
) {
    let (keys, value): (&[&'static str], _) = match kind {
        Some(WorkloadKind::Deployment) => (&["pod-template-hash"], NEW_VALUE),
        Some(WorkloadKind::StatefulSet | WorkloadKind::DaemonSet) => {
            (&["controller-revision-hash"], NEW_VALUE)
        }
        Some(WorkloadKind::Job) => (&["job-name", "batch.kubernetes.io/job-name"], name),
        Some(WorkloadKind::CronJob) => (&["job-name", "batch.kubernetes.io/job-name"], NEW_VALUE),
        _ => return,
    };
    for &key in keys {
        labels
            .entry(key.into())
            .or_insert_with(|| sibling.get(key).cloned().unwrap_or(value.into()));
    }
}
