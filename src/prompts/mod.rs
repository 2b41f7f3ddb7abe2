//! Every prompt is a Markdown file here; this module fills them in.

mod goal;

use std::path::Path;

use jiff::Timestamp;

pub(crate) use goal::{JUDGE_SYSTEM, goal_turn, judge_request};

pub(crate) fn system(workspace: &Path, now: Timestamp) -> String {
    let date = now.strftime("%Y-%m-%d").to_string();
    fill(include_str!("system.md"), &[("workspace", &workspace.to_string_lossy()), ("date", &date)])
}

/// Replaces each `{name}` in one pass, so that a value which itself holds `{name}` stays as it is.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.trim_end().split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let placeholder = piece.split_once('}').and_then(|(name, rest)| {
            values.iter().find(|(known, _)| *known == name).map(|(_, value)| [*value, rest])
        });
        filled.extend(placeholder.unwrap_or(["{", piece]));
    }
    filled
}
