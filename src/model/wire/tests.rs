//! Tests the wire formats against the quirks that servers have. Every response is read whole, byte by byte, and split
//! at every byte.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::*;
use crate::base::model_error::ModelErrorKind::{self, *};
use crate::config::MaxTokensField;
use crate::transcript::{Message, Reply, ToolResult};

/// One model on one server.
#[derive(Clone)]
struct Server {
    dialect: Dialect,
    encoding: Encoding,
}

fn dialect(format: Format) -> Server {
    Server {
        dialect: Dialect { source: "one".into(), think_tags: true, accept_eof: false, marks_cache: false },
        encoding: Encoding {
            format,
            sees_images: true,
            reasoning_replay: ReasoningReplay::Auto,
            always_reasoning_content: false,
        },
    }
}

fn changed(format: Format, change: impl FnOnce(&mut Server)) -> Server {
    let mut server = dialect(format);
    change(&mut server);
    server
}

fn another_model(format: Format) -> Server {
    changed(format, |server| server.dialect.source = "two".into())
}

fn decode_pieces<'a>(
    server: &Server,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Reply, ModelErrorKind> {
    let (mut decoder, mut streamed) = (Decoder::new(&server.dialect, server.encoding.format), String::new());
    let mut on_text = |text: &str| streamed.push_str(text);
    for piece in pieces {
        decoder.feed(piece, &mut on_text).map_err(|fault| fault.kind)?;
    }
    let reply = decoder.finish(&mut on_text).map_err(|fault| fault.kind)?;
    assert_eq!(streamed, reply.text);
    Ok(reply)
}

fn decode(server: &Server, response: &str) -> Result<Reply, ModelErrorKind> {
    let bytes = response.as_bytes();
    let whole = decode_pieces(server, [bytes]);
    assert_eq!(decode_pieces(server, bytes.chunks(1)), whole, "{response}");
    for at in 0..bytes.len() {
        assert_eq!(decode_pieces(server, [&bytes[..at], &bytes[at..]]), whole, "split at {at}: {response}");
    }
    whole
}

fn events(payloads: &[Value]) -> String {
    payloads.iter().map(|payload| format!("data: {payload}\n\n")).collect()
}

fn deltas(deltas: &[Value]) -> String {
    events(&deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})).collect::<Vec<_>>())
}

const STOP: &str = "data: {\"choices\":[{\"finish_reason\":\"stop\"}]}\n\n";

fn openai(pieces: &[Value]) -> Reply {
    decode(&dialect(Format::Chat), &(deltas(pieces) + STOP)).unwrap()
}

fn anthropic(blocks: &[Value]) -> Reply {
    let end = json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}});
    decode(&dialect(Format::Messages), &(events(blocks) + &events(&[end]))).unwrap()
}

fn calls(reply: &Reply) -> String {
    reply
        .calls
        .iter()
        .map(|call| format!("{}:{}{} ", call.id, call.name, call.arguments))
        .collect::<String>()
        .trim()
        .to_owned()
}

/// The messages of the request that follows `reply`, once it has been through the journal.
fn replayed(server: &Server, reply: &Reply) -> Value {
    let reply: Reply = serde_json::from_str(&serde_json::to_string(reply).unwrap()).unwrap();
    let results = Vec::from_iter(
        reply.calls.iter().map(|call| Message::Tool(ToolResult::of(call, "ok".into(), false))),
    );
    let messages = [vec![Message::from_runtime("go".into()), Message::Assistant(reply)], results].concat();
    let mut messages = request(server, &messages)["messages"].take();
    messages.as_array_mut().unwrap().retain(|message| message["role"] != "system");
    messages
}

fn request(server: &Server, messages: &[Message]) -> Value {
    let Server { dialect, encoding } = server;
    let mut encoder = Encoder::new(dialect, *encoding, Encoder::head(encoding.format, "m", &[]), "be");
    messages.iter().for_each(|message| encoder.push(message));
    let extra = &ExtraBody::default();
    let parameters = Parameters {
        max_tokens: None,
        temperature: None,
        effort: None,
        must_call_tool: false,
        json_tools: &[],
        cache_key: "k",
        extra,
    };
    let adjustments = Adjustments::new(*encoding, true, MaxTokensField::MaxTokens, EffortField::Usual);
    serde_json::from_slice(&encoder.body().closed_with(parameters.closing(&adjustments)).to_vec()).unwrap()
}

