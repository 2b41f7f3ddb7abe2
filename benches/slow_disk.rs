//! Measures what `storage.fsync` costs 300 sessions, on a disk that takes 5 ms to sync. It runs only on Linux, and needs
//! a C compiler.

use std::error::Error;
use std::path::Path;
use std::process::{Command, Stdio};

type Outcome<T> = Result<T, Box<dyn Error>>;

const ROUNDS: usize = 5;
const WORKLOADS: [&[&str]; 3] = [&[], &["--latency-ms", "0"], &["--goals"]];

struct Figures {
    calls_per_second: f64,
    cpu_us_per_call: f64,
}

fn main() -> Outcome<()> {
    let scratch = tempfile::tempdir()?;
    let library = scratch.path().join("slow_disk.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/slow_disk.c");
    let compiled = Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&library).status()?;
    compiled.success().then_some(()).ok_or("slow_disk.c did not compile")?;

    println!("load --sessions 300 | calls a second: off, on, ratio | CPU µs per call: off, on, ratio");
    for flags in WORKLOADS {
        // The two runs of a round follow each other, so that a change in the machine's speed affects both.
        let round = |_| Ok([load(&library, flags, false)?, load(&library, flags, true)?]);
        let rounds = (0..ROUNDS).map(round).collect::<Outcome<Vec<_>>>()?;
        let calls = compare(&rounds, |figures| figures.calls_per_second);
        let cpu = compare(&rounds, |figures| figures.cpu_us_per_call);
        println!("{:19} | {calls} | {cpu}", flags.join(" "));
    }
    Ok(())
}

fn load(library: &Path, flags: &[&str], fsync: bool) -> Outcome<Figures> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sedulo"));
    command.env_clear().env("LD_PRELOAD", library).env("SEDULO_STORAGE__FSYNC", fsync.to_string());
    let ran = command
        .args(["load", "--sessions", "300", "--json"])
        .args(flags)
        .stderr(Stdio::inherit())
        .output()?;
    ran.status.success().then_some(()).ok_or("the load run failed")?;
    let report: serde_json::Value = serde_json::from_slice(&ran.stdout)?;
    let figure = |name: &str| report[name].as_f64().ok_or(format!("the report has no `{name}`"));
    Ok(Figures { calls_per_second: figure("calls_per_second")?, cpu_us_per_call: figure("cpu_us_per_call")? })
}

/// Describes a figure by its median without syncs, its median with them, and the median of the rounds' ratios.
fn compare(rounds: &[[Figures; 2]], figure: fn(&Figures) -> f64) -> String {
    let median = |of: fn(f64, f64) -> f64| {
        let mut values = Vec::from_iter(rounds.iter().map(|[off, on]| of(figure(off), figure(on))));
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    format!("{:.0}, {:.0}, {:.2}", median(|off, _| off), median(|_, on| on), median(|off, on| on / off))
}
