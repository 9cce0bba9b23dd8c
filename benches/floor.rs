//! The least that a webhook can cost: poolguard's TLS and HTTP stack, reading the body and
//! answering a constant. `benches/cpu-per-review` starts it with an address to listen on.

use std::path::Path;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use poolguard::server::{development_pair, listener, tls};
use tokio::net::TcpListener;

const ANSWER: &str = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"","allowed":true}}"#;

#[tokio::main]
async fn main() -> Result<()> {
    let Some(address) = std::env::args().nth(1) else { return Ok(()) };
    let socket =
        TcpListener::bind(&address).await.with_context(|| format!("cannot listen on {address}"))?;
    let tls = tls::acceptor(&development_pair(Path::new("certs"))?, None)?;
    let router = Router::new().route("/", post(async |_: Bytes| ANSWER));
    listener::serve(socket, Some(tls), router, std::future::pending()).await;
    Ok(())
}
