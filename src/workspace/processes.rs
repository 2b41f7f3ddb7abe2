//! A session's background processes, which end when the session does.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::output::Output;
use super::shell::Shell;
use crate::base::id::random_name;
use crate::base::secrets::Secrets;
use crate::base::text::one_line;

const MAX_RUNNING: usize = 16;
/// Once a session has this many processes, starting another forgets the oldest one that has ended.
const MAX_KEPT: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Processes(Mutex<Vec<(Arc<Process>, DropGuard)>>);

#[derive(Debug)]
pub(crate) struct Process {
    pub(crate) id: String,
    pid: u32,
    command: String,
    output: Mutex<Output>,
    ending: Mutex<Option<String>>,
    stop: CancellationToken,
    ended: CancellationToken,
}

impl Process {
    pub(crate) fn is_running(&self) -> bool {
        !self.ended.is_cancelled()
    }

    pub(crate) async fn ended(&self) {
        self.ended.cancelled().await;
    }

    pub(crate) async fn kill(&self) {
        self.stop.cancel();
        self.ended().await;
    }

    /// Describes the process in one line: its ids, its state and its command.
    pub(crate) fn line(&self) -> String {
        let state = self.ending.lock().clone().unwrap_or_else(|| "running".to_owned());
        format!("{} (pid {}), {state}: {}", self.id, self.pid, one_line(&self.command, 120))
    }

    /// Like [`Self::report`], with only the end of the output.
    pub(crate) fn last_words(&self, secrets: &Secrets) -> String {
        const MAX_BYTES: usize = 2 << 10;
        let output = self.output.lock().text(secrets);
        let end = &output[output.ceil_char_boundary(output.len().saturating_sub(MAX_BYTES))..];
        secrets.redact(format!("{}\n{}", self.line(), end.trim_end()))
    }

    pub(crate) fn report(&self, secrets: &Secrets) -> String {
        format!("{}\n{}", self.line(), self.output.lock().text(secrets))
    }
}

impl Processes {
    pub(crate) async fn start(&self, shell: &Shell<'_>, command: &str) -> Result<Arc<Process>, String> {
        if self.running().len() >= MAX_RUNNING {
            return Err(format!(
                "{MAX_RUNNING} background processes are running; end one with process first"
            ));
        }
        let started =
            shell.start(command).await.map_err(|cause| format!("it could not be started: {cause}"))?;
        // The id is random, because an id from before a restart must not name a different process.
        let id = format!("proc_{}", &random_name()[..6]);
        let (output, (ending, stop, ended)) = (shell.new_output(&id).into(), Default::default());
        let process = Arc::new(Process {
            id,
            pid: started.pid(),
            command: command.to_owned(),
            output,
            ending,
            stop,
            ended,
        });
        let own = process.clone();
        tokio::spawn(async move {
            let _signal_end = own.ended.clone().drop_guard();
            let ended = started.finish(&own.output, own.stop.cancelled()).await;
            *own.ending.lock() = Some(ended.describe("ended on request"));
        });
        let mut all = self.0.lock();
        if let Some(oldest) =
            all.iter().position(|(old, _)| !old.is_running()).filter(|_| all.len() >= MAX_KEPT)
        {
            drop(all.remove(oldest));
        }
        all.push((process.clone(), process.stop.clone().drop_guard()));
        Ok(process)
    }

    pub(crate) fn all(&self) -> Vec<Arc<Process>> {
        self.0.lock().iter().map(|(process, _)| process.clone()).collect()
    }

    pub(crate) fn running(&self) -> Vec<Arc<Process>> {
        self.all().into_iter().filter(|process| process.is_running()).collect()
    }

    /// Finds a process by its id or by its pid.
    pub(crate) fn find(&self, name: &str) -> Option<Arc<Process>> {
        self.all()
            .into_iter()
            .find(|process| process.id == name.trim() || name.trim().parse() == Ok(process.pid))
    }

    pub(crate) fn end_all(&self) {
        self.0.lock().clear();
    }
}
