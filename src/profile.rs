//! A profile's handle.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::actors::{self, Slot};
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::goal::Record;
use crate::id::SessionId;
use crate::model::Purpose;
use crate::prompts;
use crate::runtime::Core;
use crate::session::Session;
use crate::storage::{Header, SessionInfo};
use crate::text::one_line;
use crate::transcript::{Message, Prefix};
use crate::workspace::Workspace;

/// One user's sessions and settings. Nothing of another profile can be reached through it.
#[derive(Clone)]
pub struct Profile {
    core: Arc<Core>,
    name: Arc<str>,
    settings: Arc<Settings>,
}

impl Profile {
    /// The name of the profile that is used when none is given.
    pub const DEFAULT: &str = "default";

    pub(crate) fn new(core: Arc<Core>, name: &str) -> Result<Self> {
        let allowed = |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '-');
        if !(1..=64).contains(&name.len()) || !name.chars().all(allowed) {
            let name = one_line(name, 80);
            return Err(Error::InvalidInput(format!(
                "`{name}` is not a profile name; use 1 to 64 letters, digits, `_` and `-`"
            )));
        }
        let settings = core.settings.profiles.get(name).unwrap_or(&core.settings.base).clone();
        Ok(Self { core, name: name.into(), settings })
    }

    /// The profile's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Opens a new session whose tools work in the folder `workspace`.
    pub async fn open_session(&self, workspace: impl AsRef<Path>) -> Result<Session> {
        let services = &self.core.services;
        // Before anything is stored, so that a missing model leaves no empty session behind.
        services.models.endpoint(&self.settings, Purpose::Main, None)?;
        let slot = self.slot(SessionId::random());
        let (folder, home) = (workspace.as_ref().to_owned(), services.home.clone());
        let workspace =
            slot.lane.blocking(move || Workspace::open(&folder, home)).await?.map_err(Error::InvalidInput)?;
        let created = services.clock.now();
        let header = Header {
            id: slot.id.clone(),
            profile: self.name.to_string(),
            workspace: workspace.root().to_string_lossy().into_owned(),
            created,
            prefix: Prefix {
                system: prompts::system(workspace.root(), created),
                tools: services.tools.specs().clone(),
            },
        };
        actors::open(services, &slot, header).await?;
        Ok(Session::new(self.core.clone(), slot))
    }

    /// Loads a stored session. That alone starts no work: a goal that was running is found paused.
    pub async fn resume_session(&self, id: impl Into<SessionId>) -> Result<Session> {
        let session = Session::new(self.core.clone(), self.slot(id.into()));
        session.goal().await?;
        Ok(session)
    }

    /// The stored sessions, newest first.
    pub async fn sessions(&self) -> Result<Vec<SessionInfo>> {
        self.core.services.storage.list(&self.name).await
    }

    /// A stored session's messages, oldest first. It works while another process runs the session.
    pub async fn transcript(&self, id: impl Into<SessionId>) -> Result<Vec<Message>> {
        let stored = self.core.services.storage.read(&self.name, &id.into()).await?;
        Ok(stored.records.into_iter().filter_map(Record::into_message).collect())
    }

    fn slot(&self, id: SessionId) -> Arc<Slot> {
        self.core.services.sessions.slot(&self.name, id, &self.settings, self.core.threads.next_lane())
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Profile").field(&self.name).finish()
    }
}
