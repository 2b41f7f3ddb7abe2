//! `Trial`, the builder through which a host runs a trial of one skill.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::skills::Skills;
use crate::actors::shared::messages::{ReadTrialInput, TrialInput};
use crate::actors::shared::trials::run::{TrialRun, TrialTokens};
use crate::base::error::{Error, Result};
use crate::learning::trials::TrialReport;

type Observer = Arc<dyn Fn(&TrialReport, u32) + Send + Sync>;

/// Measures whether a skill helps, by running the same goals with and without it in scratch folders. [`Skills::trial`]
/// returns one.
///
/// A limit that is not set here comes from the settings `trials.*`.
#[derive(Clone)]
#[must_use]
pub struct Trial {
    skills: Skills,
    name: String,
    file: Option<PathBuf>,
    max_turns: Option<u32>,
    max_pairs: Option<u32>,
    max_tokens: Option<u64>,
    on_progress: Observer,
}

impl Trial {
    pub(super) fn new(skills: Skills, name: &str) -> Self {
        Self {
            skills,
            name: name.to_owned(),
            file: None,
            max_turns: None,
            max_pairs: None,
            max_tokens: None,
            on_progress: Arc::new(|_, _| {}),
        }
    }

    /// Uses the cases of this TOML file in place of the stored ones. They are stored for later trials.
    pub fn cases(self, file: impl Into<PathBuf>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    /// Limits the turns of each session.
    pub fn max_turns(self, turns: u32) -> Self {
        Self { max_turns: Some(turns), ..self }
    }

    /// Limits the number of pairs of sessions, counting those of earlier runs too.
    pub fn max_pairs(self, pairs: u32) -> Self {
        Self { max_pairs: Some(pairs), ..self }
    }

    /// Limits the tokens of this run. Model calls that are under way when the tokens run out are allowed to finish.
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// Calls `observer` with the report so far and the limit on pairs, at the start and after each pair. The observer
    /// must not block.
    pub fn on_progress(self, observer: impl Fn(&TrialReport, u32) + Send + Sync + 'static) -> Self {
        Self { on_progress: Arc::new(observer), ..self }
    }

    /// Runs pairs of sessions until the verdict is clear or a budget is spent. Dropping the future stops the trial.
    ///
    /// The trial continues from where its last run stopped, unless the skill, the written cases or the turn limit
    /// has changed. Each model has a trial of its own.
    pub async fn run(self) -> Result<TrialReport> {
        let Self {
            skills: Skills { profile: handle, workspace },
            name,
            file,
            max_turns,
            max_pairs,
            max_tokens,
            on_progress,
        } = self;
        if [max_turns, max_pairs].contains(&Some(0)) || max_tokens == Some(0) {
            return Err(Error::InvalidInput(
                "a budget of zero allows no trial; give at least one turn, pair and token".to_owned(),
            ));
        }
        let (services, profile) = (handle.core.services.clone(), handle.state.clone());
        let secrets = services.secrets.clone();
        let cases_are_new = file.is_some();
        let defaults = &handle.state.settings.trials;
        let TrialInput { comparison, cases, warnings } =
            profile.ask(ReadTrialInput { workspace, name, cases_file: file, secrets }).await?;
        let max_pairs = max_pairs.unwrap_or(defaults.max_pairs.get());
        let tokens = TrialTokens::of(max_tokens.unwrap_or(defaults.max_tokens.get()));
        let trial = TrialRun {
            services,
            profile,
            comparison,
            cases,
            cases_are_new,
            warnings,
            unattended: None,
            max_turns,
            max_pairs,
            tokens,
        };
        let trying = async move || trial.run(&|report| on_progress(report, max_pairs)).await;
        Ok(handle.state.worker.run(trying).await?.report)
    }
}

impl fmt::Debug for Trial {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Trial").field(&self.name).finish()
    }
}
