//! Tells from a command's output whether the sandbox may have refused it something, and says which setting opens that.

use std::path::{Path, PathBuf};

use super::{Policy, credentials};

#[rustfmt::skip]
const REFUSED: &[&str] = &[
    "Permission denied", "permission denied", "EACCES", "Read-only file system", "read-only file system", "EROFS",
    "Operation not permitted", "EPERM",
];
#[rustfmt::skip]
const NO_CONNECTION: &[&str] = &[
    "Network is unreachable", "network is unreachable", "ENETUNREACH", "Connection refused", "ECONNREFUSED",
    "ould not resolve", "ouldn't resolve", "ouldn't connect", "name resolution", "EAI_AGAIN", "socket: Permission",
];
#[rustfmt::skip]
const NO_LOGIN: &[&str] = &[
    "could not read Username", "(publickey", "Host key verification failed", "failed to sign the data",
];

/// Returns a sentence for the agent and the user, or `None` if nothing points to the sandbox. The setting comes early,
/// because the terminal shows only the start of a result.
pub(in crate::workspace) fn explain_refusal(
    policy: &Policy,
    script: &str,
    output: &str,
    succeeded: bool,
) -> Option<String> {
    let (settings, says) =
        (policy.sandbox(), |signs: &[&str]| signs.iter().any(|sign| output.contains(sign)));
    let is_refused = says(REFUSED);
    let is_missing = output.contains("No such file") || output.contains("Not a directory");
    let is_named = |path: &Path| {
        let in_user_folder = settings.user_folder.as_ref().and_then(|folder| path.strip_prefix(folder).ok());
        let short = in_user_folder.map(|rest| format!("/{}", rest.display()));
        let name = short.unwrap_or_else(|| path.display().to_string());
        let is_whole = |(at, _): (usize, &str), text: &str| {
            !text[at + name.len()..].starts_with(|next: char| next.is_alphanumeric() || "-_".contains(next))
        };
        [script, output].iter().any(|text| text.match_indices(&name).any(|found| is_whole(found, text)))
    };
    let closed_store =
        || credentials::all(settings, &policy.secrets).into_iter().find(|it| is_named(it) && it.exists());
    let is_skill = || policy.skills.iter().any(|folder: &PathBuf| is_named(folder));

    let what = if (is_refused || is_missing) && is_named(&policy.home) && !is_skill() {
        "closes sedulo's home; no setting opens it".to_owned()
    } else if let Some(store) = is_refused.then(closed_store).flatten() {
        format!("needs `sandbox.readable` to open {}", store.display())
    } else if output.contains("sandbox_apply") {
        "lets no program start a sandbox of its own; switch that one off, as with `swift build --disable-sandbox`".to_owned()
    } else if output.contains("/bin/ps: Operation not permitted") || output.contains("sysmond") {
        "cannot list processes on macOS; the tool `process` lists the session's own".to_owned()
    } else if says(NO_LOGIN) {
        "closes git's, ssh's and gpg's credentials; `sandbox.readable` opens them".to_owned()
    } else if !settings.has_network() && says(NO_CONNECTION) {
        "has no network beyond the session's own servers; `sandbox.network` opens it".to_owned()
    } else if let Some(name) = withheld_variable(policy, script, if succeeded { "" } else { output }) {
        format!("withholds {name}; `sandbox.pass_env` passes it on")
    } else if output.contains("kill") && (is_refused || output.contains("No such process")) {
        "reaches only the session's own processes; no setting opens others".to_owned()
    } else if (is_refused && output.contains(".git/hooks"))
        || (output.contains(".git") && output.contains("resource busy"))
    {
        "keeps git's hooks as they are; only the user can change them".to_owned()
    } else if (is_refused || says(NO_CONNECTION))
        && [script, output].iter().any(|text| text.contains(".sock"))
    {
        "reaches only the session's own sockets; `sandbox.readable` opens another".to_owned()
    } else if is_refused && settings.isolate {
        "reaches only the workspace, $TMPDIR, skills and the system's programs; `sandbox.readable` and \
         `sandbox.writable` open more"
            .to_owned()
    } else if is_refused && output.contains("unable to unlink old") {
        "let git change no file outside the workspace, so those files may no longer match HEAD: undo that command, or \
         tell the user. `--add-dir` opens the whole repository"
            .to_owned()
    } else if is_refused {
        "writes only to the workspace, $TMPDIR and build caches; `sandbox.writable` or `--add-dir` opens more"
            .to_owned()
    } else {
        return None;
    };
    Some(format!("it ran in a sandbox, which {what}"))
}

/// A secret variable that the command uses or complains of, and did not get.
fn withheld_variable(policy: &Policy, script: &str, complaint: &str) -> Option<String> {
    if !script.contains('$') && complaint.is_empty() {
        return None;
    }
    std::env::vars_os().find_map(|(name, value)| {
        let text = name.to_str()?;
        let is_wanted = (script.contains(text) || complaint.contains(text))
            && !policy.passed_variables().iter().any(|passed| passed == text);
        (is_wanted && policy.secrets.held_by(&name, &value)).then(|| text.to_owned())
    })
}
