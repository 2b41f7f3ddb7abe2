//! `sedulo import`: copies memory, skills and settings from another agent's home, as one change.

use std::path::PathBuf;

use clap::Subcommand;
use sedulo::{ChangeId, Import, Profile, ProfileImport};

use crate::common::exit::{Exit, Outcome};
use crate::common::flags::Global;
use crate::common::output::{self, BOLD, ODD, PLAIN, Stream};

#[derive(Subcommand)]
pub enum ImportCommand {
    /// Import from a home of Hermes Agent, without changing that home
    Hermes {
        /// The Hermes home, usually ~/.hermes
        dir: PathBuf,
    },
}

pub async fn run(
    global: &Global,
    profile: &Profile,
    ImportCommand::Hermes { dir }: ImportCommand,
) -> Outcome {
    let import = profile.import_hermes(dir).await?;
    if global.json {
        output::json(&import);
        return Ok(Exit::Done);
    }
    show(&import, |id| global.command_line(&["changes", "undo", id]));
    for ProfileImport { name, is_active, import, .. } in &import.profiles {
        let global = Global { profile: name.clone(), thread: None, ..global.clone() };
        Stream::Out.line(BOLD, &format!("Profile {name}"));
        show(import, |id| global.command_line(&["changes", "undo", id]));
        if *is_active {
            let chat = global.command_line(&["chat"]);
            Stream::Out
                .line(BOLD, &format!("This is your active profile in Hermes Agent. To use it: {chat}"));
        }
    }
    Ok(Exit::Done)
}

/// Prints one profile's import. `undo` gives the command that undoes the change with an id.
fn show(import: &Import, undo: impl Fn(&str) -> String) {
    for (heading, style, items) in [("Imported", PLAIN, &import.imported), ("Left", ODD, &import.left)] {
        if !items.is_empty() {
            Stream::Out.line(BOLD, heading);
            items.iter().for_each(|item| Stream::Out.line(style, &format!("- {item}")));
        }
    }
    let undo = |id: ChangeId| format!("To take it back: {}", undo(&id.to_string()));
    Stream::Out.line(PLAIN, &import.change.map_or_else(|| "There was nothing new.".to_owned(), undo));
}
