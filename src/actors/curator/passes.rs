//! The Curator's passes that ask a model one question, and the context that every pass runs in. No pass writes a file.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::actors::shared::background::{self, TaskError, TaskLimits, TaskReport};
use crate::actors::shared::messages::ReadTidyFiles;
use crate::actors::shared::profile_state::ProfileState;
use crate::actors::shared::services::Services;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::base::text::one_line;
use crate::journal::Record;
use crate::learning::changes::Citation;
use crate::learning::reviews::digest;
use crate::learning::skills::MergeConflict;
use crate::learning::strip;
use crate::library::curator::{CurationStep, Rewrite, TidyFiles, TidyScope};
use crate::model::{Call, Conversation, Endpoint};
use crate::prompts::curator::{Cited, Shown};
use crate::prompts::{curator as prompts, object_in};
use crate::storage::Listing;
use crate::transcript::{Message, Prefix, Purpose};

/// How many of the latest sessions are read for suggestions about the instructions.
const RECENT_SESSIONS: usize = 8;

/// Has the model resolve a conflict between a fork and its original. Returns the merged text of the file.
pub(crate) async fn merge_with_model(
    pass: Pass,
    limits: TaskLimits,
    conflict: MergeConflict,
) -> Result<String> {
    let merged = prompts::file(&ask(&pass, &limits, prompts::merge(&conflict.path, &conflict.marked)).await?);
    conflict.admits(&merged).map(|()| merged).map_err(Error::InvalidInput)
}

/// Has the model tidy the files in `scope`. Returns `None` if they are empty or it changes nothing.
pub(crate) async fn tidy(pass: Pass, limits: TaskLimits, scope: TidyScope) -> Result<Option<CurationStep>> {
    let files = read_files(&pass, scope).await?;
    if files.0.values().all(|file| file.text.trim().is_empty()) {
        return Ok(None);
    }
    let answer = ask(&pass, &limits, prompts::tidy(&for_prompt(&files))).await?;
    Ok(read_rewrite(&files, &answer)?.map(|(rewrite, _)| CurationStep::Tidying(rewrite)))
}

/// Has the model suggest changes to the instructions, from the sessions since the last run. A suggestion that cites
/// none of their turns is dropped.
pub(crate) async fn instructions(pass: Pass, limits: TaskLimits) -> Result<Option<CurationStep>> {
    let (storage, profile) = (&pass.services.storage, &pass.profile.name);
    let since = storage.timetable(profile).await?.curated;
    let max_bytes = pass.endpoint()?.max_output_bytes();
    let mut sessions = Vec::new();
    let mut digests = String::new();
    for session in storage.list(profile, Listing::Page { before: None, limit: RECENT_SESSIONS }).await? {
        if session.turns == 0 || Some(session.updated) < since {
            continue;
        }
        let stored = storage.read(profile, &session.id).await?;
        // The instructions apply to every thread, so what was said within one thread must not shape them.
        if stored.header.scope.thread.is_none() {
            let records: &[Record] = &stored.records;
            digests += &format!(
                "Session {}\n{}\n",
                session.id,
                digest::render(records, (1, session.turns), max_bytes / 4)
            );
            sessions.push(session);
        }
    }
    if sessions.is_empty() {
        return Ok(None);
    }
    let files = read_files(&pass, TidyScope::Instructions).await?;
    let answer = ask(&pass, &limits, prompts::instructions(&for_prompt(&files), &digests)).await?;
    let Some((mut rewrite, cited)) = read_rewrite(&files, &answer)? else { return Ok(None) };
    let is_real = |cited: &Cited| {
        sessions
            .iter()
            .any(|session| session.id == cited.session && (1..=session.turns).contains(&cited.turn))
    };
    let cited = cited.into_iter().filter(is_real).take(20);
    rewrite.citations =
        cited.map(|Cited { session, turn }| Citation { session, turns: (turn, turn) }).collect();
    if rewrite.citations.is_empty() {
        return Err(Error::InvalidInput("the suggestion cites no real turn, and is dropped".to_owned()));
    }
    Ok(Some(CurationStep::Instructions(rewrite)))
}

