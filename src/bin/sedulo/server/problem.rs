//! Turns errors into `application/problem+json` responses (RFC 9457).

use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use sedulo::Error;
use serde::Serialize;

/// OpenAI's clients repeat a request that failed with 408, 409, 429 or any 5xx, unless this header is `false`.
pub const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

/// The result of a request's handler.
pub type Answer<T> = Result<T, Problem>;

/// Why a request failed.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Problem {
    /// The HTTP status.
    status: u16,
    /// The status in words.
    title: &'static str,
    /// The kind of failure, for programs.
    cause: Cause,
    /// The cause and the remedy, for people.
    detail: String,
    /// The detail and the cause again, in the place where an OpenAI client looks for them.
    error: Restated,
    #[serde(skip)]
    may_retry: bool,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
struct Restated {
    message: String,
    code: Cause,
}

/// The kinds of failure. More may be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    InvalidInput,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    TooSlow,
    Conflict,
    NoGoal,
    GoalExists,
    SessionInUse,
    TooLarge,
    Settings,
    KeyReused,
    Busy,
    Internal,
    Model,
    Unavailable,
}

impl Problem {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        let (status, detail) = (cause.status(), detail.into());
        let (title, error) = (
            status.canonical_reason().unwrap_or_default(),
            Restated { message: detail.clone(), code: cause },
        );
        Self { status: status.as_u16(), title, cause, detail, error, may_retry: true }
    }

    /// Tells clients not to repeat the request by themselves, because it may already have run commands.
    pub fn without_retry(self) -> Self {
        Self { may_retry: false, ..self }
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(Cause::InvalidInput, detail)
    }

    pub fn busy(detail: impl Into<String>) -> Self {
        Self::new(Cause::Busy, detail)
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(Cause::Forbidden, detail)
    }
}

impl Cause {
    fn status(self) -> StatusCode {
        match self {
            Self::InvalidInput => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Conflict | Self::NoGoal | Self::GoalExists | Self::SessionInUse => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Settings | Self::KeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Busy => StatusCode::TOO_MANY_REQUESTS,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Model => StatusCode::BAD_GATEWAY,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let cause = match error {
            Error::ShutDown => {
                return Self::new(Cause::Unavailable, "this server is shutting down; try again");
            }
            Error::InvalidInput(_) => Cause::InvalidInput,
            Error::SessionNotFound(_) | Error::NotFound(_) => Cause::NotFound,
            Error::Conflict(_) | Error::GoalCleared | Error::Closed => Cause::Conflict,
            Error::NoGoal => Cause::NoGoal,
            Error::GoalExists(_) => Cause::GoalExists,
            Error::SessionInUse(_) => Cause::SessionInUse,
            Error::Settings(_) => Cause::Settings,
            Error::Busy(_) => Cause::Busy,
            Error::Model(_) => Cause::Model,
            Error::Storage(_) => Cause::Unavailable,
            _ => Cause::Internal,
        };
        Self::new(cause, error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let advice = match self.cause {
            _ if !self.may_retry => Some((SHOULD_RETRY, "false")),
            Cause::Unauthorized => Some((header::WWW_AUTHENTICATE, "Bearer")),
            Cause::Busy | Cause::Unavailable => Some((header::RETRY_AFTER, "2")),
            _ => None,
        };
        let mut response = (self.cause.status(), axum::Json(self)).into_response();
        for (name, value) in advice.into_iter().chain([(header::CONTENT_TYPE, "application/problem+json")]) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }
}
