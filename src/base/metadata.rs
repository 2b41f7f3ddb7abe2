//! The host's own facts about a session.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::error::{Error, Result};

/// The metadata is repeated in every event, so it must stay small.
const MAX_BYTES: usize = 16 << 10;

/// The host's own facts about a session, such as its tenant, as a JSON object. The model never sees them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Metadata(Option<Arc<Map<String, Value>>>);

impl Metadata {
    /// Makes metadata from a struct or a map, whose JSON may have up to 16 KiB.
    pub fn new(value: impl Serialize) -> Result<Self> {
        let invalid = |cause: &str| Error::InvalidInput(format!("the metadata cannot be used: {cause}"));
        let json = serde_json::to_string(&value).map_err(|cause| invalid(&cause.to_string()))?;
        if json.len() > MAX_BYTES {
            let size = json.len();
            return Err(invalid(&format!(
                "it has {size} bytes and the limit is {MAX_BYTES}; keep only ids in it"
            )));
        }
        // It is read back from its text, so that whatever is accepted here can also be read from the storage.
        match serde_json::from_str(&json).map_err(|cause| invalid(&cause.to_string()))? {
            Value::Object(fields) => Ok(Self((!fields.is_empty()).then(|| Arc::new(fields)))),
            _ => Err(invalid("it is not a JSON object; give a struct or a map")),
        }
    }

    /// Returns one field.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.as_ref()?.get(name)
    }

    /// Reads the metadata back into the host's own type.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_value(Value::Object(self.0.as_deref().cloned().unwrap_or_default())).map_err(
            |cause| Error::InvalidInput(format!("the session's metadata is of another type: {cause}")),
        )
    }

    /// Whether there are no fields.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}
