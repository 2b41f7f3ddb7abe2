//! Finds what has been learned that matches a goal or its failed checks, so that the goal's next message can name it.

use std::rc::Rc;
use std::time::Duration;

use super::live_session::LiveSession;
use crate::actors::shared::messages::{FindHints, ReadCatalog, Request};
use crate::base::timeout::within;
use crate::goal::CheckResult;
use crate::journal::Input;
use crate::learning::skills::Topic;
use crate::library::HintRequest;
use crate::prompts;
use crate::tools::{ToolContext, Toolbox};

/// How long a goal may wait for its hints. After that it goes on without them.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// What is needed to give one session its hints.
pub(super) struct Hinter {
    session: Rc<LiveSession>,
    context: ToolContext,
    can_load_skills: bool,
}

impl Hinter {
    pub(super) fn new(session: &Rc<LiveSession>, tools: &Toolbox, context: &ToolContext) -> Box<Self> {
        let can_load_skills = tools.has("skill_view");
        Box::new(Self { session: session.clone(), context: context.clone(), can_load_skills })
    }

    /// Returns the text of the goal that a request starts, if that goal has no baseline that would find its hints.
    pub(super) fn goal_without_baseline(request: &Request) -> Option<String> {
        let request = if let Request::Forwarded(_, request) = request { &**request } else { request };
        let Request::RunGoal(input, _) = request else { return None };
        let Input::Start { goal, .. } = &**input else { return None };
        (!goal.watches_files()).then(|| goal.text.clone())
    }

    pub(super) async fn before_start(self: Box<Self>, goal: String) {
        Box::pin(self.give(Topic { goal, failures: String::new() }, Vec::new())).await;
    }

    /// Finds the hints for the checks that have failed, and also for the goal's own words if its run is starting.
    pub(super) async fn after_checks(self: Box<Self>, checks: Vec<&CheckResult>, is_starting: bool) {
        // Even the choice of hints must not tell the agent anything of a hidden check.
        let failed = checks.into_iter().filter(|check| !check.passed && !check.hidden);
        let failures = String::from_iter(failed.map(|check| format!("{}\n", check.output)));
        let Some(goal) = self.session.machine().state().active_goal().map(|it| it.goal.clone()) else {
            return;
        };
        if is_starting || !failures.is_empty() {
            let loaded = if goal.fresh_context { Vec::new() } else { self.session.loaded_skills() };
            let goal = if is_starting { goal.text.clone() } else { String::new() };
            Box::pin(self.give(Topic { goal, failures }, loaded)).await;
        }
    }

    async fn give(&self, topic: Topic, loaded: Vec<String>) {
        let (profile, writer) = (&self.session.entry.profile, self.context.writer.clone());
        let finding = async {
            let memory = profile.read_memory_in(writer.thread.clone(), writer.project.clone());
            let catalog = match self.can_load_skills {
                true => {
                    profile.ask(ReadCatalog { workspace: Some(self.context.workspace().to_owned()) }).await?
                }
                false => Default::default(),
            };
            let memory = memory.await?;
            profile.ask(FindHints(HintRequest { topic, writer, catalog, memory, loaded })).await
        };
        let hints = within(LONGEST_WAIT, finding).await.transpose().unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot look for the skills and notes that match a goal");
            None
        });
        self.session.set_hints(self.context.secrets.redact(prompts::hints(&hints.unwrap_or_default())));
    }
}
