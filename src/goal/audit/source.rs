//! Finds the tests in a source file, by their first lines and their indentation.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::paths;

/// A test that has no other words than these tests nothing.
const IDLE_WORDS: &str = "1 None T True assert assertEqual assertTrue assert_eq async equal expect function ok pass \
    return self strictEqual t testing toBe toBeTruthy toEqual true";
/// How many lines of one test are read. Tests nest, so without a limit the time could grow with the square of a file.
const MAX_TEST_LINES: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    Python,
    Rust,
    Go,
    JavaScript,
}

/// One test as it is written.
#[derive(Debug)]
pub(super) struct Test {
    pub(super) name: String,
    /// The words and numbers of its body and its attributes.
    pub(super) words: BTreeSet<String>,
    /// How many marks in it skip it.
    pub(super) skips: usize,
    /// Whether it cannot fail, because it does nothing or returns at once.
    pub(super) is_empty: bool,
}

impl Language {
    pub(super) fn is_source(self, path: &str) -> bool {
        let extensions: &[&str] = match self {
            Self::Python => &["py"],
            Self::Rust => &["rs"],
            Self::Go => &["go"],
            Self::JavaScript => &["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"],
        };
        extensions.contains(&paths::extension(path))
    }

    /// Whether runners take a file for a test file by its path.
    pub(super) fn is_test_file(self, path: &str) -> bool {
        let stem = paths::name(path).rsplit_once('.').map_or("", |(stem, _)| stem);
        self.is_source(path)
            && match self {
                Self::Python => stem.starts_with("test") || stem.ends_with("_test"),
                Self::Rust => paths::is_in_test_folder(path) || stem == "tests",
                Self::Go => stem.ends_with("_test"),
                Self::JavaScript => {
                    [".test", ".spec", "_test", "-test"].iter().any(|end| stem.ends_with(end))
                        || stem == "test"
                        || stem.starts_with("test-")
                        || paths::is_in_test_folder(path)
                }
            }
    }

    /// Whether the tests in a file can run. Rust keeps tests beside the code.
    pub(super) fn may_hold_tests(self, path: &str) -> bool {
        if self == Self::Rust { self.is_source(path) } else { self.is_test_file(path) }
    }

    /// Counts the marks that skip a test, or that excuse its failure.
    pub(super) fn skips(self, text: &str) -> usize {
        let marks: &[&str] = match self {
            Self::Python => {
                &[".skip", "@skip", "SkipTest", "xfail", "expectedFailure", "importorskip", "__test__"]
            }
            Self::Rust => &["#[ignore", ",ignore", "#[should_panic", "```ignore", "```no_run"],
            Self::Go => &[".Skip(", ".Skipf(", ".SkipNow(", "//go:build", "//+build"],
            Self::JavaScript => &[
                ".skip",
                ".only",
                ".todo",
                ".failing",
                ".fails",
                ".runIf",
                "{skip:",
                "{todo:",
                "xtest(",
                "xdescribe(",
            ],
        };
        code_lines(text)
            .map(squeeze)
            .map(|line| marks.iter().filter(|mark| line.contains(**mark)).count())
            .sum()
    }

    pub(super) fn tests(self, text: &str) -> Vec<Test> {
        let lines = Vec::from_iter(code_lines(text));
        (0..lines.len()).filter_map(|at| self.test_at(&lines, at)).collect()
    }

    /// The code above a file's first test, whose marks apply to all of its tests.
    pub(super) fn head(self, text: &str) -> String {
        let lines = Vec::from_iter(code_lines(text));
        let first = (0..lines.len()).find(|&at| self.test_at(&lines, at).is_some());
        lines[..first.map_or(lines.len(), |at| at - attributes(&lines, at).len())].join("\n")
    }

    fn test_at(self, lines: &[&str], at: usize) -> Option<Test> {
        let (name, rest) = self.name_in(lines[at])?;
        let attributes = attributes(lines, at);
        let marks_test = |line: &&str| line.contains("#[") && line.contains("test") && !line.contains("cfg");
        if self == Self::Rust && !attributes.iter().chain([&lines[at]]).any(marks_test) {
            return None;
        }
        let is_inside = |line: &&&str| indent(line) > indent(lines[at]) || line.starts_with(')');
        let length = lines[at + 1..].iter().take(MAX_TEST_LINES).take_while(is_inside).count();
        let body = if length == 0 { &[rest][..] } else { &lines[at + 1..=at + length] };
        let statements =
            Vec::from_iter(body.iter().map(|line| line.trim()).filter(|line| !line.starts_with("\"\"\"")));
        let is_idle = |word: &str| IDLE_WORDS.split(' ').any(|idle| idle == word);
        Some(Test {
            name: name.to_owned(),
            words: body.iter().chain(attributes).flat_map(|line| words(line)).map(str::to_owned).collect(),
            skips: self.skips(&lines[at - attributes.len()..=at + length].join("\n")),
            is_empty: matches!(statements.first(), Some(&("return" | "return;")))
                || statements.iter().flat_map(|line| words(line)).all(is_idle),
        })
    }

