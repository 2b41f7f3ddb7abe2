//! Lowers the priority of isolated commands, so that they cannot starve the server that runs them.

use rustix::process::{Pid, setpriority_process};

const NICENESS: i32 = 10;
/// With this score, the kernel ends a command before any other process when memory runs out.
const OOM_SCORE: &str = "1000";

/// Lowers the priority of a launcher that has started no command yet. Its commands inherit that. A failure is ignored,
/// because the commands are confined all the same.
pub(super) fn lower(launcher: Pid) {
    // In a PID namespace, the shell is a child of the process that sedulo started.
    let number = launcher.as_raw_nonzero();
    let children =
        std::fs::read_to_string(format!("/proc/{number}/task/{number}/children")).unwrap_or_default();
    let children = children.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?));
    for process in children.chain([launcher]) {
        let _ = setpriority_process(Some(process), NICENESS);
        let _ = std::fs::write(format!("/proc/{}/oom_score_adj", process.as_raw_nonzero()), OOM_SCORE);
    }
}
