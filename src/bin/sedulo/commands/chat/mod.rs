//! `chat`. On a terminal the prompt is always open; from a pipe, each line waits for the work before it.

mod actions;
mod command;
mod input;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use sedulo::{Approval, Author, Goal, Message, Profile, Session};

use super::args::{Global, Place};
use super::exit::{Exit, Outcome};
use super::interrupt::{Interrupts, Signalled};
use super::output::{self, BOLD, DIM, PLAIN};
use super::screen::Screen;
use super::{approve, review, work};
use input::{Input, Typed};

/// The history that the arrow keys recall comes from this many sessions, so deleting one removes its lines.
const HISTORY_SESSIONS: usize = 5;

/// Work under way, which gives what to do when it has ended.
type Job = LocalBoxFuture<'static, sedulo::Result<Then>>;

enum Then {
    Nothing,
    Say(String),
    Confirm(Box<Goal>),
}

struct Chat {
    profile: Profile,
    session: Session,
    screen: Screen,
    jobs: FuturesUnordered<Job>,
    /// What the next `y` or `n` answers.
    approval: Option<Approval>,
    draft: Option<Goal>,
    failed: bool,
}

pub async fn run(global: &Global, profile: &Profile, place: Place) -> Outcome {
    let (mut signals, session) = (Interrupts::catch()?, work::session_at(profile, &place).await?);
    let mut events = session.events();
    let mut input = Input::start(history(profile).await?)?;
    let interactive = input.is_interactive();
    let mut approvals = interactive.then(|| session.approvals());
    let (screen, jobs) = (Screen::for_chat(global.json), FuturesUnordered::new());
    let mut chat =
        Chat { profile: profile.clone(), session, screen, jobs, approval: None, draft: None, failed: false };
    let mut exit = Exit::Done;
    loop {
        chat.approval.take_if(|approval| !approval.is_waiting());
        tokio::select! {
            biased;
            signal = signals.next() => if signal == Signalled::Interrupt && !chat.jobs.is_empty() {
                chat.interrupt().await;
            } else {
                exit = Exit::Interrupted;
                break;
            },
            Some(event) = events.next() => chat.screen.show(&event),
            Some(ended) = chat.jobs.next() => chat.ended(ended),
            Some(approval) = approve::next(&mut approvals), if chat.approval.is_none() => {
                chat.screen.note(BOLD, &approve::question(&approval));
                chat.approval = Some(approval);
            }
            typed = input.next(), if interactive || chat.jobs.is_empty() => match typed {
                Some(Typed::Line(line)) => chat.take(&line).await,
                Some(Typed::Interrupt) => chat.interrupt().await,
                None => break,
            },
        }
    }
    drop((input, signals));
    chat.session.close().await?;
    std::iter::from_fn(|| events.try_next()).for_each(|event| chat.screen.show(&event));
    if exit == Exit::Done {
        review::finish(profile, &chat.session, &mut events, &mut chat.screen).await;
    }
    let again = global.command_line(&["chat", "--session", chat.session.id().as_str()]);
    chat.screen.note(DIM, &format!("To go on: {again}"));
    Ok(if chat.failed && !interactive && exit == Exit::Done { Exit::Failed } else { exit })
}

async fn history(profile: &Profile) -> sedulo::Result<Vec<String>> {
    let mut lines = Vec::new();
    for session in profile.sessions(None, HISTORY_SESSIONS + 1).await?.iter().rev() {
        // One that cannot be read only shortens the history.
        let messages = profile.transcript(&session.id).await.unwrap_or_default().into_iter();
        let typed = messages.filter(|message| matches!(message, Message::User { author: Author::User, .. }));
        lines.extend(typed.map(|message| output::harmless(message.text())).filter(|text| text.len() < 4096));
    }
    Ok(lines)
}

impl Chat {
    async fn take(&mut self, line: &str) {
        let answer = approve::answer(line);
        let (approval, draft) = (self.approval.take().filter(Approval::is_waiting), self.draft.take());
        let outcome = match (answer, approval, draft) {
            (Some(true), Some(approval), _) => return approval.allow(),
            (Some(true), None, Some(goal)) => self.start_goal(goal).await.map_err(|error| error.to_string()),
            (Some(false), Some(_), _) | (Some(false), _, Some(_)) => {
                return self.screen.note(DIM, "declined");
            }
            _ if line.trim().is_empty() => return,
            _ => match command::parse(line) {
                Ok(command) => self.obey(command).await.map_err(|error| error.to_string()),
                Err(message) => Err(message),
            },
        };
        outcome.unwrap_or_else(|message| self.fail(&message));
    }

    fn ended(&mut self, outcome: sedulo::Result<Then>) {
        match outcome {
            Ok(Then::Nothing) | Err(sedulo::Error::GoalCleared) => {}
            Ok(Then::Say(text)) => self.screen.note(PLAIN, &text),
            Ok(Then::Confirm(goal)) => {
                self.screen.note(PLAIN, &actions::describe(&goal));
                self.screen.note(BOLD, "Start this goal? [y/N]");
                self.draft = Some(*goal);
            }
            Err(error) => self.fail(&error.to_string()),
        }
    }

    async fn interrupt(&mut self) {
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
        self.screen.note(output::BAD, &format!("error: {message}"));
    }
}
