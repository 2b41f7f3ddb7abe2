//! Tests when a model's reasoning is sent back to it, when it is left out, and when it is not even stored.

use serde_json::json;

use crate::support::{Answer, Api, Ran, World, assert_has, soon};

const KEY: &str = "sk-a-key-of-some-length";

#[tokio::test]
async fn a_reply_whose_reasoning_holds_a_key_is_stored_with_none_of_its_reasoning() {
    let said = format!("I saw {KEY}");
    let block = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let item = |item| json!({"type": "response.output_item.done", "item": item});
    let anthropic = |thinking: &str, text: &str| {
        Answer::events([
            block(0, json!({"type": "thinking", "thinking": thinking, "signature": "marker"})),
            block(1, json!({"type": "text", "text": text})),
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
        ])
    };
    let details =
        json!({"reasoning": "marker", "reasoning_details": [{"type": "reasoning.text", "text": said}]});
    let cases = [
        (Api::Messages, anthropic(&said, "Hi.")),
        (Api::Messages, anthropic("Hmm.", &format!("Hi. {said}"))),
        (Api::Chat, Answer::unfinished([details, json!({"content": "Hi."})]).finish("stop")),
        (
            Api::Responses,
            Answer::events([
                item(
                    json!({"type": "reasoning", "id": "rs_1", "summary": [{"text": said}], "encrypted_content": "marker"}),
                ),
                item(
                    json!({"type": "message", "id": "msg_1", "phase": "final_answer", "content": [{"text": "Hi."}]}),
                ),
                json!({"type": "response.completed", "response": {}}),
            ]),
        ),
    ];
    for (api, answer) in cases {
        let world = World::new().await;
        world.server.always(move |_| answer.clone());
        let run = async |args: &[&str]| {
            Ran::of(world.command(args).env("OPENAI_API_KEY", KEY).env("SEDULO_MODEL__API", api.word()))
                .await
                .exited(0)
        };
        let id = run(&["ask", "one", "--json"]).await.session();
        run(&["ask", "two", "--session", &id]).await;
        let (stored, sent) =
            (run(&["sessions", "show", &id, "--json"]).await.out, world.server.seen("main").remove(1));
        assert_eq!(Api::objection(&sent), None);
        for text in [stored, sent.body] {
            assert!(text.contains("Hi.") && !text.contains(KEY) && !text.contains("marker"), "{text}");
        }
    }
}

#[tokio::test]
async fn a_server_that_sends_or_demands_reasoning_content_gets_it_on_every_assistant_message() {
    for sends_the_field in [true, false] {
        let world = World::new().await;
        world.server.always(move |seen| {
            let lacks_it = |message: &serde_json::Value| {
                message["role"] == "assistant" && !message["reasoning_content"].is_string()
            };
            if seen.last_text() != "one" && seen.messages().iter().any(lacks_it) {
                return Answer::error(
                    400,
                    "The `reasoning_content` in the thinking mode must be passed back to the API.",
                );
            }
            Answer::unfinished([
                json!({"reasoning_content": sends_the_field.then_some(""), "content": "Hi."}),
            ])
            .finish("stop")
        });
        let session = world.session().await;
        session.add_history([("Earlier?".to_owned(), "Yes.".to_owned())]).await.unwrap();
        for text in ["one", "two", "three"] {
            assert_eq!(soon(session.ask(text)).await.unwrap().text, "Hi.");
        }
        assert_eq!(world.server.seen("main").len(), if sends_the_field { 3 } else { 4 });
    }
}

#[tokio::test]
async fn a_server_that_refuses_its_own_reasoning_gets_it_no_more() {
    let world = World::new().await;
    world.server.always(|seen| match seen.body.contains("reasoning_content") {
        true => Answer::error(
            400,
            "messages.2.assistant.reasoning_content: property 'reasoning_content' is unsupported",
        ),
        false => Answer::unfinished([json!({"reasoning_content": "Hmm.", "content": "Hi."})]).finish("stop"),
    });
    let session = world.session().await;
    for text in ["one", "two", "three"] {
        assert_has!(soon(session.ask(text)).await.unwrap().text, "Hi.");
    }
    assert_eq!(world.server.seen("main").len(), 4);
}
