//! Describes the machine, the sandbox and the repository briefly, for the end of the system prompt.

use std::path::Path;

use crate::config::SandboxSettings;

const MAX_NAME_CHARACTERS: usize = 60;
const MAX_LIST_BYTES: usize = 240;

/// The facts that the prompt gives about a git repository. Its names are untrusted, so the prompt quotes them.
pub(crate) struct Checkout<'a> {
    /// The root of the repository, if the workspace is a folder below it.
    pub(crate) root_above: Option<&'a Path>,
    pub(crate) branch: Option<&'a str>,
    pub(crate) detached_at: Option<&'a str>,
    /// The git operation that is in progress, such as `merge`.
    pub(crate) unfinished: Option<&'a str>,
    /// The lines of `git status --short`, if they are known.
    pub(crate) changes: Option<Names<'a>>,
    /// The names of the top-level files and folders, if they are known.
    pub(crate) entries: Option<Names<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub(crate) known: &'a [String],
    /// Whether there are more names than those in `known`.
    pub(crate) is_partial: bool,
}

pub(super) fn platform(shell: &str) -> String {
    let system = match std::env::consts::OS {
        "linux" => "Linux",
        "macos" => "macOS",
        other => other,
    };
    format!("{system} {}, shell {shell}", std::env::consts::ARCH)
}

/// Tells the model what its commands may do. `settings` is `None` if they run with no sandbox.
pub(super) fn sandbox(settings: Option<&SandboxSettings>) -> String {
    let Some(settings) = settings else {
        return "Commands run with no sandbox: write only in the workspace unless asked.".to_owned();
    };
    let more = Vec::from_iter(settings.writable.iter().map(|path| path.to_string_lossy()));
    let more = if more.is_empty() { String::new() } else { format!(", {}", list(&more, false)) };
    format!(
        "Commands run in a sandbox{}. They can write only to the workspace{more}{}, so install packages in the \
         workspace.",
        if settings.has_network() { "" } else { " with no network" },
        if settings.isolate || settings.caches.is_empty() {
            " and $TMPDIR"
        } else {
            ", $TMPDIR and build caches"
        },
    )
}

pub(super) fn repository(checkout: Option<&Checkout<'_>>) -> String {
    let Some(checkout) = checkout else { return "Git: no repository".to_owned() };
    let head = match (checkout.branch, checkout.detached_at) {
        (Some(branch), _) => format!("branch {}", quoted(branch)),
        (_, Some(hash)) => format!("detached at {}", hash.get(..12).unwrap_or(hash)),
        _ => "a repository".to_owned(),
    };
    let mut text = format!("Git at the start: {head}");
    text.extend(checkout.unfinished.map(|operation| format!(", {operation} in progress")));
    text.extend(checkout.root_above.map(|root| format!(", root {}", quoted(&root.to_string_lossy()))));
    text.extend(checkout.changes.map(|Names { known, is_partial }| match known {
        [] => "\nUncommitted changes: none".to_owned(),
        _ => {
            let lines = Vec::from_iter(known.iter().map(|line| line.trim_start()));
            format!("\nUncommitted changes: {}", list(&lines, is_partial))
        }
    }));
    if let Some(Names { known, is_partial }) = checkout.entries {
        let mut names = Vec::from_iter(known.iter().filter(|name| !name.starts_with('.')));
        // Folders say most about a project's layout, so they are the last to be left out.
        names.sort_by_key(|name| !name.ends_with('/'));
        text.extend((!names.is_empty()).then(|| format!("\nTop level: {}", list(&names, is_partial))));
    }
    text
}

/// Lists as many names as fit in `MAX_LIST_BYTES`, and says how many are left out.
fn list(names: &[impl AsRef<str>], is_partial: bool) -> String {
    let mut bytes = 0;
    let fits = |name: &String| {
        bytes += name.len() + ", ".len();
        bytes <= MAX_LIST_BYTES
    };
    let shown = Vec::from_iter(names.iter().map(|name| quoted(name.as_ref())).take_while(fits));
    match (names.len() - shown.len(), is_partial) {
        (0, false) => shown.join(", "),
        (more, false) => format!("{} and {more} more", shown.join(", ")),
        (more, true) => format!("{} and over {more} more", shown.join(", ")),
    }
}

/// Puts a name in backticks, and replaces any character that could end the quotation, start a line or hide text.
fn quoted(name: &str) -> String {
    let is_safe = |c: char| c != '`' && (c == ' ' || c.is_ascii_graphic() || c.is_alphanumeric());
    let mut characters = name.chars().map(|c| if is_safe(c) { c } else { '?' });
    let start = String::from_iter(characters.by_ref().take(MAX_NAME_CHARACTERS));
    format!("`{start}{}`", if characters.next().is_some() { "…" } else { "" })
}
