//! Makes a `POST` with an `Idempotency-Key` header take effect at most once. A repeat of the request gets the first
//! answer.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use sedulo::{Profile, SessionId, Table};
use serde::{Deserialize, Serialize};

use super::app::App;
use super::call::Call;
use super::problem::{Answer, Cause, Problem, SHOULD_RETRY};
use super::tokens::digest;

/// How long a key and its answer are kept.
const LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// How often to try storing an answer while the storage is down. Attempts are one second apart, so this is about 15
/// minutes.
const MAX_ATTEMPTS: u32 = 900;
const MAX_ANSWER_BYTES: usize = 64 << 20;

/// A response extension that names the session whose text the response holds. Deleting that session then also
/// deletes the stored copy of the response.
#[derive(Clone)]
pub struct Quotes(pub SessionId);

/// A response extension that says that the response holds a secret, and so must not be stored.
#[derive(Clone)]
pub struct ShownOnce;

/// What is stored for a key: the hashes of the request's path and body, and the answer once there is one.
#[derive(Serialize, Deserialize)]
struct Entry {
    request: String,
    answer: Option<Stored>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    status: u16,
    headers: Vec<(String, String)>,
    body: String,
}

/// A request that has an idempotency key.
pub struct Receipt {
    app: Arc<App>,
    /// The profile whose text the answer may hold.
    profile: Option<Profile>,
    key: String,
    request: String,
}

impl Receipt {
    /// Returns `None` if the request has no idempotency key. Each profile's tokens have their own set of keys.
    pub fn for_request(call: &Call, path: &str, body: &[u8]) -> Answer<Option<Self>> {
        let Some(key) = call.headers.get("idempotency-key") else { return Ok(None) };
        if !(1..=255).contains(&key.len()) {
            return Err(Problem::invalid("the Idempotency-Key must have 1 to 255 bytes; a UUID will do"));
        }
        let key = format!("{} {}", call.caller.own_profile().unwrap_or_default(), digest(key));
        let name = call.caller.own_profile().unwrap_or(call.text("profile"));
        let profile = call.app.runtime.profile(name).ok();
        Ok(Some(Self {
            app: call.app.clone(),
            profile,
            key,
            request: format!("{} {}", digest(path), digest(body)),
        }))
    }

    /// Runs the handler unless the key has been used, and otherwise repeats the first answer. This happens in a
    /// separate task, so a client that disconnects still finds the answer when it asks again.
    pub async fn answer_once(self, answering: BoxFuture<'static, Response>) -> Answer<Response> {
        let task = tokio::spawn(self.answer_and_store(answering));
        task.await.unwrap_or_else(|_| {
            Err(Problem::new(Cause::Internal, "the request crashed; the log says why").without_retry())
        })
    }

    async fn answer_and_store(self, answering: BoxFuture<'static, Response>) -> Answer<Response> {
        let table: Table<Entry> = self.app.runtime.table("sedulo idempotency").expiring_after(LIFETIME);
        let table = self.profile.iter().fold(table, Table::erased_with);
        let begun = Entry { request: self.request.clone(), answer: None };
        if !table.swap(&self.key, None, Some(&begun)).await? {
            return self.repeat(table.get(&self.key).await?);
        }
        let (mut head, body) = answering.await.into_parts();
        let body = axum::body::to_bytes(body, MAX_ANSWER_BYTES).await;
        let body = body.map_err(|cause| {
            Problem::new(Cause::Internal, format!("the answer cannot be kept: {cause}")).without_retry()
        })?;
        let headers = head
            .headers
            .iter()
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())))
            .collect();
        let answer = Stored {
            status: head.status.as_u16(),
            headers,
            body: String::from_utf8_lossy(&body).into_owned(),
        };
        let ended = Entry { request: self.request, answer: Some(answer) };
        let table = head
            .extensions
            .remove::<Quotes>()
            .into_iter()
            .fold(table, |table, Quotes(session)| table.tied_to(session));
        let ended = match head.status {
            // Nothing was done and the client is told to try again, so the key is freed.
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
                if !head.headers.contains_key(SHOULD_RETRY) =>
            {
                None
            }
            _ if head.extensions.get::<ShownOnce>().is_some() => {
                return Ok(Response::from_parts(head, body.into()));
            }
            _ => Some(ended),
        };
        let (key, (tried, has_tried)) = (self.key, tokio::sync::oneshot::channel::<()>());
        // The request may have failed because the storage is down. So the response waits only for the first attempt
        // to store it, and further attempts go on in the background.
        tokio::spawn(async move {
            let mut tried = Some(tried);
            for _ in 0..MAX_ATTEMPTS {
                match table.swap(&key, Some(&begun), ended.as_ref()).await {
                    Ok(_) => return,
                    Err(sedulo::Error::Storage(_)) => drop(tried.take()),
                    Err(_) => break,
                }
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
            tracing::warn!("a response could not be stored for its idempotency key");
        });
        let _ = has_tried.await;
        Ok(Response::from_parts(head, body.into()))
    }

    /// Answers a request whose key has been used before.
    fn repeat(&self, earlier: Option<Entry>) -> Answer<Response> {
        match earlier {
            Some(Entry { request, .. }) if request != self.request => Err(Problem::new(
                Cause::KeyReused,
                "this Idempotency-Key was used for another request; use a new one",
            )),
            Some(Entry { answer: Some(Stored { status, headers, body }), .. }) => {
                let mut response =
                    (StatusCode::from_u16(status).unwrap_or_default(), axum::body::Body::from(body))
                        .into_response();
                response.headers_mut().extend(headers.into_iter().filter_map(|(name, value)| {
                    HeaderName::try_from(name).ok().zip(value.parse::<HeaderValue>().ok())
                }));
                response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
                Ok(response)
            }
            _ => Err(Problem::new(
                Cause::Conflict,
                "the first request with this Idempotency-Key is still running, was cut off, or was answered with a secret; \
                 ask again later, or look at what it did before you use a new key",
            )),
        }
    }
}
