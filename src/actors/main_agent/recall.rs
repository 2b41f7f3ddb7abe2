//! What a loaded session remembers of its journal, so that it and its judge never read the whole of it again.

use std::rc::Rc;

use super::live_session::LiveSession;
use crate::actors::shared::history::History;
use crate::actors::shared::known_texts::KnownTexts;
use crate::base::error::Result;
use crate::journal::{GoalBookmarks, Landmarks, Record, SessionState, WorkTrail};
use crate::storage::StoredSession;

#[derive(Default)]
pub(super) struct Recall {
    pub(super) landmarks: Landmarks,
    pub(super) work: WorkTrail,
    pub(super) goal_bookmarks: GoalBookmarks,
    pub(super) texts: KnownTexts,
}

impl Recall {
    /// Follows the record at `position`, which has been applied to `state`.
    pub(super) fn apply(&mut self, position: u64, record: &Record, state: &SessionState) {
        self.landmarks.apply(record);
        self.work.apply(position, record, state);
        self.goal_bookmarks.apply(position, record, state);
        self.texts.apply(record);
    }
}

impl LiveSession {
    /// Commits, and reads the records from the start of the view on. The landmarks say where that is.
    pub(super) async fn read_view(self: &Rc<Self>) -> Result<(StoredSession, Landmarks)> {
        let landmarks = self.recall(|recall| recall.landmarks.clone());
        self.commit().await?;
        let (profile, start) = (&self.entry.profile.name, landmarks.view.start().position);
        let stored =
            self.services.reread(|storage| storage.read_from(profile, &self.entry.id, start)).await?;
        Ok((stored, landmarks))
    }

    /// Reads one record that has been committed.
    pub(super) async fn read_record(&self, position: u64) -> Result<Option<Record>> {
        let (profile, id) = (&self.entry.profile.name, &self.entry.id);
        Ok(self.services.reread(|storage| storage.tail(profile, id, position, 1)).await?.into_iter().next())
    }
}
