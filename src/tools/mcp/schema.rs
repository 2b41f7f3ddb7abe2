//! Rewrites a server's schema in the small part of JSON Schema that providers accept.
//!
//! A provider refuses the whole request over one schema, so the result is built only from keywords that are known to be
//! safe. It may allow more than the original does, which is harmless, because the server checks each call itself.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::base::text::{clip, one_line};
use crate::learning::hygiene;

const MAX_BYTES: usize = 32 << 10;
/// A schema that is too large is tried with fewer and fewer levels. Below the last level, only types are given.
const DEPTHS: [usize; 6] = [10, 6, 4, 3, 2, 1];
/// How often a reference is followed inside itself.
const MAX_RECURSION: usize = 2;
/// How many schemas may lie inside each other, counting references and alternatives, which are not levels.
const MAX_NESTING: usize = 24;
/// How many bytes one attempt may copy, since references can multiply a small schema without end.
const MAX_WORK: usize = 4 * MAX_BYTES;
const MAX_DESCRIPTION_BYTES: usize = 2048;
const MAX_CHOICES_BYTES: usize = 8 << 10;
const MAX_NOTE_CHARS: usize = 200;
/// Servers that turn a schema into a grammar fail on longer repetitions.
const MAX_REPEATS: u64 = 1000;
/// Larger bounds stand for "any number", and overflow in some providers.
const MAX_BOUND: f64 = 1e15;
const MAX_KEY_BYTES: usize = 64;
const ALTERNATIVES: [&str; 2] = ["anyOf", "oneOf"];

type Object = Map<String, Value>;

#[derive(Default)]
pub(super) struct Portable {
    /// The schema, as JSON whose bytes never vary.
    pub(super) text: String,
    /// The original names of the arguments that had to be renamed.
    pub(super) renamed: BTreeMap<String, String>,
}

/// Returns `None` if even the arguments' names and types are over the size limit.
pub(super) fn portable(schema: &Value) -> Option<Portable> {
    DEPTHS.into_iter().find_map(|depth| {
        let mut rewriter =
            Rewriter { document: schema, followed: Vec::new(), nesting: 0, work_left: MAX_WORK };
        let mut root = without_alternatives(rewriter.gather(schema, depth)?);
        root.retain(|key, _| ["properties", "required", "additionalProperties"].contains(&key.as_str()));
        root.insert("type".to_owned(), "object".into());
        root.entry("properties").or_insert(json!({}));
        let mut root = finish(root);
        let renamed = rename_arguments(&mut root);
        root.sort_all_objects();
        Some(Portable { text: root.to_string(), renamed }).filter(|schema| schema.text.len() <= MAX_BYTES)
    })
}

struct Rewriter<'a> {
    document: &'a Value,
    /// The references that lead to the schema being read.
    followed: Vec<&'a str>,
    nesting: usize,
    work_left: usize,
}

impl<'a> Rewriter<'a> {
    /// Collects a schema's safe keywords, with its reference and its `allOf` merged in. Returns `None` when the work
    /// is used up.
    fn gather(&mut self, schema: &'a Value, depth: usize) -> Option<Object> {
        let mut own = plain_keywords(schema, if depth > 0 { MAX_DESCRIPTION_BYTES } else { MAX_NOTE_CHARS });
        self.spend(16 + own.values().map(|value| value.to_string().len()).sum::<usize>())?;
        if self.nesting == MAX_NESTING {
            return Some(own);
        }
        self.nesting += 1;
        if let Some(inner) = depth.checked_sub(1) {
            self.members(schema, inner, &mut own)?;
            self.items(schema, inner, &mut own)?;
        }
        for key in ALTERNATIVES.into_iter().filter(|key| !list(&schema[key]).is_empty()) {
            let branches = list(&schema[key]).iter().map(|it| self.gather(it, depth).map(Value::Object));
            own.insert(key.to_owned(), branches.collect::<Option<_>>()?);
        }
        if let Some(reference) = schema["$ref"].as_str() {
            merge(&mut own, self.follow(reference, depth)?);
        }
        for branch in list(&schema["allOf"]) {
            let branch = self.gather(branch, depth)?;
            let is_second_choice = ALTERNATIVES.iter().any(|key| own.contains_key(*key));
            merge(&mut own, if is_second_choice { without_alternatives(branch) } else { branch });
        }
        self.nesting -= 1;
        Some(own)
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.work_left = self.work_left.checked_sub(bytes)?;
        Some(())
    }

