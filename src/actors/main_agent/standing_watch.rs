//! Notices that memory or instructions have changed since the model saw them, so that the next turn can say so. The
//! system prompt itself never changes, because providers cache it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::live_session::LiveSession;
use crate::actors::shared::messages::Request;
use crate::actors::shared::standing_sources::{hash, read_stamp};
use crate::base::error::{Error, Result};
use crate::base::text::clip;
use crate::base::timeout::within;
use crate::events::EventKind;
use crate::journal::{Input, Record, StandingTexts, StandingUpdate};
use crate::learning::MemoryTarget;
use crate::library::project::read_project_instructions;
use crate::prompts::standing;
use crate::storage::Header;
use crate::tools::ToolContext;
use crate::workspace::blocking;

/// How long a message may wait for the files. After that it goes on without them, and the next one tries again.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Holds only hashes, so that a loaded session stays small.
pub(crate) struct StandingWatch {
    /// The [stamp](read_stamp) of the files when they were last read. It is `None` until a stored session has read them.
    stamp: Cell<Option<u64>>,
    /// The hash of the texts that a stored session's model knew when the session was loaded.
    known_at_load: Cell<Option<u64>>,
}

impl StandingWatch {
    /// Only a session that has just read its texts has a `stamp`. A sub-agent's prompt is its parent's, so it may be old.
    pub(super) fn new(stamp: Option<u64>, header: &Header, session: &LiveSession) -> Rc<Self> {
        let known_at_load = stamp.is_none().then(|| hash(&session.recall(|it| it.texts.current(header))));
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
        let (watch, session, context) = (self.clone(), session.clone(), context.clone());
        Some(async move {
            let checking = async {
                let stamp = Some(read_stamp(&session.services, &session.entry, &context).await?);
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
        let header = session.services.storage.header(&entry.profile.name, &entry.id).await?;
        let update = standing::update(&session.recall(|recall| recall.texts.current(&header)), texts);
        for message in warnings.iter().chain(&memory.warnings).filter(|_| update.is_some()) {
            entry.publish(|| EventKind::Warning { message: message.clone() });
        }
        Ok(update)
    }
}

/// Repeats, in about `max_bytes`, what the records at these positions told the model about the texts. A summary of their
/// messages could lose it, and the system prompt would then be believed again.
pub(super) async fn recap(
    session: &LiveSession,
    header: &Header,
    positions: Vec<u64>,
    max_bytes: usize,
) -> Result<String> {
    let mut told = StandingTexts::new();
    for position in positions {
        if let Some(Record::Told(texts)) = session.read_record(position).await? {
            told.extend(texts);
        }
    }
    let update = standing::update(&standing::in_prompt(&header.prefix.system, &header.workspace), told);
    Ok(update.map(|update| format!("\n\n{}", clip(&update.message, max_bytes))).unwrap_or_default())
}
