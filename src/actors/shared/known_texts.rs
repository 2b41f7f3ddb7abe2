//! Works out from a session's journal what its model knows of memory and instructions.

use crate::journal::{Record, StandingTexts};
use crate::learning::{MemoryTarget, memory};
use crate::prompts::standing;
use crate::storage::Header;
use crate::tools::memory_edit_of;
use crate::transcript::Message;

/// Returns the texts as the model knows them: from its system prompt, from updates, and from its own edits of memory.
pub(crate) fn known_texts(header: &Header, records: &[Record]) -> StandingTexts {
    let (mut texts, mut calls) = (standing::in_prompt(&header.prefix.system, &header.workspace), [].iter());
    for record in records {
        match record {
            Record::Told(told) => texts.extend(told.clone()),
            Record::Message(Message::Assistant(reply)) => calls = reply.calls.iter(),
            Record::Message(Message::Tool(result)) => {
                let edit = calls.next().filter(|_| !result.failed).and_then(memory_edit_of);
                let Some((target, operations)) = edit else { continue };
                let entries = |other| Some((other, memory::parse(texts.get(&standing::text_of(other))?)));
                let others =
                    MemoryTarget::ALL.into_iter().filter(|other| *other != target).filter_map(entries);
                let (operations, _) = memory::without_repeats(&operations, &Vec::from_iter(others));
                let text = texts.entry(standing::text_of(target)).or_default();
                if let Ok(applied) = memory::apply(&memory::parse(text), &[], &operations, usize::MAX) {
                    *text = memory::join(&applied.entries);
                }
            }
            _ => {}
        }
    }
    texts
}
