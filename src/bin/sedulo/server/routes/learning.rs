//! The routes for memory, skills, reviews and the list of changes.

use axum::Json;
use schemars::JsonSchema;
use sedulo::{
    ChangeDetail, ChangeId, ChangeInfo, Drift, MemoryEntry, MemoryFill, MemoryTarget, Note, Review, Skill,
    SkillOrigin, Trial, TrialReport,
};
use serde::{Deserialize, Serialize};

use super::sessions::in_thread;
use crate::common::output::word;
use crate::server::api::{Api, Nothing};
use crate::server::call::Call;
use crate::server::paging::{Paged, Paging};
use crate::server::problem::{Answer, Problem};

pub fn add(api: &mut Api) {
    api.add("GET /v1/profiles/{profile}/memory", "list_memory: List the memory entries", memory);
    api.add("GET /v1/profiles/{profile}/memory/fill", "get_memory_fill: Get how full each memory is", fill);
    api.add("POST /v1/profiles/{profile}/memory", "add_memory: Add a memory entry", remember);
    api.add(
        "POST /v1/profiles/{profile}/memory/remove",
        "remove_memory: Move the entry that contains the text to the dated notes",
        forget,
    );
    api.add(
        "POST /v1/profiles/{profile}/memory/replace",
        "replace_memory: Replace the entry that contains a text, and keep the old one in the dated notes",
        replace,
    );
    api.add("GET /v1/profiles/{profile}/notes", "list_notes: List the dated notes, newest first", notes);
    api.add("GET /v1/profiles/{profile}/skills", "list_skills: List the skills by name", skills);
    api.add(
        "GET /v1/profiles/{profile}/skills/{skill}",
        "get_skill: Get a skill and one of its files",
        skill,
    );
    api.add(
        "GET /v1/profiles/{profile}/skills/{skill}/drift",
        "get_drift: Get how a fork differs from its original",
        drift,
    );
    api.add(
        "POST /v1/profiles/{profile}/skills/{skill}/pin",
        "pin_skill: Protect a skill from being archived",
        async |call: Call, _: Nothing| changed(call.profile()?.skills().pin(call.text("skill")).await),
    );
    api.add(
        "POST /v1/profiles/{profile}/skills/{skill}/unpin",
        "unpin_skill: Allow a pinned skill to be archived again",
        async |call: Call, _: Nothing| changed(call.profile()?.skills().unpin(call.text("skill")).await),
    );
    api.add(
        "POST /v1/profiles/{profile}/skills/{skill}/archive",
        "archive_skill: Archive a skill",
        async |call: Call, _: Nothing| changed(call.profile()?.skills().archive(call.text("skill")).await),
    );
    api.add(
        "POST /v1/profiles/{profile}/skills/{skill}/restore",
        "restore_skill: Make an archived skill available again",
        async |call: Call, _: Nothing| changed(call.profile()?.skills().restore(call.text("skill")).await),
    );
    api.add(
        "POST /v1/profiles/{profile}/skills/{skill}/trial",
        "try_skill: Measure on a skill's stored cases whether it helps (owner only; disconnecting stops it)",
        try_skill,
    );
    api.add(
        "GET /v1/profiles/{profile}/changes",
        "list_changes: List the changes to memory and skills, newest first",
        changes,
    );
    api.add("GET /v1/profiles/{profile}/changes/{change}", "get_change: Get a change with its diffs", change);
    api.add(
        "POST /v1/profiles/{profile}/changes/{change}/undo",
        "undo_change: Undo a change, or one of its steps",
        undo,
    );
    api.add(
        "POST /v1/profiles/{profile}/sessions/{session}/review",
        "review_session: Learn now from a session's unreviewed turns",
        review,
    );
}

/// What a request did to the profile's files.
#[derive(Serialize, JsonSchema)]
pub struct Changed {
    /// The id of the change, which can be undone. It is null if there was nothing to do.
    change: Option<ChangeId>,
}

