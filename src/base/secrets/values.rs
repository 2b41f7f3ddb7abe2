//! A set of secret values, each with a rule for where in a text it counts as the secret.

use std::collections::VecDeque;

use memchr::memmem::Finder;

use super::{Found, Origin, SHORTEST_KEY, Scope, ends_word, holds_marker};

/// The most values that a session remembers from its workspace, and the most bytes in all of them.
const MAX_VALUES: usize = 1024;
const MAX_BYTES: usize = 256 << 10;

/// Where a value is masked.
#[derive(Clone, PartialEq)]
pub(super) enum Place {
    Anywhere,
    WholeWord,
    /// Only after this name and `=` or `:`, because the value is also an ordinary word.
    AssignedTo(Box<str>),
    /// Only between `:` and `@`, for the same reason.
    InUrl,
}

impl Place {
    /// Chooses the rule for the value of the variable `name`.
    pub(super) fn of(name: &str, value: &str) -> Self {
        Self::if_distinctive(value).unwrap_or_else(|| Self::AssignedTo(name.into()))
    }

    /// Chooses the rule for a value, unless the value might occur in ordinary text by chance.
    pub(super) fn if_distinctive(value: &str) -> Option<Self> {
        let has = |test: fn(char) -> bool| value.chars().any(test);
        let is_mixed_case = value.chars().skip(1).any(char::is_uppercase) && has(char::is_lowercase);
        let shortest = if has(char::is_alphabetic)
            && has(|c| c.is_ascii_digit() || (c.is_ascii_punctuation() && !"_-.".contains(c)))
        {
            6
        } else if is_mixed_case || has(|c| !c.is_ascii_alphabetic()) {
            10
        } else {
            14
        };
        let place = if value.len() >= SHORTEST_KEY { Self::Anywhere } else { Self::WholeWord };
        (value.len() >= shortest).then_some(place)
    }

    fn is_distinctive(&self) -> bool {
        matches!(self, Self::Anywhere | Self::WholeWord)
    }

    fn fits(&self, before: &str, after: &str) -> bool {
        match self {
            Self::Anywhere => true,
            Self::WholeWord => ends_word(before) && !after.starts_with(|c: char| c.is_ascii_alphanumeric()),
            Self::AssignedTo(name) => {
                let padding = [' ', '\t', '"', '\'', '`', '\\'];
                let assigned = before.trim_end_matches(padding).strip_suffix(['=', ':']);
                assigned.is_some_and(|before| before.trim_end_matches(padding).ends_with(&**name))
                    && !after.starts_with(|c: char| c.is_alphanumeric() || matches!(c, '_' | '('))
            }
            Self::InUrl => before.ends_with(':') && after.starts_with('@'),
        }
    }
}

#[derive(Clone)]
struct Value {
    finder: Finder<'static>,
    place: Place,
    origin: Origin,
}

#[derive(Clone, Default)]
pub(super) struct Values {
    /// The oldest value comes first.
    all: VecDeque<Value>,
    bytes: usize,
}

impl Values {
    /// Adds a value, and the form that it has inside a JSON string. A value of several lines is added line by line,
    /// since tools put a number before each line.
    pub(super) fn add(&mut self, value: &str, place: Place, origin: Origin) {
        if value.contains('\n') {
            for line in value.lines().map(str::trim).filter(|line| !line.starts_with("-----")) {
                if let Some(place) = Place::if_distinctive(line) {
                    self.add(line, place, origin);
                }
            }
        } else if !value.trim().is_empty() && !holds_marker(value) {
            let escaped = value.replace('\\', r"\\").replace('"', "\\\"");
            self.insert(&escaped, place.clone(), origin);
            self.insert(value, place, origin);
        }
    }

    /// Adds a value from the workspace, and forgets the oldest values if there are too many.
    pub(super) fn add_bounded(&mut self, value: &str, place: Place) {
        if value.len() <= MAX_BYTES / 16 {
            self.add(value, place, Origin::Text);
        }
        while (self.all.len() > MAX_VALUES || self.bytes > MAX_BYTES)
            && let Some(oldest) = self.all.pop_front()
        {
            self.bytes -= oldest.finder.needle().len();
        }
    }

    fn insert(&mut self, value: &str, place: Place, origin: Origin) {
        match self.all.iter_mut().find(|it| it.finder.needle() == value.as_bytes() && it.place == place) {
            Some(known) => known.origin = known.origin.max(origin),
            None => {
                self.bytes += value.len();
                self.all.push_back(Value { finder: Finder::new(value).into_owned(), place, origin });
            }
        }
    }

    pub(super) fn find(&self, text: &str, scope: Scope, found: &mut Vec<Found>) {
        for Value { finder, place, origin } in &self.all {
            let length = finder.needle().len();
            if length <= text.len() && (scope == Scope::All || place.is_distinctive()) {
                let ranges = finder.find_iter(text.as_bytes()).map(|start| start..start + length);
                let fitting = ranges.filter(|range| place.fits(&text[..range.start], &text[range.end..]));
                found.extend(fitting.map(|range| Found { range, origin: *origin }));
            }
        }
    }

    /// The offset of the longest end of `text` with which a value starts.
    pub(super) fn unfinished(&self, text: &str) -> Option<usize> {
        let text = text.as_bytes();
        let start_in = |value: &Value| {
            let needle = value.finder.needle();
            (text.len().saturating_sub(needle.len())..text.len())
                .find(|&at| text[at] == needle[0] && needle.starts_with(&text[at..]))
        };
        self.all.iter().filter(|value| value.place.is_distinctive()).filter_map(start_in).min()
    }
}
