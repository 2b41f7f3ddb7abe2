//! Parses a settings file's TOML or YAML, within limits on its depth and its number of values.
//!
//! A value keeps the text that was written, so that the name `4.10` does not become `4.1`. Each setting converts that
//! text to its own type. Only the fields of `extra_body` take their types from the file, because they are sent as JSON.

use config::{Map, Value, ValueKind};
use serde::de::DeserializeSeed;
use serde_json::Value as Json;
use serde_saphyr::options::NonFiniteFloatPolicy;
use toml::de::{DeTable, DeValue};

use crate::base::text::remedy_for_pasted;
use crate::learning::skills::Shape;

const MAX_DEPTH: usize = 32;
const MAX_VALUES: usize = 50_000;
/// The most bytes in a dotted key. Each key beneath a table repeats the table's name, so a long name would multiply.
const MAX_KEY_BYTES: usize = 512;
/// The most bytes of text that YAML's aliases may expand to.
const MAX_EXPANDED_BYTES: usize = 8 << 20;
/// The TOML parser limits nested tables and dotted keys separately. Together they reach thousands of levels, which
/// overflow an ordinary stack before `MAX_DEPTH` can be checked.
const PARSER_STACK_BYTES: usize = 64 << 20;
const TYPED_TABLE: &str = "extra_body";

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Toml,
    Yaml,
}

impl Syntax {
    /// Returns the file's top-level table. The error quotes no value, because the file may hold a secret.
    pub(super) fn parse(self, text: &str) -> Result<Map<String, Value>, String> {
        let parsed = std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
            let parser = parser.spawn_scoped(scope, || self.parse_pasted(text));
            let parser = parser.map_err(|cause| format!("cannot start a thread to read it: {cause}"))?;
            parser.join().unwrap_or_else(|_| Err("it cannot be parsed; check its syntax".to_owned()))
        })?;
        match serde_json::from_value::<Value>(parsed).map_err(|cause| cause.to_string())?.kind {
            ValueKind::Table(table) => Ok(table),
            ValueKind::Nil => Ok(Map::new()),
            _ => {
                Err("it must hold sections of keys, such as `model:` with `name: NAME` beneath it".to_owned())
            }
        }
    }

    /// Reads the unusual spaces of pasted text as plain ones, unless they all lie inside values.
    fn parse_pasted(self, text: &str) -> Result<Json, String> {
        let plain_text = with_plain_spaces(text);
        let plain = self.parse_exactly(&plain_text)?;
        if plain_text == text {
            return Ok(plain);
        }
        let plain_json = plain.to_string();
        let original = self.parse_exactly(text).ok().filter(|original| {
            has_plain_keys(original) && with_plain_spaces(&original.to_string()) == plain_json
        });
        Ok(original.unwrap_or(plain))
    }

    fn parse_exactly(self, text: &str) -> Result<Json, String> {
        let parsed = match self {
            Self::Toml => {
                let table = DeTable::parse(text).map_err(|cause| describe(&cause.to_string(), text))?;
                from_toml(&DeValue::Table(table.into_inner()), false, 0)?
            }
            Self::Yaml => parse_yaml(text).map_err(|cause| describe_yaml(&cause, text))?,
        };
        match count_values(&parsed, 0)? {
            ..=MAX_VALUES => Ok(parsed),
            _ => Err(format!("it holds more than {MAX_VALUES} values; remove some")),
        }
    }
}

/// Replaces no-break and other unusual spaces with plain ones, and removes those that have no width.
pub(super) fn with_plain_spaces(text: &str) -> String {
    let visible = text.chars().filter(|c| !matches!(c, '\u{200b}' | '\u{2060}' | '\u{feff}'));
    visible.map(|c| if c.is_whitespace() && !c.is_ascii() { ' ' } else { c }).collect()
}

fn has_plain_keys(value: &Json) -> bool {
    let mut entries = value.as_object().into_iter().flatten();
    entries.all(|(key, inner)| with_plain_spaces(key) == *key && has_plain_keys(inner))
}

