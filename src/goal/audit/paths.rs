//! Takes apart the paths of a workspace.

/// Folders of these names hold other people's code, or what a build made.
const INSTALLED: [&str; 10] = [
    ".git",
    ".nox",
    ".tox",
    ".venv",
    "__pycache__",
    "node_modules",
    "site-packages",
    "target",
    "vendor",
    "venv",
];
const TEST_FOLDERS: [&str; 8] =
    ["test", "tests", "__tests__", "spec", "specs", "testdata", "__snapshots__", "__mocks__"];

pub(super) fn name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The folder that holds a path. The workspace itself is the empty text.
pub(super) fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(super) fn extension(path: &str) -> &str {
    name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

pub(super) fn within(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// Follows a relative path from a folder. Gives nothing if it leads out of the workspace.
pub(super) fn follow(folder: &str, relative: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// Whether `path` is `start` or lies under it.
pub(super) fn starts_with(path: &str, start: &str) -> bool {
    start.is_empty() || path.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether the last whole parts of `path` are `end`.
pub(super) fn ends_with(path: &str, end: &str) -> bool {
    path.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
}

/// Whether two paths can name one file. A runner prints absolute paths, or paths from a folder of its own.
pub(super) fn may_be_same(one: &str, other: &str) -> bool {
    ends_with(one, other) || ends_with(other, one)
}

pub(super) fn is_installed(path: &str) -> bool {
    folder(path).split('/').any(|part| INSTALLED.contains(&part))
}

pub(super) fn is_in_test_folder(path: &str) -> bool {
    folder(path).split('/').any(|part| TEST_FOLDERS.contains(&part))
}
