//! Tests that compaction, a restart and a change of model never leave a history that a service refuses.

use sedulo::{EventKind, Purpose};
use serde_json::json;

use crate::support::{Answer, Api, Say, Seen, World, assert_has, drain, soon};

fn thoughts(seen: &Seen) -> usize {
    seen.body.matches(r#""type":"thinking""#).count()
}

fn reads(world: &World, files: usize) -> Vec<Say> {
    let read = |number: usize| {
        world.write(&number.to_string(), format!("line of file {number}\n").repeat(180));
        Say::read(&number.to_string())
    };
    (0..files).map(read).collect()
}

#[tokio::test]
async fn every_format_accepts_each_request_of_a_session_that_is_compacted_and_resumed() {
    for api in Api::ALL {
        let world = World::new().await;
        world.play(reads(&world, 24));
        let builder = || world.speaking(api).set("model.context_length", 12_000);
        let session = world.open(builder()).await;
        let mut events = session.events();
        assert_eq!(soon(session.ask("read them")).await.unwrap().text, "Done.");
        assert!(
            drain(&mut events).iter().filter(|event| matches!(event, EventKind::Compacted { .. })).count()
                > 1
        );
        session.close().await.unwrap();

        let session = builder().build().await.unwrap().resume_session(session.id()).await.unwrap();
        soon(session.ask("and now")).await.unwrap();
        soon(session.compact()).await.unwrap();
        soon(session.ask("and then")).await.unwrap();
        soon(session.ask("and last")).await.unwrap();
        assert_eq!(world.refusals(), [""; 0], "{api:?}");
        if api == Api::Messages {
            let requests = world.server.seen("main");
            let counts = Vec::from_iter(requests.iter().rev().take(2).map(thoughts));
            assert_eq!(counts, [1, 0], "only the thinking made since the latest compaction goes back");
        }
    }
}

#[tokio::test]
async fn a_review_of_a_compacted_session_is_accepted_too() {
    let world = World::new().await;
    world.play(reads(&world, 12));
    let builder = world.learning().set("model.api", "messages").set("model.context_length", 12_000);
    let runtime = builder.set("learning.schedule", "on_request").build().await.unwrap();
    let (session, profile) =
        (runtime.open_session(&world.workspace).await.unwrap(), runtime.profile("default").unwrap());
    soon(session.ask("read them")).await.unwrap();
    soon(profile.review(session.id())).await.unwrap();
    soon(session.ask("once more")).await.unwrap();
    soon(profile.review(session.id())).await.unwrap();

    let reviews = world.server.seen("review");
    assert_eq!(Vec::from_iter(reviews.iter().map(Api::objection)), [None, None]);
    assert!(thoughts(&reviews[1]) > 0, "the second review shares the session's conversation");
    assert!(runtime.stats().tokens.contains_key(&Purpose::Review));
}

#[tokio::test]
async fn a_session_can_move_between_any_two_formats_and_models() {
    let world = World::new().await;
    world.write("a", "text");
    let id = world.session().await;
    id.close().await.unwrap();
    let (chat, responses, messages) = (Api::Chat, Api::Responses, Api::Messages);
    let stops =
        [(chat, "a"), (messages, "a"), (responses, "a"), (responses, "b"), (messages, "b"), (messages, "a")];
    for (api, model) in stops.into_iter().chain([(chat, "a"), (responses, "a"), (chat, "b")]) {
        world.play([Say::read("a"), Say::text("Read.")]);
        let runtime = world.speaking(api).set("model.name", model).build().await.unwrap();
        let session = runtime.resume_session(id.id()).await.unwrap();
        assert_eq!(soon(session.ask("read a")).await.unwrap().text, "Read.");
        session.close().await.unwrap();
    }
    assert_eq!(world.refusals(), [""; 0]);
}

#[tokio::test]
async fn reasoning_that_the_server_refuses_is_left_out_once_and_for_all() {
    let refusals = [
        (Api::Messages, "messages.1.content.0: Invalid `signature` in `thinking` block", r#""signature":""#),
        (
            Api::Responses,
            "The encrypted content for item rs_1 could not be verified.",
            r#""encrypted_content":""#,
        ),
    ];
    for (api, refusal, mark) in refusals {
        let world = World::new().await;
        world.play([]);
        let session = world.open(world.speaking(api)).await;
        soon(session.ask("one")).await.unwrap();
        world.play([Say::Raw(Answer::error(400, refusal))]);
        assert_eq!(soon(session.ask("two")).await.unwrap().text, "Done.");
        session.close().await.unwrap();
        let session = world.speaking(api).build().await.unwrap().resume_session(session.id()).await.unwrap();
        soon(session.ask("three")).await.unwrap();

        let requests = world.server.seen("main");
        assert_eq!(Vec::from_iter(requests.iter().map(|seen| seen.body.matches(mark).count())), [0, 1, 0, 1]);
        assert_has!(requests[3].body, "one", "two");
        assert_eq!(world.refusals(), [""; 0]);
    }
}

#[tokio::test]
async fn a_refusal_that_leaving_out_reasoning_does_not_mend_ends_the_turn() {
    let world = World::new().await;
    world.play([]);
    let session = world.open(world.speaking(Api::Messages)).await;
    soon(session.ask("one")).await.unwrap();
    world.server.always(|_| Answer::error(400, "Invalid `signature` in `thinking` block"));
    assert_has!(soon(session.ask("two")).await.unwrap_err(), "signature");
    assert_eq!(world.server.seen("main").len(), 3);

    world.play([]);
    soon(session.ask("three")).await.unwrap();
    assert!(!world.server.seen("main")[3].body.contains(r#""two""#), "the refused message is withdrawn");
}

#[tokio::test]
async fn claudes_reasoning_through_openrouter_is_left_out_after_compaction_and_geminis_is_not() {
    for (format, stays) in [("anthropic-claude-v1", false), ("google-gemini-v1", true)] {
        let world = World::new().await;
        let details = json!({"reasoning_details": [{"type": "reasoning.encrypted", "format": format, "data": "opaque"}]});
        world
            .server
            .always(move |_| Answer::unfinished([details.clone(), json!({"content": "So."})]).finish("stop"));
        let session = world.session().await;
        for text in ["long ".repeat(2000), "long ".repeat(2000), "short".to_owned()] {
            soon(session.ask(text)).await.unwrap();
        }
        soon(session.compact()).await.unwrap();
        soon(session.ask("next")).await.unwrap();
        assert_eq!(world.server.seen("main")[3].body.contains("opaque"), stays, "{format}");
    }
}
