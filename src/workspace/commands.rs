//! What all the commands of one session share: a sandbox and the background processes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::unix::pipe::Receiver;

use super::git_guard::GitGuard;
use super::processes::Processes;
use super::sandbox::{Confinement, Enforcement, Policy, Purpose, Sandbox, SandboxedCommand, caches_made_by};
use super::scratch::Scratch;
use super::{Workspace, blocking};
use crate::base::secrets::Secrets;
use crate::config::Settings;

#[derive(Debug)]
pub(crate) struct Commands {
    profile: Arc<str>,
    /// The folders of the profile's skills, which every command may read.
    skills: Arc<[PathBuf]>,
    settings: Arc<Settings>,
    workspace: Workspace,
    pub(crate) processes: Processes,
    /// The sandbox, which is made for the first command.
    sandbox: tokio::sync::Mutex<Option<Arc<GuardedSandbox>>>,
}

/// A sandbox, with the guard of the repositories that its commands can write to.
#[derive(Debug)]
pub(super) struct GuardedSandbox {
    sandbox: Sandbox,
    guard: Mutex<GitGuard>,
}

/// A command in the sandbox. Its changes to git's hooks and settings are taken back however it ends.
pub(super) struct GuardedCommand {
    pub(super) command: SandboxedCommand,
    /// This is dropped after the command, so nothing of the command runs any more when the guard looks.
    pending: PendingTakeBack,
}

struct PendingTakeBack(Option<Arc<GuardedSandbox>>);

impl Commands {
    pub(crate) fn new(
        profile: Arc<str>,
        skills: Arc<[PathBuf]>,
        settings: Arc<Settings>,
        workspace: Workspace,
    ) -> Self {
        let (processes, sandbox) = Default::default();
        Self { profile, skills, settings, workspace, processes, sandbox }
    }

    pub(super) fn scratch(&self) -> &Arc<Scratch> {
        &self.workspace.scratch
    }

    /// Whether any command has run, so that the session holds a temporary folder and probably a sandbox.
    pub(crate) fn have_run(&self) -> bool {
        self.scratch().path().is_some()
    }

    pub(crate) fn confinement(&self) -> Confinement {
        Confinement::of(&self.settings.sandbox, &self.workspace.root, &self.workspace.home)
    }

    /// What the sandbox enforces, if a command has made one.
    pub(crate) async fn enforcement(&self) -> Option<Enforcement> {
        self.sandbox.lock().await.as_ref().map(|guarded| guarded.sandbox.enforcement())
    }

    pub(super) fn policy(&self, secrets: &Arc<Secrets>) -> Policy {
        Policy {
            workspace: self.workspace.root.clone(),
            home: self.workspace.home.clone(),
            profile: self.profile.clone(),
            skills: self.skills.clone(),
            scratch: self.scratch().path().map(Path::to_owned),
            settings: self.settings.clone(),
            secrets: secrets.clone(),
        }
    }

    /// Starts a command in the session's sandbox. Returns it with the pipe that has its output.
    pub(super) async fn spawn_sandboxed(
        &self,
        folder: &Path,
        script: &str,
        purpose: Purpose,
        secrets: &Arc<Secrets>,
    ) -> io::Result<(GuardedCommand, Receiver)> {
        // The lock is held until the command has started, so that another cannot take the sandbox for an idle one.
        let mut current = self.sandbox.lock().await;
        let (existing, wanted) = (current.clone(), caches_made_by(script, &self.settings.sandbox));
        let usable = blocking(move || {
            wanted.iter().for_each(|cache| drop(std::fs::create_dir_all(cache)));
            existing.filter(|guarded| guarded.prepare(purpose))
        })
        .await;
        let guarded = match usable {
            Some(guarded) => guarded,
            None => {
                // The old sandbox goes first, so that the new one can have its layer over the caches.
                let old = current.take();
                blocking(move || drop(old)).await;
                current.insert(Box::pin(self.start_sandbox(secrets)).await?).clone()
            }
        };
        let (folder, script) = (folder.to_owned(), script.to_owned());
        // A task starts the command, so that one which is cancelled just then is still found and ended.
        let starting = tokio::spawn(async move {
            let pending = PendingTakeBack(Some(guarded.clone()));
            let (command, output) = guarded.sandbox.spawn(&folder, &script).await?;
            Ok((GuardedCommand { command, pending }, output))
        });
        starting.await?
    }

    async fn start_sandbox(&self, secrets: &Arc<Secrets>) -> io::Result<Arc<GuardedSandbox>> {
        self.scratch().make()?;
        let sandbox = Sandbox::start(self.policy(secrets)).await?;
        let (workspace, settings) = (self.workspace.root.to_path_buf(), self.settings.clone());
        Ok(blocking(move || {
            let others = settings.sandbox.writable.iter().flat_map(|path| path.canonicalize());
            let roots = [workspace]
                .into_iter()
                .chain(sandbox.git_folder().map(Path::to_owned))
                .chain(others)
                .collect();
            let mut guard = GitGuard::new(roots, sandbox.frozen_hooks().map(Path::to_owned));
            guard.accept();
            Arc::new(GuardedSandbox { sandbox, guard: Mutex::new(guard) })
        })
        .await)
    }
}

impl GuardedSandbox {
    /// Gets ready for a command. Returns false if the command needs a new sandbox.
    fn prepare(self: &Arc<Self>, purpose: Purpose) -> bool {
        // Besides the session and the caller, only a command that has not been guarded yet holds the sandbox.
        let is_guarded = Arc::strong_count(self) <= 2;
        if is_guarded && !self.sandbox.has_processes() {
            self.guard.lock().accept();
        }
        !self.sandbox.needs_renewal(purpose)
    }

    fn take_back_unseen(&self) {
        if let Some(note) = self.guard.lock().take_back() {
            tracing::warn!("{note}");
        }
    }
}

impl Drop for GuardedSandbox {
    fn drop(&mut self) {
        if self.sandbox.has_processes() {
            self.sandbox.end_processes();
            self.take_back_unseen();
        }
    }
}

impl GuardedCommand {
    /// Ends the command's processes, takes back what they planted, and says what that was. This blocks.
    pub(super) fn end(self) -> Option<String> {
        let Self { mut command, pending } = self;
        command.session.end();
        drop(command);
        pending.take_back()
    }
}

impl PendingTakeBack {
    fn take_back(mut self) -> Option<String> {
        self.0.take().and_then(|guarded| guarded.guard.lock().take_back())
    }
}

impl Drop for PendingTakeBack {
    fn drop(&mut self) {
        // A cancelled call cannot wait for another thread, and sedulo may be about to exit.
        self.0.iter().for_each(|guarded| guarded.take_back_unseen());
    }
}
