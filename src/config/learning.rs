//! The settings of memory, skills and what is learned in the background.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::lists::list;
use super::{Seconds, Settings};
use crate::learning::{Focus, Intervals, MemoryTarget};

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
    interval_hours: NonZeroU32 = positive!(168),
    min_idle_hours: u32 = 2,
    stale_after_days: NonZeroU32 = positive!(14),
    archive_after_days: NonZeroU32 = positive!(30),
    consolidate: bool = false,
});

section!(LearningSettings { enabled: bool = true });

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
        Focus::of(self.memory.is_on(), true).filter(|_| self.learning.enabled)
    }

    pub(crate) fn review_intervals(&self) -> Intervals {
        self.review_focus().map_or_else(Intervals::default, |focus| Intervals {
            user_turns: self.memory.nudge_interval * u32::from(focus.on_memory()),
            tool_iterations: self.skills.creation_nudge_interval * u32::from(focus.on_skills()),
        })
    }

    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let ReviewSettings {
            extra_roots, memory_prompt_path, skill_prompt_path, combined_prompt_path, ..
        } = &mut self.review;
        let prompts = [memory_prompt_path, skill_prompt_path, combined_prompt_path].into_iter().flatten();
        self.skills.external_dirs.iter_mut().chain(extra_roots).chain(prompts)
    }
}
