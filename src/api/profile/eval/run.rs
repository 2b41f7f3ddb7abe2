//! Runs an eval: it reads the cases, finds the runs that earlier calls made, and makes the others in order.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use super::arms::Arm;
use super::history::read_history;
use super::stored::{Lessons, StoredRun, StoredRuns};
use super::{Eval, Source};
use crate::actors::shared::trials::env::TrialEnv;
use crate::actors::shared::trials::session::{DiscardReason, TrialSession, is_hopeless};
use crate::actors::shared::trials::site::TrialSite;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::events::{Event, EventKind};
use crate::goal::audit::{Probe, Reader};
use crate::goal::{GoalStatus, Limits};
use crate::learning::changes::Files;
use crate::learning::trials::eval::{EvalReport, EvalRun, EvalStop, Results};
use crate::learning::trials::{Case, Suite, content_hash};
use crate::library::trials::read_suite;
use crate::transcript::Usage;
use crate::workspace::{ProjectSkills, blocking};

/// How often a run is tried while the model's server fails, before the eval goes on without it.
const MAX_TRIES: u32 = 2;

/// A case, as this eval runs it.
struct Task {
    /// Differs for each case and turn limit, and for each further time that the same case is listed.
    id: String,
    name: String,
    case: Arc<Case>,
    max_turns: u32,
    solution: Option<Files>,
}

/// Names one run. Runs are made in this order, so an eval that stops has finished the same cases in all arms.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    repeat: u32,
    task: usize,
    arm: usize,
}

struct Runner {
    eval: Eval,
    /// The terms of the suite. Its cases have become `tasks`.
    suite: Suite,
    tasks: Vec<Task>,
    arms: Vec<Arm>,
    site: Arc<TrialSite>,
    stored: StoredRuns,
    results: Results,
    remaining: BTreeSet<Place>,
    /// What each arm has learned in each repeat.
    lessons: HashMap<(usize, u32), Lessons>,
    /// For each arm, how many tries in a row its server has failed.
    failures: Vec<u32>,
    discarded: u32,
    spent: Usage,
}

pub(super) async fn run(eval: Eval) -> Result<EvalReport> {
    let mut runner = Runner::prepare(eval).await?;
    runner.leave_out_flawed_cases().await?;
    runner.load().await?;
    (runner.eval.on_progress)(&runner.report(), None);
    let mut stopped = None;
    while let Some(&place) = runner.remaining.first().filter(|_| stopped.is_none() && !runner.eval.is_dry_run)
    {
        stopped = runner.make(place).await?;
    }
    let nothing_counts = runner.discarded > 0 && runner.report().results.is_empty();
    Ok(EvalReport { stopped: stopped.or(nothing_counts.then_some(EvalStop::Outage)), ..runner.report() })
}

impl Runner {
    async fn prepare(eval: Eval) -> Result<Self> {
        let (services, settings) = (eval.profile.core.services.clone(), eval.profile.state.settings.clone());
        let usual_turns = settings.trials.max_turns.get();
        let (mut suite, closed) = match eval.source.clone() {
            Source::History(goals) => (read_history(&eval.profile, goals as usize).await?, Vec::new()),
            Source::File(file) => {
                // The file holds the hidden checks, so commands may not read it.
                let (closed, outputs) = (vec![file.clone()], eval.outputs.clone());
                let read = move || {
                    read_suite(
                        &file,
                        &outputs,
                        &services.home,
                        &settings,
                        &services.secrets,
                        ProjectSkills::Kept,
                    )
                };
                (blocking(read).await?, closed)
            }
        };
        let arms = eval.arms(&suite).await?;
        let (cases, turn_limit) = (std::mem::take(&mut suite.cases), eval.max_turns);
        let (site, tasks) = blocking(move || {
            let site = TrialSite::prepare(cases.iter().map(|it| &it.case), &closed)?;
            let mut listed = HashMap::<String, u32>::new();
            let tasks = Vec::from_iter(cases.into_iter().map(|it| {
                let (id, max_turns) = (it.case.id(), turn_limit.or(it.max_turns).unwrap_or(usual_turns));
                let times = *listed.entry(id.clone()).and_modify(|times| *times += 1).or_default();
                let id = content_hash(&(id, &it.case.root, max_turns, times));
                Task { id, name: it.name, case: Arc::new(it.case), max_turns, solution: it.solution }
            }));
            Ok::<_, Error>((site, tasks))
        })
        .await?;
        Ok(Self {
            stored: StoredRuns::of(&eval.profile),
            results: Results::default(),
            remaining: BTreeSet::new(),
            lessons: HashMap::new(),
            failures: vec![0; arms.len()],
            discarded: 0,
            spent: Usage::default(),
            eval,
            suite,
            tasks,
            arms,
            site,
        })
    }

