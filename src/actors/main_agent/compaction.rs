//! Compacts a session's conversation so that it fits the model's context window.
//!
//! Old tool output is cut first, and then the older messages are summarised. Nothing changes unless every step
//! succeeds, and the journal keeps all messages.

use std::rc::Rc;

use super::live_session::LiveSession;
use super::standing_watch;
use crate::actors::shared::history::History;
use crate::actors::shared::session_tree::SharedBudget;
use crate::actors::shared::stored_conversation;
use crate::base::error::{Error, Result};
use crate::base::text::clip;
use crate::journal::{Compaction, Landmarks, Record};
use crate::model::{Call, Conversation};
use crate::prompts::compaction::{self as prompts, GoalPlace};
use crate::transcript::{BYTES_PER_TOKEN, Message, Prefix, Purpose};

const MAX_SUMMARY_BYTES: usize = 16 << 10;
const MAX_SUMMARY_CALLS: usize = 8;

/// Why the conversation is being compacted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The conversation has grown past the share of the window that the settings allow.
    Threshold,
    /// The server refused the request as too long, so its window may be smaller than we assumed.
    Overflow,
    /// The host asked for it.
    Asked,
}

/// Compacts the conversation and stores the result. After an error the conversation is as it was.
pub(crate) async fn compact(session: &Rc<LiveSession>, cause: Cause) -> Result<()> {
    let (services, entry) = (&session.services, &session.entry);
    let turn = session.machine().state().turns;
    let endpoint = session.conversation(|conversation| conversation.endpoint().clone());
    endpoint.learn_window().await;
    let (tokens_before, bytes) =
        session.conversation(|conversation| (conversation.tokens(), conversation.bytes()));
    let threshold = entry.profile.settings.compression.limit(endpoint.window());
    let max_tokens = if cause == Cause::Threshold { threshold } else { threshold.min(tokens_before) };

    let (stored, landmarks) = session.read_view().await?;
    let (messages, old) = Record::history_after(landmarks.view.start().messages, &stored.records);
    let prefix_bytes = Conversation::new(endpoint.clone(), &stored.header.prefix).bytes();
    let limit_bytes = (max_tokens as f64 * bytes as f64 / tokens_before.max(1) as f64) as usize;
    // The messages get half of what the prefix leaves, so that the next compaction is not due at once.
    let target_bytes = limit_bytes.saturating_sub(prefix_bytes) / 2;
    let mut view = old.pruned_to(&messages, target_bytes / 2);
    let summarised =
        (cause == Cause::Asked || view.bytes(&messages) > target_bytes) && view.pruned > old.from;
    if summarised {
        let max_bytes = (target_bytes / 4).clamp(400, MAX_SUMMARY_BYTES);
        view.summary =
            summarise(session, old.summary.clone(), &messages[old.from..view.pruned], max_bytes).await?;
        let goal = session.machine().state().active_goal().map(|progress| progress.goal.clone());
        let place = GoalPlace { started: landmarks.goal_started, ordered: landmarks.goal_ordered };
        let (earlier, mut messages) = (earlier_words_of_user(session, &landmarks).await?, messages.clone());
        earlier.iter().for_each(|(at, message)| messages[*at] = message);
        view.opening = prompts::opening(
            &view.summary,
            &messages,
            view.pruned,
            (goal.as_deref(), place),
            target_bytes / 4,
        );
        let told = landmarks.told_before(view.pruned);
        view.opening += &standing_watch::recap(session, &stored.header, told, target_bytes / 4).await?;
        view.opening += &crate::prompts::plan(&session.machine().state().plan);
        view.from = view.pruned;
    }
    // A compaction that saves less than a tenth is not worth making.
    if view.bytes(&messages) * 10 > old.bytes(&messages) * 9 {
        return Err(Error::InvalidInput(
            "the conversation cannot be compacted any further; use a model with a larger context window"
                .to_owned(),
        ));
    }
    let mut conversation =
        stored_conversation::conversation(services, endpoint, &stored.header, &messages, &view).await?;
    if session.machine().state().turns != turn {
        return Err(Error::Busy("a turn began meanwhile; try again when it has ended".to_owned()));
    }
    session.conversation(|old| conversation.calibrate_like(old));
    let compaction = Compaction {
        view,
        turn,
        summarised,
        tokens_before,
        tokens_after: conversation.tokens(),
        is_fresh: false,
    };
    session.conversation(|current| *current = conversation);
    session.note(Record::Compacted(Box::new(compaction)));
    session.commit().await
}

/// Reads the user's first and latest message if they come before the view, each with its number among the messages.
async fn earlier_words_of_user(
    session: &LiveSession,
    landmarks: &Landmarks,
) -> Result<Vec<(usize, Message)>> {
    let (mut found, start) = (Vec::new(), landmarks.view.start());
    for place in landmarks.first_and_latest_of_user().into_iter().flatten() {
        if place.messages < start.messages {
            let message = session.read_record(place.position).await?.and_then(Record::into_message);
            found.extend(message.map(|message| (place.messages, message)));
        }
    }
    Ok(found)
}

/// Extends `summary` to cover `messages`, in about `max_bytes`.
///
/// The summariser's window may be smaller than the session's, so it gets the messages in parts, each with the summary
/// so far.
async fn summarise(
    session: &Rc<LiveSession>,
    mut summary: String,
    messages: &[&Message],
    max_bytes: usize,
) -> Result<String> {
    let endpoint = session.services.models.endpoint(&session.entry.settings(), Purpose::Compression, None)?;
    endpoint.learn_window().await;
    let window_bytes = endpoint.window() as usize * BYTES_PER_TOKEN;
    let max_bytes = max_bytes.min(window_bytes / 8);
    let prefix = Prefix { system: prompts::SYSTEM.to_owned(), ..Prefix::default() };
    for part in prompts::parts(messages, window_bytes * 2 / 5, MAX_SUMMARY_CALLS) {
        let mut conversation = Conversation::new(endpoint.clone(), &prefix);
        conversation.push(&Message::from_runtime(prompts::request(&summary, &part, max_bytes)));
        let entry = &session.entry;
        let call = Call {
            observer: &|progress| SharedBudget::observe(&entry.tree.budget, &progress),
            ..Call::quiet(Purpose::Compression, &entry.profile.name, &entry.id)
        };
        let reply = conversation.ask(call).await?;
        session.spend(reply.usage);
        if reply.text.trim().is_empty() {
            return Err(Error::InvalidInput(
                "the summary was empty; check `auxiliary.compression`".to_owned(),
            ));
        }
        summary = clip(reply.text.trim(), max_bytes * 3 / 2).into_owned();
    }
    Ok(summary)
}
