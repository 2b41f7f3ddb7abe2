//! `sedulo skills trial`: measures whether a skill helps. It also words a skill's verdict and track record for the
//! other `skills` commands.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use sedulo::{Skill, Skills, TrackRecord, Trial, TrialArm, TrialBaseline, TrialReport, TrialVerdict};

use crate::common::exit::{Exit, Outcome};
use crate::common::flags::Global;
use crate::common::interrupt::Interrupts;
use crate::common::output::{self, BAD, BOLD, DIM, GOOD, ODD, PLAIN, Stream, count, word};

#[derive(Args)]
pub struct TrialArgs {
    /// The skill's name
    name: String,
    /// A TOML file of cases [default: the skill's stored and recorded cases]
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// The most turns that each session may take [default: 5]
    #[arg(long, value_name = "N")]
    max_turns: Option<NonZeroU32>,
    /// The most pairs of sessions, including those of earlier runs [default: 20]
    #[arg(long, value_name = "N")]
    max_pairs: Option<NonZeroU32>,
    /// The most tokens that this run may use [default: 2000000]
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroU64>,
}

pub async fn run(global: &Global, skills: &Skills, args: TrialArgs) -> Outcome {
    let mut trial = args.cases.into_iter().fold(skills.trial(&args.name), Trial::cases);
    trial = args.max_turns.map(u32::from).into_iter().fold(trial, Trial::max_turns);
    trial = args.max_pairs.map(u32::from).into_iter().fold(trial, Trial::max_pairs);
    trial = args.max_tokens.map(u64::from).into_iter().fold(trial, Trial::max_tokens);

    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} pairs, {elapsed} {msg}");
    let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let (shown, mut interrupts, warnings_shown) =
        (bar.clone(), Interrupts::catch()?, Arc::new(AtomicUsize::new(0)));
    let warn = move |report: &TrialReport| {
        report
            .warnings
            .iter()
            .skip(warnings_shown.swap(report.warnings.len(), Relaxed))
            .for_each(|warning| output::warn(warning));
    };
    let warn_early = warn.clone();
    let trial = trial.on_progress(move |report, max_pairs| {
        shown.suspend(|| warn_early(report));
        shown.set_length(max_pairs.into());
        shown.set_position(report.pairs.into());
        shown.set_message(format!("passed: {} with, {} without", report.with.passed, report.without.passed));
        shown.enable_steady_tick(Duration::from_secs(1));
    });
    let outcome = tokio::select! {
        report = trial.run() => Some(report),
        _ = interrupts.next() => None,
    };
    bar.finish_and_clear();
    let Some(report) = outcome.transpose()? else {
        Stream::Err
            .line(ODD, "Interrupted. The finished pairs are kept, and the same command goes on from there.");
        return Ok(Exit::Interrupted);
    };
    warn(&report);
    if global.json {
        output::json(&report)
    } else {
        print(global, &report)
    }
    Ok(Exit::Done)
}

fn print(global: &Global, report: &TrialReport) {
    let TrialReport { skill, pairs, model, e_helps, e_harms, .. } = report;
    let (style, meaning) = match report.verdict {
        TrialVerdict::Helps => (GOOD, "More goals are met with it.".to_owned()),
        TrialVerdict::Harms => (BAD, format!("Fewer goals are met with it. To archive it: {}", global.command_line(&["skills", "archive", skill]))),
        _ if *pairs == 0 => return Stream::Out.line(ODD, &format!("{skill}: unproven\nNo pair has ended, so nothing is measured.")),
        _ if report.with.passed + report.without.passed == 0 => (ODD, "No session passed on either side, so no effect could show.\nTry a case with `sedulo goal`: it may be too hard, or need the network or an ignored file.".to_owned()),
        _ if report.with.passed.min(report.without.passed) == *pairs => (ODD, "Every session passed on both sides. Unproven is the normal answer for a small effect; harder cases may show one.".to_owned()),
        _ => (PLAIN, "No difference is shown. That is the normal answer for a small effect, and does not mean that there is none.\nRun again with a higher --max-pairs to add more pairs.".to_owned()),
    };
    Stream::Out.line(style, &format!("{skill}: {}\n{meaning}\n", word(&report.verdict)));
    Stream::Out.line(BOLD, &format!("{:9}{:>16}{:>8}{:>9}{:>8}", "", "PASSED", "TURNS", "TOKENS", "LOADED"));
    let other = if report.baseline == TrialBaseline::Nothing { "without" } else { "original" };
    for (label, TrialArm { passed, pass_rate, loaded, mean_turns, mean_tokens, .. }) in
        [("with", report.with), (other, report.without)]
    {
        let passed = format!("{passed}/{pairs} ({:.0}%)", pass_rate * 100.0);
        Stream::Out.line(PLAIN, &format!("{label:9}{passed:>16}{mean_turns:8.1}{mean_tokens:9.0}{loaded:8}"));
    }
    let (pairs, cases) = (count(*pairs, "pair"), count(report.cases, "distinct case"));
    Stream::Out
        .line(DIM, &format!("\n{pairs} over {cases}, on {model}. Turns and tokens are means for a session."));
    Stream::Out.line(
        DIM,
        &format!("Evidence that it helps: {e_helps:.1}; that it harms: {e_harms:.1}. A verdict is reached when either is 20."),
    );
    if report.discarded > 0 {
        Stream::Out
            .line(DIM, &format!("Left out, since the endpoint failed: {}.", count(report.discarded, "pair")));
    }
}

/// Returns the verdict of the skill's trial in one word, or `-` if it has had no trial.
pub fn verdict(skill: &Skill) -> String {
    skill
        .trial
        .as_ref()
        .map_or("-".to_owned(), |trial| if trial.stale { "stale".to_owned() } else { word(&trial.verdict) })
}

/// Describes how the real goals that used a skill ended. Returns `None` if there were none.
pub fn observed(TrackRecord { done, not_done, turns, .. }: TrackRecord) -> Option<String> {
    (done > 0 || not_done > 0).then(|| {
        format!(
            "observed in real goals, which is no proof: {done} done, {not_done} not done, {}",
            count(turns, "turn")
        )
    })
}
