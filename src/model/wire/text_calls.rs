//! Finds tool calls that a model wrote in its text. A server that lacks the right parser for its model passes calls on
//! in that form.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{MAX_CALLS_PER_REPLY, pattern};
use crate::base::text::clip;
use crate::transcript::{ToolCall, ToolSpec};

/// In a reply that is longer than this, only the start and the end are searched for a call among prose.
const MAX_SEARCHED_BYTES: usize = 64 << 10;

/// The markers that models' chat templates put around and between calls. The parser skips them.
const WRAPPERS: [&str; 14] = [
    "<tool_call>",
    "</tool_call>",
    "<tool_calls>",
    "</tool_calls>",
    "<function_call>",
    "</function_call>",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|eom_id|>",
    "```json",
    "```tool_call",
    "```",
    ";",
    ",",
];

/// What was found in the text of a reply that has no real tool call.
#[derive(Debug, PartialEq)]
pub(crate) enum WrittenCalls {
    None,
    /// The whole text consists of calls to offered tools, and their arguments parse without repair.
    Whole(Vec<ToolCall>),
    /// Part of the text looks like a call. Either it is malformed, or it has prose around it and so may be a quotation.
    Doubtful,
}

pub(crate) fn find(text: &str, tools: &[ToolSpec]) -> WrittenCalls {
    // Most answers are plain prose, so they are ruled out cheaply first.
    let signs = tools.iter().map(|tool| tool.name.as_str()).chain([
        "\"arguments\"",
        "<tool_call",
        "<function",
        "TOOL_CALLS",
    ]);
    if tools.is_empty()
        || memchr::memchr3(b'{', b'<', b'(', text.as_bytes()).is_none()
        || !signs.into_iter().any(|sign| text.contains(sign))
    {
        return WrittenCalls::None;
    }
    match whole(text, tools) {
        Some(calls) => WrittenCalls::Whole(calls),
        None if looks_like_a_call(&clip(text, MAX_SEARCHED_BYTES), tools) => WrittenCalls::Doubtful,
        None => WrittenCalls::None,
    }
}

/// Whether a text has a mark that one of the forms of a call needs. It runs on every tool result, so it is quick and
/// errs towards yes.
pub(crate) fn may_hold_a_call(text: &str) -> bool {
    static MARKS: LazyLock<[Finder<'static>; 4]> =
        LazyLock::new(|| ["\"arguments\"", "\"parameters\"", "<function=", "[ARGS]"].map(Finder::new));
    MARKS.iter().any(|mark| mark.find(text.as_bytes()).is_some())
}

/// Parses a text that consists only of calls. Returns `None` if it holds anything else.
fn whole(text: &str, tools: &[ToolSpec]) -> Option<Vec<ToolCall>> {
    let (mut rest, mut calls) = (text.trim(), Vec::new());
    while !rest.is_empty() && calls.len() <= MAX_CALLS_PER_REPLY {
        let wrapper = WRAPPERS
            .iter()
            .find(|mark| rest.get(..mark.len()).is_some_and(|start| start.eq_ignore_ascii_case(mark)));
        rest = if let Some(wrapper) = wrapper {
            &rest[wrapper.len()..]
        } else if let Some(element) = rest.strip_prefix("<function=") {
            read_element(element, tools, &mut calls)?
        } else if rest.starts_with(['{', '[']) {
            let (value, after) = leading_json(rest)?;
            if let Value::Array(objects) = value {
                for object in objects {
                    calls.push(read_object(object, tools)?);
                }
            } else {
                let call = read_object(value, tools)?;
                let as_written = arguments_as_written(&rest[..rest.len() - after.len()]);
                calls.push(ToolCall { arguments: as_written.unwrap_or(call.arguments), ..call });
            }
            after
        } else {
            // Mistral's newer form is `NAME[ARGS]{…}`.
            let (name, arguments) = rest.split_once("[ARGS]")?;
            let (arguments, after) = leading_json(arguments)?;
            calls.push(call_of(name, arguments, tools)?);
            after
        }
        .trim_start();
    }
    (1..=MAX_CALLS_PER_REPLY).contains(&calls.len()).then_some(calls)
}

/// The JSON value that the text starts with, and the text after it.
fn leading_json(text: &str) -> Option<(Value, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    Some((values.next()?.ok()?, &text[values.byte_offset()..]))
}

/// Reads `{"name": …, "arguments": …}`, also with `parameters`, and also inside `function` as the chat format has it.
fn read_object(object: Value, tools: &[ToolSpec]) -> Option<ToolCall> {
    let Value::Object(mut fields) = object else { return None };
    fields.retain(|key, _| key != "type" && key != "id");
    if fields.len() == 1 && fields.get("function").is_some_and(Value::is_object) {
        return read_object(fields.remove("function")?, tools);
    }
    let (name, arguments) =
        (fields.remove("name")?, fields.remove("arguments").or_else(|| fields.remove("parameters"))?);
    let arguments = match arguments {
        Value::String(json) => serde_json::from_str(&json).ok()?,
        other => other,
    };
    // An object with any other field is not a call. It may be the tool's definition, with a `description`.
    call_of(name.as_str()?, arguments, tools).filter(|_| fields.is_empty())
}

/// Reads Qwen3-Coder's form, from after `<function=`. Returns the text after it.
fn read_element<'a>(element: &'a str, tools: &[ToolSpec], calls: &mut Vec<ToolCall>) -> Option<&'a str> {
    let (name, mut rest) = element.split_once('>')?;
    let schema: Value =
        serde_json::from_str(&tools.iter().find(|tool| tool.name == name.trim())?.parameters).ok()?;
    let mut arguments = Map::new();
    // Llama's templates put one JSON object in the same element.
    if let Some((Value::Object(object), after)) = leading_json(rest) {
        (arguments, rest) = (object, after);
    }
    while let Some(parameter) = rest.trim_start().strip_prefix("<parameter=") {
        let (key, value) = parameter.split_once('>')?;
        let (text, after) = value.split_once("</parameter>")?;
        let text = text.strip_prefix('\n').unwrap_or(text);
        let text = text.strip_suffix('\n').unwrap_or(text);
        let wants_text =
            schema["properties"][key.trim()]["type"].as_str().is_none_or(|kind| kind == "string");
        let parsed = (!wants_text).then(|| serde_json::from_str(text).ok()).flatten();
        arguments.insert(key.trim().to_owned(), parsed.unwrap_or_else(|| text.into()));
        rest = after;
    }
    calls.push(call_of(name, arguments.into(), tools)?);
    rest.trim_start().strip_prefix("</function>")
}

