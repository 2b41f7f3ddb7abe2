//! Tests the checks that a host writes in Rust.

use sedulo::testing::{ScriptedModel, TestCall};
use sedulo::{Budget, CheckContext, Goal, GoalStatus, Metadata, Reply, ToolError};
use serde_json::json;

use super::{answering, last_text, profile_of};
use crate::support::{World, assert_has, soon};

async fn greets(check: CheckContext) -> Result<(), ToolError> {
    let name = check.metadata().get("name").and_then(|name| name.as_str()).ok_or("no name")?;
    if check.answer().contains(name) {
        Ok(())
    } else {
        Err(format!("the answer does not greet {name}").into())
    }
}

fn ada() -> Metadata {
    Metadata::new(json!({"name": "Ada"})).unwrap()
}

#[tokio::test]
async fn a_goal_needs_both_its_commands_and_the_hosts_checks() {
    let world = World::new().await;
    let write = Reply::call("write_file", r#"{"path": "sent", "content": "x"}"#);
    let model =
        answering(&["Hello, Ada."]).then(write).then(Reply::text("Hello.")).then(Reply::text("Hi, Ada."));
    let profile = profile_of(world.bare().model(model.clone()).check("greets", greets)).await;
    let session = profile.with_metadata(ada()).open_session(&world.workspace).await.unwrap();
    let goal = Goal::new("greet").check("test -e sent").host_check("greets").without_judge();
    let outcome = soon(session.run_goal(goal)).await.unwrap();

    assert_eq!((outcome.status, outcome.turns), (GoalStatus::Done, 3));
    assert_has!(last_text(&model, 0), "they must pass:\n- greets");
    assert_has!(last_text(&model, 3), "Check `greets` FAILED", "the answer does not greet Ada");
    let checks = Vec::from_iter(outcome.checks.iter().map(|check| (check.check.as_str(), check.after)));
    assert_eq!(checks, [("test -e sent", Some(true)), ("greets", Some(true))]);
}

#[tokio::test]
async fn a_check_that_panics_or_hangs_has_failed() {
    let world = World::new().await;
    let model = answering(&["a", "b"]);
    let builder = world.bare().model(model.clone()).set("goals.check_timeout", "20ms");
    let builder =
        builder.check("panics", |_| async { panic!("a bug") }).check("hangs", |_| std::future::pending());
    let session = profile_of(builder).await.open_session_without_workspace().await.unwrap();
    let goal = Goal::new("g").host_check("panics").host_check("hangs").budget(Budget::new().turns(2));
    assert_eq!(soon(session.run_goal(goal)).await.unwrap().status, GoalStatus::OutOfBudget);
    assert_has!(last_text(&model, 1), "the check panicked: a bug", "`goals.check_timeout`");
}

#[tokio::test]
async fn a_stored_goal_finds_its_check_by_name_and_is_blocked_without_it() {
    let world = World::new().await;
    let model = answering(&["Hello.", "Hello again.", "Hello, Ada."]);
    let start = async |name: &str| profile_of(world.bare().model(model.clone()).check(name, greets)).await;
    let session = start("greets").await.with_metadata(ada()).open_session_without_workspace().await.unwrap();
    let goal =
        |name: &str| Goal::new("greet").host_check(name).without_judge().budget(Budget::new().turns(1));
    assert_has!(
        session.start_goal(goal("greet")).await.unwrap_err(),
        "no check is called `greet`",
        "are: greets"
    );
    assert_eq!(soon(session.run_goal(goal("greets"))).await.unwrap().status, GoalStatus::OutOfBudget);
    session.close().await.unwrap();

    for (registered, status) in [("other", GoalStatus::Blocked), ("greets", GoalStatus::Done)] {
        let session = start(registered).await.resume_session(session.id()).await.unwrap();
        let outcome = soon(session.resume_goal(Budget::new()).await.unwrap()).await.unwrap();
        assert_eq!(outcome.status, status, "{}", outcome.reason);
        session.close().await.unwrap();
    }
}

#[tokio::test]
async fn a_check_needs_a_name_of_its_own() {
    let world = World::new().await;
    let builder = || world.bare().model(ScriptedModel::new()).check("greets", greets);
    assert_has!(builder().check("greets", greets).build().await.unwrap_err(), "two checks");
    assert_has!(builder().check("final answer", greets).build().await.unwrap_err(), "give it a name");
}

#[tokio::test]
async fn a_host_calls_its_check_with_no_runtime() {
    let call = TestCall::new().metadata(ada());
    assert!(greets(call.after_answer("Hi, Ada.")).await.is_ok());
    assert_eq!(
        greets(call.after_answer("Hi.")).await.unwrap_err().message(),
        "the answer does not greet Ada"
    );
}
