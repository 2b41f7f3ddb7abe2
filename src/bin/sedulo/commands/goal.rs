//! `sedulo goal`: works on a goal until it ends, or resumes a session's goal.

use clap::Args;
use sedulo::{Error, GoalOutcome, GoalStatus, Profile, Running, Session};

use crate::common::exit::{Failure, Outcome};
use crate::common::flags::{Contract, Global, Place, named_session, text_or_input, words};
use crate::common::follow::{finish_reviews, follow};
use crate::common::output::{self, PLAIN};
use crate::common::screen::Screen;

#[derive(Args)]
pub struct GoalArgs {
    /// What to achieve; `-` reads it from standard input
    #[arg(required_unless_present = "resume", value_parser = words)]
    pub text: Option<String>,
    /// Resume this session's goal, with a fresh budget
    #[arg(long, value_name = "SESSION", conflicts_with_all = [
        "text", "workspace", "session", "check", "protect", "constraint", "stop_when", "judge_model", "no_judge", "image"
    ])]
    pub resume: Option<String>,
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub contract: Contract,
}

pub async fn run(global: &Global, profile: &Profile, args: GoalArgs) -> Outcome {
    let goal = args
        .text
        .as_deref()
        .map(text_or_input)
        .transpose()?
        .map(|text| args.contract.goal(&text))
        .transpose()?;
    if args.resume.is_none() {
        super::mcp::ask_for_consent(profile, &args.place).await?;
    }
    let session = match &args.resume {
        Some(id) => {
            let session = profile.resume_session(named_session(profile, id).await?).await?;
            args.place.check_folders(profile, &session).await?;
            session
        }
        None => args.place.session(profile).await?,
    };
    let mut screen = Screen::for_goal(global.json);
    let start = async || match goal {
        Some(goal) => session.start_goal(goal).await,
        None => resume(&session, &args).await,
    };
    let mut events = session.events();
    let outcome = follow(&session, &mut events, &mut screen, start).await;
    let unfinished = match &outcome {
        Ok(GoalOutcome { status, .. }) => *status != GoalStatus::Done,
        Err(error) => matches!(error, Error::Storage(_) | Error::GoalExists(_)),
    };
    if let (true, Ok(GoalOutcome { status: GoalStatus::Failed, reason, .. })) = (global.json, &outcome) {
        output::error(reason);
    }
    let exit = outcome.map_or_else(|error| Failure::from(error).report(), |outcome| outcome.status.into());
    if unfinished {
        screen.note(
            PLAIN,
            &format!("To go on: {}", global.command_line(&["goal", "--resume", session.id().as_str()])),
        );
    }
    finish_reviews(exit, profile, &session, &mut events, &mut screen).await;
    Ok(exit)
}

/// Adds the criteria from `--done-when` to the session's goal, and runs it again with a fresh budget.
async fn resume(session: &Session, args: &GoalArgs) -> sedulo::Result<Running<GoalOutcome>> {
    for criterion in &args.contract.done_when {
        session.add_criterion(criterion).await?;
    }
    session.resume_goal(args.contract.budget()).await
}
