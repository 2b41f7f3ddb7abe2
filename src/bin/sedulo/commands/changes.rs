//! `sedulo changes`: lists, shows and undoes changes to memory and skills. Other commands print their changes and
//! diffs with the functions here.

use clap::Subcommand;
use sedulo::{ChangeDetail, ChangeId, ChangeInfo, Profile};
use serde_json::json;

use crate::common::exit::{Exit, Outcome};
use crate::common::flags::Global;
use crate::common::output::{self, BOLD, DIM, PLAIN, Stream, brief, local_time, word};
use crate::common::terminal::diff::style_of;

#[derive(Subcommand)]
pub enum ChangesCommand {
    /// List the changes, newest first
    List {
        /// List only the newest N changes
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Print where a change came from, and its diff
    Show {
        /// A change, such as 12, or one of its steps, such as 12.2
        id: ChangeId,
    },
    /// Undo a change, and keep the edits that were made after it
    Undo {
        /// A change, such as 12, or one of its steps, such as 12.2
        id: ChangeId,
    },
}

pub async fn run(global: &Global, profile: &Profile, command: ChangesCommand) -> Outcome {
    let changes = profile.changes();
    match command {
        ChangesCommand::List { limit } => {
            let found = changes.list(None, limit.unwrap_or(usize::MAX)).await?;
            if global.json { output::json(&found) } else { list(&found) }
        }
        ChangesCommand::Show { id } if global.json => output::json(&changes.show(id).await?),
        ChangesCommand::Show { id } => show(&changes.show(id).await?),
        ChangesCommand::Undo { id } => {
            return report(global, profile, Some(changes.undo(id).await?), "").await;
        }
    }
    Ok(Exit::Done)
}

/// Prints the summary of the change that a command made, or the text `if_unchanged` if it made none.
pub async fn report(
    global: &Global,
    profile: &Profile,
    change: Option<ChangeId>,
    if_unchanged: &str,
) -> Outcome {
    match change {
        _ if global.json => output::json(&json!({"change": change})),
        Some(id) => {
            Stream::Out
                .line(PLAIN, &format!("{} (change {id})", profile.changes().show(id).await?.info.summary));
        }
        None => Stream::Out.line(PLAIN, if_unchanged),
    }
    Ok(Exit::Done)
}

pub fn list(changes: &[ChangeInfo]) {
    if changes.is_empty() {
        return Stream::Err.line(PLAIN, "No changes yet. Every write to memory or skills is listed here.");
    }
    Stream::Out.line(BOLD, &format!("{:>4}  {:16}  {:7}  SUMMARY", "ID", "WHEN", "BY"));
    for ChangeInfo { id, at, actor, summary, undone, .. } in changes {
        let (style, mark) = if *undone { (DIM, "(undone) ") } else { (PLAIN, "") };
        Stream::Out.line(
            style,
            &format!("{id:>4}  {}  {:7}  {mark}{}", local_time(*at), word(actor), brief(summary, 120)),
        );
    }
}

pub fn show(ChangeDetail { info, steps, .. }: &ChangeDetail) {
    let session = info.session.as_ref().map(|id| format!(" · session {id}")).unwrap_or_default();
    let turns = info.turns.map(|range| format!(", {}", turns(range))).unwrap_or_default();
    let (id, actor, at) = (info.id, word(&info.actor), local_time(info.at));
    Stream::Out.line(DIM, &format!("change {id} · by {actor} · {at}{session}{turns}"));
    for step in steps {
        let mark = if step.undone { " (undone)" } else { "" };
        Stream::Out.line(BOLD, &format!("\n{} {}{mark}", step.id, step.summary));
        show_diff(&step.diff);
    }
}

pub fn turns((first, last): (u32, u32)) -> String {
    if first == last { format!("turn {first}") } else { format!("turns {first} to {last}") }
}

pub fn show_diff(diff: &str) {
    diff.lines().for_each(|line| Stream::Out.line(style_of(line), line));
}
