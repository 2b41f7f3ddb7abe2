//! Tests the plan, and goals whose every turn starts afresh.

use sedulo::testing::ScriptedModel;
use sedulo::{Budget, Goal, GoalStatus, Purpose, Reply};
use serde_json::{Value, json};

use crate::support::{Answer, World, assert_has, soon};

fn plan(steps: &[(&str, &str)]) -> Value {
    let steps = (1..)
        .zip(steps)
        .map(|(id, (content, status))| json!({"id": id, "content": content, "status": status}));
    json!({"todos": Value::from_iter(steps)})
}

#[tokio::test]
async fn the_plan_reaches_the_next_prompt_the_judge_the_terminal_and_the_report() {
    let world = World::new().await;
    world.server.queue([
        Answer::call("todo", plan(&[("Port the parser", "completed"), ("Port the printer", "pending")])),
        Answer::call("todo", plan(&[("Not saved", "someday")])),
        Answer::text("Half."),
        Answer::verdict("continue", "More."),
        Answer::text("All."),
        Answer::verdict("done", "ok"),
    ]);
    assert_has!(world.run(&["goal", "port it"]).await.exited(0).err, "plan: 1/2 done", "Port the printer");
    assert_has!(world.server.seen("main")[0].last_text(), "`todo`");
    for text in [&*world.last_prompt(), world.server.seen("judge")[0].last_text()] {
        assert_has!(text, "- [completed] 1: Port the parser", "- [pending] 2: Port the printer");
    }
    assert_has!(
        world.run(&["sessions", "report", "last"]).await.out,
        "- [x] Port the parser",
        "- [ ] Port the printer"
    );
}

#[tokio::test]
async fn the_plan_outlasts_a_summary() {
    let world = World::new().await;
    let session = world.open(world.builder().set("model.context_length", 8000)).await;
    let long = || Answer::text(&"word ".repeat(700));
    world.server.queue([
        Answer::call("todo", plan(&[("Port the printer", "pending")])),
        long(),
        long(),
        long(),
        Answer::text("A summary."),
        Answer::text("Yes."),
    ]);
    for message in ["one", "two", "three"] {
        soon(session.ask(message)).await.unwrap();
    }
    session.compact().await.unwrap();
    soon(session.ask("four")).await.unwrap();
    assert_has!(
        world.server.seen("main").pop().unwrap().messages()[1]["content"],
        "A summary.",
        "[pending] 1: Port the printer"
    );
}

#[tokio::test]
async fn a_fresh_turn_has_the_goal_plan_note_changes_checks_and_the_users_words_and_nothing_older() {
    let world = World::new().await;
    let session = world.session().await;
    world.server.queue([Answer::text("Old talk.")]);
    soon(session.ask("hello")).await.unwrap();
    let running = session
        .start_goal(Goal::new("port it").check("cat last").fresh_context().without_judge())
        .await
        .unwrap();
    let first = world.server.next("main").await;
    drop(session.steer("use tabs").await.unwrap());
    let first = first.answer(Answer::call("todo", plan(&[("Port the printer", "pending")]))).await;
    world.server.answer("main", Answer::shell("echo $((6*7))noise; touch parser")).await;
    world.server.answer("main", Answer::text("The parser is ported.")).await;
    let _unanswered = world.server.next("main").await;
    session.close().await.unwrap();
    soon(running).await.unwrap();

    let running = session.resume_goal(Budget::new()).await.unwrap();
    let fresh = world.server.answer("main", Answer::shell("touch last")).await;
    world.server.answer("main", Answer::text("Done.")).await;
    assert_eq!(soon(running).await.unwrap().status, GoalStatus::Done);
    assert_eq!(
        (fresh.messages().len(), &fresh.messages()[0], &fresh.json["tools"]),
        (2, &first.messages()[0], &first.json["tools"])
    );
    assert_has!(
        fresh.last_text(),
        "Goal: port it",
        "Port the printer",
        "The parser is ported.",
        "`parser`",
        "No such file",
        "use tabs"
    );
    assert!(!fresh.body.contains("42noise") && !first.body.contains("Old talk."));
    let export = world.run(&["sessions", "export", session.id().as_str()]).await.exited(0).out;
    assert_has!(export, "42noise", "Old talk.");
}

#[tokio::test]
async fn the_last_of_200_turns_is_no_larger_than_twice_the_second() {
    let world = World::on(None).await;
    let model = (0..200).fold(ScriptedModel::new(), |model, turn| {
        let names = Vec::from_iter((0..200).map(|file| format!("Port the file number {file}")));
        let steps = Vec::from_iter(
            (0..).zip(&names).map(|(at, name)| (&**name, if at <= turn { "completed" } else { "pending" })),
        );
        let work = Reply::call("write_file", json!({"path": format!("file{turn}"), "content": "ported"}));
        let work = if turn % 50 == 0 { work.and_call("todo", plan(&steps)) } else { work };
        model
            .then(work)
            .then(Reply::text(format!("Ported {turn}.")))
            .then_judge(Reply::text(r#"{"verdict": "continue"}"#))
    });
    let session = world
        .open(world.bare().set("learning.enabled", false).set("storage.fsync", false).model(model.clone()))
        .await;
    let outcome = session
        .run_goal(Goal::new("port it").fresh_context().budget(Budget::new().turns(200)))
        .await
        .unwrap();
    let sizes = Vec::from_iter(
        model
            .requests(Purpose::Main)
            .iter()
            .map(|it| it.messages.iter().map(|message| message.text().len()).sum::<usize>()),
    );
    assert_eq!((outcome.turns, sizes.len()), (200, 400));
    assert!(sizes[399] <= 2 * sizes[3], "{} and {}", sizes[3], sizes[399]);
}
