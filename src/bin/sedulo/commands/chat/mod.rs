//! `sedulo chat`: a conversation with the agent.
//!
//! On a terminal, the user can type while the agent works. From a pipe, each line is read only when the work
//! for the line before it has ended.

mod actions;
mod commands;
mod completion;
mod editor;
mod files;
mod goals;
mod history;
mod input;
mod keys;
mod prompt;
mod shell;

use std::io::IsTerminal;

use sedulo::{Approvals, EventKind, Events, Profile};

use crate::common::exit::{Exit, Outcome};
use crate::common::flags::{Global, Place};
use crate::common::follow::finish_reviews;
use crate::common::interrupt::{Interrupts, Signalled};
use crate::common::output::{DIM, ODD, Stream};
use crate::common::screen::Footer;
use crate::common::terminal::{Size, is_dumb};
use crate::common::{approve, goal_command};
use actions::Chat;
use completion::Completer;
use input::{Input, Typed};
use prompt::Prompt;

pub async fn run(global: &Global, profile: &Profile, place: Place) -> Outcome {
    super::mcp::ask_for_consent(profile, &place).await?;
    let (mut signals, session) = (Interrupts::catch()?, place.session(profile).await?);
    let mut events = session.events();
    let is_interactive = std::io::stdin().is_terminal() && Stream::Out.is_terminal();
    let approvals = is_interactive.then(|| session.approvals());
    let earlier = if is_interactive { profile.transcript(session.id()).await? } else { Vec::new() };
    let mut chat = Chat::new(profile.clone(), session.clone(), global.json);
    let input = if is_interactive && !global.json && !is_dumb() {
        // Skills that cannot be listed only make the menu shorter.
        let skills = profile.skills().in_workspace(session.workspace()).list().await.unwrap_or_default();
        let completer = Completer::new(session.workspace(), &skills);
        let input = Input::keys(Prompt::new(history::recallable(profile, &earlier).await?, completer))?;
        chat.screen.show_footer(&session);
        input
    } else {
        Input::lines()?
    };
    chat.screen.show_queued(&mut events);
    if is_interactive && !global.json {
        chat.screen.note(DIM, "/help lists the commands and keys");
        history::show_recent(&mut chat.screen, &earlier);
        if let Ok(Some(reminder)) = goal_command::reminder(&session).await {
            chat.screen.note(ODD, &reminder);
        }
    }
    drop(earlier);

    let exit = converse(&mut chat, input, approvals, &mut events, &mut signals).await;
    chat.screen.hide_footer();
    // A job that is no longer polled could hold the session's lock.
    chat.jobs = Default::default();
    let closing = async {
        // Closing alone would leave the question waiting, where another process could still allow the call.
        if chat.approval.is_some() {
            session.cancel().await?;
        }
        session.close().await
    };
    tokio::select! {
        closed = closing => closed?,
        _ = signals.next() => return Ok(Exit::Interrupted),
    }
    drop(signals);
    chat.screen.show_queued(&mut events);
    finish_reviews(exit, profile, &session, &mut events, &mut chat.screen).await;
    let again = global.without_stored_flags().command_line(&["chat", "--session", session.id().as_str()]);
    chat.screen.note(DIM, &format!("To go on: {again}"));
    Ok(if chat.failed && !is_interactive && exit == Exit::Done { Exit::Failed } else { exit })
}

/// Runs the chat until the user leaves. Only an interactive chat has `approvals`.
async fn converse(
    chat: &mut Chat,
    mut input: Input,
    mut approvals: Option<Approvals>,
    events: &mut Events,
    signals: &mut Interrupts,
) -> Exit {
    let is_interactive = approvals.is_some();
    // Whether the last key asked to leave, so that the same key leaves now.
    let (mut wants_to_leave, mut must_draw) = (false, true);
    while !chat.has_quit {
        chat.approval.take_if(|approval| !approval.is_waiting());
        if let Some(prompt) = input.prompt().filter(|_| std::mem::replace(&mut must_draw, true)) {
            chat.screen.draw(Footer::Prompt { task: chat.task().as_deref(), prompt: prompt.frame() });
        }
        tokio::select! {
            biased;
            signal = signals.next() => {
                if signal != Signalled::Interrupt || chat.jobs.is_empty() {
                    return Exit::Interrupted;
                }
                chat.interrupt();
            }
            typed = input.next(), if is_interactive || chat.jobs.is_empty() => {
                wants_to_leave = handle(chat, &mut input, typed, wants_to_leave);
            }
            () = chat.screen.changed() => {}
            Some(event) = events.next() => {
                chat.screen.show(&event);
                // The status's next tick draws the text.
                must_draw = !matches!(event.kind, EventKind::Text { .. });
            }
            Some(ended) = chat.jobs.next() => chat.job_ended(ended),
            Some(approval) = approve::next(&mut approvals), if chat.approval.is_none() => {
                chat.screen.ask(&approval.request);
                chat.approval = Some(approval);
            }
        }
    }
    Exit::Done
}

/// Acts on what the user did, and returns whether that asked to leave.
fn handle(chat: &mut Chat, input: &mut Input, typed: Typed, wanted_to_leave: bool) -> bool {
    match typed {
        Typed::Edit => {}
        Typed::Line(line) => {
            if input.prompt().is_some() && !line.shown.trim().is_empty() {
                chat.screen.print(editor::echo(&line.shown, Size::now().width()));
            }
            chat.handle_line(line);
        }
        Typed::Escape => drop(chat.interrupt()),
        Typed::Interrupt if !wanted_to_leave => {
            if !chat.interrupt() && !input.prompt().is_some_and(Prompt::clear) {
                chat.screen.note(DIM, "nothing is running; Ctrl-C again, Ctrl-D or /quit leaves");
                return true;
            }
        }
        Typed::Interrupt | Typed::End => {
            chat.quit(wanted_to_leave);
            return true;
        }
    }
    false
}
