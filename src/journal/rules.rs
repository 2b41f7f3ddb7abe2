//! What the goal machine is told about the world when its session is loaded.

use std::time::Duration;

use jiff::ZonedDateTime;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::goal::{GoalProgress, Prompt};

#[derive(Debug)]
pub(crate) struct Rules {
    /// How many identical turns end a goal; 0 is off.
    pub(crate) stall_turns: u32,
    /// How long a goal waits out one outage of its model.
    pub(crate) outage_patience: Duration,
    /// Decides when a new day begins.
    pub(crate) zone: TimeZone,
    /// The day that the system prompt gives.
    pub(crate) opening_day: Option<Date>,
    pub(crate) wording: fn(Notice<'_>) -> String,
}

/// A message from the runtime to the model, before it is put into words.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Notice<'a> {
    /// Opens a turn of the goal.
    Goal(Prompt, &'a GoalProgress),
    /// Calls off a goal that was stopped.
    GoalDropped,
    /// Gives the date, the weekday and the time zone.
    Today(&'a ZonedDateTime),
}
