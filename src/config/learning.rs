//! The settings of memory, skills and what is learned in the background.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::lists::list;
use super::model::word;
use super::{Seconds, Settings};
use crate::journal::Focus;
use crate::learning::reviews::Intervals;
use crate::learning::{Cadence, MemoryTarget, Timetable};

section!(MemorySettings {
    /// Whether `MEMORY.md` is used.
    memory_enabled: bool = true,
    /// Whether `USER.md` is used.
    user_profile_enabled: bool = true,
    /// User turns between reviews of memory; 0 is off.
    nudge_interval: u32 = 10,
    /// The size of `MEMORY.md` in code points, with 3 for each separator.
    memory_char_limit: NonZeroUsize = positive!(2200),
    /// The same for `USER.md`.
    user_char_limit: NonZeroUsize = positive!(1375),
});

section!(SkillSettings {
    /// Tool iterations between reviews of skills; 0 is off.
    creation_nudge_interval: u32 = 10,
    /// More folders of installed skills.
    #[serde(deserialize_with = "list")]
    external_dirs: Vec<PathBuf> = Vec::new(),
    /// The room for skills in the prompt.
    index_char_limit: usize = 6000,
});

section!(ReviewSettings {
    /// Model calls of one review.
    max_iterations: NonZeroU32 = positive!(16),
    /// Others are `file`, `terminal`, `session_search`, each MCP server's and a host's own.
    #[serde(deserialize_with = "list")]
    allowed_toolsets: Vec<String> = vec!["memory".to_owned(), "skills".to_owned()],
    /// Folders that a review allowed `file` may use besides the workspace.
    #[serde(deserialize_with = "list")]
    extra_roots: Vec<PathBuf> = Vec::new(),
    /// A file that replaces what a review of memory is told to look for.
    memory_prompt_path: Option<PathBuf> = None,
    /// The same for a review of skills.
    skill_prompt_path: Option<PathBuf> = None,
    /// The same for a review of both.
    combined_prompt_path: Option<PathBuf> = None,
    /// Doubles a session's intervals after each review that saves nothing, up to eight times as long.
    adaptive: bool = false,
    /// Time spent giving way to users does not count.
    timeout: Seconds = Seconds::new(600),
    /// Before the second attempt; it doubles.
    retry_delay: Seconds = Seconds::new(1),
    /// How long `ask` and `goal` wait for reviews; 0 is not at all.
    #[serde(deserialize_with = "Seconds::or_zero")]
    exit_wait: Seconds = Seconds::new(30),
});

section!(CuratorSettings {
    /// Whether it runs unasked.
    enabled: bool = true,
    /// The least time between such runs.
    interval_hours: NonZeroU32 = positive!(168),
    /// How long the profile must have been idle.
    min_idle_hours: u32 = 2,
    /// Unused days after which a learned skill is stale.
    stale_after_days: NonZeroU32 = positive!(14),
    /// Unused days after which it is archived.
    archive_after_days: NonZeroU32 = positive!(30),
    /// Whether each run merges near-duplicate skills.
    consolidate: bool = false,
    /// How many snapshots are kept.
    keep_snapshots: NonZeroUsize = positive!(5),
    /// Model calls of a consolidation.
    max_iterations: NonZeroU32 = positive!(64),
    /// For each pass, and for all of a run's trials.
    timeout: Seconds = Seconds::new(1800),
});

section!(TrialSettings {
    /// Whether a goal with checks is kept as a case for the skills that it loads.
    record: bool = false,
    /// Whether the curator runs [trials](curator.md#trials) and acts on them.
    auto: bool = false,
    /// Pairs of one trial.
    max_pairs: NonZeroU32 = positive!(20),
    /// Turns of each of its sessions.
    max_turns: NonZeroU32 = positive!(5),
    /// For one run of a trial, or for all the trials of one curator's run.
    max_tokens: NonZeroU64 = positive!(2_000_000),
    /// Pairs that run at once.
    max_concurrent_pairs: NonZeroU32 = positive!(4),
    /// The size of one case's files.
    max_case_bytes: NonZeroU64 = positive!(20 << 20),
});