#[test]
fn the_recordings_read_the_same_at_every_split() {
    let read = |format, name: &str| {
        let path = format!("{}/tests/fixtures/llama-cpp/{name}.sse", env!("CARGO_MANIFEST_DIR"));
        decode(&dialect(format), &std::fs::read_to_string(path).unwrap())
    };
    assert_eq!(read(Format::Chat, "openai-text").unwrap().usage.output_tokens, 8);
    assert_eq!(read(Format::Chat, "openai-reasoning-forced").unwrap().reasoning.len(), 1);
    assert!(read(Format::Chat, "openai-tool-call-truncated").unwrap().cut_off);
    for (format, name) in [(Format::Chat, "openai"), (Format::Messages, "anthropic")] {
        let reply = read(format, &format!("{name}-tool-call")).unwrap();
        assert!(calls(&reply).ends_with(r#":write_file{"path": "hello.txt", "content": "hi"}"#));
        assert_eq!(reply.usage.output_tokens, 39);
        assert_eq!(read(format, &format!("{name}-context-overflow")), Err(ContextOverflow));
        assert_eq!(read(format, "loading-503"), Err(Unavailable));
    }
}

#[test]
fn framing_is_read_leniently_but_an_unfinished_answer_is_never_whole() {
    let text = deltas(&[json!({"content": "hé€"})]);
    let odd = events(&[
        json!({"id": "", "choices": [{"index": 0, "finish_reason": ""}]}),
        json!({"choices": null, "new": 1}),
    ]);
    let whole = [
        format!(": alive\n\n{text}: alive\n{STOP}"),
        format!("data:\n\n{}{STOP}", text.replace("data: ", "data:")),
        format!("\u{feff}{text}{STOP}data: [DONE]\n\n").replace('\n', "\r\n"),
        format!("{text}{}", STOP.trim_end()),
        format!("{text}data: [DONE]"),
        format!("{odd}{text}{odd}{STOP}"),
        format!("{}{STOP}", text.replace(":[", ":\ndata: [")),
        json!({"choices": [{"message": {"content": "hé€"}}]}).to_string(),
    ];
    for response in whole {
        assert_eq!(decode(&dialect(Format::Chat), &response).unwrap().text, "hé€");
    }
    let call =
        |arguments| deltas(&[json!({"tool_calls": [{"function": {"name": "f", "arguments": arguments}}]})]);
    let tolerant = changed(Format::Chat, |server| server.dialect.accept_eof = true);
    for response in [
        text.clone(),
        format!("{text}{odd}"),
        format!("{text}data: {{\"cho"),
        call("{\"a") + "data: [DONE]\n\n",
        call("{\"a"),
    ] {
        assert_eq!(decode(&tolerant, &response), Err(Truncated));
    }
    assert_eq!(decode(&dialect(Format::Chat), &call("{}")), Err(Truncated));
    assert_eq!(calls(&decode(&tolerant, &call("{}")).unwrap()), ":f{}");
}

#[test]
fn tool_calls_are_assembled_however_their_fragments_are_labelled() {
    let piece = |index: Option<u32>, id: Option<&str>, name: Option<&str>, arguments: Value| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
    let (zero, one, a, b, f, g) = (Some(0), Some(1), Some("a"), Some("b"), Some("f"), Some("g"));
    let (open, close, both) = (|| json!("{"), || json!("}"), || json!("{}"));
    let cases = [
        (vec![piece(None, a, f, both()), piece(None, b, g, both())], "a:f{} b:g{}"),
        (vec![piece(zero, a, f, open()), piece(None, None, None, close())], "a:f{}"),
        (vec![piece(zero, a, f, both()), piece(zero, b, g, both())], "a:f{} b:g{}"),
        (vec![piece(zero, None, f, both()), piece(zero, None, f, both())], ":f{} :f{}"),
        (
            vec![
                piece(zero, a, f, open()),
                piece(zero, Some(""), Some(""), Value::Null),
                piece(zero, Some(""), None, close()),
            ],
            "a:f{}",
        ),
        (vec![json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "f"}}]})], "a:f{}"),
        (vec![piece(zero, a, None, open()), piece(zero, None, f, close())], "a:f{}"),
        (vec![piece(zero, a, f, json!({"k": 1}))], r#"a:f{"k":1}"#),
        (
            vec![
                piece(zero, a, f, open()),
                piece(one, b, g, open()),
                piece(zero, None, None, close()),
                piece(one, None, None, close()),
            ],
            "a:f{} b:g{}",
        ),
    ];
    for (pieces, expected) in cases {
        assert_eq!(calls(&openai(&pieces)), expected, "{pieces:?}");
    }
    assert_eq!(
        decode(&dialect(Format::Chat), &(deltas(&[piece(None, None, None, close())]) + STOP)),
        Err(Malformed)
    );
}

