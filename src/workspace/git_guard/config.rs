//! Takes the settings that run programs out of a repository's `config`, and keeps the command's other changes.
//!
//! Git itself reads and edits a private copy of the file, so that no other parser can understand it differently.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use super::watched::Content;
use crate::base::programs::system_program;

/// Every key in these sections names a program or a file of further settings, or lets git start a helper.
#[rustfmt::skip]
const RUNNING_SECTIONS: &[&str] = &[
    "filter", "hook", "imap", "include", "includeif", "instaweb", "interactive", "pager", "protocol", "sendemail", "url",
];
/// In any section, a key whose last part ends in one of these names a program or a folder of programs.
#[rustfmt::skip]
const RUNNING_ENDINGS: &[&str] = &[
    "askpass", "browser", "cmd", "command", "driver", "editor", "external", "fsmonitor", "helper", "hook", "hookspath",
    ".path", "pager", "program", "proxy", "receivepack", "templatedir", "textconv", "tool", "uploadpack", ".vcs", "viewer",
];
const MAX_REMOVED_KEYS: usize = 50;

/// Returns `new` with each such key as it is in `old`, and the names of those keys. `path` is where the file lies.
pub(super) fn clean(
    new: &[u8],
    old: Option<&Content>,
    path: &Path,
    workspace: &Path,
) -> io::Result<(Vec<u8>, Vec<String>)> {
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join("config");
    let list = |bytes: &[u8]| {
        std::fs::write(&copy, bytes)?;
        let listed =
            String::from_utf8(git_config(&copy, &["--list", "--null"])?).map_err(io::Error::other)?;
        let entry = |entry: &str| {
            entry
                .split_once('\n')
                .map_or((entry.into(), "true".into()), |(key, value)| (key.into(), value.into()))
        };
        Ok::<Vec<(String, String)>, io::Error>(listed.split_terminator('\0').map(entry).collect())
    };
    let (before, now) = (list(bytes_of(old))?, list(new)?);
    let values = |entries: &[(String, String)], key: &str| {
        Vec::from_iter(entries.iter().filter(|(own, _)| own == key).map(|(_, value)| value.clone()))
    };
    let leaves_workspace = |value: &str| {
        !path.with_file_name(value).canonicalize().is_ok_and(|checkout| checkout.starts_with(workspace))
    };
    let added = now.iter().filter(|(key, value)| {
        runs_a_program(key, value) || (key == "core.worktree" && leaves_workspace(value))
    });
    // Removing this key would switch the user's own hooks off.
    let keys = BTreeSet::from_iter(added.map(|(key, _)| key.as_str()).chain(["core.hookspath"]));
    let keys = Vec::from_iter(keys.into_iter().filter(|key| values(&before, key) != values(&now, key)));
    if keys.len() > MAX_REMOVED_KEYS {
        return Err(io::Error::other("too many keys have changed"));
    }
    for key in &keys {
        if !values(&now, key).is_empty() {
            git_config(&copy, &["--unset-all", "--", key])?;
        }
        values(&before, key)
            .iter()
            .try_for_each(|value| git_config(&copy, &["--add", "--", key, value]).map(drop))?;
    }
    Ok((std::fs::read(&copy)?, keys.into_iter().map(str::to_owned).collect()))
}

fn runs_a_program(key: &str, value: &str) -> bool {
    let section = key.split('.').next().unwrap_or_default();
    let is_word = |text: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || "+-.".contains(it));
    // An address such as `ext::sh` makes git run a helper.
    let names_a_helper = value.split_once("::").is_some_and(|(helper, _)| is_word(helper));
    RUNNING_SECTIONS.contains(&section)
        || RUNNING_ENDINGS.iter().any(|ending| key.ends_with(ending))
        || (section == "alias" && !is_word(value))
        || value.starts_with('!')
        || names_a_helper
}

fn git_config(file: &Path, arguments: &[&str]) -> io::Result<Vec<u8>> {
    let mut git = Command::new(system_program("git")?);
    git.env_clear().current_dir("/").stdin(Stdio::null()).args(["config", "--no-includes", "--file"]);
    let output = git.arg(file).args(arguments).output()?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(io::Error::other("git cannot read the file"))
    }
}

/// Returns the steps of a rebase without the commands that `old` does not have.
pub(super) fn without_new_commands(new: &[u8], old: Option<&Content>) -> Vec<u8> {
    let lines = |bytes| <[u8]>::split_inclusive(bytes, |byte| *byte == b'\n');
    let is_command = |line: &[u8]| {
        let first_word = line.trim_ascii_start().split(u8::is_ascii_whitespace).next();
        matches!(first_word, Some(b"exec" | b"x"))
    };
    let kept =
        lines(new).filter(|line| !is_command(line) || lines(bytes_of(old)).any(|known| known == *line));
    kept.flatten().copied().collect()
}

fn bytes_of(content: Option<&Content>) -> &[u8] {
    match content {
        Some(Content::File { bytes, .. }) => bytes,
        _ => &[],
    }
}
