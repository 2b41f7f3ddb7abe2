//! `sedulo chat`: a conversation with the agent.
//!
//! On a terminal, the user can type while the agent works. From a pipe, each line is read only when the work
//! for the line before it has ended.

mod actions;
mod command;
mod input;

use futures_util::StreamExt;
use sedulo::{Author, Message, Profile};

use crate::common::approve;
use crate::common::exit::{Exit, Outcome};
use crate::common::flags::{Global, Place};
use crate::common::follow::finish_reviews;
use crate::common::interrupt::{Interrupts, Signalled};
use crate::common::output::{self, BOLD, DIM};
use crate::common::screen::Screen;
use actions::Chat;
use input::{Input, Typed};

/// How many recent sessions supply the lines that the arrow keys recall. No history file is kept, so deleting a
/// session also removes its lines.
const HISTORY_SESSIONS: usize = 5;

pub async fn run(global: &Global, profile: &Profile, place: Place) -> Outcome {
    super::mcp::ask_for_consent(profile, &place).await?;
    let (mut signals, session) = (Interrupts::catch()?, place.session(profile).await?);
    let mut events = session.events();
    let mut input = Input::start(history(profile).await?)?;
    let interactive = input.is_interactive();
    let mut approvals = interactive.then(|| session.approvals());
    let mut chat = Chat::new(profile.clone(), session, Screen::for_chat(global.json));
    let mut exit = Exit::Done;
    loop {
        chat.approval.take_if(|approval| !approval.is_waiting());
        tokio::select! {
            biased;
            signal = signals.next() => if signal == Signalled::Interrupt && !chat.jobs.is_empty() {
                chat.interrupt().await;
            } else {
                exit = Exit::Interrupted;
                break;
            },
            Some(event) = events.next() => chat.screen.show(&event),
            Some(ended) = chat.jobs.next() => chat.job_ended(ended),
            Some(approval) = approve::next(&mut approvals), if chat.approval.is_none() => {
                chat.screen.note(BOLD, &approve::question(&approval));
                chat.approval = Some(approval);
            }
            typed = input.next(), if interactive || chat.jobs.is_empty() => match typed {
                Some(Typed::Line(line)) => chat.handle_line(&line).await,
                Some(Typed::Interrupt) => chat.interrupt().await,
                None => break,
            },
        }
    }
    drop((input, signals));
    chat.session.close().await?;
    chat.screen.show_queued(&mut events);
    finish_reviews(exit, profile, &chat.session, &mut events, &mut chat.screen).await;
    let again = global.command_line(&["chat", "--session", chat.session.id().as_str()]);
    chat.screen.note(DIM, &format!("To go on: {again}"));
    Ok(if chat.failed && !interactive && exit == Exit::Done { Exit::Failed } else { exit })
}

/// Returns the user's messages from the most recent sessions, oldest first.
async fn history(profile: &Profile) -> sedulo::Result<Vec<String>> {
    let mut lines = Vec::new();
    for session in profile.sessions(None, HISTORY_SESSIONS + 1).await?.iter().rev() {
        // A session that cannot be read only makes the history shorter.
        let messages = profile.transcript(&session.id).await.unwrap_or_default().into_iter();
        let typed = messages.filter(|message| matches!(message, Message::User { author: Author::User, .. }));
        lines.extend(typed.map(|message| output::harmless(message.text())).filter(|text| text.len() < 4096));
    }
    Ok(lines)
}
