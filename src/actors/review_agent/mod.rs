//! ReviewAgent: one attempt at one review. It reads a finished conversation, and saves what is worth learning.
//!
//! It can reach neither the session's journal nor the supervisor, so it cannot change the conversation or start another
//! review.

mod briefing;
mod permissions;
mod room;
mod run;
pub(super) mod supervisor;

use std::sync::Arc;

use actix::{Actor, Context, Handler, ResponseActFuture, WrapFuture};
use tracing::Instrument;

use crate::actors::shared::background::TaskLimits;
use crate::actors::shared::history::EphemeralHistory;
use crate::actors::shared::messages::{Assignment, ReviewContext, RunReview, Snapshot};
use crate::actors::shared::stored_conversation;
use crate::actors::shared::tool_loop::ToolLoop;
use crate::base::error::{Error, Result};
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::config::Settings;
use crate::journal::{Record, TurnEnd};
use crate::learning::changes::{ChangeActor, Source};
use crate::learning::reviews::{Outcomes, ReviewBookmark, digest};
use crate::library::changes::MAX_PROPOSALS;
use crate::library::{ReviewReach, Writer};
use crate::model::{CallSupport, Conversation, Endpoint};
use crate::prompts;
use crate::storage::StoredSession;
use crate::transcript::{Message, Prefix, Purpose, TurnEnding};
use permissions::ReviewPermissions;

const MAX_DIGEST_BYTES: usize = 32 << 10;
/// A review that has read this many records stores a bookmark for the next.
const RECORDS_PER_BOOKMARK: u64 = 128;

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
        let (Snapshot { mut conversation, review_context, .. }, outcomes) =
            self.conversation_to_review(&endpoint, &permissions).await?;
        let source = Source {
            actor: ChangeActor::Review,
            session: Some(self.session.clone()),
            turns: Some(self.due_review.turns()),
            batch: Some(self.due_review.batch(&self.session)),
        };
        let workspace = permissions.workspace(&review_context.workspace, services.home.clone()).await?;
        let reach = Some(Arc::new(ReviewReach::new(self.focus, &outcomes)));
        let writer = Writer { cancel, reach, ..Writer::within(source, &review_context.scope) };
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
        let briefing = self.briefing(&review_context, &permissions, &outcomes, &context).await?;
        conversation.push(&Message::from_runtime(briefing.message));
        let history = EphemeralHistory::new(conversation, &self.report, u64::MAX);
        // A small model would state the lesson in words and save nothing.
        history
            .owes_a_call
            .set(briefing.has_a_lesson && endpoint.call_support() == CallSupport::LocalAndSmall);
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
        let ending = tool_loop.run(&history).await?;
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

    /// Returns the conversation that the review reads, and how its turns turned out.
    ///
    /// On the session's own model this is the session's conversation, byte for byte. It is a digest of the journal
    /// instead if the review has another model, if compaction has removed any of the turns to review, if the session
    /// began with a history from `add_history`, or if some of the work was rejected or rewound and must be left out.
    async fn conversation_to_review(
        &self,
        endpoint: &Arc<Endpoint>,
        permissions: &ReviewPermissions,
    ) -> Result<(Snapshot, Outcomes)> {
        let services = &self.services;
        let (first_turn, last_turn) = self.due_review.turns();
        let main = services.models.endpoint(&self.session_settings(), Purpose::Main, None);
        let reads_whole = !self.digest_only && main.is_ok_and(|main| Arc::ptr_eq(&main, endpoint));
        let snapshot = self
            .snapshot
            .as_ref()
            .filter(|it| reads_whole && it.turn == last_turn && it.compacted < first_turn);
        if let Some(snapshot) = snapshot.filter(|snapshot| !snapshot.has_outcomes) {
            return Ok((snapshot.clone(), Outcomes::default()));
        }
        let (storage, profile, turns) = (&services.storage, &self.profile.name, (first_turn, last_turn));
        let mut bookmark =
            ReviewBookmark::stored_for(storage.review_bookmark(&self.session).await?.as_deref(), turns);
        let read_from = bookmark.position();
        let StoredSession { header, mut records, .. } =
            storage.read_from(profile, &self.session, read_from).await?;
        let outcomes = bookmark.advance(&records, turns);
        if bookmark.position() - read_from >= RECORDS_PER_BOOKMARK {
            self.report.lock().bookmark = bookmark.to_stored();
        }
        let discredited = outcomes.discredited_turns();
        let reads_whole = reads_whole && discredited.is_empty();
        if let Some(snapshot) = snapshot.filter(|_| reads_whole) {
            return Ok((snapshot.clone(), outcomes));
        }
        let tools = self.profile.tools_for(&header, &Default::default()).await?;
        let (compacted, view_start) = (bookmark.compacted, bookmark.view.start());
        let reads_whole = reads_whole && compacted < first_turn && !bookmark.has_history;
        let start = if reads_whole { view_start.position } else { bookmark.start_of_turn(first_turn) };
        match start.checked_sub(read_from) {
            Some(unneeded) => drop(records.drain(..unneeded as usize)),
            None => records = storage.read_from(profile, &self.session, start).await?.records,
        }
        records.truncate(bookmark.position().saturating_sub(start) as usize);
        let mut conversation;
        if reads_whole {
            let (messages, view) = Record::history_after(view_start.messages, &records);
            conversation =
                stored_conversation::conversation(services, endpoint.clone(), &header, &messages, &view)
                    .await?;
        } else {
            let tools = permissions.guarded(&tools)?.allowed().specs().clone();
            conversation =
                Conversation::new(endpoint.clone(), &Prefix { system: prompts::REVIEW_SYSTEM.into(), tools });
            let max_bytes = (endpoint.max_output_bytes() * 2).min(MAX_DIGEST_BYTES);
            conversation.push(&Message::from_runtime(digest::render_without(
                &records,
                first_turn - 1,
                turns,
                &discredited,
                max_bytes,
            )));
        }
        let review_context = ReviewContext {
            tools,
            workspace: header.workspace.into(),
            scope: header.scope,
            metadata: header.metadata,
        };
        let review_context = Arc::new(review_context);
        Ok((
            Snapshot { turn: last_turn, compacted, has_outcomes: true, conversation, review_context },
            outcomes,
        ))
    }
}
