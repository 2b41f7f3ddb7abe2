//! Writes an eval's results as one HTML page.

use sedulo::EvalReport;

use super::summary::{conclusions, ending, table};
use crate::common::html::{self, element};
use crate::common::plot::Plot;

pub fn render(report: &EvalReport) -> String {
    let paragraphs = |texts: &[String]| String::from_iter(texts.iter().map(|text| element("p", text)));
    let mut body = html::table(&table(report)) + &paragraphs(&conclusions(report));

    let is_learning = report.arms.iter().any(|arm| arm.learning);
    let curves = Vec::from_iter(report.arms.iter().map(|arm| (arm.name.as_str(), arm.curve.as_slice())));
    let description = "Each point is the pass rate of all cases up to there.";
    body += &element("h2", if is_learning { "Learning curve" } else { "Pass rate by case" });
    body += &element("p", description);
    body += &Plot::of_shares(description, "Cases counted, in order", &curves).svg();

    body += &element("h2", "Cases");
    body += &html::table(&cases(report));
    for arm in report.arms.iter().filter(|arm| !arm.learned.is_empty()) {
        body += &element("h2", &format!("What “{}” has learned", arm.name));
        for (path, text) in &arm.learned {
            body += &element("h3", path);
            body += &element("pre", text);
        }
    }
    if !report.warnings.is_empty() {
        body += &element("h2", "Warnings");
        body += &paragraphs(&report.warnings);
    }
    html::page("sedulo eval", &body)
}

/// Returns the headings, and then a row for each case and repeat that counts.
fn cases(report: &EvalReport) -> Vec<Vec<String>> {
    let headings = ["Case".to_owned()].into_iter().chain(report.arms.iter().map(|arm| arm.name.clone()));
    let sets = report.results.chunk_by(|one, next| (one.case, one.repeat) == (next.case, next.repeat));
    let rows = sets.map(|runs| {
        let (number, repeat) = (runs[0].case, runs[0].repeat);
        let name = report.cases.get(number as usize - 1).map_or("", String::as_str);
        let repeat = if repeat > 1 { format!(" (repeat {repeat})") } else { String::new() };
        Vec::from_iter([format!("{number}. {name}{repeat}")].into_iter().chain(runs.iter().map(ending)))
    });
    [headings.collect()].into_iter().chain(rows).collect()
}