section!(LearningSettings {
    /// Off, nothing is learned in the background; the agent keeps its tools.
    enabled: bool = true,
    /// With `on_request`, only `sedulo review` and `sedulo curator run` learn.
    #[serde(deserialize_with = "word")]
    schedule: Schedule = Schedule::Auto,
    /// At most 6 sweeps a day; `balanced` 12, `aggressive` 24.
    #[serde(deserialize_with = "word")]
    cadence: Cadence = Cadence::Relaxed,
    /// Whether all background learning waits for you.
    approval: bool = false,
    /// Whether a change to `AGENT.md` waits for you.
    hold_instructions: bool = true,
    /// Once a UTC day's learning has cost this, sweeps and the curator's model passes and trials wait.
    daily_token_budget: Option<u64> = None,
    /// Whether counters start reviews.
    review: bool = true,
    /// Whether short sessions are reviewed on a schedule.
    sweep: bool = true,
    /// Whether reviews may write skills.
    skills: bool = true,
    /// One of the [further passes](curator.md#tidying-and-proposals): over memory.
    memory_consolidation: bool = false,
    /// The one over instructions, memory and notes.
    workspace_tidy: bool = false,
    /// The one that sharpens `AGENT.md`.
    instruction_proposals: bool = false,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Schedule {
    Auto,
    OnRequest,
}

impl MemorySettings {
    /// The limit of a memory that is switched on.
    pub(crate) fn limit(&self, target: MemoryTarget) -> Option<usize> {
        match target {
            MemoryTarget::Memory => self.memory_enabled.then_some(self.memory_char_limit.get()),
            MemoryTarget::User => self.user_profile_enabled.then_some(self.user_char_limit.get()),
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.memory_enabled || self.user_profile_enabled
    }
}

impl ReviewSettings {
    pub(crate) fn prompt_path(&self, focus: Focus) -> Option<&PathBuf> {
        match focus {
            Focus::Memory => self.memory_prompt_path.as_ref(),
            Focus::Skills => self.skill_prompt_path.as_ref(),
            Focus::Combined => self.combined_prompt_path.as_ref(),
        }
    }
}

impl Settings {
    /// What a review may look for.
    pub(crate) fn review_focus(&self) -> Option<Focus> {
        Focus::of(self.memory.is_on(), self.learning.skills).filter(|_| self.learning.enabled)
    }

    /// Whether any background work starts unasked.
    pub(crate) fn is_automatic(&self) -> bool {
        self.learning.enabled && self.learning.schedule == Schedule::Auto
    }

    /// Whether each behaviour runs unasked.
    pub(crate) fn switches(&self) -> [(&'static str, bool); 9] {
        let (learning, curator, reviews) = (&self.learning, &self.curator, self.review_focus().is_some());
        let switches = [
            ("review", learning.review && reviews),
            ("sweep", learning.sweep && reviews),
            ("skill_learning", learning.skills && (learning.review || learning.sweep)),
            ("curator", curator.enabled),
            ("consolidation", curator.enabled && curator.consolidate),
            ("trials", curator.enabled && self.trials.auto),
            ("memory_consolidation", curator.enabled && learning.memory_consolidation),
            ("workspace_tidy", curator.enabled && learning.workspace_tidy),
            ("instruction_proposals", curator.enabled && learning.instruction_proposals),
        ];
        switches.map(|(name, on)| (name, on && self.is_automatic()))
    }

    /// When the curator and the sweep are next due.
    pub(crate) fn next_jobs(&self, timetable: &Timetable) -> [Option<Timestamp>; 2] {
        let (learning, curator) = (&self.learning, &self.curator);
        let run = timetable
            .next_run(curator.interval_hours.get(), curator.min_idle_hours)
            .filter(|_| curator.enabled);
        let sweep = timetable
            .next_sweep(learning.cadence)
            .filter(|_| learning.sweep && self.review_focus().is_some());
        [run, sweep].map(|due| due.filter(|_| self.is_automatic()))
    }

    pub(crate) fn review_intervals(&self) -> Intervals {
        self.review_focus().filter(|_| self.is_automatic() && self.learning.review).map_or_else(
            Intervals::default,
            |focus| Intervals {
                user_turns: self.memory.nudge_interval * u32::from(focus.on_memory()),
                tool_iterations: self.skills.creation_nudge_interval * u32::from(focus.on_skills()),
            },
        )
    }

    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let ReviewSettings {
            extra_roots, memory_prompt_path, skill_prompt_path, combined_prompt_path, ..
        } = &mut self.review;
        let prompts = [memory_prompt_path, skill_prompt_path, combined_prompt_path].into_iter().flatten();
        self.skills
            .external_dirs
            .iter_mut()
            .chain(extra_roots)
            .chain(prompts)
            .chain(&mut self.sandbox.caches)
            .chain(&mut self.sandbox.writable)
            .chain(&mut self.sandbox.readable)
            .chain(&mut self.server.workspace_roots)
    }
}