async fn read_files(pass: &Pass, scope: TidyScope) -> Result<TidyFiles> {
    pass.profile
        .ask(ReadTidyFiles { scope, now: pass.now, max_bytes: pass.endpoint()?.max_output_bytes() })
        .await
}

/// Lists the files in the form that the prompts take.
fn for_prompt(files: &TidyFiles) -> Vec<Shown<'_>> {
    files.0.iter().map(|(name, file)| (name.as_str(), file.text.as_str(), file.limit)).collect()
}

/// Reads the model's answer as a rewrite of the files, with the turns that it cites. Returns `None` if it changes
/// nothing.
fn read_rewrite(files: &TidyFiles, answer: &str) -> Result<Option<(Rewrite, Vec<Cited>)>> {
    let unusable = |why: &str| Error::InvalidInput(format!("the model's answer was not used: {why}"));
    let revision: prompts::Revision =
        object_in(answer).ok_or_else(|| unusable("it is not the JSON object that was asked for"))?;
    let reason = one_line(&strip(&revision.reason), 300);
    Ok(files
        .revise(revision.files, reason)
        .map_err(|why| unusable(&why))?
        .map(|rewrite| (rewrite, revision.turns)))
}

/// Asks the Curator's model one question, and counts its tokens.
async fn ask(pass: &Pass, limits: &TaskLimits, question: String) -> Result<String> {
    if pass.services.secrets.appear_in(&question) {
        return Err(Error::InvalidInput(
            "a file holds a secret, which must not go to a model; remove it".to_owned(),
        ));
    }
    let mut conversation =
        Conversation::new(pass.endpoint()?, &Prefix { system: prompts::SYSTEM.into(), ..Prefix::default() });
    conversation.push(&Message::from_runtime(question));
    let session = Pass::session();
    let call = Call {
        observer: &|progress| limits.deadline.observe(&progress),
        ..Call::quiet(Purpose::Curator, &pass.profile.name, &session)
    };
    let reply = conversation.ask(call).await?;
    pass.report.lock().usage += reply.usage;
    if reply.cut_off {
        return Err(Error::InvalidInput(
            "the answer was cut off; raise `auxiliary.curator.max_output_tokens`".to_owned(),
        ));
    }
    Ok(reply.text)
}

/// The context that all passes of one run share.
#[derive(Clone)]
pub(crate) struct Pass {
    pub(crate) services: Arc<Services>,
    pub(crate) profile: Arc<ProfileState>,
    /// The time that the run takes as the present. A caller may have set it.
    pub(crate) now: Timestamp,
    pub(crate) report: Arc<Mutex<TaskReport>>,
    /// How many tokens the whole run may use.
    pub(crate) allowance: u64,
}

impl Pass {
    /// Returns the session id that the Curator's model calls carry, since they belong to no real session.
    pub(crate) fn session() -> SessionId {
        "curator".into()
    }

    /// Returns the Curator's model, or an error once the run has used its allowance.
    pub(crate) fn endpoint(&self) -> Result<Arc<Endpoint>> {
        if self.report.lock().usage.total() >= self.allowance {
            return Err(Error::Busy("today's `learning.daily_token_budget` is spent".to_owned()));
        }
        self.services.models.endpoint(&self.profile.settings, Purpose::Curator, None)
    }

    /// Runs a pass on the background thread, within `curator.timeout`.
    ///
    /// The inner error says why the pass failed, and the run goes on. The outer error means that the runtime is
    /// shutting down.
    pub(super) async fn watched<T: Send + 'static, F: Future<Output = Result<T>> + 'static>(
        &self,
        work: impl FnOnce(Self, TaskLimits) -> F + Send + 'static,
    ) -> Result<Result<T, String>> {
        let pass = self.clone();
        let limit = self.profile.settings.curator.timeout.0;
        let watching = background::watch(&self.services, &self.profile, limit, |limits| work(pass, limits));
        Ok(match watching.await {
            Ok(outcome) => Ok(outcome),
            Err(TaskError::Cancelled) => return Err(Error::ShutDown),
            Err(TaskError::Failed(error)) => Err(error.to_string()),
            Err(TaskError::Panicked(cause)) => Err(format!("it panicked: {cause}")),
            Err(TaskError::TimedOut) => {
                Err(format!("it did not end within {limit:?}; raise `curator.timeout`"))
            }
        })
    }
}
