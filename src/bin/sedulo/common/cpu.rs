//! Reads the CPU time of this process, of its children and of the whole machine. All but the first need Linux.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The unit of the times in `/proc`, which is the same on every architecture in use.
const TICK: Duration = Duration::from_millis(10);

/// Returns the user and system time of all this process's threads.
pub fn own() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default()
}

pub fn of_this_thread() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// Returns the time of the children that have ended and been reaped, with that of the children which they reaped.
pub fn of_reaped_children() -> Option<Duration> {
    stat_times("self", 13)
}

pub fn of_process(pid: u32) -> Option<Duration> {
    stat_times(&pid.to_string(), 11)
}

/// Returns how long the machine's cores have been busy and how long idle, added up over the cores.
pub fn of_machine() -> Option<(Duration, Duration)> {
    let stat = std::fs::read_to_string("/proc/stat").ok()?;
    let ticks: Vec<u64> = stat.lines().next()?.split_whitespace().flat_map(str::parse).take(8).collect();
    let idle = ticks.get(3)? + ticks.get(4)?;
    Some((time_of(ticks.iter().sum::<u64>() - idle), time_of(idle)))
}

/// Returns how many cores this process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Adds up a user time and the system time that follows it. `first` counts the fields after the program's name.
fn stat_times(process: &str, first: usize) -> Option<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let fields = stat.rsplit_once(')')?.1.split_whitespace().skip(first).take(2);
    fields.map(|field| field.parse::<u64>().ok()).sum::<Option<u64>>().map(time_of)
}

fn time_of(ticks: u64) -> Duration {
    TICK.mul_f64(ticks as f64)
}
