//! Converts JSON values to the types that a schema expects, where only one conversion makes sense. Invalid JSON is
//! never repaired.

use serde_json::value::RawValue;
use serde_json::{Number, Value};

use super::aliases;
use super::object::Object;
use super::shape::{Id, Record, Shape, Shapes};
use crate::base::text::one_line;

const MAX_DEPTH: usize = 48;
/// Nested alternatives in a schema multiply the work, so one call may examine only this many bytes of values in all.
const MAX_WORK_BYTES: usize = 256 << 20;
const WORK_BYTES_PER_VALUE: usize = 1024;

/// A place where the arguments do not fit, even after coercion.
pub(super) struct Mismatch {
    /// The path to the value, innermost step first, such as `.goal`, `[0]`, `.tasks`.
    steps: Vec<String>,
    expected: Id,
    /// The start of the value, or `None` for a required argument that is missing.
    found: Option<String>,
}

impl Mismatch {
    pub(super) fn describe(&self, shapes: &Shapes) -> String {
        let path = String::from_iter(self.steps.iter().rev().map(String::as_str));
        let (path, expected) = (path.trim_start_matches('.'), shapes.describe(self.expected, 2));
        match &self.found {
            None => format!("missing field `{path}` ({expected})"),
            Some(found) if path.is_empty() => format!("expected {expected}, but got {found}"),
            Some(found) => format!("for `{path}`, expected {expected}, but got {found}"),
        }
    }
}

pub(super) struct Coercion<'a> {
    shapes: &'a Shapes,
    /// Whether an optional argument that is `null` is removed. A derived schema does not say where `null` is allowed.
    drops_nulls: bool,
    pub(super) kept_a_null: bool,
    pub(super) mismatches: Vec<Mismatch>,
    depth: usize,
    work_bytes: usize,
}

/// Whether a value fits its shape as it is, fits after a change, or cannot fit.
enum Fit {
    Same,
    Changed(String),
    Wrong,
}

impl<'a> Coercion<'a> {
    pub(super) fn new(shapes: &'a Shapes, drops_nulls: bool) -> Self {
        Self { shapes, drops_nulls, kept_a_null: false, mismatches: Vec::new(), depth: 0, work_bytes: 0 }
    }

    /// Returns the new JSON text of a value, if it has to change. A value that cannot fit is recorded as a mismatch,
    /// and left as it is.
    pub(super) fn value(&mut self, id: Id, json: &str) -> Option<String> {
        self.work_bytes += json.len() + WORK_BYTES_PER_VALUE;
        if self.depth == MAX_DEPTH || self.work_bytes > MAX_WORK_BYTES {
            return None;
        }
        self.depth += 1;
        let fit = self.fit(id, json);
        self.depth -= 1;
        match fit {
            Fit::Same => None,
            Fit::Changed(json) => Some(json),
            Fit::Wrong => {
                self.mismatches.push(Mismatch {
                    steps: Vec::new(),
                    expected: id,
                    found: Some(one_line(json, 60)),
                });
                None
            }
        }
    }

    /// Like [`Self::value`], but for one alternative among several. It records no mismatch, and any mismatch within the
    /// value makes the whole value wrong.
    fn attempt(&mut self, id: Id, json: &str) -> Fit {
        let known = self.mismatches.len();
        let changed = self.value(id, json);
        match self.mismatches.drain(known..).count() {
            0 => changed.map_or(Fit::Same, Fit::Changed),
            _ => Fit::Wrong,
        }
    }

    fn within(&mut self, step: impl Fn() -> String, id: Id, json: &str) -> Option<String> {
        let known = self.mismatches.len();
        let changed = self.value(id, json);
        self.mismatches[known..].iter_mut().for_each(|mismatch| mismatch.steps.push(step()));
        changed
    }

    fn fit(&mut self, id: Id, json: &str) -> Fit {
        let shapes = self.shapes;
        match (shapes.get(id), json.bytes().next().unwrap_or_default()) {
            (Shape::Any, _)
            | (Shape::Null, b'n')
            | (Shape::Flag, b't' | b'f')
            | (Shape::Number, b'-' | b'0'..=b'9')
            | (Shape::Text, b'"') => Fit::Same,
            (Shape::Integer, b'-' | b'0'..=b'9') => match integer(json) {
                Some(digits) if digits == json => Fit::Same,
                digits => digits.map_or(Fit::Wrong, Fit::Changed),
            },
            (Shape::Text, b'-' | b'0'..=b'9') => Fit::Changed(format!("\"{json}\"")),
            (Shape::Choice(choices), _) => choice(choices, json),
            (Shape::Either(options), _) => self.either(options, json),
            (Shape::List(first, other), b'[') => self.items(first, *other, json),
            (Shape::Record(record), b'{') => Object::parse(json).map_or(Fit::Wrong, |mut object| {
                self.members(record, &mut object);
                object.rewritten().map_or(Fit::Same, Fit::Changed)
            }),
            (shape, first) => {
                let text = if first == b'"' {
                    serde_json::from_str(json).unwrap_or_default()
                } else {
                    String::new()
                };
                self.convert(id, shape, json, text.trim())
            }
        }
    }

