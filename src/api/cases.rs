//! Gives a host the cases of a file, so that it can run them in sessions of its own.

use std::path::{Path, PathBuf};

use super::runtime::Runtime;
use crate::base::error::Result;
use crate::goal::Goal;
use crate::learning::trials;
use crate::library::trials::read_suite;
use crate::workspace::{ProjectSkills, lay_out};

/// What a file of cases holds. [`Eval`](crate::Eval) reads the same format.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cases {
    /// The cases, in the file's order. There is at least one.
    pub cases: Vec<Case>,
    /// The only tools and toolsets that the agent is to have, if the file names any.
    pub tools: Option<Vec<String>>,
    /// Which of the starting files were left out, and why.
    pub warnings: Vec<String>,
}

/// A goal with its checks and its starting files.
#[derive(Clone, Debug)]
pub struct Case {
    case: trials::Case,
    max_turns: u32,
}

impl Case {
    /// Writes the starting files into a folder that is new or empty. This blocks.
    pub fn write_files(&self, folder: &Path) -> std::io::Result<()> {
        lay_out(folder, &self.case.files)
    }

    /// Returns the goal for a copy of the starting files in `folder`. Its checks alone decide it, with no judge.
    pub fn goal_at(&self, folder: &Path) -> Goal {
        self.case.goal_at(&folder.to_string_lossy())
    }

    /// Returns how many turns the case may take.
    pub fn max_turns(&self) -> u32 {
        self.max_turns
    }
}

impl Runtime {
    /// Reads a TOML file of cases, with their starting files.
    #[doc(hidden)]
    pub async fn read_cases(&self, file: impl Into<PathBuf>) -> Result<Cases> {
        let (file, services, settings) = (file.into(), self.0.services.clone(), self.0.settings.base.clone());
        let usual_turns = settings.trials.max_turns.get();
        let read =
            move || read_suite(&file, &[], &services.home, &settings, &services.secrets, ProjectSkills::Kept);
        let suite = self.0.threads.next_worker().blocking(read).await??;
        let cases = suite
            .cases
            .into_iter()
            .map(|it| Case { case: it.case, max_turns: it.max_turns.unwrap_or(usual_turns) });
        Ok(Cases { cases: cases.collect(), tools: suite.tools, warnings: suite.warnings })
    }
}
