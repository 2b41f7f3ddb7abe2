//! `sedulo serve`: starts the HTTP API and the web page, and shuts them down on a signal.

mod access;
mod api;
mod app;
mod approvals;
mod call;
mod idempotency;
mod limits;
mod listen;
mod metrics;
mod openapi;
mod page;
mod paging;
mod problem;
mod routes;
pub mod tokens;
mod workspaces;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::header;
use axum::routing::get;
use clap::Args;

use crate::common::exit::{Exit, Failure, Outcome};
use crate::common::flags::Global;
use crate::common::interrupt::Interrupts;
use crate::common::output::{self, PLAIN, Stream};
use app::App;
use problem::{Cause, Problem};

/// How long the last responses get to reach their clients after the runtime has stopped.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct ServeArgs {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8700")]
    listen: String,
    /// A folder that may contain workspaces [default: `server.workspace_roots`]
    #[arg(long, value_name = "DIR")]
    workspace_root: Vec<PathBuf>,
}

pub async fn run(global: &Global, args: ServeArgs) -> Outcome {
    let mut interrupts = Interrupts::catch()?;
    // Bind first, because the runtime resumes stored work as soon as it starts, and should not if the address is
    // taken.
    let listener = listen::bind(&args.listen).await?;
    let mut builder = global.builder().serving();
    if !args.workspace_root.is_empty() {
        builder = builder.set("server.workspace_roots", workspaces::as_setting(&args.workspace_root)?);
    }
    let runtime = builder.build().await?;
    crate::common::logging::mask_secrets_of(&runtime);
    runtime.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    let app = Arc::new(App::start(runtime).await?);
    let router = router(&app)?;
    announce(global, &app, listener.local_addr()?);
    let serving = tokio::spawn(listen::serve(listener, router, app.clone()));

    interrupts.next().await;
    tracing::info!("draining");
    app.draining.cancel();
    let stopped = tokio::select! {
        stopped = app.runtime.shutdown(Duration::from_secs_f64(app.settings.drain_timeout)) => stopped,
        _ = interrupts.next() => return Ok(Exit::Interrupted),
    };
    let _ = tokio::time::timeout(FLUSH_TIMEOUT, serving).await;
    Ok(stopped.map(|()| Exit::Done)?)
}

fn router(app: &Arc<App>) -> Result<Router, Failure> {
    let (routes, document) = routes::all().finish();
    let document = bytes::Bytes::from(document.to_string());
    let unknown = |cause, detail: &'static str| async move || Problem::new(cause, detail);
    let guarded = routes
        .route("/openapi.json", get(async move || ([(header::CONTENT_TYPE, "application/json")], document)))
        .route("/metrics", get(routes::metrics::show))
        .fallback(unknown(Cause::NotFound, "there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(unknown(
            Cause::MethodNotAllowed,
            "use a method that the Allow header names",
        ))
        .layer(axum::middleware::from_fn_with_state(app.clone(), access::authenticate));
    // The health check needs no token, so its answer gives no details.
    let health = get(async |State(app): State<Arc<App>>| {
        let _permit = app.limits.anonymous_reads.acquire().await;
        match app.runtime.table::<()>("sedulo health").get("").await {
            Ok(_) => Ok(axum::Json(serde_json::json!({"status": "ok"}))),
            Err(_) => Err(Problem::new(Cause::Unavailable, "the storage cannot be used; the log says why")),
        }
    });
    let router = guarded.merge(page::files().route("/health", health));
    let router = (access::cors(&app.settings.allowed_origins)?.into_iter().fold(router, Router::layer))
        .layer(axum::middleware::from_fn_with_state(app.clone(), access::guard))
        .layer(axum::middleware::from_fn_with_state(app.clone(), routes::metrics::observe));
    Ok(router.with_state(app.clone()))
}

/// Prints the server's address, and where to find the owner's token.
fn announce(global: &Global, app: &App, address: SocketAddr) {
    if !address.ip().is_loopback() {
        tracing::warn!(
            "{address} is open to the network and is not encrypted; put a proxy with TLS in front"
        );
    }
    let token_file =
        app.settings.token.is_none().then(|| app.runtime.home().join(tokens::FILE).display().to_string());
    let url = format!("http://{address}");
    if global.json {
        return output::json(&serde_json::json!({"type": "listening", "url": url, "token_file": token_file}));
    }
    Stream::Out.line(PLAIN, &format!("Listening on {url}"));
    Stream::Err.line(
        PLAIN,
        &format!("The owner's token is in {}", token_file.as_deref().unwrap_or("`server.token`")),
    );
    Stream::Err.line(PLAIN, &format!("Workspaces are under {}", app.roots));
}
