//! `sedulo memory`: lists, adds and removes memory entries, and reads or replaces the profile's instructions.

use clap::{Subcommand, ValueEnum};
use sedulo::{MemoryEntry, MemoryTarget, Profile};

use super::changes;
use crate::common::exit::{Exit, Failure, Outcome};
use crate::common::flags::{Global, text_or_input, words};
use crate::common::output::{self, BOLD, ODD, PLAIN, Stream, brief};

#[derive(Subcommand)]
pub enum MemoryCommand {
    /// Print the profile's entries, and those of the current folder's project
    List,
    /// Add an entry
    Add {
        /// The text to remember
        #[arg(value_parser = words, allow_hyphen_values = true)]
        text: String,
        /// The memory to add the entry to
        #[arg(long, value_enum, default_value_t = Target::Memory)]
        target: Target,
    },
    /// Remove an entry from memory, or one line of a longer entry, and keep it in the dated notes
    Remove {
        /// Text that only this entry contains
        #[arg(value_parser = words, allow_hyphen_values = true)]
        text: String,
        /// The memory to remove the entry from [default: the one that contains it]
        #[arg(long, value_enum)]
        target: Option<Target>,
    },
    /// Print the profile's instructions, AGENT.md, or replace them
    Instructions {
        /// The new instructions; `-` reads them from standard input
        #[arg(long, value_name = "TEXT")]
        set: Option<String>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Target {
    /// The agent's notes
    Memory,
    /// Who you are and what you want
    User,
    /// Facts about the repository that holds the current folder
    Project,
}

impl From<Target> for MemoryTarget {
    fn from(target: Target) -> Self {
        match target {
            Target::Memory => Self::Memory,
            Target::User => Self::User,
            Target::Project => Self::Project,
        }
    }
}

pub async fn run(global: &Global, profile: &Profile, command: MemoryCommand) -> Outcome {
    let memory = match (std::env::current_dir(), &command) {
        (Ok(folder), _) => profile.memory().in_workspace(folder),
        (Err(cause), MemoryCommand::Add { target: Target::Project, .. })
        | (Err(cause), MemoryCommand::Remove { target: Some(Target::Project), .. }) => {
            return Err(Failure::usage(format!(
                "the current folder cannot be used: {cause}; go to the project"
            )));
        }
        (Err(_), _) => profile.memory(),
    };
    match command {
        MemoryCommand::List if global.json => output::json(&memory.list().await?),
        MemoryCommand::List => list(&memory.list().await?),
        MemoryCommand::Instructions { set: None } if global.json => {
            output::json(&serde_json::json!({"text": memory.instructions().await?}))
        }
        MemoryCommand::Instructions { set: None } => output::verbatim(&memory.instructions().await?),
        MemoryCommand::Instructions { set: Some(text) } => {
            let change = memory.set_instructions(text_or_input(&text)?).await?;
            changes::report(
                global,
                profile,
                change,
                "The instructions already have this text, so nothing changed.",
            )
            .await?;
        }
        MemoryCommand::Add { text, target } => {
            let change = memory.add(target.into(), text).await?;
            changes::report(global, profile, change, "That is remembered already.").await?;
        }
        MemoryCommand::Remove { text, target } => {
            let target = match target {
                Some(target) => target.into(),
                None => target_containing(&memory.list().await?, text.trim())?,
            };
            changes::report(global, profile, memory.remove(target, text).await?, "Nothing changed.").await?;
        }
    }
    Ok(Exit::Done)
}

/// Finds the memory that has an entry containing `text`. If none has one, this returns the agent's notes, and
/// the removal then reports that nothing matches.
fn target_containing(entries: &[MemoryEntry], text: &str) -> Result<MemoryTarget, Failure> {
    let mut targets: Vec<_> =
        entries.iter().filter(|entry| entry.text.contains(text)).map(|e| e.target).collect();
    targets.dedup();
    match targets[..] {
        [_, _, ..] => Err(Failure::usage(format!(
            "more than one memory holds “{}”; choose with --target",
            brief(text, 60)
        ))),
        _ => Ok(targets.pop().unwrap_or(MemoryTarget::Memory)),
    }
}

pub fn list(entries: &[MemoryEntry]) {
    if entries.is_empty() {
        Stream::Err
            .line(PLAIN, "Nothing is remembered yet. Sessions add entries, and so does `sedulo memory add`.");
    }
    for group in entries.chunk_by(|one, next| (one.target, &one.thread) == (next.target, &next.thread)) {
        let thread = group[0].thread.as_ref().map(|key| format!(" (thread {key})")).unwrap_or_default();
        Stream::Out.line(BOLD, &format!("{}{thread}", output::word(&group[0].target)));
        for entry in group {
            Stream::Out.line(PLAIN, &format!("- {}", entry.text.replace('\n', "\n  ")));
            if let Some(reason) = &entry.excluded {
                Stream::Out.line(ODD, &format!("  kept out of prompts: {reason}"));
            }
        }
    }
}
