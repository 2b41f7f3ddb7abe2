//! Puts calls, waits, reviews and costs into a few words.

use anstyle::Style;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use sedulo::{Review, ToolCall, TurnEnding, Usage, WaitCause};
use serde_json::Value;

use super::output::{DIM, GOOD, ODD, brief};

/// Says what the goal waits for and until when, in local time. The date is left out if it is today's.
pub fn wait(cause: WaitCause, until: Timestamp) -> String {
    let until = until.to_zoned_datetime(TimeZone::system());
    let is_today = until.date() == until.time_zone().to_datetime(Timestamp::now()).date();
    let until = until.strftime(if is_today { "%H:%M:%S" } else { "%Y-%m-%d %H:%M:%S" });
    match cause {
        WaitCause::Outage => format!("waiting for the model, to try again at {until}"),
        WaitCause::Process => format!("waiting for a background process, until {until} at the latest"),
        _ => format!("waiting until {until}"),
    }
}

pub fn review(review: &Review) -> (Style, String) {
    let saved = review.change.map(|id| format!("{} (change {id})", review.summary));
    match (&review.reason, saved) {
        (None, Some(saved)) => (GOOD, format!("learned: {saved}")),
        (None, None) if !review.proposals.is_empty() => {
            (ODD, format!("{}; see `sedulo proposals list`", review.summary))
        }
        (None, None) => (DIM, "reviewed: nothing to save".to_owned()),
        (Some(reason), saved) => {
            let saved = saved.map(|saved| format!(". Saved before that: {saved}")).unwrap_or_default();
            (ODD, format!("a review did not finish, and stays due: {reason}{saved}"))
        }
    }
}

/// Says why a turn stopped short. It is empty for an ending that needs no remark.
pub fn ending(ending: TurnEnding) -> &'static str {
    match ending {
        TurnEnding::CutOff => "the answer was cut off at the output limit; raise `model.max_output_tokens`",
        TurnEnding::IterationLimit => {
            "the turn used all its model calls; `agent.max_iterations` sets how many"
        }
        TurnEnding::InvalidCalls => {
            "the model kept making calls that cannot be run; it may be too weak for tools"
        }
        TurnEnding::InvalidAnswer => {
            "the model gave no answer that matches the schema; simplify the schema, or use a stronger model"
        }
        TurnEnding::RepeatedCalls => {
            "the model kept making the same calls with the same results, so the turn was ended"
        }
        _ => "",
    }
}

pub fn tokens(usage: &Usage) -> String {
    let about = if usage.estimated { "about " } else { "" };
    let cached =
        if usage.cached_tokens > 0 { format!(" ({} cached)", usage.cached_tokens) } else { String::new() };
    let cost = usage.cost_usd().map(|cost| format!(" · {about}{}", dollars(cost))).unwrap_or_default();
    format!("{about}{} tokens in{cached}, {} out{cost}", usage.input_tokens, usage.output_tokens)
}

/// Formats a length of time, such as `2m 5s`.
pub fn seconds(seconds: f64) -> String {
    if seconds < 10.0 {
        format!("{seconds:.1}s")
    } else {
        format!("{:#}", jiff::SignedDuration::from_secs(seconds as i64))
    }
}

/// Formats a cost with enough digits that a small one does not read as zero.
pub fn dollars(cost: f64) -> String {
    let digits = if cost >= 1.0 || cost == 0.0 {
        2
    } else if cost >= 0.001 {
        4
    } else {
        6
    };
    format!("${cost:.digits$}")
}

/// Describes a call by its tool and the argument that says most about it.
pub fn call(call: &ToolCall) -> String {
    call_of(&call.name, &call.arguments)
}

pub fn call_of(tool: &str, json: &str) -> String {
    if tool == "todo" {
        return tool.to_owned();
    }
    let arguments: Value = serde_json::from_str(json).unwrap_or_default();
    let text = |key: &str| arguments[key].as_str().filter(|text| !text.is_empty());
    let files = text("patch").map(|patch| patched_files(patch).join(", ")).filter(|files| !files.is_empty());
    let main = ["command", "pattern", "path", "name", "query", "goal", "reason", "content"]
        .into_iter()
        .find_map(text);
    format!("{} {}", brief(tool, 64), brief(main.or(files.as_deref()).unwrap_or(json), 120))
}

/// Returns the files that a patch's headers name. It reads unified diffs and the `*** Begin Patch` format.
pub fn patched_files(patch: &str) -> Vec<&str> {
    let lines = Vec::from_iter(patch.lines());
    let file_named_at = |index: usize| match lines[index..] {
        // Without the `@@` line, these could be a removed and an added line of the file's own text.
        [old, new, hunk, ..]
            if old.starts_with("--- ") && new.starts_with("+++ ") && hunk.starts_with("@@") =>
        {
            path_in_header(new, "b/").or_else(|| path_in_header(old, "a/"))
        }
        [line, ..] => Some(line.strip_prefix("*** ")?.split_once(" File:")?.1.trim()),
        [] => None,
    };
    let mut files = Vec::from_iter((0..lines.len()).filter_map(file_named_at));
    files.dedup();
    files
}

/// Returns the path in a `---` or `+++` line, without git's prefix or a timestamp. Returns `None` for `/dev/null`,
/// which stands for a file that does not exist on that side of the diff.
fn path_in_header<'a>(line: &'a str, git_prefix: &str) -> Option<&'a str> {
    let path = line.split_once(' ')?.1.split('\t').next()?.trim();
    (path != "/dev/null").then(|| path.strip_prefix(git_prefix).unwrap_or(path))
}
