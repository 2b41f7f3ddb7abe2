//! `Eval`, the builder through which a host runs its own goals as a benchmark.

mod arms;
mod history;
mod run;
mod stored;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::Profile;
use crate::base::error::{Error, Result};
use crate::events::Event;
use crate::learning::trials::eval::{EvalReport, EvalRun};
use crate::transcript::Usage;

const MAX_REPEATS: u32 = 100;
const MAX_MODELS: usize = 16;
const MAX_GOALS: u32 = 100;

type ProgressObserver = Arc<dyn Fn(&EvalReport, Option<&EvalRun>) + Send + Sync>;
type EventObserver = Arc<dyn Fn(&Event) + Send + Sync>;

/// Runs goals as a benchmark, in private copies and scratch homes. [`Profile::eval`] and [`Profile::eval_history`]
/// return one.
///
/// It changes no workspace, and none of the profile's memory and skills. It stores only its results.
#[derive(Clone)]
#[must_use]
pub struct Eval {
    profile: Profile,
    source: Source,
    outputs: Vec<PathBuf>,
    models: Vec<String>,
    repeats: u32,
    learning: bool,
    max_turns: Option<u32>,
    /// In millionths of a US dollar.
    max_cost: Option<u64>,
    is_fresh: bool,
    is_dry_run: bool,
    on_progress: ProgressObserver,
    on_event: EventObserver,
}

#[derive(Clone, Debug)]
enum Source {
    File(PathBuf),
    /// This many of the latest goals.
    History(u32),
}

impl Profile {
    /// Returns an eval of the cases in this TOML file.
    pub fn eval(&self, cases: impl Into<PathBuf>) -> Eval {
        Eval::new(self.clone(), Source::File(cases.into()))
    }

    /// Returns an eval of the profile's latest finished goals, at most `goals` of them. Each starts from the files of
    /// its first checkpoint.
    pub fn eval_history(&self, goals: u32) -> Eval {
        Eval::new(self.clone(), Source::History(goals))
    }
}

impl Eval {
    fn new(profile: Profile, source: Source) -> Self {
        Self {
            profile,
            source,
            outputs: Vec::new(),
            models: Vec::new(),
            repeats: 1,
            learning: false,
            max_turns: None,
            max_cost: None,
            is_fresh: false,
            is_dry_run: false,
            on_progress: Arc::new(|_, _| {}),
            on_event: Arc::new(|_| {}),
        }
    }

    /// Runs the cases on each of these models of the profile's server, and compares the others with the first.
    pub fn models(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { models: names.into_iter().map(|name| name.into().trim().to_owned()).collect(), ..self }
    }

    /// Goes through the cases this many times. An arm that learns starts each time with nothing learned.
    pub fn repeat(self, times: u32) -> Self {
        Self { repeats: times, ..self }
    }

    /// Runs each model twice: once without learning, and once learning from each case before it starts the next.
    pub fn learning(self) -> Self {
        Self { learning: true, ..self }
    }

    /// Gives every case this turn limit, in place of its own.
    pub fn max_turns(self, turns: u32) -> Self {
        Self { max_turns: Some(turns), ..self }
    }

    /// Limits what this call spends, in US dollars. It needs the price of each model. A model call or a review that is
    /// under way when the money runs out is allowed to finish.
    pub fn max_cost(self, dollars: f64) -> Self {
        Self { max_cost: Some(Usage::micro_usd(dollars).unwrap_or(0)), ..self }
    }

    /// Names a file to which you write this eval's results, so that it is no starting file of a case in the same folder.
    #[doc(hidden)]
    pub fn output_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.outputs.push(path.into());
        self
    }

    /// Forgets the runs that earlier calls made of these cases and arms.
    pub fn fresh(self) -> Self {
        Self { is_fresh: true, ..self }
    }

    /// Makes no run and calls no model, but reports the earlier runs and how many remain.
    pub fn dry_run(self) -> Self {
        Self { is_dry_run: true, ..self }
    }

    /// Calls `observer` with the report so far: once before any model is called, and then after each try, with its run
    /// if it counts. The observer must not block.
    pub fn on_progress(
        self,
        observer: impl Fn(&EvalReport, Option<&EvalRun>) + Send + Sync + 'static,
    ) -> Self {
        Self { on_progress: Arc::new(observer), ..self }
    }

    /// Calls `observer` with each event of each run's goal. The observer must not block.
    pub fn on_event(self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { on_event: Arc::new(observer), ..self }
    }

    /// Makes the runs that earlier calls have not made, one at a time.
    ///
    /// Each run is stored as it ends, so dropping the future loses only the one that is under way. An outage or the
    /// limit on cost is no error: [`EvalReport::stopped`] names it.
    pub async fn run(self) -> Result<EvalReport> {
        self.validate().map_err(Error::InvalidInput)?;
        let (worker, closing) =
            (self.profile.state.worker.clone(), self.profile.core.services.closing.clone());
        let running =
            async move || closing.run_until_cancelled(run::run(self)).await.ok_or(Error::ShutDown)?;
        worker.run(running).await
    }

    fn validate(&self) -> Result<(), String> {
        let is_listed_twice = |(index, name): (usize, &String)| self.models[..index].contains(name);
        Err(if !(1..=MAX_REPEATS).contains(&self.repeats) {
            format!("the cases can be run 1 to {MAX_REPEATS} times; give such a number of repeats")
        } else if matches!(self.source, Source::History(goals) if !(1..=MAX_GOALS).contains(&goals)) {
            format!("an eval has 1 to {MAX_GOALS} cases; ask for such a number of goals")
        } else if self.max_turns == Some(0) || self.max_cost == Some(0) {
            "a budget of zero allows no work; give at least one turn, and dollars above zero".to_owned()
        } else if self.models.len() > MAX_MODELS {
            format!("an eval compares at most {MAX_MODELS} models; name fewer")
        } else if self.models.iter().any(String::is_empty) {
            "a model's name is empty; separate the names with single commas".to_owned()
        } else if self.models.iter().enumerate().any(is_listed_twice) {
            "a model is named twice; name it once, and repeat the cases instead".to_owned()
        } else {
            return Ok(());
        })
    }
}

impl fmt::Debug for Eval {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Eval").field(&self.source).finish()
    }
}
