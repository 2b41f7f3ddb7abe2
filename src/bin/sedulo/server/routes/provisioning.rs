//! The routes with which the owner gives a profile its skills, and erases it.

use axum::Json;
use schemars::JsonSchema;
use sedulo::Installation;
use serde::Deserialize;

use crate::server::api::{Api, NoContent, Nothing};
use crate::server::call::Call;
use crate::server::problem::Answer;

pub fn add(api: &mut Api) {
    api.add(
        "POST /v1/profiles/{profile}/skills",
        "install_skills: Install skills for this profile alone (owner only)",
        install,
    );
    api.add(
        "DELETE /v1/profiles/{profile}",
        "erase_profile: Erase all that is stored about a profile, and revoke its tokens (owner only)",
        erase,
    );
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Source {
    /// A folder on the server or a git URL, which holds one skill or several.
    source: String,
    /// The name of the one skill to install. Without it, all are installed.
    skill: Option<String>,
}

/// Only the owner may install, because the source can be any folder that the server can read.
async fn install(call: Call, Source { source, skill }: Source) -> Answer<Json<Installation>> {
    call.caller.must_be_owner()?;
    Ok(Json(call.profile()?.skills().install_for_profile(&source, skill.as_deref()).await?))
}

async fn erase(call: Call, _: Nothing) -> Answer<NoContent> {
    call.caller.must_be_owner()?;
    let profile = call.profile()?;
    // A task of its own finishes the erasure even if the client disconnects.
    tokio::spawn(async move { profile.erase().await }).await.unwrap_or(Err(sedulo::Error::ShutDown))?;
    Ok(NoContent)
}
