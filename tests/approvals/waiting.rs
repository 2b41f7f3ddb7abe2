//! Tests calls that wait for approval, through the library and the command line.

use std::time::Duration;

use sedulo::testing::{ManualClock, ScriptedModel};
use sedulo::{Error, EventKind, Goal, GoalStatus, Profile, Reply, Runtime, RuntimeBuilder, TurnEnding};
use serde_json::json;

use super::{results, waiting_calls};
use crate::support::{Answer, Process, World, assert_has, eventually, soon, until};

fn append(word: &str) -> String {
    json!({"command": format!("echo {word} >> ran")}).to_string()
}

fn one_command() -> ScriptedModel {
    ScriptedModel::new().then(Reply::call("terminal", append("once"))).then(Reply::text("Done."))
}

async fn start(builder: RuntimeBuilder, model: &ScriptedModel) -> (Runtime, Profile) {
    let builder = builder.set("approvals.wait", true).set("learning.enabled", false).model(model.clone());
    let runtime = builder.build().await.unwrap();
    let profile = runtime.profile("default").unwrap();
    (runtime, profile)
}

fn asking(world: &World) -> RuntimeBuilder {
    world.bare().set("approvals.ask", "terminal")
}

#[tokio::test]
async fn a_goal_killed_while_it_waits_is_answered_from_the_command_line_and_runs_the_call_once() {
    let world = World::new().await;
    world.server.queue([
        Answer::shell("echo once >> ran"),
        Answer::text("Done."),
        Answer::verdict("done", "Yes."),
    ]);
    let mut command = world.command(&["goal", "add a line", "--json"]);
    let mut goal = Process::spawn(
        command.env("SEDULO_APPROVALS__ASK", "terminal").env("SEDULO_APPROVALS__WAIT", "true"),
    );
    let session = goal.session().await;
    assert_has!(goal.until("warning").await["message"], "sedulo approvals allow");
    goal.kill().await;

    let listed = world.run(&["approvals", "list", "--json"]).await.exited(0).json();
    assert_eq!((&listed[0]["session"], &listed[0]["title"]), (&json!(session), &json!("add a line")));
    assert_has!(
        world.run(&["approvals", "list"]).await.out,
        "echo once >> ran",
        world.workspace.to_str().unwrap()
    );
    let id = listed[0]["id"].as_str().unwrap();
    world.run(&["approvals", "allow", id]).await.exited(0);
    assert_has!(world.run(&["approvals", "deny", id]).await.err, "no call");
    assert!(!world.workspace.join("ran").exists());

    let resumed = world.run(&["goal", "--resume", &session, "--json"]).await.exited(0);
    assert_eq!(resumed.only("goal_finished")["files"], json!([{"path": "ran", "change": "added"}]));
    assert_eq!(world.read("ran"), "once\n");
}

#[tokio::test]
async fn a_call_outlasts_a_shutdown_and_is_offered_to_the_next_listener() {
    let (world, model) = (World::new().await, one_command());
    let (runtime, profile) = start(asking(&world), &model).await;
    let session = profile.open_session(&world.workspace).await.unwrap();
    let (mut approvals, _running) = (session.approvals(), session.send("go").await.unwrap());
    let first = soon(approvals.next()).await.unwrap();
    runtime.shutdown(Duration::from_secs(30)).await.unwrap();
    let request = first.request.clone();
    drop(first);

    let (_runtime, profile) = start(asking(&world), &model).await;
    let session = profile.resume_session(session.id()).await.unwrap();
    let (mut events, again) = (session.events(), soon(session.approvals().next()).await.unwrap());
    assert_eq!(again.request, request);
    again.allow();
    let turn = until!(events, EventKind::TurnFinished(turn) => turn);
    assert_eq!((turn.number, &*turn.text, &*world.read("ran")), (1, "Done.", "once\n"));
}

#[tokio::test]
async fn the_next_serving_runtime_offers_the_call_and_does_not_keep_its_session_loaded() {
    let (world, model) = (World::new().await, one_command());
    let (runtime, profile) = start(asking(&world).serving(), &model).await;
    let session = profile.open_session(&world.workspace).await.unwrap();
    let _running = session.send("go").await.unwrap();
    waiting_calls(&profile, 1).await;
    runtime.shutdown(Duration::from_secs(30)).await.unwrap();

    let (runtime, profile) = start(asking(&world).serving().set("runtime.idle_unload", "10ms"), &model).await;
    let approval = soon(runtime.approvals().next()).await.unwrap();
    eventually(|| runtime.stats().live_sessions == 0).await;
    approval.allow();
    let mut feed = profile.follow(session.id(), None).await.unwrap();
    while !matches!(soon(feed.next()).await.unwrap().unwrap().kind, EventKind::TurnFinished(_)) {}
    assert_eq!(world.read("ran"), "once\n");
}

#[tokio::test]
async fn a_waiting_session_gives_up_its_place_and_its_caller_still_gets_the_turn() {
    let world = World::new().await;
    let write = Reply::call("write_file", json!({"path": "early", "content": "a"}));
    let model = ScriptedModel::new().then(write.and_call("terminal", append("once")));
    let model = model.then(Reply::text("Other.")).then(Reply::text("Done."));
    let (_runtime, profile) = start(asking(&world).set("runtime.max_live_sessions", 1), &model).await;
    let session = profile.open_session(&world.workspace).await.unwrap();
    let (mut approvals, running) = (session.approvals(), session.send("go").await.unwrap());
    let approval = soon(approvals.next()).await.unwrap();

    let other = profile.open_session(&world.workspace).await.unwrap();
    assert_eq!(soon(other.ask("hello")).await.unwrap().text, "Other.");
    assert!(!profile.session_info(session.id()).await.unwrap().live && approval.is_waiting());
    approval.allow();
    assert_eq!(soon(running).await.unwrap().text, "Done.");
    world.write("later", "the user's own");
    assert_eq!(
        Vec::from_iter(session.diff(None).await.unwrap().files.iter().map(|it| &*it.path)),
        ["early", "ran"]
    );
}

