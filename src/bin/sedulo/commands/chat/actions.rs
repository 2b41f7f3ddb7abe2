//! The state of a chat, and what each typed line does. All work runs as jobs, so the keys are always read.

use std::collections::VecDeque;
use std::io::IsTerminal;

use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use sedulo::{Approval, Error, Goal, Profile, Result, Session};

use super::commands::{self, Call, Job, Then};
use super::input::Entered;
use super::{goals, shell};
use crate::common::approve::Answer;
use crate::common::attachments::Attached;
use crate::common::goal_command;
use crate::common::output::{BAD, BOLD, DIM, ODD, PLAIN, Stream, brief};
use crate::common::screen::Screen;

/// How many `!` commands the next message tells the model about.
const MAX_ATTACHED_COMMANDS: usize = 8;

/// The work that is under way.
#[derive(Default)]
pub struct Jobs {
    /// The requests to cancel the session's work. The lines wait for them, and a further Esc does not drop them.
    cancels: FuturesUnordered<Job>,
    /// One job for each line that has been entered. They run one after another, so lines take effect in their order.
    lines: VecDeque<Job>,
    /// The waits for the session's turns and goal.
    followed: FuturesUnordered<Job>,
    /// The chat's own slow work, and the name of the latest.
    own: FuturesUnordered<Job>,
    own_name: String,
}

impl Jobs {
    pub fn is_empty(&self) -> bool {
        self.cancels.is_empty() && !self.has_work()
    }

    /// Whether there is anything to stop. An earlier key's request to cancel does not count.
    fn has_work(&self) -> bool {
        !(self.lines.is_empty() && self.followed.is_empty() && self.own.is_empty())
    }

    /// Waits for any job to end. Returns `None` at once if there is none.
    pub async fn next(&mut self) -> Option<Result<Then>> {
        if let Some(ended) = self.cancels.next().await {
            return Some(ended);
        }
        tokio::select! {
            biased;
            Some(ended) = OptionFuture::from(self.lines.front_mut()) => {
                self.lines.pop_front();
                Some(ended)
            }
            Some(ended) = self.followed.next() => Some(ended),
            Some(ended) = self.own.next() => Some(ended),
            else => None,
        }
    }
}

pub struct Chat {
    profile: Profile,
    pub session: Session,
    pub screen: Screen,
    pub jobs: Jobs,
    /// The call that waits for the user's answer.
    pub approval: Option<Approval>,
    /// The drafted goal that waits for the user's next `y` or `n`.
    draft: Option<Goal>,
    /// The output of the `!` commands since the last message.
    attachments: VecDeque<String>,
    /// Where that output is printed.
    shell_output: Stream,
    /// Whether any line has led to an error. A chat that reads from a pipe then exits with 1.
    pub failed: bool,
    /// The turn whose error was shown last. Every line that steered a turn ends with that turn's error.
    failed_turn: Option<u32>,
    pub has_quit: bool,
}

impl Chat {
    pub fn new(profile: Profile, session: Session, json: bool) -> Self {
        Self {
            profile,
            session,
            screen: Screen::for_chat(json),
            jobs: Jobs::default(),
            approval: None,
            draft: None,
            attachments: VecDeque::new(),
            shell_output: if json { Stream::Err } else { Stream::Out },
            failed: false,
            failed_turn: None,
            has_quit: false,
        }
    }

    /// Returns what the chat itself is doing or waiting for.
    pub fn task(&self) -> Option<String> {
        match &self.approval {
            Some(_) => Some("waiting for y, a or n".to_owned()),
            None => (!self.jobs.own.is_empty()).then(|| self.jobs.own_name.clone()),
        }
    }

    /// Takes a line as the answer to an open question, or else as a command or a message.
    pub fn handle_line(&mut self, line: Entered) {
        match (Answer::read(&line.text), self.draft.take()) {
            (Some(answer), _) if let Some(approval) = self.approval.take() => return answer.give(approval),
            (Some(Answer::Yes), Some(goal)) => return self.queue(goals::start(self.session.clone(), goal)),
            (Some(Answer::No), Some(_)) => return self.screen.note(DIM, "declined"),
            _ if line.text.trim().is_empty() => return,
            _ => {}
        }
        // A line that starts like a Markdown picture is a message.
        if let Some(command) = line.text.strip_prefix('!').filter(|rest| !rest.starts_with('[')) {
            return self.run_shell(command.trim().to_owned());
        }
        match commands::find(&line.text) {
            Ok(Some((command, text))) => {
                let (profile, session) = (self.profile.clone(), self.session.clone());
                self.jobs.lines.push_back((command.run)(Call { profile, session, text: text.to_owned() }));
            }
            Ok(None) => self.say(line, None),
            Err(error) => self.say(line, Some(error)),
        }
    }

