//! ReviewAgent: one attempt at one review. It reads a finished conversation, and saves what is worth learning.
//!
//! It can reach neither the session's journal nor the supervisor, so it cannot change the conversation or start another
//! review.

mod permissions;
mod run;
pub(super) mod supervisor;

use std::path::PathBuf;
use std::sync::Arc;

use actix::{Actor, Context, Handler, ResponseActFuture, WrapFuture};
use tracing::Instrument;

use crate::actors::shared::background::TaskLimits;
use crate::actors::shared::history::EphemeralHistory;
use crate::actors::shared::messages::{Assignment, ReadLessons, ReviewContext, RunReview, Snapshot};
use crate::actors::shared::stored_conversation;
use crate::actors::shared::tool_loop::ToolLoop;
use crate::base::error::{Error, Result};
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::base::text;
use crate::config::Settings;
use crate::journal::{Record, TurnEnd};
use crate::learning::changes::{ChangeActor, Source};
use crate::learning::reviews::digest;
use crate::library::Writer;
use crate::library::changes::MAX_PROPOSALS;
use crate::model::{Conversation, Endpoint};
use crate::prompts::{self, ReviewBrief};
use crate::storage::folder::read_file;
use crate::storage::{MemoryScope, StoredSession};
use crate::tools::{Toolbox, built_in};
use crate::transcript::{Message, Prefix, Purpose, TurnEnding};
use crate::workspace::{Workspace, blocking};
use permissions::ReviewPermissions;

const MAX_PROMPT_BYTES: u64 = 256 << 10;
/// How many of the profile's latest changes are searched for undone ones, which the review is told not to repeat.
const RECENT_CHANGES: usize = 20;
const MAX_DIGEST_BYTES: usize = 32 << 10;

pub(super) struct ReviewAgent;

impl Actor for ReviewAgent {
    type Context = Context<Self>;
}

impl Handler<RunReview> for ReviewAgent {
    type Result = ResponseActFuture<Self, Result<()>>;

    /// The review runs in the actor's own context, so it ends when the actor is dropped.
    fn handle(&mut self, RunReview { assignment, limits }: RunReview, _: &mut Context<Self>) -> Self::Result {
        let span = tracing::info_span!(parent: None, "review", session = %assignment.session);
        Box::pin(assignment.review(limits).instrument(span).into_actor(self))
    }
}

impl Assignment {
    /// Returns the profile's settings, with the session's own model if this runtime has worked with it.
    fn session_settings(&self) -> Arc<Settings> {
        self.services.sessions.entry(&self.profile, self.session.clone(), &self.profile.worker).settings()
    }

    /// Runs the review's turn. The model saves what it learns through its tools.
    async fn review(self, TaskLimits { deadline, cancel }: TaskLimits) -> Result<()> {
        if self.profile.settings.learning.approval
            && self.services.storage.proposals(&self.profile.name).await?.len() >= MAX_PROPOSALS
        {
            return Err(Error::Conflict(format!(
                "{MAX_PROPOSALS} proposals wait; decide some with `sedulo proposals`"
            )));
        }
        let (services, settings) = (&self.services, &self.session_settings());
        let endpoint = services.models.endpoint(settings, Purpose::Review, None)?;
        endpoint.learn_window().await;
        let permissions = ReviewPermissions::new(self.profile.clone(), services.home.clone()).await?;
        let Snapshot { mut conversation, review_context, .. } =
            self.conversation_to_review(&endpoint, &permissions).await?;
        let instructions =
            self.instructions(&review_context.scope, &permissions, &review_context.tools).await?;
        conversation.push(&Message::from_runtime(instructions));

        let source = Source {
            actor: ChangeActor::Review,
            session: Some(self.session.clone()),
            turns: Some(self.due_review.turns()),
            batch: Some(self.due_review.batch(&self.session)),
        };
        let (root, home) = (review_context.workspace.clone(), services.home.clone());
        let extra_roots = settings.review.extra_roots.clone();
        let workspace = blocking(move || Workspace::reopen(&root, home, &extra_roots)).await;
        let writer = Writer { cancel, ..Writer::new(source, review_context.scope.thread.clone()) };
        let mut context = services.context(
            &self.profile,
            self.session.clone(),
            workspace,
            writer,
            endpoint.max_output_bytes(),
        );
        context.host.metadata = review_context.metadata.clone();
        if let Some(commands) = permissions.commands(&review_context.workspace) {
            context.commands = commands;
        }
        let unrecorded = permissions.unrecorded(&review_context.tools);
        let tool_loop = ToolLoop {
            tools: &permissions.guarded(&review_context.tools)?,
            context: &context,
            purpose: Purpose::Review,
            effort: None,
            max_iterations: settings.review.max_iterations.get(),
            observer: &|progress| deadline.observe(&progress),
            on_call: &|call| {
                self.report
                    .lock()
                    .unrecorded
                    .extend(unrecorded.iter().find(|name| **name == call.name).cloned())
            },
        };
        let ending = tool_loop.run(&EphemeralHistory::new(conversation, &self.report, u64::MAX)).await?;
        let trace = std::mem::take(&mut *context.writer.trace.lock());
        self.report.lock().proposed.extend(trace.proposed);
        let rejected = |why| Err(ModelError::new(ModelErrorKind::Rejected, why).into());
        match ending {
            // Some models give an empty answer when they have nothing to save, so that is not a failure.
            TurnEnd::Failed(error) if error.kind != ModelErrorKind::EmptyAnswer => Err(error.into()),
            TurnEnd::Ended(TurnEnding::CutOff) => {
                rejected("its answer was cut off; raise `max_output_tokens` for the review's model")
            }
            TurnEnd::Ended(TurnEnding::InvalidCalls) => {
                rejected("its calls could not be run; set a stronger model in `auxiliary.background_review`")
            }
            _ => trace.storage_error.map_or(Ok(()), Err),
        }
    }