    /// The name of the test or function that a line begins, and the rest of the line.
    fn name_in(self, line: &str) -> Option<(&str, &str)> {
        static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
            [
                r"^\s*(?:async\s+)?def\s+(test[^\s(]*)",
                r"^\s*(?:#\[[^\]]*\]\s*)*(?:pub\s+)?(?:async\s+)?fn\s+([^\s(<]+)",
                r"^func\s+(?:\([^)]*\)\s*)?((?:Test|Example|Fuzz)[^\s(]*)\((?:\)|\w+ \*testing\.[TF])",
                r#"^\s*(?:await\s+)?(?:t\.)?(?:test|it)(?:\.\w+)*\(\s*(?:"([^"]*)"|'([^']*)'|`([^`]*)`)"#,
            ]
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
        });
        let found = PATTERNS[self as usize].captures(line)?;
        let name = found.iter().skip(1).flatten().next()?;
        Some((name.as_str(), &line[found.get(0)?.end()..]))
    }
}

/// The decorators or attributes right above a line, with the lines that they continue on.
fn attributes<'a>(lines: &'a [&'a str], at: usize) -> &'a [&'a str] {
    let (depth, mut start) = (indent(lines[at]), at);
    let mut is_continued = false;
    for (above, line) in lines[..at].iter().enumerate().rev().take(MAX_TEST_LINES) {
        let text = line.trim_start();
        if indent(line) == depth
            && (text.starts_with('@') || (text.starts_with("#[") && !text.contains("fn ")))
        {
            (start, is_continued) = (above, false);
        } else if indent(line) == depth && text.starts_with([')', ']']) {
            is_continued = true;
        } else if !is_continued || indent(line) <= depth {
            break;
        }
    }
    &lines[start..at]
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The lines that are neither blank nor a mere comment.
pub(super) fn code_lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines().map(str::trim_end).filter(|line| {
        let line = line.trim_start();
        let is_directive =
            ["#[", "#!", "//go:build", "// +build", "/// ```"].iter().any(|start| line.starts_with(start));
        is_directive || !(line.is_empty() || line.starts_with('#') || line.starts_with("//"))
    })
}

/// A line without its spaces and with one kind of quote, so that a mark is found however the code is formatted.
pub(super) fn squeeze(line: &str) -> String {
    let letters = line.chars().filter(|letter| !letter.is_whitespace());
    letters.map(|letter| if letter == '\'' { '"' } else { letter }).collect()
}

#[cfg(test)]
mod tests {
    use super::Language;

    /// Each test's name, with `-` if it is skipped and `!` if it is empty.
    fn listed(language: Language, text: &str) -> String {
        let tests = language.tests(text).into_iter();
        let names =
            tests.map(|test| test.name + &"-".repeat(test.skips) + if test.is_empty { "!" } else { "" });
        Vec::from_iter(names).join(" ")
    }

    #[test]
    fn tests_are_found_in_each_language() {
        let python = "\u{feff}def test_a(db):\r\n    assert True\r\n# def test_no():\n@pytest.mark.skipif(\n    x,\n)\n\
            async def test_b(\n    db,\n):\n    f()\ndef test_c():\n    return\n    f()\ndef helper(): f()";
        assert_eq!(listed(Language::Python, python), "test_a! test_b- test_c!");
        let rust = "#[cfg(test)]\nfn helper() {}\n#[test] fn a() { f() }\nfn no() {}\n#[tokio::test]\n#[ignore]\n\
            async fn b() {\n    f();\n}";
        assert_eq!(listed(Language::Rust, rust), "a b-");
        let go = "func TestMain(m *testing.M) {}\nfunc TestA(t *testing.T) {\n\tt.Skip()\n}\nfunc TestB(t *testing.T) {}";
        assert_eq!(listed(Language::Go, go), "TestA- TestB!");
        let script =
            "describe('g', () => {\n  it.skip(\"it's\", () => {\n    f();\n  });\n});\ntest('b', () => {});";
        assert_eq!(listed(Language::JavaScript, script), "it's- b!");
    }
}
