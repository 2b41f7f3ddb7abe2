//! The routes that start, read, pause, resume and clear a session's goal.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use sedulo::{AnswerSchema, Budget, Effort, Error, Goal, GoalId, GoalState, Session, SessionId};
use serde::Deserialize;

use super::images::{self, NewImage};
use crate::server::api::{Api, NoContent, Nothing, Output};
use crate::server::call::Call;
use crate::server::idempotency::Quotes;
use crate::server::openapi::Responses;
use crate::server::problem::{Answer, Cause, Problem};

pub fn add(api: &mut Api) {
    api.add(
        "GET /v1/profiles/{profile}/sessions/{session}/goal",
        "get_goal: Get the goal and its progress",
        show,
    );
    api.add("POST /v1/profiles/{profile}/sessions/{session}/goal", "start_goal: Start a goal", start);
    api.add(
        "DELETE /v1/profiles/{profile}/sessions/{session}/goal",
        "clear_goal: Stop the goal and forget it",
        clear,
    );
    api.add(
        "POST /v1/profiles/{profile}/sessions/{session}/goal/pause",
        "pause_goal: Pause the goal at once",
        pause,
    );
    api.add(
        "POST /v1/profiles/{profile}/sessions/{session}/goal/resume",
        "resume_goal: Resume the goal with a fresh budget, and add to it",
        resume,
    );
    api.add(
        "POST /v1/profiles/{profile}/sessions/{session}/goal/criteria",
        "add_criterion: Add a criterion to the goal",
        add_criterion,
    );
}

/// A response that holds the goal's state just after the request took effect.
struct GoalResponse(SessionId, GoalState);

impl GoalResponse {
    async fn of(session: Session) -> Answer<Self> {
        Ok(Self(session.id().clone(), session.goal().await?.ok_or(Error::GoalCleared)?))
    }
}

impl IntoResponse for GoalResponse {
    fn into_response(self) -> Response {
        (Extension(Quotes(self.0)), Json(self.1)).into_response()
    }
}

impl Output for GoalResponse {
    fn describe(responses: &mut Responses<'_>) {
        Json::<GoalState>::describe(responses);
    }
}

