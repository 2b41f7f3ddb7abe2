//! Puts an eval's results into words and a table, for the terminal and the page.

use sedulo::{EvalArm, EvalDifference, EvalReport, EvalRun, EvalVerdict, GoalStatus};
use unicode_width::UnicodeWidthStr;

use crate::common::output::{BOLD, PLAIN, Stream, count, word};

const HEADINGS: [&str; 7] =
    ["Arm", "Passed", "95% interval", "Turns/pass", "Time/pass", "Tokens/pass", "Cost/pass"];

pub fn print(report: &EvalReport) {
    let rows = table(report);
    let widths: [usize; HEADINGS.len()] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or_default());
    for (index, row) in rows.iter().enumerate() {
        let padded =
            row.iter().zip(widths).map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
        let line = String::from_iter(padded);
        match index {
            0 => Stream::Out.line(BOLD, line.to_uppercase().trim_end()),
            _ => Stream::Out.line(PLAIN, line.trim_end()),
        }
    }
    Stream::Out.line(PLAIN, &format!("\n{}", conclusions(report).join("\n")));
}

/// Returns the headings, and then a row for each arm.
pub fn table(report: &EvalReport) -> Vec<Vec<String>> {
    let row = |arm: &EvalArm| {
        let or_dash = |value: Option<f64>, format: fn(f64) -> String| value.map_or("-".to_owned(), format);
        vec![
            arm.name.clone(),
            format!("{}/{} ({})", arm.passed, arm.runs, or_dash(arm.pass_rate, percent)),
            arm.interval.map(percent).join(" to "),
            or_dash(arm.turns_per_pass, |turns| format!("{turns:.1}")),
            or_dash(arm.seconds_per_pass, |seconds| format!("{seconds:.1} s")),
            or_dash(arm.tokens_per_pass, |tokens| format!("{tokens:.0}")),
            or_dash(arm.cost_per_pass_usd, crate::common::describe::dollars),
        ]
    };
    [HEADINGS.map(str::to_owned).to_vec()].into_iter().chain(report.arms.iter().map(row)).collect()
}

/// Returns the sentences that follow the table.
pub fn conclusions(report: &EvalReport) -> Vec<String> {
    let counted = report.results.len() as u32;
    let mut lines = Vec::from_iter(report.differences.iter().filter(|_| counted > 0).map(comparison));
    if report.differences.is_empty() && report.too_few_cases && counted > 0 {
        lines.push("The cases are too few to tell the pass rate to within 15 points.".to_owned());
    }
    let mut models = Vec::from_iter(report.arms.iter().map(|arm| arm.model.as_str()));
    models.dedup();
    lines.push(format!("Counted {counted} of {}, on {}.", count(report.planned, "run"), models.join(", ")));
    if report.finished > counted {
        let waiting = count(report.finished - counted, "further run");
        lines.push(format!("Not counted until every arm has run the same case: {waiting}."));
    }
    if report.discarded > 0 {
        lines.push(format!(
            "Not counted, since the model's server failed: {}.",
            count(report.discarded, "attempt")
        ));
    }
    let unreviewed = report.results.iter().filter(|run| run.review_error.is_some()).count() as u32;
    lines.extend((unreviewed > 0).then(|| format!("{} did not finish.", count(unreviewed, "review"))));
    lines.extend(report.spent.cost_usd().map(|dollars| format!("This command spent ${dollars:.4}.")));
    lines
}

fn comparison(difference: &EvalDifference) -> String {
    let EvalDifference { arm, baseline, cases, wins, losses, .. } = difference;
    let verdict = match difference.verdict {
        EvalVerdict::Better => "It does better.",
        EvalVerdict::Worse => "It does worse.",
        EvalVerdict::TooFewCases => "The cases are too few to tell.",
        _ => "No difference is shown.",
    };
    // Adding zero turns a negative zero into a positive one.
    let points = |share: f64| format!("{:+}", (share * 100.0).round() + 0.0);
    format!(
        "“{arm}” against “{baseline}”: {} points (95% interval {}), better on {wins} of {} and worse on {losses}. \
         {verdict}",
        points(difference.difference),
        difference.interval.map(points).join(" to "),
        count(*cases, "case")
    )
}

/// Says in one line how a run ended.
pub fn ending(run: &EvalRun) -> String {
    let result = match run.status {
        _ if run.passed => "passed".to_owned(),
        GoalStatus::Done => "failed, done only past its turn limit".to_owned(),
        _ if !run.findings.is_empty() => "failed the audit".to_owned(),
        status => format!("failed, {}", word(&status)),
    };
    let review = match (&run.review, &run.review_error) {
        (_, Some(_)) => ". Its review failed".to_owned(),
        (Some(summary), None) => format!(". Review: {summary}"),
        (None, None) => String::new(),
    };
    format!("{result}, {}, {:.1} s{review}", count(run.turns, "turn"), run.seconds)
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
