//! Tries Seatbelt out before any command is trusted to it. Apple has deprecated `sandbox-exec` and does not document its
//! language, and it refuses to start inside another sandbox.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::profile::{self, Reach};
use crate::base::text::one_line;
use crate::workspace::sandbox::policy::Access;

/// Only the files that this leaves in the open folder are believed, and never its exit code.
const SCRIPT: &str = "cat ../closed/secret > read; echo > ../written; cat ../readable > ran";
const SECRET: &str = "secret";
const MAX_TIME: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_COMPLAINT_BYTES: usize = 300;

/// Returns why `program` cannot serve as a sandbox, or `None` if it has refused a read and a write and allowed the rest.
pub(super) fn fault_of(program: &Path) -> Option<String> {
    try_out(program).unwrap_or_else(|cause| Some(format!("{} cannot be tried ({cause})", program.display())))
}

fn try_out(program: &Path) -> io::Result<Option<String>> {
    let folder = tempfile::tempdir()?;
    let top = folder.path().canonicalize()?;
    let (open, closed) = (top.join("open"), top.join("closed"));
    // With a git folder and the network, the profile has every kind of rule that Seatbelt must understand.
    [&open.join(".git/hooks"), &closed].into_iter().try_for_each(fs::create_dir_all)?;
    [closed.join("secret"), top.join("readable")].iter().try_for_each(|path| fs::write(path, SECRET))?;
    let access = Access {
        readable: vec!["/".into()],
        writable: vec![open.clone()],
        closed: vec![closed],
        git_folder: Some(open.join(".git")),
        ..Access::default()
    };

    let mut command = Command::new(program);
    command
        .args(profile::arguments(&access, &[], Reach { has_network: true, is_isolated: false }))
        .args(["/bin/sh", "-c", SCRIPT]);
    command
        .current_dir(&open)
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .stdin(Stdio::null())
        .stdout(Stdio::null());
    let (mut child, began) = (command.stderr(File::create(open.join("errors"))?).spawn()?, Instant::now());
    while child.try_wait()?.is_none() {
        if began.elapsed() > MAX_TIME {
            child.kill()?;
        }
        std::thread::sleep(POLL_INTERVAL);
    }

    let text_of = |name: &str| fs::read_to_string(open.join(name)).unwrap_or_default();
    Ok(if text_of("read") == SECRET {
        Some("Seatbelt let a test command read a closed file".to_owned())
    } else if top.join("written").exists() {
        Some("Seatbelt let a test command write outside its folder".to_owned())
    } else if text_of("ran") != SECRET {
        Some(format!(
            "Seatbelt did not run a test command ({})",
            one_line(&text_of("errors"), MAX_COMPLAINT_BYTES)
        ))
    } else {
        None
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::{Command, Path, fault_of, fs};

    /// Tries out a program that runs `before`, then the command with no sandbox at all, and then `after`.
    fn fault_with(before: &str, after: &str) -> Option<String> {
        let folder = tempfile::tempdir().unwrap();
        let (draft, program) = (folder.path().join("draft"), folder.path().join("program"));
        let script =
            format!("#!/bin/sh\nwhile [ \"$1\" != -- ]; do shift; done; shift\n{before}\n\"$@\"\n{after}\n");
        fs::write(&draft, script).unwrap();
        fs::set_permissions(&draft, PermissionsExt::from_mode(0o755)).unwrap();
        // A file that this process has written may still be open in another test's child, and then cannot be run.
        assert!(Command::new("cp").args([&draft, &program]).status().unwrap().success());
        fault_of(&program)
    }

    #[test]
    fn only_a_program_that_refuses_both_and_runs_the_rest_is_trusted() {
        let (stops_read, stops_write) = ("rm ../closed/secret", "rm ../written");
        assert!(fault_with("", "").unwrap().contains("read a closed file"));
        assert!(fault_with("", stops_write).unwrap().contains("read a closed file"));
        assert!(fault_with(stops_read, "").unwrap().contains("write outside"));
        assert!(fault_with("echo unbound variable >&2; exit 0", "").unwrap().contains("(unbound variable)"));
        assert!(fault_of(Path::new("/no/such/program")).unwrap().contains("cannot be tried"));
        assert_eq!(fault_with(stops_read, stops_write), None);
    }

    #[cfg(target_os = "macos")]
    #[test]
    fn seatbelt_is_trusted() {
        assert_eq!(super::super::missing_support(), None);
    }
}