#[tokio::test]
async fn the_first_answer_stands_whichever_process_gives_it() {
    let (world, model) = (World::new().await, one_command());
    let (_runtime, profile) = start(asking(&world), &model).await;
    let session = profile.open_session(&world.workspace).await.unwrap();
    let (mut approvals, running) = (session.approvals(), session.send("go").await.unwrap());
    let approval = soon(approvals.next()).await.unwrap();

    let (other_runtime, other) = start(world.bare(), &ScriptedModel::new()).await;
    let id = waiting_calls(&other, 1).await.remove(0).id;
    let stranger = other_runtime.profile("stranger").unwrap();
    assert!(matches!(stranger.allow_call(&id).await, Err(Error::NotFound(_))));
    other.deny_call(&id).await.unwrap();
    approval.allow();
    soon(running).await.unwrap();
    let result = results(&profile, &session).await.remove(0);
    assert!(result.denied && !world.workspace.join("ran").exists());
    assert_has!(result.text, "not run");
}

#[tokio::test]
async fn a_cancelled_call_and_those_after_it_are_reported_as_not_run() {
    let world = World::new().await;
    let model =
        ScriptedModel::new().then(Reply::call("terminal", append("a")).and_call("terminal", append("b")));
    let (_runtime, profile) = start(asking(&world), &model).await;
    let session = profile.open_session(&world.workspace).await.unwrap();
    let running = session.send("go").await.unwrap();
    let id = waiting_calls(&profile, 1).await.remove(0).id;
    session.cancel().await.unwrap();
    assert!(matches!(profile.allow_call(&id).await, Err(Error::NotFound(_))));
    assert_eq!(soon(running).await.unwrap().ending, TurnEnding::Cancelled);
    let results = results(&profile, &session).await;
    assert!(results.len() == 2 && results.iter().all(|it| it.text.contains("not run") && !it.denied));
}

#[tokio::test]
async fn unanswered_calls_time_out_and_count_against_the_limit_on_replies() {
    let (world, clock) = (World::new().await, ManualClock::new());
    let model =
        (0..3).fold(ScriptedModel::new(), |model, _| model.then(Reply::call("terminal", append("a"))));
    let builder = asking(&world).clock(clock.clone()).set("agent.max_iterations", 2);
    let (_runtime, profile) = start(builder, &model).await;
    let session = profile.open_session(&world.workspace).await.unwrap();
    let (mut approvals, running) = (session.approvals(), session.send("go").await.unwrap());
    for _ in 0..2 {
        let approval = soon(approvals.next()).await.unwrap();
        clock.advance(Duration::from_secs(601));
        eventually(|| !approval.is_waiting()).await;
    }
    assert_eq!(soon(running).await.unwrap().ending, TurnEnding::IterationLimit);
    assert_has!(results(&profile, &session).await[1].text, "approvals.timeout");
}

#[tokio::test]
async fn a_sub_agents_call_is_listed_under_the_root_and_goes_when_that_is_cancelled() {
    let world = World::new().await;
    let model = ScriptedModel::new().then(Reply::call("delegate_task", json!({"goal": "help"})));
    let (_runtime, profile) = start(asking(&world), &model.then(Reply::call("terminal", append("a")))).await;
    let session = profile.open_session(&world.workspace).await.unwrap();
    let _running = session.send("go").await.unwrap();
    assert_eq!(&waiting_calls(&profile, 1).await[0].session, session.id());
    session.cancel().await.unwrap();
    assert_eq!(profile.waiting_calls().await.unwrap(), []);
}

#[tokio::test]
async fn a_deleted_session_leaves_no_waiting_call() {
    let (world, model) = (World::new().await, one_command());
    let (_runtime, profile) = start(asking(&world), &model).await;
    let session = profile.open_session(&world.workspace).await.unwrap();
    let _running = session.send("go").await.unwrap();
    waiting_calls(&profile, 1).await;
    profile.delete_session(session.id()).await.unwrap();
    assert_eq!(profile.waiting_calls().await.unwrap(), []);
}

#[tokio::test]
async fn a_check_that_waits_holds_no_place_for_checks() {
    let (world, model) = (World::new().await, ScriptedModel::new().then(Reply::text("Done.")));
    let builder = world.bare().set("approvals.ask", "check").set("runtime.max_concurrent_checks", 1);
    let (_runtime, profile) = start(builder, &model).await;
    let goal = || Goal::new("pass").check("true").without_judge();
    let stuck = profile.open_session(&world.workspace).await.unwrap();
    let _stuck = stuck.start_goal(goal()).await.unwrap();
    assert_eq!(waiting_calls(&profile, 1).await[0].tool, "check");

    let session = profile.open_session(&world.workspace).await.unwrap();
    let (mut approvals, running) = (session.approvals(), session.start_goal(goal()).await.unwrap());
    soon(approvals.next()).await.unwrap().allow_always();
    assert_eq!(soon(running).await.unwrap().status, GoalStatus::Done);
    stuck.cancel().await.unwrap();
    waiting_calls(&profile, 0).await;
}
