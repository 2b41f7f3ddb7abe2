//! `goal` and `ask`.

use std::io::Read;
use std::path::{Path, PathBuf};

use sedulo::{Budget, Error, Events, Goal, GoalOutcome, GoalStatus, Image, Profile, Running, Session};

use super::approve;
use super::args::{AskArgs, Contract, Global, GoalArgs, Place};
use super::exit::{Exit, Failure, Outcome};
use super::interrupt::Interrupts;
use super::output::{self, PLAIN};
use super::screen::Screen;

/// Above the library's limits, which then give the exact message.
const MAX_INPUT_BYTES: u64 = 8 << 20;

pub async fn goal(global: &Global, profile: &Profile, args: GoalArgs) -> Outcome {
    let goal = args
        .text
        .as_deref()
        .map(text_or_input)
        .transpose()?
        .map(|text| args.contract.goal(&text))
        .transpose()?;
    let session = match &args.resume {
        Some(id) => profile.resume_session(id.as_str()).await?,
        None => session_at(profile, &args.place).await?,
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
    wind_up(exit, profile, &session, &mut events, &mut screen).await
}

pub async fn ask(global: &Global, profile: &Profile, args: AskArgs) -> Outcome {
    let (text, images) = (text_or_input(&args.text)?, read_images(&args.image)?);
    let session = session_at(profile, &args.place).await?;
    let (mut screen, mut events) = (Screen::for_answer(global.json), session.events());
    let turn =
        follow(&session, &mut events, &mut screen, async || session.send_with_images(text, images).await)
            .await?;
    match turn.error {
        Some(error) => Err(Error::from(error).into()),
        None => wind_up(turn.ending.into(), profile, &session, &mut events, &mut screen).await,
    }
}

/// After a failure or Ctrl-C, nobody wants to wait for a review.
async fn wind_up(
    exit: Exit,
    profile: &Profile,
    session: &Session,
    events: &mut Events,
    screen: &mut Screen,
) -> Outcome {
    if !matches!(exit, Exit::Failed | Exit::Usage | Exit::Interrupted) {
        super::review::finish(profile, session, events, screen).await;
    }
    Ok(exit)
}

/// Starts work and shows its events until it ends. Nothing is shown, not even the session's id, before the work
/// is stored, so whatever id a script reads can be resumed.
pub async fn follow<T>(
    session: &Session,
    events: &mut Events,
    screen: &mut Screen,
    start: impl AsyncFnOnce() -> sedulo::Result<Running<T>>,
) -> sedulo::Result<T> {
    let interrupts =
        Interrupts::catch().map_err(|cause| Error::System(format!("cannot catch Ctrl-C: {cause}")))?;
    let mut approvals = approve::attend(session);
    let mut running = start().await?;
    let _watch = interrupts.cancel(session.clone());
    let outcome = loop {
        tokio::select! {
            biased;
            outcome = &mut running => break outcome,
            Some(event) = events.next() => screen.show(&event),
            Some(approval) = approve::next(&mut approvals) => approve::ask(approval),
        }
    };
    while let Some(event) = events.try_next() {
        screen.show(&event);
    }
    outcome
}

async fn resume(session: &Session, args: &GoalArgs) -> sedulo::Result<Running<GoalOutcome>> {
    for criterion in &args.contract.done_when {
        session.add_criterion(criterion).await?;
    }
    session.resume_goal(args.contract.budget()).await
}

pub async fn session_at(profile: &Profile, place: &Place) -> Result<Session, Failure> {
    let Some(id) = &place.session else {
        return Ok(profile.open_session(place.workspace.as_deref().unwrap_or(Path::new("."))).await?);
    };
    let session = profile.resume_session(id.as_str()).await?;
    match &place.workspace {
        Some(folder) if folder.canonicalize().ok().as_deref() != Some(session.workspace()) => {
            Err(Failure::usage(format!(
                "session {id} works in {}; leave out --workspace, or leave out --session to start afresh",
                session.workspace().display()
            )))
        }
        _ => Ok(session),
    }
}

impl Contract {
    pub fn goal(&self, text: &str) -> sedulo::Result<Goal> {
        let mut goal = Goal::new(text).budget(self.budget());
        goal = read_images(&self.image)?.into_iter().fold(goal, Goal::image);
        goal = self.check.iter().fold(goal, Goal::check);
        goal = self.protect.iter().fold(goal, Goal::protect);
        goal = self.done_when.iter().fold(goal, Goal::done_when);
        goal = self.constraint.iter().fold(goal, Goal::constraint);
        goal = self.stop_when.iter().fold(goal, Goal::stop_when);
        goal = self.judge_model.iter().fold(goal, Goal::judge_model);
        Ok(if self.no_judge { goal.without_judge() } else { goal })
    }

    fn budget(&self) -> Budget {
        let mut budget = Budget::new();
        budget = self.max_turns.map_or(budget, |turns| budget.turns(turns.get()));
        budget = self.max_tokens.map_or(budget, |tokens| budget.tokens(tokens.get()));
        self.max_time.map_or(budget, |time| budget.time(time))
    }
}

fn read_images(paths: &[PathBuf]) -> sedulo::Result<Vec<Image>> {
    let read = |path: &PathBuf| {
        let mut bytes = Vec::new();
        // One byte beyond the limit is enough for the library to name the limit.
        let most = Image::MAX_BYTES as u64 + 1;
        std::fs::File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes)).map_err(
            |cause| {
                Error::InvalidInput(format!(
                    "cannot read the image {}: {cause}; check its path",
                    path.display()
                ))
            },
        )?;
        Image::new(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy(), bytes)
    };
    paths.iter().map(read).collect()
}

pub fn text_or_input(text: &str) -> Result<String, Failure> {
    if text != "-" {
        return Ok(text.to_owned());
    }
    let mut bytes = Vec::new();
    if std::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut bytes)? as u64 == MAX_INPUT_BYTES {
        return Err(Failure::usage(
            "standard input is over the limit of 4 MiB; put the text in a file and name that",
        ));
    }
    String::from_utf8(bytes).map_err(|_| Failure::usage("standard input is not UTF-8 text; convert it first"))
}
