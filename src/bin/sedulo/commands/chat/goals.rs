//! The chat's `/goal` command.

use sedulo::{Goal, GoalOutcome, Result, Running, Session};

use super::commands::Then;
use crate::common::attachments::Attached;
use crate::common::goal_command::{self, Next};

pub async fn run(session: Session, text: String) -> Result<Then> {
    let next = goal_command::run(&session, &text, &Attached::default()).await?;
    Ok(match next {
        Next::Nothing => Then::Nothing,
        Next::Say(text) => Then::Say(text),
        Next::Follow(running) => follow(running),
        Next::Draft(wish) => Then::run("drafting a goal", async move {
            Ok(Then::Confirm(Box::new(session.draft_goal(wish).await?)))
        }),
    })
}

pub async fn start(session: Session, goal: Goal) -> Result<Then> {
    goal_command::start(&session, goal).await.map(follow)
}

/// Waits for a goal. Its outcome is not printed here, because the goal's events already show it.
fn follow(running: Running<GoalOutcome>) -> Then {
    Then::Follow(Box::pin(async {
        Ok(goal_command::hints(&running.await?).map_or(Then::Nothing, Then::Say))
    }))
}
