//! Runs one prompt, which is a command, the start of a skill or a message.

use std::time::Duration;

use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, ContentBlock, SessionUpdate,
    StopReason, ToolCall, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, UnstructuredCommandInput,
};
use sedulo::{Error, GoalOutcome, GoalStatus, Profile, Result, Running, Session, SkillState, TurnEnding};
use tokio_util::sync::CancellationToken;

use super::calls::new_id;
use super::editor::{Editor, excerpt};
use super::{content, permission};
use crate::common::approve::{Answer, visible};
use crate::common::attachments::Attached;
use crate::common::changed_files::{file_lines, rewind_summary, rewind_target, turn_to_diff};
use crate::common::goal_command::{self, Next};
use crate::common::output::brief;
use crate::common::output::fenced;
use crate::common::typed::command_in;

const MAX_DIFF_BYTES: usize = 256 << 10;
/// A message that was queued starts its turn only after the first cancel, so the cancel is repeated this often.
const CANCEL_INTERVAL: Duration = Duration::from_millis(250);

/// Each command's name, what it does, and what may follow it.
const COMMANDS: [(&str, &str, Option<&str>); 5] = [
    (
        "goal",
        "Work until a goal is met",
        Some("TEXT [--check CMD] [--done-when TEXT], or draft TEXT, resume, status, pause or clear"),
    ),
    ("subgoal", "Add a criterion to the goal", Some("TEXT")),
    ("diff", "Show what the session, or one turn, changed", Some("[TURN]")),
    ("rewind", "Put the files back to after a turn, or to the start", Some("[TURN] or --undo")),
    ("compact", "Summarise the conversation, to make room", None),
];

/// Lists the commands, and then the skills whose names no command has.
pub async fn available_commands(profile: &Profile, session: &Session) -> SessionUpdate {
    // Skills that cannot be listed only make the menu shorter.
    let mut skills = profile.skills().in_workspace(session.workspace()).list().await.unwrap_or_default();
    skills.retain(|it| {
        it.state != SkillState::Quarantined && COMMANDS.iter().all(|(name, ..)| *name != it.name)
    });
    let skills =
        skills.iter().map(|skill| (skill.name.as_str(), skill.description.as_str(), Some("[ARGUMENTS]")));
    let command = |(name, about, hint): (&str, &str, Option<&str>)| {
        let input = hint.map(|hint| AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(hint)));
        AvailableCommand::new(name, about).input(input)
    };
    let commands = COMMANDS.into_iter().map(command).chain(skills.map(command));
    SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands.collect()))
}

pub struct Ending {
    pub reason: StopReason,
    /// Markdown to show after the session's events.
    pub remark: Option<String>,
}

impl Ending {
    const SILENT: Self = Self { reason: StopReason::EndTurn, remark: None };
    const CANCELLED: Self = Self { reason: StopReason::Cancelled, remark: None };

    fn saying(text: String, warnings: &[String]) -> Self {
        let remark = warnings.iter().fold(text, |text, warning| format!("{text}\n\nWarning: {warning}"));
        Self { reason: StopReason::EndTurn, remark: Some(remark) }
    }
}

pub struct Prompt {
    pub profile: Profile,
    pub session: Session,
    pub editor: Editor,
    pub cancel: CancellationToken,
}

impl Prompt {
    pub async fn run(&self, blocks: Vec<ContentBlock>) -> Result<Ending> {
        let workspace = self.session.workspace().to_owned();
        let reading = tokio::task::spawn_blocking(move || content::read(blocks, &workspace)).await;
        let (typed, attached) =
            reading.map_err(|cause| Error::System(format!("cannot read the files: {cause}")))??;
        if self.cancel.is_cancelled() {
            return Ok(Ending::CANCELLED);
        }
        match command_in(&typed) {
            Some(("goal", text)) => self.goal(text, &attached).await,
            Some(("subgoal", text)) => self.session.add_criterion(text).await.map(|()| Ending::SILENT),
            Some(("diff", text)) => self.diff(text).await,
            Some(("rewind", text)) => self.rewind(text).await,
            Some(("compact", "")) => match self.cancel.run_until_cancelled(self.session.compact()).await {
                Some(compacted) => compacted.map(|()| Ending::SILENT),
                None => Ok(Ending::CANCELLED),
            },
            _ => self.message(&typed, attached).await,
        }
    }

