//! Asks the judge's model to turn a wish into a goal with checks and criteria.

use std::sync::Arc;

use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::SessionEntry;
use crate::base::error::{Error, Result};
use crate::goal::Goal;
use crate::library::project::read_build_files;
use crate::model::{Call, Conversation};
use crate::prompts;
use crate::transcript::{Message, Prefix, Purpose};
use crate::workspace::{Workspace, blocking};

/// How many of the workspace's paths the model is shown. Those nearest the root come first.
const FILES_SHOWN: usize = 80;
/// The most bytes of the project's instructions and build files that the model is shown.
const MAX_EXCERPT_BYTES: usize = 32 << 10;

pub(crate) async fn draft_goal(
    services: Arc<Services>,
    entry: Arc<SessionEntry>,
    wish: String,
) -> Result<Goal> {
    let settings = &entry.settings();
    let workspace = Workspace::reopen(entry.workspace(), services.home.clone(), &[]);
    let endpoint = services.models.endpoint(settings, Purpose::Judge, None)?;
    endpoint.learn_window().await;
    let (own_settings, max_bytes) =
        (settings.clone(), MAX_EXCERPT_BYTES.min(2 * endpoint.max_output_bytes()));
    let reading = blocking(move || {
        let workspace = workspace.without_user_files(&own_settings.sandbox);
        let paths = workspace.walk(workspace.root(), &[".git"]).take(20_000);
        let mut paths = Vec::from_iter(paths.map(|file| workspace.relative(file.path()).to_owned()));
        paths.sort_by_key(|path| path.components().count());
        let listing = Vec::from_iter(paths.iter().take(FILES_SHOWN).map(|path| path.to_string_lossy()));
        (listing.join("\n"), read_build_files(&workspace.project(&own_settings.sandbox), max_bytes))
    });
    let prefix = Prefix { system: prompts::DRAFT_SYSTEM.to_owned(), ..Prefix::default() };
    let mut conversation = Conversation::new(endpoint, &prefix);
    let (listing, excerpts) = reading.await;
    let request = prompts::goal_draft(&wish, &listing, &excerpts);
    conversation.push(&Message::from_runtime(services.secrets.redact(request)));
    let call = Call {
        timeout: Some(settings.goals.judge_timeout.0),
        ..Call::quiet(Purpose::Judge, &entry.profile.name, &entry.id)
    };
    prompts::drafted_goal(&conversation.ask(call).await?.text)
        .filter(|goal| goal.validate().is_ok())
        .ok_or_else(|| {
            Error::InvalidInput(
                "the model's answer held no usable contract; try again, or write the goal yourself"
                    .to_owned(),
            )
        })
}
