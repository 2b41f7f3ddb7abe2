//! The routes for profiles, their token usage, and the access tokens that reach them.

use std::collections::BTreeSet;

use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use sedulo::DailyUsage;
use serde::{Deserialize, Serialize};

use crate::server::api::{Api, Created, NoContent, Nothing, Output};
use crate::server::call::Call;
use crate::server::idempotency::ShownOnce;
use crate::server::openapi::Responses;
use crate::server::paging::{Paged, Paging};
use crate::server::problem::Answer;
use crate::server::tokens::{IssuedToken, Token};

pub fn add(api: &mut Api) {
    api.add("GET /v1/profiles", "list_profiles: List the profiles that the token reaches", profiles);
    api.add(
        "GET /v1/profiles/{profile}/usage",
        "get_usage: Get the model tokens used, by day and purpose",
        usage,
    );
    api.add("GET /v1/tokens", "list_tokens: List the profiles' access tokens (owner only)", tokens);
    api.add("POST /v1/tokens", "create_token: Create an access token for one profile (owner only)", issue);
    api.add(
        "DELETE /v1/tokens/{token}",
        "revoke_token: Revoke an access token by its id (owner only)",
        revoke,
    );
}

#[derive(Serialize, JsonSchema)]
struct Profile {
    name: String,
}

/// Returns the names of the profiles that the caller may reach. For the owner, that includes a profile that has a
/// token but has not been used yet.
pub async fn reachable(call: &Call) -> Answer<BTreeSet<String>> {
    if let Some(own) = call.caller.own_profile() {
        return Ok([own.to_owned()].into());
    }
    let with_tokens = call.app.tokens.list().await?.into_iter().map(|token| token.profile);
    Ok(with_tokens.chain(call.app.runtime.profiles().await?).collect())
}

async fn profiles(call: Call, paging: Paging) -> Paged<Profile> {
    paging.by_offset(reachable(&call).await?.into_iter().map(|name| Profile { name }).collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Period {
    /// How many days to report, including today. The default is 30.
    days: Option<std::num::NonZeroU8>,
}

#[derive(Serialize, JsonSchema)]
struct UsageReport {
    /// The usage for each day and purpose, oldest first.
    days: Vec<DailyUsage>,
}

async fn usage(call: Call, Period { days }: Period) -> Answer<Json<UsageReport>> {
    Ok(Json(UsageReport { days: call.profile()?.usage(days.map_or(30, |days| days.get().into())).await? }))
}

async fn tokens(call: Call, paging: Paging) -> Paged<Token> {
    paging.by_offset(call.app.tokens.list().await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewToken {
    profile: String,
    /// A note that says what the token is for.
    #[serde(default)]
    label: String,
}

async fn issue(call: Call, NewToken { profile, label }: NewToken) -> Answer<IssuedToken> {
    Ok(call.app.tokens.issue(&call.profile_named(&profile)?, label).await?)
}

impl IntoResponse for IssuedToken {
    fn into_response(self) -> Response {
        (Extension(ShownOnce), Created(self)).into_response()
    }
}

impl Output for IssuedToken {
    fn describe(responses: &mut Responses<'_>) {
        Created::<Self>::describe(responses);
    }
}

async fn revoke(call: Call, _: Nothing) -> Answer<NoContent> {
    Ok(call.app.tokens.revoke(call.text("token")).await.map(|()| NoContent)?)
}
