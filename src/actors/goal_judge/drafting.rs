//! Asks the judge's model to turn a wish into a goal with checks and criteria.

use std::sync::Arc;

use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::SessionEntry;
use crate::base::error::{Error, Result};
use crate::goal::Goal;
use crate::model::{Call, Conversation};
use crate::prompts;
use crate::transcript::{Message, Prefix, Purpose};
use crate::workspace::{Workspace, blocking};

/// How many of the workspace's paths the model is shown. Those nearest the root come first.
const FILES_SHOWN: usize = 80;

pub(crate) async fn draft_goal(
    services: Arc<Services>,
    entry: Arc<SessionEntry>,
    wish: String,
) -> Result<Goal> {
    let settings = &entry.profile.settings;
    let workspace = Workspace::reopen(entry.workspace(), services.home.clone(), &[]);
    let listing = blocking(move || {
        let paths = workspace.walk(workspace.root(), &[".git"]).take(20_000);
        let mut paths = Vec::from_iter(paths.map(|file| workspace.relative(file.path()).to_owned()));
        paths.sort_by_key(|path| path.components().count());
        Vec::from_iter(paths.iter().take(FILES_SHOWN).map(|path| path.to_string_lossy())).join("\n")
    });
    let prefix = Prefix { system: prompts::DRAFT_SYSTEM.to_owned(), ..Prefix::default() };
    let mut conversation =
        Conversation::new(services.models.endpoint(settings, Purpose::Judge, None)?, &prefix);
    let request = prompts::goal_draft(&wish, &listing.await);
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