    async fn message(&self, typed: &str, attached: Attached) -> Result<Ending> {
        let text =
            match self.profile.skills().in_workspace(self.session.workspace()).invocation(typed).await? {
                Some(invocation) => invocation,
                None if command_in(typed).is_some_and(|(name, _)| !name.is_empty()) => {
                    let names = COMMANDS.map(|(name, ..)| format!("/{name}")).join(", ");
                    let typed = brief(typed, 40);
                    return Err(Error::InvalidInput(format!(
                        "`{typed}` is not a command; use {names} or a skill"
                    )));
                }
                None => typed.to_owned(),
            };
        let turn = self
            .follow(self.session.steer_with_images(text + &attached.text, attached.images).await?)
            .await?;
        let reason = match turn.ending {
            TurnEnding::CutOff | TurnEnding::TokenBudget => StopReason::MaxTokens,
            TurnEnding::IterationLimit => StopReason::MaxTurnRequests,
            TurnEnding::Cancelled => StopReason::Cancelled,
            _ => StopReason::EndTurn,
        };
        turn.error.map_or(Ok(Ending { reason, remark: None }), |error| Err(error.into()))
    }

    /// Waits for work that is stored and under way. A cancel that came while it was being stored still stops it.
    async fn follow<T>(&self, mut running: Running<T>) -> Result<T> {
        if let Some(outcome) = self.cancel.run_until_cancelled(&mut running).await {
            return outcome;
        }
        loop {
            self.session.cancel().await?;
            if let Ok(outcome) = tokio::time::timeout(CANCEL_INTERVAL, &mut running).await {
                return outcome;
            }
        }
    }

    async fn goal(&self, text: &str, attached: &Attached) -> Result<Ending> {
        let running = match goal_command::run(&self.session, text, attached).await? {
            Next::Nothing => return Ok(Ending::SILENT),
            Next::Say(text) => return Ok(Ending::saying(fenced("text", &text), &[])),
            Next::Follow(running) => running,
            Next::Draft(wish) => match self.draft(wish, attached).await? {
                Some(running) => running,
                None => return Ok(Ending::saying("The goal was not started.".to_owned(), &[])),
            },
        };
        let outcome = match self.follow(running).await {
            Err(Error::GoalCleared) => return Ok(Ending::SILENT),
            outcome => outcome?,
        };
        let is_spent = outcome.status == GoalStatus::OutOfBudget;
        let reason = if is_spent { StopReason::MaxTurnRequests } else { StopReason::EndTurn };
        Ok(Ending { reason, remark: goal_command::hints(&outcome) })
    }

    /// Has a goal drafted, and starts it if the user agrees. Its checks are commands that a model wrote.
    async fn draft(&self, wish: String, attached: &Attached) -> Result<Option<Running<GoalOutcome>>> {
        let Some(goal) = self.cancel.run_until_cancelled(self.session.draft_goal(wish)).await.transpose()?
        else {
            return Ok(None);
        };
        let (id, shown) = (new_id(), fenced("text", &visible(&goal_command::describe(&goal))));
        let call = ToolCall::new(id.clone(), "Start this goal?").content(vec![shown.into()]);
        self.editor.send(SessionUpdate::ToolCall(call.clone()));
        let given = self.cancel.run_until_cancelled(permission::ask(&self.editor, call, None)).await;
        let is_agreed = given.flatten() == Some(Answer::Yes);
        let status = if is_agreed { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
        let update = ToolCallUpdate::new(id, ToolCallUpdateFields::new().status(status));
        self.editor.send(SessionUpdate::ToolCallUpdate(update));
        if !is_agreed {
            return Ok(None);
        }
        let goal = attached.images.iter().cloned().fold(goal, sedulo::Goal::image);
        goal_command::start(&self.session, goal).await.map(Some)
    }

    async fn diff(&self, flags: &str) -> Result<Ending> {
        let diff = self.session.diff(turn_to_diff(flags)?).await?;
        let text = match diff.files.is_empty() {
            true => "No files were changed.".to_owned(),
            false => excerpt("diff", &diff.diff, MAX_DIFF_BYTES),
        };
        Ok(Ending::saying(text, &diff.warnings))
    }

    async fn rewind(&self, flags: &str) -> Result<Ending> {
        let rewind = self.session.rewind(rewind_target(flags)?).await?;
        let mut text = rewind_summary(&rewind, "/rewind");
        if !rewind.files.is_empty() {
            text = format!(
                "{}\n\n{text}",
                fenced("text", &Vec::from_iter(file_lines(&rewind.files)).join("\n"))
            );
        }
        Ok(Ending::saying(text, &rewind.warnings))
    }
}
