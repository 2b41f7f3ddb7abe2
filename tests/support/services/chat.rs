//! A stand-in for a chat completions service whose template requires the roles to alternate.

use serde_json::{Value, json};

use super::{Answer, Say, digest, is_data_url, list, only_fields, require};

pub fn check(request: &Value) -> Result<(), String> {
    only_fields(
        request,
        "model messages tools response_format tool_choice stream stream_options max_tokens max_completion_tokens temperature reasoning_effort",
    )?;
    let (mut last, mut open) = ("", Vec::new());
    for message in list(&request["messages"]) {
        let role = message["role"].as_str().unwrap();
        let may_follow = match role {
            "system" => &[""][..],
            "user" => &["system", "assistant"],
            "assistant" => &["user", "tool"],
            _ => &["assistant", "tool"],
        };
        require(may_follow.contains(&last), format!("Unexpected role '{role}' after role '{last}'"))?;
        if role == "tool" {
            require(
                !open.is_empty() && open.remove(0) == &message["tool_call_id"],
                "a tool message answers no call",
            )?;
        } else {
            require(open.is_empty(), "each call must be followed by a tool message")?;
            open.extend(list(&message["tool_calls"]).iter().map(|call| &call["id"]));
        }
        for part in list(&message["content"]) {
            only_fields(part, "type text image_url")?;
            let is_picture =
                part["type"] == "image_url" && role == "user" && is_data_url(&part["image_url"]["url"]);
            require(is_picture || part["type"] == "text", "this part is not allowed here")?;
        }
        last = role;
    }
    require(open.is_empty() && last != "assistant", "the last message must be the user's or a tool's")
}

pub fn answer(request: &Value, say: Say) -> Answer {
    let delta = match say {
        Say::Call(name, arguments) => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"tool_calls": [{"index": 0, "id": format!("functions.{name}:{}", digest(request)), "function": function}]})
        }
        Say::Text(text) => json!({"content": text}),
        Say::Raw(answer) => return answer,
    };
    let details = json!({"cached_tokens": 600, "cache_write_tokens": 300});
    Answer::events([
        json!({"choices": [{"delta": {"reasoning": "Thinking it over."}}]}),
        json!({"choices": [{"delta": delta, "finish_reason": "stop"}]}),
        json!({"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": details}}),
    ])
}
