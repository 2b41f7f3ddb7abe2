//! The curator, and the changes that wait for approval.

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
        "list_proposals: The changes that wait for approval",
        proposals,
    );
    api.add("GET /v1/profiles/{profile}/proposals/{proposal}", "get_proposal: One proposal", proposal);
    api.add(
        "POST /v1/profiles/{profile}/proposals/{proposal}/approve",
        "approve_proposal: Make it a change",
        approve,
    );
    api.add("POST /v1/profiles/{profile}/proposals/{proposal}/reject", "reject_proposal: Drop it", reject);
    api.add(
        "GET /v1/profiles/{profile}/curator",
        "get_curator: Its switches, timetable, costs and runs",
        status,
    );
    api.add("POST /v1/profiles/{profile}/curator/run", "run_curator: Run it now", run);
    api.add("POST /v1/profiles/{profile}/curator/rollback", "roll_back_curator: Undo a run whole", rollback);
    api.add(
        "POST /v1/profiles/{profile}/curator/pause",
        "pause_curator: Hold back scheduled runs and sweeps",
        pause,
    );
    api.add("POST /v1/profiles/{profile}/curator/resume", "resume_curator: Let them run again", resume);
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
struct Order {
    /// Report what it would do, and write nothing.
    #[serde(default)]
    dry_run: bool,
    /// Also merge near-duplicate skills.
    #[serde(default)]
    consolidate: bool,
}

async fn run(call: Call, order: Order) -> Answer<Json<CuratorRun>> {
    let curator = call.profile()?.curator();
    let curator = if order.dry_run { curator.dry_run() } else { curator };
    Ok(Json(if order.consolidate { curator.consolidating() } else { curator }.run().await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rollback {
    /// The run's id: unless set, the latest that still stands.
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