    /// Returns the conversation that the review reads.
    ///
    /// On the session's own model this is the session's conversation, byte for byte. It is a digest of the journal
    /// instead if the review has another model, if compaction has removed any of the turns to review, or if the session
    /// began with a history from `add_history`.
    async fn conversation_to_review(
        &self,
        endpoint: &Arc<Endpoint>,
        permissions: &ReviewPermissions,
    ) -> Result<Snapshot> {
        let services = &self.services;
        let (first_turn, last_turn) = self.due_review.turns();
        let main = services.models.endpoint(&self.session_settings(), Purpose::Main, None);
        let reads_whole = !self.digest_only && main.is_ok_and(|main| Arc::ptr_eq(&main, endpoint));
        if let Some(snapshot) = self
            .snapshot
            .as_ref()
            .filter(|snapshot| reads_whole && snapshot.turn == last_turn && snapshot.compacted < first_turn)
        {
            return Ok(snapshot.clone());
        }
        let StoredSession { header, records, .. } =
            services.storage.read(&self.profile.name, &self.session).await?;
        let tools = self.profile.tools_for(&header, &Default::default()).await?;
        let mut turn = 0;
        let end = records.iter().position(|record| {
            turn += u32::from(matches!(record, Record::TurnStarted { .. }));
            turn > last_turn
        });
        let records = &records[..end.unwrap_or(records.len())];
        let compacted = Record::last_compaction(records).map_or(0, |last| last.turn);
        let mut conversation;
        if reads_whole && compacted < first_turn && !records.first().is_some_and(Record::is_message) {
            let (messages, view) = Record::history(records);
            conversation =
                stored_conversation::conversation(services, endpoint.clone(), &header, &messages, &view)
                    .await?;
        } else {
            let tools = permissions.guarded(&tools)?.allowed().specs().clone();
            conversation =
                Conversation::new(endpoint.clone(), &Prefix { system: prompts::REVIEW_SYSTEM.into(), tools });
            let max_bytes = (endpoint.max_output_bytes() * 2).min(MAX_DIGEST_BYTES);
            conversation.push(&Message::from_runtime(digest::render(
                records,
                (first_turn, last_turn),
                max_bytes,
            )));
        }
        let review_context = ReviewContext {
            tools,
            workspace: header.workspace.into(),
            scope: header.scope,
            metadata: header.metadata,
        };
        Ok(Snapshot { turn: last_turn, compacted, conversation, review_context: Arc::new(review_context) })
    }

    /// Writes the message that tells the model what to review and what it may save.
    async fn instructions(
        &self,
        scope: &MemoryScope,
        permissions: &ReviewPermissions,
        tools: &Toolbox,
    ) -> Result<String> {
        let settings = &self.profile.settings.review;
        let path = settings.prompt_path(self.focus).cloned();
        let custom = blocking(move || path.map(read_prompt).transpose()).await.unwrap_or_else(|warning| {
            self.report.lock().warning = Some(warning);
            None
        });
        let mut known = self.services.tools.toolsets();
        known.extend(self.profile.mcp.toolsets());
        // The host may have left a built-in toolset out, which is no mistake in the settings.
        let is_known = |name: &str| known.contains(&name) || built_in().iter().any(|it| it.toolset() == name);
        if let Some(unknown) = settings.allowed_toolsets.iter().find(|name| !is_known(name)) {
            let known = known.join(", ");
            let warning =
                format!("`review.allowed_toolsets` names `{unknown}`, and the toolsets are: {known}");
            self.report.lock().warning = Some(warning);
        }
        if let Some(toolset) = permissions.withheld(tools).first() {
            self.report.lock().warning = Some(format!(
                "the review could not use the toolset `{toolset}`, because what it does cannot wait for \
                 `learning.approval`; take it out of `review.allowed_toolsets`"
            ));
        }
        let mut undone = self.services.storage.changes(&self.profile.name, None, RECENT_CHANGES).await?;
        // Changes to a thread's memory are left out, because their summaries may quote what only that thread may see.
        undone.retain(|change| {
            change.undone
                && change.session.is_some()
                && !change.paths.iter().any(|path| path.contains("/threads/"))
        });
        let lessons = self.profile.ask(ReadLessons).await?;
        let memory = self.profile.read_memory(scope.thread.clone()).await?;
        Ok(self.services.secrets.redact(prompts::review(&ReviewBrief {
            focus: self.focus,
            custom: custom.as_deref(),
            turns: self.due_review.turns(),
            toolsets: &permissions.toolsets(tools),
            memory: &memory.entries,
            undone: &undone,
            lessons: &lessons,
            memory_instruction: scope.instruction.as_deref(),
        })))
    }
}

/// Reads the user's own review prompt. The error is a warning for the user.
fn read_prompt(path: PathBuf) -> Result<String, String> {
    let text = read_file(&path, MAX_PROMPT_BYTES).map_err(|cause| cause.to_string());
    let text = text.and_then(|bytes| text::decode(&bytes));
    text.and_then(|text| if text.trim().is_empty() { Err("it is empty".to_owned()) } else { Ok(text) })
        .map_err(|cause| {
            format!(
                "cannot use the review prompt {}: {cause}. The built-in prompt is used instead",
                path.display()
            )
        })
}
