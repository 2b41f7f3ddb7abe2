//! What the command reads from Linux's `/proc`. On another system each function returns `None`, and the figure that
//! needs it is reported as not measured.

use std::fs::{read_dir, read_to_string};
use std::time::Duration;

/// The unit of the times in `/proc`, which is the same on every architecture in use.
const TICK: Duration = Duration::from_millis(10);

/// Returns a running process's user and system time.
pub fn cpu_time_of(pid: u32) -> Option<Duration> {
    let stat = read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    fields.map(|field| field.parse::<u64>().ok()).sum::<Option<u64>>().map(time_of)
}

/// Returns how long the machine's cores have been busy and how long idle, added up over the cores.
pub fn machine_cpu_time() -> Option<(Duration, Duration)> {
    let stat = read_to_string("/proc/stat").ok()?;
    let ticks: Vec<u64> = stat.lines().next()?.split_whitespace().flat_map(str::parse).take(8).collect();
    let idle = ticks.get(3)? + ticks.get(4)?;
    Some((time_of(ticks.iter().sum::<u64>() - idle), time_of(idle)))
}

pub fn resident_kib() -> Option<u64> {
    status("VmRSS:")?.parse().ok()
}

pub fn peak_kib() -> Option<u64> {
    status("VmHWM:")?.parse().ok()
}

pub fn open_descriptors() -> Option<usize> {
    read_dir("/proc/self/fd").ok().map(Iterator::count)
}

pub fn ignores_hang_up() -> Option<bool> {
    Some(u64::from_str_radix(&status("SigIgn:")?, 16).ok()? & 1 != 0)
}

/// Makes this process the parent of its descendants' orphans, if it can then list them.
pub fn adopt_orphans() -> Option<()> {
    std::fs::metadata(format!("/proc/self/task/{}/children", std::process::id())).ok()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).ok()?;
    Some(())
}

/// Returns the ids of this process's children.
pub fn children() -> Option<Vec<u32>> {
    let tasks = read_dir("/proc/self/task").ok()?.flatten();
    let lists = String::from_iter(tasks.flat_map(|task| read_to_string(task.path().join("children"))));
    Some(lists.split_whitespace().flat_map(str::parse).collect())
}

/// Returns the first word of a field of this process's status.
fn status(field: &str) -> Option<String> {
    let status = read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.split_whitespace().next()?.to_owned()))
}

fn time_of(ticks: u64) -> Duration {
    TICK.mul_f64(ticks as f64)
}
