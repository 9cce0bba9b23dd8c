//! The least that a webhook can cost: poolguard's TLS and HTTP stack, reading the body and
//! answering a constant.

use std::path::Path;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use poolguard::server::http::Listener;
use poolguard::server::tls::{TlsFiles, development_pair};
use tokio::net::TcpListener;

const ANSWER: &str = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"","allowed":true}}"#;

#[tokio::main]
pub async fn serve(address: &str) -> Result<()> {
    let socket =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let tls = TlsFiles { key_pair: Some(development_pair(Path::new("certs"))?), client_ca: None }
        .load_and_watch()?;
    let router = Router::new().route("/", post(async |_: Bytes| ANSWER));
    Listener { router, tls: Some(tls), lifecycle: Default::default() }.serve(socket).await;
    Ok(())
}
