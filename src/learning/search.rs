//! Full-text search: what is indexed, how any text becomes a query, and what a hit shows.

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
    /// Where it was said. `None` for a note.
    pub session: Option<SessionId>,
    /// In which turn.
    pub turn: Option<u32>,
    /// The file, for a note.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
    /// Who said it.
    pub speaker: Speaker,
    /// When its session was opened, or its note last written.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The text around the match, on one line.
    pub snippet: String,
}

/// Whose words a [`SearchHit`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Speaker {
    /// The user's.
    User,
    /// The agent's, its calls included.
    Agent,
    /// A tool's.
    Tool,
    /// A dated note's.
    Note,
}

/// What is worth finding in a record. The runtime's prompts are not, nor are searches, which would find themselves.
pub(crate) fn passage(record: &Record) -> Option<(Speaker, String)> {
    let (speaker, text) = match record {
        Record::Goal(GoalRecord::Started { goal, .. }) => (Speaker::User, goal.text.clone()),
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

/// The line, turn and words of each passage in a batch of a journal. `turns` counts those that have begun.
pub(crate) fn passages(lines: &str, turns: &mut u32) -> Vec<(u32, u32, String)> {
    // A damaged record is reported when its session is read; here it must not cost the others.
    let records =
        (0..).zip(lines.lines()).filter_map(|(line, json)| Some((line, serde_json::from_str(json).ok()?)));
    let describe = |(line, record)| {
        *turns += u32::from(matches!(record, Record::TurnStarted { .. }));
        let belongs_to = *turns + u32::from(matches!(record, Record::Goal(GoalRecord::Started { .. })));
        passage(&record).map(|(_, text)| (line, belongs_to, words(&text)))
    };
    records.filter_map(describe).collect()
}

/// Scripts that put no space between words, and pictures. Each such character counts as a word.
fn stands_alone(character: char) -> bool {
    matches!(u32::from(character), 0xE00..=0xEFF | 0x1000..=0x109F | 0x1780..=0x17FF | 0x2600..=0x27BF
        | 0x3040..=0x9FFF | 0xAC00..=0xD7AF | 0xF900..=0xFAFF | 0x1F300..=0x1FAFF | 0x2_0000..=0x3_FFFF)
}

/// A character without its case and accents.
fn plain(character: char) -> char {
    match character {
        'đ' | 'Đ' => 'd',
        _ if character.is_ascii() || stands_alone(character) => character.to_ascii_lowercase(),
        _ => std::iter::once(character).nfkd().flat_map(char::to_lowercase).next().unwrap_or(character),
    }
}

/// The text as words with one space after each, in the form that both the index and a query use.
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

/// Each run of the query between spaces is a phrase, so `parser.py` finds just that.
pub(crate) fn terms(query: &str) -> Vec<String> {
    let terms = query[..query.floor_char_boundary(4096)]
        .split_whitespace()
        .map(|term| words(term).trim_end().to_owned());
    terms.filter(|term| !term.is_empty()).take(MAX_TERMS).collect()
}

pub(crate) fn snippet(text: &str, terms: &[String]) -> String {
    // One character for each of the text's, so that a position in this is one in that.
    let folded: String = text
        .chars()
        .map(plain)
        .map(|c| if c.is_alphanumeric() || stands_alone(c) { c } else { ' ' })
        .collect();
    let find = |term: &String| folded.find(term).or_else(|| folded.find(&term.replace(' ', "")));
    let rarest = terms.iter().filter_map(|term| Some((term.len(), find(term)?))).max();
    let start =
        rarest.map_or(0, |(_, at)| folded[..at].chars().count().saturating_sub(SNIPPET_CHARACTERS / 4));
    let rest = &text[text.char_indices().nth(start).map_or(0, |(at, _)| at)..];
    format!("{}{}", if start > 0 { "…" } else { "" }, one_line(rest, SNIPPET_CHARACTERS))
}
