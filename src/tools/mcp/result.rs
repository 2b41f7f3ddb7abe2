//! Turns the result of an MCP tool into text and pictures for the model.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use rmcp::model::CallToolResult;
use serde_json::Value;

use crate::tools::output::ToolOutput;
use crate::transcript::Image;

/// The error is the text of a result that the server marked as a failure.
pub(super) fn output(result: CallToolResult) -> Result<ToolOutput, String> {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    let mut encoded = Vec::new();
    let has_failed = result.is_error == Some(true);
    for block in &result.content {
        let block = serde_json::to_value(block).unwrap_or_default();
        // An embedded resource has the same fields, one level down.
        let part = block.get("resource").unwrap_or(&block);
        let field = |name: &str| part[name].as_str();
        texts.push(match (field("text"), field("data").or(field("blob"))) {
            (Some(text), _) => text.to_owned(),
            (None, Some(data)) => {
                let name = field("uri").map_or_else(|| format!("image {}", images.len() + 1), str::to_owned);
                encoded.push(data.to_owned());
                let room = if has_failed { 0 } else { Image::MAX_PER_MESSAGE };
                binary(&name, field("mimeType").unwrap_or("unknown"), data, &mut images, room)
            }
            (None, None) => {
                let link = ["uri", "name", "description"].into_iter().filter_map(field);
                format!("A link to a resource: {}", Vec::from_iter(link).join(", "))
            }
        });
    }
    let structured =
        result.structured_content.filter(|value| !is_repeated(value, &texts)).map(|it| it.to_string());
    // Some servers repeat a picture there, and its base64 would only cost tokens.
    texts
        .extend(structured.filter(|json| !encoded.iter().any(|data| data.len() > 16 && json.contains(data))));
    let text = texts.join("\n");
    if has_failed { Err(text) } else { Ok(ToolOutput { text, images }) }
}

/// Adds a picture to `images` while they are fewer than `room`. Returns the text that stands for the content.
fn binary(name: &str, media_type: &str, data: &str, images: &mut Vec<Image>, room: usize) -> String {
    let unshown = |why: &str| format!("[Content of type {media_type} is not shown: {why}.]");
    let data = Vec::from_iter(data.bytes().filter(|byte| !byte.is_ascii_whitespace() && *byte != b'='));
    let Ok(bytes) = STANDARD_NO_PAD.decode(data) else { return unshown("it is not valid base64") };
    if Image::media_type_of(&bytes).is_none() {
        let is_text =
            media_type.starts_with("text/") || ["json", "xml"].iter().any(|it| media_type.ends_with(it));
        let text = String::from_utf8(bytes).ok().filter(|_| is_text);
        return text.unwrap_or_else(|| unshown("it is neither text nor a PNG, JPEG, GIF or WebP picture"));
    }
    match Image::new(name, bytes) {
        Ok(image) if images.len() < room => {
            let text = format!("The image {image}.");
            images.push(image);
            text
        }
        Ok(_) => unshown(&format!("this result can hold {room} pictures")),
        Err(cause) => unshown(&cause.to_string()),
    }
}

/// Whether the texts already say what `structured` does. SDKs put a plain value under one key, and Python's writes
/// a list as one text for each item.
fn is_repeated(structured: &Value, texts: &[String]) -> bool {
    let says = |text: &String, value: &Value| {
        value == text || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
    };
    let is_said = |value: &Value| texts.iter().any(|text| says(text, value));
    let is_listed = |items: &Vec<Value>| {
        !items.is_empty()
            && items.len() == texts.len()
            && texts.iter().zip(items).all(|(text, it)| says(text, it))
    };
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1).and_then(|it| it.values().next());
    is_said(structured)
        || wrapped.is_some_and(|value| is_said(value) || value.as_array().is_some_and(is_listed))
}