    /// A reference that leads nowhere, or to another document, allows any value.
    fn follow(&mut self, reference: &'a str, depth: usize) -> Option<Object> {
        let target = reference.strip_prefix('#').and_then(|pointer| self.document.pointer(pointer));
        let Some(target) = target else { return Some(Object::new()) };
        let times = self.followed.iter().filter(|earlier| **earlier == reference).count();
        if times >= MAX_RECURSION {
            return self.spend(MAX_NOTE_CHARS).map(|()| plain_keywords(target, MAX_NOTE_CHARS));
        }
        self.followed.push(reference);
        let gathered = self.gather(target, depth);
        self.followed.pop();
        gathered
    }

    fn members(&mut self, schema: &'a Value, depth: usize, own: &mut Object) -> Option<()> {
        let mut required = list(&schema["required"]).to_vec();
        self.spend(required.len())?;
        let mut properties = Object::new();
        for (name, member) in schema["properties"].as_object().into_iter().flatten() {
            self.spend(name.len())?;
            // This is how the oldest drafts mark a required member.
            required.extend((member["required"] == true).then(|| name.as_str().into()));
            if *member != false {
                properties.insert(name.clone(), self.gather(member, depth)?.into());
            }
        }
        own.extend((!properties.is_empty()).then(|| ("properties".to_owned(), properties.into())));
        own.extend((!required.is_empty()).then(|| ("required".to_owned(), required.into())));
        let others = match &schema["additionalProperties"] {
            _ if schema["patternProperties"].is_object() => true.into(),
            Value::Bool(allowed) => (*allowed).into(),
            Value::Object(rules) if rules.is_empty() => true.into(),
            others @ Value::Object(_) => self.gather(others, depth)?.into(),
            _ => return Some(()),
        };
        own.insert("additionalProperties".to_owned(), others);
        Some(())
    }

