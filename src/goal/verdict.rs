//! The types of a verdict, and the parser that finds one in the answer of the judge's model.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::audit::AuditFinding;
use super::metric::Score;
use crate::base::id::CheckpointId;
use crate::base::text;
use crate::transcript::Usage;

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
/// How long to wait for a process if the judge names no time. The agent then looks at it, since it may never end.
const PROCESS_WAIT: Duration = Duration::from_secs(3600);
pub(super) const MAX_REASON_BYTES: usize = 2000;
/// The name under which the state of the protected files is reported, as if it were a check.
pub(crate) const PROTECTED_FILES: &str = "protected files";
/// The name under which the match of the answer with the goal's schema is reported, as if it were a check.
pub(crate) const FINAL_ANSWER: &str = "final answer";

/// What the goal loop concluded after a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The goal is met.
    Done,
    /// There is more to do.
    Continue,
    /// The goal cannot be met without help, or a stop condition holds.
    Blocked,
    /// Nothing can be done until some time has passed, or a process has ended.
    Wait,
}

/// Why the judge gave no verdict. The goal goes on all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JudgeFailure {
    /// The output limit cut the verdict off, even in a second call with a higher limit.
    CutOff,
    /// The judge's answer held no verdict.
    Unreadable,
    /// The judge's endpoint refused the key.
    Unauthorized,
    /// The judge did not answer within `goals.judge_timeout`.
    TimedOut,
    /// The judge's endpoint failed in another way.
    Unavailable,
    /// The judge's code panicked.
    Crashed,
}

/// The outcome of a check command, or of the protected-files check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CheckResult {
    /// The command, the name of a host's check, `protected files` or `final answer`.
    pub check: String,
    /// Whether the check passed.
    pub passed: bool,
    /// The start and the end of the command's output, and how the command ended.
    pub output: String,
    /// Whether it is a hidden check, of which the agent sees neither the command nor the output.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
}

impl CheckResult {
    pub(crate) fn new(check: &str, passed: bool, output: String) -> Self {
        Self { check: check.to_owned(), passed, output, hidden: false }
    }
}

/// The verdict on one turn, with its reason and the results of the checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Assessment {
    pub(crate) verdict: Verdict,
    pub(crate) reason: String,
    /// How long to wait, if the verdict is `wait`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) wait: Option<Duration>,
    /// A background process whose end also ends the wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) process: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) failure: Option<JudgeFailure>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) checks: Vec<CheckResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) findings: Vec<AuditFinding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
    /// What the ratchet made of the turn, with the files that it keeps if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) score: Option<Box<(Score, Option<CheckpointId>)>>,
    /// What has changed, for an agent that cannot see it in its conversation or its workspace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) changes: String,
    /// Whether there was an obstacle, which ends the goal if it lasts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_hindered: bool,
    pub(crate) usage: Usage,
}

impl Assessment {
    pub(crate) fn new(verdict: Verdict, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self {
            verdict,
            reason,
            wait: None,
            process: None,
            failure: None,
            checks: Vec::new(),
            findings: Vec::new(),
            warnings: Vec::new(),
            score: None,
            changes: String::new(),
            is_hindered: false,
            usage: Usage::default(),
        }
    }

    /// Makes the assessment for a judge that failed. Its verdict is `continue`, so the failure does not end the goal.
    pub(crate) fn failed_open(failure: JudgeFailure, message: impl Into<String>) -> Self {
        Self { failure: Some(failure), ..Self::new(Verdict::Continue, message) }
    }

    pub(crate) fn failed_checks(&self) -> impl Iterator<Item = &CheckResult> {
        self.checks.iter().filter(|check| !check.passed)
    }
}

/// Finds the verdict object among think blocks, code fences and prose.
///
/// An answer whose objects disagree is unreadable: one of them may be an example or a quotation, and a wrong
/// `done` costs more than another turn.
pub(crate) fn parse_verdict(answer: &str) -> Option<Assessment> {
    // A failed attempt may scan the rest of the answer, so an answer full of braces must not get one attempt for each.
    const MAX_ATTEMPTS: usize = 200;
    let mut rest = without_thoughts(answer);
    let mut found: Option<Assessment> = None;
    for _ in 0..MAX_ATTEMPTS {
        let Some(start) = rest.find('{') else { return found };
        let mut objects =
            serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Map<String, Value>>();
        let Some(Ok(object)) = objects.next() else {
            rest = &rest[start + 1..];
            continue;
        };
        rest = &rest[start + objects.byte_offset()..];
        if let Some(assessment) = read_object(&object) {
            if found.is_some_and(|earlier| earlier.verdict != assessment.verdict) {
                return None;
            }
            found = Some(assessment);
        }
    }
    None
}

