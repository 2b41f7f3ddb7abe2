//! Reserves file descriptors for the load test, and measures this process's CPU time, memory and open files.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::common::exit::Failure;
use crate::common::limits::raise_descriptor_limit;

/// The file descriptors that are needed besides the sessions' connections: for storage, threads and the files that
/// tools open.
const SPARE_DESCRIPTORS: u64 = 256;

/// Raises the limit on open files, because each session holds a connection, and fails if it is still too low. The
/// model server inherits the limit.
pub fn reserve_descriptors(sessions: u32) -> Result<(), Failure> {
    let needed = u64::from(sessions) + SPARE_DESCRIPTORS;
    match raise_descriptor_limit(needed.saturating_mul(4)) {
        Some(current) if current < needed => Err(Failure::usage(format!(
            "{sessions} sessions need {needed} file descriptors, and the limit on open files is {current}; raise it \
             with `ulimit -n {needed}`, or use fewer sessions"
        ))),
        _ => Ok(()),
    }
}

/// Returns the user and system time of all this process's threads. Child processes are not included.
pub fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default()
}

pub fn resident_kib() -> Option<u64> {
    status("VmRSS:")
}

pub fn peak_kib() -> Option<u64> {
    status("VmHWM:")
}

pub fn descriptors() -> Option<usize> {
    std::fs::read_dir("/proc/self/fd").ok().map(Iterator::count)
}

/// Reads a number from `/proc/self/status`. Returns `None` on a system with no `/proc`.
fn status(field: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok())
}
