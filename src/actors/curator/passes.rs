//! The curator's passes that are one question to a model. None of them writes.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::actors::shared::background::{self, TaskError, TaskLimits, TaskReport};
use crate::actors::shared::messages::ReadTidyFiles;
use crate::actors::shared::profile_state::ProfileState;
use crate::actors::shared::services::Services;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::base::secrets::REDACTED;
use crate::base::text::one_line;
use crate::journal::Record;
use crate::learning::changes::Citation;
use crate::learning::reviews::digest;
use crate::learning::skills::MergeConflict;
use crate::library::curator::{CurationStep, Rewrite, TidyFiles, TidyScope};
use crate::model::{Call, Conversation, Endpoint};
use crate::prompts::curator::{Cited, Shown};
use crate::prompts::{curator as prompts, object_in};
use crate::storage::Listing;
use crate::transcript::{Message, Prefix, Purpose};

const RECENT_SESSIONS: usize = 8;

pub(crate) async fn merge_with_model(
    pass: Pass,
    limits: TaskLimits,
    conflict: MergeConflict,
) -> Result<String> {
    let merged = prompts::file(&ask(&pass, &limits, prompts::merge(&conflict.path, &conflict.marked)).await?);
    conflict.admits(&merged).map(|()| merged).map_err(Error::InvalidInput)
}

pub(crate) async fn tidy(pass: Pass, limits: TaskLimits, scope: TidyScope) -> Result<Option<CurationStep>> {
    let files = read_files(&pass, scope).await?;
    if files.0.values().all(|file| file.text.trim().is_empty()) {
        return Ok(None);
    }
    let answer = ask(&pass, &limits, prompts::tidy(&shown(&files))).await?;
    Ok(revise(&files, &answer)?.map(|(rewrite, _)| CurationStep::Tidying(rewrite)))
}

/// Reads the sessions since the last run. A suggestion that cites none of their turns is dropped.
pub(crate) async fn instructions(pass: Pass, limits: TaskLimits) -> Result<Option<CurationStep>> {
    let (storage, profile) = (&pass.services.storage, &pass.profile.name);
    let (since, room) = (storage.timetable(profile).await?.curated, pass.endpoint()?.room_for_output());
    let (mut sessions, mut digests) = (Vec::new(), String::new());
    for session in storage.list(profile, Listing::Page { before: None, limit: RECENT_SESSIONS }).await? {
        if session.turns == 0 || Some(session.updated) < since {
            continue;
        }
        let stored = storage.read(profile, &session.id).await?;
        // Instructions hold for every thread, so what was said in one is no ground for them.
        if stored.header.scope.thread.is_none() {
            let records: &[Record] = &stored.records;
            digests += &format!(
                "Session {}\n{}\n",
                session.id,
                digest::render(records, (1, session.turns), room / 4)
            );
            sessions.push(session);
        }
    }
    if sessions.is_empty() {
        return Ok(None);
    }
    let files = read_files(&pass, TidyScope::Instructions).await?;
    let answer = ask(&pass, &limits, prompts::instructions(&shown(&files), &digests)).await?;
    let Some((mut rewrite, cited)) = revise(&files, &answer)? else { return Ok(None) };
    let is_real = |cited: &Cited| {
        sessions.iter().any(|it| it.id == cited.session && (1..=it.turns).contains(&cited.turn))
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
        .ask(ReadTidyFiles { scope, now: pass.now, max_bytes: pass.endpoint()?.room_for_output() })
        .await
}

fn shown(files: &TidyFiles) -> Vec<Shown<'_>> {
    files.0.iter().map(|(name, file)| (name.as_str(), file.text.as_str(), file.limit)).collect()
}

fn revise(files: &TidyFiles, answer: &str) -> Result<Option<(Rewrite, Vec<Cited>)>> {
    let unfit = |why: &str| Error::InvalidInput(format!("the model's answer was not used: {why}"));
    let revision: prompts::Revision =
        object_in(answer).ok_or_else(|| unfit("it is not the JSON object that was asked for"))?;
    let reason = one_line(&crate::learning::strip(&revision.reason), 300);
    Ok(files
        .revise(revision.files, reason)
        .map_err(|why| unfit(&why))?
        .map(|rewrite| (rewrite, revision.turns)))
}

async fn ask(pass: &Pass, limits: &TaskLimits, question: String) -> Result<String> {
    if pass.services.secrets.appear_in(&question) {
        return Err(Error::InvalidInput(format!(
            "a file holds a model key, which a rewrite would turn into {REDACTED}"
        )));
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

/// All that a pass is given.
#[derive(Clone)]
pub(crate) struct Pass {
    pub(crate) services: Arc<Services>,
    pub(crate) profile: Arc<ProfileState>,
    pub(crate) now: Timestamp,
    pub(crate) report: Arc<Mutex<TaskReport>>,
    /// The tokens that the whole run may cost.
    pub(crate) allowance: u64,
}

impl Pass {
    /// What a host's model is told in place of a session.
    pub(crate) fn session() -> SessionId {
        "curator".into()
    }

    pub(crate) fn endpoint(&self) -> Result<Arc<Endpoint>> {
        if self.report.lock().usage.total() >= self.allowance {
            return Err(Error::Busy("today's `learning.daily_token_budget` is spent".to_owned()));
        }
        self.services.models.endpoint(&self.profile.settings, Purpose::Curator, None)
    }

    /// The inner error is why the pass came to nothing, which does not stop the run.
    pub(super) async fn watched<T: Send + 'static, F: Future<Output = Result<T>> + 'static>(
        &self,
        work: impl FnOnce(Self, TaskLimits) -> F + Send + 'static,
    ) -> Result<Result<T, String>> {
        let (pass, limit) = (self.clone(), self.profile.settings.curator.timeout.0);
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
