//! Searches a profile's sessions and notes. Those that belong to a thread are found only from within that thread.

use super::notes::MAX_NOTES_BYTES;
use super::{Library, Writer};
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::base::text::quote;
use crate::journal::Record;
use crate::learning::reviews::digest;
use crate::learning::{SearchHit, Speaker, search};
use crate::storage::Search;
use crate::storage::folder::wait;

pub(crate) enum SearchQuery {
    /// Search for this text, and return at most this many hits.
    Search(String, usize),
    /// Read the given turn of a session and the next one, or all its turns if none is given.
    Read(SessionId, Option<u32>),
}

impl Library {
    /// Returns up to `limit` hits, best first. Notes that hold every word come before messages, but they take more
    /// than half the places only if there are too few messages.
    pub(crate) fn search(&self, writer: &Writer, query: &str, limit: usize) -> Result<Vec<SearchHit>> {
        let terms = search::terms(query);
        if terms.is_empty() {
            return Ok(Vec::new());
        }
        let (profile, thread) = (self.profile.clone(), writer.thread.clone());
        let asking = writer.source.session.clone().zip(writer.source.turns.map(|(_, last)| last));
        let messages =
            wait(self.storage.search(Search { profile, thread, terms: terms.clone(), asking, limit }))?;
        self.wait_for_writes()?;
        let mut hits =
            self.search_notes(writer, &terms, limit.saturating_sub(messages.len()).max(limit.div_ceil(2)));
        hits.extend(messages);
        hits.truncate(limit);
        Ok(hits)
    }

    fn search_notes(&self, writer: &Writer, terms: &[String], limit: usize) -> Vec<SearchHit> {
        let mut hits = Vec::new();
        for (path, text) in self.note_files(writer, MAX_NOTES_BYTES) {
            let at =
                path.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.try_into().ok());
            let holds_all = |note: &&str| {
                let words = format!(" {}", search::words(note));
                terms.iter().all(|term| words.contains(&format!(" {term}")))
            };
            hits.extend(text.split("\n\n").filter(holds_all).take(limit - hits.len()).map(|note| {
                SearchHit {
                    session: None,
                    turn: None,
                    path: Some(path.clone()),
                    speaker: Speaker::Note,
                    at: at.unwrap_or_default(),
                    snippet: search::snippet(note, terms),
                }
            }));
        }
        hits
    }

    /// Answers a model's query as text. What is found is quoted, so that the model does not mistake it for something
    /// just said.
    pub(crate) fn look_up(&self, writer: &Writer, query: &SearchQuery, max_bytes: usize) -> Result<String> {
        let found = match query {
            SearchQuery::Search(query, limit) => {
                let describe = |hit: SearchHit| {
                    let place =
                        hit.session.zip(hit.turn).map(|(id, turn)| format!(", session {id}, turn {turn}"));
                    format!(
                        "{} {:?}{}:\n{}\n",
                        hit.at.strftime("%Y-%m-%d"),
                        hit.speaker,
                        place.unwrap_or_default(),
                        quote(&hit.snippet)
                    )
                };
                self.search(writer, query, *limit)?.into_iter().map(describe).collect()
            }
            SearchQuery::Read(id, turn) => {
                let stored = wait(self.storage.read(&self.profile, id))?;
                if stored.header.scope.thread.is_some() && stored.header.scope.thread != writer.thread {
                    return Err(Error::SessionNotFound(id.clone()));
                }
                let records: &[Record] = &stored.records;
                digest::render(
                    records,
                    turn.map_or((1, u32::MAX), |turn| (turn, turn.saturating_add(1))),
                    max_bytes.min(12 << 10),
                )
            }
        };
        Ok(if found.is_empty() {
            "Nothing was found.".to_owned()
        } else {
            format!("Recalled from earlier:\n{found}")
        })
    }
}
