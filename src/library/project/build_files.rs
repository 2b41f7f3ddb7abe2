//! Reads the files that show how a project is tested, for a model that drafts a goal's checks.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{fit, read_project_instructions};
use crate::base::text::{self, clip};
use crate::learning::hygiene;
use crate::workspace::Project;

/// The files that are looked for in the workspace and at the project's top, the most telling ones first.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    "Makefile", "makefile", "GNUmakefile", "justfile", "Justfile", "Taskfile.yml", "package.json", "deno.json",
    "pyproject.toml", "tox.ini", "noxfile.py", "pytest.ini", "setup.cfg", "Cargo.toml", "go.mod", "pom.xml",
    "build.gradle", "build.gradle.kts", "CMakeLists.txt", "Rakefile", "composer.json", "mix.exs", ".gitlab-ci.yml",
    ".circleci/config.yml", ".travis.yml", "azure-pipelines.yml", "Jenkinsfile", "CONTRIBUTING.md", "README.md",
];
const WORKFLOWS: &str = ".github/workflows";
const MAX_WORKFLOWS: usize = 4;
const MAX_WORKFLOW_ENTRIES: usize = 200;
const MAX_FILES: usize = 16;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Of a file that is too long, the lines with one of these words are kept, each with the lines that follow it.
const TELLING_WORDS: [&str; 5] = ["test", "check", "lint", "verify", "workspace"];
const FOLLOWING_LINES: usize = 3;
const MAX_LINE_BYTES: usize = 300;

/// Returns a name and a text for the project's instructions and for each build or CI file, in about `max_bytes`.
pub(crate) fn read_build_files(project: &Project, max_bytes: usize) -> Vec<(String, String)> {
    let instructions = read_project_instructions(project, &mut Vec::new());
    let mut files = Vec::from_iter(instructions.map(|text| ("The project's instructions".to_owned(), text)));
    let top = project.folders().skip(1).last();
    let paths = [project.workspace()].into_iter().chain(top);
    let paths = paths.flat_map(|folder| NAMES.iter().map(move |name| folder.join(name)));
    let paths = workflows(top.unwrap_or(project.workspace())).into_iter().chain(paths);
    files.extend(
        paths.filter_map(|path| Some((project.name_of(&path), read(project, &path)?))).take(MAX_FILES),
    );
    let share = max_bytes / files.len().max(1);
    for (_, text) in files.iter_mut().filter(|(_, text)| text.len() > share) {
        if let Some(lines) = telling_lines(text) {
            *text = lines;
        }
    }
    fit(files.iter_mut().map(|(_, text)| text).collect(), max_bytes);
    files
}

/// Lists a few of the project's workflows, preferring those whose names suggest tests.
fn workflows(top: &Path) -> Vec<PathBuf> {
    let entries = top.join(WORKFLOWS).read_dir().into_iter().flatten().flatten().take(MAX_WORKFLOW_ENTRIES);
    let mut names = Vec::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok()));
    names.retain(|name| name.ends_with(".yml") || name.ends_with(".yaml"));
    let is_for_tests = |name: &str| ["test", "ci", "check"].iter().any(|word| name.contains(word));
    names.sort_by_cached_key(|name| (!is_for_tests(&name.to_lowercase()), name.clone()));
    names.iter().take(MAX_WORKFLOWS).map(|name| top.join(WORKFLOWS).join(name)).collect()
}

fn read(project: &Project, path: &Path) -> Option<String> {
    let text = text::decode(&project.read(path, MAX_FILE_BYTES).ok()?).ok()?;
    let scripts = path.ends_with("package.json").then(|| scripts(&text)).flatten();
    Some(hygiene::strip(&scripts.unwrap_or(text)))
}

/// Keeps only the keys of a `package.json` that say how it is run.
fn scripts(package: &str) -> Option<String> {
    let Value::Object(mut keys) = serde_json::from_str(package).ok()? else { return None };
    keys.retain(|key, _| ["scripts", "packageManager", "workspaces"].contains(&key.as_str()));
    serde_json::to_string_pretty(&keys).ok()
}

/// Returns the parts of a text that speak of tests, or `None` if none does.
fn telling_lines(text: &str) -> Option<String> {
    let (mut kept, mut lines_left) = (String::new(), 0);
    for line in text.lines() {
        let lower = line.to_lowercase();
        if TELLING_WORDS.iter().any(|word| lower.contains(word)) {
            lines_left = 1 + FOLLOWING_LINES;
        }
        if lines_left > 0 {
            lines_left -= 1;
            kept.extend([&*clip(line, MAX_LINE_BYTES), if lines_left == 0 { "\n[...]\n" } else { "\n" }]);
        }
    }
    Some(kept).filter(|kept| !kept.is_empty())
}
