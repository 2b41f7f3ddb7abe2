//! Runs a shell command so that nothing of it outlives the call, and only a bounded part of its output is held.

use std::collections::VecDeque;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::secrets::Secrets;
use crate::text::join_ends;

/// Leads the command's process group, and ends it when its input closes: even `kill -9` of sedulo does that.
const LIFELINE: &str = "trap '' HUP INT TERM TSTP TTIN TTOU; read _; kill -s KILL 0";
/// A process that left the group may hold the output open for ever.
const DRAIN_TIME: Duration = Duration::from_millis(250);

pub(crate) struct Shell<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) timeout: Duration,
    /// About how many bytes of output to keep.
    pub(crate) room: usize,
    pub(crate) secrets: &'a Secrets,
}

pub(crate) struct Finished {
    pub(crate) succeeded: bool,
    /// How it ended, such as `exit code 1`.
    ending: String,
    output: String,
}

impl Finished {
    pub(crate) fn report(&self) -> String {
        format!("{}\n{}", self.ending, self.output).trim_end().to_owned()
    }
}

impl Shell<'_> {
    /// Dropping the future ends the command.
    pub(crate) async fn run(&self, script: &str) -> Finished {
        let mut ends = Ends::new(self.room);
        let status = self.run_into(script, &mut ends).await;
        let ending = match &status {
            Ok(Some(status)) => match status.code() {
                Some(code) => format!("exit code {code}"),
                None => format!("ended by signal {}", status.signal().unwrap_or_default()),
            },
            Ok(None) => format!("timed out after {:?} and was ended", self.timeout),
            Err(cause) => format!("could not be run in {}: {cause}", self.folder.display()),
        };
        let succeeded = status.is_ok_and(|status| status.is_some_and(|status| status.success()));
        Finished { succeeded, ending, output: ends.into_text(self.secrets) }
    }

    /// `None` means that the time ran out.
    async fn run_into(&self, script: &str, ends: &mut Ends) -> io::Result<Option<ExitStatus>> {
        let group = Group::start()?;
        let (reader, writer) = io::pipe()?;
        let mut child = self.spawn(script, &group, writer)?;
        let mut output = Receiver::from_owned_fd(reader.into())?;
        let running = async {
            tokio::select! {
                status = child.wait() => status,
                () = ends.fill_from(&mut output) => child.wait().await,
            }
        };
        let status = timeout(self.timeout, running).await.ok().transpose()?;
        drop(group);
        let _ = timeout(DRAIN_TIME, ends.fill_from(&mut output)).await;
        Ok(status)
    }

    fn spawn(&self, script: &str, group: &Group, output: io::PipeWriter) -> io::Result<Child> {
        let shell = ["/bin/bash", "/usr/bin/bash"].into_iter().find(|shell| Path::new(shell).exists());
        let mut command = Command::new(shell.unwrap_or("/bin/sh"));
        for (name, _) in std::env::vars_os().filter(|(name, value)| self.secrets.held_by(name, value)) {
            command.env_remove(name);
        }
        command
            .args(["-c", "--", script])
            .current_dir(self.folder)
            .envs([("PAGER", "cat"), ("GIT_PAGER", "cat"), ("GIT_TERMINAL_PROMPT", "0"), ("TERM", "dumb")])
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .process_group(group.id.as_raw_nonzero().get())
            .kill_on_drop(true)
            .spawn()
    }
}

/// A process group that ends when this is dropped.
struct Group {
    id: Pid,
    /// Not reaped until after the kill, so the id cannot have passed to another group.
    _leader: Child,
}

impl Group {
    fn start() -> io::Result<Self> {
        let leader = Command::new("/bin/sh")
            .args(["-c", LIFELINE])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self { id: id.ok_or_else(|| io::Error::other("the shell has no process id"))?, _leader: leader })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(self.id, Signal::KILL);
    }
}

/// The first and last bytes of a stream. Each end holds twice what is shown, so that a key which straddles
/// the cut is still recognised.
struct Ends {
    room: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Ends {
    fn new(room: usize) -> Self {
        Self { room, head: Vec::new(), tail: VecDeque::new(), total: 0 }
    }

    async fn fill_from(&mut self, output: &mut Receiver) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = output.read(&mut buffer).await {
            self.total += count as u64;
            let (head, tail) = buffer[..count].split_at(count.min(self.room - self.head.len()));
            self.head.extend_from_slice(head);
            self.tail.extend(tail);
            self.tail.drain(..self.tail.len().saturating_sub(self.room));
        }
    }

    fn into_text(mut self, secrets: &Secrets) -> String {
        let overflowed = !self.tail.is_empty();
        self.head.extend(self.tail);
        let text = secrets.redact(String::from_utf8_lossy(&self.head).into_owned());
        if !overflowed || text.len() <= self.room {
            return text;
        }
        let half = self.room / 2;
        let (head, tail) =
            (&text[..text.floor_char_boundary(half)], &text[text.ceil_char_boundary(text.len() - half)..]);
        join_ends(head, self.total.saturating_sub((head.len() + tail.len()) as u64), tail)
    }
}
