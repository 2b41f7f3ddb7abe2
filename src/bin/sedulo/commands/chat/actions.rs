//! The state of a chat, and what each typed line does. Slow work runs as a job, so the prompt stays open.

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use sedulo::{
    Approval, Budget, ChangeActor, ChangeId, Error, Goal, GoalOutcome, Profile, Result, Running, Session,
};

use super::command::{self, Command, HELP};
use crate::commands::{memory, skills};
use crate::common::approve;
use crate::common::output::{BAD, BOLD, DIM, PLAIN, word};
use crate::common::screen::{self, Screen};

/// How many of the newest changes `/undo` searches for the latest thing that was learned.
const RECENT_CHANGES: usize = 100;

/// Work that runs while the prompt stays open.
type Job = LocalBoxFuture<'static, Result<Then>>;

/// What the chat does when a job has ended.
pub enum Then {
    Nothing,
    Say(String),
    Confirm(Box<Goal>),
}

pub struct Chat {
    profile: Profile,
    pub session: Session,
    pub screen: Screen,
    pub jobs: FuturesUnordered<Job>,
    /// The call that waits for the user's next `y` or `n`.
    pub approval: Option<Approval>,
    /// The drafted goal that waits for the user's next `y` or `n`.
    draft: Option<Goal>,
    /// Whether any line has led to an error. A chat that reads from a pipe then exits with 1.
    pub failed: bool,
}

impl Chat {
    pub fn new(profile: Profile, session: Session, screen: Screen) -> Self {
        Self {
            profile,
            session,
            screen,
            jobs: FuturesUnordered::new(),
            approval: None,
            draft: None,
            failed: false,
        }
    }

    /// Takes a line as the answer to an open question, or else as a command or a message. Any line but a yes
    /// declines the question.
    pub async fn handle_line(&mut self, line: &str) {
        let answer = approve::answer(line);
        let (approval, draft) = (self.approval.take().filter(Approval::is_waiting), self.draft.take());
        let outcome = match (answer, approval, draft) {
            (Some(true), Some(approval), _) => return approval.allow(),
            (Some(true), None, Some(goal)) => self.start_goal(goal).await.map_err(|error| error.to_string()),
            (Some(false), Some(_), _) | (Some(false), _, Some(_)) => {
                return self.screen.note(DIM, "declined");
            }
            _ if line.trim().is_empty() => return,
            _ => match self.command_or_skill(line).await {
                Ok(command) => self.run_command(command).await.map_err(|error| error.to_string()),
                Err(message) => Err(message),
            },
        };
        outcome.unwrap_or_else(|message| self.fail(&message));
    }

    /// Parses a line. One that starts with a skill's name starts that skill, unless a command has the same name.
    async fn command_or_skill(&self, line: &str) -> Result<Command, String> {
        let parsed = command::parse(line);
        if !matches!(parsed, Ok(Command::Say(_)) | Err(_)) {
            return parsed;
        }
        let skills = self.profile.skills().in_workspace(self.session.workspace());
        let message = skills.invocation(line).await.map_err(|error| error.to_string())?;
        message.map(Command::Say).map_or(parsed, Ok)
    }

    pub fn job_ended(&mut self, outcome: Result<Then>) {
        match outcome {
            Ok(Then::Nothing) | Err(Error::GoalCleared) => {}
            Ok(Then::Say(text)) => self.screen.note(PLAIN, &text),
            Ok(Then::Confirm(goal)) => {
                self.screen.note(PLAIN, &describe(&goal));
                self.screen.note(BOLD, "Start this goal? [y/N]");
                self.draft = Some(*goal);
            }
            Err(error) => self.fail(&error.to_string()),
        }
    }

    /// Handles Ctrl-C: drops the jobs and any open question, and cancels the session's work.
    pub async fn interrupt(&mut self) {
        let was_busy = !self.jobs.is_empty();
        (self.jobs, self.approval, self.draft) = Default::default();
        match self.session.cancel().await {
            Err(error) => self.fail(&error.to_string()),
            Ok(()) if was_busy => {}
            Ok(()) => self.screen.note(DIM, "nothing is running; /quit or Ctrl-D leaves"),
        }
    }

    fn fail(&mut self, message: &str) {
        self.failed = true;
        self.screen.note(BAD, &format!("error: {message}"));
    }