    /// Makes a scratch home in which an arm has these lessons. Each run has its own, so an eval that was stopped goes on
    /// exactly as one that was not, and a try that does not count teaches nothing.
    async fn env(&self, arm: &Arm, lessons: &Lessons) -> Result<Arc<TrialEnv>> {
        let (profile, mut setup) = (&self.eval.profile, arm.setup.clone());
        setup.learned = lessons.files();
        TrialEnv::create(&profile.core.services, &profile.state, self.site.clone(), setup).await
    }

    /// A case that can show nothing is an error if a person wrote it. One from the history is left out with a warning.
    async fn leave_out_flawed_cases(&mut self) -> Result<()> {
        let env = self.env(&self.arms[0], &Lessons::default()).await?;
        for task in std::mem::take(&mut self.tasks) {
            let key = Lessons::default().key(&self.arms[0].conditions, &[&task.id], 1);
            // A case that has been run was usable then, and its checks may be slow.
            let is_known = !self.eval.is_fresh && self.stored.get(&key).await?.is_some();
            let flaw = if is_known { None } else { flaw_of(&env, &task, &mut self.suite.warnings).await? };
            match flaw.map(|flaw| format!("the case “{}” can show nothing: {flaw}", task.name)) {
                None => self.tasks.push(task),
                Some(why) if task.case.session.is_some() => self.suite.warnings.push(why),
                Some(why) => {
                    let remedy = "Give it checks that fail until the goal is met";
                    return Err(Error::InvalidInput(format!("{why}. {remedy}")));
                }
            }
        }
        if self.tasks.is_empty() {
            return Err(Error::InvalidInput(format!(
                "no finished goal of this profile can be a case{}. Run goals that have a check, or write a cases file",
                String::from_iter(self.suite.warnings.iter().take(5).map(|why| format!("; {why}")))
            )));
        }
        Ok(())
    }

    /// Takes in the stored runs, or removes them if the eval is to be fresh, and lists the runs that remain.
    async fn load(&mut self) -> Result<()> {
        let labels = self.arms.iter().map(|arm| arm.label.clone()).collect();
        let names = self.tasks.iter().map(|task| task.name.clone()).collect();
        self.results = Results::new(labels, names, self.eval.repeats);
        let mut passed_over = BTreeSet::new();
        for repeat in 1..=self.eval.repeats {
            for (arm, Arm { label, .. }) in self.arms.iter().enumerate() {
                let (mut lessons, mut missing) = (Lessons::default(), Vec::new());
                for task in 0..self.tasks.len() {
                    let place = Place { repeat, task, arm };
                    let key = self.key(place, &lessons);
                    match self.stored.get(&key).await? {
                        Some(stored) if !self.eval.is_fresh => {
                            self.results.add(arm, task, repeat, stored.run);
                            lessons = stored.lessons;
                            // An arm that learns cannot go back to a case, since it now knows the later ones.
                            let lost = missing.extract_if(.., |_| label.learns);
                            passed_over.extend(lost.map(|place: Place| (repeat, place.task)));
                        }
                        Some(stored) if !self.eval.is_dry_run => {
                            self.stored.remove(&key, &stored).await?;
                            lessons = stored.lessons;
                            missing.push(place);
                        }
                        _ => missing.push(place),
                    }
                }
                self.remaining.extend(missing);
                self.lessons.extend((!self.eval.is_fresh).then_some(((arm, repeat), lessons)));
            }
        }
        // No other arm's run of such a case could count.
        self.remaining.retain(|place| !passed_over.contains(&(place.repeat, place.task)));
        self.suite.warnings.extend(passed_over.into_iter().map(|(_, task)| {
            format!(
                "“{}” is left out, since an arm that learns has gone past it; only a fresh start brings it back",
                self.tasks[task].name
            )
        }));
        Ok(())
    }

