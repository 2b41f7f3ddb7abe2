//! Reserves file descriptors for the load test.

use crate::common::exit::Failure;
use crate::common::limits::raise_descriptor_limit;

/// The file descriptors that are needed besides the sessions' connections: for storage, threads and the files that
/// tools open.
const SPARE_DESCRIPTORS: u64 = 256;

/// The file descriptors of a session that runs commands: its connection, and its sandbox's pipes and processes.
const DESCRIPTORS_WITH_COMMANDS: u64 = 8;
/// The most sessions that the tester keeps under way when they arrive at a rate.
const MAX_AT_ONCE: u64 = 50_000;

/// Raises the limit on open files, and fails if it is still too low for this many sessions at once. Returns how many
/// sessions there is room for. The model server inherits the limit.
pub fn reserve_descriptors(sessions: Option<u32>, runs_commands: bool) -> Result<usize, Failure> {
    let each = if runs_commands { DESCRIPTORS_WITH_COMMANDS } else { 1 };
    let needed = |sessions: u64| sessions * each + SPARE_DESCRIPTORS;
    let wanted = needed(sessions.map_or(MAX_AT_ONCE, u64::from)).saturating_mul(4);
    let (limit, sessions) =
        (raise_descriptor_limit(wanted).unwrap_or(u64::MAX), sessions.unwrap_or(1).into());
    if limit < needed(sessions) {
        let needed = needed(sessions);
        return Err(Failure::usage(format!(
            "{sessions} sessions need {needed} file descriptors, and the limit on open files is {limit}; raise it \
             with `ulimit -n {needed}`, or use fewer sessions"
        )));
    }
    // A session on a server needs a second connection while it sends a request.
    Ok(((limit - SPARE_DESCRIPTORS) / each.max(2)).clamp(1, MAX_AT_ONCE) as usize)
}
