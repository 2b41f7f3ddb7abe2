//! Declares routes. A handler's types determine both how its route behaves and how the OpenAPI document describes
//! it. Every route gets the same checks on the profile, the body and the idempotency key.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query, Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use axum::{Extension, Json, Router};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::app::App;
use super::call::Call;
use super::idempotency;
use super::limits::SMALL_BODY_BYTES;
use super::openapi::{Document, Responses};
use super::problem::{Answer, Cause, Problem};
use super::tokens::Caller;
use crate::common::output::brief;

/// A handler's response, which can also describe itself for the OpenAPI document.
pub trait Output: IntoResponse {
    fn describe(responses: &mut Responses<'_>);
}

impl<T: Serialize + JsonSchema> Output for Json<T> {
    fn describe(responses: &mut Responses<'_>) {
        responses.json::<T>(StatusCode::OK);
    }
}

/// A JSON response with the status 201.
pub struct Created<T>(pub T);

impl<T: Serialize> IntoResponse for Created<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, Json(self.0)).into_response()
    }
}

impl<T: Serialize + JsonSchema> Output for Created<T> {
    fn describe(responses: &mut Responses<'_>) {
        responses.json::<T>(StatusCode::CREATED);
    }
}

pub use axum::response::NoContent;

impl Output for NoContent {
    fn describe(responses: &mut Responses<'_>) {
        responses.empty(StatusCode::NO_CONTENT);
    }
}

/// The input of a route that takes no input.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

/// The routes that have been declared so far, with their OpenAPI document.
#[derive(Default)]
pub struct Api {
    router: Router<Arc<App>>,
    document: Document,
}

impl Api {
    /// Adds a route. `route` is a method and a path, as in `GET /v1/profiles`. `about` is the operation's id, a
    /// colon and a summary. The handler's input is read from the JSON body of a `POST`, and from the query of any
    /// other method. Input in the other place is refused, so that `?dry_run=true` is never ignored.
    pub fn add<I, O, F>(
        &mut self,
        route: &str,
        about: &str,
        handler: impl Fn(Call, I) -> F + Clone + Send + Sync + 'static,
    ) where
        I: DeserializeOwned + JsonSchema + Send + 'static,
        O: Output,
        F: Future<Output = Answer<O>> + Send + 'static,
    {
        let (filter, method, path) = match route.split_once(' ').unwrap_or_default() {
            ("POST", path) => (MethodFilter::POST, Method::POST, path),
            ("DELETE", path) => (MethodFilter::DELETE, Method::DELETE, path),
            (_, path) => (MethodFilter::GET, Method::GET, path),
        };
        self.document.add::<I>(&method, path, about, O::describe);
        let serve = async move |State(app): State<Arc<App>>, Extension(caller), request: Request| {
            let (call, head, body) = admit(app, caller, request).await?;
            refuse_misplaced_input(&head, &body)?;
            if head.method != Method::POST {
                let Query(input) =
                    Query::try_from_uri(&head.uri).map_err(|cause| Problem::invalid(cause.body_text()))?;
                let reader = call.caller.own_profile().filter(|_| head.method == Method::GET);
                let _permit = call.app.limits.reads.admit(reader).await;
                return Ok(handler(call, input).await.into_response());
            }
            let (input, receipt) =
                (parse(&body)?, idempotency::Receipt::for_request(&call, head.uri.path(), &body)?);
            drop(body);
            let answering = handler(call, input);
            let answering = Box::pin(async move { answering.await.into_response() });
            match receipt {
                Some(receipt) => receipt.answer_once(answering).await,
                None => Ok::<_, Problem>(answering.await),
            }
        };
        self.router = std::mem::take(&mut self.router).route(path, on(filter, serve));
    }

    pub fn finish(self) -> (Router<Arc<App>>, serde_json::Value) {
        (self.router, self.document.finish())
    }
}

/// Checks that the caller may use the path, and reads the body within the limits on size and time.
async fn admit(
    app: Arc<App>,
    caller: Caller,
    request: Request,
) -> Answer<(Call, axum::http::request::Parts, Bytes)> {
    let (mut head, body) = request.into_parts();
    let parameters = Path::from_request_parts(&mut head, &()).await;
    let Path(parameters) =
        parameters.map_err(|_| Problem::invalid("the path is not UTF-8; encode it properly"))?;
    let call = Call { app, caller, headers: std::mem::take(&mut head.headers), parameters };
    // Each handler checks access to the profile too. Checking here refuses the request before anything is read or
    // stored.
    call.parameters.contains_key("profile").then(|| call.profile()).transpose()?;
    if head.uri.path().starts_with("/v1/tokens") {
        call.caller.must_be_owner()?;
    }
    let (max_bytes, timeout) = (call.app.settings.max_body_bytes, call.app.settings.client_timeout());
    let too_large = || {
        Problem::new(
            Cause::TooLarge,
            format!("the body is over {max_bytes} bytes; send less, or raise `server.max_body_bytes`"),
        )
    };
    if http_body::Body::size_hint(&body).lower() > max_bytes as u64 {
        return Err(too_large());
    }
    let (uploads, profile) = (&call.app.limits.uploads, call.caller.own_profile());
    let reading = async move {
        let size = http_body::Body::size_hint(&body).exact();
        let _permit =
            uploads.admit(profile.filter(|_| size.is_none_or(|size| size > SMALL_BODY_BYTES))).await;
        Limited::new(body, max_bytes).collect().await
    };
    let read = tokio::time::timeout(timeout, reading).await;
    match read {
        Ok(Ok(body)) => Ok((call, head, body.to_bytes())),
        Ok(Err(cause)) if cause.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(cause)) => Err(Problem::invalid(format!("the body broke off ({cause}); send it again"))),
        Err(_) => Err(Problem::new(
            Cause::TooSlow,
            format!("the body did not come within {timeout:?} (`server.client_timeout`)"),
        )),
    }
}

fn refuse_misplaced_input(head: &axum::http::request::Parts, body: &[u8]) -> Answer<()> {
    // Clients that are made for Azure add this parameter to every request.
    let mut parameters = head.uri.query().unwrap_or_default().split('&');
    let has_query = parameters.any(|pair| !pair.is_empty() && !pair.starts_with("api-version="));
    if head.method == Method::POST && has_query {
        Err(Problem::invalid("this route takes no query; put its input in the JSON body"))
    } else if head.method != Method::POST && !matches!(body.trim_ascii(), b"" | b"{}") {
        Err(Problem::invalid("this route takes no body; /openapi.json lists its parameters"))
    } else {
        Ok(())
    }
}

fn parse<I: DeserializeOwned>(body: &[u8]) -> Answer<I> {
    let unfit = |why: &dyn std::fmt::Display| {
        Problem::invalid(format!(
            "the body does not fit this route: {}; /openapi.json gives its schema",
            brief(&why.to_string(), 400)
        ))
    };
    let body = if body.trim_ascii().is_empty() { b"{}" } else { body.trim_ascii() };
    // Serde would also accept an array for a struct, so anything but an object is refused here.
    if !body.starts_with(b"{") {
        return Err(unfit(&"it is not a JSON object"));
    }
    let mut reader = serde_json::Deserializer::from_slice(body);
    let input = serde_path_to_error::deserialize(&mut reader).map_err(|cause| unfit(&cause))?;
    reader.end().map(|()| input).map_err(|cause| unfit(&cause))
}
