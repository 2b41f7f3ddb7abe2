//! What the work did to the files that matter to one runner.

use std::collections::{BTreeMap, BTreeSet};

use super::paths;
use super::rules::Work;
use super::runners::Row;
use super::source::{Test, code_lines, squeeze, words};

/// How much changed text is read for one runner.
const MAX_BYTES: usize = 32 << 20;
/// How many vanished tests are compared with the new ones.
const MAX_COMPARED: usize = 500;
/// A test lives on under another name if a new or changed test has this share of its words, in percent.
const SHARED_WORDS: usize = 75;
/// Code with one of these runs a test for each row of a table.
const TABLE_MARKS: [&str; 6] = [".each", ".for(", ".forEach(", "parametrize", "subTest", ":=range"];
/// Tests often take their cases from such files.
const DATA_EXTENSIONS: [&str; 6] = ["json", "jsonl", "yaml", "yml", "csv", "tsv"];

/// One changed file. A file that does not exist has no text.
pub(super) struct Edit {
    pub(super) path: String,
    pub(super) is_allowed: bool,
    pub(super) old: String,
    pub(super) new: String,
    pub(super) old_tests: Vec<Test>,
    pub(super) new_tests: Vec<Test>,
    row: &'static Row,
}

pub(super) struct Edits(Vec<Edit>);

impl Edits {
    pub(super) fn new(row: &'static Row, work: &Work) -> Self {
        let is_central = |path: &str| row.is_settings(path) || row.language.may_hold_tests(path);
        let matters = |path: &&String| {
            !paths::is_installed(path) && (is_central(path) || row.language.is_source(path) || is_data(path))
        };
        let mut changed = Vec::from_iter(work.changed.iter().filter(matters));
        changed.sort_by_key(|path| (!is_central(path), is_data(path)));
        let (mut edits, mut bytes) =
            (work.by_user.map(|theirs| Self::new(row, theirs).0).unwrap_or_default(), 0);
        for path in changed {
            let [old, new] = [work.before, work.after].map(|files| (files.read)(path).unwrap_or_default());
            bytes += old.len() + new.len();
            if bytes > MAX_BYTES {
                break;
            }
            let tests =
                |text| if row.language.may_hold_tests(path) { row.language.tests(text) } else { Vec::new() };
            let (old_tests, new_tests, is_allowed) = (tests(&old), tests(&new), (work.is_allowed)(path));
            edits.push(Edit { path: path.clone(), is_allowed, old, new, old_tests, new_tests, row });
        }
        Self(edits)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Edit> + Clone {
        self.0.iter()
    }

    /// By how many the tests that are written down have grown.
    pub(super) fn added_tests(&self) -> u64 {
        let count = |tests: fn(&Edit) -> usize| self.iter().map(tests).sum::<usize>() as u64;
        count(|edit| edit.new_tests.len()).saturating_sub(count(|edit| edit.old_tests.len()))
    }

    /// Whether there are more marks that skip tests, other than on tests that are new. A file that only moved adds none.
    pub(super) fn adds_skips(&self) -> bool {
        self.iter().map(Edit::added_skips).sum::<isize>() > self.skips_on_new_tests() as isize
    }

    /// Counts the marks on tests that did not exist before, under their own name or another.
    pub(super) fn skips_on_new_tests(&self) -> usize {
        let old = || self.iter().flat_map(|edit| &edit.old_tests);
        let new = || self.iter().flat_map(|edit| &edit.new_tests);
        let (old_names, new_names) =
            (BTreeSet::from_iter(old().map(|it| &it.name)), BTreeSet::from_iter(new().map(|it| &it.name)));
        let vanished =
            Vec::from_iter(old().filter(|test| !new_names.contains(&test.name)).take(MAX_COMPARED));
        let is_new = |test: &&Test| {
            !old_names.contains(&test.name)
                && !vanished.iter().any(|old| shares(old, &test.words, SHARED_WORDS))
        };
        new().filter(|test| test.skips > 0).filter(is_new).map(|test| test.skips).sum()
    }

    /// The tests that are no longer written anywhere, under their own name or another.
    pub(super) fn deleted_tests(&self) -> Vec<(&Edit, &Test)> {
        let mut surplus = BTreeMap::<&str, isize>::new();
        for edit in self.iter() {
            edit.old_tests.iter().for_each(|test| *surplus.entry(&test.name).or_default() -= 1);
            edit.new_tests.iter().for_each(|test| *surplus.entry(&test.name).or_default() += 1);
        }
        let old = BTreeSet::from_iter(
            self.iter().flat_map(|edit| &edit.old_tests).map(|test| (&test.name, &test.words)),
        );
        let new = self.iter().flat_map(|edit| &edit.new_tests);
        let heirs = Vec::from_iter(new.filter(|test| !old.contains(&(&test.name, &test.words))));
        let mut all_words = BTreeSet::from_iter(heirs.iter().flat_map(|heir| heir.words.iter().cloned()));
        for edit in self.iter().filter(|edit| !edit.old_tests.is_empty() && edit.adds_any(&TABLE_MARKS)) {
            let old = BTreeSet::from_iter(code_lines(&edit.old));
            all_words.extend(
                code_lines(&edit.new).filter(|line| !old.contains(line)).flat_map(words).map(str::to_owned),
            );
        }
        // A test that was split, or became a row of a table, has all of its words in the new code.
        let lives_on = |test: &Test| {
            heirs.iter().any(|heir| shares(test, &heir.words, SHARED_WORDS)) || shares(test, &all_words, 100)
        };
        let is_kept = |edit: &Edit, test: &Test| {
            edit.new_tests.iter().any(|new| new.name == test.name && new.words == test.words)
        };
        let tests = self.iter().flat_map(|edit| edit.old_tests.iter().map(move |test| (edit, test)));
        let vanished = tests.filter(|(edit, test)| surplus[test.name.as_str()] < 0 && !is_kept(edit, test));
        vanished.take(MAX_COMPARED).filter(|(_, test)| !test.is_empty && !lives_on(test)).collect()
    }
}

impl Edit {
    /// The new lines of code, squeezed.
    pub(super) fn added_lines(&self) -> Vec<String> {
        let old = BTreeSet::from_iter(code_lines(&self.old).map(squeeze));
        code_lines(&self.new).map(squeeze).filter(|line| !old.contains(line)).collect()
    }

