//! `sedulo eval`: runs the user's own goals as a benchmark.

mod page;
mod summary;

use std::io::Write;
use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use sedulo::{Eval, EvalReport, EvalRun, EvalStop, EventKind, Profile};
use tokio::sync::mpsc;

use crate::common::exit::{Exit, Failure, Outcome};
use crate::common::flags::{Global, dollars};
use crate::common::interrupt::Interrupts;
use crate::common::output::{self, DIM, GOOD, ODD, PLAIN, Stream, count};
use crate::common::report_file;

const USUAL_GOALS: u32 = 30;

#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true).args(["cases", "from_history"])))]
pub struct EvalArgs {
    /// A TOML file of cases
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// Make the cases from your finished goals and their first checkpoints
    #[arg(long)]
    from_history: bool,
    /// How many of the latest goals to take [default: 30]
    #[arg(long, value_name = "N", conflicts_with = "cases")]
    last: Option<NonZeroU32>,
    /// The models to compare, which are all on the same server
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    models: Vec<String>,
    /// How many times to go through the cases
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Run the cases in order twice, with learning and without it
    #[arg(long)]
    learning: bool,
    /// The most turns for each case, in place of its own limit
    #[arg(long, value_name = "N")]
    max_turns: Option<NonZeroU32>,
    /// The most US dollars that this command may spend
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Also write the results to this file, as one page with a learning curve
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Add the events of each run to this file, as lines of JSON
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// Forget the earlier runs of these cases, and start again
    #[arg(long)]
    fresh: bool,
    /// Call no model: show the earlier runs, and how many remain
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(global: &Global, profile: &Profile, args: EvalArgs) -> Outcome {
    report_file::require_distinct(&[&args.cases, &args.report, &args.events])?;
    args.report.as_deref().filter(|_| !args.dry_run).map(report_file::check).transpose()?;
    let mut interrupts = Interrupts::catch()?;
    // The queue holds at most a few reports for each run, and is emptied as they come.
    let (sender, mut updates) = mpsc::unbounded_channel();
    let eval = args.eval(profile)?.on_progress(move |report, run| {
        let _ = sender.send((report.clone(), run.cloned()));
    });
    let (mut running, mut progress) = (Box::pin(eval.run()), Progress::default());
    let ended = loop {
        tokio::select! {
            biased;
            Some((report, run)) = updates.recv() => progress.show(report, run.as_ref(), args.dry_run),
            report = &mut running => break Some(report),
            _ = interrupts.next() => break None,
        }
    };
    drop(running);
    while let Ok((report, run)) = updates.try_recv() {
        progress.show(report, run.as_ref(), args.dry_run);
    }
    let ended = ended.transpose()?;
    let stop = match ended.as_ref().map(|report| report.stopped) {
        Some(None) => None,
        None => Some((Exit::Interrupted, "Interrupted")),
        Some(Some(EvalStop::MaxCost)) => Some((Exit::OutOfBudget, "Stopped at --max-cost")),
        Some(Some(_)) => Some((Exit::Failed, "Stopped, since the model's server keeps failing")),
    };
    ended.into_iter().for_each(|report| progress.show(report, None, args.dry_run));
    if let Some((_, why)) = stop {
        let without = if args.fresh { " without --fresh" } else { "" };
        let advice =
            format!("{why}. The finished runs are kept, and the same command{without} goes on from there.");
        Stream::Err.line(ODD, &advice);
    }
    if let Some(report) = &progress.latest {
        if global.json {
            output::json(report)
        } else {
            summary::print(report)
        }
        if let Some(path) = &args.report {
            report_file::write(path, &page::render(report))?;
        }
    }
    Ok(stop.map_or(Exit::Done, |(exit, _)| exit))
}

impl EvalArgs {
    fn eval(&self, profile: &Profile) -> Result<Eval, Failure> {
        let mut eval = match &self.cases {
            Some(file) => profile.eval(file),
            None => profile.eval_history(self.last.map_or(USUAL_GOALS, u32::from)),
        };
        eval = eval.models(&self.models).repeat(self.repeat.get());
        eval = self.max_turns.map(u32::from).into_iter().fold(eval, Eval::max_turns);
        eval = self.max_cost.into_iter().fold(eval, Eval::max_cost);
        eval = self.report.iter().chain(&self.events).fold(eval, Eval::output_file);
        eval = if self.learning { eval.learning() } else { eval };
        eval = if self.fresh { eval.fresh() } else { eval };
        eval = if self.dry_run { eval.dry_run() } else { eval };
        let Some(file) = self.events.as_deref().map(report_file::open).transpose()? else { return Ok(eval) };
        Ok(eval.on_event(move |event| {
            // The whole text of a reply follows in an event of its own.
            if !matches!(event.kind, EventKind::Text { .. })
                && let Ok(line) = serde_json::to_string(event)
                && let Err(cause) = (&file).write_all((line + "\n").as_bytes())
            {
                output::warn(&format!("an event is missing from the file of --events: {cause}"));
            }
        }))
    }
}

/// Prints what is new in each report.
#[derive(Default)]
struct Progress {
    latest: Option<EvalReport>,
}

impl Progress {
    fn show(&mut self, report: EvalReport, run: Option<&EvalRun>, is_dry_run: bool) {
        let known = self.latest.as_ref().map_or(0, |latest| latest.warnings.len());
        report.warnings.iter().skip(known).for_each(|warning| output::warn(warning));
        if self.latest.is_none() {
            Stream::Err.line(PLAIN, &plan(&report, is_dry_run));
        }
        if let Some(run) = run {
            let name = report.cases.get(run.case as usize - 1).map_or("", String::as_str);
            let line = format!(
                "[{}/{}] {name} ({}): {}",
                report.finished,
                report.planned,
                run.arm,
                summary::ending(run)
            );
            Stream::Err.line(if run.passed { GOOD } else { DIM }, &line);
        }
        self.latest = Some(report);
    }
}

fn plan(report: &EvalReport, is_dry_run: bool) -> String {
    let (cases, arms) = (report.cases.len() as u32, report.arms.len() as u32);
    let shape = format!(
        "{} × {} × {}",
        count(cases, "case"),
        count(arms, "arm"),
        count(report.planned / (cases * arms).max(1), "repeat")
    );
    let to_make =
        format!("{} {}", if is_dry_run { "Would make" } else { "Making" }, count(report.remaining, "run"));
    match report.finished {
        0 => format!("{to_make}: {shape}."),
        earlier => format!("{to_make}, and using {earlier} from earlier: {shape}. --fresh starts again."),
    }
}
