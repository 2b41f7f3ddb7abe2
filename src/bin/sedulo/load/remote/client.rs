//! Sends requests to a running `sedulo serve`, and turns its refusals into faults.

use std::error::Error;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::common::exit::Failure;
use crate::common::output::brief;
use crate::load::target::Fault;

const TOKEN_VARIABLE: &str = "SEDULO_SERVER__TOKEN";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Longer than a server keeps a new session waiting by default.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
pub const MAX_BODY_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    /// The server's address, with no slash at its end.
    base: String,
}

/// The fields of the server's errors that matter here.
#[derive(Deserialize)]
struct Problem {
    cause: String,
    detail: String,
}

pub fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"))
}

impl Client {
    /// Makes a client, and checks that the server answers and takes the token as the owner's.
    pub async fn connect(address: &str) -> Result<Self, Failure> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https") && url.query().is_none() && url.username().is_empty()
        };
        let url = Url::parse(address).ok().filter(is_plain).ok_or_else(|| {
            Failure::usage("--server is not a server's address; write it like http://127.0.0.1:8700")
        })?;
        let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
        let header = token.and_then(|token| HeaderValue::from_str(&format!("Bearer {}", token.trim())).ok());
        let mut header = header.ok_or_else(|| {
            Failure::usage(format!(
                "--server needs the owner's token; set {TOKEN_VARIABLE} to what is in server.token in the server's home"
            ))
        })?;
        header.set_sensitive(true);
        let mut builder = reqwest::Client::builder()
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, header)]))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            // The server closes idle connections, and a request must not be sent into one that is closing.
            .pool_idle_timeout(Duration::from_secs(2));
        builder = if is_loopback(&url) { builder.no_proxy() } else { builder };
        builder = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        let http = builder.build().map_err(|cause| {
            sedulo::Error::System(format!("cannot make an HTTP client: {}", causes(&cause)))
        })?;
        let client =
            Self { http, base: url.as_str().trim_end_matches('/').trim_end_matches("/v1").to_owned() };

        let Err(fault) = client.send(client.request(Method::GET, "/v1/tokens?limit=1")).await else {
            return Ok(client);
        };
        let base = &client.base;
        Err(match fault.kind.as_str() {
            "unauthorized" => Failure::usage(format!(
                "{base} refused the token in {TOKEN_VARIABLE}; set it to the owner's token"
            )),
            "forbidden" => Failure::usage(format!(
                "{base} refused: {}. The test makes profiles of its own, so {TOKEN_VARIABLE} must be the owner's token",
                fault.message
            )),
            _ => {
                sedulo::Error::System(format!("{}; check that `sedulo serve` runs at {base}", fault.message))
                    .into()
            }
        })
    }

    /// Begins a request with no time limit.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.base))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Fault> {
        parse(&self.send(self.request(Method::GET, path)).await?)
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, json: String) -> Result<T, Fault> {
        let body = self
            .send(self.request(Method::POST, path).header(CONTENT_TYPE, "application/json").body(json))
            .await?;
        parse(if body.is_empty() { b"null" } else { &body })
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Vec<u8>, Fault> {
        read(self.begin(request.timeout(REQUEST_TIMEOUT)).await?).await
    }

    /// Sends a request, and returns its response before the body has come.
    pub async fn begin(&self, request: RequestBuilder) -> Result<Response, Fault> {
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(match serde_json::from_slice::<Problem>(&read(response).await?) {
            Ok(Problem { cause, detail }) => Fault {
                is_fatal: matches!(
                    status,
                    StatusCode::BAD_REQUEST
                        | StatusCode::UNPROCESSABLE_ENTITY
                        | StatusCode::PAYLOAD_TOO_LARGE
                ),
                ..Fault::new(&brief(&cause, 40), brief(&detail, 600))
            },
            Err(_) => {
                Fault::new(&format!("http_{}", status.as_u16()), format!("the server answered {status}"))
            }
        })
    }
}

async fn read(mut response: Response) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BODY_BYTES {
            return Err(Fault::new("malformed", "the server's answer is too large"));
        }
    }
    Ok(body)
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Fault> {
    serde_json::from_slice(body).map_err(|cause| {
        Fault::new(
            "malformed",
            format!(
                "the server's answer cannot be read ({cause}); use the same version of sedulo on both sides"
            ),
        )
    })
}

pub fn unreachable(cause: reqwest::Error) -> Fault {
    Fault::new("unreachable", format!("the server did not answer: {}", causes(&cause.without_url())))
}

/// Returns the innermost cause, since the outer ones only say that a request failed.
fn causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}
