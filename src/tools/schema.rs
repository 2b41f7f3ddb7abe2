//! Derives a tool's argument schema, in a small form that every provider accepts and whose bytes never vary.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

/// Returns the schema as JSON text, or `None` if the arguments are not a struct.
pub(super) fn canonical<Args: JsonSchema>() -> Option<String> {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings.with_transform(RecursiveTransform(simplify)).into_generator();
    let mut schema = generator.into_root_schema_for::<Args>().to_value();
    let root = schema.as_object_mut().filter(|root| root.get("type").is_some_and(|kind| kind == "object"))?;
    root.remove("description");
    root.entry("properties").or_insert(json!({}));
    schema.sort_all_objects();
    in_writing_order(schema)
}

/// Writes the schema with the required arguments first, as they are declared, and then the leading ones. A model writes
/// arguments in the schema's order, and it must choose a file and the old text before it can choose the new text.
fn in_writing_order(mut schema: Value) -> Option<String> {
    const LEADING: [&str; 3] = ["path", "old_string", "new_string"];
    let Value::Object(properties) = schema.as_object_mut()?.remove("properties")? else { return None };
    // Where maps keep their order, the removal has moved another key.
    schema.sort_all_objects();
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let first = Vec::from_iter(required.chain(LEADING));
    let mut properties = Vec::from_iter(properties);
    properties.sort_by_key(|(name, _)| first.iter().position(|early| early == name).unwrap_or(first.len()));
    let properties = properties.iter().map(|(name, value)| format!("{}:{value}", Value::from(name.as_str())));
    // A JSON map may sort its keys again, so the text is joined here. The rest always holds `type`.
    Some(format!(
        r#"{{"properties":{{{}}},{}"#,
        Vec::from_iter(properties).join(","),
        schema.to_string().strip_prefix('{')?
    ))
}

/// Removes what the model does not need. Several servers refuse the type `null`, so an optional argument is only left
/// out of `required`.
fn simplify(schema: &mut Schema) {
    let Some(object) = schema.as_object_mut() else { return };
    if let Some(Value::Array(choices)) = object.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
        if let [Value::Object(only)] = choices.as_mut_slice() {
            let only = std::mem::take(only);
            object.remove("anyOf");
            for (key, value) in only {
                object.entry(key).or_insert(value);
            }
        }
    }
    if let Some(Value::Array(values)) = object.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(kinds)) = object.get_mut("type") {
        kinds.retain(|kind| kind != "null");
        if let [only] = kinds.as_mut_slice() {
            let only = only.take();
            object.insert("type".to_owned(), only);
        }
    }
    object.retain(|key, value| match key.as_str() {
        "title" | "format" => false,
        "minimum" => *value != 0,
        "default" => !value.is_null(),
        _ => true,
    });
}
