//! Checkpoints: copies of a workspace's files, which can be compared and put back.
//!
//! [`Checkpoints`] is the only way in. Its methods run their disk work in the blocking pool, and dropping one of their
//! futures stops that work.

mod changes;
mod export;
mod git;
mod ignoring;
mod parallel;
mod patch;
mod restore;
mod scan;
mod snapshot;
mod stores;
mod sweep;
mod take;
mod work;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{Workspace, blocking};
use crate::base::clock::Clock;
use crate::base::id::{CheckpointId, SessionId};
use crate::base::secrets::is_env_file;
use crate::base::text::one_line;
use crate::config::Settings;
use crate::goal::FileChange;
use crate::journal::Step;
use crate::storage::checkpoints::{Reader, Store};
use changes::Changes;
pub(crate) use export::Contents;
use patch::Audience;
use snapshot::Snapshot;
pub(crate) use stores::CheckpointStores;
use sweep::Sweep;
pub(crate) use work::WorkSpan;

/// How long to wait for another process that writes to the same store.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(60);
const MAX_NAMED: usize = 10;
/// The most bytes in a diff for `git apply`.
const MAX_DIFF_BYTES: usize = 64 << 20;

/// The checkpoints of one session. It is cheap to make and to clone.
#[derive(Clone)]
pub(crate) struct Checkpoints {
    stores: Arc<CheckpointStores>,
    /// The folder that holds the profile's stores.
    folder: PathBuf,
    store: Store,
    workspace: Workspace,
    session: SessionId,
    settings: Arc<Settings>,
    clock: Clock,
}

/// How to take a checkpoint.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    /// Uses the ignore rules that this earlier checkpoint used, if it is still stored, and not those that hold now.
    pub(crate) rules_of: Option<CheckpointId>,
    /// Makes the checkpoint one of the last to go when room is short.
    pub(crate) is_precious: bool,
}

pub(crate) struct Taken {
    pub(crate) id: CheckpointId,
    /// Names the files that were left out, if this is the first of the session's checkpoints to lack them.
    pub(crate) warning: Option<String>,
}

/// Two checkpoints, and whether the agent's work or a rewind lies between them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Interval {
    pub(crate) from: CheckpointId,
    pub(crate) to: CheckpointId,
    pub(crate) is_work: bool,
}

impl Interval {
    /// Gives the interval of a step whose start and end were both saved.
    pub(crate) fn of(step: &Step) -> Option<Self> {
        Some(Self { from: step.before?, to: step.after?, is_work: !step.is_rewind })
    }
}

/// Changed files with their unified diff. Ignored files are never in it, but secrets in other files are not masked.
#[derive(Default)]
pub(crate) struct Patch {
    pub(crate) files: Vec<FileChange>,
    pub(crate) text: String,
    /// The files whose diff is missing or cut short, for their size or for lack of room.
    pub(crate) left_out: Vec<String>,
}

/// Why work on checkpoints failed. The text gives the cause and the remedy.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CheckpointError {
    #[error(
        "the checkpoint is no longer stored; see `checkpoints.keep_days` and `checkpoints.max_bytes`, and in a cluster \
         put `checkpoints.dir` on a volume that all nodes share"
    )]
    Gone,
    /// The workspace has so many files that trying again would only waste time.
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Failed(String),
}

type Outcome<T> = Result<T, CheckpointError>;

impl From<io::Error> for CheckpointError {
    fn from(cause: io::Error) -> Self {
        if scan::is_too_large(&cause) {
            return Self::TooLarge(cause.to_string());
        }
        Self::Failed(format!(
            "{cause}; check the workspace, and the free space and permissions of `checkpoints.dir`"
        ))
    }
}

/// Tells disk work that nobody waits for it any more.
struct Stop {
    token: CancellationToken,
    started: Instant,
}

impl Stop {
    /// Runs `work` in the blocking pool, and tells it to stop if the future is dropped.
    async fn run<T: Send + 'static>(work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let stop = Self { token: CancellationToken::new(), started: Instant::now() };
        let _on_drop = stop.token.clone().drop_guard();
        blocking(move || work(&stop)).await
    }

    fn check(&self) -> io::Result<()> {
        if self.token.is_cancelled() { Err(io::Error::other("it was cancelled")) } else { Ok(()) }
    }

    /// Like [`Stop::check`], for work that is waiting for a store's lock.
    fn check_wait(&self) -> io::Result<()> {
        if self.started.elapsed() > MAX_LOCK_WAIT {
            return Err(io::Error::other(
                "another process has kept this workspace's checkpoints locked for a minute",
            ));
        }
        self.check()
    }
}

