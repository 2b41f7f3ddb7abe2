//! The `/metrics` route for Prometheus, and the middleware that measures and logs each request.

use std::sync::Arc;
use std::time::Instant;

use axum::Extension;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::server::app::App;
use crate::server::problem::Answer;
use crate::server::tokens::Caller;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Answers with the metrics. Only the owner may read them, because they cover all profiles.
pub async fn show(State(app): State<Arc<App>>, Extension(caller): Extension<Caller>) -> Answer<Response> {
    caller.must_be_owner()?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], app.metrics.encode()).into_response())
}

/// Logs a request, and records how long it took until the response's headers were ready.
pub async fn observe(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str).to_owned();
    let (method, started) = (request.method().clone(), Instant::now());
    let response = next.run(request).await;
    let (status, seconds) = (response.status().as_u16(), started.elapsed().as_secs_f64());
    tracing::info!(%method, route, status, seconds, "request");
    app.metrics.record_request(route, status, seconds);
    response
}
