//! A scheduler extender. It is handed exactly the nodes that passed every filter, notes them, and
//! refuses them all, so that the pod is never bound and the cluster stays as it is.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::routing::post;
use serde_json::Value;

use crate::support::command::column;

pub struct Oracle {
    seen: Arc<Mutex<HashMap<String, Vec<String>>>>,
    /// For the scheduler's configuration.
    pub configuration: String,
    _runtime: tokio::runtime::Runtime,
}

impl Oracle {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let socket = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let configuration = format!(
            "extenders: [{{urlPrefix: 'http://{}', filterVerb: filter, nodeCacheCapable: true}}]",
            socket.local_addr().unwrap()
        );
        let seen = Arc::<Mutex<HashMap<_, _>>>::default();
        let notes = seen.clone();
        let filter = async move |body: String| {
            let call: Value = serde_json::from_str(&body).unwrap();
            let nodes = column(&call["NodeNames"], "").into_iter().map(String::from).collect();
            notes.lock().unwrap().insert(call["Pod"]["metadata"]["uid"].to_string(), nodes);
            r#"{"NodeNames": []}"#
        };
        runtime
            .spawn(axum::serve(socket, Router::new().route("/filter", post(filter))).into_future());
        Self { seen, configuration, _runtime: runtime }
    }

    /// Sorted. Empty if the scheduler had no node to ask about.
    pub fn feasible(&self, pod: &Value) -> Vec<String> {
        let mut nodes = self
            .seen
            .lock()
            .unwrap()
            .remove(&pod["metadata"]["uid"].to_string())
            .unwrap_or_default();
        nodes.sort();
        nodes
    }
}
