//! A custom workload is explained in parts, since its templates make different pods.

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;

use super::ExplainTarget;
use super::target::{most_telling, pods_of};
use crate::api::UnknownPart;
use crate::reports::formatting::unlisted_notes;
use crate::snapshot::{ClusterSnapshot, Manifest, Reference};

impl<'a> ExplainTarget<'a> {
    /// One target for each template.
    pub fn of_templates(
        snapshot: &'a ClusterSnapshot,
        templates: &'a [Manifest],
    ) -> Result<Vec<Self>> {
        let target = |template: &'a Manifest| {
            let mut target = Self::of_manifest(snapshot, template)?;
            target.unknown_part = template.custom.as_ref().and_then(|custom| custom.unknown_part);
            if target.unknown_part == Some(UnknownPart::Nodes) {
                target.wanted = None;
            }
            Ok(target)
        };
        templates.iter().map(target).collect()
    }

    /// A custom workload in the cluster. A real pod shows what the operator has added, so the targets
    /// are its Pending pods, one for each spec. With none, they are its templates.
    pub fn of_live_custom(snapshot: &'a ClusterSnapshot, name: &Reference) -> Result<Vec<Self>> {
        let mut by_spec = IndexMap::<_, Vec<_>>::new();
        for pod in pods_of(snapshot, name)
            .filter(|pod| pod.record.node.is_none() && !pod.record.is_terminating)
        {
            by_spec.entry(pod.record.interned.spec_identity()).or_default().push(pod);
        }
        if !by_spec.is_empty() {
            let targets = by_spec.into_values().filter_map(|pods| {
                let target = Self::of_pod(most_telling(&pods)?);
                Some(target.map(|target| Self { wanted: Some(pods.len()), ..target }))
            });
            return targets.collect();
        }
        let record =
            snapshot.custom_workloads.get(name).with_context(|| {
                match unlisted_notes(snapshot).first() {
                    Some(note) => format!("found no {name}. {note}"),
                    None => format!("there is no {name}"),
                }
            })?;
        ensure!(
            !record.templates.is_empty(),
            "{name} has no Pending pod, and has finished or holds no pod template"
        );
        Self::of_templates(snapshot, &record.templates)
    }
}

pub(super) fn unmodelled_note(part: UnknownPart) -> String {
    match part {
        UnknownPart::SparkResources => "Spark's cores, memory and sparkConf. These pods are placed as if they asked for no CPU or memory.",
        UnknownPart::Nodes => "Its operator makes a pod for each node that it picks, and may add tolerations. One pod is placed here.",
        UnknownPart::OperatorSettings => "What its operator adds to this template, such as a runtime's resources and selectors.",
    }.into()
}
