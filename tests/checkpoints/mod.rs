//! Tests checkpoints: what a diff shows, what a rewind puts back, and what the store holds.

mod diffs;
mod interruptions;
mod rewinds;
#[cfg(feature = "server")]
mod served;
mod store;

use std::path::Path;

use sedulo::{FileChange, Session};

use crate::support::{Answer, World, soon};

impl World {
    /// Has the agent run one command in a turn of its own.
    async fn turn(&self, session: &Session, command: &str) {
        self.server.queue([Answer::shell(command), Answer::text("Done.")]);
        soon(session.ask("go")).await.unwrap();
    }

    /// Runs a script in the workspace as the user, and gives what it prints.
    fn sh(&self, script: &str) -> String {
        let mut command = self.program("bash");
        let who = ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"];
        command.args(["-ec", script]).envs(who.map(|key| (format!("GIT_{key}"), "ann")));
        let output = command.as_std_mut().output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn has(&self, path: &str) -> bool {
        self.workspace.join(path).symlink_metadata().is_ok()
    }

    /// Describes every file, link and folder in the workspace, apart from git's own.
    fn state(&self) -> String {
        self.sh("find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} \\; | LC_ALL=C sort | cat -v")
    }

    fn stored_bytes(&self) -> u64 {
        bytes_in(&self.home.join("checkpoints"))
    }
}

fn bytes_in(folder: &Path) -> u64 {
    let files =
        walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.flat_map(|file| file.metadata()).map(|metadata| metadata.len()).sum()
}

/// Writes each change as in `Added a.txt`.
fn listed(files: &[FileChange]) -> Vec<String> {
    files.iter().map(|file| format!("{:?} {}", file.change, file.path)).collect()
}
