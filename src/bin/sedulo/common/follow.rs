//! Shows a session's work while it runs, and then waits for the reviews of that work.

use std::time::Duration;

use futures_util::future::OptionFuture;
use sedulo::{Approval, Error, EventKind, Events, Profile, Running, Session};

use super::approve::{self, Answer};
use super::describe;
use super::exit::Exit;
use super::interrupt::Interrupts;
use super::output::DIM;
use super::screen::{Footer, Screen};

/// How long to wait for reviews before telling the user what the wait is for.
const SILENT_WAIT: Duration = Duration::from_secs(1);

/// Starts work and shows its events until it ends. Nothing is printed before the work is stored, not even the
/// session's id, so any id that a script reads can be resumed.
pub async fn follow<T>(
    session: &Session,
    events: &mut Events,
    screen: &mut Screen,
    start: impl AsyncFnOnce() -> sedulo::Result<Running<T>>,
) -> sedulo::Result<T> {
    let mut interrupts =
        Interrupts::catch().map_err(|cause| Error::System(format!("cannot catch Ctrl-C: {cause}")))?;
    let mut approvals = approve::listen_on_terminal(session);
    let mut running = interrupts.start(session, start()).await?;
    let _cancel_on_signal = interrupts.cancel_on_signal(session.clone());
    // The read of an answer outlasts a question that times out, and then serves the next question.
    let (mut asked, mut answer): (Option<Approval>, _) = (None, None);
    screen.show_footer_if_possible(session);
    let outcome = loop {
        tokio::select! {
            biased;
            outcome = &mut running => break outcome,
            () = screen.changed() => {}
            Some(event) = events.next() => {
                screen.show(&event);
                if matches!(event.kind, EventKind::Text { .. }) {
                    continue;
                }
            }
            Some(approval) = approve::next(&mut approvals), if asked.is_none() => {
                screen.ask(&approval.request);
                asked = Some(approval);
                answer.get_or_insert_with(approve::read_answer);
            }
            Some(given) = OptionFuture::from(answer.as_mut()) => {
                answer = None;
                asked.take().into_iter().for_each(|approval| given.clone().unwrap_or(Answer::No).give(approval));
            }
        }
        asked.take_if(|approval| !approval.is_waiting());
        // The terminal itself shows what is typed, so nothing may be drawn where the answer goes.
        screen.draw(if asked.is_some() { Footer::Nothing } else { Footer::Status });
    };
    screen.show_queued(events);
    screen.hide_footer();
    outcome
}

/// Closes the session and waits for the reviews that are due, unless the command failed or was interrupted.
///
/// The answer has been printed by now, so nothing here changes the exit code. Ctrl-C ends the wait, and the
/// reviews stay due.
pub async fn finish_reviews(
    exit: Exit,
    profile: &Profile,
    session: &Session,
    events: &mut Events,
    screen: &mut Screen,
) {
    if matches!(exit, Exit::Failed | Exit::Usage | Exit::Interrupted) {
        return;
    }
    let Ok(mut interrupts) = Interrupts::catch() else { return };
    // Close the session first, so that another process can take it while this one waits.
    let _ = session.close().await;
    let (finishing, silence) = (profile.finish_reviews(), tokio::time::sleep(SILENT_WAIT));
    tokio::pin!(finishing, silence);
    let mut has_explained = false;
    let ended = loop {
        tokio::select! {
            ended = &mut finishing => break ended,
            _ = interrupts.next() => break Ok(Vec::new()),
            () = &mut silence, if !has_explained => {
                has_explained = true;
                screen.note(DIM, "reviewing what was learned; Ctrl-C leaves it for later");
            }
        }
    };
    screen.show_queued(events);
    match ended {
        Ok(reviews) => {
            for review in reviews.iter().filter(|review| review.session != *session.id()) {
                let (style, line) = describe::review(review);
                screen.note(style, &format!("session {}: {line}", review.session));
            }
        }
        Err(error) => screen.note(DIM, &error.to_string()),
    }
}
