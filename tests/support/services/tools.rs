//! The rules that hosted services have for a request's tools. A tool must pass them all, since a session may move from
//! one service to another.

use std::collections::HashSet;

use serde_json::Value;

use super::{list, require};

const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "array", "object", "null"];

pub fn check(request: &Value) -> Result<(), String> {
    let (tools, mut names) = (list(&request["tools"]), HashSet::new());
    require(tools.len() <= 128, "Invalid 'tools': array too long.")?;
    for tool in tools.iter().map(|tool| tool.get("function").unwrap_or(tool)) {
        let name = tool["name"].as_str().unwrap_or_default();
        require(is_plain(name, "_-"), format!("Invalid 'name': {name} does not match the pattern"))?;
        require(names.insert(name), "tools: Tool names must be unique.")?;
        require(tool["description"] != "", format!("{name}: the description is empty"))?;
        let schema = tool.get("input_schema").unwrap_or(&tool["parameters"]);
        root(schema).map_err(|why| format!("Invalid schema for function '{name}': {why}"))?;
    }
    Ok(())
}

fn is_plain(name: &str, marks: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

fn root(schema: &Value) -> Result<(), String> {
    require(schema["type"] == "object", "the type must be 'object'")?;
    for key in ["oneOf", "anyOf", "allOf", "enum", "not"] {
        require(schema.get(key).is_none(), format!("{key} is not supported at the top level"))?;
    }
    let properties = schema["properties"].as_object().ok_or("object schema missing properties")?;
    require(properties.keys().all(|key| is_plain(key, "_.-")), "Property keys should match pattern")?;
    part(schema, schema)
}

fn part(schema: &Value, document: &Value) -> Result<(), String> {
    let keywords = schema.as_object().ok_or(format!("{schema} is not a schema"))?;
    require(schema["type"] != "array" || schema.get("items").is_some(), "array schema missing items")?;
    for (key, value) in keywords {
        let is_defined = |name: &Value| name.as_str().is_some_and(|it| !schema["properties"][it].is_null());
        let is_valid = match key.as_str() {
            "type" => TYPES.iter().any(|kind| value == kind),
            "$ref" => value.as_str().and_then(|to| document.pointer(to.strip_prefix('#')?)).is_some(),
            "required" => {
                let names = HashSet::<String>::from_iter(list(value).iter().map(Value::to_string));
                value.as_array().is_some_and(|all| all.len() == names.len() && all.iter().all(is_defined))
            }
            "enum" | "anyOf" | "oneOf" | "allOf" => !list(value).is_empty(),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
                value.as_f64().is_some_and(|bound| bound.abs() < 9e18)
            }
            "minLength" | "maxLength" | "minItems" | "maxItems" => value.is_u64(),
            "description" => value.is_string(),
            "properties" => value.is_object(),
            "pattern" => value.as_str().is_some_and(|pattern| !pattern.contains("\\p{")),
            "patternProperties" | "additionalItems" => false,
            _ => true,
        };
        require(is_valid, format!("`{key}` cannot be {value}"))?;
        let inner = match key.as_str() {
            "properties" => Vec::from_iter(value.as_object().unwrap().values()),
            "anyOf" | "oneOf" | "allOf" => Vec::from_iter(list(value)),
            "items" => vec![value],
            "additionalProperties" if !value.is_boolean() => vec![value],
            _ => Vec::new(),
        };
        inner.into_iter().try_for_each(|inner| part(inner, document))?;
    }
    Ok(())
}
