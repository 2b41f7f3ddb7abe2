//! `sedulo review`: learns now from the turns that no review has covered.

use clap::Args;
use sedulo::{Error, Profile, Review, ReviewOutcome, SessionId};
use serde::Serialize;

use crate::common::describe;
use crate::common::exit::{Exit, Outcome};
use crate::common::flags::{Global, named_session};
use crate::common::interrupt::Interrupts;
use crate::common::output::{self, DIM, PLAIN, Stream, count};

/// The command stops after this many reviews fail in a row, because the model is then probably down and the rest
/// would fail too.
const MAX_FAILURES: u32 = 3;

#[derive(Args)]
pub struct ReviewArgs {
    /// Review only this session
    session: Option<String>,
}

#[derive(Serialize)]
struct Listed {
    session: SessionId,
    #[serde(flatten)]
    review: Review,
}

/// Reviews the sessions one after another, so that each review sees what the one before it saved.
pub async fn run(global: &Global, profile: &Profile, ReviewArgs { session }: ReviewArgs) -> Outcome {
    let sessions = match session {
        Some(id) => vec![named_session(profile, &id).await?],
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
        let (style, line) = describe::review(&review);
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
