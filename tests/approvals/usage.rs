//! Tests that calls which give no reply are counted, and a profile's daily budget.

use sedulo::testing::{ManualClock, ScriptedModel};
use sedulo::{Error, EventKind, Goal, GoalStatus, ModelErrorKind, Profile, Reply, Usage};
use serde_json::json;

use crate::support::{Answer, DAY, World, assert_has, soon, until};

async fn daily_total(profile: &Profile) -> Usage {
    let mut sum = Usage::default();
    profile.usage(2).await.unwrap().iter().for_each(|day| sum += day.usage);
    sum
}

#[tokio::test]
async fn a_call_that_is_cancelled_half_way_counts_what_was_sent_and_received() {
    let world = World::new().await;
    let runtime = world.builder().build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    let (mut events, running) = (session.events(), session.send("go").await.unwrap());
    let mut asked = world.server.next("main").await;
    let pieces = [json!({"reasoning_content": "hmm ".repeat(100)}), json!({"content": "word ".repeat(80)})];
    asked.begin(Answer::unfinished(pieces)).await;
    until!(events, EventKind::Text { .. });
    session.cancel().await.unwrap();
    let usage = soon(running).await.unwrap().usage;
    assert!(usage.estimated && usage.input_tokens > 1000 && usage.output_tokens == 200, "{usage:?}");
    assert_eq!(session.usage().await.unwrap().spent, usage);
    assert_eq!(daily_total(&runtime.profile("default").unwrap()).await, usage);
}

#[tokio::test]
async fn a_sub_agents_finished_and_cancelled_calls_count_for_the_turn() {
    let world = World::new().await;
    let runtime = world.builder().build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    let (mut events, running) = (session.events(), session.send("go").await.unwrap());
    world.server.answer("main", Answer::call("delegate_task", json!({"goal": "help"}))).await;
    let own = until!(events, EventKind::Replied { usage, .. } => usage);
    world.server.answer("main", Answer::call("skills_list", "{}")).await;
    let _unanswered = world.server.next("main").await;
    session.cancel().await.unwrap();
    let usage = soon(running).await.unwrap().usage;
    assert!(usage.input_tokens > own.input_tokens * 2, "{usage:?} after {own:?}");
    assert_eq!(daily_total(&runtime.profile("default").unwrap()).await, usage);
}

#[tokio::test]
async fn a_call_that_times_out_counts_and_one_that_is_turned_away_does_not() {
    let world = World::new().await;
    let builder = world.builder().set("model.call_timeout", "200ms").set("model.max_retries", 0);
    let session = world.open(builder).await;
    world.server.queue([Answer::error(503, "busy")]);
    assert_eq!(soon(session.send("go").await.unwrap()).await.unwrap().usage, Usage::default());
    let turn = soon(session.send("again").await.unwrap()).await.unwrap();
    assert_eq!(turn.error.unwrap().kind(), ModelErrorKind::TimedOut);
    assert!(turn.usage.estimated && turn.usage.input_tokens > 1000, "{:?}", turn.usage);
}

#[tokio::test]
async fn a_daily_budget_holds_for_one_profile_in_every_process_until_the_next_day() {
    for (key, limit) in [("budget.daily_tokens", "100"), ("budget.daily_usd", "0.0001")] {
        let (world, clock) = (World::new().await, ManualClock::new());
        let model = (0..3).fold(ScriptedModel::new(), |model, _| model.then(Reply::text("Hi.")));
        let start = || {
            let priced = world.bare().set("model.price.input", 1).set("model.price.output", 1);
            priced
                .set("learning.enabled", false)
                .set(key, limit)
                .model(model.clone())
                .clock(clock.clone())
                .build()
        };
        let (one, two) = (start().await.unwrap(), start().await.unwrap());
        soon(one.open_session(&world.workspace).await.unwrap().ask("hello")).await.unwrap();

        let session = two.open_session(&world.workspace).await.unwrap();
        let Err(Error::Model(error)) = soon(session.ask("more")).await else { panic!("{key} did not hold") };
        assert_eq!(error.kind(), ModelErrorKind::OverBudget);
        assert_has!(error, key);
        let outcome = soon(session.start_goal(Goal::new("work")).await.unwrap()).await.unwrap();
        assert_eq!(outcome.status, GoalStatus::OutOfBudget);

        let other = two.profile("other").unwrap().open_session(&world.workspace).await.unwrap();
        soon(other.ask("hello")).await.unwrap();
        clock.advance(DAY);
        soon(session.ask("a new day")).await.unwrap();
    }
}

#[tokio::test]
async fn a_budget_in_dollars_is_not_ignored_when_the_price_is_unknown() {
    let world = World::new().await;
    let model = ScriptedModel::new().then(Reply::text("Hi."));
    let session = world.open(world.bare().set("budget.daily_usd", 5).model(model)).await;
    soon(session.ask("hello")).await.unwrap();
    assert_has!(soon(session.ask("more")).await.unwrap_err(), "model.price");
    assert_has!(world.bare().set("budget.daily_usd", -1).build().await.unwrap_err(), "budget.daily_usd");
}
