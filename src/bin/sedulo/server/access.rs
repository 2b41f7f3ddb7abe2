//! Decides which requests are let in, by their `Host` header, `Origin` header and token, and by the limits of
//! the token's profile.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};

use super::app::{App, Settings};
use super::limits::connections::Connection;
use super::problem::{Cause, Problem, SHOULD_RETRY};
use super::tokens::{Caller, secrets_match};
use crate::common::exit::Failure;

/// Middleware that checks the bearer token and its limits, and attaches its [`Caller`] to the request.
pub async fn authenticate(
    State(app): State<Arc<App>>,
    Extension(connection): Extension<Arc<Connection>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let given =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let given =
        given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    let given = given.ok_or_else(|| unauthorized("there is no token"))?.to_owned();
    let profile = match secrets_match(&given, &app.owner_token) {
        true => None,
        false => Some(profile_of(&app, &given).await?),
    };
    let response = match connection.assign_to(profile.as_deref()) {
        Err(full) => ([(header::CONNECTION, "close")], full).into_response(),
        Ok(()) => match admit(&app, profile.as_deref(), &given).await {
            Ok(caller) => {
                request.extensions_mut().insert(caller);
                next.run(request).await
            }
            Err(problem) => problem.into_response(),
        },
    };
    if let Some(profile) = profile.filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS) {
        app.limits.pace_refusal(&profile).await;
    }
    Ok(response)
}

/// Finds the profile that a token was issued for. It reads the storage only for a token that it has not seen, so a
/// request over a limit is refused at almost no cost.
async fn profile_of(app: &App, given: &str) -> Result<String, Problem> {
    if let Some(profile) = app.tokens.remembered_profile(given) {
        return Ok(profile);
    }
    let _permit = app.limits.anonymous_reads.acquire().await;
    let caller = app.tokens.caller_of(given).await?;
    caller.as_ref().and_then(Caller::own_profile).map(str::to_owned).ok_or_else(wrong_token)
}

/// Counts a request against its profile's rate, and checks that its token still holds. The owner has no profile.
async fn admit(app: &App, profile: Option<&str>, given: &str) -> Result<Caller, Problem> {
    let Some(profile) = profile else { return Ok(Caller::Owner) };
    app.limits.admit_request(profile)?;
    app.tokens.caller_of(given).await?.ok_or_else(wrong_token)
}

fn wrong_token() -> Problem {
    unauthorized("the token is wrong or revoked")
}

fn unauthorized(why: &str) -> Problem {
    Problem::new(Cause::Unauthorized, format!("{why}; send `Authorization: Bearer TOKEN`"))
}

/// Middleware that refuses requests from other sites, and all requests during shutdown. It also tells browsers not
/// to cache a response or guess its type.
pub async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Result<Response, Problem> {
    check_host_and_origin(&app.settings, request.headers())?;
    if app.draining.is_cancelled() {
        return Err(sedulo::Error::ShutDown.into());
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

/// Refuses requests from other sites' pages. The check on `Host` also stops a site that has pointed its own DNS
/// name at this machine.
fn check_host_and_origin(settings: &Settings, headers: &HeaderMap) -> Result<(), Problem> {
    let text = |name| Some(headers.get(name)?.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default().to_owned();
    let authority = host.parse::<Authority>().ok().filter(|_| !host.contains('@'));
    let name = authority.as_ref().map_or("", Authority::host);
    let is_named = |allowed: &str| allowed.eq_ignore_ascii_case(name) || allowed.eq_ignore_ascii_case(&host);
    let is_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    if !is_address
        && !is_named("localhost")
        && !settings.allowed_hosts.iter().any(|allowed| is_named(allowed))
    {
        return Err(Problem::forbidden(
            "the Host header does not name this server; add it to `server.allowed_hosts`",
        ));
    }
    let is_foreign = |origin: &str| {
        let is_own = origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(&host));
        !is_own && !settings.allowed_origins.iter().any(|allowed| allowed == origin)
    };
    if text(header::ORIGIN).is_some_and(is_foreign) {
        return Err(Problem::forbidden(
            "the request comes from another site; add it to `server.allowed_origins`",
        ));
    }
    Ok(())
}

/// Makes the CORS layer for the allowed origins. Returns `None` if there are none, because the layer would answer
/// every `OPTIONS` request.
pub fn cors(origins: &[String]) -> Result<Option<CorsLayer>, Failure> {
    let parse = |origin: &String| {
        let is_origin =
            origin.split_once("://").is_some_and(|(_, host)| !host.is_empty() && !host.contains(['/', '*']));
        HeaderValue::from_str(origin).ok().filter(|_| is_origin).ok_or_else(|| {
            Failure::usage(format!(
                "`{origin}` in `server.allowed_origins` is not an origin; write it like https://chat.example.com"
            ))
        })
    };
    let layer = CorsLayer::new()
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([SHOULD_RETRY, header::RETRY_AFTER]);
    let layer = layer.allow_origin(origins.iter().map(parse).collect::<Result<Vec<_>, _>>()?);
    Ok(Some(layer).filter(|_| !origins.is_empty()))
}
