//! Ending the work of a session that cannot be loaded here, so that it is not adopted again and again.

use jiff::Timestamp;

use crate::error::Result;
use crate::goal::{Effect, Input, Machine, Record, Recovery, SessionState};
use crate::prompts;
use crate::storage::{Batch, Journal, Summary};

pub(super) async fn strand(journal: &dyn Journal, records: &[Record], now: Timestamp) -> Result<()> {
    let (mut machine, mut lines) =
        (Machine::new(SessionState::of(records), 0, prompts::goal_turn), String::new());
    let _ = machine.step(Input::Recover(Recovery::Stranded), now, &mut |effect, _: &SessionState| {
        if let Effect::Record(record) = effect {
            lines += &(serde_json::to_string(&record).unwrap_or_default() + "\n");
        }
    });
    let summary = Summary { unfinished: false, ..Summary::of(machine.state(), None, now) };
    journal
        .append(Batch { first: records.len() as u64, lines, summary: Some(summary), ..Batch::default() })
        .await
}
