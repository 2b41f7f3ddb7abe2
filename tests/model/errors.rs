//! Tests how the errors of model servers are classified, and what the runtime does about each kind.

use sedulo::{Error, EventKind, ModelErrorKind, TurnEnding};
use serde_json::{Value, json};

use crate::support::{Answer, Api, Say, World, assert_has, drain, soon};

fn refusal(status: u16, error: Value) -> Answer {
    Answer::raw(status, json!({"error": error}).to_string())
}

fn in_stream(message: &str) -> Answer {
    Answer::events([json!({"error": {"message": message}})])
}

fn through_openrouter(code: u16, raw: &str) -> Answer {
    refusal(
        code,
        json!({"message": "Provider returned error", "code": code, "metadata": {"raw": raw, "provider_name": "Acme"}}),
    )
}

#[tokio::test]
async fn an_overflow_in_any_words_is_compacted_and_its_limit_is_learned() {
    let tpm = "Request too large for gpt-5.5 in organization org-1 on tokens per min (TPM): Limit 30000, Requested 41000.";
    let cases = [
        (in_stream("Context size has been exceeded."), None),
        (
            refusal(
                400,
                "This model's maximum prompt length is 31072 but the request contains 50000 tokens.".into(),
            ),
            Some(31_072),
        ),
        (
            Answer::error(
                400,
                "Invalid request: Your request exceeded model token limit: 26214 (requested: 50000)",
            ),
            Some(26_214),
        ),
        (
            Answer::error(
                400,
                "InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]",
            ),
            Some(30_720),
        ),
        (Answer::error(400, "the prompt is longer than the context length"), None),
        (Answer::error(500, "prompt too long; exceeded max context length by 1400 tokens"), None),
        (Answer::error(400, "Please reduce the length of the messages or completion."), None),
        (
            refusal(
                413,
                json!({"type": "request_too_large", "message": "Request exceeds the limit of 33554432 bytes"}),
            ),
            None,
        ),
        (Answer::raw(413, ""), None),
        (refusal(429, json!({"message": tpm, "code": "rate_limit_exceeded"})), Some(30_000)),
        (refusal(413, json!({"message": tpm, "code": "rate_limit_exceeded"})), Some(30_000)),
        (Answer::error(400, "Input is too long for requested model."), None),
        (
            Answer::error(
                400,
                "The input (50000 tokens) is longer than the model's context length (32768 tokens).",
            ),
            Some(32_768),
        ),
        (
            Answer::error(
                400,
                "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 32769.",
            ),
            Some(32_769),
        ),
        (
            in_stream(
                "The number of tokens to keep from the initial prompt is greater than the context length.",
            ),
            None,
        ),
        (
            Answer::error(
                400,
                "The input token count (50000) exceeds the maximum number of tokens allowed (32000).",
            ),
            Some(32_000),
        ),
        (
            Answer::error(
                400,
                "This model's maximum context length is 16,385 tokens. However, you requested 50000 tokens.",
            ),
            Some(16_385),
        ),
        (
            Answer::error(400, "input length and `max_tokens` exceed context limit: 199759 + 8192 > 20000"),
            Some(20_000),
        ),
        (
            Answer::error(422, "Input length 50000 exceeds the maximum allowed input length of 24000 tokens"),
            Some(24_000),
        ),
        (Answer::error(400, "Your conversation is too large. Start a new one."), None),
        (
            through_openrouter(
                400,
                r#"{"error":{"message":"prompt is too long: 210000 tokens > 25000 maximum"}}"#,
            ),
            Some(25_000),
        ),
    ];
    let world = World::new().await;
    for (answer, limit) in cases {
        let said = String::from_utf8_lossy(&answer.body).into_owned();
        let session = world.session().await;
        session.add_history(vec![("long ".repeat(1000), "So.".to_owned()); 8]).await.unwrap();
        let (mut events, before) = (session.events(), world.server.seen("main").len());
        world.play([Say::Raw(answer)]);
        assert_eq!(soon(session.ask("go on")).await.expect(&said).text, "Done.");
        assert!(
            drain(&mut events).iter().any(|event| matches!(event, EventKind::Compacted { .. })),
            "{said}"
        );
        assert_eq!(world.server.seen("main").len(), before + 2, "{said}");
        assert_eq!(session.usage().await.unwrap().window_tokens, limit.unwrap_or(128_000), "{said}");
    }
}