fn start(index: u32, block: Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

fn delta(index: u32, delta: Value) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": delta})
}

#[test]
fn anthropic_blocks_are_assembled_by_index_and_usage_is_a_running_total() {
    let tool = |id: &str, input: Value| json!({"type": "tool_use", "id": id, "name": "f", "input": input});
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 3, "output_tokens": 1});
    let reply = anthropic(&[
        json!({"type": "message_start", "message": {"usage": usage}}),
        start(0, tool("a", json!({}))),
        start(1, tool("b", json!({}))),
        start(2, tool("c", json!({"whole": 1}))),
        delta(0, json!({"partial_json": "{\"x\":"})),
        json!({"type": "ping"}),
        delta(1, json!({"partial_json": ""})),
        delta(0, json!({"partial_json": "1}"})),
        json!({"type": "message_delta", "usage": {"input_tokens": 7, "cache_read_input_tokens": null, "output_tokens": 20}}),
    ]);
    assert_eq!(calls(&reply), r#"a:f{"x":1} b:f{} c:f{"whole":1}"#);
    assert_eq!(
        (reply.usage.input_tokens, reply.usage.cached_tokens, reply.usage.output_tokens),
        (100, 90, 20)
    );

    let total = |tokens| json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": tokens}});
    let response = deltas(&[json!({"content": "a"})]) + &events(&[total(1)]) + STOP + &events(&[total(2)]);
    assert_eq!(decode(&dialect(Format::Chat), &response).unwrap().usage.total(), 12);
}

#[test]
fn reasoning_is_replayed_as_it_came_to_its_own_model_only() {
    let own = dialect(Format::Chat);
    let call = json!({"tool_calls": [{"index": 0, "id": "functions.f:0", "function": {"name": "f", "arguments": "{}"}}]});
    let detail = |key: &str, value: &str| json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, key: value}]});
    let signature = json!({"tool_calls": [{"index": 0, "extra_content": {"google": "secret"}}]});
    let joined = json!([{"type": "reasoning.text", "index": 0, "text": "secret", "signature": "s"}]);
    let cases = [
        (
            vec![json!({"reasoning_content": "sec"}), json!({"reasoning_content": "ret"})],
            "/reasoning_content",
            json!("secret"),
        ),
        (vec![json!({"reasoning": "secret"})], "/reasoning", json!("secret")),
        (
            vec![detail("text", "sec"), detail("text", "ret"), detail("signature", "s")],
            "/reasoning_details",
            joined,
        ),
        (vec![signature], "/tool_calls/0/extra_content", json!({"google": "secret"})),
        (
            vec![
                json!({"content": "<thi"}),
                json!({"content": "nk>secret</th"}),
                json!({"content": "ink>\nHi"}),
            ],
            "/content",
            json!("<think>secret</think>\n\nHi"),
        ),
    ];
    for (pieces, place, expected) in cases {
        let reply = openai(&[vec![call.clone()], pieces].concat());
        assert!(!reply.text.contains("secret"));
        let sent = replayed(&own, &reply);
        assert_eq!(
            (sent[1].pointer(place), &sent[2]["tool_call_id"]),
            (Some(&expected), &json!("functions.f:0"))
        );

        let foreign = replayed(&another_model(Format::Messages), &reply);
        let id = foreign[2]["content"][0]["tool_use_id"].as_str().unwrap();
        assert!(
            id.len() == 9 && id.chars().all(char::is_alphanumeric) && foreign[1].to_string().contains(id)
        );
        assert!(!foreign.to_string().contains("secret"));
    }
    let reply = openai(&[json!({"reasoning": "secret", "content": "Hi"})]);
    let with = |replay| {
        replayed(&changed(Format::Chat, |server| server.encoding.reasoning_replay = replay), &reply)[1].take()
    };
    assert_eq!(with(ReasoningReplay::None), json!({"role": "assistant", "content": "Hi"}));
    assert_eq!(with(ReasoningReplay::ReasoningContent)["reasoning_content"], "secret");
}

