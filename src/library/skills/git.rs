//! Fetches a repository of skills with the user's own `git`.

use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::base::text::one_line;
use crate::learning::changes::stem;
use crate::workspace::{ScratchFolder, private_folder};

const LONGEST_CLONE: Duration = Duration::from_secs(300);

pub(super) fn is_url(source: &str) -> bool {
    source.contains("://")
        || source.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/'))
}

/// Clones a repository into a folder that is named after it. The clone is deleted when the returned folder is
/// dropped.
pub(super) fn clone(url: &str) -> io::Result<(ScratchFolder, PathBuf)> {
    let (scratch, mut log) = (private_folder()?, tempfile::tempfile()?);
    let name =
        url.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default().trim_end_matches(".git");
    let folder = scratch.path().join(stem(&name.to_lowercase()));
    let mut git = Command::new("git")
        .args(["clone", "--quiet", "--depth", "1", "--", url])
        .arg(&folder)
        .envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh")])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log.try_clone()?)
        .spawn()
        .map_err(|cause| io::Error::other(format!("git cannot be run ({cause}); install it")))?;
    let started = Instant::now();
    while git.try_wait()?.is_none() && started.elapsed() < LONGEST_CLONE {
        std::thread::sleep(Duration::from_millis(10));
    }
    git.kill()?;
    if git.wait()?.success() {
        return Ok((scratch, folder));
    }
    let mut said = Vec::new();
    log.rewind().and_then(|()| log.take(4096).read_to_end(&mut said))?;
    let said = if said.is_empty() { "it took too long".into() } else { String::from_utf8_lossy(&said) };
    Err(io::Error::other(one_line(&said, 400)))
}
