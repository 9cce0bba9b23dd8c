//! Accepts connections, and serves HTTP/1.1 on them with or without TLS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::{HeaderValue, header};
use futures::TryFutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Duration, sleep, timeout};

use super::connections::{Connections, RequestCount};
use crate::server::Lifecycle;
use crate::server::tls::ServingTls;

/// Together with the admin port's, this stays under the common limit of 1,024 open files. An API
/// server keeps 25 idle connections.
const MAX_TLS_CONNECTIONS: usize = 800;
const MAX_PLAIN_CONNECTIONS: usize = 64;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// Longer than the 90 s for which the API server keeps an idle connection. It does not retry a
/// POST, so it must be the side that closes.
const IDLE_TIME: Duration = Duration::from_secs(120);
/// How long to wait for the requests in flight at shutdown, which is longer than any should take.
const SHUTDOWN_TIME: Duration = Duration::from_secs(10);
/// rustls reads 4 KiB at a time, which would take several system calls for one review.
const SOCKET_BUFFER_BYTES: usize = 32 << 10;
/// Also the limit on a request's headers.
const HTTP_BUFFER_BYTES: usize = 32 << 10;
/// Lets connections close when the process has run out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

/// Opens a socket. `flag` is the one that sets its address.
pub async fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another address with {flag}"))
}

/// What to serve on a socket.
#[derive(Clone)]
pub struct Listener {
    pub router: Router,
    /// `None` for plain HTTP.
    pub tls: Option<Arc<ServingTls>>,
    pub lifecycle: Arc<Lifecycle>,
}

impl Listener {
    /// Serves until the lifecycle stops, and then until the requests in flight are answered.
    pub async fn serve(self, socket: TcpListener) {
        let limit = if self.tls.is_some() { MAX_TLS_CONNECTIONS } else { MAX_PLAIN_CONNECTIONS };
        let (mut connections, graceful) = (Connections::default(), GracefulShutdown::new());
        loop {
            let accepted = tokio::select! {
                accepted = socket.accept() => accepted,
                () = self.lifecycle.stopped() => break,
            };
            if connections.count() >= limit || accepted.is_err() {
                connections.shed_one();
            }
            match accepted {
                Ok((stream, peer)) => {
                    let request_count = RequestCount::default();
                    let connection = self.clone().serve_connection(
                        stream,
                        request_count.clone(),
                        graceful.watcher(),
                    );
                    let log = move |error| tracing::debug!(%peer, %error, "connection failed");
                    connections.add(peer.ip(), request_count, connection.unwrap_or_else(log));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
        drop(socket);
        timeout(SHUTDOWN_TIME, graceful.shutdown()).await.ok();
    }

    async fn serve_connection(
        self,
        stream: TcpStream,
        request_count: RequestCount,
        watcher: Watcher,
    ) -> Result<()> {
        stream.set_nodelay(true)?;
        let Some(tls) = &self.tls else {
            return self.serve_http(stream, request_count, watcher).await;
        };
        let handshake = tls
            .acceptor()
            .context("there is no certificate yet")?
            .accept(BufReader::with_capacity(SOCKET_BUFFER_BYTES, stream));
        self.serve_http(timeout(HANDSHAKE_TIME, handshake).await??, request_count, watcher).await
    }

    async fn serve_http(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        request_count: RequestCount,
        watcher: Watcher,
    ) -> Result<()> {
        let (router, shared) =
            (TowerToHyperService::new(self.router), Arc::new((request_count, self.lifecycle)));
        let service = service_fn(move |request| {
            let shared = shared.clone();
            router.call(request).map_ok(move |mut response| {
                let (request_count, lifecycle) = &*shared;
                request_count.fetch_add(1, Ordering::Relaxed);
                // The API server goes on using a connection to a pod that has left the Service.
                if lifecycle.is_draining() {
                    response
                        .headers_mut()
                        .insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIME)
            .max_buf_size(HTTP_BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        Ok(watcher.watch(connection).await?)
    }
}
