//! Keeps a review to what it was called for and has read. Outside its focus it may add, but never change or remove.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::skills::{Catalog, SkillEdit};
use crate::base::error::{Error, Result};
use crate::journal::Focus;
use crate::learning::Operation;
use crate::learning::reviews::Outcomes;

#[derive(Debug)]
pub(crate) struct ReviewReach {
    focus: Focus,
    /// Whether the work under review was rejected or rewound, so that no method may be learned from it.
    is_discredited: bool,
    /// The skills that the session has read or written, by the names that it gave.
    known_to_session: BTreeSet<String>,
    viewed: Mutex<BTreeSet<String>>,
    created: Mutex<BTreeSet<String>>,
}

impl ReviewReach {
    pub(crate) fn new(focus: Focus, outcomes: &Outcomes) -> Self {
        Self {
            focus,
            is_discredited: outcomes.ends_discredited(),
            known_to_session: outcomes.known_skills.clone(),
            viewed: Mutex::default(),
            created: Mutex::default(),
        }
    }

    pub(super) fn note_viewed(&self, name: &str) {
        self.viewed.lock().insert(name.to_owned());
    }

    pub(super) fn note_created(&self, name: &str) {
        self.created.lock().insert(name.to_owned());
    }

    pub(super) fn allow_in_memory(&self, operations: &[Operation]) -> Result<()> {
        if self.focus.on_memory() || operations.iter().all(|operation| matches!(operation, Operation::Add(_)))
        {
            return Ok(());
        }
        refuse("this is a review of skills, which may not replace or remove a memory entry".to_owned())
    }

    pub(super) fn allow_in_skills(&self, catalog: &Catalog, name: &str, edit: &SkillEdit) -> Result<()> {
        let resolve = |name: &str| catalog.get(name).map(|entry| &entry.skill.name);
        let is_used =
            resolve(name).is_some() && self.known_to_session.iter().any(|it| resolve(it) == resolve(name));
        if self.is_discredited && (!is_used || matches!(edit, SkillEdit::Create { .. })) {
            return refuse(
                "the audit rejected this work or the user rewound it, so it teaches no method. Only a skill that it \
                 loaded may be corrected"
                    .to_owned(),
            );
        }
        // The edit itself says what is wrong with a name that is taken, or that names no skill.
        let Some(name) = resolve(name).filter(|_| !matches!(edit, SkillEdit::Create { .. })) else {
            return Ok(());
        };
        if self.created.lock().contains(name) {
            Ok(())
        } else if !self.focus.on_skills() {
            refuse(format!("this is a review of memory, which may not change the skill `{name}`"))
        } else if !is_used && !self.viewed.lock().contains(name) {
            refuse(format!(
                "you have not read the skill `{name}`; read it with skill_view, and then call again"
            ))
        } else {
            Ok(())
        }
    }
}

fn refuse(cause: String) -> Result<()> {
    Err(Error::InvalidInput(format!("nothing was changed: {cause}")))
}
