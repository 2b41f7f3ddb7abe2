//! Measures a checkpoint of 50,000 files after a change to one of them, against `git status` in the same folder.
//!
//! A checkpoint's time runs from sending a message until the scripted model's call starts. So it includes the syncs of the store and of
//! the journal.

use std::error::Error;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sedulo::testing::ScriptedModel;
use sedulo::{EventKind, Reply, Runtime, Session};

type Outcome<T> = Result<T, Box<dyn Error>>;

const FILES: usize = 50_000;
const FILE_BYTES: usize = 2000;
const RUNS: usize = 15;

#[tokio::main]
async fn main() -> Outcome<()> {
    println!("files in a folder | first: ms, bytes | one change: ms, bytes | git status: ms");
    for per_folder in [20, FILES] {
        let (home, workspace) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let (root, store) = (workspace.path(), home.path().join("checkpoints"));
        let write = |number: usize, version: usize| {
            let folder = root.join(format!("src/{}/{}", number / per_folder / 50, number / per_folder));
            std::fs::create_dir_all(&folder)?;
            std::fs::write(
                folder.join(format!("{number}.txt")),
                format!("{:FILE_BYTES$}", format!("{number} {version}")),
            )
        };
        (0..FILES).try_for_each(|number| write(number, 0))?;
        std::fs::write(root.join(".gitignore"), "target/\n*.log\n")?;
        for arguments in ["init", "add .", "-c user.name=a -c user.email=a -c gc.auto=0 commit -m all"] {
            git(root, arguments)?;
        }
        // Both tools read a file again while its time is too recent to trust, and neither should wait for the other's
        // writes to reach the disk.
        Command::new("sync").status()?;
        std::thread::sleep(Duration::from_secs(2));
        git(root, "status")?;

        // The call is one that could write, and changes nothing.
        let add_turn = |model: ScriptedModel, _| {
            model.then(Reply::call("process", r#"{"action": "list"}"#)).then(Reply::text("ok"))
        };
        let builder =
            Runtime::builder().home(home.path()).environment([("", ""); 0]).set("learning.enabled", false);
        let runtime = builder.model((0..=RUNS).fold(ScriptedModel::new(), add_turn)).build().await?;
        let session = runtime.open_session(root).await?;
        let (first, first_bytes) = (checkpoint(&session).await?, bytes_in(&store));
        let (mut ours, mut gits) = (Vec::new(), Vec::new());
        for run in 1..=RUNS {
            write(run * 3001, run)?;
            ours.push(checkpoint(&session).await?);
            gits.push(git(root, "status")?);
        }
        let bytes = (bytes_in(&store) - first_bytes) / RUNS as u64;
        let (first, ours, gits) = (first.as_millis(), median(ours), median(gits));
        println!("{per_folder:17} | {first}, {first_bytes} | {ours}, {bytes} | {gits}");
    }
    Ok(())
}

/// Runs one turn, and gives the time of its first checkpoint.
async fn checkpoint(session: &Session) -> Outcome<Duration> {
    let (mut events, started) = (session.events(), Instant::now());
    let turn = session.send("go").await?;
    while !matches!(events.next().await.ok_or("no call ran")?.kind, EventKind::ToolStarted(_)) {}
    let time = started.elapsed();
    turn.await?;
    Ok(time)
}

fn git(folder: &Path, arguments: &str) -> Outcome<Duration> {
    let started = Instant::now();
    let status =
        Command::new("git").current_dir(folder).args(arguments.split(' ')).stdout(Stdio::null()).status()?;
    if status.success() { Ok(started.elapsed()) } else { Err(format!("git {arguments} failed").into()) }
}

fn bytes_in(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten().flat_map(|entry| entry.metadata());
    entries.filter(|metadata| metadata.is_file()).map(|metadata| metadata.len()).sum()
}

fn median(mut times: Vec<Duration>) -> u128 {
    times.sort_unstable();
    times[times.len() / 2].as_millis()
}
