//! Finds secrets in text and replaces them with markers. Commands, logs, the journal, memory and skills all use this.
//!
//! A secret is recognised by its value, which comes from the settings, the environment or a `.env` file, or else by its
//! format.

mod dotenv;
mod formats;
mod marker;
mod restore;
mod stream;
mod values;
mod variables;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parking_lot::RwLock;

pub(crate) use dotenv::is_env_file;
use marker::{REDACTED, Tagger};
pub(crate) use marker::{count_markers, holds_marker};
use values::{Place, Values};

/// The length in bytes of the shortest value that counts as a key. Shorter values are placeholders for local servers,
/// such as "ollama" or "none", and redacting them would garble ordinary text.
const SHORTEST_KEY: usize = 12;

/// Where a secret is known from. If two secrets overlap in a text, the later variant counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// A file of the workspace, or the format of the text itself.
    Text,
    /// An environment variable, or the settings of an MCP server.
    Variable,
    /// One of sedulo's own keys.
    Key,
}

/// A secret in a text.
struct Found {
    range: Range<usize>,
    origin: Origin,
}

/// Which secrets to look for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// Only values that are known and cannot be taken for ordinary text. This suits a model's tool calls, in which
    /// anything else is made up, such as a token for a test.
    Known,
    /// Also the well-known formats. This suits a model's answer.
    Formats,
    /// Also ordinary words where they serve as passwords, and lines that assign to a secret variable.
    All,
}

/// The secrets of a runtime, or those of a session, which also knows the secrets in its workspace.
#[derive(Default)]
pub(crate) struct Secrets {
    runtime: Arc<RuntimeSecrets>,
    /// No other session shares these values, so masking tells no other profile anything about them.
    workspace: RwLock<Values>,
}

#[derive(Clone, Default)]
struct RuntimeSecrets {
    /// The variables that commands do not get, whatever they hold.
    withheld: BTreeSet<String>,
    values: Values,
    tagger: Tagger,
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Secrets").finish_non_exhaustive()
    }
}

impl Secrets {
    /// Records the name of an environment variable that holds a key, and the key if the variable is set.
    pub(crate) fn add(&mut self, variable: &str, value: Option<&str>) {
        Arc::make_mut(&mut self.runtime).withheld.insert(variable.to_owned());
        self.add_value(value);
    }

    /// Adds a key without naming an environment variable.
    pub(crate) fn add_value(&mut self, value: Option<&str>) {
        if let Some(key) = value.map(str::trim).filter(|key| key.len() >= SHORTEST_KEY) {
            Arc::make_mut(&mut self.runtime).values.add(key, Place::Anywhere, Origin::Key);
        }
    }

    /// Adds whatever is secret in a variable, a header or a setting, judging by its name and its value.
    pub(crate) fn add_if_secret(&mut self, name: &str, value: &str) {
        if name.starts_with("GIT_CONFIG_VALUE_") && self.held_by(name.as_ref(), value.as_ref()) {
            // Git refuses to run if this variable counts a value that is missing.
            self.add("GIT_CONFIG_COUNT", None);
        }
        for (part, place) in variables::secret_parts(name, value) {
            Arc::make_mut(&mut self.runtime).values.add(part, place, Origin::Variable);
        }
    }

    /// Keeps a variable that is meant for another program from commands, unless it is one like `HOME`.
    pub(crate) fn withhold(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if variables::must_arrive(name, value) || variables::is_path(value) {
            return;
        }
        let runtime = Arc::make_mut(&mut self.runtime);
        runtime.withheld.insert(name.to_owned());
        // The variable may just as well hold a region or an address, which must stay readable.
        if value.len() >= SHORTEST_KEY && !value.contains("://") {
            runtime.values.add(value, Place::of(name, value), Origin::Variable);
        }
    }

    /// Returns the secrets for a new session, which knows nothing of its workspace yet.
    pub(crate) fn for_session(&self) -> Self {
        Self { runtime: self.runtime.clone(), workspace: RwLock::default() }
    }

