//! Reads a model's `headers` and `extra_body`. The user chooses the names in these two tables, and a field's name keeps
//! its letter case, so their entries are read apart from the other settings.

use config::{Value, ValueKind};
use reqwest::header::HeaderName;

use super::{Confidential, ModelSettings, Settings, variables_in};

/// The fields that carry the conversation. sedulo encodes them before it adds the user's fields, so they cannot be
/// replaced.
const RESERVED_FIELDS: [&str; 5] = ["messages", "input", "instructions", "system", "tools"];
/// The HTTP client computes these headers from the body.
const RESERVED_HEADERS: [&str; 2] = ["content-length", "transfer-encoding"];

/// The most dots in the path of a field within a field.
const MAX_PATH_DOTS: usize = 32;

pub(super) type Section = fn(&mut Settings) -> &mut ModelSettings;

/// The dotted name of each section that describes a model, with a function that finds the section.
pub(super) const MODEL_SECTIONS: [(&str, Section); 5] = [
    ("model", |settings| &mut settings.model),
    ("auxiliary.goal_judge", |settings| &mut settings.auxiliary.goal_judge),
    ("auxiliary.background_review", |settings| &mut settings.auxiliary.background_review),
    ("auxiliary.curator", |settings| &mut settings.auxiliary.curator),
    ("auxiliary.compression", |settings| &mut settings.auxiliary.compression),
];

#[derive(Clone, Copy, PartialEq)]
enum Table {
    Headers,
    ExtraBody,
}

/// A dotted key that names one of the tables, or an entry of one.
pub(super) struct TableKey<'a> {
    section: Section,
    table: Table,
    /// The name of the entry, or `None` if the key names the whole table.
    entry: Option<&'a str>,
}

impl<'a> TableKey<'a> {
    pub(super) fn parse(key: &'a str) -> Option<Self> {
        let (section, rest) = MODEL_SECTIONS
            .iter()
            .find_map(|(name, section)| Some((*section, key.strip_prefix(name)?.strip_prefix('.')?)))?;
        let (table, entry) = rest.split_once('.').map_or((rest, None), |(table, entry)| (table, Some(entry)));
        let table = match table {
            "headers" => Table::Headers,
            "extra_body" => Table::ExtraBody,
            _ => return None,
        };
        Some(Self { section, table, entry })
    }

    /// Adds the value to the settings. The error says what was expected.
    ///
    /// A file gives the whole table. An environment variable or an override gives a string, which is JSON for the whole
    /// table, JSON for one field of the body, or the value of one header.
    pub(super) fn apply(&self, value: &Value, settings: &mut Settings) -> Result<(), String> {
        let reads_json = self.entry.is_none() || self.table == Table::ExtraBody;
        let json = match &value.kind {
            ValueKind::String(text) if reads_json => {
                serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into())
            }
            _ => value.clone().try_deserialize().map_err(|cause| cause.to_string())?,
        };
        if self.entry.is_some_and(|path| path.matches('.').count() > MAX_PATH_DOTS) {
            return Err("it is nested too deeply".to_owned());
        }
        let model = (self.section)(settings);
        match (self.entry, json) {
            // The name of an environment variable cannot hold a hyphen, so an underscore stands for one.
            (Some(name), json) if self.table == Table::Headers => {
                add_header(model, &name.replace('_', "-"), json)
            }
            // A path such as `thinking.type` names a field within a field.
            (Some(path), json) => {
                let (name, inner) = path.split_once('.').unwrap_or((path, ""));
                let mut field = model.extra_body.remove(name).unwrap_or_default();
                *inner.split_terminator('.').fold(&mut field, |outer, part| {
                    if !outer.is_object() {
                        *outer = serde_json::json!({});
                    }
                    &mut outer[part]
                }) = json;
                self.add(model, name, field)
            }
            (None, serde_json::Value::Object(entries)) => {
                entries.into_iter().try_for_each(|(name, json)| self.add(model, &name, json))
            }
            (None, _) => Err(r#"expected a table, or JSON such as {"name": "value"}"#.to_owned()),
        }
    }

    fn add(&self, model: &mut ModelSettings, name: &str, json: serde_json::Value) -> Result<(), String> {
        match self.table {
            Table::Headers => add_header(model, name, json),
            Table::ExtraBody if RESERVED_FIELDS.contains(&name) => {
                Err(format!("sedulo writes `{name}` itself, from the conversation; leave it out"))
            }
            Table::ExtraBody if is_only_a_variable(&json) => Err(format!(
                "`{name}` is sent as it is written, so it cannot use a variable; write the value, or use a header"
            )),
            Table::ExtraBody => {
                model.extra_body.insert(name.to_owned(), json);
                Ok(())
            }
        }
    }
}

/// Whether any text in `json` is nothing but `${NAME}`. A longer text may be a template for the server to fill in.
fn is_only_a_variable(json: &serde_json::Value) -> bool {
    match json {
        serde_json::Value::String(text) => variables_in(text).any(|name| *text == format!("${{{name}}}")),
        serde_json::Value::Array(items) => items.iter().any(is_only_a_variable),
        serde_json::Value::Object(fields) => fields.values().any(is_only_a_variable),
        _ => false,
    }
}

fn add_header(model: &mut ModelSettings, name: &str, value: serde_json::Value) -> Result<(), String> {
    let name = HeaderName::try_from(name.trim())
        .map_err(|_| format!("`{name}` cannot be a header's name; use letters, digits and hyphens"))?;
    if RESERVED_HEADERS.contains(&name.as_str()) {
        return Err(format!("sedulo writes the header `{name}` itself; leave it out"));
    }
    let text = match value {
        serde_json::Value::String(text) => text,
        serde_json::Value::Number(_) | serde_json::Value::Bool(_) => value.to_string(),
        _ => return Err(format!("the header `{name}` needs a string as its value")),
    };
    model.headers.insert(name.as_str().to_owned(), Confidential(text));
    Ok(())
}
