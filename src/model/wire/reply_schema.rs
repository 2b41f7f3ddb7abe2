//! Holds a model's reply to a JSON schema that allows only a tool call or an answer.
//!
//! Local servers such as llama.cpp and Ollama enforce `response_format` token by token, but let a model write prose
//! in spite of `tool_choice`. So this is the one way to get a well-formed call from a small model every time.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::transcript::ToolSpec;

/// The value of the chat format's `response_format`.
pub(super) fn response_format(tools: &[ToolSpec], must_call_tool: bool) -> String {
    // The text is put together by hand because servers generate the fields in the schema's order, and the name must
    // come before the arguments.
    let call = |tool: &ToolSpec| {
        // A reference would point to the wrong place once the schema is nested.
        let arguments =
            if tool.parameters.contains("\"$ref\"") { r#"{"type":"object"}"# } else { &*tool.parameters };
        format!(
            r#"{{"type":"object","properties":{{"name":{{"const":{}}},"arguments":{arguments}}},"required":["name","arguments"],"additionalProperties":false}}"#,
            Value::from(tool.name.as_str())
        )
    };
    let answer = json!({
        "type": "object",
        "properties": {"answer": {"type": "string"}},
        "required": ["answer"],
        "additionalProperties": false,
    });
    let forms = Vec::from_iter(tools.iter().map(call).chain((!must_call_tool).then(|| answer.to_string())));
    format!(
        r#"{{"type":"json_schema","json_schema":{{"name":"reply","schema":{{"anyOf":[{}]}}}}}}"#,
        forms.join(",")
    )
}

/// The text of a reply that has the schema's form for an answer.
pub(in crate::model) fn answer_in(reply: &str) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Answer {
        answer: String,
    }
    serde_json::from_str(reply).ok().map(|Answer { answer }| answer)
}