    /// Returns the key of a stored run. If the arm learns, the cases before the run's own are part of it.
    fn key(&self, Place { repeat, task, arm }: Place, lessons: &Lessons) -> String {
        let Arm { conditions, label, .. } = &self.arms[arm];
        let first = if label.learns { 0 } else { task };
        lessons.key(conditions, &Vec::from_iter(self.tasks[first..=task].iter().map(|it| &it.id)), repeat)
    }

    /// Makes and stores one run, or leaves it out if the server keeps failing. Returns why the eval must stop, if it must.
    async fn make(&mut self, place: Place) -> Result<Option<EvalStop>> {
        let Place { repeat, task, arm } = place;
        let lessons = self.lessons.get(&(arm, repeat)).cloned().unwrap_or_default();
        for tries in 1..=MAX_TRIES {
            let mut spent = Usage::default();
            let tried = self.try_once(&self.arms[arm], &self.tasks[task], &lessons, &mut spent).await;
            self.spent += spent;
            let which = format!("“{}” ({})", self.tasks[task].name, self.arms[arm].label.name);
            let error = match tried {
                Err(DiscardReason::Broken(error)) => return Err(error),
                Err(DiscardReason::OutOfFunds) => return Ok(Some(EvalStop::MaxCost)),
                Err(DiscardReason::Endpoint(error)) => error,
                Ok(stored) => {
                    self.stored.add(&self.key(place, &lessons), &stored).await?;
                    let run = self.results.add(arm, task, repeat, stored.run);
                    let unreviewed =
                        run.review_error.iter().map(|why| format!("the review of {which} failed: {why}"));
                    self.suite.warnings.extend(unreviewed);
                    self.lessons.insert((arm, repeat), stored.lessons);
                    self.failures[arm] = 0;
                    self.remaining.remove(&place);
                    (self.eval.on_progress)(&self.report(), Some(&run));
                    return Ok(None);
                }
            };
            self.discarded += 1;
            self.failures[arm] += 1;
            if is_hopeless(&error, self.failures[arm]) {
                self.suite.warnings.push(format!("the eval stopped at {which}: {error}"));
                return Ok(Some(EvalStop::Outage));
            } else if tries == MAX_TRIES {
                self.suite
                    .warnings
                    .push(format!("{which} is not counted, since the model's server failed: {error}"));
                self.remaining.remove(&place);
            }
            (self.eval.on_progress)(&self.report(), None);
        }
        Ok(None)
    }

    /// Adds what the try costs to `spent`, whether or not it counts.
    async fn try_once(
        &self,
        arm: &Arm,
        task: &Task,
        lessons: &Lessons,
        spent: &mut Usage,
    ) -> Result<StoredRun, DiscardReason> {
        let env = self.env(arm, lessons).await?;
        let session = env.session(task.case.clone(), None).await?;
        let run = self.work(&session, arm, task, spent).await;
        session.close().await;
        let run = run?;
        let lessons = if arm.label.learns { Lessons::of(env.learned().await?) } else { Lessons::default() };
        Ok(StoredRun { run, lessons })
    }

