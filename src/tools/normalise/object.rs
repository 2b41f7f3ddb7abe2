//! A JSON object whose values stay as the model wrote them, so that a rewrite changes only what it must.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) struct Member<'a> {
    pub(super) name: Cow<'a, str>,
    /// The value as JSON text.
    pub(super) value: Cow<'a, str>,
}

pub(super) struct Object<'a> {
    pub(super) members: Vec<Member<'a>>,
    pub(super) is_changed: bool,
}

impl<'a> Object<'a> {
    pub(super) fn parse(json: &'a str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    pub(super) fn raw(&self, name: &str) -> Option<&str> {
        self.members.iter().find(|member| member.name == name).map(|member| &*member.value)
    }

    pub(super) fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.raw(name)?).ok()
    }

    /// Reads a number or a boolean, even if it was written as a string.
    pub(super) fn scalar<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.raw(name)?.trim_matches('"').trim().to_ascii_lowercase().parse().ok()
    }

    /// Whether the object has this member with a value other than `null`.
    pub(super) fn has(&self, name: &str) -> bool {
        self.raw(name).is_some_and(|value| value != "null")
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<Value>) {
        let value = Cow::Owned(value.into().to_string());
        match self.members.iter_mut().find(|member| member.name == name) {
            Some(member) => member.value = value,
            None => self.members.push(Member { name: Cow::Owned(name.to_owned()), value }),
        }
        self.is_changed = true;
    }

    pub(super) fn remove(&mut self, name: &str) {
        let count = self.members.len();
        self.members.retain(|member| member.name != name);
        self.is_changed |= self.members.len() < count;
    }

    /// Renames a member, unless that would overwrite a different value.
    pub(super) fn rename(&mut self, from: &str, to: &str) {
        if !self.has(from) {
            return;
        } else if self.raw(from) == self.raw(to) {
            return self.remove(from);
        } else if self.has(to) {
            return;
        }
        self.remove(to);
        for member in self.members.iter_mut().filter(|member| member.name == from) {
            member.name = Cow::Owned(to.to_owned());
        }
        self.is_changed = true;
    }

    /// The JSON text, if anything was changed.
    pub(super) fn rewritten(&self) -> Option<String> {
        let member = |member: &Member<'_>| format!("{}:{}", Value::from(&*member.name), member.value);
        self.is_changed.then(|| format!("{{{}}}", Vec::from_iter(self.members.iter().map(member)).join(",")))
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members)
    }
}

struct Members;

/// Serde borrows a `Cow` only where a field asks for it.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Members {
    type Value = Object<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object<'de>, A::Error> {
        let mut members = Vec::new();
        while let Some((Name(name), value)) = map.next_entry::<Name<'de>, &'de RawValue>()? {
            members.push(Member { name, value: Cow::Borrowed(value.get()) });
        }
        Ok(Object { members, is_changed: false })
    }
}
