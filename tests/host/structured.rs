//! Tests answers that must match a schema, in the library, on the command line and over HTTP.

use std::net::SocketAddr;

use schemars::JsonSchema;
use sedulo::testing::ScriptedModel;
use sedulo::{AnswerSchema, Budget, Error, Goal, GoalStatus, Purpose, Reply, Session};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{answering, last_text, profile_of, with_desk_tools};
use crate::support::{Answer, World, assert_has, soon};

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Triage {
    /// How urgent the ticket is.
    #[schemars(range(min = 1, max = 5))]
    urgency: u8,
}

fn triage_schema() -> Value {
    json!(AnswerSchema::of::<Triage>())
}

async fn session_with(world: &World, model: &ScriptedModel) -> Session {
    let builder = world.bare().model(model.clone()).set("learning.enabled", false);
    profile_of(with_desk_tools(builder)).await.open_session_without_workspace().await.unwrap()
}

#[tokio::test]
async fn a_wrong_answer_is_corrected_within_its_turn_and_the_prefix_never_changes() {
    let world = World::new().await;
    let model = answering(&["Hello."])
        .then(Reply::call("find_order", r#"{"order": 1}"#))
        .then(Reply::text("Very urgent."))
        .then(Reply::text(r#"{"urgency": 9}"#))
        .then(Reply::text(r#"{"urgency": 5}"#))
        .then(Reply::text("[1]"));
    let session = session_with(&world, &model).await;
    soon(session.ask("hi")).await.unwrap();
    assert_eq!(soon(session.ask_for::<Triage>("Triage it.")).await.unwrap(), Triage { urgency: 5 });
    let after = soon(session.ask("and now?")).await.unwrap();
    assert_eq!((after.number, after.output), (3, None));

    let requests = model.requests(Purpose::Main);
    assert_has!(requests[1].messages[2].text(), "How urgent the ticket is.");
    assert_has!(last_text(&model, 3), "not valid JSON");
    assert_has!(last_text(&model, 4), "/urgency", "5", "9");
    for (earlier, later) in requests.iter().zip(&requests[1..]) {
        assert!(earlier.system == later.system && earlier.tools == later.tools);
        assert!(later.messages.starts_with(&earlier.messages));
    }
}

#[tokio::test]
async fn json_is_found_in_a_code_block_or_in_prose_but_not_in_a_broken_value() {
    let world = World::new().await;
    let wrapped = ["See [1]:\n```json\n{\"urgency\": 2}\n```\nBye.", "It is {\"urgency\": 2}."];
    let broken = r#"{"outer": {"urgency": 2}"#;
    let model = answering(&[wrapped[0], wrapped[1], "```\n7\n```", broken, broken, broken]);
    let session = session_with(&world, &model).await;
    for _ in wrapped {
        assert_eq!(soon(session.ask_for::<Triage>("go")).await.unwrap().urgency, 2);
    }
    assert_eq!(soon(session.ask_for::<u8>("go")).await.unwrap(), 7);
    let error = soon(session.ask_for::<Triage>("go")).await.unwrap_err();
    assert!(matches!(&error, Error::InvalidAnswer(cause) if cause.contains("not valid JSON")), "{error}");
    assert_eq!(model.requests(Purpose::Main).len(), 6);
}

#[tokio::test]
async fn brackets_inside_a_sentence_are_no_answer() {
    let world = World::new().await;
    let model = answering(&["I found none, see note [1].", "[2] would be wrong.", "Here:\n[3]\nBye."]);
    let session = session_with(&world, &model).await;
    assert_eq!(soon(session.ask_for::<Vec<u32>>("go")).await.unwrap(), [3]);
    assert!(matches!(soon(session.ask_for::<Triage>("go")).await, Err(Error::Model(_))));
}

#[tokio::test]
async fn a_rule_that_only_the_type_knows_is_also_retried() {
    let world = World::new().await;
    let model = answering(&[r#""nowhere""#, r#""127.0.0.1:80""#, r#""no""#, r#""never""#]);
    let session = session_with(&world, &model).await;
    assert_eq!(soon(session.ask_for::<SocketAddr>("Where?")).await.unwrap().port(), 80);
    assert_has!(last_text(&model, 1), "invalid socket address");
    assert!(matches!(soon(session.ask_for::<SocketAddr>("Where?")).await, Err(Error::InvalidAnswer(_))));
}

#[tokio::test]
async fn a_queued_message_keeps_its_schema_through_a_restart() {
    let world = World::new().await;
    let session = world.session().await;
    let _first = session.send("first").await.unwrap();
    let _hanging = world.server.next("main").await;
    let _second = session.send_with_schema("second", [], AnswerSchema::of::<Triage>()).await.unwrap();
    session.close().await.unwrap();

    world.server.queue(["high", r#"{"urgency": 4}"#, "Yes."].map(Answer::text));
    let resumed = world.builder().build().await.unwrap().resume_session(session.id()).await.unwrap();
    let mut events = resumed.events();
    assert_eq!(soon(resumed.ask("third")).await.unwrap().text, "Yes.");
    let output = crate::support::until!(events, sedulo::EventKind::TurnFinished(turn) => turn.output);
    assert_eq!(output, Some(json!({"urgency": 4})));
}

#[tokio::test]
async fn a_goal_is_done_only_with_an_answer_of_the_hosts_type() {
    let world = World::new().await;
    let done = Reply::text(r#"{"verdict": "done", "reason": "r"}"#);
    let model = answering(&["Finished.", r#"{"urgency": 3}"#, "No idea."]).then_judge(done);
    let session = session_with(&world, &model).await;
    let (outcome, triage) = soon(session.run_goal_for::<Triage>(Goal::new("triage"))).await.unwrap();
    assert_eq!((outcome.status, outcome.turns, triage), (GoalStatus::Done, 2, Some(Triage { urgency: 3 })));
    assert_has!(last_text(&model, 1), "`final answer` FAILED", "How urgent the ticket is.");
    session.close().await.unwrap();
    assert_eq!(session.goal().await.unwrap().unwrap().outcome.unwrap().output, Some(json!({"urgency": 3})));

    let hopeless = Goal::new("again").without_judge().budget(Budget::new().turns(1));
    let (outcome, triage) = soon(session.run_goal_for::<Triage>(hopeless)).await.unwrap();
    assert_eq!((outcome.status, triage), (GoalStatus::OutOfBudget, None));
}

#[tokio::test]
async fn ask_prints_only_json_that_matches_its_schema() {
    let world = World::new().await;
    world.write("schema.json", triage_schema().to_string());
    let ask = ["ask", "Triage it.", "--schema", "schema.json"];
    world.server.queue([r#"{"urgency": 0}"#, "Sorry:\n```json\n{\"urgency\": 1}\n```"].map(Answer::text));
    let ran = world.run(&ask).await.exited(0);
    assert_eq!(ran.out, "{\"urgency\":1}\n");
    assert_has!(ran.err, "/urgency");

    world.server.queue([Answer::text(r#"{"urgency": 2}"#)]);
    let ran = world.run(&[&ask[..], &["--json"]].concat()).await.exited(0);
    assert_eq!(ran.only("turn_finished")["output"], json!({"urgency": 2}));

    let cut_off = Answer::unfinished([json!({"content": "{\"urgency\": 2}"})]).finish("length");
    for answers in [vec![Answer::text("No."); 3], vec![cut_off]] {
        world.server.queue(answers);
        assert_eq!(world.run(&ask).await.exited(1).out, "");
    }
}

#[tokio::test]
async fn a_schema_that_cannot_be_used_is_refused_before_any_request() {
    let world = World::new().await;
    world.write("other.json", "{}");
    let other = json!({"$ref": format!("file://{}/other.json", world.workspace.display())}).to_string();
    let huge = json!({"description": "x".repeat(70_000)}).to_string();
    let deep = format!("{}{{}}{}", r#"{"not":"#.repeat(100), "}".repeat(100));
    let cases = [
        ("{", "not JSON"),
        (r#"{"type": "text"}"#, "/type"),
        (other.as_str(), "own parts"),
        (huge.as_str(), "limit"),
        (deep.as_str(), "deep"),
    ];
    for (schema, fault) in cases {
        world.write("schema.json", schema);
        assert_has!(
            world.run(&["ask", "hi", "--schema", "schema.json"]).await.exited(2).err,
            "schema.json",
            fault
        );
    }
    assert_has!(world.run(&["ask", "hi", "--schema", "none.json"]).await.exited(2).err, "cannot be read");
    assert!(world.server.seen("main").is_empty());
}

#[cfg(feature = "server")]
#[tokio::test]
async fn a_message_and_a_goal_take_a_schema_over_http() {
    let world = World::new().await;
    let server = world.serve(&[]).await;
    let session = server.open().await;
    let (messages, goal) = (format!("{session}/messages"), format!("{session}/goal"));
    let schema = json!({"$ref": "#/$defs/triage", "$defs": {"triage": triage_schema()}});
    world.server.queue(["High.", r#"{"urgency": 4}"#, r#"{"urgency": 5}"#].map(Answer::text));
    let turn = server.post(&messages, json!({"text": "go", "schema": schema, "wait": true})).await.is(200);
    assert_eq!(turn["output"], json!({"urgency": 4}));
    let mut events = server.follow(&session).await;
    server.post(&goal, json!({"text": "go", "schema": schema, "checks_only": true})).await.is(200);
    assert_eq!(events.until("goal_finished").await["output"], json!({"urgency": 5}));

    server.post(&messages, json!({"text": "go", "schema": schema, "steer": true})).await.is(400);
    for schema in [json!({"type": "text"}), json!({"items": {"$ref": "#"}}), json!(7)] {
        for path in [&messages, &goal] {
            assert_has!(server.post(path, json!({"text": "go", "schema": schema})).await.is(400), "schema");
        }
    }
}