    /// Runs the goal, and then its review if the arm learns.
    async fn work(
        &self,
        session: &TrialSession,
        arm: &Arm,
        task: &Task,
        spent: &mut Usage,
    ) -> Result<EvalRun, DiscardReason> {
        session.require_sandbox()?;
        let turns = task.max_turns.saturating_add(if arm.label.learns { self.suite.extra_turns } else { 0 });
        let limits = Limits { cost: self.money_left(Usage::default())?, ..Limits::of_turns(turns) };
        let observe = |event: &Event| {
            if let EventKind::TurnFinished(turn) = &event.kind {
                *spent += turn.usage;
            }
            (self.eval.on_event)(event);
        };
        let began = Instant::now();
        let outcome = session.pursue(limits, observe).await?;
        let seconds = began.elapsed().as_millis() as f64 / 1000.0;
        *spent = outcome.usage;
        let passed = outcome.status == GoalStatus::Done && outcome.turns <= task.max_turns;
        let is_spared = self.suite.review_only_failures && passed && outcome.turns == 1;
        let mut review = None;
        if arm.label.learns && !is_spared {
            self.money_left(*spent)?;
            review = session.review().await?;
        }
        review.iter().for_each(|review| *spent += review.usage);
        let (review, review_error) = review.map(|review| (review.summary, review.reason)).unzip();
        Ok(EvalRun {
            arm: String::new(),
            case: 0,
            repeat: 0,
            passed,
            status: outcome.status,
            reason: outcome.reason,
            findings: outcome.findings,
            turns: outcome.turns,
            seconds,
            usage: *spent,
            review,
            review_error: review_error.flatten(),
        })
    }

    /// Returns what may still be spent, if there is a limit. `unbooked` is what the present try has spent.
    fn money_left(&self, mut unbooked: Usage) -> Result<Option<u64>, DiscardReason> {
        unbooked += self.spent;
        match (Limits { cost: self.eval.max_cost, ..Limits::of_turns(0) }).left_after(unbooked).cost {
            Some(0) => Err(DiscardReason::OutOfFunds),
            left => Ok(left),
        }
    }

    fn report(&self) -> EvalReport {
        let mut report = EvalReport {
            remaining: self.remaining.len() as u32,
            discarded: self.discarded,
            spent: self.spent,
            warnings: self.suite.warnings.clone(),
            ..self.results.report()
        };
        for (index, arm) in report.arms.iter_mut().enumerate() {
            let latest_first =
                (1..=self.eval.repeats).rev().filter_map(|repeat| self.lessons.get(&(index, repeat)));
            arm.learned =
                latest_first.map(Lessons::texts).find(|texts| !texts.is_empty()).unwrap_or_default();
        }
        report
    }
}

/// Says why a case can show nothing, if that is so. A check's missing script is only a warning, since the goal may be to
/// write it.
async fn flaw_of(env: &Arc<TrialEnv>, task: &Task, warnings: &mut Vec<String>) -> Result<Option<String>> {
    let session = env.session(task.case.clone(), None).await?;
    let flaw = async {
        let checks = session.run_checks().await?;
        let missing = checks.iter().filter(|check| !check.passed).find_map(|check| {
            let mut reader = Reader::new(&Probe::of(&task.id), None);
            check.output.lines().for_each(|line| reader.line(line));
            reader.finish(&check.check, Some(1)).missing_program
        });
        warnings.extend(missing.map(|missing| {
            format!(
                "a check of “{}” cannot find `{}`, so the case fails unless the agent makes that",
                task.name,
                one_line(&missing.name, 200)
            )
        }));
        session.flaw_in(&checks).await
    };
    let flaw = flaw.await;
    session.close().await;
    let (Ok(None), Some(solution)) = (&flaw, &task.solution) else { return flaw };
    let session =
        env.session(Arc::new(Case { files: solution.clone(), ..Case::clone(&task.case) }), None).await?;
    let checks = session.run_checks().await;
    session.close().await;
    Ok(checks?.into_iter().find(|check| !check.passed).map(|check| {
        format!(
            "in a private copy, `{}` fails even on the files that met the goal; it may need ignored files, git or the \
             network",
            one_line(&check.check, 200)
        )
    }))
}