pub fn changed(change: sedulo::Result<Option<ChangeId>>) -> Answer<Json<Changed>> {
    Ok(Json(Changed { change: change? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MemoryQuery {
    /// Also list the entries that only this thread sees.
    thread: Option<String>,
    /// Also list the project memory of this workspace, which is named as when a session is opened.
    workspace: Option<String>,
    limit: Option<std::num::NonZeroUsize>,
    after: Option<String>,
}

async fn memory(
    call: Call,
    MemoryQuery { thread, workspace, limit, after }: MemoryQuery,
) -> Paged<MemoryEntry> {
    Paging { limit, after }.by_offset(memory_in(&call, None, thread, workspace).await?.list().await?)
}

/// Returns the profile's memory as a session in this thread and workspace has it.
async fn memory_in(
    call: &Call,
    target: Option<MemoryTarget>,
    thread: Option<String>,
    workspace: Option<String>,
) -> Answer<sedulo::Memory> {
    let profile = in_thread(call, thread)?;
    if workspace.is_some() {
        Ok(profile.memory().in_workspace(call.app.roots.resolve(&call.caller, &profile, workspace).await?))
    } else if target == Some(MemoryTarget::Project) {
        Err(Problem::invalid("project memory belongs to a workspace; give `workspace`"))
    } else {
        Ok(profile.memory())
    }
}

#[derive(Serialize, JsonSchema)]
struct Fill {
    memories: Vec<MemoryFill>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FillQuery {
    /// Also measure the project memory of this workspace.
    workspace: Option<String>,
}

async fn fill(call: Call, FillQuery { workspace }: FillQuery) -> Answer<Json<Fill>> {
    Ok(Json(Fill { memories: memory_in(&call, None, None, workspace).await?.fill().await? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Entry {
    target: MemoryTarget,
    text: String,
    thread: Option<String>,
    /// The workspace whose project is meant. The target `project` needs it.
    workspace: Option<String>,
}

async fn remember(call: Call, Entry { target, text, thread, workspace }: Entry) -> Answer<Json<Changed>> {
    changed(memory_in(&call, Some(target), thread, workspace).await?.add(target, text).await)
}

async fn forget(call: Call, Entry { target, text, thread, workspace }: Entry) -> Answer<Json<Changed>> {
    changed(memory_in(&call, Some(target), thread, workspace).await?.remove(target, text).await)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Replacement {
    target: MemoryTarget,
    /// The entry to replace, or a part of it that no other entry contains.
    old: String,
    text: String,
    thread: Option<String>,
    /// The workspace whose project is meant. The target `project` needs it.
    workspace: Option<String>,
}

async fn replace(
    call: Call,
    Replacement { target, old, text, thread, workspace }: Replacement,
) -> Answer<Json<Changed>> {
    changed(memory_in(&call, Some(target), thread, workspace).await?.replace(target, old, text).await)
}

async fn notes(call: Call, paging: Paging) -> Paged<Note> {
    let count = paging.offset()? + paging.fetched();
    paging.by_offset(call.profile()?.memory().notes(count).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SkillQuery {
    /// Also list the archived skills, at the end.
    #[serde(default)]
    all: bool,
    limit: Option<std::num::NonZeroUsize>,
    after: Option<String>,
}

async fn skills(call: Call, SkillQuery { all, limit, after }: SkillQuery) -> Paged<Skill> {
    let skills = call.profile()?.skills();
    let archived = if all { skills.archived().await? } else { Vec::new() };
    Paging { limit, after }.by_offset(skills.list().await?.into_iter().chain(archived).collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FileQuery {
    /// The path of a file within the skill. The default is `SKILL.md`.
    file: Option<String>,
    /// Read the quarantined or archived skill of this name, and not the one that sessions are offered.
    #[serde(default)]
    withheld: bool,
}

#[derive(Serialize, JsonSchema)]
struct SkillText {
    #[serde(flatten)]
    skill: Skill,
    text: String,
}

async fn skill(call: Call, FileQuery { file, withheld }: FileQuery) -> Answer<Json<SkillText>> {
    let (skills, name) = (call.profile()?.skills(), call.text("skill"));
    let (skill, text) = match withheld {
        true => skills.read_withheld(name, file.as_deref()).await?,
        false => skills.read(name, file.as_deref()).await?,
    };
    Ok(Json(SkillText { skill, text }))
}

async fn drift(call: Call, _: Nothing) -> Answer<Json<Drift>> {
    let no_fork = || {
        sedulo::Error::NotFound(format!(
            "the skill's origin is not `{}`, so it has no drift",
            word(&SkillOrigin::Fork)
        ))
    };
    Ok(Json(call.profile()?.skills().drift(call.text("skill")).await?.ok_or_else(no_fork)?))
}

/// The limits of a trial. A limit that is left out comes from the settings `trials.*`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TrialBudget {
    max_turns: Option<u32>,
    max_pairs: Option<u32>,
    max_tokens: Option<u64>,
}

async fn try_skill(call: Call, budget: TrialBudget) -> Answer<Json<TrialReport>> {
    call.caller.must_be_owner()?;
    let trial = call.profile()?.skills().trial(call.text("skill"));
    let trial = budget.max_turns.into_iter().fold(trial, Trial::max_turns);
    let trial = budget.max_pairs.into_iter().fold(trial, Trial::max_pairs);
    Ok(Json(budget.max_tokens.into_iter().fold(trial, Trial::max_tokens).run().await?))
}

async fn changes(call: Call, paging: Paging) -> Paged<ChangeInfo> {
    let before = paging.after.as_deref().map(str::parse).transpose()?;
    paging.by_key(call.profile()?.changes().list(before, paging.fetched()).await?, |change| {
        change.id.to_string()
    })
}

async fn change(call: Call, _: Nothing) -> Answer<Json<ChangeDetail>> {
    Ok(Json(call.profile()?.changes().show(call.parse("change")?).await?))
}

async fn undo(call: Call, _: Nothing) -> Answer<Json<Changed>> {
    changed(call.profile()?.changes().undo(call.parse("change")?).await.map(Some))
}

#[derive(Serialize, JsonSchema)]
struct Reviewed {
    /// The review, or null if the session had no unreviewed turn.
    review: Option<Review>,
}

async fn review(call: Call, _: Nothing) -> Answer<Json<Reviewed>> {
    Ok(Json(Reviewed { review: call.profile()?.review(call.session_id()).await? }))
}
