//! Tests OpenAI's Responses format.

use sedulo::{Error, ModelErrorKind, TurnEnding};
use serde_json::{Value, json};

use crate::support::{Answer, Api, Say, World, assert_has, soon, warnings};

const NEEDS_RESPONSES: &str = "Function tools with reasoning_effort are not supported for gpt-5.6 in \
    /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.";

fn done(item: Value) -> Value {
    json!({"type": "response.output_item.done", "item": item})
}

fn message(phase: &str, text: &str) -> Value {
    json!({"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]})
}

fn write_call(status: &str) -> Value {
    let arguments = r#"{"path":"a","content":"x"}"#;
    json!({"type": "function_call", "call_id": "c1", "name": "write_file", "arguments": arguments, "status": status})
}

fn completed() -> Value {
    json!({"type": "response.completed", "response": {}})
}

#[tokio::test]
async fn requests_are_stateless_only_grow_and_carry_reasoning_across_a_restart() {
    let world = World::new().await;
    world.write("a", "text");
    world.play([Say::read("a"), Say::text("Read.")]);
    let run = async |args: &[&str]| {
        crate::support::Ran::of(world.command(args).env("SEDULO_MODEL__API", "responses")).await
    };
    let id = run(&["ask", "one", "--json"]).await.exited(0).session();
    run(&["ask", "two", "--session", &id]).await.exited(0);

    let requests = world.server.seen("main");
    assert_eq!((requests.len(), world.refusals()), (3, vec![]));
    for (earlier, later) in requests.iter().zip(&requests[1..]) {
        assert!(later.body.starts_with(earlier.body.rsplit_once(r#"],"stream""#).unwrap().0));
        assert_eq!(later.json["prompt_cache_key"].as_str().unwrap(), earlier.json["prompt_cache_key"]);
    }
    let last = &requests[2];
    assert_eq!(
        (last.path.as_str(), &last.json["store"], last.json.get("reasoning")),
        ("/v1/responses", &json!(false), None)
    );
    assert_has!(last.json["instructions"], "sedulo");
    let input = last.json["input"].as_array().unwrap();
    let kinds = Vec::from_iter(input.iter().map(|item| item["type"].as_str().unwrap_or("user")));
    assert_eq!(
        kinds,
        ["user", "reasoning", "function_call", "function_call_output", "reasoning", "message", "user"]
    );
    assert_eq!(input[5]["phase"], "final_answer");
}

#[tokio::test]
async fn a_reply_is_built_from_whole_items_and_only_what_can_go_back_does() {
    let world = World::new().await;
    let reasoning = |content: Value| json!({"type": "reasoning", "id": "rs_1", "encrypted_content": content});
    world.server.queue([
        Answer::events([
            done(reasoning(Value::Null)),
            done(message("commentary", "Looking.")),
            json!({"type": "response.future_event", "delta": {"any": 1}, "item": 7}),
            done(json!({"type": "web_search_call"})),
            done(message("final_answer", "Found.")),
            done(reasoning("nothing follows it".into())),
            completed(),
        ]),
        Answer::raw(200, json!({"object": "response", "status": "completed", "error": null, "output": [message("final_answer", "Whole.")]}).to_string()),
    ]);
    let session = world.open(world.speaking(Api::Responses)).await;
    assert_eq!(soon(session.ask("one")).await.unwrap().text, "Looking.\n\nFound.");
    assert_eq!(soon(session.ask("two")).await.unwrap().text, "Whole.");
    let input = world.server.seen("main")[1].json["input"].clone();
    assert_eq!(
        input.as_array().unwrap()[1..3],
        [message("commentary", "Looking."), message("final_answer", "Found.")]
    );
    assert_eq!(input.as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn an_incomplete_call_is_never_run_and_a_cut_answer_is_kept() {
    let world = World::new().await;
    let incomplete = json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}});
    world.server.queue([
        Answer::events([done(write_call("incomplete")), done(write_call("completed")), completed()]),
        Answer::events([json!({"type": "response.output_text.delta", "delta": "Half"}), incomplete]),
    ]);
    let turn = soon(world.open(world.speaking(Api::Responses)).await.ask("go")).await.unwrap();
    assert_eq!((turn.ending, turn.text.as_str()), (TurnEnding::CutOff, "Half"));
    assert!(!world.workspace.join("a").exists());
}

#[tokio::test]
async fn each_bad_ending_is_classified_and_only_a_temporary_one_is_retried() {
    let failed = |code: &str| json!({"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}});
    let filtered = json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "content_filter"}}});
    let mut unended = Answer::events([done(write_call("completed"))]);
    unended.body.extend(b"data: [DONE]\n\n");
    let cases = [
        (Answer::events([failed("server_error")]), ModelErrorKind::Unavailable, 2),
        (Answer::events([failed("rate_limit_exceeded")]), ModelErrorKind::RateLimited, 2),
        (Answer::events([failed("insufficient_quota")]), ModelErrorKind::QuotaExceeded, 1),
        (Answer::events([failed("context_length_exceeded")]), ModelErrorKind::ContextOverflow, 1),
        (
            Answer::events([json!({"type": "error", "code": "insufficient_quota", "message": "No."})]),
            ModelErrorKind::QuotaExceeded,
            1,
        ),
        (
            Answer::events([json!({"type": "error", "error": {"code": "insufficient_quota"}})]),
            ModelErrorKind::QuotaExceeded,
            1,
        ),
        (Answer::events([filtered]), ModelErrorKind::Rejected, 1),
        (unended, ModelErrorKind::Truncated, 2),
    ];
    for (answer, kind, tries) in cases {
        let world = World::new().await;
        world.server.always(move |_| answer.clone());
        let session = world.open(world.speaking(Api::Responses).set("model.max_retries", 1)).await;
        let Err(Error::Model(error)) = soon(session.ask("go")).await else { panic!("{kind:?} did not fail") };
        assert_eq!((error.kind(), world.server.seen("main").len()), (kind, tries), "{error}");
        assert!(!world.workspace.join("a").exists());
    }
}

#[tokio::test]
async fn a_chat_server_that_wants_tools_in_the_responses_format_gets_that_from_then_on() {
    let world = World::new().await;
    world.server.always(|seen| match Api::of(seen) {
        Api::Chat => Answer::error(400, NEEDS_RESPONSES),
        _ => Api::respond(seen, || Say::text("Hi.")),
    });
    let session = world.session().await;
    for text in ["one", "two"] {
        assert_eq!(soon(session.ask(text)).await.unwrap().text, "Hi.");
    }
    let requests = world.server.seen("main");
    assert_eq!(Vec::from_iter(requests.iter().map(Api::of)), [Api::Chat, Api::Responses, Api::Responses]);
    assert!(!requests[2].body.contains("effort") && requests[2].body.contains("encrypted_content\":"));
}

#[tokio::test]
async fn when_the_responses_format_cannot_be_used_reasoning_is_switched_off_with_a_warning() {
    for (api, expected) in
        [(Some("chat"), &[Api::Chat; 2][..]), (None, &[Api::Chat, Api::Responses, Api::Chat, Api::Chat])]
    {
        let world = World::new().await;
        world.server.always(|seen| match Api::of(seen) {
            Api::Chat if seen.json["reasoning_effort"] == "none" => Answer::text("Hi."),
            Api::Chat => Answer::error(400, NEEDS_RESPONSES),
            _ => Answer::error(404, "Not found"),
        });
        let session =
            world.open(api.iter().fold(world.builder(), |builder, api| builder.set("model.api", api))).await;
        let mut events = session.events();
        assert_eq!(soon(session.ask("one")).await.unwrap().text, "Hi.");
        assert_eq!(Vec::from_iter(world.server.seen("main").iter().map(Api::of)), expected);
        assert_has!(warnings(&mut events).concat(), "reasoning off", "model.api");
    }
}
