//! Follows what a session's model knows of memory and instructions: its system prompt, the updates that it was given, and
//! its own edits of memory.

use std::sync::Arc;

use crate::goal::GoalRecord;
use crate::journal::{Record, StandingTexts};
use crate::learning::{MemoryTarget, Operation, memory};
use crate::prompts::standing;
use crate::storage::Header;
use crate::tools::memory_edit_of;
use crate::transcript::Message;

/// How the texts differ from those in the system prompt. A loaded session has that prompt only in its encoded form.
#[derive(Clone, Default)]
pub(crate) struct TextChanges(Vec<Arc<Change>>);

#[derive(Clone)]
enum Change {
    Told(StandingTexts),
    Edited(MemoryTarget, Vec<Operation>),
}

impl TextChanges {
    fn tell(&mut self, told: &StandingTexts) {
        match self.0.last_mut().map(Arc::make_mut) {
            Some(Change::Told(earlier)) => earlier.extend(told.clone()),
            _ => self.0.push(Arc::new(Change::Told(told.clone()))),
        }
    }

    /// Returns the texts of a session's system prompt, with these changes.
    pub(crate) fn applied_to(&self, header: &Header) -> StandingTexts {
        let mut texts = in_prompt(header);
        for change in &self.0 {
            match &**change {
                Change::Told(told) => texts.extend(told.clone()),
                Change::Edited(target, operations) => edit(&mut texts, *target, operations),
            }
        }
        texts
    }
}

fn in_prompt(header: &Header) -> StandingTexts {
    standing::in_prompt(&header.prefix.system, &header.workspace)
}

fn edit(texts: &mut StandingTexts, target: MemoryTarget, operations: &[Operation]) {
    let entries = |other| Some((other, memory::parse(texts.get(&standing::text_of(other))?)));
    let others = MemoryTarget::ALL.into_iter().filter(|other| *other != target).filter_map(entries);
    let (operations, _) = memory::without_repeats(operations, &Vec::from_iter(others));
    let text = texts.entry(standing::text_of(target)).or_default();
    if let Ok(applied) = memory::apply(&memory::parse(text), &[], &operations, usize::MAX) {
        *text = memory::join(&applied.entries);
    }
}

#[derive(Default)]
pub(crate) struct KnownTexts {
    changes: TextChanges,
    /// The same without the agent's edits since its goal began, which must not sway its own judge.
    for_judge: Option<TextChanges>,
    /// The edits that the latest reply asks for, each with the number of its call.
    asked: Vec<(usize, Arc<Change>)>,
    /// How many of that reply's calls have their results.
    answered: usize,
}

impl KnownTexts {
    pub(crate) fn apply(&mut self, record: &Record) {
        match record {
            Record::Told(told) => {
                self.changes.tell(told);
                self.for_judge.iter_mut().for_each(|changes| changes.tell(told));
            }
            Record::Message(Message::Assistant(reply)) => {
                let edits = reply.calls.iter().enumerate().filter_map(|(number, call)| {
                    let (target, operations) = memory_edit_of(call)?;
                    Some((number, Arc::new(Change::Edited(target, operations))))
                });
                (self.asked, self.answered) = (edits.collect(), 0);
            }
            Record::Message(Message::Tool(result)) => {
                let edit = self.asked.iter().find(|(number, _)| *number == self.answered && !result.failed);
                self.changes.0.extend(edit.map(|(_, change)| change.clone()));
                self.answered += 1;
            }
            Record::Goal(GoalRecord::Started { .. }) => self.for_judge = Some(self.changes.clone()),
            Record::Goal(GoalRecord::Cleared { .. }) => self.for_judge = None,
            _ => {}
        }
    }

    /// Returns the texts as the model knows them. From then on only their outcome is kept, so changes do not pile up.
    pub(crate) fn current(&mut self, header: &Header) -> StandingTexts {
        let texts = self.changes.applied_to(header);
        if self.changes.0.len() > 1 {
            let (original, mut changed) = (in_prompt(header), texts.clone());
            changed.retain(|text, content| original.get(text) != Some(content));
            self.changes = TextChanges(vec![Arc::new(Change::Told(changed))]);
        }
        texts
    }

    pub(crate) fn for_judge(&self) -> TextChanges {
        self.for_judge.clone().unwrap_or_default()
    }
}
