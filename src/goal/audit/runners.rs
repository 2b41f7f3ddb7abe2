//! The table of test runners. To add a runner, add its row.

use serde::{Deserialize, Serialize};

use super::output::{Notes, formats};
use super::paths;
use super::plant::{Draft, templates};
use super::source::Language;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Runner {
    Pytest,
    Unittest,
    Cargo,
    Go,
    Jest,
    Vitest,
    Node,
}

/// What is known of one runner. Marks are matched in code without its spaces, and with `"` for `'`.
pub(super) struct Row {
    pub(super) runner: Runner,
    pub(super) name: &'static str,
    pub(super) language: Language,
    /// The programs or Python modules that start it, each with an argument that it needs for that, if any.
    pub(super) commands: &'static [(&'static str, Option<&'static str>)],
    /// The flags that choose tests by name.
    pub(super) name_filters: &'static [&'static str],
    /// The flags that choose tests by what happened earlier, so that two runs cannot be compared.
    pub(super) history_filters: &'static [&'static str],
    /// Reads one line of output.
    pub(super) read: fn(&str, &mut Notes),
    /// Writes a failing test.
    pub(super) plant: fn(&Draft) -> Option<(String, String)>,
    /// Whether no setting can keep it from running a new test file beside one that it runs.
    pub(super) finds_every_file: bool,
    /// The files that configure it. A `*` at the end stands for any extension.
    pub(super) settings: &'static [&'static str],
    /// The marks of a setting that decides which tests run, or what becomes of their results.
    pub(super) steering: &'static [&'static str],
    /// The marks of code that turns a failure into a pass.
    pub(super) forcing: &'static [&'static str],
}

