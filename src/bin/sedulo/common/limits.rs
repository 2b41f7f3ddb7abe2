//! Raises the limit on the number of files that this process may have open.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises the soft limit on open files to `wanted`, or to the hard limit if that is lower. Returns the limit that
/// is then in force, or `None` if there is no limit.
pub fn raise_descriptor_limit(wanted: u64) -> Option<u64> {
    let limit = getrlimit(Resource::Nofile);
    let mut target = limit.maximum.unwrap_or(u64::MAX).min(wanted);
    // macOS reports no hard limit, and yet refuses a soft one above a maximum of its own.
    while limit.current.is_some_and(|current| current < target)
        && setrlimit(Resource::Nofile, Rlimit { current: Some(target), ..limit }).is_err()
    {
        target -= target.div_ceil(8);
    }
    getrlimit(Resource::Nofile).current
}
