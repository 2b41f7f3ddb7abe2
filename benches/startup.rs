//! Measures the CPU time and memory that the command needs to send its first model request, with few and with many
//! stored sessions. It runs only on Linux.

use std::error::Error;
use std::io::Read;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

type Outcome<T> = Result<T, Box<dyn Error>>;

const RUNS: usize = 21;

fn sedulo(home: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sedulo"));
    command.env_clear().arg("--home").arg(home).args(args).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

fn main() -> Outcome<()> {
    println!("stored sessions | new: CPU ms, KiB | resumed: CPU ms, KiB");
    for sessions in ["100", "100000"] {
        let (home, workspace) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let (home, folder) = (home.path(), workspace.path().to_str().ok_or("the path is not UTF-8")?);
        let fill = ["load", "--json", "--keep", "--rate", "200", "--tool-calls", "0", "--latency-ms", "0"];
        let mut load = sedulo(home, &fill);
        let filled =
            load.args(["--sessions", sessions, "--workspace", folder]).stdout(Stdio::piped()).output()?;
        filled.status.success().then_some(()).ok_or("the load run failed")?;
        let report: serde_json::Value = serde_json::from_slice(&filled.stdout)?;
        let profile = report["kept_profiles"][0].as_str().ok_or("the load run kept no profile")?;
        let list = ["sessions", "list", "--json", "--profile", profile];
        let listed = sedulo(home, &list).stdout(Stdio::piped()).output()?.stdout;
        let listed: Vec<serde_json::Value> = serde_json::from_slice(&listed)?;
        let old = |run: usize| listed[listed.len() - 1 - run]["id"].as_str().unwrap_or_default();
        let new =
            median(|_| first_request(home, &["ask", "hello", "--profile", profile, "--workspace", folder]))?;
        let resumed = median(|run| {
            first_request(home, &["ask", "hello", "--profile", profile, "--session", old(run)])
        })?;
        println!("{:15} | {:.1}, {} | {:.1}, {}", listed.len(), new.0, new.1, resumed.0, resumed.1);
    }
    Ok(())
}

fn median(measure: impl FnMut(usize) -> Outcome<(u64, u64)>) -> Outcome<(f64, u64)> {
    let (mut cpu, mut memory): (Vec<_>, Vec<_>) = (0..RUNS).map(measure).collect::<Outcome<_>>()?;
    cpu.sort_unstable();
    memory.sort_unstable();
    Ok((cpu[RUNS / 2] as f64 / 1e3, memory[RUNS / 2]))
}

/// Runs the command, and kills it when its first request arrives. Gives the CPU time that it used in microseconds, and
/// its resident memory in KiB.
fn first_request(home: &Path, args: &[&str]) -> Outcome<(u64, u64)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut child =
        sedulo(home, args).args(["--base-url", &format!("http://{}/v1", listener.local_addr()?)]).spawn()?;
    let mut connection = listener.accept()?.0;
    connection.read_exact(&mut [0])?;
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()))?;
    let memory =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    let before = children_cpu()?;
    child.kill()?;
    child.wait()?;
    Ok((children_cpu()? - before, memory.ok_or("no VmRSS")?))
}

fn children_cpu() -> Outcome<u64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds().try_into()?)
}
