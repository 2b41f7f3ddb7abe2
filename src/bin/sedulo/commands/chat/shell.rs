//! Runs a command that the user typed after `!`. It is the user's own, so it needs no sandbox and no approval.

use std::collections::VecDeque;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;

use crate::common::attachments::attachment;
use crate::common::output::{ODD, PLAIN, Stream, count, harmless};

/// How much of the end of the output the model gets.
const MAX_KEPT_BYTES: usize = 16 << 10;
const MAX_LINE_BYTES: u64 = 8 << 10;
/// How long a command may take to clean up, and how long a daemon that it started can keep its output open.
const GRACE: Duration = Duration::from_secs(1);

/// Runs the command and prints its output as it comes. Returns the attachment that tells the model about it. Dropping
/// the future ends the command.
pub async fn run(command: &str, workspace: &Path, stream: Stream) -> std::io::Result<String> {
    let shell = std::env::var_os("SHELL").filter(|shell| Path::new(shell).is_file());
    let (reader, writer) = std::io::pipe()?;
    let mut child = tokio::process::Command::new(shell.unwrap_or("/bin/sh".into()))
        .args(["-c", command])
        .current_dir(workspace)
        .env("GIT_TERMINAL_PROMPT", "0")
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()?;
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let mut output = Output::default();
    let status = {
        let reading = output.read(Receiver::from_owned_fd(reader.into())?, stream);
        tokio::pin!(reading);
        tokio::select! {
            () = &mut reading => child.wait().await?,
            status = child.wait() => {
                drop(group);
                let _ = tokio::time::timeout(GRACE, reading).await;
                status?
            }
        }
    };
    let ending = status.code().map_or_else(|| status.to_string(), |code| format!("exit code {code}"));
    if !status.success() {
        Stream::Err.line(ODD, &format!("  {ending}"));
    }
    let skipped =
        (output.skipped > 0).then(|| format!("[{} left out]\n", count(output.skipped, "earlier line")));
    let text = format!(
        "The user ran this command, and it ended with {ending}.\n{}{}",
        skipped.unwrap_or_default(),
        Vec::from(output.lines).join("\n")
    );
    Ok(attachment("command", command, &text))
}

/// The last lines of a command's output.
#[derive(Default)]
struct Output {
    lines: VecDeque<String>,
    bytes: usize,
    skipped: u64,
}

impl Output {
    async fn read(&mut self, pipe: Receiver, stream: Stream) {
        let (mut pipe, mut bytes) = (BufReader::new(pipe), Vec::new());
        while let Ok(1..) = (&mut pipe).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).await {
            let text = String::from_utf8_lossy(&bytes);
            // Of a line that is drawn again and again, such as a progress bar, only the last frame counts.
            let line = harmless(text.trim_end_matches(['\n', '\r']).rsplit('\r').next().unwrap_or_default());
            bytes.clear();
            stream.line(PLAIN, &line);
            self.bytes += line.len() + 1;
            self.lines.push_back(line);
            while let Some(oldest) = self.lines.pop_front_if(|_| self.bytes > MAX_KEPT_BYTES) {
                (self.bytes, self.skipped) = (self.bytes - oldest.len() - 1, self.skipped + 1);
            }
            // A command that floods its output must not keep the keys from being read.
            tokio::task::coop::consume_budget().await;
        }
    }
}

/// A command's process group. Dropping this ends it, politely at first.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        let Some(group) = self.0.filter(|group| kill_process_group(*group, Signal::TERM).is_ok()) else {
            return;
        };
        // A program that has tried to use the terminal is stopped, and would not see the first signal.
        let _ = kill_process_group(group, Signal::CONT);
        let _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(GRACE);
            kill_process_group(group, Signal::KILL)
        });
    }
}
