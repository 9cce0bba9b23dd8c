//! Adds taints to a node without evicting anything, and says so in an Event.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use kube::api::{ListParams, Patch, PatchParams};
use kube::core::Request;
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client, Resource};
use serde::Deserialize;
use serde_json::json;

use super::missing_taints::{MissingTaint, has_room_for};
use super::taint_keeper::{NodeAction, NodeWrite, WriteOutcome};
use crate::api::{Node, Pod, Taint, nullable};
use crate::controller::NAME;
use crate::controller::events::{fitted_note, reference};
use crate::metrics::METRICS;
use crate::scheduler::Eviction;

/// A write that hangs would keep its node from being tried again.
const WRITE_TIME: std::time::Duration = std::time::Duration::from_secs(10);

pub struct NodeWriter {
    client: Client,
    recorder: Recorder,
}

#[derive(Deserialize)]
struct PodList<'a> {
    #[serde(borrow, default, deserialize_with = "nullable")]
    items: Vec<Pod<'a>>,
}

impl NodeWriter {
    pub fn new(client: Client) -> Self {
        Self { recorder: Recorder::new(client.clone(), NAME.into()), client }
    }

    /// Returns the node's name with the outcome. A failure is logged and counted here.
    pub async fn apply(&self, write: NodeWrite) -> (String, WriteOutcome) {
        let NodeWrite { node, resource_version, action } = write;
        let written = async {
            match action {
                NodeAction::Taint(missing) => self.taint(&node, &resource_version, &missing).await,
                NodeAction::ReportLastUntainted(missing) => {
                    self.report_last_untainted(&node, &missing).await;
                    Ok(WriteOutcome::Done)
                }
            }
        };
        let outcome =
            tokio::time::timeout(WRITE_TIME, written).await.context("no answer").flatten();
        let outcome = outcome.unwrap_or_else(|error| {
            METRICS.taint_errors.inc();
            tracing::warn!(node = node.name, error = format!("{error:#}"), "cannot taint the node");
            WriteOutcome::Failed
        });
        (node.name, outcome)
    }

    async fn taint(
        &self,
        node: &Node,
        resource_version: &str,
        missing: &[MissingTaint],
    ) -> Result<WriteOutcome> {
        let added = self.without_evictions(node, missing).await?;
        ensure!(
            !added.is_empty(),
            "its taint would evict pods, and it has that key as NoSchedule with another value"
        );
        // Other controllers edit the same list, so this only appends, and only to the version seen.
        let precondition = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": resource_version});
        let list = node
            .taints
            .is_empty()
            .then(|| json!({"op": "add", "path": "/spec/taints", "value": []}));
        let appended = added.iter().map(|(_, Taint { key, value, effect })| {
            json!({"op": "add", "path": "/spec/taints/-", "value": {"key": key, "value": value, "effect": effect}})
        });
        let operations = [precondition].into_iter().chain(list).chain(appended).collect();
        let patch = Patch::<()>::Json(serde_json::from_value(operations)?);
        let params = PatchParams { field_manager: Some(NAME.into()), ..PatchParams::default() };
        let patched = match Api::<core::Node>::all(self.client.clone())
            .patch_metadata(&node.name, &params, &patch)
            .await
        {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {
                return Ok(WriteOutcome::Conflict);
            }
            patched => patched?,
        };
        let describe = |(missing, taint): &(&MissingTaint, &Taint)| {
            let instead = if missing.taint == **taint {
                ""
            } else {
                ", since NoExecute would evict its pods"
            };
            format!("{taint} for pool \"{}\"{instead}", missing.pool)
        };
        for (missing, taint) in &added {
            METRICS.taints_added.get_or_create(&[("pool", missing.entry.clone())]).inc();
            tracing::info!(node = node.name, pool = missing.pool, %taint, "tainted the node");
        }
        let note = format!("Added {}.", added.iter().map(describe).join("; "));
        self.publish(&node.name, patched.metadata.uid, EventType::Normal, "TaintAdded", note).await;
        Ok(WriteOutcome::Done)
    }

    /// The taint to add for each that is missing: itself, or its substitute if it would evict a pod.
    async fn without_evictions<'m>(
        &self,
        node: &Node,
        missing: &'m [MissingTaint],
    ) -> Result<Vec<(&'m MissingTaint, &'m Taint)>> {
        let mut json = String::from("{}");
        if missing.iter().any(|missing| missing.substitute.is_some()) {
            let on_the_node = ListParams::default().fields(&format!("spec.nodeName={}", node.name));
            let request = Request::new(core::Pod::url_path(&(), None)).list(&on_the_node)?;
            json = self.client.request_text(request).await.context("cannot list its pods")?;
        }
        let PodList { items: pods } =
            serde_json::from_str(&json).context("cannot read its pods")?;
        let mut added = Vec::<(_, &Taint)>::new();
        for missing in missing {
            let evicts = |pod: &Pod<'_>| {
                Eviction::of(&pod.spec.tolerations, std::slice::from_ref(&missing.taint)).is_some()
            };
            let taint = missing
                .substitute
                .as_ref()
                .filter(|_| pods.iter().any(evicts))
                .unwrap_or(&missing.taint);
            if has_room_for(node.taints.iter().chain(added.iter().map(|(_, taint)| *taint)), taint)
            {
                added.push((missing, taint));
            }
        }
        Ok(added)
    }

    async fn report_last_untainted(&self, node: &Node, missing: &[MissingTaint]) {
        let taints =
            missing.iter().map(|missing| format!("{} of pool \"{}\"", missing.taint, missing.pool));
        let note = format!(
            "Not adding {}, since no other node is open to pods with no tolerations.",
            taints.format(" and ")
        );
        tracing::warn!(node = node.name, "left the last untainted node alone");
        self.publish(&node.name, None, EventType::Warning, "LastUntaintedNode", note).await;
    }

    /// With no `uid`, the name stands in for it, as in a kubelet's Events.
    async fn publish(
        &self,
        node: &str,
        uid: Option<String>,
        type_: EventType,
        reason: &str,
        note: String,
    ) {
        let event = Event {
            type_,
            reason: reason.into(),
            note: Some(fitted_note(&note)),
            action: "Taint".into(),
            secondary: None,
        };
        let regarding = core::ObjectReference {
            uid: uid.or_else(|| Some(node.into())),
            ..reference("v1", "Node", None, node)
        };
        if let Err(error) = self.recorder.publish(&event, &regarding).await {
            tracing::warn!(node, %error, "cannot write an Event");
        }
    }
}
