//! The settings of memory, skills and background learning.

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
    /// Whether the agent keeps its own notes in `MEMORY.md`, and those on each project in a `PROJECT.md`.
    memory_enabled: bool = true,
    /// Whether the agent keeps what it knows about the user in `USER.md`.
    user_profile_enabled: bool = true,
    /// How many user turns pass between reviews of memory. With 0, user turns start no review.
    nudge_interval: u32 = 10,
    /// The most characters (Unicode code points) that `MEMORY.md` may hold, and also each `PROJECT.md`. Each separator
    /// between entries counts as 3.
    memory_char_limit: NonZeroUsize = positive!(2200),
    /// The most characters (Unicode code points) that `USER.md` may hold. Each separator between entries counts as 3.
    user_char_limit: NonZeroUsize = positive!(1375),
});

section!(SkillSettings {
    /// How many tool iterations pass between reviews of skills. With 0, tool iterations start no review.
    creation_nudge_interval: u32 = 10,
    /// More folders in which sedulo looks for installed skills.
    #[serde(deserialize_with = "list")]
    external_dirs: Vec<PathBuf> = Vec::new(),
    /// The most characters that the list of skills may take in the system prompt.
    index_char_limit: usize = 6000,
});

section!(ReviewSettings {
    /// The most model calls that one review may make.
    max_iterations: NonZeroU32 = positive!(16),
    /// The toolsets that a review may use. You can add `file`, `terminal`, `session_search`, an MCP server's name, or a
    /// toolset of the host program. See [what a review can do with each](learning.md#other-tools-in-a-review).
    #[serde(deserialize_with = "list")]
    allowed_toolsets: Vec<String> = vec!["memory".to_owned(), "skills".to_owned()],
    /// Folders outside the workspace that a review may use, if `review.allowed_toolsets` includes `file`.
    #[serde(deserialize_with = "list")]
    extra_roots: Vec<PathBuf> = Vec::new(),
    /// Whether a review's tools may use the session's workspace. If not, the file tools have only `review.extra_roots`,
    /// and no command runs.
    use_workspace: bool = true,
    /// A file that replaces the built-in instructions for a review of memory.
    memory_prompt_path: Option<PathBuf> = None,
    /// A file that replaces the built-in instructions for a review of skills.
    skill_prompt_path: Option<PathBuf> = None,
    /// A file that replaces the built-in instructions for a review of both memory and skills.
    combined_prompt_path: Option<PathBuf> = None,
    /// Whether a session is reviewed less often while its reviews save nothing. Each such review doubles the session's
    /// intervals, up to eight times their usual length.
    adaptive: bool = false,
    /// How many seconds a review may take. The time for which it waits behind users' model calls does not count.
    timeout: Seconds = Seconds::new(600),
    /// How many seconds to wait before a failed review is tried again. The wait doubles after each attempt.
    retry_delay: Seconds = Seconds::new(1),
    /// How many seconds `sedulo ask` and `sedulo goal` wait for reviews to finish before they exit. With 0, they do not
    /// wait.
    #[serde(deserialize_with = "Seconds::or_zero")]
    exit_wait: Seconds = Seconds::new(30),
});

section!(CuratorSettings {
    /// Whether the curator runs on its own schedule.
    enabled: bool = true,
    /// The fewest hours between two scheduled runs of the curator.
    interval_hours: NonZeroU32 = positive!(168),
    /// How many hours a profile must have been idle before a scheduled run of the curator starts.
    min_idle_hours: u32 = 2,
    /// How many days a learned skill may go unused before the curator marks it as stale. A stretch with no use of the
    /// profile counts as 7 days at most.
    stale_after_days: NonZeroU32 = positive!(14),
    /// How many days a learned skill may go unused before the curator archives it. A stretch with no use of the profile
    /// counts as 7 days at most.
    archive_after_days: NonZeroU32 = positive!(30),
    /// Whether each run of the curator asks the model to merge skills that are nearly the same.
    consolidate: bool = false,
    /// How many of the snapshots that the curator takes before its runs are kept.
    keep_snapshots: NonZeroUsize = positive!(5),
    /// The most model calls that the curator may make while it merges skills.
    max_iterations: NonZeroU32 = positive!(64),
    /// How many seconds each of the curator's passes may take. All the trials of one run count as one pass.
    timeout: Seconds = Seconds::new(1800),
});