async fn show(call: Call, _: Nothing) -> Answer<Json<GoalState>> {
    let goal = call.profile()?.goal(call.session_id()).await?;
    goal.map(Json).ok_or_else(|| Problem::new(Cause::NotFound, Error::NoGoal.to_string()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewGoal {
    /// What to achieve.
    text: String,
    /// Shell commands that must succeed before the goal is done.
    #[serde(default)]
    checks: Vec<String>,
    /// Checks that run when all else passes. The agent sees neither their commands nor their output.
    #[serde(default)]
    hidden_checks: Vec<String>,
    /// Files whose change may cost tests or alter a check, as .gitignore patterns.
    #[serde(default)]
    allow: Vec<String>,
    /// Do not audit the checks: their exit codes alone count.
    #[serde(default)]
    no_audit: bool,
    /// Criteria that the judge must see met.
    #[serde(default)]
    criteria: Vec<String>,
    /// Rules that the agent must follow while it works.
    #[serde(default)]
    constraints: Vec<String>,
    /// Conditions under which the goal ends as blocked.
    #[serde(default)]
    stop_conditions: Vec<String>,
    /// Files that must not change, as .gitignore patterns.
    #[serde(default)]
    protect: Vec<String>,
    /// Let the checks decide alone, with no judge.
    #[serde(default)]
    checks_only: bool,
    /// A command whose last printed number is to rise. Only the turns that raise it are kept.
    maximize: Option<String>,
    /// A command whose last printed number is to fall.
    minimize: Option<String>,
    /// The score at which the goal is done.
    target: Option<f64>,
    /// Start each turn afresh, with only the goal, the plan and a note from the turn before.
    #[serde(default)]
    fresh_context: bool,
    /// A JSON Schema that the final answer must match. The outcome's `output` then holds the answer.
    schema: Option<AnswerSchema>,
    /// Pictures to show the agent with the goal.
    #[serde(default)]
    images: Vec<NewImage>,
    /// How hard the agent's model reasons during this goal. The default is the profile's setting.
    effort: Option<Effort>,
    /// The id of an unfinished goal that this one replaces.
    replaces: Option<GoalId>,
    max_turns: Option<NonZeroU32>,
    max_tokens: Option<NonZeroU64>,
    max_seconds: Option<NonZeroU32>,
    /// In US dollars.
    max_cost: Option<f64>,
}

/// What a resume adds to the goal, and its fresh budget. A limit that is left out stays as it was.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resumption {
    /// More words for the goal.
    #[serde(default)]
    text: String,
    #[serde(default)]
    checks: Vec<String>,
    #[serde(default)]
    hidden_checks: Vec<String>,
    #[serde(default)]
    criteria: Vec<String>,
    target: Option<f64>,
    #[serde(default)]
    fresh_context: bool,
    /// Files to protect as they are now.
    #[serde(default)]
    protect: Vec<String>,
    #[serde(default)]
    allow: Vec<String>,
    #[serde(default)]
    no_audit: bool,
    max_turns: Option<NonZeroU32>,
    max_tokens: Option<NonZeroU64>,
    max_seconds: Option<NonZeroU32>,
    /// In US dollars.
    max_cost: Option<f64>,
}

struct Limits {
    max_turns: Option<NonZeroU32>,
    max_tokens: Option<NonZeroU64>,
    max_seconds: Option<NonZeroU32>,
    /// In US dollars.
    max_cost: Option<f64>,
}

impl From<Limits> for Budget {
    fn from(limits: Limits) -> Self {
        let budget = limits.max_turns.iter().fold(Self::new(), |budget, turns| budget.turns(turns.get()));
        let budget = limits.max_tokens.iter().fold(budget, |budget, tokens| budget.tokens(tokens.get()));
        let budget = limits.max_cost.into_iter().fold(budget, Self::cost);
        limits
            .max_seconds
            .iter()
            .fold(budget, |budget, seconds| budget.time(Duration::from_secs(seconds.get().into())))
    }
}

async fn start(call: Call, new: NewGoal) -> Answer<GoalResponse> {
    let _starting = call.admit_run()?;
    if new.checks_only && !(new.criteria.is_empty() && new.stop_conditions.is_empty()) {
        return Err(Problem::invalid(
            "only the judge reads `criteria` and `stop_conditions`; leave them out, or leave out `checks_only`",
        ));
    }
    let NewGoal { max_turns, max_tokens, max_seconds, max_cost, .. } = new;
    let mut goal = Goal::new(new.text).budget(Limits { max_turns, max_tokens, max_seconds, max_cost }.into());
    goal = new.checks.into_iter().fold(goal, Goal::check);
    goal = new.hidden_checks.into_iter().fold(goal, Goal::hidden_check);
    goal = new.allow.into_iter().fold(goal, Goal::allow);
    goal = if new.no_audit { goal.without_audit() } else { goal };
    goal = new.maximize.into_iter().fold(goal, Goal::maximize);
    goal = new.minimize.into_iter().fold(goal, Goal::minimize);
    goal = new.target.into_iter().fold(goal, Goal::target);
    goal = if new.fresh_context { goal.fresh_context() } else { goal };
    goal = new.criteria.into_iter().fold(goal, Goal::done_when);
    goal = new.constraints.into_iter().fold(goal, Goal::constraint);
    goal = new.stop_conditions.into_iter().fold(goal, Goal::stop_when);
    goal = new.protect.into_iter().fold(goal, Goal::protect);
    goal = images::decode(new.images)?.into_iter().fold(goal, Goal::image);
    goal = new.schema.map(super::sessions::bounded).transpose()?.into_iter().fold(goal, Goal::schema);
    goal = new.effort.into_iter().fold(goal, Goal::effort);
    let (goal, session) = (if new.checks_only { goal.without_judge() } else { goal }, call.session().await?);
    drop(match new.replaces {
        Some(old) => session.replace_goal(old, goal).await?,
        None => session.start_goal(goal).await?,
    });
    GoalResponse::of(session).await
}

async fn clear(call: Call, _: Nothing) -> Answer<NoContent> {
    Ok(call.session().await?.clear_goal().await.map(|()| NoContent)?)
}

async fn pause(call: Call, _: Nothing) -> Answer<GoalResponse> {
    let session = call.session().await?;
    session.pause_goal().await?;
    GoalResponse::of(session).await
}

async fn resume(call: Call, more: Resumption) -> Answer<GoalResponse> {
    let _starting = call.admit_run()?;
    let Resumption { max_turns, max_tokens, max_seconds, max_cost, .. } = more;
    let mut goal =
        Goal::new(more.text).budget(Limits { max_turns, max_tokens, max_seconds, max_cost }.into());
    goal = more.checks.into_iter().fold(goal, Goal::check);
    goal = more.hidden_checks.into_iter().fold(goal, Goal::hidden_check);
    goal = more.criteria.into_iter().fold(goal, Goal::done_when);
    goal = more.protect.into_iter().fold(goal, Goal::protect);
    goal = more.target.into_iter().fold(goal, Goal::target);
    goal = if more.fresh_context { goal.fresh_context() } else { goal };
    goal = more.allow.into_iter().fold(goal, Goal::allow);
    let session = call.session().await?;
    drop(session.resume_goal_with(if more.no_audit { goal.without_audit() } else { goal }).await?);
    GoalResponse::of(session).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Criterion {
    text: String,
}

async fn add_criterion(call: Call, Criterion { text }: Criterion) -> Answer<GoalResponse> {
    let session = call.session().await?;
    session.add_criterion(text).await?;
    GoalResponse::of(session).await
}
