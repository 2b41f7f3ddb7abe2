//! Parses YAML and keeps every scalar as it was written, so that `1.10` does not become `1.1`, nor `no` become
//! `false`.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Returns the parser's options for `text`. They let aliases make it only a few times larger than it is.
pub(crate) fn bounded_options(text: &str) -> serde_saphyr::Options {
    let (max_nodes, max_bytes) = (text.len() + 64, 4 * text.len() + 1024);
    serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_nodes: max_nodes, max_total_scalar_bytes: max_bytes },
    }
}

/// Parses a YAML mapping. It returns `None` if the text is not one.
pub(crate) fn as_written(text: &str) -> Option<BTreeMap<String, Value>> {
    let typed: Value = serde_saphyr::from_str_with_options(text, bounded_options(text)).ok()?;
    // The parser keeps a scalar's text only when it is asked for a string. So the text is parsed again, using the
    // shape from the first pass to know where the scalars are.
    let written =
        serde_saphyr::with_deserializer_from_str_with_options(text, bounded_options(text), |parser| {
            Shape(&typed).deserialize(parser)
        });
    match written.unwrap_or(typed) {
        Value::Object(keys) => Some(keys.into_iter().collect()),
        _ => None,
    }
}

/// Reads YAML whose shape is already known, and keeps each scalar as text.
pub(crate) struct Shape<'a>(pub(crate) &'a Value);

impl<'de> DeserializeSeed<'de> for Shape<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        match self.0 {
            Value::Object(_) => parser.deserialize_map(self),
            Value::Array(_) => parser.deserialize_seq(self),
            Value::Null => Value::deserialize(parser),
            _ => String::deserialize(parser).map(Value::String),
        }
    }
}

impl<'de> Visitor<'de> for Shape<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the shape of the first reading")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let shape = self.0.get(&key).ok_or_else(|| A::Error::custom("a key reads differently"))?;
            map.insert(key, entries.next_value_seed(Shape(shape))?);
        }
        Ok(Value::Object(map))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(Shape(&self.0[list.len()]))? {
            list.push(item);
        }
        Ok(Value::Array(list))
    }
}
