//! Gives the model a deeper folder's instructions when it first works there.
//!
//! They go into a message of their own after the tools' results, so the system prompt stays as it is, and so that they
//! are not taken for a file's content. They are given again if they have changed, or if a summary has replaced them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::live_session::LiveSession;
use super::standing_watch::LONGEST_WAIT;
use crate::actors::shared::standing_sources::hash;
use crate::base::timeout::within;
use crate::events::EventKind;
use crate::journal::Record;
use crate::library::project::{has_instructions, read_folder_instructions};
use crate::prompts::folder_instructions as prompt;
use crate::tools::{ToolContext, folders_of};
use crate::transcript::{Author, Message, ToolCall};
use crate::workspace::blocking;

/// These folders hold other people's packages, whose instructions are not the project's.
const FOREIGN: [&str; 3] = ["node_modules", "site-packages", ".git"];
/// How many of one reply's folders are looked at. The others wait for a later call.
const MAX_FOLDERS: usize = 64;

/// Follows a session's records, and holds only hashes, so that a loaded session stays small.
#[derive(Default)]
pub(super) struct FolderWatch {
    messages: usize,
    /// The latest message about each folder that the model still sees, by the hash of the folder's name.
    given: BTreeMap<u64, Given>,
    /// The folders that have been looked at in this turn, as the model wrote them.
    checked: BTreeSet<u64>,
}

struct Given {
    position: usize,
    text_hash: u64,
}

impl FolderWatch {
    pub(super) fn apply(&mut self, record: &Record) {
        match record {
            Record::Message(message) => {
                if let Message::User { author: Author::Runtime, text, .. } = message
                    && let Some(folder) = prompt::folder_of(text)
                {
                    self.given
                        .insert(hash(&folder), Given { position: self.messages, text_hash: hash(text) });
                }
                self.messages += 1;
            }
            Record::Compacted(compaction) => {
                self.given.retain(|_, given| given.position >= compaction.view.from);
                self.checked.clear();
            }
            Record::TurnFinished { .. } => self.checked.clear(),
            _ => {}
        }
    }

    /// Returns the folders of these calls that have not been looked at in this turn.
    pub(super) fn unchecked(&self, calls: &[ToolCall]) -> BTreeSet<String> {
        let folders = calls.iter().flat_map(folders_of);
        folders.filter(|folder| !self.checked.contains(&hash(folder))).take(MAX_FOLDERS).collect()
    }

    /// Returns the message about a folder, unless the model has already been told what it says.
    fn news(&self, folder: &str, instructions: Option<&str>) -> Option<String> {
        let given = self.given.get(&hash(&folder));
        let text = instructions.or(given.map(|_| prompt::GONE)).map(|text| prompt::message(folder, text))?;
        given.is_none_or(|given| given.text_hash != hash(&text)).then_some(text)
    }
}

/// Adds a message for each folder on the way to `folders` whose instructions the model does not have.
pub(super) async fn give_instructions(
    session: &LiveSession,
    folders: BTreeSet<String>,
    context: &ToolContext,
) {
    let (written, own) = (folders.clone(), context.clone());
    let Some(found) = within(LONGEST_WAIT, blocking(move || read(&written, &own))).await else { return };
    let mut bytes = 0;
    for Found { folder, instructions, warnings } in found {
        let news = session.folder_watch(|watch| watch.news(&folder, instructions.as_deref()));
        if news.is_some() || instructions.is_none() {
            warnings.into_iter().for_each(|message| session.entry.publish(|| EventKind::Warning { message }));
        }
        let Some(text) = news else { continue };
        // The rest would crowd out the tools' results. The folders stay unchecked, so the next call there gets it.
        if bytes > 0 && bytes + text.len() > context.max_output_bytes {
            return;
        }
        bytes += text.len();
        session.note(Record::Message(Message::from_runtime(text)));
    }
    session.folder_watch(|watch| watch.checked.extend(folders.iter().map(hash)));
}

struct Found {
    /// The folder as the model would write it.
    folder: String,
    instructions: Option<String>,
    warnings: Vec<String>,
}

/// Reads the instructions of the folders and of those above them, outer ones first. This blocks.
fn read(written: &BTreeSet<String>, context: &ToolContext) -> Vec<Found> {
    let workspace = &context.workspace;
    let mut folders = BTreeSet::<PathBuf>::new();
    for real in written.iter().flat_map(|folder| workspace.resolve(folder)) {
        let Some(root) = workspace.root_of(&real) else { continue };
        let is_foreign =
            |within: &std::path::Path| within.iter().any(|name| FOREIGN.iter().any(|it| name == *it));
        let below_root = real.ancestors().map_while(|folder| Some((folder, folder.strip_prefix(root).ok()?)));
        let own = below_root.filter(|(folder, within)| *folder != workspace.root() && !is_foreign(within));
        folders.extend(own.map(|(folder, _)| folder.to_owned()));
    }
    let describe = |folder: PathBuf| {
        let mut warnings = Vec::new();
        let instructions = has_instructions(&folder).then(|| {
            let project = workspace.project(&context.settings.sandbox);
            read_folder_instructions(&project, &folder, context.max_output_bytes, &mut warnings)
        });
        Found {
            folder: workspace.relative(&folder).to_string_lossy().replace(char::is_control, "?"),
            instructions: instructions.flatten().map(|text| context.secrets.redact(text)),
            warnings,
        }
    };
    folders.into_iter().map(describe).collect()
}
