//! The settings and the wording that the goal machine is given when its session is loaded.

use std::time::Duration;

use jiff::ZonedDateTime;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::timeline::Rewound;
use crate::goal::{GoalProgress, Prompt};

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
    /// Whether the session has the tool `give_up`, so that a prompt may name it.
    pub(crate) can_give_up: bool,
    /// Puts a notice into words for the model.
    pub(crate) wording: fn(Notice<'_>) -> String,
}

/// A message from the runtime to the model, before it is put into words.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Notice<'a> {
    /// Opens a turn of the goal.
    Goal { prompt: Prompt, progress: &'a GoalProgress, can_give_up: bool },
    /// Tells the model to stop working on a goal that has been stopped.
    GoalDropped,
    /// Says that the user stopped the previous turn.
    TurnStopped,
    /// Says that the workspace's files have been rewound.
    Rewound(Rewound),
    /// Gives the date, the weekday and the time zone.
    Today(&'a ZonedDateTime),
}
