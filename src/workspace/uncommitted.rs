//! Lists a workspace's uncommitted changes. `git status` runs in a sandbox in which it can change and send nothing.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{Commands, Confinement, Purpose, Shell};
use crate::base::secrets::Secrets;

/// If git takes longer than this, the session opens without the list of changes.
const TIMEOUT: Duration = Duration::from_secs(2);
/// Git runs at most `RUNS_PER_PERIOD` times in this time for one workspace. Later sessions get the last answer.
const PERIOD: Duration = Duration::from_secs(10);
const RUNS_PER_PERIOD: u32 = 4;
const MAX_REMEMBERED_WORKSPACES: usize = 1024;
const MAX_LINES: usize = 100;
const OUTPUT_BYTES: usize = 64 << 10;
const STATUS: &str = "unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; git --no-optional-locks -c core.fsmonitor=false \
    -c core.quotePath=false -c color.status=false -c status.relativePaths=true status --short --no-branch \
    --no-renames --untracked-files=normal --ignore-submodules=dirty -- . 2>/dev/null";
/// Printed after a `git status` that succeeded, since the pipe hides its exit code.
const END: &str = "end";

const MAX_RUNS_AT_ONCE: usize = 4;

/// Runs `git status` for one runtime's sessions, and shares recent answers among them.
pub(crate) struct GitStatus {
    running: Semaphore,
    recent: Mutex<HashMap<Key, SharedRuns>>,
}

impl Default for GitStatus {
    fn default() -> Self {
        Self { running: Semaphore::new(MAX_RUNS_AT_ONCE), recent: Mutex::default() }
    }
}

/// The workspace and the profile, whose sandbox decides what git can see.
type Key = (PathBuf, Arc<str>);
type SharedRuns = Arc<tokio::sync::Mutex<Runs>>;

pub(crate) struct Uncommitted {
    /// The changes, as `git status --short` prints them.
    pub(crate) lines: Vec<String>,
    /// Whether there are more changes than these.
    pub(crate) is_partial: bool,
}

struct Runs {
    period_began: Instant,
    count: u32,
    /// When the last run began, and its answer.
    last: Option<(Instant, Option<Arc<Uncommitted>>)>,
}

impl GitStatus {
    /// Lists the changes. Returns `None` if git fails, is slow, or would need someone's approval to run.
    pub(crate) async fn uncommitted(
        &self,
        folder: PathBuf,
        profile: Arc<str>,
        commands: &Commands,
        secrets: &Arc<Secrets>,
    ) -> Option<Arc<Uncommitted>> {
        if matches!(commands.confinement(), Confinement::Unavailable(_)) {
            return None;
        }
        let (asked, runs) = (Instant::now(), runs_for(&self.recent, (folder.clone(), profile)));
        let mut runs = runs.lock().await;
        if runs.period_began.elapsed() > PERIOD {
            (runs.period_began, runs.count) = (Instant::now(), 0);
        }
        if let Some((began, answer)) = &runs.last
            && (*began >= asked || runs.count >= RUNS_PER_PERIOD)
        {
            return answer.clone();
        }
        let began = Instant::now();
        let shell = Shell {
            folder: &folder,
            purpose: Purpose::Inspect,
            timeout: TIMEOUT,
            max_output_bytes: OUTPUT_BYTES,
            secrets,
            commands,
        };
        let answer =
            tokio::time::timeout(TIMEOUT, status(&shell, &self.running)).await.ok().flatten().map(Arc::new);
        // If git was too slow once, it would delay the next sessions too, so it is not run again in this period.
        runs.count = if began.elapsed() >= TIMEOUT { RUNS_PER_PERIOD } else { runs.count + 1 };
        runs.last = Some((began, answer.clone()));
        answer
    }
}

fn runs_for(recent: &Mutex<HashMap<Key, SharedRuns>>, key: Key) -> SharedRuns {
    let mut recent = recent.lock();
    if recent.len() >= MAX_REMEMBERED_WORKSPACES {
        recent.retain(|_, runs| Arc::strong_count(runs) > 1);
    }
    let none_yet = || Arc::new(Runs { period_began: Instant::now(), count: 0, last: None }.into());
    recent.entry(key).or_insert_with(none_yet).clone()
}

async fn status(shell: &Shell<'_>, running: &Semaphore) -> Option<Uncommitted> {
    let _permit = running.acquire().await.ok()?;
    let finished = shell.run(&format!("{{ {STATUS} && echo {END}; }} | head -n {}", MAX_LINES + 1)).await;
    let report = finished.succeeded.then(|| finished.report())?;
    // Git's lines are two status letters, a space and a path. The report's first line is the exit code.
    let lines = report.lines().skip(1).filter(|line| line.as_bytes().get(2) == Some(&b' '));
    let mut lines = Vec::from_iter(lines.map(str::to_owned));
    let is_partial = lines.len() > MAX_LINES;
    lines.truncate(MAX_LINES);
    (is_partial || report.lines().last() == Some(END)).then_some(Uncommitted { lines, is_partial })
}
