//! Undoes a change by applying its inverse to the files as they are now.

use super::files::require_folders;
use crate::base::error::{Error, Result};
use crate::learning::changes::{ChangeId, Edit, Holds, SKILL_FILE, holds, is_outside, parent, undo};
use crate::library::{Library, Writer};
use crate::storage::folder::{Draft, wait};

impl Library {
    /// Reverts the steps of change `id` that are not undone yet. If one cannot be reverted, none is.
    pub(crate) fn undo(&self, writer: &Writer, id: ChangeId) -> Result<ChangeId> {
        let already = || {
            Error::Conflict(format!(
                "change {id} is already undone; to bring it back, undo the change that undid it"
            ))
        };
        let plan = |draft: &mut Draft| {
            let (_, mut steps) = wait(self.storage.change(&self.profile, id))?;
            steps.retain(|step| !step.undone);
            if steps.is_empty() {
                return Err(already());
            }
            for step in steps.iter().rev() {
                revert(draft, &step.edits).map_err(|error| match error {
                    Error::Conflict(cause) => Error::Conflict(format!(
                        "change {id} cannot be undone, and nothing was changed: {cause}. {}",
                        self.way_past_conflict(step)
                    )),
                    other => other,
                })?;
            }
            let summaries = Vec::from_iter(steps.iter().map(|step| step.summary.as_str())).join(" · ");
            draft.summary = undo::summary(id, &summaries);
            draft.undoes = steps.iter().map(|step| step.id).collect();
            Ok(())
        };
        self.change(&Writer { may_leave_home: true, ..writer.clone() }, plan)?.1.ok_or_else(already)
    }
}

/// Drafts the inverse of `edits`. It fails with a conflict if a later change is in the way.
pub(in crate::library) fn revert(draft: &mut Draft, edits: &[Edit]) -> Result<()> {
    let conflict = |path: &str, cause: &str| Error::Conflict(format!("in {path}, {cause}"));
    require_folders(draft, edits)?;
    for edit in edits {
        let current = draft.get(&edit.path)?;
        let content = match edit.is_of_folder() {
            true if edit.before.is_none() || current.is_some() => continue,
            true => edit.before.clone(),
            false => undo::revert(edit, current.as_ref()).map_err(|cause| conflict(&edit.path, &cause))?,
        };
        let folder = parent(&edit.path).filter(|folder| holds(folder) == Holds::Skill);
        if let Some(folder) = folder
            && draft.get(folder)?.is_none()
        {
            return Err(conflict(&edit.path, "its folder has been moved or removed since"));
        }
        draft.put(&edit.path, content)?;
    }
    let made = |edit: &&Edit| edit.before.is_none();
    let is_skill = |edit: &&Edit| edit.path.ends_with(&format!("/{SKILL_FILE}")) && !is_outside(&edit.path);
    for edit in edits.iter().filter(made).filter(is_skill) {
        let left = draft.tree(parent(&edit.path).unwrap_or_default())?;
        if let Some((path, _)) = left.iter().find(|(_, content)| !content.is_folder()) {
            return Err(conflict(&edit.path, &format!("the skill has since gained {path}")));
        }
    }
    for edit in edits.iter().rev().filter(made).filter(|edit| edit.is_of_folder()) {
        if is_outside(&edit.path) {
            if draft.children(&edit.path)?.is_empty()
                && draft.get(&edit.path)?.is_some_and(|it| it.is_folder())
            {
                draft.put(&edit.path, None)?;
            }
        } else if draft.is_hollow(&edit.path)? {
            draft.tree(&edit.path)?.iter().try_for_each(|(path, _)| draft.put(path, None))?;
        }
    }
    Ok(())
}
