//! A stand-in for OpenAI's Responses service. It stores nothing, so a request must send reasoning back encrypted,
//! together with the item that followed it.

use serde_json::{Value, json};

use super::{Answer, Say, digest, is_data_url, list, only_fields, require};

fn encrypted(request: &Value, id: &Value) -> String {
    digest(&json!([request["model"], id]))
}

/// Gives the end of an item's id, which a reasoning item shares with the item that followed it.
fn pair_of(item: &Value) -> Option<&str> {
    Some(item["id"].as_str()?.split_once('_')?.1)
}

pub fn check(request: &Value) -> Result<(), String> {
    let known = "model instructions input tools tool_choice stream store include reasoning max_output_tokens temperature prompt_cache_key";
    only_fields(request, known)?;
    for tool in list(&request["tools"]) {
        require(tool["name"].is_string(), "Missing required parameter: 'tools[0].name'.")?;
        require(
            tool["strict"] == false,
            "Invalid schema for function: 'required' must list every property.",
        )?;
    }
    let (items, mut open) = (list(&request["input"]), Vec::new());
    for (index, item) in items.iter().enumerate() {
        let is_paired = |other: Option<&Value>| other.and_then(pair_of) == pair_of(item);
        let kind = item["type"].as_str().unwrap_or("message");
        if kind == "reasoning" {
            require(item["summary"].is_array(), "Missing required parameter: 'summary'.")?;
            require(
                item["encrypted_content"] == encrypted(request, &item["id"]),
                "The encrypted content could not be verified.",
            )?;
            require(
                is_paired(items.get(index + 1)),
                "Item of type 'reasoning' was provided without its required following item.",
            )?;
        } else if item["id"].is_string() {
            require(
                is_paired(items[..index].last()),
                "Item was provided without its required 'reasoning' item.",
            )?;
        }
        match kind {
            "function_call" => {
                require(
                    item["arguments"].is_string() && item["call_id"].as_str().unwrap().len() <= 64,
                    "the call is invalid",
                )?;
                open.push(&item["call_id"]);
            }
            "function_call_output" => {
                require(!open.is_empty() && open.remove(0) == &item["call_id"], "No tool call found")?
            }
            _ => require(open.is_empty(), "No tool output found for function call")?,
        }
        let text_part = if item["role"] == "assistant" { "output_text" } else { "input_text" };
        for part in list(&item["content"]).iter().chain(list(&item["output"])) {
            let is_picture = part["type"] == "input_image"
                && is_data_url(&part["image_url"])
                && part["detail"].is_string();
            require(is_picture || part["type"] == text_part, "this part is not allowed here")?;
        }
    }
    require(open.is_empty(), "No tool output found for function call")
}

pub fn answer(request: &Value, say: Say) -> Answer {
    let pair = digest(&request["input"]);
    let mut reasoning = json!({"type": "reasoning", "id": format!("rs_{pair}"), "summary": []});
    if list(&request["include"]).contains(&json!("reasoning.encrypted_content")) {
        reasoning["encrypted_content"] = encrypted(request, &reasoning["id"]).into();
    }
    let (delta, item) = match say {
        Say::Call(name, arguments) => (
            json!({"type": "response.function_call_arguments.delta", "delta": arguments.to_string()}),
            json!({"type": "function_call", "id": format!("fc_{pair}"), "call_id": format!("call_{pair}"), "name": name, "arguments": arguments.to_string()}),
        ),
        Say::Text(text) => (
            json!({"type": "response.output_text.delta", "delta": text}),
            json!({"type": "message", "id": format!("msg_{pair}"), "role": "assistant", "phase": "final_answer", "content": [{"type": "output_text", "text": text}]}),
        ),
        Say::Raw(answer) => return answer,
    };
    let usage = json!({"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300}});
    Answer::events([
        json!({"type": "response.created", "response": {"status": "in_progress"}}),
        json!({"type": "response.output_item.added", "item": {"type": "reasoning", "encrypted_content": "partial"}}),
        json!({"type": "response.output_item.done", "item": reasoning}),
        delta,
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"status": "completed", "output": [], "usage": usage}}),
    ])
}
