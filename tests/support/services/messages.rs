//! A stand-in for Anthropic's Messages service. It accepts a thinking block only if everything before it is unchanged.

use serde_json::{Value, json};

use super::{Answer, Say, digest, list, only_fields, require};

const SPOILED: &str =
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation.";

/// The signature of a block that follows the first `count` messages. Cache markers are not covered.
fn signature(request: &Value, count: usize) -> String {
    let mut earlier = list(&request["messages"])[..count].to_vec();
    for block in earlier.iter_mut().flat_map(|message| message["content"].as_array_mut().unwrap()) {
        block.as_object_mut().unwrap().remove("cache_control");
    }
    digest(&json!([request["model"], request["system"], request["tools"], earlier]))
}

pub fn check(request: &Value) -> Result<(), String> {
    only_fields(
        request,
        "model system messages tools tool_choice stream max_tokens temperature thinking output_config",
    )?;
    require(request["max_tokens"].is_u64(), "max_tokens: Field required")?;
    require(
        request.to_string().matches("cache_control").count() <= 4,
        "at most 4 blocks may have cache_control",
    )?;
    let (messages, mut open, mut ids) = (list(&request["messages"]), Vec::new(), Vec::new());
    require(messages.len() % 2 == 1, "the conversation must end with a user message")?;
    for (index, message) in messages.iter().enumerate() {
        require(message["role"] == ["user", "assistant"][index % 2], "roles must alternate")?;
        for block in list(&message["content"]) {
            let kind = block["type"].as_str().unwrap();
            require(
                open.is_empty() || index % 2 == 1 || kind == "tool_result",
                "tool_result blocks must come first",
            )?;
            match kind {
                "thinking" => require(block["signature"] == signature(request, index), SPOILED)?,
                "tool_use" => {
                    let id = block["id"].as_str().unwrap();
                    let is_valid = id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
                    require(
                        is_valid && !ids.contains(&id) && block["input"].is_object(),
                        "tool_use is invalid",
                    )?;
                    open.push(id);
                    ids.push(id);
                }
                "tool_result" => {
                    require(
                        !open.is_empty() && block["tool_use_id"] == open.remove(0),
                        "unexpected tool_use_id",
                    )?;
                    list(&block["content"]).iter().try_for_each(check_content)?;
                }
                _ => check_content(block)?,
            }
        }
        require(open.is_empty() || index % 2 == 1, "tool_use ids were found without tool_result blocks")?;
    }
    Ok(())
}

fn check_content(block: &Value) -> Result<(), String> {
    let has = |value: &Value| value.as_str().is_some_and(|text| !text.trim().is_empty());
    let source = &block["source"];
    let is_picture = source["type"] == "base64" && has(&source["media_type"]) && has(&source["data"]);
    require(
        if block["type"] == "image" { is_picture } else { has(&block["text"]) },
        "content blocks must be non-empty",
    )
}

pub fn answer(request: &Value, say: Say) -> Answer {
    let signature = signature(request, list(&request["messages"]).len());
    let block = match say {
        Say::Call(name, input) => {
            json!({"type": "tool_use", "id": format!("toolu_{signature}"), "name": name, "input": input})
        }
        Say::Text(text) => json!({"type": "text", "text": text}),
        Say::Raw(answer) => return answer,
    };
    let usage =
        json!({"input_tokens": 100, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300});
    Answer::events([
        json!({"type": "message_start", "message": {"usage": usage}}),
        // The thinking is hidden, as it is by default on recent models.
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": signature}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "content_block_start", "index": 1, "content_block": block}),
        json!({"type": "content_block_stop", "index": 1}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 50}}),
        json!({"type": "message_stop"}),
    ])
}
