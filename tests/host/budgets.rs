//! Tests the budget of a whole session, and a goal's budget in JSON.

use std::time::Duration;

use sedulo::testing::ScriptedModel;
use sedulo::{AnswerSchema, Budget, Goal, GoalStatus, Purpose, Reply, TurnEnding};
use serde_json::json;

use super::{profile_of, with_desk_tools};
use crate::support::{World, assert_has, soon};

fn costing(tokens: u64, mut reply: Reply) -> Reply {
    (reply.usage.input_tokens, reply.usage.output_tokens) = (tokens - 1, 1);
    reply
}

#[test]
fn a_goal_is_equal_after_going_through_serde() {
    let budget = Budget::new().turns(3).tokens(9000).cost(0.07).time(Duration::from_millis(90_001));
    for budget in [budget, Budget::new().time(Duration::MAX), Budget::new()] {
        let goal =
            Goal::new("g").check("true").host_check("paid").schema(AnswerSchema::of::<u8>()).budget(budget);
        assert_eq!(serde_json::from_str::<Goal>(&serde_json::to_string(&goal).unwrap()).unwrap(), goal);
    }
    assert_eq!(
        json!(budget),
        json!({"max_turns": 3, "max_tokens": 9000, "max_cost": 0.07, "max_seconds": 90.001})
    );
    let read = |budget| serde_json::from_value::<Goal>(json!({"text": "g", "budget": budget}));
    assert_has!(read(json!({"turns": 3})).unwrap_err(), "unknown field `turns`");
    assert_has!(read(json!({"max_seconds": -1})).unwrap().verify().unwrap_err(), "allows no work");
}

#[tokio::test]
async fn a_sessions_budget_spans_its_turns_its_sub_agents_and_a_restart() {
    let world = World::new().await;
    let find = || costing(400, Reply::call("find_order", r#"{"order": 1}"#));
    let model = ScriptedModel::new()
        .then(costing(400, Reply::text("Hello.")))
        .then(costing(400, Reply::call("delegate_task", r#"{"goal": "look"}"#)))
        .then(find())
        .then(find());
    let start = async || profile_of(with_desk_tools(world.bare().model(model.clone()))).await;
    let session =
        start().await.with_budget(Budget::new().tokens(1000)).open_session_without_workspace().await.unwrap();
    soon(session.ask("hi")).await.unwrap();
    session.close().await.unwrap();

    let session = start().await.resume_session(session.id()).await.unwrap();
    assert_eq!(soon(session.ask("look")).await.unwrap().ending, TurnEnding::TokenBudget);
    assert_has!(session.ask("more").await.unwrap_err(), "the session's budget is spent, after 1200 tokens");
    assert_has!(session.start_goal(Goal::new("g")).await.unwrap_err(), "open a new session");
    assert_eq!(model.requests(Purpose::Main).len(), 3);
}

#[tokio::test]
async fn a_goal_ends_when_its_session_runs_out_of_money() {
    let world = World::new().await;
    let model =
        ScriptedModel::new().then(costing(1000, Reply::text("a"))).then(costing(1000, Reply::text("b")));
    let builder = world.bare().model(model).set("model.price.input", 1000).set("model.price.output", 1000);
    let profile = profile_of(builder).await.with_budget(Budget::new().cost(1.5));
    let session = profile.open_session(&world.workspace).await.unwrap();
    let outcome = soon(session.run_goal(Goal::new("g").check("false").without_judge())).await.unwrap();
    assert_eq!((outcome.status, outcome.turns), (GoalStatus::OutOfBudget, 2));
    assert_has!(outcome.reason, "the session's budget is spent, after $2.0000");
}

#[tokio::test]
async fn a_budget_that_a_session_cannot_keep_is_refused() {
    let world = World::new().await;
    let profile = profile_of(world.bare().model(ScriptedModel::new())).await;
    let new = Budget::new();
    for (budget, fault) in
        [(new.turns(2), "only tokens and cost"), (new.tokens(0), "no work"), (new.cost(1.0), "price")]
    {
        assert_has!(
            profile.clone().with_budget(budget).open_session_without_workspace().await.unwrap_err(),
            fault
        );
    }
}
