//! The settings and the wording that the goal machine is given when its session is loaded.

use std::time::Duration;

use jiff::ZonedDateTime;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::standing::StandingTexts;
use super::timeline::Rewound;
use crate::goal::{GoalProgress, Prompt};
use crate::transcript::AnswerSchema;

#[derive(Debug)]
pub(crate) struct Rules {
    /// How many identical turns in a row end a goal as stalled. 0 turns that off.
    pub(crate) stall_turns: u32,
    /// How long one outage of the model may last before the goal fails.
    pub(crate) outage_patience: Duration,
    /// The time zone that decides when a new day begins.
    pub(crate) zone: TimeZone,
    /// The date that the system prompt gives.
    pub(crate) opening_day: Option<Date>,
    /// How many turns in a row without a better score end a goal with a metric. 0 turns that off.
    pub(crate) plateau_turns: u32,
    pub(crate) tools: GoalTools,
    /// Puts a notice into words for the model.
    pub(crate) wording: fn(Notice<'_>) -> String,
}

/// A message from the runtime to the model, before it is put into words.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Notice<'a> {
    /// Opens a turn of the goal.
    Goal { prompt: Prompt, progress: &'a GoalProgress, tools: GoalTools },
    /// Tells the model to stop working on a goal that has been stopped.
    GoalDropped,
    /// Repeats, for a fresh context, how the texts of the system prompt have changed.
    Told(&'a StandingTexts),
    /// Says that the user stopped the previous turn.
    TurnStopped,
    /// Says that the workspace's files have been rewound.
    Rewound(Rewound),
    /// Asks for an answer that matches the schema.
    AnswerSchema(&'a AnswerSchema),
    /// Gives the date, the weekday and the time zone.
    Today(&'a ZonedDateTime),
}

/// Which of the tools for goals a session has. It keeps those that it opened with, and a prompt may name no other.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct GoalTools {
    pub(crate) give_up: bool,
    pub(crate) todo: bool,
}