/// Counts the values in `value`, whose dotted key has `key_bytes` bytes. It fails if a key is too long.
fn count_values(value: &Json, key_bytes: usize) -> Result<usize, String> {
    let inner: Result<usize, String> = match value {
        _ if key_bytes > MAX_KEY_BYTES => {
            Err(format!("a key and its sections have more than {MAX_KEY_BYTES} bytes; shorten them"))
        }
        Json::Object(table) => {
            table.iter().map(|(key, inner)| count_values(inner, key_bytes + key.len() + 1)).sum()
        }
        Json::Array(items) => items.iter().map(|item| count_values(item, key_bytes)).sum(),
        _ => Ok(0),
    };
    Ok(inner? + 1)
}

fn from_toml(value: &DeValue<'_>, is_typed: bool, depth: usize) -> Result<Json, String> {
    let out_of_range = || "a number is out of range; put it in quotes if it is text".to_owned();
    Ok(match value {
        _ if depth > MAX_DEPTH => {
            return Err(format!("it is nested more than {MAX_DEPTH} levels deep; flatten it"));
        }
        DeValue::String(text) => text.to_string().into(),
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).map_err(|_| out_of_range())?.into()
        }
        DeValue::Float(number) if is_typed => {
            let number = number.as_str().parse().ok().and_then(serde_json::Number::from_f64);
            number.ok_or_else(out_of_range)?.into()
        }
        DeValue::Float(number) => number.as_str().into(),
        DeValue::Array(items) => {
            let items = items.iter().map(|item| from_toml(item.get_ref(), is_typed, depth + 1));
            Json::Array(items.collect::<Result<_, _>>()?)
        }
        DeValue::Table(table) => {
            let entries = table.iter().map(|(key, inner)| {
                let key = key.get_ref().to_string();
                from_toml(inner.get_ref(), is_typed || key == TYPED_TABLE, depth + 1)
                    .map(|inner| (key, inner))
            });
            Json::Object(entries.collect::<Result<_, _>>()?)
        }
    })
}

fn parse_yaml(text: &str) -> Result<Json, serde_saphyr::Error> {
    let options = || {
        serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH,
                max_nodes: 2 * MAX_VALUES,
                max_total_scalar_bytes: MAX_EXPANDED_BYTES,
                enforce_alias_anchor_ratio: false,
            },
            strict_booleans: true,
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
            with_snippet: false,
        }
    };
    let typed: Json = serde_saphyr::from_str_with_options(text, options())?;
    if !typed.is_object() {
        return Ok(typed);
    }
    let mut written = serde_saphyr::with_deserializer_from_str_with_options(text, options(), |parser| {
        Shape(&typed).deserialize(parser)
    })?;
    restore_types(&mut written, &typed);
    Ok(written)
}

fn restore_types(written: &mut Json, typed: &Json) {
    for (key, inner) in written.as_object_mut().into_iter().flatten() {
        match key.split('.').any(|part| part == TYPED_TABLE) {
            true => inner.clone_from(&typed[key]),
            false => restore_types(inner, &typed[key]),
        }
    }
}

fn describe_yaml(error: &serde_saphyr::Error, source: &str) -> String {
    let report = error.to_string();
    if error.budget_breach().is_some() || report.contains("recursion limit") {
        return format!(
            "it is nested more than {MAX_DEPTH} levels deep, or expands to too many values; flatten it, and use fewer \
             aliases"
        );
    }
    describe(&report, source)
}

/// Rewords a parser's report. It keeps the position and the cause, and adds the key on that line. It drops the parser's
/// excerpt of the file.
fn describe(report: &str, source: &str) -> String {
    let is_excerpt =
        |line: &str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|');
    let cause = report.lines().filter(|line| !is_excerpt(line)).collect::<Vec<_>>().join(": ");
    let number =
        cause.split("line ").nth(1).and_then(|rest| rest.split([',', ' ']).next()?.parse::<usize>().ok());
    let line = number.and_then(|number| source.lines().nth(number.checked_sub(1)?)).unwrap_or_default();
    let remedy = remedy_for_pasted(line).unwrap_or_else(|| "correct that line".to_owned());
    let key = line.split_once(['=', ':']).map(|(key, _)| key.trim());
    match key.filter(|key| !key.is_empty() && key.chars().all(|c| is_key_character(c) || c == '.')) {
        Some(key) => format!("{cause} (at the key `{key}`); {remedy}"),
        None => format!("{cause}; {remedy}"),
    }
}

pub(super) fn is_key_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-')
}
