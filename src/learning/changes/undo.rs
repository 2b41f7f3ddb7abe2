//! Reverts one edit in a file that may have changed again since the edit was made.

use super::change::{ChangeId, Content, Edit};
use super::layout::{Holds, holds};
use crate::base::text::{self, one_line};
use crate::learning::memory;

const UNDID: &str = "Undid change ";
const BROUGHT_BACK: &str = "Brought back change ";

/// Describes the undoing of change `id`, whose own summary is `undone`. The undoing of an undo names the change that
/// began the chain.
pub(crate) fn summary(id: ChangeId, undone: &str) -> String {
    if let Some(first) = undone.strip_prefix(UNDID) {
        format!("{BROUGHT_BACK}{first}")
    } else if let Some(first) = undone.strip_prefix(BROUGHT_BACK) {
        format!("{UNDID}{first}")
    } else if let Some((first, what)) = undone.strip_prefix("Undid ").and_then(|rest| rest.split_once(": ")) {
        // Format 1 stored an undo as `Undid 8: …`.
        format!("{BROUGHT_BACK}{first} ({what})")
    } else {
        format!("{UNDID}{id} ({})", one_line(undone, 200))
    }
}

/// Returns what the path should hold after `edit` is reverted, given that it now holds `current`. The error says what
/// prevents that.
pub(crate) fn revert(edit: &Edit, current: Option<&Content>) -> Result<Option<Content>, String> {
    if current == edit.after.as_ref() || current == edit.before.as_ref() {
        return Ok(edit.before.clone());
    }
    let text_of = |side: Option<&Content>| text::decode(side.map_or(&[], |content| &content.bytes));
    let with = |bytes: Vec<u8>| {
        let mode = current.or(edit.before.as_ref()).map_or(0o600, Content::permissions);
        Some(Content::file(bytes, mode))
    };
    match (holds(&edit.path), &edit.before, &edit.after, current) {
        (Holds::Memory, before, after, _) => {
            let entries = |side| text_of(side).map(|text| memory::parse(&text));
            let kept =
                revert_entries(&entries(before.as_ref())?, &entries(after.as_ref())?, entries(current)?)?;
            Ok(with(memory::join(&kept).into_bytes()))
        }
        (Holds::Notes, before, after, _) => Ok(with(
            revert_note(&text_of(before.as_ref())?, &text_of(after.as_ref())?, text_of(current)?)
                .into_bytes(),
        )),
        (_, Some(before), Some(after), Some(now))
            if [before, after, now].iter().all(|side| side.is_file()) =>
        {
            let merged = diffy::merge_bytes(&after.bytes, &now.bytes, &before.bytes);
            let merged = merged.map_err(|_| "the same or neighbouring lines have been edited since")?;
            let mode = if now.mode == after.mode { before.mode } else { now.mode };
            Ok(Some(Content::file(merged, mode)))
        }
        (_, None, Some(after), Some(now)) if after.bytes == now.bytes => Ok(None),
        (.., None) => Err("it has been removed since".to_owned()),
        (_, _, None, _) => Err("another file has taken its place".to_owned()),
        _ => Err("it has been edited since".to_owned()),
    }
}

/// Reverts an edit to memory entry by entry, so that entries which were added later are kept.
fn revert_entries(before: &[String], after: &[String], mut now: Vec<String>) -> Result<Vec<String>, String> {
    for added in after.iter().filter(|entry| !before.contains(entry)) {
        let index = now.iter().position(|entry| entry == added).ok_or_else(|| {
            format!("its entry “{}” has been changed or removed since", one_line(added, 60))
        })?;
        now.remove(index);
    }
    for (index, removed) in before.iter().enumerate() {
        if !after.contains(removed) && !now.contains(removed) {
            let neighbour =
                before[..index].iter().rev().find_map(|entry| now.iter().position(|e| e == entry));
            now.insert(neighbour.map_or(0, |position| position + 1), removed.clone());
        }
    }
    Ok(now)
}

/// Reverts an edit to notes paragraph by paragraph. This cannot conflict, so notes never block an undo.
fn revert_note(before: &str, after: &str, now: String) -> String {
    let [before, after, now] = [before, after, &now].map(|text| Vec::from_iter(text.split_inclusive("\n\n")));
    let kept = now.iter().filter(|note| before.contains(note) || !after.contains(note));
    let restored = before.iter().filter(|note| !after.contains(note) && !now.contains(note));
    kept.chain(restored).copied().collect()
}
