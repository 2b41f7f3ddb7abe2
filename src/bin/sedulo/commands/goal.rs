//! `sedulo goal`: works on a goal until it ends, or resumes a session's goal.

use clap::Args;
use sedulo::{Error, Goal, GoalOutcome, GoalStatus, Profile, Running, Session};

use crate::common::exit::{Failure, Outcome};
use crate::common::flags::{Contract, Global, Place, named_session, text_or_input, words};
use crate::common::follow::{finish_reviews, follow};
use crate::common::output::{self, PLAIN};
use crate::common::screen::Screen;

#[derive(Args)]
pub struct GoalArgs {
    /// What to achieve, or with --resume what to add; `-` reads it from standard input
    #[arg(required_unless_present = "resume", value_parser = words)]
    pub text: Option<String>,
    /// Resume this session's goal with a fresh budget, adding any words and checks that are given
    #[arg(long, value_name = "SESSION", conflicts_with_all = ["workspace", "session", "image"])]
    pub resume: Option<String>,
    /// Start this goal in place of the active or paused one of --session
    #[arg(long, requires = "session")]
    pub replace: bool,
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    pub contract: Contract,
}

pub async fn run(global: &Global, profile: &Profile, args: GoalArgs) -> Outcome {
    let goal =
        args.contract.goal(&args.text.as_deref().map(text_or_input).transpose()?.unwrap_or_default())?;
    if args.resume.is_none() {
        // Most goals that are refused can be refused here, before they leave an empty session behind.
        goal.verify()?;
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
    let start = async || match &args.resume {
        Some(_) => session.resume_goal_with(goal).await,
        None => start(&session, goal, args.replace).await,
    };
    let mut events = session.events();
    let outcome = follow(&session, &mut events, &mut screen, start).await;
    let unfinished = match &outcome {
        Ok(GoalOutcome { status, .. }) => *status != GoalStatus::Done,
        Err(error) => matches!(error, Error::Storage(_) | Error::Conflict(_)),
    };
    if let (true, Ok(GoalOutcome { status: GoalStatus::Failed, reason, .. })) = (global.json, &outcome) {
        output::error(reason);
    }
    let (id, flags) = (session.id().as_str(), global.without_stored_flags());
    let mut next_steps = Vec::new();
    if let Some(outcome) = outcome
        .as_ref()
        .ok()
        .filter(|outcome| outcome.file_count > Some(0) || !outcome.ignored_files.is_empty())
    {
        let turn = outcome.turns_before.to_string();
        let rewind = ["sessions", "rewind", id, "--to", &turn];
        next_steps.push(("To see the changes", flags.command_line(&["sessions", "diff", id])));
        next_steps.push(("To undo them", flags.command_line(&rewind[..if turn == "0" { 3 } else { 5 }])));
    }
    next_steps.extend(
        outcome.is_ok().then(|| ("For a full report", flags.command_line(&["sessions", "report", id]))),
    );
    next_steps.extend(unfinished.then(|| ("To go on", global.command_line(&["goal", "--resume", id]))));
    let exit = outcome.map_or_else(|error| Failure::from(error).report(), |outcome| outcome.status.into());
    for (purpose, command) in
        next_steps.into_iter().filter(|(purpose, _)| !global.json || *purpose == "To go on")
    {
        screen.note(PLAIN, &format!("{purpose}: {command}"));
    }
    finish_reviews(exit, profile, &session, &mut events, &mut screen).await;
    Ok(exit)
}

async fn start(session: &Session, goal: Goal, replaces: bool) -> sedulo::Result<Running<GoalOutcome>> {
    match session.goal().await?.filter(|_| replaces) {
        Some(old) => session.replace_goal(old.id, goal).await,
        None => session.start_goal(goal).await.map_err(|error| match error {
            Error::GoalExists(_) => Error::Conflict(
                "this session has an unfinished goal; pass --replace to start the new one in its place, or resume it".to_owned(),
            ),
            error => error,
        }),
    }
}
