//! The rules of full-text search: which text is indexed, how a query is split into terms, and what a hit shows.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::base::id::SessionId;
use crate::base::text::{clip, one_line};
use crate::goal::GoalRecord;
use crate::journal::Record;
use crate::transcript::{Author, Message};

const MAX_TERMS: usize = 32;
const MAX_INDEXED_BYTES: usize = 256 << 10;
const SNIPPET_CHARACTERS: usize = 240;

/// A message or a note that matches a query.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SearchHit {
    /// The session that holds the message. It is `None` for a note.
    pub session: Option<SessionId>,
    /// The turn that holds the message. It is `None` for a note.
    pub turn: Option<u32>,
    /// The file that holds the note. It is `None` for a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
    /// Who wrote the text.
    pub speaker: Speaker,
    /// When the message's session was opened, or when the note's file was last written.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The text around the match, on one line.
    pub snippet: String,
}

/// Who wrote the text of a [`SearchHit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Speaker {
    /// The user wrote the text.
    User,
    /// The agent wrote the text, in a reply or in a tool call.
    Agent,
    /// A tool returned the text.
    Tool,
    /// The text is in a dated note.
    Note,
}

/// Returns the text to index for a record. The runtime's prompts are not indexed. Nor are searches, which would find
/// themselves.
pub(crate) fn passage(record: &Record) -> Option<(Speaker, String)> {
    let (speaker, text) = match record {
        Record::Goal(GoalRecord::Started { goal, .. }) => (Speaker::User, goal.text.clone()),
        Record::Goal(GoalRecord::Added(added)) if !added.more.text.is_empty() => {
            (Speaker::User, added.more.text.clone())
        }
        Record::Message(Message::User { text, author: Author::User, .. }) => (Speaker::User, text.clone()),
        Record::Message(Message::Assistant(reply)) => {
            let calls = reply.calls.iter().filter(|call| call.name != "session_search");
            let texts =
                [reply.text.clone()].into_iter().chain(calls.map(|call| call.arguments.replace("\\n", " ")));
            (Speaker::Agent, Vec::from_iter(texts).join(" "))
        }
        Record::Message(Message::Tool(result)) if result.name != "session_search" => {
            (Speaker::Tool, result.text.clone())
        }
        _ => return None,
    };
    (!text.trim().is_empty()).then(|| (speaker, clip(&text, MAX_INDEXED_BYTES).into_owned()))
}

/// Returns the line index, the turn and the words of each passage in a batch of journal lines. `turns` counts the
/// turns that have begun, and is updated.
pub(crate) fn passages(lines: &str, turns: &mut u32) -> Vec<(u32, u32, String)> {
    // A damaged record is skipped, so that the others are still indexed. It is reported when its session is read.
    let records =
        (0..).zip(lines.lines()).filter_map(|(line, json)| Some((line, serde_json::from_str(json).ok()?)));
    let describe = |(line, record)| {
        *turns += u32::from(matches!(record, Record::TurnStarted { .. }));
        let belongs_to = *turns + u32::from(matches!(record, Record::Goal(GoalRecord::Started { .. })));
        passage(&record).map(|(_, text)| (line, belongs_to, words(&text)))
    };
    records.filter_map(describe).collect()
}

/// Whether a character counts as a word by itself. That is so for emoji and for scripts that put no space between
/// words.
fn stands_alone(character: char) -> bool {
    matches!(u32::from(character), 0xE00..=0xEFF | 0x1000..=0x109F | 0x1780..=0x17FF | 0x2600..=0x27BF
        | 0x3040..=0x9FFF | 0xAC00..=0xD7AF | 0xF900..=0xFAFF | 0x1F300..=0x1FAFF | 0x2_0000..=0x3_FFFF)
}

/// Converts a character to lower case and removes its accents.
fn plain(character: char) -> char {
    match character {
        'đ' | 'Đ' => 'd',
        _ if character.is_ascii() || stands_alone(character) => character.to_ascii_lowercase(),
        _ => std::iter::once(character).nfkd().flat_map(char::to_lowercase).next().unwrap_or(character),
    }
}

/// Splits text into normalised words, each followed by one space. The index and queries both use this form.
pub(crate) fn words(text: &str) -> String {
    let mut words = String::with_capacity(text.len());
    for character in text.nfc().filter(|&c| stands_alone(c) || !is_combining_mark(c)).map(plain).chain([' '])
    {
        let (alone, open) = (stands_alone(character), !words.is_empty() && !words.ends_with(' '));
        words.extend((open && (alone || !character.is_alphanumeric())).then_some(' '));
        words.extend((alone || character.is_alphanumeric()).then_some(character));
        words.extend(alone.then_some(' '));
    }
    words
}

/// Splits a query at whitespace into terms. Each term is a phrase, so `parser.py` finds only those two words in a
/// row.
pub(crate) fn terms(query: &str) -> Vec<String> {
    let terms = query[..query.floor_char_boundary(4096)]
        .split_whitespace()
        .map(|term| words(term).trim_end().to_owned());
    terms.filter(|term| !term.is_empty()).take(MAX_TERMS).collect()
}

/// Returns the part of `text` around the longest term that it holds, on one line.
pub(crate) fn snippet(text: &str, terms: &[String]) -> String {
    // `folded` has one character for each character of `text`, so a character's position is the same in both.
    let folded: String = text
        .chars()
        .map(plain)
        .map(|c| if c.is_alphanumeric() || stands_alone(c) { c } else { ' ' })
        .collect();
    let find = |term: &String| folded.find(term).or_else(|| folded.find(&term.replace(' ', "")));
    let longest = terms.iter().filter_map(|term| Some((term.len(), find(term)?))).max();
    let start =
        longest.map_or(0, |(_, at)| folded[..at].chars().count().saturating_sub(SNIPPET_CHARACTERS / 4));
    let rest = &text[text.char_indices().nth(start).map_or(0, |(at, _)| at)..];
    format!("{}{}", if start > 0 { "…" } else { "" }, one_line(rest, SNIPPET_CHARACTERS))
}
