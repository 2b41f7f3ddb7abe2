//! Proposes the command that runs a project's tests, from the files at its top. It runs nothing.

use std::path::Path;

use crate::common::workspace_file;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_ENTRIES: usize = 2000;
/// Each row is a file, a task that it may define, and the command that runs that task.
const TASKS: [(&str, &str, &str); 5] = [
    ("Makefile", "test", "make test"),
    ("makefile", "test", "make test"),
    ("justfile", "test", "just test"),
    ("Justfile", "test", "just test"),
    ("Makefile", "check", "make check"),
];
/// The first of these files that exists decides the command.
const BY_FILE: [(&str, &str); 13] = [
    ("test.sh", "bash test.sh"),
    ("Cargo.toml", "cargo test"),
    ("go.mod", "go test ./..."),
    ("mvnw", "./mvnw -q test"),
    ("pom.xml", "mvn -q test"),
    ("gradlew", "./gradlew test"),
    ("build.gradle", "gradle test"),
    ("build.gradle.kts", "gradle test"),
    ("mix.exs", "mix test"),
    ("Package.swift", "swift test"),
    ("deno.json", "deno test"),
    (".rspec", "bundle exec rspec"),
    ("build.zig", "zig build test"),
];
const PACKAGE_MANAGERS: [(&str, &str); 4] = [
    ("pnpm-lock.yaml", "pnpm test"),
    ("yarn.lock", "yarn test"),
    ("bun.lock", "bun run test"),
    ("bun.lockb", "bun run test"),
];
const PYTHONS: [(&str, &str); 4] = [
    (".venv/bin/python", ".venv/bin/python"),
    ("venv/bin/python", "venv/bin/python"),
    ("uv.lock", "uv run python"),
    ("poetry.lock", "poetry run python"),
];
const PYTHON_SETTINGS: [&str; 5] =
    ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"];

pub fn propose(workspace: &Path) -> Option<String> {
    let project = Project(workspace);
    // A task that the project itself calls `test` knows more than a language's usual command does.
    let command = project.task().or_else(|| project.first_of(&BY_FILE)).or_else(|| project.package_script());
    command.map(str::to_owned).or_else(|| project.python())
}

struct Project<'a>(&'a Path);

impl Project<'_> {
    fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    fn first_of(&self, table: &[(&str, &'static str)]) -> Option<&'static str> {
        table.iter().find(|(file, _)| self.has(file)).map(|(_, command)| *command)
    }

    /// A file that cannot be read counts as empty.
    fn text(&self, name: &str) -> String {
        let bytes = workspace_file::read(&self.0.join(name), MAX_FILE_BYTES);
        bytes.and_then(|bytes| workspace_file::text(&bytes)).unwrap_or_default()
    }

    fn task(&self) -> Option<&'static str> {
        let defines = |file: &str, task: &str| {
            let text = self.text(file);
            let mut rules = text.lines().filter_map(|line| line.split_once(':'));
            rules.any(|(head, rest)| {
                head.trim_start_matches('@').split(' ').next() == Some(task) && !rest.starts_with('=')
            })
        };
        TASKS.into_iter().find(|(file, task, _)| defines(file, task)).map(|(.., command)| command)
    }

    fn package_script(&self) -> Option<&'static str> {
        let package: serde_json::Value = serde_json::from_str(&self.text("package.json")).ok()?;
        // `npm init` writes a script that only fails.
        package["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"))?;
        self.first_of(&PACKAGE_MANAGERS).or(Some("npm test"))
    }

    fn python(&self) -> Option<String> {
        let python = self.first_of(&PYTHONS).unwrap_or("python3");
        let names_pytest =
            ["pytest.ini", "conftest.py", "tests/conftest.py"].iter().any(|file| self.has(file))
                || PYTHON_SETTINGS.iter().any(|file| self.text(file).contains("pytest"));
        if names_pytest {
            return Some(format!("{python} -m pytest -q"));
        } else if self.has("manage.py") {
            return Some(format!("{python} manage.py test"));
        }
        let (folder, file) =
            ["tests", "test", "."].into_iter().find_map(|it| Some((it, self.first_python_test(it)?)))?;
        Some(match (self.text(&format!("{folder}/{file}")).contains("TestCase"), folder) {
            (false, _) => format!("{python} -m pytest -q"),
            (true, _) if folder == "." || self.has(&format!("{folder}/__init__.py")) => {
                format!("{python} -m unittest")
            }
            (true, _) => format!("{python} -m unittest discover -s {folder}"),
        })
    }

    fn first_python_test(&self, folder: &str) -> Option<String> {
        let entries = self.0.join(folder).read_dir().ok()?.flatten().take(MAX_ENTRIES);
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names
            .filter(|name| (name.starts_with("test") && name.ends_with(".py")) || name.ends_with("_test.py"))
            .min()
    }
}
