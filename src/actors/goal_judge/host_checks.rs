//! Runs the checks of a goal that are not commands: the host's own, and the one of the answer's schema.

use crate::actors::shared::messages::GoalAtWork;
use crate::goal::{CheckResult, FINAL_ANSWER, Observations, Obstacle};
use crate::workspace::blocking;

/// Adds the result of each. The result of an answer that matches holds its JSON, which becomes the goal's output.
pub(super) async fn run(work: &GoalAtWork, answer: &str, seen: &mut Observations) {
    for name in &work.goal.host_checks {
        let result = Box::pin(work.services.host_checks.run(name, &work.context, answer)).await;
        seen.checks.push(result.unwrap_or_else(|| {
            seen.obstacle = Some(Obstacle::UnknownCheck(name.clone()));
            CheckResult::new(name, false, "this program has no such check".to_owned())
        }));
    }
    if let Some(schema) = work.goal.schema.clone() {
        let answer = answer.to_owned();
        seen.checks.push(match blocking(move || schema.read(&answer)).await {
            Ok(value) => CheckResult::new(FINAL_ANSWER, true, value.to_string()),
            Err(fault) => CheckResult::new(FINAL_ANSWER, false, fault),
        });
    }
}
