//! Tests a runtime in this process, through the library's public API.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use sedulo::{Error, Profile, Purpose, Runtime, Session, SessionId, Usage};

use super::tally::Ending;
use super::target::{Fault, Meters, Reviews, Target};
use super::workload::{Assignment, Workload};
use crate::common::removal::remove_folder;
use crate::common::{cpu, platform};

pub struct Local {
    runtime: Runtime,
    profiles: Vec<Profile>,
    /// The workspace that all sessions share, or the folder that holds each one's own.
    folder: PathBuf,
    mock: Option<u32>,
    learns: bool,
    /// Whether the sessions' sandboxes end with them, without which their commands' CPU time cannot be read.
    counts_commands: bool,
    /// The CPU time of making and removing workspaces, in microseconds.
    tester_cpu: Arc<AtomicU64>,
}

impl Local {
    pub fn new(
        runtime: Runtime,
        profiles: Vec<Profile>,
        folder: PathBuf,
        mock: Option<u32>,
        workload: &Workload,
    ) -> Self {
        let learns = runtime.setting("learning.enabled").unwrap_or(false);
        Self {
            runtime,
            profiles,
            folder,
            mock,
            learns,
            counts_commands: workload.writes(),
            tester_cpu: Arc::default(),
        }
    }

    /// Does file work of the tester's own, and keeps its CPU time apart from sedulo's.
    async fn blocking(
        &self,
        work: impl FnOnce() -> std::io::Result<()> + Send + 'static,
    ) -> std::io::Result<()> {
        let spent = self.tester_cpu.clone();
        let timed = move || {
            let (before, outcome) = (cpu::of_this_thread(), work());
            spent.fetch_add(cpu::of_this_thread().saturating_sub(before).as_micros() as u64, Relaxed);
            outcome
        };
        tokio::task::spawn_blocking(timed).await?
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Settings(_) | Error::InvalidInput(_) => return Self::fatal(error.to_string()),
            Error::Busy(_) => "busy",
            Error::Storage(_) => "storage",
            _ => "error",
        };
        Self::new(kind, error.to_string())
    }
}

impl Target for Local {
    type Session = Session;

    const IS_LOCAL: bool = true;

    async fn prepare(&self, workload: &Arc<Workload>, _: u32, session: u64) -> Result<PathBuf, Fault> {
        if !workload.writes() {
            return Ok(self.folder.clone());
        }
        let workspace = self.folder.join(session.to_string());
        let (workload, folder) = (workload.clone(), workspace.clone());
        match self.blocking(move || workload.write_files(session, &folder)).await {
            Ok(()) => Ok(workspace),
            Err(cause) => Err(Fault::new(
                super::sessions::NOT_STARTED,
                format!(
                    "the tester cannot make {}: {cause}; check the free space, or give --workspace",
                    workspace.display()
                ),
            )),
        }
    }

    async fn discard(&self, _: u32, workspace: PathBuf) {
        // What cannot be removed now goes with the whole folder after the run.
        let _ = self.blocking(move || remove_folder(&workspace)).await;
    }

    async fn open(&self, profile: u32, workspace: &Path) -> Result<(SessionId, Session), Fault> {
        let session = self.profiles[profile as usize].open_session(workspace).await?;
        Ok((session.id().clone(), session))
    }

    async fn run_turn(&self, session: &mut Session, text: String) -> Result<Ending, Fault> {
        let turn = Box::pin(session.send(text)).await?.await?;
        Ok(Ending::of_turn(turn.ending, turn.error.map(|error| error.to_string())))
    }

    async fn run_goal(&self, session: &mut Session, goal: Assignment) -> Result<Ending, Fault> {
        let running = Box::pin(session.start_goal(goal.into())).await?;
        Ok(Ending::of_goal(running.await?))
    }

    async fn close(&self, session: Session, _: bool) {
        if let Err(error) = session.close().await {
            tracing::warn!(%error, "cannot close a session");
        }
    }

    fn live_sessions(&self) -> Option<usize> {
        Some(self.runtime.stats().live_sessions)
    }

    async fn meters(&self) -> Option<Meters> {
        let (stats, seconds) = (self.runtime.stats(), |time: Duration| time.as_secs_f64());
        let threads = self.runtime.setting::<Option<usize>>("runtime.threads").ok().flatten();
        let tester_cpu = self.tester_cpu.load(Relaxed) as f64 / 1e6;
        Some(Meters {
            node: 0,
            cores: cpu::cores() as f64,
            threads: threads.unwrap_or_else(cpu::cores) as f64,
            waits: stats.waits.into_iter().map(|(wait, time)| (wait, seconds(time))).collect(),
            retries: Some(stats.model_retries),
            own_cpu: seconds(cpu::own()) - tester_cpu,
            commands_cpu: cpu::of_reaped_children().filter(|_| self.counts_commands).map(seconds),
            machine: platform::machine_cpu_time().map(|(busy, idle)| (seconds(busy), seconds(idle))),
            tester_cpu,
            mock_cpu: self.mock.and_then(platform::cpu_time_of).map(seconds),
        })
    }

    async fn usage(&self) -> BTreeMap<Purpose, Usage> {
        self.runtime.stats().tokens
    }

    async fn reviews(&self) -> Reviews {
        let (stats, mut due) = (self.runtime.stats(), Some(0));
        for profile in self.profiles.iter().filter(|_| self.learns) {
            due = due
                .zip(profile.curator().status().await.ok())
                .map(|(due, status)| due + status.reviews_due as u64);
        }
        Reviews { finished: Some(stats.reviews_finished), failed: Some(stats.reviews_failed), due }
    }

    async fn finish_reviews(&self, patience: Duration) {
        let usual = self
            .runtime
            .setting("review.exit_wait")
            .ok()
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let finish =
            async |profile: &Profile| while let Err(Error::Busy(_)) = profile.finish_reviews().await {};
        let all = join_all(self.profiles.iter().filter(|_| self.learns).map(finish));
        // The reviews that are left are reported as deferred.
        let _ = tokio::time::timeout(patience.max(usual.unwrap_or_default()), all).await;
    }
}
