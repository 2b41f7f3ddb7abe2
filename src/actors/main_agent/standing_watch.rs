//! Notices that memory or instructions have changed since the model saw them, so that the next turn can say so. The
//! system prompt itself never changes, because providers cache it.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::live_session::LiveSession;
use crate::actors::shared::history::History;
use crate::actors::shared::known_texts::known_texts;
use crate::actors::shared::messages::Request;
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::SessionEntry;
use crate::base::error::{Error, Result};
use crate::base::text::clip;
use crate::base::timeout::within;
use crate::config::Settings;
use crate::events::EventKind;
use crate::journal::{Input, Record, StandingTexts, StandingUpdate};
use crate::learning::changes::Layout;
use crate::learning::{MemoryTarget, ProjectId};
use crate::library::project::read_project_instructions;
use crate::prompts::standing;
use crate::storage::Header;
use crate::tools::ToolContext;
use crate::workspace::{Workspace, blocking};

/// How long a message may wait for the files. After that it goes on without them, and the next one tries again.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Holds only hashes, so that a loaded session stays small.
pub(crate) struct StandingWatch {
    /// The [`Sources::stamp`] of the files when they were last read. It is `None` until a stored session has read them.
    stamp: Cell<Option<u64>>,
    /// The hash of the texts that a stored session's model knew when the session was loaded.
    known_at_load: Cell<Option<u64>>,
}

impl StandingWatch {
    /// Returns the sources of a session that has only just read them, which need no second reading until their stamp
    /// changes. A sub-agent's prompt is its parent's, so it may be old.
    pub(super) fn just_read(
        services: &Services,
        entry: &SessionEntry,
        new: Option<&Header>,
    ) -> Option<Sources> {
        let header = new.filter(|header| header.scope.parent.is_none())?;
        Some(Sources::of(services, entry, header.scope.thread.as_deref(), header.scope.project.as_ref()))
    }

    pub(super) fn new(stamp: Option<u64>, header: &Header, records: &[Record]) -> Rc<Self> {
        let known_at_load = stamp.is_none().then(|| hash(&known_texts(header, records)));
        Rc::new(Self { stamp: stamp.into(), known_at_load: known_at_load.into() })
    }

    /// Returns the work that must come before a request that opens a turn. It gives the input for the machine, if the
    /// files have changed.
    pub(super) fn check_before(
        self: &Rc<Self>,
        request: &Request,
        session: &Rc<LiveSession>,
        context: &ToolContext,
    ) -> Option<impl Future<Output = Option<Input>> + use<>> {
        let request = if let Request::Forwarded(_, request) = request { &**request } else { request };
        matches!(request, Request::UserMessage(..) | Request::Steer(..) | Request::RunGoal(..))
            .then_some(())?;
        let (thread, project) = (context.writer.thread.as_deref(), context.writer.project.as_ref());
        let (sources, workspace) =
            (Sources::of(&session.services, &session.entry, thread, project), context.workspace.clone());
        let (watch, session, context) = (self.clone(), session.clone(), context.clone());
        Some(async move {
            let checking = async {
                let stamp = Some(blocking(move || sources.stamp(&workspace)).await);
                if stamp == watch.stamp.get() {
                    return Ok(None);
                }
                let update = Box::pin(watch.compare(&session, &context)).await?;
                watch.stamp.set(stamp);
                Ok::<_, Error>(Some(Input::Update(update)))
            };
            within(LONGEST_WAIT, checking).await?.unwrap_or_else(|error| {
                tracing::warn!(%error, "cannot find out whether memory or instructions have changed");
                None
            })
        })
    }

    /// Reads the texts, and compares them with those that the model knows.
    async fn compare(
        &self,
        session: &Rc<LiveSession>,
        context: &ToolContext,
    ) -> Result<Option<StandingUpdate>> {
        let (entry, workspace) = (&session.entry, context.workspace.clone());
        let settings = context.settings.clone();
        let writer = &context.writer;
        let memory = entry.profile.read_memory_in(writer.thread.clone(), writer.project.clone()).await?;
        let (project, warnings) = blocking(move || {
            let mut warnings = Vec::new();
            (read_project_instructions(&workspace.project(&settings.sandbox), &mut warnings), warnings)
        })
        .await;
        let texts = standing::current(&memory.entries, memory.instructions.as_deref(), project.as_deref());
        let mut texts: StandingTexts =
            texts.into_iter().map(|(text, content)| (text, context.secrets.redact(content))).collect();
        if self.known_at_load.take() == Some(hash(&texts)) {
            return Ok(None);
        }
        // The entries of a file that cannot be read have not been removed.
        if !memory.unreadable.is_empty() {
            texts.retain(|text, _| !MemoryTarget::ALL.map(standing::text_of).contains(text));
        }
        session.commit().await?;
        let stored = session.services.storage.read(&entry.profile.name, &entry.id).await?;
        let update = standing::update(&known_texts(&stored.header, &stored.records), texts);
        for message in warnings.iter().chain(&memory.warnings).filter(|_| update.is_some()) {
            entry.publish(|| EventKind::Warning { message: message.clone() });
        }
        Ok(update)
    }
}

/// Repeats, in about `max_bytes`, what the messages before position `from` told the model about the texts. A summary
/// of those messages could lose it, and the system prompt would then be believed again.
pub(super) fn recap(header: &Header, records: &[Record], from: usize, max_bytes: usize) -> String {
    let (mut told, mut messages) = (StandingTexts::new(), 0);
    for record in records {
        match record {
            Record::Message(_) => messages += 1,
            Record::Told(texts) if messages < from => told.extend(texts.clone()),
            _ => {}
        }
    }
    let update = standing::update(&standing::in_prompt(&header.prefix.system, &header.workspace), told);
    update.map(|update| format!("\n\n{}", clip(&update.message, max_bytes))).unwrap_or_default()
}

/// Where a session's texts come from.
pub(super) struct Sources {
    /// The files of memory and of the profile's instructions.
    files: Vec<PathBuf>,
    settings: Arc<Settings>,
}

impl Sources {
    fn of(
        services: &Services,
        entry: &SessionEntry,
        thread: Option<&str>,
        project: Option<&ProjectId>,
    ) -> Self {
        let (layout, home) = (Layout::of(&entry.profile.name), services.folder.home());
        let mut files = vec![home.join(layout.instructions())];
        for thread in [None].into_iter().chain(thread.map(Some)) {
            let file = |target| Some(home.join(layout.for_memory(target, project)?.memory(target, thread)));
            files.extend(MemoryTarget::ALL.into_iter().filter_map(file));
        }
        Self { files, settings: entry.profile.settings.clone() }
    }

    /// Returns a number that changes when one of the texts may have. The project's instructions are read for it, because
    /// only they say which other files they import. This blocks.
    pub(super) fn stamp(&self, workspace: &Workspace) -> u64 {
        let of = |file: &PathBuf| {
            file.metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()))
        };
        let project = read_project_instructions(&workspace.project(&self.settings.sandbox), &mut Vec::new());
        hash(&(Vec::from_iter(self.files.iter().map(of)), project))
    }
}

pub(super) fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