    /// A tuple, in either draft's spelling, becomes a list whose items may have any of its types.
    fn items(&mut self, schema: &'a Value, depth: usize, own: &mut Object) -> Option<()> {
        let tuple = list(&schema["prefixItems"]).iter().chain(list(&schema["items"]));
        let rest = [&schema["items"], &schema["additionalItems"]].into_iter().filter(|it| it.is_object());
        let mut kinds = Vec::new();
        for item in tuple.chain(rest) {
            kinds.push(Value::Object(self.gather(item, depth)?));
        }
        own.extend(kinds.into_iter().reduce(either).map(|items| ("items".to_owned(), items)));
        Some(())
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn take_list(schema: &mut Object, key: &str) -> Vec<Value> {
    if let Some(Value::Array(items)) = schema.remove(key) { items } else { Vec::new() }
}

fn into_object(value: Value) -> Object {
    if let Value::Object(object) = value { object } else { Object::new() }
}

/// The keywords that hold no schema. Rules that some providers refuse are put in words, in the description.
fn plain_keywords(schema: &Value, description_bytes: usize) -> Object {
    let choices = schema.get("const").map_or(list(&schema["enum"]), std::slice::from_ref);
    let mut own = Object::new();
    let kinds = types(schema, choices);
    own.extend((!kinds.is_empty()).then(|| ("type".to_owned(), kinds.into())));
    let description = schema["description"].as_str().unwrap_or_default();
    let mut words = vec![clip(description, description_bytes).trim().to_owned()];
    let mut note =
        |what: &str, text: &str| words.push(format!("({what}: {})", one_line(text, MAX_NOTE_CHARS)));
    let written = serde_json::to_string(choices).unwrap_or_default();
    if !choices.is_empty() && choices.iter().all(Value::is_string) && written.len() <= MAX_CHOICES_BYTES {
        own.insert("enum".to_owned(), choices.into());
    } else if !choices.is_empty() {
        note("one of", &written);
    }
    for key in ["format", "pattern"] {
        schema[key].as_str().into_iter().for_each(|text| note(key, text));
    }
    let bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
    let bounds = bounds.into_iter().filter(|key| schema[key].as_f64().is_some_and(|it| it.abs() < MAX_BOUND));
    let counts = ["minLength", "maxLength", "minItems", "maxItems"];
    let counts = counts.into_iter().filter(|key| schema[key].as_u64().is_some_and(|it| it <= MAX_REPEATS));
    let default = Some("default").filter(|key| match &schema[key] {
        Value::Null => false,
        Value::Number(number) => number.as_f64().is_some_and(|number| number.abs() < MAX_BOUND),
        other => other.to_string().len() <= MAX_NOTE_CHARS,
    });
    own.extend(bounds.chain(counts).chain(default).map(|key| (key.to_owned(), schema[key].clone())));
    let description = hygiene::strip(words.join(" ").trim());
    own.extend((!description.is_empty()).then(|| ("description".to_owned(), description.into())));
    own
}

/// The types that a schema names, or else those that its other keywords imply.
fn types(schema: &Value, choices: &[Value]) -> Vec<&'static str> {
    let named = list(&schema["type"]).iter().chain([&schema["type"]]).filter_map(Value::as_str);
    let mut kinds = Vec::from_iter(named.filter_map(|name| match name.to_ascii_lowercase().as_str() {
        "string" | "str" | "text" => Some("string"),
        "integer" | "int" | "long" => Some("integer"),
        "number" | "float" | "double" => Some("number"),
        "boolean" | "bool" => Some("boolean"),
        "array" | "list" => Some("array"),
        "object" | "dict" | "map" => Some("object"),
        "null" => Some("null"),
        _ => None,
    }));
    if kinds.is_empty() {
        let implied = [("properties", "object"), ("items", "array"), ("prefixItems", "array")];
        kinds.extend(implied.into_iter().filter(|(key, _)| !schema[key].is_null()).map(|(_, kind)| kind));
        kinds.extend(choices.iter().map(|choice| match choice {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() => "number",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        }));
    }
    kinds.extend((schema["nullable"] == true && !kinds.is_empty()).then_some("null"));
    kinds.sort_unstable_by_key(|kind| (*kind == "null", *kind));
    kinds.dedup();
    kinds
}

/// Adds the rules of `other`, which hold as well. Where both have a rule, the one in `own` stays.
fn merge(own: &mut Object, other: Object) {
    for (key, value) in other {
        match (key.as_str(), own.get_mut(&key), value) {
            ("required", Some(Value::Array(names)), Value::Array(more)) => names.extend(more),
            ("properties", Some(Value::Object(members)), Value::Object(more)) => {
                for (name, member) in more {
                    if let Value::Object(known) = members.entry(name).or_insert(json!({})) {
                        merge(known, into_object(member));
                    }
                }
            }
            (_, Some(_), _) => {}
            (_, None, value) => drop(own.insert(key, value)),
        }
    }
}

/// A schema that allows what either one does.
fn either(one: Value, other: Value) -> Value {
    let mut one = into_object(one);
    if one.contains_key("enum") && other.get("enum").is_some() {
        let mut choices = take_list(&mut one, "enum");
        let new = Vec::from_iter(list(&other["enum"]).iter().filter(|it| !choices.contains(it)).cloned());
        choices.extend(new);
        one.insert("enum".to_owned(), choices.into());
        return one.into();
    }
    let is_bare_choice = one.len() == 1 && one.contains_key("anyOf");
    let mut branches = if is_bare_choice { take_list(&mut one, "anyOf") } else { vec![one.into()] };
    if !branches.contains(&other) {
        branches.push(other);
    }
    if branches.len() == 1 { branches.remove(0) } else { json!({"anyOf": branches}) }
}

/// Replaces alternatives by one object that has the members of them all, and requires what they all require.
fn without_alternatives(mut schema: Object) -> Object {
    for key in ALTERNATIVES {
        let (mut members, mut required) = (Object::new(), None::<Vec<Value>>);
        for branch in take_list(&mut schema, key) {
            let mut branch = without_alternatives(into_object(branch));
            let names = take_list(&mut branch, "required");
            required.get_or_insert_with(|| names.clone()).retain(|name| names.contains(name));
            for (name, member) in into_object(branch.remove("properties").unwrap_or_default()) {
                let member = members.remove(&name).into_iter().chain([member]).reduce(either);
                members.insert(name, member.unwrap_or_default());
            }
        }
        if let Some(required) = required {
            merge(&mut schema, into_object(json!({"properties": members, "required": required})));
        }
    }
    schema
}

/// Gives a gathered schema one type or a list of alternatives, and each type only the keywords that belong to it.
fn finish(mut schema: Object) -> Value {
    let mut kinds = match schema.remove("type") {
        Some(Value::Array(kinds)) => kinds,
        other => Vec::from_iter(other),
    };
    let remarks = ["description", "default"].map(|key| schema.remove_entry(key));
    let choice = ALTERNATIVES.into_iter().find(|key| schema.contains_key(*key));
    let mut finished = match choice {
        Some(_) if schema.contains_key("properties") => typed("object", without_alternatives(schema)),
        Some(_) if schema.contains_key("items") && kinds == ["array"] => typed("array", schema),
        Some(key) => {
            let branches = take_list(&mut schema, key);
            schema.extend((!kinds.is_empty()).then(|| ("type".to_owned(), kinds.into())));
            // What stands beside the alternatives holds for each of them. Copies of whole schemas could multiply.
            schema.retain(|key, value| !ALTERNATIVES.contains(&key.as_str()) && !value.is_object());
            let branches = branches.into_iter().map(into_object).map(|mut branch| {
                merge(&mut branch, schema.clone());
                finish(branch)
            });
            json!({key: Vec::from_iter(branches)})
        }
        None if kinds.is_empty() => any_value(),
        None if kinds.len() == 1 => typed(kinds.remove(0).as_str().unwrap_or_default(), schema),
        None => {
            let branches = kinds.iter().filter_map(Value::as_str).map(|kind| typed(kind, schema.clone()));
            json!({"anyOf": Vec::from_iter(branches)})
        }
    };
    for (key, remark) in remarks.into_iter().flatten() {
        finished[key] = remark;
    }
    finished
}

fn typed(kind: &str, mut schema: Object) -> Value {
    let keywords: &[&str] = match kind {
        "string" => &["enum", "minLength", "maxLength"],
        "integer" | "number" => &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"],
        "array" => &["items", "minItems", "maxItems"],
        "object" => &["properties", "required", "additionalProperties"],
        _ => &[],
    };
    schema.retain(|key, _| keywords.contains(&key.as_str()));
    if kind == "array" {
        schema.entry("items").or_insert(json!({}));
    }
    let mut required = take_list(&mut schema, "required");
    let members = schema.get("properties").unwrap_or(&Value::Null);
    required.retain(|name| name.as_str().is_some_and(|name| members.get(name).is_some()));
    required.sort_by(|one, other| one.as_str().cmp(&other.as_str()));
    required.dedup();
    for (key, value) in &mut schema {
        let inner = match (key.as_str(), value) {
            ("properties", Value::Object(members)) => Vec::from_iter(members.values_mut()),
            (_, inner @ Value::Object(_)) => vec![inner],
            _ => Vec::new(),
        };
        inner.into_iter().for_each(|inner| *inner = finish(into_object(inner.take())));
    }
    schema.extend((!required.is_empty()).then(|| ("required".to_owned(), required.into())));
    schema.insert("type".to_owned(), kind.into());
    schema.into()
}

/// Several servers refuse a schema without a type, so the types are listed.
fn any_value() -> Value {
    let plain = ["string", "number", "boolean", "object", "null"].map(|kind| json!({"type": kind}));
    json!({"anyOf": Vec::from_iter(plain.into_iter().chain([json!({"type": "array", "items": {}})]))})
}

/// Anthropic takes only short, plain names for arguments. Returns the original of each name that was changed.
fn rename_arguments(root: &mut Value) -> BTreeMap<String, String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let mut members = into_object(root["properties"].take());
    // The new names must not depend on the order in which the server lists the arguments.
    members.sort_keys();
    let is_odd = |name: &&String| !(1..=MAX_KEY_BYTES).contains(&name.len()) || !name.chars().all(is_plain);
    let mut renamed = BTreeMap::new();
    for (number, odd) in Vec::from_iter(members.keys().filter(is_odd).cloned()).into_iter().enumerate() {
        let stem = odd.chars().map(|c| if is_plain(c) { c } else { '_' }).take(MAX_KEY_BYTES - 8);
        let stem = String::from_iter(stem).trim_matches('_').to_owned();
        let (mut name, mut suffix) = (stem.clone(), number);
        while name.is_empty() || members.contains_key(&name) {
            suffix += 1;
            name = format!("{stem}_{suffix}");
        }
        let mut member = members.remove(&odd).unwrap_or_default();
        if member.get("description").is_none() {
            member["description"] = one_line(&hygiene::strip(&format!("`{odd}`")), MAX_NOTE_CHARS).into();
        }
        members.insert(name.clone(), member);
        let required = root.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten();
        required.filter(|it| **it == *odd).for_each(|it| *it = name.as_str().into());
        renamed.insert(name, odd);
    }
    root["properties"] = members.into();
    renamed
}