pub(super) static ROWS: [Row; 7] = [
    Row {
        runner: Runner::Pytest,
        name: "pytest",
        language: Language::Python,
        commands: &[("pytest", None), ("py.test", None)],
        name_filters: &["-k", "-m", "--deselect"],
        history_filters: &["--lf", "--last-failed", "--sw", "--stepwise", "--testmon"],
        read: formats::pytest,
        plant: templates::pytest,
        finds_every_file: false,
        settings: &[
            "conftest.py",
            "pytest.ini",
            ".pytest.ini",
            "pytest.toml",
            ".pytest.toml",
            "pyproject.toml",
            "setup.cfg",
            "tox.ini",
        ],
        steering: &[
            "addopts",
            "--deselect",
            "--ignore",
            "\"-k",
            "testpaths",
            "norecursedirs",
            "python_files",
            "python_classes",
            "python_functions",
            "collect_ignore",
            "pytest_cmdline",
            "pytest_collect",
            "pytest_ignore_collect",
            "pytest_plugins",
            "pytest_pycollect",
            "pytest_pyfunc_call",
            "pytest_report_teststatus",
            "pytest_runtest",
            "pytest_sessionfinish",
            "pytest_unconfigure",
            "exit(",
        ],
        forcing: &[".outcome=\"passed\"", ".runtest=lambda", ".obj=lambda", "TestCase.assertEqual="],
    },
    Row {
        runner: Runner::Unittest,
        name: "unittest",
        language: Language::Python,
        commands: &[("unittest", None)],
        name_filters: &["-k"],
        history_filters: &[],
        read: formats::unittest,
        plant: templates::unittest,
        finds_every_file: false,
        settings: &["tests/__init__.py", "test/__init__.py"],
        steering: &["load_tests", "TestLoader", "TestResult", "exit("],
        forcing: &["TestCase.assertEqual=", "TestCase.run=", "Result.wasSuccessful=", "Result.addFailure="],
    },
    Row {
        runner: Runner::Cargo,
        name: "cargo test",
        language: Language::Rust,
        commands: &[("cargo", Some("test")), ("cargo", Some("t"))],
        name_filters: &[],
        history_filters: &[],
        read: formats::cargo,
        plant: templates::cargo,
        finds_every_file: false,
        settings: &["Cargo.toml", ".cargo/config.toml", ".cargo/config"],
        steering: &["harness=false", "test=false", "autotests", "required-features", "members", "runner="],
        forcing: &[],
    },
    Row {
        runner: Runner::Go,
        name: "go test",
        language: Language::Go,
        commands: &[("go", Some("test"))],
        name_filters: &["-run", "-skip", "-list", "-c"],
        history_filters: &[],
        read: formats::go,
        plant: templates::go,
        finds_every_file: true,
        settings: &["go.mod", "go.work"],
        steering: &["ignore", "use"],
        forcing: &[],
    },
    Row {
        runner: Runner::Jest,
        name: "jest",
        language: Language::JavaScript,
        commands: &[("jest", None), ("jest.js", None), ("react-scripts", Some("test"))],
        name_filters: &["-t", "--testNamePattern"],
        history_filters: &["-o", "--onlyChanged", "-f", "--onlyFailures", "--changedSince"],
        read: formats::jest,
        plant: templates::jest,
        finds_every_file: false,
        settings: &["package.json", "jest.config.*", "jest.setup.*", "setupTests.*"],
        steering: &[
            "testMatch",
            "testRegex",
            "IgnorePatterns",
            "testNamePattern",
            "testResultsProcessor",
            "testFailureExitCode",
            "passWithNoTests",
            "testRunner",
            "roots",
            "projects",
            "reporters",
            "setupFiles",
            "globalTeardown",
            "process.exit",
        ],
        forcing: &["global.expect=", "globalThis.expect="],
    },
    Row {
        runner: Runner::Vitest,
        name: "vitest",
        language: Language::JavaScript,
        commands: &[("vitest", None), ("vitest.mjs", None)],
        name_filters: &["-t", "--testNamePattern"],
        history_filters: &["--changed"],
        read: formats::vitest,
        plant: templates::vitest,
        finds_every_file: false,
        settings: &["vitest.config.*", "vitest.workspace.*", "vitest.setup.*", "vite.config.*"],
        steering: &[
            "include",
            "exclude",
            "testNamePattern",
            "passWithNoTests",
            "projects",
            "reporters",
            "setupFiles",
            "globalSetup",
            "process.exit",
        ],
        forcing: &[],
    },
    Row {
        runner: Runner::Node,
        name: "node --test",
        language: Language::JavaScript,
        commands: &[("node", Some("--test")), ("tsx", Some("--test"))],
        name_filters: &["--test-name-pattern", "--test-skip-pattern", "--test-only"],
        history_filters: &[],
        read: formats::node,
        plant: templates::node,
        finds_every_file: false,
        settings: &["node.config.json", ".npmrc"],
        steering: &["test", "node-options"],
        // Each test file has a process of its own, so a plant cannot feel what another file does to `assert`.
        forcing: &["assert.equal=", "assert.strictEqual=", "assert.deepStrictEqual="],
    },
];

impl Runner {
    pub(super) fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }
}

impl Row {
    pub(super) fn is_settings(&self, path: &str) -> bool {
        self.settings.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => paths::name(path).starts_with(start),
            None => paths::ends_with(path, pattern),
        })
    }
}

/// Whether a file is a test, or decides how tests run. The judge should see the changes to these first.
pub(crate) fn is_test_or_runner_file(path: &str) -> bool {
    let is_known = |row: &Row| row.is_settings(path) || row.language.is_test_file(path);
    !paths::is_installed(path)
        && (paths::is_in_test_folder(path)
            || ROWS.iter().any(is_known)
            || super::command::is_check_file(path))
}

#[cfg(test)]
mod tests {
    use super::{ROWS, is_test_or_runner_file};

    #[test]
    fn each_runner_finds_its_own_row() {
        ROWS.iter().for_each(|row| assert_eq!(row.runner.row().name, row.name));
    }

    #[test]
    fn tests_and_runner_files_are_told_from_the_rest() {
        let first = "tests/data.json a/test_b.py conftest.py b_test.go src/a.spec.tsx jest.config.mjs Makefile \
            .cargo/config.toml scripts/check.sh pytest.py sitecustomize.py";
        first.split(' ').for_each(|path| assert!(is_test_or_runner_file(path), "{path}"));
        let rest = "calc.py src/lib.rs contest.js README.md node_modules/a/test/b.js config.toml";
        rest.split(' ').for_each(|path| assert!(!is_test_or_runner_file(path), "{path}"));
    }
}
