//! Chooses the level of reasoning effort to send. Servers have different fields for it, and each model accepts only
//! some of the levels.

use super::pattern;
use crate::transcript::Effort;

/// The names of the levels that servers know, from least effort to most.
const LEVELS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
pub(super) const NONE: &str = LEVELS[0];

/// The field in which a chat server expects the effort. The other two formats each have one fixed field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::model) enum EffortField {
    /// The field `reasoning_effort`, which most servers accept.
    Usual,
    /// The field `reasoning.effort`.
    OpenRouter,
    /// The field `reasoning_effort`, or `thinking.type` to switch reasoning off.
    DeepSeek,
}

/// The levels that a model is believed to take, as one bit for each of [`LEVELS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Levels(u8);

impl Levels {
    pub(super) const ALL: Self = Self((1 << LEVELS.len()) - 1);

    pub(super) fn without(self, level: &str) -> Self {
        Self(self.0 & !bit(level))
    }

    /// The accepted level that is nearest to `effort`, or `None` if the model accepts no level. A user who asked for
    /// some reasoning never gets the level `none`.
    pub(super) fn nearest(self, effort: Effort) -> Option<&'static str> {
        let wanted = LEVELS.iter().position(|level| *level == effort.as_str())?;
        let taken = LEVELS.into_iter().enumerate().filter(|(_, level)| self.0 & bit(level) != 0);
        let usable = taken.filter(|(_, level)| effort == Effort::None || *level != NONE);
        // If two levels are equally near, the higher one is chosen.
        usable.rev().min_by_key(|(position, _)| position.abs_diff(wanted)).map(|(_, level)| level)
    }

    /// The levels that remain after a server has refused the level `sent`. The server's error usually lists the levels
    /// that it accepts.
    pub(super) fn after_refusal(self, sent: &str, said: &str) -> Self {
        let named = pattern!(r"\b(none|minimal|low|medium|high|xhigh|max)\b").find_iter(said);
        let named = named.fold(0, |bits, level| bits | bit(level.as_str()));
        match (named & !bit(sent), named) {
            // The error names no level, so the server refuses the field whatever its value.
            (_, 0) => Self(0),
            (0, _) => self.without(sent),
            (listed, _) => Self(self.0 & listed),
        }
    }
}

fn bit(level: &str) -> u8 {
    LEVELS.iter().position(|known| *known == level).map_or(0, |position| 1 << position)
}
