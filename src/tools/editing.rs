//! What `write_file` and `patch` share: which files they can edit, what they refuse to write, and how they save.

use super::ToolContext;
use crate::base::edit::{Numbered, Summary, find_note, find_shorthand};
use crate::base::text::Decoded;
use crate::workspace::{FileChange, FileRead};

/// Text that looks numbered is compared with this many of the files that the model has used last.
const MAX_COMPARED_FILES: usize = 16;
const MAX_COMPARED_BYTES: u64 = 1 << 20;

/// Decodes a file that is to be edited. It fails if encoding the text again would not give the same bytes.
pub(super) fn editable(file: &FileRead) -> Result<Decoded<'_>, String> {
    let decoded = Decoded::new(&file.bytes);
    let Some(line) = decoded.first_line_not_text() else { return Ok(decoded) };
    Err(format!(
        "nothing was changed: line {line} of `{}` is not UTF-8 text, or UTF-16 with a byte-order mark, so an edit \
         could not keep the file's other bytes. Use terminal to edit it in its own encoding, or delete it first to \
         replace it",
        file.path
    ))
}

/// Fails if an edit from `old` to `new` would write something that the tools add only for display, or a model's
/// shorthand for the text.
pub(super) fn refuse_decoration(
    path: &str,
    old: &str,
    new: &str,
    context: &ToolContext,
) -> Result<(), String> {
    let refusal = |line: usize, what: &str| {
        Err(format!(
            "nothing was changed: line {line} of `{path}` would hold {what}. If the file is really meant to hold \
             that, write it with terminal"
        ))
    };
    if let Some(line) = find_note(old, new) {
        return refusal(
            line,
            "a tool's note about its output, and not the file's own text. Use patch to change only a part",
        );
    }
    if let Some((line, what)) = find_shorthand(path, old, new) {
        return refusal(line, what);
    }
    if let Some(numbered) = Numbered::added(old, new) {
        let is_source = |path: &String| {
            let real = context.workspace.root().join(path);
            let file = context.workspace.read_at_most(&real, MAX_COMPARED_BYTES);
            file.is_ok_and(|file| numbered.come_from(&Decoded::new(&file.bytes).text))
        };
        if numbered.come_from_own_file()
            || context.known_files.latest(MAX_COMPARED_FILES).iter().any(is_source)
        {
            return refusal(
                numbered.first_line(),
                "the `NUMBER|` that read_file shows. Send the text without the numbers",
            );
        }
    }
    if let Some(at) =
        new.find(char::REPLACEMENT_CHARACTER).filter(|_| !old.contains(char::REPLACEMENT_CHARACTER))
        && let Some(source) = context.known_files.malformed()
    {
        let what = format!(
            "U+FFFD, which read_file showed for bytes of `{source}` that are not UTF-8. Use cp or iconv to copy them"
        );
        return refusal(new[..at].matches('\n').count() + 1, &what);
    }
    Ok(())
}

/// Makes all the changes or none, and notes that the model knows what it has written.
pub(super) fn save(changes: &[FileChange], context: &ToolContext) -> Result<(), String> {
    let workspace = &context.workspace;
    workspace.change_files(changes)?;
    if !workspace.holds_writes() {
        changes.iter().for_each(|change| context.known_files.note_change(workspace, change));
    }
    Ok(())
}

/// Ends a result's first sentence, and shows the changed lines of the edited `text`.
pub(super) fn changed_lines(text: &str, summary: &Summary) -> String {
    let note = if summary.was_loose { ", allowing for differences in whitespace" } else { "" };
    match summary.excerpt(text) {
        lines if lines.is_empty() => format!("{note}. It is now empty."),
        lines => format!("{note}. It now reads:\n{lines}"),
    }
}