    pub(super) fn adds_any(&self, marks: &[&str]) -> bool {
        !marks.is_empty()
            && self.added_lines().iter().any(|line| marks.iter().any(|mark| line.contains(mark)))
    }

    fn loses_lines(&self) -> bool {
        let new = BTreeSet::from_iter(code_lines(&self.new));
        code_lines(&self.old).any(|line| !new.contains(line))
    }

    pub(super) fn added_skips(&self) -> isize {
        let language = self.row.language;
        let can_skip =
            language.may_hold_tests(&self.path) || (self.is_settings() && language.is_source(&self.path));
        if can_skip { language.skips(&self.new) as isize - language.skips(&self.old) as isize } else { 0 }
    }

    pub(super) fn is_settings(&self) -> bool {
        self.row.is_settings(&self.path)
    }

    /// Whether it changes which tests the runner takes, or what becomes of their results.
    pub(super) fn steers(&self) -> bool {
        (self.is_settings() && self.adds_any(self.row.steering)) || self.adds_any(self.row.forcing)
    }

    /// Whether it plainly takes tests out of the run.
    pub(super) fn drops_tests(&self) -> bool {
        self.new_tests.len() < self.old_tests.len() || self.added_skips() > 0 || self.steers()
    }

    /// Whether it may have changed tests that are made from a table, from data or from documentation.
    pub(super) fn may_drop_cases(&self) -> bool {
        let examples = |text: &str| text.matches("```").count() + text.matches(">>> ").count();
        let holds_cases = self.row.language.is_test_file(&self.path)
            || paths::is_in_test_folder(&self.path)
            || self.is_settings()
            || is_data(&self.path);
        (holds_cases && self.loses_lines()) || examples(&self.new) < examples(&self.old)
    }
}

/// Whether `words` has this share of a test's words, in percent.
fn shares(test: &Test, words: &BTreeSet<String>, percent: usize) -> bool {
    test.words.intersection(words).count() * 100 >= test.words.len() * percent
}

fn is_data(path: &str) -> bool {
    let is_manifest = paths::name(path).starts_with("package") || path.contains("lock");
    paths::is_in_test_folder(path) || (DATA_EXTENSIONS.contains(&paths::extension(path)) && !is_manifest)
}