    async fn run_command(&mut self, command: Command) -> Result<()> {
        let (session, profile) = (self.session.clone(), self.profile.clone());
        match command {
            Command::Say(text) => {
                let running = session.send(text).await?;
                self.start_job(async {
                    running.await?.error.map_or(Ok(Then::Nothing), |error| Err(error.into()))
                });
            }
            Command::Goal(goal) => self.start_goal(*goal).await?,
            Command::Draft(text) => {
                self.start_job(async move { Ok(Then::Confirm(Box::new(session.draft_goal(text).await?))) })
            }
            Command::GoalStatus => self.goal_status().await?,
            Command::Pause => session.pause_goal().await?,
            Command::Resume => self.follow(session.resume_goal(Budget::new()).await?),
            Command::Clear => session.clear_goal().await?,
            Command::Subgoal(text) => session.add_criterion(text).await?,
            Command::Memory => memory::list(&profile.memory().list().await?),
            Command::Skills => {
                skills::list(&profile.skills().in_workspace(session.workspace()).list().await?)
            }
            Command::Review => self.start_job(async move {
                let reviewed = profile.review(session.id()).await?;
                Ok(reviewed
                    .map_or(Then::Say("Nothing is waiting for a review.".to_owned()), |_| Then::Nothing))
            }),
            Command::Undo(id) => self.undo(id).await?,
            Command::Compact => {
                self.start_job(async move { session.compact().await.map(|()| Then::Nothing) })
            }
            Command::Usage => {
                let usage = session.usage().await?;
                let window = format!("about {} of {} tokens", usage.context_tokens, usage.window_tokens);
                self.screen
                    .note(PLAIN, &format!("Spent: {}\nWindow: {window}", screen::tokens(&usage.spent)));
            }
            Command::Help => self.screen.note(PLAIN, HELP),
        }
        Ok(())
    }

    fn start_job(&mut self, job: impl Future<Output = Result<Then>> + 'static) {
        self.jobs.push(Box::pin(job));
    }

    /// Waits for a goal as a job. Its outcome is not printed here, because the goal's events already show it.
    fn follow(&mut self, running: Running<GoalOutcome>) {
        self.start_job(async { running.await.map(|_| Then::Nothing) });
    }

    async fn start_goal(&mut self, goal: Goal) -> Result<()> {
        match self.session.start_goal(goal).await {
            Err(Error::GoalExists(_)) => {
                Err(Error::Conflict("a goal is unfinished; /goal resume or /goal clear it first".into()))
            }
            running => running.map(|running| self.follow(running)),
        }
    }

    async fn goal_status(&mut self) -> Result<()> {
        let text = self.session.goal().await?.map_or(
            "There is no goal. Start one with /goal TEXT.".to_owned(),
            |state| {
                let status = state
                    .outcome
                    .map_or("active".to_owned(), |end| format!("{}: {}", word(&end.status), end.reason));
                format!("{}\nturn {}/{}, {status}", describe(&state.goal), state.turns, state.max_turns)
            },
        );
        self.screen.note(PLAIN, &text);
        Ok(())
    }

    /// Undoes the given change, or else the latest one that neither the user nor an import made.
    async fn undo(&mut self, id: Option<ChangeId>) -> Result<()> {
        let changes = self.profile.changes();
        let recent = changes.list(None, RECENT_CHANGES).await?.into_iter();
        let mut learned =
            recent.filter(|it| !it.undone && !matches!(it.actor, ChangeActor::User | ChangeActor::Import));
        let id = id.or_else(|| learned.next().map(|change| change.id));
        let undo = changes
            .undo(id.ok_or(Error::NotFound("nothing has been learned that could be undone".into()))?)
            .await?;
        self.screen.note(PLAIN, &changes.show(undo).await?.info.summary);
        Ok(())
    }
}

fn describe(goal: &Goal) -> String {
    let parts = [("check", goal.checks()), ("done when", goal.criteria()), ("protect", goal.protected())];
    let lines = parts
        .into_iter()
        .flat_map(|(label, items)| items.iter().map(move |item| format!("\n  {label}: {item}")));
    format!("Goal: {}{}", goal.text(), lines.collect::<String>())
}