section!(TrialSettings {
    /// Whether each goal that has checks is stored as a [case](curator.md#cases) for the skills that it loads.
    record: bool = false,
    /// Whether the curator runs [trials](curator.md#trials) and acts on their results.
    auto: bool = false,
    /// The most pairs of sessions that one trial may run.
    max_pairs: NonZeroU32 = positive!(20),
    /// The most turns that each session of a trial may take.
    max_turns: NonZeroU32 = positive!(5),
    /// The most tokens that one run of a trial may use. All the trials in one run of the curator share one such budget.
    max_tokens: NonZeroU64 = positive!(2_000_000),
    /// How many of a trial's pairs of sessions may run at the same time.
    max_concurrent_pairs: NonZeroU32 = positive!(4),
    /// The most bytes that the files of one case may hold in all.
    max_case_bytes: NonZeroU64 = positive!(20 << 20),
});

section!(LearningSettings {
    /// Whether sedulo learns in the background. If this is false, the agent still has its memory and skill tools.
    enabled: bool = true,
    /// When background learning runs. With `auto`, it starts by itself. With `on_request`, it runs only when you ask,
    /// as with `sedulo review` or `sedulo curator run`.
    #[serde(deserialize_with = "word")]
    schedule: Schedule = Schedule::Auto,
    /// How often the sweep reviews short sessions: every 4 hours with `relaxed`, every 2 hours with `balanced`, and
    /// every hour with `aggressive`.
    #[serde(deserialize_with = "word")]
    cadence: Cadence = Cadence::Relaxed,
    /// Whether the changes that reviews and the curator make wait for your
    /// [approval](curator.md#tidying-and-proposals).
    approval: bool = false,
    /// Whether a background change to what `AGENT.md` says waits for your approval.
    hold_instructions: bool = true,
    /// The most tokens that learning may use in one UTC day. Once they are used, sweeps and the curator's model passes
    /// and trials wait for the next day. There is no limit unless this is set.
    daily_token_budget: Option<u64> = None,
    /// Whether a session is [reviewed](learning.md#when-a-review-runs) when it reaches an interval, after a goal that met
    /// a failure, and after a correction.
    review: bool = true,
    /// Whether sessions that are too short to start a review are reviewed on a schedule.
    sweep: bool = true,
    /// Whether reviews may create and edit skills.
    skills: bool = true,
    /// Whether the curator [merges memory entries](curator.md#tidying-and-proposals) that repeat or contradict each
    /// other.
    memory_consolidation: bool = false,
    /// Whether the curator [resolves repetitions and contradictions](curator.md#tidying-and-proposals) across
    /// `AGENT.md`, memory and recent notes.
    workspace_tidy: bool = false,
    /// Whether the curator [proposes improvements](curator.md#tidying-and-proposals) to the instructions in `AGENT.md`.
    instruction_proposals: bool = false,
});

/// Whether background learning starts by itself or only on request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Schedule {
    Auto,
    OnRequest,
}

impl MemorySettings {
    /// The most characters that this memory file may hold, or `None` if the file is switched off.
    pub(crate) fn limit(&self, target: MemoryTarget) -> Option<usize> {
        match target {
            MemoryTarget::Memory | MemoryTarget::Project => {
                self.memory_enabled.then_some(self.memory_char_limit.get())
            }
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
    /// What a review may change: memory, skills or both. Returns `None` if it may change neither.
    pub(crate) fn review_focus(&self) -> Option<Focus> {
        Focus::of(self.memory.is_on(), self.learning.skills).filter(|_| self.learning.enabled)
    }

    /// Whether background learning starts by itself.
    pub(crate) fn is_automatic(&self) -> bool {
        self.learning.enabled && self.learning.schedule == Schedule::Auto
    }

    /// The name of each kind of background learning, and whether it runs by itself under these settings.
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

    /// When the curator's next run and the next sweep are due, in that order. A job that is switched off gives `None`.
    pub(crate) fn next_jobs(&self, timetable: &Timetable, now: Timestamp) -> [Option<Timestamp>; 2] {
        let (learning, curator) = (&self.learning, &self.curator);
        let run = timetable
            .next_run(curator.interval_hours.get(), curator.min_idle_hours, now)
            .filter(|_| curator.enabled);
        let sweep = timetable
            .next_sweep(learning.cadence, now)
            .filter(|_| learning.sweep && self.review_focus().is_some());
        [run, sweep].map(|due| due.filter(|_| self.is_automatic()))
    }

    /// What a review that a session starts by itself may change. Returns `None` if sessions start none.
    pub(crate) fn automatic_review_focus(&self) -> Option<Focus> {
        self.review_focus().filter(|_| self.is_automatic() && self.learning.review)
    }

    /// How many user turns and tool iterations pass between reviews. An interval that is switched off is 0.
    pub(crate) fn review_intervals(&self) -> Intervals {
        self.automatic_review_focus().map_or_else(Intervals::default, |focus| Intervals {
            user_turns: self.memory.nudge_interval * u32::from(focus.on_memory()),
            tool_iterations: self.skills.creation_nudge_interval * u32::from(focus.on_skills()),
        })
    }

    /// Every setting that holds a path, so that the paths can be made absolute.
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
