//! Making room in a session's window: first old tool output goes, then the middle is summarised. Nothing changes
//! unless all of it succeeds, and the journal keeps every message.

use std::rc::Rc;

use super::live_session::LiveSession;
use crate::actors::shared::history::History;
use crate::actors::shared::stored_conversation;
use crate::base::error::{Error, Result};
use crate::base::text::clip;
use crate::journal::{Compaction, Record};
use crate::model::{Call, Conversation};
use crate::prompts::compaction as prompts;
use crate::transcript::{BYTES_PER_TOKEN, Message, Prefix, Purpose};

const MAX_SUMMARY_BYTES: usize = 16 << 10;
const MAX_SUMMARY_CALLS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Threshold,
    /// The server refused the request, so whatever was believed of the window, this is too much.
    Overflow,
    Asked,
}

/// The error says why the history is as it was.
pub(crate) async fn compact(session: &Rc<LiveSession>, cause: Cause) -> Result<()> {
    let (services, entry) = (&session.services, &session.entry);
    let (turn, endpoint) =
        (session.machine().state().turns, session.conversation(|it| it.endpoint().clone()));
    endpoint.learn_window().await;
    let (before, bytes) = session.conversation(|conversation| (conversation.tokens(), conversation.bytes()));
    let threshold = entry.profile.settings.compression.limit(endpoint.window());
    let limit = if cause == Cause::Threshold { threshold } else { threshold.min(before) };

    session.commit().await?;
    let stored = services.reread(&entry.profile.name, &entry.id).await?;
    let (messages, old) = Record::history(&stored.records);
    let fixed = Conversation::new(endpoint.clone(), &stored.header.prefix).bytes();
    // Half of what the prefix leaves, so that the next compaction is not due at once.
    let room = ((limit as f64 * bytes as f64 / before.max(1) as f64) as usize).saturating_sub(fixed) / 2;
    let mut view = old.pruned_to(&messages, room / 2);
    let summarised = (cause == Cause::Asked || view.bytes(&messages) > room) && view.pruned > old.from;
    if summarised {
        let size = (room / 4).clamp(400, MAX_SUMMARY_BYTES);
        view.summary =
            summarise(session, old.summary.clone(), &messages[old.from..view.pruned], size).await?;
        let goal = session.machine().state().active_goal().map(|progress| progress.goal.clone());
        view.opening = prompts::opening(&view.summary, &messages, view.pruned, goal.as_deref(), room / 4);
        view.from = view.pruned;
    }
    if view.bytes(&messages) * 10 > old.bytes(&messages) * 9 {
        return Err(Error::InvalidInput(
            "nothing more can be left out; use a model with a larger window".to_owned(),
        ));
    }
    let mut conversation =
        stored_conversation::conversation(services, endpoint, &stored.header, &messages, &view).await?;
    if session.machine().state().turns != turn {
        return Err(Error::Busy("a turn began meanwhile; try again when it has ended".to_owned()));
    }
    session.conversation(|old| conversation.calibrate_like(old));
    let compaction =
        Compaction { view, turn, summarised, tokens_before: before, tokens_after: conversation.tokens() };
    session.conversation(|current| *current = conversation);
    session.note(Record::Compacted(Box::new(compaction)));
    session.commit().await
}

/// In parts, each with the notes so far, since the summariser's window may be smaller than the session's.
async fn summarise(
    session: &Rc<LiveSession>,
    mut report: String,
    messages: &[&Message],
    size: usize,
) -> Result<String> {
    let endpoint =
        session.services.models.endpoint(&session.entry.profile.settings, Purpose::Compression, None)?;
    endpoint.learn_window().await;
    let window = endpoint.window() as usize * BYTES_PER_TOKEN;
    let (size, prefix) =
        (size.min(window / 8), Prefix { system: prompts::SYSTEM.to_owned(), ..Prefix::default() });
    for part in prompts::parts(messages, window * 2 / 5, MAX_SUMMARY_CALLS) {
        let mut conversation = Conversation::new(endpoint.clone(), &prefix);
        conversation.push(&Message::from_runtime(prompts::request(&report, &part, size)));
        let reply = conversation
            .ask(Call::quiet(Purpose::Compression, &session.entry.profile.name, &session.entry.id))
            .await?;
        session.spend(reply.usage);
        if reply.text.trim().is_empty() {
            return Err(Error::InvalidInput(
                "the summary was empty; check `auxiliary.compression`".to_owned(),
            ));
        }
        report = clip(reply.text.trim(), size * 3 / 2).into_owned();
    }
    Ok(report)
}