impl Checkpoints {
    pub(crate) fn new(
        stores: Arc<CheckpointStores>,
        profile: &str,
        session: SessionId,
        workspace: Workspace,
        settings: Arc<Settings>,
        clock: Clock,
    ) -> Self {
        let folder = settings.checkpoints.dir.join(profile);
        Self {
            store: Store::of(&folder, workspace.root()),
            stores,
            folder,
            workspace,
            session,
            settings,
            clock,
        }
    }

    /// Takes a checkpoint, which is on the disk when this returns. Older ones may go to make room for it.
    pub(crate) async fn take(&self, options: Options) -> Outcome<Taken> {
        let turn = self.stores.turn_at(&self.store).await;
        self.run(move |this, stop| {
            let _turn = turn;
            let ((taken, grown), now) = (take::take(this, options, stop)?, this.clock.now());
            if this.stores.count(&this.folder, grown, now) {
                let total = this.sweep(stop).profile(&this.folder);
                this.stores.swept(&this.folder, total, this.settings.checkpoints.max_bytes.get(), now);
            }
            Ok(taken)
        })
        .await
    }

    /// Saves all that restoring `target` would change or remove. Also says whether anything would change.
    pub(crate) async fn save_before_restoring(&self, target: CheckpointId) -> Outcome<(CheckpointId, bool)> {
        let turn = self.stores.turn_at(&self.store).await;
        self.run(move |this, stop| {
            let _turn = turn;
            let wanted = load(&this.read()?, target)?;
            // With the target's rules, the two checkpoints cover the same files even if `.gitignore` has changed.
            let options = Options { rules_of: Some(target), is_precious: true };
            let saved = take::take(this, options, stop)?.0.id;
            Ok((saved, !restore::plan(&load(&this.read()?, saved)?, &wanted).0.is_empty()))
        })
        .await
    }

    /// Makes the workspace equal `target`, changing only what `saved` holds. Gives warnings for the user. The changes
    /// are not synced.
    pub(crate) async fn restore(&self, saved: CheckpointId, target: CheckpointId) -> Outcome<Vec<String>> {
        let turn = self.stores.turn_at(&self.store).await;
        self.run(move |this, stop| {
            // No session can take a checkpoint, and so none can begin to write, while the lock is held.
            let (_turn, writer) = (turn, this.store.write(&this.stores.indexes, false, || stop.check_wait())?);
            let (saved, target) = (load(writer.reader(), saved)?, load(writer.reader(), target)?);
            let (steps, mut unsaved) = restore::plan(&saved, &target);
            unsaved.extend(apply(this.workspace.root(), &steps, writer.reader(), stop)?);
            let left = (!unsaved.is_empty())
                .then(|| format!("{} could not be saved or put back, and stayed as found", name_some(&unsaved)));
            let moved = (saved.head != target.head && !target.head.is_empty()).then(|| {
                let now = if saved.head.is_empty() { "gone" } else { &saved.head };
                let (then, now) = (one_line(&target.head, 200), one_line(now, 200));
                format!("git's HEAD was {then} and is now {now}; a rewind changes only files, and no commit or branch")
            });
            Ok(left.into_iter().chain(moved).collect())
        })
        .await
    }

    /// Lists the files that restoring `target` over `saved` changes, ignored ones included.
    pub(crate) async fn restored_files(
        &self,
        saved: CheckpointId,
        target: CheckpointId,
    ) -> Outcome<Vec<FileChange>> {
        self.run(move |this, _| {
            let reader = this.read()?;
            let (saved, target) = (load(&reader, saved)?, load(&reader, target)?);
            let steps = restore::plan(&saved, &target).0.into_iter();
            Ok(steps
                .filter_map(|(now, then)| changes::describe(changes::as_file(now), changes::as_file(then)))
                .collect())
        })
        .await
    }

    /// Lists the files that the work in these intervals changed, in order.
    pub(crate) async fn changes(&self, intervals: Vec<Interval>) -> Outcome<Vec<FileChange>> {
        self.run(move |this, stop| {
            Ok(changes_in(&this.read()?, &intervals, stop)?.files().map(|it| it.0).collect())
        })
        .await
    }

