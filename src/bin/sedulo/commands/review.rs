//! `review`, and the wait for reviews at the end of `goal` and `ask`.

use std::time::Duration;

use sedulo::{Error, Events, Profile, Review, ReviewOutcome, Session, SessionId};
use serde::Serialize;

use super::args::Global;
use super::exit::{Exit, Outcome};
use super::interrupt::Interrupts;
use super::output::{self, DIM, PLAIN, Stream, count};
use super::screen::{Screen, describe_review};

/// So many in a row mean that the model is down, and the rest would fail too.
const MAX_FAILURES: u32 = 3;
const SILENT_WAIT: Duration = Duration::from_secs(1);

#[derive(Serialize)]
struct Listed {
    session: SessionId,
    #[serde(flatten)]
    review: Review,
}

/// One session after another, so that each review sees what the last one saved.
pub async fn run(global: &Global, profile: &Profile, session: Option<String>) -> Outcome {
    let sessions = match session {
        Some(id) => vec![id.as_str().into()],
        None => profile.unreviewed_sessions().await?,
    };
    if sessions.len() > 1 {
        Stream::Err.line(DIM, &format!("reviewing {}", count(sessions.len() as u64, "session")));
    }
    let (mut interrupts, mut done, mut failures, mut exit) =
        (Interrupts::catch()?, Vec::new(), 0, Exit::Done);
    let mut busy = false;
    for session in sessions {
        let review = tokio::select! {
            review = profile.review(&session) => review,
            _ = interrupts.next() => {
                exit = Exit::Interrupted;
                break;
            }
        };
        let review = match review {
            Err(Error::Busy(reason)) => {
                output::warn(&reason);
                busy = true;
                continue;
            }
            other => other?,
        };
        let Some(review) = review else { continue };
        review.warning.iter().for_each(|warning| output::warn(warning));
        let (style, line) = describe_review(&review);
        if global.json { Stream::Err } else { Stream::Out }.line(style, &format!("{session}: {line}"));
        failures = if review.outcome == ReviewOutcome::Finished { 0 } else { failures + 1 };
        exit = if failures > 0 { Exit::Failed } else { exit };
        done.push(Listed { session, review });
        if failures == MAX_FAILURES {
            break;
        }
    }
    if global.json {
        output::json(&done);
    } else if done.is_empty() && !busy && exit == Exit::Done {
        Stream::Out.line(PLAIN, "Nothing is waiting for a review.");
    }
    Ok(exit)
}

/// The answer is out, so nothing here changes the exit code. Ctrl-C leaves the rest for later.
pub async fn finish(profile: &Profile, session: &Session, events: &mut Events, screen: &mut Screen) {
    let Ok(mut interrupts) = Interrupts::catch() else { return };
    // Another process may take the session meanwhile.
    let _ = session.close().await;
    let (finishing, silence) = (profile.finish_reviews(), tokio::time::sleep(SILENT_WAIT));
    tokio::pin!(finishing, silence);
    let mut told = false;
    let ended = loop {
        tokio::select! {
            ended = &mut finishing => break ended,
            _ = interrupts.next() => break Ok(Vec::new()),
            () = &mut silence, if !told => {
                told = true;
                screen.note(DIM, "reviewing what was learned; Ctrl-C leaves it for later");
            }
        }
    };
    while let Some(event) = events.try_next() {
        screen.show(&event);
    }
    match ended {
        Ok(reviews) => {
            for review in reviews.iter().filter(|review| review.session != *session.id()) {
                let (style, line) = describe_review(review);
                screen.note(style, &format!("session {}: {line}", review.session));
            }
        }
        Err(error) => screen.note(DIM, &error.to_string()),
    }
}