    /// Converts a value whose type differs from its shape's. If the value is a string, `text` is its content.
    fn convert(&mut self, id: Id, shape: &Shape, json: &str, text: &str) -> Fit {
        let is_word = |word: &str| text.eq_ignore_ascii_case(word);
        match shape {
            Shape::Null if is_word("null") => Fit::Changed("null".to_owned()),
            Shape::Flag if is_word("true") || is_word("false") => Fit::Changed(text.to_ascii_lowercase()),
            Shape::Integer => integer(text).map_or(Fit::Wrong, Fit::Changed),
            Shape::Number if text.parse::<Number>().is_ok() => Fit::Changed(text.to_owned()),
            Shape::List(..) if text.starts_with('[') => self.decoded(id, text),
            Shape::Record(_) if text.starts_with('{') => self.decoded(id, text),
            Shape::List(first, item) if first.is_empty() && !matches!(json, "null" | "\"\"") => {
                match self.attempt(*item, json) {
                    Fit::Same => Fit::Changed(format!("[{json}]")),
                    Fit::Changed(item) => Fit::Changed(format!("[{item}]")),
                    Fit::Wrong => Fit::Wrong,
                }
            }
            _ => Fit::Wrong,
        }
    }

    fn decoded(&mut self, id: Id, text: &str) -> Fit {
        match serde_json::from_str::<&RawValue>(text) {
            Ok(_) => Fit::Changed(self.value(id, text).unwrap_or_else(|| text.to_owned())),
            Err(_) => Fit::Wrong,
        }
    }

    /// A value that fits one option stays as it is. Otherwise the options must agree on what to make of it.
    fn either(&mut self, options: &[Id], json: &str) -> Fit {
        let mut readings = Vec::new();
        for option in options {
            match self.attempt(*option, json) {
                Fit::Same => return Fit::Same,
                Fit::Changed(reading) => readings.push(reading),
                Fit::Wrong => {}
            }
        }
        // Wrapping the value in a list is the bigger guess, so any other conversion is preferred.
        if readings.iter().any(|reading| !reading.starts_with('[')) {
            readings.retain(|reading| !reading.starts_with('['));
        }
        readings.dedup();
        readings.pop().filter(|_| readings.is_empty()).map_or(Fit::Wrong, Fit::Changed)
    }

    fn items(&mut self, first: &[Id], other: Id, json: &str) -> Fit {
        let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) else { return Fit::Wrong };
        let coerce = |(index, item): (usize, &&RawValue)| {
            self.within(|| format!("[{index}]"), first.get(index).copied().unwrap_or(other), item.get())
        };
        let changed = Vec::from_iter(items.iter().enumerate().map(coerce));
        if changed.iter().all(Option::is_none) {
            return Fit::Same;
        }
        let items = items.iter().zip(&changed).map(|(old, new)| new.as_deref().unwrap_or(old.get()));
        Fit::Changed(format!("[{}]", Vec::from_iter(items).join(",")))
    }

    pub(super) fn members(&mut self, record: &Record, object: &mut Object<'_>) {
        aliases::rename_for_any_tool(record, object);
        let is_changed = &mut object.is_changed;
        object.members.retain_mut(|member| {
            let field = record.field(&member.name);
            let Some(shape) = field.map(|field| field.shape).or(record.others) else { return true };
            let is_optional = field.is_some_and(|field| !field.is_required);
            if is_optional && member.value == "null" && !self.drops_nulls {
                self.kept_a_null = true;
                return true;
            } else if is_optional && self.stands_for_nothing(shape, &member.value) {
                *is_changed = true;
                return false;
            }
            if let Some(changed) = self.within(|| format!(".{}", member.name), shape, &member.value) {
                (member.value, *is_changed) = (changed.into(), true);
            }
            true
        });
        for field in
            record.fields.iter().filter(|field| field.is_required && object.raw(&field.name).is_none())
        {
            self.mismatches.push(Mismatch {
                steps: vec![format!(".{}", field.name)],
                expected: field.shape,
                found: None,
            });
        }
    }

    /// Whether a model sent this only to fill in an argument that it does not use.
    fn stands_for_nothing(&mut self, id: Id, json: &str) -> bool {
        let word = json.trim_matches('"').trim();
        (word.is_empty() || word.eq_ignore_ascii_case("null") || word == "None")
            && match self.attempt(id, json) {
                Fit::Same => false,
                // A choice may be called "none".
                Fit::Changed(reading) => !reading.starts_with('"'),
                Fit::Wrong => true,
            }
    }
}

/// The digits of a JSON number that is whole, such as `2` or `2.0`. `010` is not JSON, and may be meant as octal.
fn integer(text: &str) -> Option<String> {
    let number: Number = text.parse().ok()?;
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if text.contains(['e', 'E']) {
        let value = number.as_f64().filter(|value| value.fract() == 0.0 && value.abs() < 1e15)?;
        return Some(format!("{value:.0}"));
    }
    fraction.bytes().all(|digit| digit == b'0').then(|| whole.to_owned())
}

fn choice(choices: &[Value], json: &str) -> Fit {
    let Ok(value) = serde_json::from_str::<Value>(json) else { return Fit::Wrong };
    if choices.contains(&value) {
        return Fit::Same;
    }
    let word =
        |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
    let given = word(&value);
    // A sign belongs to a number, while a hyphen in a word is only a way to spell it.
    let is_alike = |choice: &&Value| match given.starts_with(char::is_alphabetic) {
        true => {
            aliases::are_spelled_alike(&word(choice), &given) && word(choice).starts_with(char::is_alphabetic)
        }
        false => word(choice) == given,
    };
    match Vec::from_iter(choices.iter().filter(|_| !value.is_null()).filter(is_alike))[..] {
        [only] => Fit::Changed(only.to_string()),
        _ => Fit::Wrong,
    }
}
