//! The probes, on a plain HTTP port of their own.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;

use super::webhook::Webhook;

pub fn router(webhook: Arc<Webhook>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .with_state(webhook)
}

async fn readiness(State(webhook): State<Arc<Webhook>>) -> (StatusCode, &'static str) {
    if webhook.cluster.as_ref().is_none_or(|cluster| cluster.is_synced()) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "waiting for the watches\n")
    }
}
