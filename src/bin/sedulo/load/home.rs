//! Starts the runtime that a load test runs in, checks its storage afterwards, and leaves its home as it was.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sedulo::{Error, Profile, Runtime, RuntimeBuilder};

use super::args::LoadArgs;
use super::tally::{Receipt, Recorder};
use super::target::Messages;
use crate::common::exit::Failure;
use crate::common::flags::Global;
use crate::common::output;
use crate::common::removal::remove_folder;
use crate::common::runtime::SHUTDOWN_DEADLINE;

const DEFAULT_MAX_CONCURRENCY: u32 = 256;
const DEFAULT_MAX_LIVE_SESSIONS: u32 = 10_000;
/// The calls beyond one for each session that may be under way, for reviews.
const SPARE_CALLS: u32 = 64;

pub struct Home<'a> {
    global: &'a Global,
    args: &'a LoadArgs,
    folder: PathBuf,
    mock_url: Option<String>,
    /// Whether this run makes the folder.
    is_new: bool,
    /// The files at the top of the folder when the runtime had started.
    first_files: BTreeSet<OsString>,
    /// The default limits that were raised so that all sessions can be live at once.
    pub raised: Vec<(&'static str, u32)>,
}

impl<'a> Home<'a> {
    pub fn new(global: &'a Global, args: &'a LoadArgs, scratch: &Path, mock_url: Option<String>) -> Self {
        let folder = global.home.clone().unwrap_or_else(|| scratch.join("home"));
        let is_new = folder.symlink_metadata().is_err();
        Self { global, args, folder, mock_url, is_new, first_files: BTreeSet::new(), raised: Vec::new() }
    }

    pub async fn start(&mut self, recorder: Arc<Recorder>) -> Result<Runtime, Failure> {
        self.raised = self.limits_to_raise().await?;
        let runtime = self.builder().monitor(recorder).build().await?;
        runtime.warnings().iter().for_each(|warning| output::warn(warning));
        self.first_files = self.files();
        Ok(runtime)
    }

    /// A number of sessions at once needs limits that allow it. A limit that the user has set stays, and so do all limits
    /// when sessions arrive at a rate, since the point is then to see which gives way.
    async fn limits_to_raise(&self) -> Result<Vec<(&'static str, u32)>, Failure> {
        let Some(sessions) = self.args.sessions_at_once() else { return Ok(Vec::new()) };
        let limits = [
            ("model.max_concurrency", DEFAULT_MAX_CONCURRENCY, sessions.saturating_add(SPARE_CALLS)),
            ("runtime.max_live_sessions", DEFAULT_MAX_LIVE_SESSIONS, sessions),
        ];
        let mut limits = Vec::from_iter(limits.into_iter().filter(|(_, usual, needed)| needed > usual));
        let has_variable = |key: &str| {
            std::env::var_os(format!("SEDULO_{}", key.replace('.', "__").to_uppercase())).is_some()
        };
        limits.retain(|(key, ..)| !has_variable(key));
        if !limits.is_empty() && !self.is_new {
            let runtime = self.builder().build().await?;
            limits.retain(|(key, usual, _)| {
                runtime.setting::<Option<u32>>(key).is_ok_and(|set| set.is_none_or(|set| set == *usual))
            });
            runtime.shutdown(SHUTDOWN_DEADLINE).await?;
        }
        Ok(limits.into_iter().map(|(key, _, needed)| (key, needed)).collect())
    }

    fn builder(&self) -> RuntimeBuilder {
        let (args, mut builder) = (self.args, self.global.builder().home(&self.folder));
        builder = self.raised.iter().fold(builder, |builder, (key, limit)| builder.set(*key, limit));
        builder = builder.set("learning.enabled", args.learns());
        builder = builder.set("curator.enabled", false).set("learning.sweep", false);
        if args.learns() {
            // A goal counts as one user turn, so with the default interval no review would look at memory.
            builder = builder.set("memory.nudge_interval", 1);
        }
        let Some(url) = &self.mock_url else { return builder };
        // The home's settings may name paid models, so point every kind of model call at the built-in server.
        for section in
            ["model", "auxiliary.goal_judge", "auxiliary.background_review", "auxiliary.compression"]
        {
            for (key, value) in [("provider", "custom"), ("name", "mock"), ("base_url", url)] {
                builder = builder.set(format!("{section}.{key}"), value);
            }
        }
        let timeout_seconds = args.script.model_timeout().as_secs_f64();
        builder.set("model.first_output_timeout", timeout_seconds).set("model.idle_timeout", timeout_seconds)
    }

    /// Compares the messages that a newly started runtime finds with those that the test's runtime acknowledged, and then
    /// erases the profiles. The test's runtime must have shut down.
    pub async fn verify_and_erase(
        &self,
        profiles: &[String],
        receipts: Vec<Receipt>,
    ) -> Result<Messages, Failure> {
        let runtime = self.builder().build().await?;
        let handles: Vec<_> = profiles.iter().map(|name| runtime.profile(name)).collect::<Result<_, _>>()?;
        let messages = count_messages(&handles, receipts).await;
        // Removing a folder costs far less than erasing each session in it.
        let goes_whole = !self.args.keep && self.holds_only(&runtime, profiles).await;
        let mut erased = Ok(());
        for profile in handles.iter().filter(|_| !self.args.keep && !goes_whole) {
            erased = erased.and(profile.erase().await);
        }
        if let Err(error) = erased {
            output::warn(&format!("{error}. {}", self.how_to_erase(profiles)));
        }
        runtime.shutdown(SHUTDOWN_DEADLINE).await?;
        if goes_whole {
            remove_folder(&self.folder)?;
        }
        Ok(messages?)
    }

    pub fn how_to_erase(&self, profiles: &[String]) -> String {
        let home = self.folder.display();
        format!(
            "To erase the run's profiles ({}), run `sedulo profiles erase NAME --yes --home {home}`",
            super::listed(profiles)
        )
    }

    /// Whether this run made the home, all its storage is in that folder, and nobody else has begun to use it.
    async fn holds_only(&self, runtime: &Runtime, profiles: &[String]) -> bool {
        let has_database = std::env::var_os("SEDULO_STORAGE__URL").is_some_and(|url| !url.is_empty());
        if !self.is_new || has_database {
            return false;
        } else if self.global.home.is_none() {
            return true;
        }
        let is_default_unused = async || {
            let sessions = runtime.profile(Profile::DEFAULT).ok()?.sessions(None, 1).await.ok()?;
            Some(sessions.is_empty() && !self.folder.join("profiles").join(Profile::DEFAULT).exists())
        };
        let is_expected = |name: &String| name == Profile::DEFAULT || profiles.contains(name);
        self.files().is_subset(&self.first_files)
            && !self.folder.join("skills").exists()
            && runtime.profiles().await.is_ok_and(|names| names.iter().all(is_expected))
            && is_default_unused().await == Some(true)
    }

    fn files(&self) -> BTreeSet<OsString> {
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()))
            .map(|entry| entry.file_name())
            .collect()
    }
}

async fn count_messages(profiles: &[Profile], receipts: Vec<Receipt>) -> sedulo::Result<Messages> {
    let mut found = Messages::default();
    for Receipt { session, profile, messages } in receipts {
        let stored = match profiles[profile as usize].message_count(session).await {
            Err(Error::SessionNotFound(_)) => 0,
            stored => stored?,
        };
        found.add_session(messages, stored);
    }
    Ok(found)
}
