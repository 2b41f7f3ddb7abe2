//! Finds a file that was meant to have a certain name, and that an editor or a typing slip has named otherwise.

use std::path::Path;

/// Notepad and TextEdit add these endings, and their file dialogs then hide them.
const ADDED_ENDINGS: [&str; 3] = ["", ".txt", ".rtf"];
const MAX_ENTRIES: usize = 2000;

/// Says how to rename a file in `folder` that has one of these names in another letter case, or with an ending added.
/// Call it when the folder has none of the names. This blocks.
pub(crate) fn misnamed(folder: &Path, names: &[&str]) -> Option<String> {
    folder.read_dir().ok()?.flatten().take(MAX_ENTRIES).find_map(|entry| {
        let found = entry.file_name().into_string().ok()?;
        let is_meant = |name: &&&str| {
            found.split_at_checked(name.len()).is_some_and(|(start, ending)| {
                start.eq_ignore_ascii_case(name)
                    && ADDED_ENDINGS.iter().any(|it| ending.eq_ignore_ascii_case(it))
            })
        };
        let name = names.iter().find(is_meant).filter(|name| found != **name)?;
        Some(format!("{} is not read, because of its name; rename it to {name}", entry.path().display()))
    })
}
