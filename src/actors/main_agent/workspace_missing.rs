//! Ends the work of a session whose workspace is not on this machine, so that it is not adopted again and again.

use std::time::Duration;

use jiff::tz::TimeZone;

use crate::base::clock::Now;
use crate::base::error::Result;
use crate::journal::{Effect, Input, Machine, Record, Recovery, Rules, SessionState};
use crate::prompts;
use crate::storage::{Batch, Journal, Summary};

/// Appends the records that end the open turn and block the goal, and marks the session as having no work left.
pub(crate) async fn end_without_workspace(journal: &dyn Journal, records: &[Record], now: Now) -> Result<()> {
    // This recovery starts no turn, so the values of the rules do not matter.
    let rules = Rules {
        stall_turns: 0,
        outage_patience: Duration::ZERO,
        zone: TimeZone::UTC,
        opening_day: None,
        plateau_turns: 0,
        tools: Default::default(),
        wording: prompts::notice,
    };
    let mut machine = Machine::new(SessionState::of(records), rules);
    let mut lines = String::new();
    let _ = machine.step(Input::Recover(Recovery::WorkspaceMissing), now, &mut |effect, _: &SessionState| {
        if let Effect::Record(record) = effect {
            lines += &(serde_json::to_string(&record).unwrap_or_default() + "\n");
        }
    });
    let summary = Summary { unfinished: false, ..Summary::of(machine.state(), None, now.time) };
    journal
        .append(Batch { first: records.len() as u64, lines, summary: Some(summary), ..Batch::default() })
        .await
}