#[tokio::test]
async fn what_only_sounds_like_an_overflow_and_a_spent_quota_are_told_apart() {
    use ModelErrorKind::*;
    let coded = |code: &str| {
        refusal(429, json!({"type": "requests", "code": code, "message": "No."})).header("retry-after", "1ms")
    };
    let spend_limit = json!({"type": "rate_limit_error", "message": "No.", "details": {"error_code": "enforced_spend_limit_reached"}});
    let cases = [
        (
            Answer::error(
                400,
                "max_tokens is too large: 99999. This model supports at most 16384 completion tokens.",
            ),
            Rejected,
        ),
        (Answer::error(400, "`max_tokens` must be less than the `context_window` for this model"), Rejected),
        (
            Answer::error(400, "Invalid 'tools': array too long. Expected an array with maximum length 128."),
            Rejected,
        ),
        (Answer::error(400, "Invalid 'input[3].call_id': string too long."), Rejected),
        (Answer::error(504, "context deadline exceeded"), Unavailable),
        (Answer::error(429, "Too many tokens, please wait before trying again."), RateLimited),
        (in_stream("Too many tokens, please wait before trying again."), RateLimited),
        (
            Answer::error(
                429,
                "Rate limit reached on input tokens per min: Limit 30000, Used 29000, Requested 5000.",
            ),
            RateLimited,
        ),
        (refusal(429, spend_limit), QuotaExceeded),
        (
            Answer::error(
                400,
                "You have reached your specified API usage limits. You will regain access later.",
            ),
            QuotaExceeded,
        ),
        (Answer::error(400, "You have reached your specified workspace API usage limits."), QuotaExceeded),
        (coded("credit_balance_exhausted"), QuotaExceeded),
        (coded("organization_usage_limit_exceeded"), QuotaExceeded),
        (coded("project_spend_limit_exceeded"), QuotaExceeded),
        (through_openrouter(400, "Your credit balance is too low"), QuotaExceeded),
        (
            Answer::unfinished([json!({"content": "Half"})]).finish("insufficient_system_resource"),
            Unavailable,
        ),
    ];
    let world = World::new().await;
    for (answer, kind) in cases {
        let (session, before) =
            (world.open(world.builder().set("model.max_retries", 1)).await, world.server.seen("main").len());
        world.server.always(move |_| answer.clone());
        let Err(Error::Model(error)) = soon(session.ask("hi")).await else { panic!("{kind:?} did not fail") };
        let tries = if matches!(kind, Unavailable | RateLimited) { 2 } else { 1 };
        assert_eq!((error.kind(), world.server.seen("main").len() - before), (kind, tries), "{error}");
        assert_eq!(error.to_string().contains("the quota is spent"), kind == QuotaExceeded, "{error}");
    }
}

#[tokio::test]
async fn the_cause_that_openrouter_hides_is_shown_with_its_provider() {
    let world = World::new().await;
    world.server.always(|_| through_openrouter(400, r#"{"error":{"message":"tools.0 is invalid"}}"#));
    assert_has!(
        soon(world.session().await.ask("hi")).await.unwrap_err(),
        "Provider returned error",
        "Acme: tools.0 is invalid"
    );
}

#[tokio::test]
async fn an_output_limit_that_is_too_high_is_lowered_to_the_one_that_the_server_names() {
    let world = World::new().await;
    world.server.always(|seen| match seen.json["max_tokens"].as_u64() {
        Some(..=8192) => Api::respond(seen, || Say::text("Hi.")),
        _ => Answer::error(
            400,
            "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for m-20241022",
        ),
    });
    let turn = soon(world.open(world.speaking(Api::Messages)).await.ask("hi")).await.unwrap();
    assert_eq!(
        (turn.ending, &world.server.seen("main")[1].json["max_tokens"]),
        (TurnEnding::Answered, &json!(8192))
    );
}
