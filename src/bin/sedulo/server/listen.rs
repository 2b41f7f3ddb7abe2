//! Accepts connections, within limits on their number and on how slow a client may be.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::task::TaskTracker;

use super::app::App;
use crate::common::exit::Failure;
use crate::common::limits::raise_descriptor_limit;

const BACKLOG: u32 = 4096;
/// The size of a connection's buffer. It limits a request's headers, and the output that is held for a client that
/// does not read.
const BUFFER_BYTES: usize = 64 << 10;
/// The least room for connections that have sent no token yet, however low `server.max_connections` is.
const MIN_ANONYMOUS: usize = 128;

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

/// Raises the limit on open files, and returns how many connections with no token may be open.
fn make_room(app: &App) -> usize {
    let max_connections = app.settings.max_connections.min(1 << 20) as u64;
    let sessions = app.runtime.setting::<u64>("runtime.max_live_sessions").unwrap_or_default().min(1 << 20);
    let limit = raise_descriptor_limit(2 * max_connections + sessions + 1024).unwrap_or(u64::MAX);
    if limit < max_connections + 1024 {
        tracing::warn!(
            "the limit of {limit} open files is too low for {max_connections} connections; raise it with `ulimit -n`"
        );
    }
    (max_connections.min(limit / 4) as usize).max(MIN_ANONYMOUS)
}

/// Serves connections. Returns when the server is shutting down and its last connection has ended.
pub async fn serve(listener: TcpListener, router: Router, app: Arc<App>) {
    let (max_anonymous, timeout) = (make_room(&app), app.settings.client_timeout());
    let connections = TaskTracker::new();
    while let Some(accepted) = app.draining.run_until_cancelled(listener.accept()).await {
        let Ok((stream, _)) =
            accepted.inspect_err(|cause| tracing::warn!(%cause, "cannot accept a connection"))
        else {
            // The usual cause is that the process has too many files open.
            let pause = if app.limits.connections.displace_oldest() { 5 } else { 200 };
            tokio::time::sleep(Duration::from_millis(pause)).await;
            continue;
        };
        let counted = Arc::new(app.limits.connections.accept(max_anonymous));
        let (displaced, router) = (counted.displaced.clone(), TowerToHyperService::new(router.clone()));
        let service = service_fn(move |mut request: hyper::Request<Incoming>| {
            request.extensions_mut().insert(counted.clone());
            router.call(request)
        });
        let _ = stream.set_nodelay(true);
        let (mut stream, app) = (TimeoutWriter::new(stream), app.clone());
        stream.set_timeout(Some(timeout));
        connections.spawn(displaced.run_until_cancelled_owned(async move {
            let (mut http, _open) = (http1::Builder::new(), app.metrics.connection());
            http.timer(TokioTimer::new()).header_read_timeout(timeout).max_buf_size(BUFFER_BYTES);
            let mut connection =
                std::pin::pin!(http.serve_connection(TokioIo::new(Box::pin(stream)), service));
            if app.draining.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }));
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}