#[test]
fn thinking_blocks_keep_their_content_and_order() {
    let blocks = [
        json!({"type": "thinking", "thinking": "hmm", "signature": "sig"}),
        json!({"type": "text", "text": "Hi"}),
        json!({"type": "redacted_thinking", "data": "opaque"}),
        json!({"type": "tool_use", "id": "a", "name": "f", "input": {}}),
    ];
    let mut stream = vec![
        start(0, json!({"type": "thinking", "thinking": ""})),
        delta(0, json!({"thinking": "hmm"})),
        delta(0, json!({"signature": "sig"})),
    ];
    stream.extend((1..).zip(&blocks[1..]).map(|(index, block)| start(index, block.clone())));
    let reply = anthropic(&stream);
    assert_eq!(replayed(&dialect(Format::Messages), &reply)[1]["content"], json!(blocks));
    let other = another_model(Format::Messages);
    assert!(!replayed(&other, &reply).to_string().contains("thinking"));
}

#[test]
fn a_responses_stream_reads_the_same_at_every_split_and_shows_each_message_once() {
    let done = |item| json!({"type": "response.output_item.done", "item": item});
    let said = |text| json!({"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": text}]});
    let stream = events(&[
        done(json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "é"})),
        json!({"type": "response.output_text.delta", "delta": "hé"}),
        done(said("hé€")),
        done(said("two")),
        done(json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "f", "arguments": "{}"})),
        json!({"type": "response.completed", "response": {"usage": {"input_tokens": 5, "output_tokens": 2}}}),
    ]);
    let reply = decode(&dialect(Format::Responses), &stream.replace("data:", "event: any\ndata:")).unwrap();
    assert_eq!(
        (reply.text.as_str(), calls(&reply).as_str(), reply.usage.total()),
        ("hé€\n\ntwo", "a:f{}", 7)
    );
    let sent = request(&dialect(Format::Responses), &[Message::Assistant(reply)])["input"].take();
    assert_eq!(
        (&sent[0]["summary"], &sent[2]["phase"], &sent[3]["id"]),
        (&json!([]), &json!("commentary"), &json!("fc_1"))
    );
}

#[test]
fn requests_are_minimal_and_roles_alternate() {
    let user = |text: &str| Message::from_runtime(text.into());
    let messages = [user("a\"\n"), Message::Assistant(Reply::text(" ")), user("b")];
    let sent = request(&dialect(Format::Chat), &messages);
    let expected = json!([{"role": "system", "content": "be"}, {"role": "user", "content": "a\"\n\n\nb"}]);
    assert_eq!(
        sent,
        json!({"model": "m", "messages": expected, "stream": true, "stream_options": {"include_usage": true}})
    );
    let blocks = json!([{"type": "text", "text": "a\"\n"}, {"type": "text", "text": "b", "cache_control": {"type": "ephemeral"}}]);
    assert_eq!(
        request(&dialect(Format::Messages), &messages)["messages"],
        json!([{"role": "user", "content": blocks}])
    );
}

#[test]
fn errors_are_classified_by_what_they_say() {
    let in_stream = [
        (
            json!({"error": {"code": 429, "message": "slow"}, "choices": [{"delta": {"content": "x"}}]}),
            Format::Chat,
            RateLimited,
        ),
        (json!({"error": {"code": 401, "message": "who"}}), Format::Chat, Unauthorized),
        (
            json!({"choices": [{"delta": {"content": null}, "finish_reason": "error"}]}),
            Format::Chat,
            Unavailable,
        ),
        (json!({"error": {"code": 500, "type": "exceed_context_size_error"}}), Format::Chat, ContextOverflow),
        (json!({"type": "error", "error": {"type": "overloaded_error"}}), Format::Messages, Unavailable),
    ];
    for (payload, format, kind) in in_stream {
        assert_eq!(decode(&dialect(format), &events(&[payload])), Err(kind));
    }
    let refusal = |status, error: Value| {
        Fault::from_response(status, &HeaderMap::new(), json!([{"error": error}]).to_string().as_bytes())
    };
    let short_limit = refusal(
        429,
        json!({"message": "You exceeded your current quota", "details": [{"retryDelay": "17s"}]}),
    );
    assert_eq!((short_limit.kind, short_limit.retry_after), (RateLimited, Some(Duration::from_secs(17))));
    assert_eq!(refusal(500, json!({"type": "exceed_context_size_error", "n_ctx": 2048})).window, Some(2048));
    assert_eq!(
        refusal(400, json!({"message": "prompt is too long: 210000 tokens > 200000 maximum"})).window,
        Some(200_000)
    );
}
