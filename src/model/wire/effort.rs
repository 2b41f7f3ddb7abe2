//! Reasoning effort on the wire. Servers spell it differently, and each model takes only some of the levels.

use super::pattern;
use crate::transcript::Effort;

/// The words that servers know, from least to most.
const LEVELS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
pub(super) const NONE: &str = LEVELS[0];

/// Where a chat server wants the effort. The other two formats each have one place for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::model) enum EffortField {
    /// `reasoning_effort`, which most servers take.
    Usual,
    /// `reasoning.effort`.
    OpenRouter,
    /// `reasoning_effort`, and for no reasoning `thinking.type`.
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

    /// `None` if the model takes no effort at all. Someone who asked for some reasoning never gets none.
    pub(super) fn nearest(self, effort: Effort) -> Option<&'static str> {
        let wanted = LEVELS.iter().position(|level| *level == effort.as_str())?;
        let taken = LEVELS.into_iter().enumerate().filter(|(_, level)| self.0 & bit(level) != 0);
        let usable = taken.filter(|(_, level)| effort == Effort::None || *level != NONE);
        // Of two that are equally near, the higher comes first.
        usable.rev().min_by_key(|(position, _)| position.abs_diff(wanted)).map(|(_, level)| level)
    }

    /// What is left after a server has refused the level `sent`. Its error usually lists the ones that it takes.
    pub(super) fn after_refusal(self, sent: &str, said: &str) -> Self {
        let named = pattern!(r"\b(none|minimal|low|medium|high|xhigh|max)\b").find_iter(said);
        let named = named.fold(0, |bits, level| bits | bit(level.as_str()));
        match (named & !bit(sent), named) {
            // It objects to the field, whatever its value.
            (_, 0) => Self(0),
            (0, _) => self.without(sent),
            (listed, _) => Self(self.0 & listed),
        }
    }
}

fn bit(level: &str) -> u8 {
    LEVELS.iter().position(|known| *known == level).map_or(0, |position| 1 << position)
}
