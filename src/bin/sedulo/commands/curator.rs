//! `sedulo curator`: shows the curator's status, runs it, pauses it and undoes its runs.

use clap::Subcommand;
use jiff::Timestamp;
use sedulo::{ChangeId, CuratorActionKind, CuratorRun, CuratorStatus, Profile};
use serde_json::json;

use super::changes;
use crate::common::exit::{Exit, Outcome};
use crate::common::flags::Global;
use crate::common::output::{self, BAD, BOLD, DIM, ODD, PLAIN, Stream, count, local_time, word};

/// How many past runs `curator status` lists.
const RUNS_SHOWN: usize = 10;

#[derive(Subcommand)]
pub enum CuratorCommand {
    /// Show what is switched on, when the curator next runs, and what learning has cost
    Status,
    /// Run the curator now: mark or archive unused skills, and merge updates into forks
    Run {
        /// Report what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Also merge near-duplicate skills, with a model
        #[arg(long)]
        consolidate: bool,
        /// Act as if it were this time, such as 2027-01-31T00:00:00Z
        #[arg(long, value_name = "RFC3339")]
        now: Option<Timestamp>,
    },
    /// Undo everything that a run changed
    Rollback {
        /// The run to undo [default: the latest that has not been undone]
        id: Option<ChangeId>,
        /// Restore the snapshot from before the run, which drops every later edit
        #[arg(long)]
        force: bool,
    },
    /// Pause the scheduled runs and sweeps
    Pause,
    /// Resume the scheduled runs and sweeps
    Resume,
}

pub async fn run(global: &Global, profile: &Profile, command: CuratorCommand) -> Outcome {
    let mut curator = profile.curator();
    let paused = match command {
        CuratorCommand::Status => {
            let found = curator.status().await?;
            if global.json {
                output::json(&found)
            } else {
                status(&found)
            }
            return Ok(Exit::Done);
        }
        CuratorCommand::Run { dry_run, consolidate, now } => {
            curator = if dry_run { curator.dry_run() } else { curator };
            curator = if consolidate { curator.consolidating() } else { curator };
            let run = now.into_iter().fold(curator, sedulo::Curator::at).run().await?;
            if global.json {
                output::json(&run)
            } else {
                report(global, &run)
            }
            let failed = run.actions.iter().any(|action| action.action == CuratorActionKind::Failed);
            return Ok(if failed { Exit::Failed } else { Exit::Done });
        }
        CuratorCommand::Rollback { id, force } => {
            let change =
                if force { curator.restore_snapshot(id).await? } else { Some(curator.rollback(id).await?) };
            return changes::report(global, profile, change, "Nothing changed.").await;
        }
        CuratorCommand::Pause => curator.pause().await.map(|()| true)?,
        CuratorCommand::Resume => curator.resume().await.map(|()| false)?,
    };
    match (global.json, paused) {
        (true, _) => output::json(&json!({"paused": paused})),
        (_, true) => Stream::Out.line(PLAIN, "Scheduled runs and sweeps are paused."),
        (_, false) => Stream::Out.line(PLAIN, "Scheduled runs and sweeps are resumed."),
    }
    Ok(Exit::Done)
}

fn report(global: &Global, run: &CuratorRun) {
    for action in &run.actions {
        let style = match action.action {
            CuratorActionKind::Failed => BAD,
            CuratorActionKind::Conflict | CuratorActionKind::Skipped => ODD,
            _ => PLAIN,
        };
        let held = if action.proposed { " (waits for approval)" } else { "" };
        Stream::Out
            .line(style, &format!("{:12} {}: {}{held}", word(&action.action), action.subject, action.reason));
    }
    if !run.proposals.is_empty() {
        Stream::Out.line(PLAIN, &format!("To decide: {}", global.command_line(&["proposals", "list"])));
    }
    let ending = match run.id {
        Some(id) => format!("To undo it: {}", global.command_line(&["curator", "rollback", &id.to_string()])),
        None if run.dry_run => "This was a dry run, so nothing changed.".to_owned(),
        None => "Nothing changed.".to_owned(),
    };
    Stream::Out.line(DIM, &ending);
}

fn status(status: &CuratorStatus) {
    let row = |label: &str, value: String| {
        Stream::Out.write(BOLD, &format!("{label:11}"));
        Stream::Out.line(PLAIN, &value);
    };
    for (label, wanted) in [("On", true), ("Off", false)] {
        let names =
            status.switches.iter().filter(|(_, on)| **on == wanted).map(|(name, _)| name.replace('_', " "));
        row(
            label,
            Some(Vec::from_iter(names).join(", "))
                .filter(|names| !names.is_empty())
                .unwrap_or("nothing".into()),
        );
    }
    let jobs =
        [("Curator", status.last_run, status.next_run), ("Sweep", status.last_sweep, status.next_sweep)];
    for (label, last, next) in jobs {
        let next = match next {
            Some(time) => format!("next from {}", local_time(time)),
            None if status.paused => "paused".to_owned(),
            None if status.switches.get(label.to_lowercase().as_str()) == Some(&true) => {
                "its schedule starts with the first session".to_owned()
            }
            None => "not scheduled".to_owned(),
        };
        row(
            label,
            format!(
                "{}; {next}",
                last.map_or("never run".to_owned(), |time| format!("last run {}", local_time(time)))
            ),
        );
    }
    row(
        "Waiting",
        format!(
            "{}, {}",
            count(status.proposals as u64, "proposal"),
            count(status.reviews_due as u64, "review")
        ),
    );
    let costs = status.spending.iter().filter(|spent| spent.tokens > 0);
    let costs = costs
        .map(|spent| format!("{} {} today, {} in all", word(&spent.work), spent.tokens_today, spent.tokens));
    row(
        "Tokens",
        Some(Vec::from_iter(costs).join("; ")).filter(|costs| !costs.is_empty()).unwrap_or("none".into()),
    );
    for (run, id) in status.runs.iter().filter_map(|run| Some((run, run.id?))).take(RUNS_SHOWN) {
        row(
            &format!("Run {id}"),
            format!(
                "{}, {}{}",
                local_time(run.at),
                count(run.actions.len() as u64, "action"),
                if run.rolled_back { ", rolled back" } else { "" }
            ),
        );
    }
}
