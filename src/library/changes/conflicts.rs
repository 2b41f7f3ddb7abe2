//! Finds the later changes that keep a step from being undone.

use crate::base::error::Result;
use crate::learning::changes::{ChangeId, Edit, Holds, SKILL_FILE, holds, is_within, undo};
use crate::library::Library;
use crate::storage::Step;
use crate::storage::folder::wait;

/// How many of the profile's latest changes are searched.
const MAX_CHANGES: usize = 1000;
const MAX_NAMED: usize = 5;

impl Library {
    /// Tells the user what to do about a step that cannot be undone.
    pub(super) fn way_past_conflict(&self, step: &Step) -> String {
        let later = self.changes_in_the_way(step).unwrap_or_default();
        match Vec::from_iter(later.iter().map(ChangeId::to_string)).as_slice() {
            [] => "No recent change of this profile did that. If another profile's did, undo that first; otherwise edit \
                   the file by hand"
                .to_owned(),
            [one] => format!("Undo change {one} first, or edit the file"),
            several => format!("First undo changes {}, in that order, or edit the file", several.join(", ")),
        }
    }

    /// Returns the changes newest first. A later step of the step's own change is named by its own id.
    fn changes_in_the_way(&self, step: &Step) -> Result<Vec<ChangeId>> {
        let mut found = Vec::new();
        let is_near = |path: &String| step.edits.iter().any(|edit| is_within(path, territory(edit)));
        let changes = wait(self.storage.changes(&self.profile, None, MAX_CHANGES))?;
        for change in
            changes.iter().filter(|it| it.id.change >= step.id.change && it.paths.iter().any(is_near))
        {
            for later in wait(self.storage.change(&self.profile, change.id))?.1.iter().rev() {
                let is_own = change.id.change == step.id.change;
                let id = if is_own { later.id } else { change.id };
                if !later.undone
                    && (!is_own || later.id.step > step.id.step)
                    && !found.contains(&id)
                    && step.edits.iter().any(|edit| later.edits.iter().any(|later| blocks(later, edit)))
                {
                    found.push(id);
                }
            }
            if found.len() >= MAX_NAMED {
                break;
            }
        }
        Ok(found)
    }
}

/// The path of an edit, or the skill's folder if the edit made that skill. A skill that has gained a file stays.
fn territory(edit: &Edit) -> &str {
    let folder = edit.path.strip_suffix(SKILL_FILE).and_then(|path| path.strip_suffix('/'));
    folder.filter(|_| edit.before.is_none() && holds(&edit.path) == Holds::Skill).unwrap_or(&edit.path)
}

/// Whether `edit` could be undone before the `later` one, and cannot after it.
fn blocks(later: &Edit, edit: &Edit) -> bool {
    if later.is_of_folder() || edit.is_of_folder() {
        false
    } else if later.path == edit.path {
        undo::revert(edit, later.before.as_ref()).is_ok() && undo::revert(edit, later.after.as_ref()).is_err()
    } else {
        later.before.is_none() && is_within(&later.path, territory(edit))
    }
}
