//! The routes for the curator, and for proposals, which are changes that wait for approval.

use axum::Json;
use schemars::JsonSchema;
use sedulo::{ChangeId, CuratorRun, CuratorStatus, Proposal};
use serde::Deserialize;

use super::learning::{Changed, changed};
use crate::server::api::{Api, NoContent, Nothing};
use crate::server::call::Call;
use crate::server::paging::{Paged, Paging};
use crate::server::problem::Answer;

pub fn add(api: &mut Api) {
    api.add(
        "GET /v1/profiles/{profile}/proposals",
        "list_proposals: List the changes that wait for approval",
        proposals,
    );
    api.add("GET /v1/profiles/{profile}/proposals/{proposal}", "get_proposal: Get one proposal", proposal);
    api.add(
        "POST /v1/profiles/{profile}/proposals/{proposal}/approve",
        "approve_proposal: Apply a proposal as a change",
        approve,
    );
    api.add(
        "POST /v1/profiles/{profile}/proposals/{proposal}/reject",
        "reject_proposal: Discard a proposal",
        reject,
    );
    api.add(
        "GET /v1/profiles/{profile}/curator",
        "get_curator: Get the curator's switches, schedule, costs and runs",
        status,
    );
    api.add("POST /v1/profiles/{profile}/curator/run", "run_curator: Run the curator now", run);
    api.add(
        "POST /v1/profiles/{profile}/curator/rollback",
        "roll_back_curator: Undo everything that a run changed",
        rollback,
    );
    api.add(
        "POST /v1/profiles/{profile}/curator/pause",
        "pause_curator: Pause the scheduled runs and sweeps",
        pause,
    );
    api.add(
        "POST /v1/profiles/{profile}/curator/resume",
        "resume_curator: Resume the scheduled runs and sweeps",
        resume,
    );
}

async fn proposals(call: Call, paging: Paging) -> Paged<Proposal> {
    paging.by_offset(call.profile()?.proposals().list().await?)
}

async fn proposal(call: Call, _: Nothing) -> Answer<Json<Proposal>> {
    Ok(Json(call.profile()?.proposals().show(call.parse("proposal")?).await?))
}

async fn approve(call: Call, _: Nothing) -> Answer<Json<Changed>> {
    changed(call.profile()?.proposals().approve(call.parse("proposal")?).await)
}

async fn reject(call: Call, _: Nothing) -> Answer<NoContent> {
    Ok(call.profile()?.proposals().reject(call.parse("proposal")?).await.map(|()| NoContent)?)
}

async fn status(call: Call, _: Nothing) -> Answer<Json<CuratorStatus>> {
    Ok(Json(call.profile()?.curator().status().await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunOptions {
    /// Report what the curator would do, and change nothing.
    #[serde(default)]
    dry_run: bool,
    /// Also merge near-duplicate skills.
    #[serde(default)]
    consolidate: bool,
}

async fn run(call: Call, options: RunOptions) -> Answer<Json<CuratorRun>> {
    let curator = call.profile()?.curator();
    let curator = if options.dry_run { curator.dry_run() } else { curator };
    Ok(Json(if options.consolidate { curator.consolidating() } else { curator }.run().await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rollback {
    /// The id of the run to undo. The default is the latest run that has not been undone.
    run: Option<ChangeId>,
}

async fn rollback(call: Call, Rollback { run }: Rollback) -> Answer<Json<Changed>> {
    changed(call.profile()?.curator().rollback(run).await.map(Some))
}

async fn pause(call: Call, _: Nothing) -> Answer<NoContent> {
    Ok(call.profile()?.curator().pause().await.map(|()| NoContent)?)
}

async fn resume(call: Call, _: Nothing) -> Answer<NoContent> {
    Ok(call.profile()?.curator().resume().await.map(|()| NoContent)?)
}
