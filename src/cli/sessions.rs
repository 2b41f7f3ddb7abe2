//! `sessions list` and `sessions show`.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sedulo::{Author, Message, Profile, SessionInfo};
use serde::Serialize;

use super::args::{Global, SessionsCommand};
use super::exit::{Exit, Outcome};
use super::output::{self, BOLD, DIM, PLAIN, Stream, brief, count, word};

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
        SessionsCommand::Show { id } => {
            let info = profile.session_info(id.as_str()).await?;
            let shown = Shown { messages: profile.transcript(&info.id).await?, info };
            if global.json { output::json(&shown) } else { show(&shown) }
        }
    }
    Ok(Exit::Done)
}

pub fn local(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
}

fn list(sessions: &[SessionInfo]) {
    if sessions.is_empty() {
        return Stream::Err.line(PLAIN, "No sessions yet. Start one with `sedulo goal` or `sedulo ask`.");
    }
    Stream::Out.line(BOLD, &format!("{:16}  {:16}  {:>5}  {:13}  TITLE", "ID", "UPDATED", "TURNS", "GOAL"));
    for SessionInfo { id, updated, turns, goal, title, .. } in sessions {
        let (id, updated, goal) = (id.as_str(), local(*updated), word(goal));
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
        let speaker = match message {
            Message::User { author: Author::User, .. } => "user".to_owned(),
            Message::Assistant(_) => "agent".to_owned(),
            Message::Tool(result) => format!("result of {}", brief(&result.name, 64)),
            _ => "sedulo".to_owned(),
        };
        Stream::Out.line(BOLD, &format!("\n[{speaker}]"));
        if !message.text().is_empty() {
            Stream::Out.line(PLAIN, message.text().trim_end());
        }
        if let Message::Assistant(reply) = message {
            reply
                .calls
                .iter()
                .for_each(|call| Stream::Out.line(DIM, &format!("→ {} {}", call.name, call.arguments)));
        }
    }
}
