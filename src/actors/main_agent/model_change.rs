//! Moves a loaded session to another model.

use super::MainAgent;
use crate::actors::shared::history::History;
use crate::base::error::{Error, Result};
use crate::transcript::ModelChoice;

impl MainAgent {
    pub(super) fn choose_model(&mut self, choice: ModelChoice) -> Result<()> {
        // A provider may refuse a turn whose calls another model made and did not finish.
        if self.session.machine().state().in_turn() {
            return Err(Error::Busy(
                "the model cannot change in the middle of a turn; stop the turn, or wait for its end"
                    .to_owned(),
            ));
        }
        let (endpoint, record) = self.session.entry.choose_model(&self.services, choice)?;
        if self.session.machine().is_idle() {
            // A compaction that is under way would bring the old model back, so it is cancelled.
            self.work = None;
        }
        record.into_iter().for_each(|record| self.session.note(record));
        self.session.conversation(|conversation| conversation.move_to(endpoint));
        Ok(())
    }
}
