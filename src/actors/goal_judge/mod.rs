//! GoalJudge: decides after each turn whether the goal is met. Checks come first, then the model, which fails open.

pub(crate) mod drafting;

use std::sync::Arc;

use actix::{Actor, Context, Handler};
use tokio::sync::{Semaphore, oneshot};
use tracing::{Instrument, Span};

use crate::actors::shared::services::Services;
use crate::base::model_error::ModelErrorKind;
use crate::base::text::one_line;
use crate::goal::{Assessment, CheckResult, Goal, JudgeFailure, ProtectedFiles, Verdict, parse_verdict};
use crate::journal::SessionState;
use crate::model::{Call, Conversation};
use crate::prompts;
use crate::storage::cluster::{Lease, while_leased};
use crate::tools::ToolContext;
use crate::transcript::{Message, Prefix, Purpose, Usage};
use crate::workspace::{Shell, blocking};

/// Dropping the other end of `reply` cancels the judging.
pub(super) struct Assess {
    pub(super) case: Case,
    pub(super) span: Span,
    pub(super) lease: Option<Arc<dyn Lease>>,
    pub(super) reply: oneshot::Sender<Assessment>,
}

impl actix::Message for Assess {
    type Result = ();
}

/// All that there is to judge.
pub(super) struct Case {
    goal: Arc<Goal>,
    protected: Arc<ProtectedFiles>,
    answer: String,
    context: ToolContext,
    services: Arc<Services>,
}

/// Enough for a reasoning model to think first. A verdict that is cut off gets four times as much.
const FIRST_OUTPUT_TOKENS: u32 = 4096;
/// Each reads its journal and holds a request of up to 32 KiB, so the other cases wait before they do.
const MAX_OPEN_QUESTIONS: usize = 256;
const MAX_CHECK_OUTPUT_BYTES: usize = 8 << 10;

pub(crate) struct GoalJudge {
    /// Shared by the judges of all threads: a check may be a whole build.
    check_slots: Arc<Semaphore>,
    question_slots: Arc<Semaphore>,
}

impl GoalJudge {
    pub(super) fn new(check_slots: Arc<Semaphore>) -> Self {
        Self { check_slots, question_slots: Arc::new(Semaphore::new(MAX_OPEN_QUESTIONS)) }
    }
}

impl Actor for GoalJudge {
    type Context = Context<Self>;
}

impl Handler<Assess> for GoalJudge {
    type Result = ();

    /// Each case is a task of its own: futures in an actor's context are all polled on every wake, and one's
    /// panic would end them all.
    fn handle(&mut self, Assess { case, span, mut reply, lease }: Assess, _: &mut Context<Self>) {
        let (check_slots, question_slots) = (self.check_slots.clone(), self.question_slots.clone());
        actix::spawn(async move {
            tokio::select! {
                biased;
                () = reply.closed() => {}
                assessment = while_leased(lease, case.assess(&check_slots, &question_slots).instrument(span)) => match assessment {
                    Ok(assessment) => drop(reply.send(assessment)),
                    // The session finds that out too, and stops.
                    Err(_) => reply.closed().await,
                },
            }
        });
    }
}

impl Case {
    pub(super) fn of(state: &SessionState, context: ToolContext, services: Arc<Services>) -> Option<Self> {
        let progress = state.active_goal()?;
        let (goal, protected) = (progress.goal.clone(), progress.protected.clone());
        Some(Self { goal, protected, answer: state.answer.clone(), context, services })
    }

    async fn assess(self, check_slots: &Semaphore, question_slots: &Semaphore) -> Assessment {
        let checks = self.run_checks(check_slots).await;
        let failed = checks
            .iter()
            .filter(|check| !check.passed)
            .map(|check| format!("`{}`", one_line(&check.check, 80)));
        let failed: Vec<_> = failed.collect();
        let (commands, passed) = (self.context.commands.clone(), failed.is_empty());
        let unmet = || Assessment::new(Verdict::Continue, format!("check failed: {}", failed.join(", ")));
        let assessment = if self.goal.checks_only && passed {
            Assessment::new(Verdict::Done, "every check passed")
        } else if self.goal.checks_only || (!passed && commands.processes.running().is_empty()) {
            unmet()
        } else {
            // A check may fail only because a process has not ended yet, so the model may still say to wait.
            let _slot = question_slots.acquire().await;
            let mut found = self.ask_model(&checks).await;
            let named = found.process.take().map(|name| commands.processes.find(&name));
            found.process = named.clone().flatten().map(|process| process.id.clone());
            match found.verdict {
                Verdict::Wait if named.is_some() && found.process.is_none() => {
                    Assessment { verdict: Verdict::Continue, wait: None, ..found }
                }
                Verdict::Wait => found,
                _ if passed => found,
                _ => Assessment { usage: found.usage, ..unmet() },
            }
        };
        Assessment { checks, ..assessment }
    }