    fn queue(&mut self, job: impl Future<Output = Result<Then>> + 'static) {
        self.jobs.lines.push_back(Box::pin(job));
    }

    /// Sends a message with its attachments, or starts the skill that it names. A call that waits for approval is
    /// declined, so that the agent reads the message. `unless_skill` is the error for a line that only a skill can explain.
    fn say(&mut self, Entered { text, shown }: Entered, unless_skill: Option<Error>) {
        if unless_skill.is_none() {
            self.approval = None;
        }
        let skills = self.profile.skills().in_workspace(self.session.workspace());
        // A script's lines arrive all at once, and each is meant as a turn of its own.
        let (session, steers) = (self.session.clone(), std::io::stdin().is_terminal());
        let commands =
            unless_skill.is_none().then(|| String::from_iter(std::mem::take(&mut self.attachments)));
        self.queue(async move {
            let text = match (skills.invocation(&text).await?, unless_skill) {
                (Some(invocation), _) => invocation,
                (None, Some(error)) => return Err(error),
                (None, None) => text,
            };
            let workspace = session.workspace().to_owned();
            let reading = tokio::task::spawn_blocking(move || Attached::mentioned_in(&shown, &workspace));
            let Attached { text: files, images, notes } =
                reading.await.map_err(|cause| Error::System(format!("cannot read the files: {cause}")))?;
            for note in notes {
                let (style, note) = note.map_or_else(|problem| (ODD, problem), |note| (DIM, note));
                Stream::Err.line(style, &format!("  {note}"));
            }
            let text = text + &commands.unwrap_or_default() + &files;
            let turn = if steers {
                session.steer_with_images(text, images).await?
            } else {
                session.send_with_images(text, images).await?
            };
            Ok(Then::Follow(Box::pin(async {
                let turn = turn.await?;
                Ok(turn.error.map_or(Then::Nothing, |error| Then::FailTurn(turn.number, error.into())))
            })))
        });
    }

    fn run_shell(&mut self, command: String) {
        if command.is_empty() {
            return self.fail(&Error::InvalidInput("! needs a command after it".to_owned()));
        }
        let (workspace, stream) = (self.session.workspace().to_owned(), self.shell_output);
        self.jobs.lines.push_back(commands::ready(Then::run(&brief(&command, 120), async move {
            let ran = shell::run(&command, &workspace, stream).await;
            ran.map(Then::Attach).map_err(|cause| Error::System(format!("cannot run the command: {cause}")))
        })));
    }

    pub fn job_ended(&mut self, outcome: Result<Then>) {
        match outcome {
            Ok(Then::Nothing) | Err(Error::GoalCleared) => {}
            Ok(Then::Say(text)) => {
                self.screen.note(PLAIN, &text);
                self.screen.refresh_status();
            }
            Ok(Then::Follow(job)) => self.jobs.followed.push(job),
            Ok(Then::Run(name, job)) => {
                self.jobs.own_name = name;
                self.jobs.own.push(job);
            }
            Ok(Then::Confirm(goal)) => {
                self.screen.note(PLAIN, &goal_command::describe(&goal));
                self.screen.note(BOLD, "Start this goal? [y/N]");
                self.draft = Some(*goal);
            }
            Ok(Then::Attach(text)) => {
                self.attachments.push_back(text);
                self.attachments.drain(..self.attachments.len().saturating_sub(MAX_ATTACHED_COMMANDS));
            }
            Ok(Then::FailTurn(number, error)) => {
                if self.failed_turn.replace(number) != Some(number) {
                    self.fail(&error);
                }
            }
            Ok(Then::Quit) => self.has_quit = true,
            Err(error) => self.fail(&error),
        }
    }

    /// Handles Esc and Ctrl-C: drops the chat's own work and any open question, and cancels the session's work. Returns
    /// whether there was anything to stop.
    pub fn interrupt(&mut self) -> bool {
        let was_busy = self.jobs.has_work() || self.draft.is_some();
        if self.draft.take().is_some() || !self.jobs.own.is_empty() {
            self.screen.note(ODD, "  stopped");
        }
        self.jobs.own.clear();
        self.jobs.lines.clear();
        // If the question were dropped first, the model would take that for a denial and go on.
        let (session, approval) = (self.session.clone(), self.approval.take());
        self.jobs.cancels.push(Box::pin(async move {
            session.cancel().await?;
            drop(approval);
            Ok(Then::Nothing)
        }));
        was_busy
    }

    /// Leaves once the lines that have been entered have taken effect, or at once if the user asks twice.
    pub fn quit(&mut self, is_repeated: bool) {
        self.has_quit = is_repeated;
        self.jobs.lines.push_back(commands::ready(Then::Quit));
    }

    fn fail(&mut self, error: &Error) {
        self.failed = true;
        self.screen.note(BAD, &format!("error: {error}"));
    }
}
