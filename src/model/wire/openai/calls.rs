//! Assembles tool calls from their streamed fragments, which each server labels in its own way.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::wire::{Fault, MAX_CALLS_PER_REPLY, is_json_object};
use crate::transcript::ToolCall;

#[derive(Deserialize)]
pub(in crate::model::wire) struct Fragment<'a> {
    index: Option<i64>,
    id: Option<String>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    name: Option<String>,
    /// A piece of JSON text, or from some servers the whole object.
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

#[derive(Debug, Default)]
pub(in crate::model::wire) struct Calls {
    open: Vec<(Option<i64>, ToolCall)>,
    /// Provider data that came before any call.
    early_extra: Option<Value>,
}

impl Calls {
    /// Returns how many bytes the fragment added.
    pub(in crate::model::wire) fn add(&mut self, fragment: Fragment<'_>) -> Result<usize, Fault> {
        let Function { name, arguments } = fragment.function.unwrap_or_default();
        let (id, name) = (fragment.id.unwrap_or_default(), name.unwrap_or_default());
        let arguments = arguments.map_or(Cow::Borrowed(""), |raw| {
            serde_json::from_str(raw.get()).map_or(Cow::Borrowed(raw.get()), Cow::Owned)
        });
        if id.is_empty() && name.is_empty() && arguments.is_empty() {
            let call = self.open.iter().rposition(|(index, _)| *index == fragment.index);
            return Ok(fragment.extra_content.map_or(0, |extra| self.attach(extra, call)));
        }

        let position = match self.continued_call(fragment.index, &id, !name.is_empty(), &arguments) {
            Some(position) => position,
            None if self.open.len() == MAX_CALLS_PER_REPLY => {
                return Err(Fault::too_many("tool calls", MAX_CALLS_PER_REPLY));
            }
            None => {
                self.open.push((
                    fragment.index,
                    ToolCall { id, extra: self.early_extra.take(), ..ToolCall::default() },
                ));
                self.open.len() - 1
            }
        };
        let call = &mut self.open[position].1;
        let mut added = arguments.len();
        if call.name.is_empty() {
            added += name.len() + call.id.len();
            call.name = name;
        }
        call.arguments.push_str(&arguments);
        Ok(added + fragment.extra_content.map_or(0, |extra| self.attach(extra, Some(position))))
    }

    /// Finds the call that a fragment continues: by its id, else by its index, else the last call. Returns `None` if
    /// the fragment starts a new call.
    fn continued_call(&self, index: Option<i64>, id: &str, named: bool, arguments: &str) -> Option<usize> {
        let same_index = |known: &Option<i64>| index.is_none() || known.is_none() || *known == index;
        let position = if id.is_empty() {
            self.open.iter().rposition(|(known, _)| same_index(known))
        } else {
            // Some servers give parallel calls one id; a new name under a new index tells them apart.
            let same_id = self.open.iter().rposition(|(known, call)| call.id == id && same_index(known));
            same_id.or_else(|| self.open.iter().rposition(|(_, call)| call.id == id && !named))
        }?;
        let call = &self.open[position].1;
        let only_repeats_label = !id.is_empty() && arguments.is_empty();
        let starts_another =
            named && !only_repeats_label && !call.name.is_empty() && is_json_object(&call.arguments);
        (!starts_another).then_some(position)
    }

    /// Stores opaque provider data with the given call, or else with the last one. Returns the size of the data in
    /// bytes.
    pub(in crate::model::wire) fn attach(&mut self, extra: Value, position: Option<usize>) -> usize {
        let bytes = extra.to_string().len();
        match position.or(self.open.len().checked_sub(1)) {
            Some(position) => self.open[position].1.extra = Some(extra),
            None => self.early_extra = Some(extra),
        }
        bytes
    }

    pub(in crate::model::wire) fn into_calls(self) -> Vec<ToolCall> {
        let mut calls: Vec<_> = self.open.into_iter().map(|(_, call)| call).collect();
        // A server that repeats the name in every fragment may end with one that holds nothing else.
        calls
            .dedup_by(|next, call| next.id.is_empty() && next.arguments.is_empty() && next.name == call.name);
        calls
    }
}
