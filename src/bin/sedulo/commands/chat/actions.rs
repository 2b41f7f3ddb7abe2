//! What each of the chat's commands does. Whatever can take long becomes a job, so the prompt stays open.

use sedulo::{Budget, ChangeActor, ChangeId, Error, Goal, GoalOutcome, Result, Running};

use super::command::{Command, HELP};
use super::{Chat, Then};
use crate::cli::output::{PLAIN, word};
use crate::cli::{memory, screen, skills};

const RECENT_CHANGES: usize = 100;

impl Chat {
    pub(super) async fn obey(&mut self, command: Command) -> Result<()> {
        let (session, profile) = (self.session.clone(), self.profile.clone());
        match command {
            Command::Say(text) => {
                let running = session.send(text).await?;
                self.begin(async {
                    running.await?.error.map_or(Ok(Then::Nothing), |error| Err(error.into()))
                });
            }
            Command::Goal(goal) => self.start_goal(*goal).await?,
            Command::Draft(wish) => {
                self.begin(async move { Ok(Then::Confirm(Box::new(session.draft_goal(wish).await?))) })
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
            Command::Review => self.begin(async move {
                let reviewed = profile.review(session.id()).await?;
                Ok(reviewed
                    .map_or(Then::Say("Nothing is waiting for a review.".to_owned()), |_| Then::Nothing))
            }),
            Command::Undo(id) => self.undo(id).await?,
            Command::Compact => self.begin(async move { session.compact().await.map(|()| Then::Nothing) }),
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

    fn begin(&mut self, job: impl Future<Output = Result<Then>> + 'static) {
        self.jobs.push(Box::pin(job));
    }

    /// The goal's events tell how it ends.
    fn follow(&mut self, running: Running<GoalOutcome>) {
        self.begin(async { running.await.map(|_| Then::Nothing) });
    }

    pub(super) async fn start_goal(&mut self, goal: Goal) -> Result<()> {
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

pub(super) fn describe(goal: &Goal) -> String {
    let parts = [("check", goal.checks()), ("done when", goal.criteria()), ("protect", goal.protected())];
    let lines = parts
        .into_iter()
        .flat_map(|(label, items)| items.iter().map(move |item| format!("\n  {label}: {item}")));
    format!("Goal: {}{}", goal.text(), lines.collect::<String>())
}
