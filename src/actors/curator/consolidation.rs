//! The Curator's pass that merges near-duplicate skills. The model has the usual skill tools, but they edit only a
//! draft.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::passes::Pass;
use crate::actors::shared::background::TaskLimits;
use crate::actors::shared::history::EphemeralHistory;
use crate::actors::shared::messages::{ReadLessons, StageSkills, StagedCall, UseStaged};
use crate::actors::shared::profile_state::ProfileState;
use crate::actors::shared::tool_loop::ToolLoop;
use crate::actors::shared::worker::off_thread;
use crate::base::error::{Error, Result};
use crate::base::model_error::ModelErrorKind;
use crate::journal::TurnEnd;
use crate::learning::changes::{ChangeActor, Source};
use crate::learning::skills::index;
use crate::learning::{MemoryTarget, Operation};
use crate::library::changes::FileEdits;
use crate::library::curator::{CurationStep, Staging};
use crate::library::skills::{Catalog, Page, SkillEdit};
use crate::library::{MemoryOutcome, Saved, SearchQuery, Writer};
use crate::model::Conversation;
use crate::prompts::curator as prompts;
use crate::storage::Pending;
use crate::tools::{Stores, ToolContext, Toolbox, Whitelist, built_in};
use crate::transcript::{Message, Prefix, Purpose};
use crate::workspace::Workspace;

/// How many of the overlaps that reviews have reported are shown to the model.
const MAX_OVERLAPS: usize = 40;

/// Has the model merge skills in a draft, and returns the step that applies it. Returns `None` if fewer than two skills
/// could be merged.
pub(crate) async fn run(
    pass: Pass,
    limits: TaskLimits,
    mut overlaps: Vec<String>,
) -> Result<Option<CurationStep>> {
    let Pass { services, profile, report, allowance, .. } = &pass;
    let staging = profile.ask(StageSkills).await?;
    let skills: Vec<_> =
        staging.catalog.entries().filter(|entry| entry.is_mergeable()).map(|entry| &entry.skill).collect();
    if skills.len() < 2 {
        return Ok(None);
    }
    let endpoint = pass.endpoint()?;
    let settings = &profile.settings;
    overlaps.truncate(MAX_OVERLAPS);
    let lessons = profile.ask(ReadLessons).await?;
    let opening =
        prompts::consolidate(&index::render(skills, endpoint.max_output_bytes()), &overlaps, &lessons);
    // Only the built-in skill tools are offered, since a host's tool could write outside the draft.
    let tools = Toolbox::new(built_in())?.guarded_by(Whitelist::of(&["skills".to_owned()]));
    let staged = Arc::new(Staged { profile: profile.clone(), staging: Arc::new(Mutex::new(staging)) });
    // Tools may not touch the home, so a workspace there gives them no file at all.
    let empty_workspace = Workspace::reopen(&services.home, services.home.clone(), &[]);
    let writer = Writer::new(Source::of(ChangeActor::Curator), None);
    let context =
        services.context(profile, Pass::session(), empty_workspace, writer, endpoint.max_output_bytes());
    let context = ToolContext { stores: staged.clone(), ..context };
    let prefix = Prefix { system: prompts::SYSTEM.into(), tools: tools.allowed().specs().clone() };
    let mut conversation = Conversation::new(endpoint, &prefix);
    conversation.push(&Message::from_runtime(services.secrets.redact(opening)));
    let tool_loop = ToolLoop {
        tools: &tools,
        context: &context,
        purpose: Purpose::Curator,
        effort: None,
        max_iterations: settings.curator.max_iterations.get(),
        observer: &|progress| limits.deadline.observe(&progress),
        on_call: &|_| {},
    };
    match tool_loop.run(&EphemeralHistory::new(conversation, report, *allowance)).await? {
        // A full window ends the work just as the limit on calls does: the merges that are complete are kept.
        TurnEnd::Failed(error)
            if !matches!(error.kind, ModelErrorKind::EmptyAnswer | ModelErrorKind::ContextOverflow) =>
        {
            Err(error.into())
        }
        _ => Ok(Some(CurationStep::Consolidation(Box::new(staged.staging.lock().clone())))),
    }
}

/// Stands in for the profile's stores, and sends every read or edit of a skill to the draft.
struct Staged {
    profile: Arc<ProfileState>,
    staging: Arc<Mutex<Staging>>,
}

impl Stores for Staged {
    fn edit_memory(&self, _: Arc<Writer>, _: MemoryTarget, _: Vec<Operation>) -> Pending<MemoryOutcome> {
        Box::pin(async { Err(Error::InvalidInput("consolidation changes only skills".to_owned())) })
    }

    fn edit_files(&self, _: Arc<Writer>, _: FileEdits) -> Pending<Saved> {
        Box::pin(async { Err(Error::InvalidInput("consolidation changes only skills".to_owned())) })
    }

    fn look_up(&self, writer: Arc<Writer>, query: SearchQuery, max_bytes: usize) -> Pending<String> {
        self.profile.look_up(writer, query, max_bytes)
    }

    fn catalog(&self, _: Option<PathBuf>) -> Pending<Arc<Catalog>> {
        let staging = self.staging.clone();
        // An edit holds the lock while it works on disk, so this must wait for the lock in the blocking pool.
        Box::pin(off_thread(move || Ok(Arc::new(staging.lock().catalog.clone()))))
    }

    fn view_skill(&self, writer: Arc<Writer>, _: PathBuf, page: Page) -> Pending<String> {
        self.profile.ask(UseStaged { staging: self.staging.clone(), writer, call: StagedCall::View(page) })
    }

    fn edit_skill(&self, writer: Arc<Writer>, _: PathBuf, name: String, edit: SkillEdit) -> Pending<String> {
        self.profile.ask(UseStaged {
            staging: self.staging.clone(),
            writer,
            call: StagedCall::Edit { name, edit },
        })
    }
}

impl fmt::Debug for Staged {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Staged").field(&self.profile).finish()
    }
}
