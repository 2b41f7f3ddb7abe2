//! Tracks which date the model was last told, so that a turn can tell it when the date has changed.

use jiff::civil::Date;

use super::record::Record;

/// The latest date that the model was told, as long as compaction has not removed that message.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Calendar {
    /// How many messages the session has.
    pub(super) messages: usize,
    /// The date, and the position of the message that gave it.
    told: Option<(Date, usize)>,
}

impl Calendar {
    pub(super) fn apply(&mut self, record: &Record) {
        match record {
            Record::Message(_) => self.messages += 1,
            Record::TurnStarted { date: Some(date), .. } => self.told = Some((*date, self.messages)),
            Record::Compacted(compaction) => {
                self.told = self.told.filter(|(_, position)| *position >= compaction.view.from);
            }
            _ => {}
        }
    }

    pub(super) fn date_told(&self) -> Option<Date> {
        self.told.map(|(date, _)| date)
    }
}