    /// Remembers the secrets of a `.env` file and the lines of a private key, which cannot be recognised once they are
    /// shown without the rest of the file.
    pub(crate) fn learn(&self, path: &Path, text: &str) {
        if is_env_file(path) {
            for (name, value) in dotenv::assignments(text) {
                let mut parts = variables::secret_parts(name, &value);
                parts.extend(variables::looks_random(&value).then_some((&*value, Place::Anywhere)));
                for (part, place) in parts {
                    self.workspace.write().add_bounded(part, place);
                }
            }
        }
        for line in formats::private_key_lines(text) {
            self.workspace.write().add_bounded(line, Place::WholeWord);
        }
    }

    /// Whether commands must not inherit an environment variable.
    pub(crate) fn held_by(&self, name: &OsStr, value: &OsStr) -> bool {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let mut found = Vec::new();
        self.runtime.values.find(&value, Scope::Known, &mut found);
        if self.runtime.withheld.contains(&*name) || found.iter().any(|it| it.origin == Origin::Key) {
            return true;
        }
        formats::find(&value, &mut found);
        let is_secret = !found.is_empty() || !variables::secret_parts(&name, &value).is_empty();
        is_secret && !variables::must_arrive(&name, &value)
    }

    pub(crate) fn appear_in(&self, text: &str) -> bool {
        self.appear_within(Scope::All, text)
    }

    pub(crate) fn appear_within(&self, scope: Scope, text: &str) -> bool {
        !self.find(scope, text).is_empty()
    }

    /// Whether `part` occurs inside one of the secrets in `text`.
    pub(crate) fn hide_part(&self, text: &str, part: &str) -> bool {
        self.find(Scope::All, text).into_iter().any(|found| text[found.range].contains(part))
    }

    /// Fails if a text that is about to be kept for later sessions holds a secret.
    pub(crate) fn refuse_to_save(&self, text: &str) -> Result<(), String> {
        self.find(Scope::All, text).first().map_or(Ok(()), |found| {
            Err(format!(
                "nothing was saved: line {} holds a secret; say where the secret is kept instead",
                line_at(text, found.range.start)
            ))
        })
    }

    pub(crate) fn redact(&self, text: String) -> String {
        self.redact_within(Scope::All, text)
    }

    pub(crate) fn redact_within(&self, scope: Scope, text: String) -> String {
        let found = self.find(scope, &text);
        if found.is_empty() { text } else { self.mask(&text, &found).into_owned() }
    }

    /// Returns the secrets in `text` in order, with those that overlap joined into one.
    fn find(&self, scope: Scope, text: &str) -> Vec<Found> {
        let mut found = Vec::new();
        self.runtime.values.find(text, scope, &mut found);
        self.workspace.read().find(text, scope, &mut found);
        if scope >= Scope::Formats {
            formats::find(text, &mut found);
        }
        if scope == Scope::All {
            dotenv::find_assigned(text, &mut found);
        }
        found.sort_unstable_by_key(|found| found.range.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.range.start < kept.range.end;
            if overlaps {
                kept.range.end = kept.range.end.max(next.range.end);
                kept.origin = kept.origin.max(next.origin);
            }
            overlaps
        });
        found
    }

    fn mask<'a>(&self, text: &'a str, found: &[Found]) -> Cow<'a, str> {
        if found.is_empty() {
            return text.into();
        }
        let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
        for found in found {
            masked += &text[copied..found.range.start];
            masked += &self.marker_for(text, found);
            copied = found.range.end;
        }
        (masked + &text[copied..]).into()
    }

    fn marker_for(&self, text: &str, found: &Found) -> Cow<'static, str> {
        match found.origin {
            Origin::Key => REDACTED.into(),
            Origin::Variable | Origin::Text => self.runtime.tagger.marker(&text[found.range.clone()]).into(),
        }
    }
}

/// The number of the line that holds a byte offset, from 1.
fn line_at(text: &str, offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count() + 1
}

/// The length in bytes of the start of `text` whose bytes all fit.
fn run_length(text: &str, fits: impl Fn(u8) -> bool) -> usize {
    text.bytes().take_while(|byte| fits(*byte)).count()
}

/// Whether a word can start after `before`. An escape such as `\n`, `%3D` or a colour's code ends a word too.
fn ends_word(before: &str) -> bool {
    match before.as_bytes() {
        [.., b'\\', _] | [.., b'%', _, _] | [.., b'0'..=b'9' | b'[', b'm'] | [.., b'[', b'K'] | [] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}