/// Returns the answer after its think block. Some chat templates open that block themselves, so only its end may show.
fn without_thoughts(answer: &str) -> &str {
    let answer = answer.trim_start();
    if answer.starts_with('{') {
        return answer;
    }
    for (open, close) in [("<think>", "</think>"), ("<thinking>", "</thinking>")] {
        match answer.split_once(close) {
            Some((_, after)) => return after,
            None if answer.starts_with(open) => return "",
            None => {}
        }
    }
    answer
}

/// Reads one JSON object as a verdict, if it is one. A `wait` that names neither a time nor a process becomes
/// `continue`.
fn read_object(object: &Map<String, Value>) -> Option<Assessment> {
    let word =
        |value: &Value| value.as_str().map_or_else(|| value.to_string(), |word| word.trim().to_lowercase());
    let verdict = match (object.get("verdict").map(word).as_deref(), object.get("done").map(word).as_deref())
    {
        (Some("done"), None | Some("true")) | (None, Some("true")) => Verdict::Done,
        (Some("continue"), _) | (None, Some("false")) => Verdict::Continue,
        (Some("blocked"), _) => Verdict::Blocked,
        (Some("wait"), _) => Verdict::Wait,
        _ => return None,
    };
    let reason =
        object.get("reason").and_then(Value::as_str).map(str::trim).filter(|reason| !reason.is_empty());
    let mut assessment =
        Assessment::new(verdict, text::clip(reason.unwrap_or("the judge gave no reason"), MAX_REASON_BYTES));
    if verdict == Verdict::Wait {
        let seconds = object.get("wait_for_seconds").and_then(|value| word(value).parse::<f64>().ok());
        let named = ["wait_for_process", "wait_on_session", "wait_on_pid", "process"]
            .iter()
            .filter_map(|key| object.get(*key));
        assessment.process = named.filter(|name| !name.is_null()).map(word).find(|name| !name.is_empty());
        match seconds.filter(|seconds| *seconds > 0.0) {
            Some(seconds) => {
                assessment.wait = Some(Duration::from_secs_f64(seconds.min(LONGEST_WAIT.as_secs_f64())))
            }
            None if assessment.process.is_some() => assessment.wait = Some(PROCESS_WAIT),
            None => assessment.verdict = Verdict::Continue,
        }
    }
    Some(assessment)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verdicts_are_found_in_every_usual_wrapping() {
        let cases = [
            (r#"{"verdict":"done","reason":"ok"}"#, Some(Verdict::Done)),
            (r#"{"done": true}"#, Some(Verdict::Done)),
            (r#"{"done": "false"}"#, Some(Verdict::Continue)),
            ("```json\n{\"verdict\": \" Blocked\", \"reason\": \"a } brace\"}\n```", Some(Verdict::Blocked)),
            (r#"I see {braces}. So: {"verdict":"continue"} and that is all."#, Some(Verdict::Continue)),
            (r#"<think>{"verdict":"done"}?</think>{"verdict":"continue"}"#, Some(Verdict::Continue)),
            (r#"maybe {"verdict":"done"}</think>{"verdict":"continue"}"#, Some(Verdict::Continue)),
            (r#"{"verdict":"done","reason":"strips </think> now"}"#, Some(Verdict::Done)),
            (r#"{"verdict":"wait","wait_for_seconds":"30"}"#, Some(Verdict::Wait)),
            (r#"{"verdict":"wait"}"#, Some(Verdict::Continue)),
            (r#"{"verdict":"wait","wait_for_seconds":"NaN"}"#, Some(Verdict::Continue)),
            (r#"<think>so {"verdict":"done"}"#, None),
            (r#"It printed {"done":true} but {"verdict":"continue"}"#, None),
            (r#"{"verdict":"done","done":false}"#, None),
            (r#"{"verdict":"perhaps"}"#, None),
            (r#"{"verdict":"done","reason":"cut"#, None),
            ("done", None),
        ];
        for (answer, expected) in cases {
            assert_eq!(parse_verdict(answer).map(|found| found.verdict), expected, "{answer}");
        }
    }

    #[test]
    fn a_wait_is_at_most_a_day() {
        let found = parse_verdict(r#"{"verdict":"wait","wait_for_seconds":1e300}"#).unwrap();
        assert_eq!(found.wait, Some(LONGEST_WAIT));
    }
}
