//! A scheduler extender. It is handed exactly the nodes that passed every filter, records them,
//! and rejects them all, so that the pod is never bound and the cluster stays as it is.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::routing::post;
use serde_json::Value;

use crate::support::command::column;

pub struct RecordingExtender {
    nodes_by_pod_uid: Arc<Mutex<HashMap<String, Vec<String>>>>,
    /// For the scheduler's configuration.
    pub configuration: String,
    _runtime: tokio::runtime::Runtime,
}

impl RecordingExtender {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let configuration = format!(
            "extenders: [{{urlPrefix: 'http://{}', filterVerb: filter, nodeCacheCapable: true}}]",
            listener.local_addr().unwrap()
        );
        let nodes_by_pod_uid = Arc::<Mutex<HashMap<_, _>>>::default();
        let recorded = nodes_by_pod_uid.clone();
        let filter = async move |body: String| {
            let arguments: Value = serde_json::from_str(&body).unwrap();
            let nodes = column(&arguments["NodeNames"], "").into_iter().map(String::from).collect();
            recorded.lock().unwrap().insert(arguments["Pod"]["metadata"]["uid"].to_string(), nodes);
            r#"{"NodeNames": []}"#
        };
        runtime.spawn(
            axum::serve(listener, Router::new().route("/filter", post(filter))).into_future(),
        );
        Self { nodes_by_pod_uid, configuration, _runtime: runtime }
    }

    /// Sorted. Empty if the scheduler had no node to ask about.
    pub fn take_feasible_nodes(&self, pod: &Value) -> Vec<String> {
        let mut nodes = self
            .nodes_by_pod_uid
            .lock()
            .unwrap()
            .remove(&pod["metadata"]["uid"].to_string())
            .unwrap_or_default();
        nodes.sort();
        nodes
    }
}
