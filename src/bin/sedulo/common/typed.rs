//! Reads what a user has typed in a chat or an editor: a command and its flags, or their part of a stored message.

use clap::Parser;
use sedulo::{Author, Message};

use super::attachments::without_attachments;

/// What stands between the line that started a skill and the skill's text.
const SKILL_OPENING: &str = "\n\n[Follow this skill";

/// Returns what the user typed, if the message is the user's.
pub fn typed(message: &Message) -> Option<&str> {
    let Message::User { author: Author::User, .. } = message else { return None };
    without_attachments(message.text()).split(SKILL_OPENING).next()
}

/// Returns the user's words that a message stands for. The runtime writes the message that starts a goal.
pub fn request(message: &Message) -> Option<String> {
    match message {
        Message::User { author: Author::Runtime, .. } => {
            Some(format!("/goal {}", message.text().strip_prefix("Goal: ")?.split("\n\n").next()?))
        }
        _ => typed(message).map(str::to_owned),
    }
}

pub fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

/// Returns the name after a line's leading `/`, and the text after that name. A line that starts with a path, such as
/// /etc/hosts, is a message and not a command.
pub fn command_in(line: &str) -> Option<(&str, &str)> {
    let (word, text) = first_word(line.trim());
    Some((word.strip_prefix('/').filter(|name| name.chars().all(|c| c.is_ascii_alphabetic()))?, text))
}

/// Parses a command's flags, which are quoted as in a shell.
pub fn parse_flags<Flags: Parser>(text: &str) -> Result<Flags, String> {
    let words = shlex::split(text).ok_or("a quote in the flags is not closed")?;
    Flags::try_parse_from(words).map_err(|error| {
        let message = error.to_string();
        let cause = message.lines().next().unwrap_or_default().trim_start_matches("error: ");
        format!("{cause}; quote a value that has spaces")
    })
}
