//! The tool `delegate_task`, which gives work to sub-agents.

use futures_util::{FutureExt, StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError, Writes, given};
use crate::base::id::SessionId;
use crate::base::text::clip;
use crate::base::timeout::Timer;
use crate::storage::Pending;
use crate::transcript::{ToolResult, Turn, TurnEnding};

/// Lets a tool start sub-agents without depending on the actors.
pub(crate) trait Delegate: Send + Sync + std::fmt::Debug {
    /// Reserves this many sub-agents from the turn's allowance. If there are not enough left, it reserves none.
    fn reserve(&self, children: usize) -> Result<(), String>;

    /// Runs one sub-agent to the end of its turn. Dropping the future stops the sub-agent, which counts
    /// among `writes` until it has stopped.
    fn run(&self, task: String, writes: &Writes) -> Pending<(SessionId, Turn)>;
}

pub(super) struct DelegateTask;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    goal: Option<String>,
    /// All that it needs to know: it sees none of this conversation
    context: Option<String>,
    /// Several, to run in parallel
    tasks: Option<Vec<Task>>,
}

#[derive(Deserialize, JsonSchema)]
struct Task {
    goal: String,
    context: Option<String>,
}

impl Tool for DelegateTask {
    const NAME: &str = "delegate_task";
    const DESCRIPTION: &str =
        "Give self-contained work to sub-agents in the same workspace, and get their answers.";
    const TOOLSET: &str = "delegation";
    type Args = Args;
    type Output = String;

    async fn call(&self, args: Args, context: &ToolContext) -> Result<String, ToolError> {
        let delegate = context.delegate.as_ref().ok_or("no sub-agent can be started from here")?;
        let tasks = args.tasks.filter(|tasks| !tasks.is_empty());
        let tasks =
            tasks.unwrap_or_else(|| vec![Task { goal: args.goal.unwrap_or_default(), context: None }]);
        if tasks.iter().any(|task| task.goal.trim().is_empty()) {
            return Err("give `goal`, or `tasks` with a goal each".into());
        }
        delegate.reserve(tasks.len())?;
        let (max_bytes, shared) = (context.max_output_bytes / tasks.len(), given(args.context));
        let briefs: Vec<_> = (tasks.into_iter())
            .map(|task| {
                Vec::from_iter([Some(task.goal), shared.clone(), given(task.context)].into_iter().flatten())
                    .join("\n\n")
            })
            .collect();
        let limit = context.settings.agent.tool_timeout.0;
        let mut reports = Vec::from_iter((1..=briefs.len()).map(|number| {
            format!("Task {number} was not started, because the time ran out (`agent.tool_timeout`).")
        }));
        let mut started = 0;
        let running = stream::iter(briefs).enumerate().map(|(index, brief)| {
            started += 1;
            delegate.run(brief, &context.writes).map(move |outcome| (index, outcome))
        });
        let finished = running.buffer_unordered(context.settings.delegation.max_concurrent_children.get());
        // Dropping the stream stops the sub-agents that still run, and the answers so far are kept.
        let finished: Vec<_> = finished.take_until(Timer::after(limit)).collect().await;
        for (number, report) in (1..).zip(&mut reports[..started]) {
            *report = format!(
                "Task {number} was stopped after {limit:?} (`agent.tool_timeout`); it may have done part of its work."
            );
        }
        let has_outcome = !finished.is_empty();
        for (index, outcome) in finished {
            reports[index] = report(index + 1, outcome, max_bytes);
        }
        if has_outcome { Ok(reports.join("\n\n")) } else { Err(reports.join("\n\n").into()) }
    }
}

fn report(number: usize, outcome: crate::base::error::Result<(SessionId, Turn)>, max_bytes: usize) -> String {
    match outcome {
        Ok((id, Turn { ending: TurnEnding::Answered, text, .. })) => {
            format!("Task {number} (session {id}):\n{}", clip(&text, max_bytes))
        }
        Ok((id, turn)) => {
            let cause = turn.error.map_or_else(|| format!("{:?}", turn.ending), |error| error.to_string());
            format!("Task {number} (session {id}) did not finish: {cause}\n{}", clip(&turn.text, max_bytes))
        }
        Err(error) => format!("Task {number} failed: {error}"),
    }
}

/// Gives the sessions that a result of this tool names. A sub-agent's answer can imitate these lines.
pub(crate) fn sub_agents_in(result: &ToolResult) -> impl Iterator<Item = SessionId> {
    let lines = result.text.lines().filter(|_| result.name == DelegateTask::NAME);
    lines.filter_map(|line| {
        Some(line.strip_prefix("Task ")?.split_once(" (session ")?.1.split_once(')')?.0.into())
    })
}
