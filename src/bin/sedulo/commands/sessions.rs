//! `sedulo sessions`: lists, shows, searches, exports and deletes stored sessions, and shows or rewinds what they
//! changed.

use std::time::Duration;

use clap::Subcommand;
use sedulo::testing::ScriptedModel;
use sedulo::{Author, Message, Profile, RuntimeBuilder, SearchHit, SessionInfo};
use serde::Serialize;

use crate::common::changed_files::{Moment, print_diff, print_rewind};
use crate::common::exit::{Exit, Outcome};
use crate::common::flags::{Global, named_session};
use crate::common::output::{self, BOLD, DIM, PLAIN, Stream, brief, count, local_time, word};

#[derive(Subcommand)]
pub enum SessionsCommand {
    /// List the sessions, newest first
    List {
        /// List only the newest N sessions
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Print a session's messages
    Show {
        /// The session's id, the start of it, or `last`
        id: String,
    },
    /// Search messages and notes, best match first
    Search {
        /// The text to search for
        #[arg(allow_hyphen_values = true)]
        query: String,
        /// The most results to print
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Print a session as Markdown or JSON lines
    Export {
        /// The session's id, the start of it, or `last`
        id: String,
        /// The output format [default: markdown, or jsonl with --json]
        #[arg(long, value_enum)]
        format: Option<Format>,
        /// Print what can still be read of a damaged session
        #[arg(long)]
        salvage: bool,
    },
    /// Print what a session's work changed in its workspace, as a unified diff
    Diff {
        /// The session's id, the start of it, or `last`
        id: String,
        /// Print only what this turn changed
        #[arg(long, value_name = "N")]
        turn: Option<u32>,
    },
    /// Print one Markdown page on what was asked, done, proven and spent
    Report {
        /// The session's id, the start of it, or `last`
        id: String,
    },
    /// Put the workspace's files back as they were, after saving what is there now
    Rewind {
        /// The session's id, the start of it, or `last`
        id: String,
        #[command(flatten)]
        moment: Moment,
    },
    /// Delete a session, but keep what was learned from it
    Delete {
        /// The session's id, the start of it, or `last`
        id: String,
    },
    /// Delete the sessions that have not been used for a time, and shrink the database
    Prune {
        /// How long ago a session's last turn must be, such as 30d or 12h
        #[arg(long, value_name = "TIME", value_parser = age)]
        older_than: Duration,
        /// List those sessions, and delete nothing
        #[arg(long)]
        dry_run: bool,
    },
}

/// A bare number would be read as seconds, and someone who meant days would lose nearly every session.
fn age(text: &str) -> Result<Duration, String> {
    match text.trim().parse::<f64>() {
        Ok(_) => Err("give a unit, as in 30d or 12h".to_owned()),
        Err(_) => sedulo::parse_duration(text).map_err(|error| error.to_string()),
    }
}

impl SessionsCommand {
    /// A rewind loads its session but asks no model, so it must work where none is set up.
    pub fn prepare(&self, builder: RuntimeBuilder) -> RuntimeBuilder {
        match self {
            Self::Rewind { .. } => builder.model(ScriptedModel::new()).set("learning.enabled", false),
            _ => builder,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "md")]
    Markdown,
    Jsonl,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    info: SessionInfo,
    messages: Vec<Message>,
}

pub async fn run(global: &Global, profile: &Profile, command: SessionsCommand) -> Outcome {
    match command {
        SessionsCommand::List { limit } => {
            let sessions = profile.sessions(None, limit.unwrap_or(usize::MAX)).await?;
            if global.json { output::json(&sessions) } else { list(&sessions) }
        }
        SessionsCommand::Search { query, limit } => {
            let hits = profile.search(&query, limit).await?;
            if global.json { output::json(&hits) } else { list_hits(&hits) }
        }
        SessionsCommand::Export { id, format, salvage } => {
            let id = named_session(profile, &id).await?;
            let info = profile.session_info(id.as_str()).await?;
            let messages =
                if salvage { profile.salvage(&info.id).await? } else { profile.transcript(&info.id).await? };
            match format.unwrap_or(if global.json { Format::Jsonl } else { Format::Markdown }) {
                Format::Jsonl => messages.iter().for_each(output::json),
                Format::Markdown => output::verbatim(&markdown(&info, &messages)),
            }
        }
        SessionsCommand::Diff { id, turn } => {
            let diff = profile.diff(named_session(profile, &id).await?, turn).await?;
            if global.json { output::json(&diff) } else { print_diff(&diff) }
        }
        SessionsCommand::Report { id } => {
            let report = profile.report(named_session(profile, &id).await?).await?;
            if global.json { output::json(&report) } else { output::verbatim(&report.markdown) }
        }
        SessionsCommand::Rewind { id, moment } => {
            let session = profile.resume_session(named_session(profile, &id).await?).await?;
            let rewind = session.rewind(moment.target()).await?;
            if global.json {
                output::json(&rewind)
            } else {
                print_rewind(
                    &rewind,
                    &global.without_stored_flags().command_line(&[
                        "sessions",
                        "rewind",
                        session.id().as_str(),
                    ]),
                )
            }
        }
        SessionsCommand::Delete { id } => {
            let id = named_session(profile, &id).await?;
            profile.delete_session(id.as_str()).await?;
            if global.json {
                output::json(&serde_json::json!({"deleted": id}))
            } else {
                Stream::Out.line(PLAIN, "Deleted.")
            }
        }
        SessionsCommand::Prune { older_than, dry_run } => {
            let (sessions, verb) = match dry_run {
                true => (profile.prunable_sessions(older_than).await?, "Would delete"),
                false => (profile.prune_sessions(older_than).await?, "Deleted"),
            };
            if global.json {
                output::json(&serde_json::json!({"dry_run": dry_run, "sessions": sessions}));
            } else {
                if dry_run && !sessions.is_empty() {
                    list(&sessions);
                }
                Stream::Out.line(PLAIN, &format!("{verb} {}.", count(sessions.len() as u64, "session")));
            }
        }
        SessionsCommand::Show { id } => {
            let id = named_session(profile, &id).await?;
            let info = profile.session_info(id.as_str()).await?;
            let shown = Shown { messages: profile.transcript(&info.id).await?, info };
            if global.json { output::json(&shown) } else { show(&shown) }
        }
    }
    Ok(Exit::Done)
}

fn list(sessions: &[SessionInfo]) {
    if sessions.is_empty() {
        return Stream::Err.line(PLAIN, "No sessions yet. Start one with `sedulo goal` or `sedulo ask`.");
    }
    Stream::Out.line(BOLD, &format!("{:16}  {:16}  {:>5}  {:13}  TITLE", "ID", "UPDATED", "TURNS", "GOAL"));
    for SessionInfo { id, updated, turns, goal, title, .. } in sessions {
        let (id, updated, goal) = (id.as_str(), local_time(*updated), word(goal));
        Stream::Out.line(PLAIN, &format!("{id:16}  {updated}  {turns:5}  {goal:13}  {}", brief(title, 50)));
    }
}

fn show(Shown { info, messages }: &Shown) {
    let goal = info.goal.map(|goal| format!(" · goal {}", word(&goal))).unwrap_or_default();
    Stream::Out.line(
        DIM,
        &format!("session {} · {}{goal} · {}", info.id, count(info.turns, "turn"), info.workspace),
    );
    for message in messages {
        Stream::Out.line(BOLD, &format!("\n[{}]", speaker(message)));
        if !message.text().is_empty() {
            Stream::Out.line(PLAIN, message.text().trim_end());
        }
        message.images().iter().for_each(|image| Stream::Out.line(DIM, &format!("image: {image}")));
        if let Message::Assistant(reply) = message {
            reply
                .calls
                .iter()
                .for_each(|call| Stream::Out.line(DIM, &format!("→ {} {}", call.name, call.arguments)));
        }
    }
}

fn speaker(message: &Message) -> String {
    match message {
        Message::User { author: Author::User, .. } => "user".to_owned(),
        Message::Assistant(_) => "agent".to_owned(),
        Message::Tool(result) => format!("result of {}", brief(&result.name, 64)),
        _ => "sedulo".to_owned(),
    }
}

fn list_hits(hits: &[SearchHit]) {
    if hits.is_empty() {
        Stream::Err.line(PLAIN, "Nothing was found.");
    }
    for hit in hits {
        let in_session = hit.session.as_ref().zip(hit.turn).map(|(id, turn)| format!("{id}, turn {turn}"));
        let place =
            in_session.or(hit.path.as_ref().map(|path| path.display().to_string())).unwrap_or_default();
        Stream::Out.line(BOLD, &format!("{place} · {} · {}", word(&hit.speaker), local_time(hit.at)));
        Stream::Out.line(PLAIN, &format!("  {}", hit.snippet));
    }
}

fn markdown(info: &SessionInfo, messages: &[Message]) -> String {
    let fenced = |text: &str| output::fenced("", text.trim_end()) + "\n\n";
    let mut document = format!("# {}\n\nSession {}, {}\n\n", info.title, info.id, local_time(info.created));
    for message in messages {
        document += &format!("## {}\n\n", speaker(message));
        match message {
            Message::Tool(result) => document += &fenced(&result.text),
            _ if message.text().is_empty() => {}
            _ => document += &format!("{}\n\n", message.text().trim_end()),
        }
        document.extend(message.images().iter().map(|image| format!("Image: {image}\n\n")));
        if let Message::Assistant(reply) = message {
            document
                .extend(reply.calls.iter().map(|call| fenced(&format!("{} {}", call.name, call.arguments))));
        }
    }
    document
}
