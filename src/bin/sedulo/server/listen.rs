//! Accepts connections, within limits on their number and on how slow a client may be.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::task::TaskTracker;

use super::app::App;
use super::problem::{Cause, Problem};
use crate::common::exit::Failure;
use crate::common::limits::raise_descriptor_limit;

const BACKLOG: u32 = 4096;
/// The size of a connection's buffer. It limits a request's headers, and the output that is held for a client that
/// does not read.
const BUFFER_BYTES: usize = 64 << 10;
/// How many connections over the limit may be open at once to be told that the server is busy. Any more are closed
/// with no answer.
const MAX_REFUSALS: usize = 128;
/// The client timeout for a connection that is being refused.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn bind(address: &str) -> Result<TcpListener, Failure> {
    let binding = async {
        let resolved = tokio::net::lookup_host(address).await?.next().ok_or(std::io::ErrorKind::NotFound)?;
        let socket = if resolved.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(resolved).and_then(|()| socket.listen(BACKLOG))
    };
    binding.await.map_err(|cause| {
        Failure::usage(format!(
            "cannot listen on `{address}`: {cause}; give a free address, as in --listen 127.0.0.1:8701"
        ))
    })
}

/// Serves connections. Returns when the server is shutting down and its last connection has ended.
pub async fn serve(listener: TcpListener, router: Router, app: Arc<App>) {
    let max_connections = app.settings.max_connections.min(Semaphore::MAX_PERMITS);
    let wanted = max_connections as u64
        + app.runtime.setting::<u64>("runtime.max_live_sessions").unwrap_or_default().min(1 << 20);
    if let Some(limit) =
        raise_descriptor_limit(wanted + 1024).filter(|limit| *limit < max_connections as u64 + 1024)
    {
        tracing::warn!(
            "the limit of {limit} open files is too low for {max_connections} connections; raise it with `ulimit -n`"
        );
    }
    let [permits, refusals] = [max_connections, MAX_REFUSALS].map(|count| Arc::new(Semaphore::new(count)));
    let full = Problem::new(
        Cause::Busy,
        format!("{max_connections} connections are open; try again, or raise `server.max_connections`"),
    );
    let (full, connections) =
        (Router::new().fallback(async move || ([(header::CONNECTION, "close")], full)), TaskTracker::new());
    while let Some(accepted) = app.draining.run_until_cancelled(listener.accept()).await {
        let Ok((stream, _)) =
            accepted.inspect_err(|cause| tracing::warn!(%cause, "cannot accept a connection"))
        else {
            tokio::time::sleep(Duration::from_millis(200)).await;
            continue;
        };
        let (permit, router, timeout) = match permits.clone().try_acquire_owned() {
            Ok(permit) => (permit, router.clone(), app.settings.client_timeout()),
            Err(_) if let Ok(refusal) = refusals.clone().try_acquire_owned() => {
                (refusal, full.clone(), REFUSAL_TIMEOUT)
            }
            Err(_) => continue,
        };
        let _ = stream.set_nodelay(true);
        let (mut stream, app) = (TimeoutWriter::new(stream), app.clone());
        stream.set_timeout(Some(timeout));
        connections.spawn(async move {
            let (mut http, _open) = (http1::Builder::new(), (permit, app.metrics.connection()));
            http.timer(TokioTimer::new()).header_read_timeout(timeout).max_buf_size(BUFFER_BYTES);
            let mut connection = std::pin::pin!(
                http.serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(router))
            );
            if app.draining.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}
