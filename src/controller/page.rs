//! Serves the page of pools. It names every tenant's workloads and asks for no credentials, so it is for loopback only.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use tokio::net::TcpListener;

use super::audit::Outputs;
use crate::server::Lifecycle;
use crate::server::http::Listener;

pub async fn serve(socket: TcpListener, lifecycle: Arc<Lifecycle>, outputs: Outputs) {
    let router = Router::new().route("/", get(page)).with_state(outputs);
    Listener { router, tls: None, lifecycle }.serve(socket).await;
}

async fn page(
    State(outputs): State<Outputs>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, (StatusCode, String)> {
    // A web site can point its own name at loopback, and so read a forwarded port from the viewer's browser.
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_loopback = |host: &str| {
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    if !host.is_some_and(|authority| is_loopback(authority.host())) {
        return Err((StatusCode::FORBIDDEN, "Open this page as localhost.\n".into()));
    }
    let html = outputs
        .borrow()
        .page
        .clone()
        .map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")))?;
    Ok(([(header::CACHE_CONTROL, "no-store")], Html(html)))
}