fn call_of(name: &str, arguments: Value, tools: &[ToolSpec]) -> Option<ToolCall> {
    let tool = tools.iter().find(|tool| tool.name == name.trim()).filter(|_| arguments.is_object())?;
    Some(ToolCall { name: tool.name.clone(), arguments: arguments.to_string(), ..ToolCall::default() })
}

fn looks_like_a_call(text: &str, tools: &[ToolSpec]) -> bool {
    let is_offered = |found: regex_lite::Captures<'_>| tools.iter().any(|tool| tool.name == found[1]);
    let has_mark = pattern!(
        r"(<tool_call>|<function_call>|\[TOOL_CALLS\]|<\|python_tag\|>)\s*[{\[<\w]|<function=\w|<invoke name="
    );
    let names_a_tool =
        pattern!(r#"["']?(?:name|tool|tool_name|function|action)["']?\s*:\s*["']([\w-]+)["']"#);
    let has_arguments = pattern!(r#"["']?(?:arguments|parameters|args|input|action_input)["']?\s*:\s*["{]"#);
    // A line such as `read_file(path="a")`, as in Python, or `read_file {"path": "a"}`.
    let starts_a_line = pattern!(r#"(?m)^[ \t`\[]*([\w-]+)`?(?:\(\s*(?:\w+\s*=|["{])|:?\s*\{\s*")"#);
    // Small models also invent tools, such as `python`, so this exact shape counts under any name.
    let has_the_usual_shape = pattern!(r#"\{\s*"name"\s*:\s*"[\w.-]+"\s*,\s*"arguments"\s*:"#);
    has_mark.is_match(text)
        || has_the_usual_shape.is_match(text)
        || (has_arguments.is_match(text) && names_a_tool.captures_iter(text).any(is_offered))
        || starts_a_line.captures_iter(text).any(is_offered)
}

/// Keeps the arguments in the order written, because a model copies its earlier calls and a schema fixes the order.
fn arguments_as_written(object: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Written<'a> {
        #[serde(borrow)]
        arguments: &'a RawValue,
    }
    let arguments = serde_json::from_str::<Written<'_>>(object).ok()?.arguments.get();
    arguments.starts_with('{').then(|| arguments.to_owned())
}
