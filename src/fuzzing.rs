//! Assertions that must hold for any input to our parsers. The fuzzer in `fuzz/` calls them, and a test replays the
//! inputs that are kept in `tests/fixtures/fuzz`.

use serde_json::value::RawValue;

use crate::base::{edit, text};
use crate::goal;
use crate::goal::audit::{CheckBaseline, Files, Probe, Reader, Run};
use crate::learning::skills::Document;
use crate::learning::{Operation, memory};
use crate::model::text_calls::{self, WrittenCalls};
use crate::transcript::ToolSpec;

/// Gives an input to one parser, and panics if an assertion fails. The first byte chooses the parser, so a kept input
/// always reaches the same one.
pub fn check(input: &[u8]) {
    match input {
        [b's', dialect, rest @ ..] => crate::model::fuzz_stream(*dialect, rest),
        [b'v', rest @ ..] => verdict(&String::from_utf8_lossy(rest)),
        [b'f', rest @ ..] => text::decode(rest).iter().for_each(|text| frontmatter(text)),
        [b'm', rest @ ..] => text::decode(rest).iter().for_each(|text| memory_file(text)),
        [b'p', rest @ ..] => patch(&String::from_utf8_lossy(rest)),
        [b't', rest @ ..] => written_calls(&String::from_utf8_lossy(rest)),
        [b'r', rest @ ..] => check_and_output(&String::from_utf8_lossy(rest)),
        _ => {}
    }
}

/// A call that is taken from a reply's text must be one of an offered tool, with an object for its arguments.
fn written_calls(reply: &str) {
    let parameters =
        r#"{"type":"object","properties":{"path":{"type":"string"},"limit":{"type":"integer"}}}"#;
    let tools = ["read_file", "terminal"].map(|name| ToolSpec {
        name: name.to_owned(),
        description: String::new(),
        parameters: parameters.to_owned(),
    });
    if let WrittenCalls::Whole(calls) = text_calls::find(reply, &tools) {
        assert!(!calls.is_empty());
        for call in calls {
            assert!(tools.iter().any(|tool| tool.name == call.name), "{call:?}");
            assert!(
                serde_json::from_str::<&RawValue>(&call.arguments).is_ok_and(|it| it.get().starts_with('{')),
                "{call:?}"
            );
        }
    }
}

/// What the audit makes of a check must survive the journal. The first line is the check's command, and the rest is both
/// its output and the text of every file that it runs.
fn check_and_output(text: &str) {
    let (check, output) = text.split_once('\n').unwrap_or((text, ""));
    let read = |before: Option<&Run>| {
        let mut reader = Reader::new(&Probe::of("fuzz"), before);
        output.lines().for_each(|line| reader.line(line));
        reader.finish(check, Some(1))
    };
    let run = read(Some(&read(None)));
    assert_eq!(serde_json::from_value::<Run>(serde_json::json!(run)).expect("it is read back"), run);
    CheckBaseline::new(check, run, Files { root: "/work", read: &|_| Some(output.to_owned()) });
}

fn verdict(answer: &str) {
    if let Some(found) = goal::parse_verdict(answer) {
        assert_eq!(found.verdict == goal::Verdict::Wait, found.wait.is_some());
        assert!(!found.reason.is_empty());
    }
}

/// A skill that is rewritten in the strict format must keep its description and body, and load with no warning.
fn frontmatter(text: &str) {
    let Ok(document) = Document::parse(text) else { return };
    if let Ok(strict) = document.canonical("name") {
        let again = Document::parse(&strict).expect("it parses");
        assert_eq!(
            (again.name(), again.description()),
            (Some("name".to_owned()), document.description()),
            "{strict}"
        );
        assert_eq!(again.body.trim(), document.body.trim());
        assert!(again.heading("name").expect("it loads").warnings.is_empty(), "{strict}");
    }
    if let Ok(heading) = document.heading("folder") {
        assert!(!heading.name.is_empty() && !heading.description.contains('\n'));
    }
}

/// Memory entries must read back as they were written. The text before the first `|` is a memory file, and the rest is
/// an entry to add.
fn memory_file(text: &str) {
    let (file, entry) = text.split_once('|').unwrap_or((text, "entry"));
    let entries = memory::parse(file);
    let added = memory::apply(&entries, &[], &[Operation::Add(entry.to_owned())], usize::MAX);
    for entries in added.map(|applied| applied.entries).into_iter().chain([entries]) {
        assert_eq!(memory::parse(&memory::join(&entries)), entries);
    }
}

/// Edits must not panic, and a patch that adds and removes nothing must change nothing. The text before the first `|`
/// is a file, and the rest is a patch. The patch is also split at a `|` into an old and a new text to replace.
fn patch(text: &str) {
    let (file, patch) = text.split_once('|').unwrap_or(("", text));
    let (old, new) = patch.split_once('|').unwrap_or((patch, ""));
    if let Ok((edited, summary)) = edit::replace(file, old, new, false) {
        assert!(summary.count == 1 && edited != file);
        assert!(summary.excerpt(&edited).len() < 8 << 10);
    }
    drop(edit::replace(file, old, new, true));
    for part in edit::parse_patch(patch).unwrap_or_default() {
        if let Ok((patched, _)) = edit::apply_hunks(file, &part.hunks)
            && !patch.contains(['+', '-', '='])
        {
            assert_eq!(patched, file);
        }
    }
}

#[test]
fn every_kept_input_passes() {
    let inputs = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/fuzz");
    let paths = Vec::from_iter(inputs.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    assert!(paths.len() >= 5);
    for path in paths {
        println!("{}", path.display());
        check(&std::fs::read(path).unwrap());
    }
}

#[test]
fn no_mixture_of_patch_fragments_panics() {
    let pieces = [
        "\n",
        "\n",
        "\n",
        "\r\n",
        "\r",
        " ",
        "\t",
        "-",
        "+",
        "a",
        "a",
        "é",
        "|",
        "1|",
        "\u{feff}",
        "\u{a0}",
        "@@",
        "@@ -1,0 +1 @@",
        "@@ -18446744073709551615,0 +1 @@",
        "--- a/",
        "+++ b/",
        "\\ No",
        "diff --git ",
        "\"\\",
        "*** Update File: f\n",
        "*** Add File: f\n",
        "<<<<<<< SEARCH\n",
        "=======\n",
        ">>>>>>> REPLACE\n",
    ];
    for seed in 0..8000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut part = |choices: usize, length: usize| {
            String::from_iter((0..random.usize(..length)).map(|_| pieces[random.usize(..choices)]))
        };
        let input = match seed % 2 {
            0 => format!("p{}|{}", part(12, 12), part(pieces.len(), 14)),
            _ => format!("p{}|{}|{}", part(12, 12), part(12, 5), part(16, 6)),
        };
        check(input.as_bytes());
    }
}