    async fn run_checks(&self, check_slots: &Semaphore) -> Vec<CheckResult> {
        if self.goal.checks.is_empty() {
            return self.verify_protected().await.into_iter().collect();
        }
        let _slot = check_slots.acquire().await;
        // Both before and after: a check runs the agent's code, which may change a file or change it back.
        let before = self.verify_protected().await;
        let room = self.context.room / self.goal.checks.len();
        let mut results = Vec::new();
        for command in &self.goal.checks {
            let refused = |output| CheckResult { check: command.clone(), passed: false, output };
            results.push(run_check(&self.context, command, room).await.unwrap_or_else(refused));
        }
        results.extend(match before {
            Some(damaged) if !damaged.passed => Some(damaged),
            _ => self.verify_protected().await,
        });
        results
    }

    async fn verify_protected(&self) -> Option<CheckResult> {
        let (workspace, protected) = (self.context.workspace.clone(), self.protected.clone());
        if protected.is_empty() { None } else { Some(blocking(move || workspace.verify(&protected)).await) }
    }

    async fn ask_model(self, checks: &[CheckResult]) -> Assessment {
        let settings = &self.context.settings;
        let endpoint =
            match self.services.models.endpoint(settings, Purpose::Judge, self.goal.judge_model.as_deref()) {
                Ok(endpoint) => endpoint,
                Err(error) => return Assessment::failed_open(JudgeFailure::Unavailable, error.to_string()),
            };
        endpoint.learn_window().await;
        let chosen = settings.auxiliary.goal_judge.max_output_tokens.map(std::num::NonZeroU32::get);
        let first = chosen.unwrap_or(FIRST_OUTPUT_TOKENS.min(endpoint.window() / 8).max(64));
        let limit = (endpoint.room_for_output() * 2).min(32 << 10);
        let evidence = match self.services.reread(&self.context.profile, &self.context.session).await {
            Ok(stored) => blocking(move || SessionState::evidence_in(&stored.records)).await,
            Err(error) => return Assessment::failed_open(JudgeFailure::Unavailable, error.to_string()),
        };
        let processes =
            Vec::from_iter(self.context.commands.processes.running().iter().map(|process| process.line()));
        let request = prompts::judge_request(&self.goal, checks, evidence, &self.answer, &processes, limit);
        let mut conversation = Conversation::new(
            endpoint,
            &Prefix { system: prompts::JUDGE_SYSTEM.to_owned(), ..Prefix::default() },
        );
        conversation.push(&Message::from_runtime(request));

        let mut usage = Usage::default();
        let more = first.saturating_mul(4);
        for room in [first, more] {
            let call = Call {
                max_output_tokens: Some(room),
                timeout: Some(settings.goals.judge_timeout.0),
                ..Call::quiet(Purpose::Judge, &self.context.profile, &self.context.session)
            };
            let reply = match conversation.ask(call).await {
                Ok(reply) => reply,
                Err(error) => return Assessment { usage, ..failure(error.kind, &error.message) },
            };
            usage += reply.usage;
            // An object in the middle of unfinished prose may be a draft; one at the start is the answer.
            let trusted = !reply.cut_off || reply.text.trim_start().starts_with(['{', '`']);
            match parse_verdict(&reply.text).filter(|_| trusted) {
                Some(assessment) => return Assessment { usage, ..assessment },
                None if reply.cut_off => {}
                None => {
                    return Assessment {
                        usage,
                        ..failure(ModelErrorKind::EmptyAnswer, &one_line(&reply.text, 200))
                    };
                }
            }
        }
        let message = format!(
            "the judge was cut off at {first} tokens and again at {more}; raise `auxiliary.goal_judge.max_output_tokens`"
        );
        Assessment { usage, ..Assessment::failed_open(JudgeFailure::CutOff, message) }
    }
}

/// Keeps about `room` bytes of the output. The error is why it may not run.
pub(super) async fn run_check(
    context: &ToolContext,
    command: &str,
    room: usize,
) -> Result<CheckResult, String> {
    context.approve("check", &serde_json::json!({"command": command}).to_string(), true).await?;
    let shell = Shell {
        folder: context.workspace(),
        timeout: context.settings.goals.check_timeout.0,
        room: room.clamp(1 << 10, MAX_CHECK_OUTPUT_BYTES),
        secrets: &context.secrets,
        commands: &context.commands,
    };
    let finished = shell.run(command).await;
    Ok(CheckResult { check: command.to_owned(), passed: finished.succeeded, output: finished.report() })
}

fn failure(kind: ModelErrorKind, detail: &str) -> Assessment {
    let (cause, message) = match kind {
        ModelErrorKind::EmptyAnswer => (
            JudgeFailure::Unreadable,
            format!(
                "the judge's answer was unreadable, with no verdict in it ({detail}); try a stronger judge model"
            ),
        ),
        ModelErrorKind::Unauthorized => {
            (JudgeFailure::Unauthorized, format!("the judge is not authorised: {detail}"))
        }
        ModelErrorKind::TimedOut => {
            (JudgeFailure::TimedOut, format!("the judge timed out (`goals.judge_timeout`): {detail}"))
        }
        _ => (JudgeFailure::Unavailable, format!("the judge is unavailable: {detail}")),
    };
    Assessment::failed_open(cause, message)
}
