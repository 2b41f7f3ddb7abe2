//! The settings of memory, skills and what is learned in the background.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::lists::list;
use super::model::word;
use super::{Seconds, Settings};
use crate::learning::{Cadence, Focus, Intervals, MemoryTarget, Timetable};

section!(MemorySettings {
    memory_enabled: bool = true,
    user_profile_enabled: bool = true,
    nudge_interval: u32 = 10,
    memory_char_limit: NonZeroUsize = positive!(2200),
    user_char_limit: NonZeroUsize = positive!(1375),
});

section!(SkillSettings {
    creation_nudge_interval: u32 = 10,
    #[serde(deserialize_with = "list")]
    external_dirs: Vec<PathBuf> = Vec::new(),
    index_char_limit: usize = 6000,
});

section!(ReviewSettings {
    max_iterations: NonZeroU32 = positive!(16),
    #[serde(deserialize_with = "list")]
    allowed_toolsets: Vec<String> = vec!["memory".to_owned(), "skills".to_owned()],
    #[serde(deserialize_with = "list")]
    extra_roots: Vec<PathBuf> = Vec::new(),
    memory_prompt_path: Option<PathBuf> = None,
    skill_prompt_path: Option<PathBuf> = None,
    combined_prompt_path: Option<PathBuf> = None,
    adaptive: bool = false,
    timeout: Seconds = Seconds::new(600),
    retry_delay: Seconds = Seconds::new(1),
    #[serde(deserialize_with = "Seconds::or_zero")]
    exit_wait: Seconds = Seconds::new(30),
});

section!(CuratorSettings {
    enabled: bool = true,
    interval_hours: NonZeroU32 = positive!(168),
    min_idle_hours: u32 = 2,
    stale_after_days: NonZeroU32 = positive!(14),
    archive_after_days: NonZeroU32 = positive!(30),
    consolidate: bool = false,
    keep_snapshots: NonZeroUsize = positive!(5),
    max_iterations: NonZeroU32 = positive!(64),
    timeout: Seconds = Seconds::new(1800),
});

section!(TrialSettings {
    record: bool = false,
    auto: bool = false,
    max_pairs: NonZeroU32 = positive!(20),
    max_turns: NonZeroU32 = positive!(5),
    max_tokens: NonZeroU64 = positive!(2_000_000),
    max_concurrent_pairs: NonZeroU32 = positive!(4),
    max_case_bytes: NonZeroU64 = positive!(20 << 20),
});

section!(LearningSettings {
    enabled: bool = true,
    #[serde(deserialize_with = "word")]
    schedule: Schedule = Schedule::Auto,
    #[serde(deserialize_with = "word")]
    cadence: Cadence = Cadence::Relaxed,
    approval: bool = false,
    hold_instructions: bool = true,
    daily_token_budget: Option<u64> = None,
    review: bool = true,
    sweep: bool = true,
    skills: bool = true,
    memory_consolidation: bool = false,
    workspace_tidy: bool = false,
    instruction_proposals: bool = false,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
