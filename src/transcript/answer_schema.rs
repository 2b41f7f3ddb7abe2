//! The JSON Schema that a structured answer must match, and the reading of such an answer.

use std::fmt;
use std::sync::Arc;

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::text::{clip, one_line};

/// The address under which a schema is compiled. Nothing is fetched from it.
const ADDRESS: &str = "sedulo:///schema.json";
const MAX_FAULT_BYTES: usize = 2000;
/// The limits of [`AnswerSchema::is_bounded`], on a schema with every reference replaced by its target.
const MAX_EXPANDED_DEPTH: usize = 64;
const MAX_EXPANDED_VALUES: usize = 20_000;

/// A JSON Schema that the answer of a turn or a goal must match. Drafts 4 to 2020-12 are understood.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct AnswerSchema(Arc<Value>);

impl AnswerSchema {
    /// The most bytes that a schema's JSON may have, since all of it is sent to the model.
    pub const MAX_BYTES: usize = 64 << 10;

    /// Checks a schema. It may refer to its own parts, and never to a file or an address.
    pub fn new(schema: Value) -> Result<Self> {
        let schema = Self(Arc::new(schema));
        schema.verify().map(|()| schema).map_err(Error::InvalidInput)
    }

    /// Derives the schema of a type. Doc comments on its fields reach the model as their descriptions.
    pub fn of<T: JsonSchema>() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        Self(Arc::new(settings.into_generator().into_root_schema_for::<T>().to_value()))
    }

    /// Whether the work of checking an answer has a bound. It has none if the schema refers to itself, or if its
    /// references multiply. Require this of a schema that a stranger has written.
    #[doc(hidden)]
    pub fn is_bounded(&self) -> bool {
        // The oldest draft has another keyword for changing what a reference means.
        let is_draft_4 = self.0["$schema"].as_str().is_some_and(|draft| draft.contains("draft-04"));
        let mut values_left = MAX_EXPANDED_VALUES;
        !is_draft_4 && self.expands(&self.0, 0, &mut values_left)
    }

    fn expands(&self, value: &Value, depth: usize, values_left: &mut usize) -> bool {
        if depth > MAX_EXPANDED_DEPTH || *values_left == 0 {
            return false;
        }
        *values_left -= 1;
        let mut expands = |inner: &Value| self.expands(inner, depth + 1, values_left);
        match value {
            Value::Array(items) => items.iter().all(expands),
            Value::Object(fields) => {
                fields.iter().all(|(name, inner)| match (name.as_str(), inner.as_str()) {
                    ("$ref", Some(target)) => {
                        let pointer = target.strip_prefix('#').filter(|pointer| !pointer.contains('%'));
                        pointer.and_then(|pointer| self.0.pointer(pointer)).is_some_and(&mut expands)
                    }
                    ("$dynamicRef" | "$recursiveRef", Some(_)) => false,
                    ("$id", Some(_)) => depth == 0,
                    _ => expands(inner),
                })
            }
            _ => true,
        }
    }

    pub(crate) fn verify(&self) -> Result<(), String> {
        let (size, limit) = (self.to_string().len(), Self::MAX_BYTES);
        if size > limit {
            return Err(format!("the schema has {size} bytes and the limit is {limit}; make it smaller"));
        } else if depth_of(&self.0) > MAX_EXPANDED_DEPTH {
            // A journal that held it could not be read again.
            return Err(format!(
                "the schema is nested over {MAX_EXPANDED_DEPTH} levels deep; make it flatter"
            ));
        }
        self.compile().map(drop)
    }

    fn compile(&self) -> Result<(Schemas, SchemaIndex), String> {
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // The default loader would read any file that a reference names.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.enable_format_assertions();
        let compiled = match compiler.add_resource(ADDRESS, Value::clone(&self.0)) {
            Ok(()) => compiler.compile(ADDRESS, &mut schemas),
            Err(cause) => Err(cause),
        };
        match compiled {
            Ok(index) => Ok((schemas, index)),
            Err(cause) => Err(format!(
                "the schema cannot be used: {}; give a valid JSON Schema that refers only to its own parts",
                one_line(&format!("{cause:#}").replace(ADDRESS, "the schema"), 600)
            )),
        }
    }

    /// Returns the JSON in a model's answer if it matches. The error is what to tell the model.
    pub(crate) fn read(&self, answer: &str) -> Result<Value, String> {
        let value = json_in(answer).map_err(|cause| format!("it is not valid JSON: {cause}"))?;
        let (schemas, index) = self.compile()?;
        let fault = schemas.validate(&value, index).err().map(|fault| fault.to_string());
        let Some(fault) = fault else { return Ok(value) };
        // The first line only names the schema's address.
        let details = fault.split_once('\n').map_or(&*fault, |(_, details)| details);
        Err(format!("it does not match the schema:\n{}", clip(details, MAX_FAULT_BYTES)))
    }
}

impl fmt::Display for AnswerSchema {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.0)
    }
}

fn depth_of(value: &Value) -> usize {
    let inner = value.as_array().into_iter().flatten();
    let inner = inner.chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
    inner.map(|inner| 1 + depth_of(inner)).max().unwrap_or(0)
}

/// Parses an answer, or else its last code block, or else what lies between its outermost brackets. Those must have
/// lines of their own, or hold an object that ends the answer, since prose has brackets too. It never takes a part of a
/// broken value for the whole.
pub(crate) fn json_in(answer: &str) -> serde_json::Result<Value> {
    let fenced = || {
        let block = answer.rsplit_once("```")?.0.rsplit_once("```")?.1;
        serde_json::from_str(block.strip_prefix("json").unwrap_or(block)).ok()
    };
    let bracketed = || {
        let (start, end) = (answer.find(['{', '['])?, answer.rfind(['}', ']'])? + 1);
        let (before, value, after) =
            (answer[..start].trim_end_matches(' '), answer.get(start..end)?, &answer[end..]);
        let has_own_lines = (before.is_empty() || before.ends_with('\n'))
            && after.lines().next().unwrap_or_default().trim().is_empty();
        (has_own_lines || (value.starts_with('{') && matches!(after.trim(), "" | "."))).then_some(value)
    };
    serde_json::from_str(answer)
        .or_else(|cause| fenced().ok_or(cause))
        .or_else(|cause| bracketed().map_or(Err(cause), serde_json::from_str))
}
