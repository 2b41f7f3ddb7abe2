//! What this process may use, and what it has used.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::common::exit::Failure;
use crate::common::limits::raise_descriptor_limit;

/// The storage, the threads and the files that tools have open.
const SPARE_DESCRIPTORS: u64 = 256;

/// Each session holds a connection. The model server inherits the limit.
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

/// User and system time, of all threads and of no child.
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

/// `None` on a system with no `/proc`.
fn status(field: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok())
}
