//! Accepts connections, and serves HTTP/1.1 on them with or without TLS.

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

use super::connections::{Answered, Connections};
use crate::server::Lifecycle;
use crate::server::tls::Tls;

/// With the admin port's, under the common limit of 1,024 open files. An API server keeps 25 idle.
const MAX_TLS_CONNECTIONS: usize = 800;
const MAX_PLAIN_CONNECTIONS: usize = 64;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// The API server keeps a connection idle for 90 s and does not retry a POST, so it must close first.
const IDLE_TIME: Duration = Duration::from_secs(120);
/// Longer than any honest request takes.
const FINISH_TIME: Duration = Duration::from_secs(10);
/// rustls reads 4 KiB at a time, which would take several system calls for one review.
const SOCKET_BUFFER_BYTES: usize = 32 << 10;
/// Also the limit on a request's headers.
const HTTP_BUFFER_BYTES: usize = 32 << 10;
/// Lets connections close when the process has run out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

/// What to serve on a socket.
#[derive(Clone)]
pub struct Listener {
    pub router: Router,
    /// `None` for plain HTTP.
    pub tls: Option<Arc<Tls>>,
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
                    let answered = Answered::default();
                    let served =
                        self.clone().connection(stream, answered.clone(), graceful.watcher());
                    let log = move |error| tracing::debug!(%peer, %error, "connection failed");
                    connections.add(peer.ip(), answered, served.unwrap_or_else(log));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
        drop(socket);
        timeout(FINISH_TIME, graceful.shutdown()).await.ok();
    }

    async fn connection(
        self,
        stream: TcpStream,
        answered: Answered,
        watcher: Watcher,
    ) -> Result<()> {
        stream.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return self.http(stream, answered, watcher).await };
        let handshake = tls
            .acceptor()
            .context("there is no certificate yet")?
            .accept(BufReader::with_capacity(SOCKET_BUFFER_BYTES, stream));
        self.http(timeout(HANDSHAKE_TIME, handshake).await??, answered, watcher).await
    }

    async fn http(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        answered: Answered,
        watcher: Watcher,
    ) -> Result<()> {
        let (router, shared) =
            (TowerToHyperService::new(self.router), Arc::new((answered, self.lifecycle)));
        let service = service_fn(move |request| {
            let shared = shared.clone();
            router.call(request).map_ok(move |mut response| {
                let (answered, lifecycle) = &*shared;
                answered.fetch_add(1, Ordering::Relaxed);
                // The API server goes on using a connection to a pod that has left the Service.
                if lifecycle.is_draining() {
                    response
                        .headers_mut()
                        .insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });
        let served = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIME)
            .max_buf_size(HTTP_BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        Ok(watcher.watch(served).await?)
    }
}
