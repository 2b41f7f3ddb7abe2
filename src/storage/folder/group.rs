//! Commits several changes of one profile with the syncs of one. Each is planned on top of those before it, and the files
//! go straight from their first contents to their last.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{ChangeContext, Draft, Folder};
use crate::base::error::Result;
use crate::learning::changes::{Change, ChangeId, Content, Edit, Layout};

impl Folder {
    /// Commits what `plan` drafts for the first few of `contexts`, and returns their outcomes. The caller must pass the
    /// others again, or give the first to [`Folder::change`] if there are no outcomes.
    ///
    /// A plan sees the earlier changes of its group only through its draft. So the group ends with any change that does
    /// more than rewrite existing files, and whatever else a plan reads lists the right files.
    pub(crate) fn change_together<T>(
        &self,
        contexts: &[ChangeContext<'_>],
        mut plan: impl FnMut(usize, &mut Draft) -> Result<T>,
    ) -> Vec<Result<(T, Option<ChangeId>)>> {
        if self.shared.storage.cluster().is_some() {
            return Vec::new();
        }
        let access = match self.lock_for_writing() {
            Ok(access) => access,
            Err(error) => return contexts.iter().map(|_| Err(error.clone())).collect(),
        };
        let (mut planned, mut changes) = (Vec::new(), Vec::new());
        let mut pending = Arc::<BTreeMap<String, Option<Content>>>::default();
        for (number, context) in contexts.iter().enumerate() {
            let mut draft = Draft::after(self.shared.root.clone(), pending.clone());
            let value = plan(number, &mut draft);
            let change = draft.into_change(context);
            if value.is_err() || (change.edits.is_empty() && change.undoes.is_empty()) {
                planned.push(value.map(|value| (value, false)));
                continue;
            }
            let is_plain = |edit: &Edit| {
                Layout::of(context.profile).may_write(change.source.actor, context.approved, &edit.path)
                    && self.covers(&access, &edit.path)
            };
            if context.cancel.is_cancelled() || !change.edits.iter().all(is_plain) {
                break;
            }
            let is_file = |side: &Option<Content>| side.as_ref().is_some_and(Content::is_file);
            let only_rewrites = change.edits.iter().all(|edit| is_file(&edit.before) && is_file(&edit.after));
            Arc::make_mut(&mut pending)
                .extend(change.edits.iter().map(|it| (it.path.clone(), it.after.clone())));
            planned.push(value.map(|value| (value, true)));
            changes.push(Arc::new(change));
            if !only_rewrites {
                break;
            }
        }
        let committed =
            if changes.is_empty() { Ok(Some(Vec::new())) } else { self.commit(&access, &changes) };
        match committed {
            Ok(Some(ids)) => {
                let mut ids = ids.into_iter();
                let mut with_id = |(value, has_change)| (value, if has_change { ids.next() } else { None });
                planned.into_iter().map(|outcome| outcome.map(&mut with_id)).collect()
            }
            Ok(None) => Vec::new(),
            Err(error) => planned.iter().map(|_| Err(error.clone())).collect(),
        }
    }
}

pub(super) fn edits_of(changes: &[Arc<Change>]) -> impl Iterator<Item = &Edit> {
    changes.iter().flat_map(|change| &change.edits)
}

/// Joins the edits of each path into one, sorted by path. They may come in any order, since each but the first starts from
/// what another has left.
pub(super) fn net_edits<'a>(edits: impl IntoIterator<Item = &'a Edit>) -> Vec<Edit> {
    let mut by_path = BTreeMap::<&str, Vec<&Edit>>::new();
    edits.into_iter().for_each(|edit| by_path.entry(&edit.path).or_default().push(edit));
    let join = |chain: Vec<&Edit>| {
        let (mut results, mut origin) = (Vec::from_iter(chain.iter().map(|edit| &edit.after)), None);
        for edit in &chain {
            match results.iter().position(|result| **result == edit.before) {
                Some(earlier) => _ = results.swap_remove(earlier),
                None => origin = Some(edit),
            }
        }
        // If the edits cancel out, there is no origin.
        Some(Edit { after: results.pop()?.clone(), ..Edit::clone(origin?) })
    };
    by_path.into_values().filter_map(join).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(path: &str, before: &str, after: &str) -> Edit {
        let side = |text: &str| (!text.is_empty()).then(|| Content::file(text.as_bytes(), 0o600));
        Edit { path: path.to_owned(), before: side(before), after: side(after) }
    }

    #[test]
    fn a_rollback_finds_the_ends_of_each_chain_whatever_the_order_of_its_edits() {
        let mut edits = vec![
            edit("chain", "a", "b"),
            edit("chain", "b", "a"),
            edit("chain", "a", "c"),
            edit("chain", "c", ""),
            edit("undone", "x", "y"),
            edit("undone", "y", "x"),
            edit("added", "", "z"),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            random.shuffle(&mut edits);
            let ends = Vec::from_iter(net_edits(&edits).into_iter().map(|it| (it.path, it.before, it.after)));
            let expected = [edit("added", "", "z"), edit("chain", "a", "")];
            assert!(ends == expected.map(|it| (it.path, it.before, it.after)));
        }
    }
}
