//! Asks the judge's model whether the goal is met.

use std::num::NonZeroU32;

use super::brief::gather;
use super::inquiry::Inquiry;
use crate::actors::shared::messages::GoalAtWork;
use crate::actors::shared::session_tree::SharedBudget;
use crate::base::model_error::ModelErrorKind;
use crate::base::text::one_line;
use crate::goal::{Assessment, JudgeFailure, Observations, parse_verdict};
use crate::model::Call;
use crate::prompts;
use crate::transcript::Purpose;
use crate::workspace::checkpoint::WorkSpan;

/// The output limit of the judge's first call, which is enough for a reasoning model to think first. If the verdict is
/// cut off, a second call gets four times as many tokens.
const FIRST_OUTPUT_TOKENS: u32 = 4096;
const MAX_REQUEST_BYTES: usize = 48 << 10;

/// Asks the judge's model for a verdict. This never fails: without a usable answer, the assessment says to continue and
/// names the failure.
pub(super) async fn ask_model(
    work: &GoalAtWork,
    answer: &str,
    seen: &Observations,
    span: Option<WorkSpan>,
) -> Assessment {
    let settings = &work.context.settings;
    let endpoint =
        match work.services.models.endpoint(settings, Purpose::Judge, work.goal.judge_model.as_deref()) {
            Ok(endpoint) => endpoint,
            Err(error) => return Assessment::failed_open(JudgeFailure::Unavailable, error.to_string()),
        };
    endpoint.learn_window().await;
    let chosen = settings.auxiliary.goal_judge.max_output_tokens.map(NonZeroU32::get);
    let first = chosen.unwrap_or(FIRST_OUTPUT_TOKENS.min(endpoint.window() / 8).max(64));
    let max_bytes = (endpoint.max_output_bytes() * 2).min(MAX_REQUEST_BYTES);
    let request = match gather(work, answer, (&seen.checks, seen.score()), span, max_bytes).await {
        Ok(brief) => prompts::judge_request(brief, max_bytes),
        Err(error) => return Assessment::failed_open(JudgeFailure::Unavailable, error.to_string()),
    };
    let mut inquiry = Inquiry::new(work, endpoint, request);
    let budget = &work.budget;
    let more = first.saturating_mul(4);
    for max_tokens in [first, more] {
        let call = Call {
            observer: &|progress| SharedBudget::observe(budget, &progress),
            max_output_tokens: Some(max_tokens),
            timeout: Some(settings.goals.judge_timeout.0),
            ..Call::quiet(Purpose::Judge, &work.context.profile, &work.context.session)
        };
        let answered = inquiry.answer(call).await;
        let usage = inquiry.usage;
        let reply = match answered {
            Ok(reply) => reply,
            Err(error) => return Assessment { usage, ..failure(error.kind, &error.message) },
        };
        // In a reply that was cut off, an object in the middle of prose may be only a draft. One at the start is the
        // answer.
        let trusted = !reply.cut_off || reply.text.trim_start().starts_with(['{', '`']);
        match parse_verdict(&reply.text).filter(|_| trusted) {
            Some(assessment) => return Assessment { usage, ..assessment },
            None if reply.cut_off => {}
            None => {
                return Assessment {
                    usage,
                    ..failure(ModelErrorKind::EmptyAnswer, &one_line(&reply.text, 200))
                };
            }
        }
    }
    let message = format!(
        "the judge was cut off at {first} tokens and again at {more}; raise `auxiliary.goal_judge.max_output_tokens`"
    );
    Assessment { usage: inquiry.usage, ..Assessment::failed_open(JudgeFailure::CutOff, message) }
}

/// Turns a failed model call into an assessment that lets the goal go on.
fn failure(kind: ModelErrorKind, detail: &str) -> Assessment {
    let (cause, message) = match kind {
        ModelErrorKind::EmptyAnswer => (
            JudgeFailure::Unreadable,
            format!(
                "the judge's answer was unreadable, with no verdict in it ({detail}); try a stronger judge model"
            ),
        ),
        ModelErrorKind::Unauthorized => {
            (JudgeFailure::Unauthorized, format!("the judge is not authorised: {detail}"))
        }
        ModelErrorKind::TimedOut => {
            (JudgeFailure::TimedOut, format!("the judge timed out (`goals.judge_timeout`): {detail}"))
        }
        _ => (JudgeFailure::Unavailable, format!("the judge is unavailable: {detail}")),
    };
    Assessment::failed_open(cause, message)
}