    /// Lists the ignored files that are gone at `to`, and the `.env` files among those that differ. No diff shows these.
    pub(crate) async fn lost_ignored_files(
        &self,
        from: CheckpointId,
        to: CheckpointId,
    ) -> Outcome<Vec<FileChange>> {
        self.run(move |this, _| {
            let reader = this.read()?;
            let (before, after) = (load(&reader, from)?, load(&reader, to)?);
            let lost = before.differences(&after).into_iter().filter_map(|(old, new)| {
                let old = old.filter(|old| old.is_ignored && old.has_content())?;
                changes::describe(Some(old), new).filter(|_| new.is_none() || is_env_file(old.path()))
            });
            Ok(lost.take(MAX_NAMED).collect())
        })
        .await
    }

    /// Gives what the work in these intervals changed, as a diff for `git apply`.
    pub(crate) async fn patch(&self, intervals: Vec<Interval>) -> Outcome<Patch> {
        self.run(move |this, stop| {
            let (reader, mut patch) = (this.read()?, Patch::default());
            for (file, old, new) in changes_in(&reader, &intervals, stop)?.files() {
                stop.check()?;
                match patch::of(&reader, old, new, Audience::Git)? {
                    Some(text) if patch.text.len() + text.len() <= MAX_DIFF_BYTES => patch.text += &text,
                    _ => patch.left_out.push(file.path.clone()),
                }
                patch.files.push(file);
            }
            Ok(patch)
        })
        .await
    }

    /// Removes the session's checkpoints.
    pub(crate) async fn forget(&self) -> Outcome<()> {
        let turn = self.stores.turn_at(&self.store).await;
        self.run(move |this, stop| {
            let _turn = turn;
            Ok(this.sweep(stop).forget(&this.store, &this.session)?)
        })
        .await
    }

    /// Removes what a profile's limits no longer allow, for when it takes no checkpoints that would do so.
    pub(crate) async fn sweep_profile(profile: &str, settings: Arc<Settings>, clock: &Clock) {
        let (folder, now) = (settings.checkpoints.dir.join(profile), clock.now());
        Stop::run(move |stop| Sweep { settings: &settings, now, working: None, stop }.profile(&folder)).await;
    }

    fn sweep<'a>(&'a self, stop: &'a Stop) -> Sweep<'a> {
        Sweep {
            settings: &self.settings,
            now: self.clock.now(),
            working: Some((&self.store, &self.session)),
            stop,
        }
    }

    fn read(&self) -> Outcome<Reader> {
        self.store.read(&self.stores.indexes).map_err(gone_if_not_found)
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self, &Stop) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let this = self.clone();
        Stop::run(move |stop| work(&this, stop)).await
    }
}

fn gone_if_not_found(cause: io::Error) -> CheckpointError {
    if cause.kind() == io::ErrorKind::NotFound { CheckpointError::Gone } else { cause.into() }
}

fn load(reader: &Reader, id: CheckpointId) -> Outcome<Snapshot> {
    Snapshot::load(reader, id).map_err(gone_if_not_found)
}

fn changes_in(reader: &Reader, intervals: &[Interval], stop: &Stop) -> Outcome<Changes> {
    let mut changes = Changes::default();
    for Interval { from, to, is_work } in intervals {
        stop.check()?;
        let before = load(reader, *from)?;
        changes.note_restored(&before, *is_work);
        if from != to {
            changes.add(&before, &load(reader, *to)?, *is_work);
        }
    }
    Ok(changes)
}

/// Carries out the steps of a restore, and gives the paths that it left alone.
fn apply(folder: &Path, steps: &[restore::Step<'_>], reader: &Reader, stop: &Stop) -> Outcome<Vec<String>> {
    let shortfall = restore::apply(folder, steps, reader, stop)?;
    let Some((_, cause)) = shortfall.failed.first() else { return Ok(shortfall.unsaved) };
    let names = Vec::from_iter(shortfall.failed.iter().map(|(name, _)| name.clone()));
    Err(CheckpointError::Failed(format!("cannot put back {}: {cause}", name_some(&names))))
}

/// Names the first few paths, and counts the others.
pub(crate) fn name_some(paths: &[String]) -> String {
    crate::base::text::quote_first(paths.iter().map(String::as_str), MAX_NAMED)
}
