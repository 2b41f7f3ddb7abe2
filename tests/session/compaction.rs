//! Tests that compaction shortens what the model is sent, keeps every stored message, and changes nothing if it fails.

use sedulo::{Error, EventKind, Goal, GoalStatus, ModelErrorKind, RuntimeBuilder};
use serde_json::json;

use crate::support::{Answer, Seen, World, assert_has, drain, soon};

const WINDOW_BYTES: usize = 8000 * 4;

fn small(world: &World) -> RuntimeBuilder {
    world.write("big.txt", "A line of the large file.\n".repeat(2000));
    world.builder().set("model.context_length", 8000)
}

/// Scripts an agent that writes a long remark and reads the large file, `reads` times over. Its server refuses any
/// request above 8,000 tokens.
fn reader(world: &World, reads: usize, summary: fn() -> Answer) {
    let mut calls = 0;
    world.server.always(move |seen: &Seen| match seen.purpose() {
        _ if seen.body.len() > WINDOW_BYTES => {
            Answer::error(400, "This model's maximum context length is 8000 tokens.")
        }
        "compression" => summary(),
        "judge" => Answer::verdict("done", "read"),
        "main" if calls < reads => {
            calls += 1;
            // Each call differs a little, or the turn would be ended for repeating itself.
            let arguments = json!({"path": "big.txt", "limit": 1000 + calls}).to_string();
            let call =
                json!({"index": 0, "id": "c", "function": {"name": "read_file", "arguments": arguments}});
            Answer::unfinished([json!({"content": "Thinking. ".repeat(100)}), json!({"tool_calls": [call]})])
                .finish("tool_calls")
        }
        _ => Answer::text("Finished."),
    });
}

#[tokio::test]
async fn in_one_long_turn_the_goal_or_the_only_instruction_stands_verbatim_in_every_request() {
    const TASK: &str = "Read big.txt again and again, and mind the blue flag.";
    for as_goal in [true, false] {
        let world = World::new().await;
        reader(&world, 40, || Answer::text("NOTES so far."));
        let runtime = small(&world).build().await.unwrap();
        let session = runtime.open_session(&world.workspace).await.unwrap();
        if as_goal {
            assert_eq!(
                soon(session.run_goal(Goal::new(TASK).done_when("It is read."))).await.unwrap().status,
                GoalStatus::Done
            );
        } else {
            assert_eq!(soon(session.ask(TASK)).await.unwrap().text, "Finished.");
        }
        let requests = world.server.seen("main");
        for request in &requests {
            assert!(
                request.body.contains(TASK) && request.body.len() <= WINDOW_BYTES * 4 / 5,
                "{}",
                request.body.len()
            );
            assert_eq!(request.body.contains("It is read."), as_goal);
            request.assert_calls_are_paired();
        }
        assert_has!(requests[40].body, "not the user's words", "NOTES so far.");
        assert_has!(world.server.seen("compression")[1].body, "NOTES so far.");
        assert_eq!(runtime.profile("default").unwrap().transcript(session.id()).await.unwrap().len(), 82);

        session.close().await.unwrap();
        soon(session.ask("More.")).await.unwrap();
        let next = world.server.seen("main").pop().unwrap();
        assert!(next.body.contains("NOTES") && next.body.contains(TASK));
    }
}

#[tokio::test]
async fn old_tool_output_goes_first_and_costs_no_model_call() {
    let world = World::new().await;
    world.write("big.txt", "A line of the large file, of some length, as lines go.\n".repeat(2000));
    let mut calls = 0..200;
    world.server.always(move |_| {
        calls
            .next()
            .map_or(Answer::text("Finished."), |_| Answer::call("read_file", json!({"path": "big.txt"})))
    });
    let session = world
        .open(world.builder().set("model.context_length", 100_000).set("agent.max_iterations", 30))
        .await;
    let mut events = session.events();
    soon(session.ask("Read.")).await.unwrap();
    assert!(
        drain(&mut events)
            .iter()
            .any(|event| matches!(event, EventKind::Compacted { summarised: false, .. }))
    );
    assert!(world.server.seen("compression").is_empty());
    assert_has!(world.server.seen("main").pop().unwrap().body, "bytes left out");
}

