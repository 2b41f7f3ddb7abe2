//! Puts what a turn's commands wrote on the disk, before the turn is reported as finished.

use std::time::Duration;

use crate::actors::shared::services::Services;
use crate::base::timeout::within;
use crate::journal::Record;
use crate::transcript::{Message, TurnEnding};
use crate::workspace::{Workspace, blocking};

/// How long a turn waits for the sync. Another program may have a great deal to write to the same file system.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Remembers whether a session's commands may have written anything since its workspace was last synced.
#[derive(Default)]
pub(super) struct CommandWrites {
    pub(super) are_unsynced: bool,
}

impl CommandWrites {
    /// Follows one record. `is_new` is false for a replayed one.
    pub(super) fn apply(&mut self, record: &Record, is_new: bool) {
        match record {
            Record::Message(Message::Tool(result)) => self.are_unsynced |= result.name == "terminal",
            // A turn that is stopped ends at once, and leaves its sync to the next turn.
            Record::TurnFinished { ending: TurnEnding::Cancelled | TurnEnding::Interrupted, .. } => {}
            Record::TurnFinished { .. } if !is_new => self.are_unsynced = false,
            _ => {}
        }
    }
}

/// Syncs the file system that holds the workspace. The error is a warning for the user.
pub(super) async fn sync(services: &Services, workspace: &Workspace) -> Result<(), String> {
    if workspace.is_absent() {
        return Ok(());
    }
    let (file_systems, root) = (services.file_systems.clone(), workspace.root().to_owned());
    let syncing = async { blocking(move || file_systems.sync(&root)).await.await };
    let cause = match within(LONGEST_WAIT, syncing).await {
        Some(Ok(())) => return Ok(()),
        Some(Err(error)) => error.to_string(),
        None => format!("the disk is still busy after {LONGEST_WAIT:?}"),
    };
    Err(format!(
        "cannot sync {}: {cause}; a power cut may lose what was just written there, so check the disk",
        workspace.root().display()
    ))
}
