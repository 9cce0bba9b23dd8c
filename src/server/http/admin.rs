//! Probes and metrics, on a plain HTTP port of their own.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;

use super::Listener;
use crate::metrics::{METRICS, ProcessRole};
use crate::server::Lifecycle;

/// Serves `/healthz`, `/readyz` and `/metrics`.
pub async fn serve(socket: TcpListener, lifecycle: Arc<Lifecycle>, role: ProcessRole) {
    let router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(move || metrics(role)))
        .with_state(lifecycle.clone());
    Listener { router, tls: None, lifecycle }.serve(socket).await;
}

async fn readiness(State(lifecycle): State<Arc<Lifecycle>>) -> (StatusCode, String) {
    match lifecycle.not_ready_reason() {
        None => (StatusCode::OK, "ok\n".into()),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    }
}

async fn metrics(role: ProcessRole) -> Result<impl IntoResponse, StatusCode> {
    let text = METRICS.encode(role).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        text,
    ))
}