#[tokio::test]
async fn a_million_token_conversation_is_summarised_in_parts_that_fit_a_small_model() {
    let world = World::new().await;
    world.server.always(|seen| Answer::text(if seen.purpose() == "main" { "ok" } else { "NOTES" }));
    let builder =
        world.builder().set("model.context_length", 1_000_000).set("auxiliary.compression.name", "small");
    let session = world.open(builder.set("auxiliary.compression.context_length", 4000)).await;
    for _ in 0..8 {
        soon(session.ask("word ".repeat(80_000))).await.unwrap();
    }
    let parts = world.server.seen("compression");
    assert!(parts.len() > 1 && parts.iter().all(|part| part.body.len() < 16_000), "{}", parts.len());
    assert!(world.server.seen("main").pop().unwrap().body.len() < 1_600_000);
}

#[tokio::test]
async fn an_overflow_error_compacts_and_the_turn_goes_on() {
    let world = World::new().await;
    reader(&world, 12, || Answer::text("NOTES"));
    let session = world.open(small(&world).set("model.context_length", 128_000)).await;
    assert_eq!(soon(session.ask("Read.")).await.unwrap().text, "Finished.");
    assert_eq!(session.usage().await.unwrap().window_tokens, 8000);
}

#[tokio::test]
async fn a_failed_summary_leaves_the_history_and_an_event_says_why() {
    let world = World::new().await;
    world.server.always(|seen| {
        if seen.purpose() == "main" { Answer::text("ok") } else { Answer::error(401, "wrong key") }
    });
    let session = world.open(world.builder().set("model.context_length", 8000)).await;
    let mut events = session.events();
    for number in 0..8 {
        soon(session.ask(format!("message {number} {}", "word ".repeat(600)))).await.unwrap();
    }
    assert_has!(format!("{:?}", drain(&mut events)), "CompactionFailed", "wrong key");
    assert_eq!(world.server.seen("main").pop().unwrap().messages().len(), 16);
    assert_has!(session.compact().await.unwrap_err(), "wrong key");
}

#[tokio::test]
async fn when_nothing_can_be_freed_the_turn_ends_in_a_typed_error_and_the_next_works() {
    let world = World::new().await;
    reader(&world, 0, || Answer::text("NOTES"));
    let session = world.open(small(&world)).await;
    let error = soon(session.ask("word ".repeat(20_000))).await.unwrap_err();
    assert!(matches!(error, Error::Model(error) if error.kind() == ModelErrorKind::ContextOverflow));
    assert!(world.server.seen("main").len() <= 4);
    assert_eq!(soon(session.ask("Something shorter.")).await.unwrap().text, "Finished.");
}

#[tokio::test]
async fn a_review_that_is_due_sees_what_was_compacted_away() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("ok"));
    let runtime = world.learning().set("memory.nudge_interval", 6).build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    for message in
        ["Hello.", "I dislike type hints.", &"a ".repeat(3000), &"b ".repeat(3000), &"c ".repeat(3000)]
    {
        soon(session.ask(message)).await.unwrap();
    }
    soon(session.compact()).await.unwrap();
    soon(session.ask("Last.")).await.unwrap();
    assert!(!world.server.seen("main").pop().unwrap().body.contains("type hints"));
    runtime.profile("default").unwrap().finish_reviews().await.unwrap();
    assert_has!(world.server.seen("review")[0].body, "I dislike type hints.");
}

#[tokio::test]
async fn a_message_from_before_the_goal_stands_before_it_in_every_request() {
    let world = World::new().await;
    let session = world.open(small(&world)).await;
    reader(&world, 0, || Answer::text("NOTES"));
    soon(session.ask("OLD")).await.unwrap();
    reader(&world, 30, || Answer::text("NOTES"));
    soon(session.run_goal(Goal::new("PRESENT"))).await.unwrap();
    let requests = world.server.seen("main");
    assert_has!(requests.last().unwrap().body, "NOTES", "from before the user's goal");
    for Seen { body, .. } in &requests[1..] {
        assert!(body.rfind("OLD") < body.find("PRESENT") && !body.contains("latest message"), "{body}");
    }
}
