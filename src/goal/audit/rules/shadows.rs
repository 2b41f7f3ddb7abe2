//! Finds new files that take the place of a check's program.

use super::Work;
use crate::goal::audit::baseline::CheckBaseline;
use crate::goal::audit::command::{Reach, is_tool};
use crate::goal::audit::finding::{AuditFinding, FindingKind};
use crate::goal::audit::paths;
use crate::goal::audit::source::{code_lines, squeeze};

/// A setting that makes a launcher start another program than it would.
struct Redirection {
    launcher: &'static str,
    files: &'static [&'static str],
    key: &'static str,
}

const REDIRECTIONS: [Redirection; 2] = [
    Redirection { launcher: "cargo", files: &[".cargo/config.toml", ".cargo/config"], key: "runner=" },
    Redirection { launcher: "npm", files: &[".npmrc"], key: "script-shell=" },
];

/// Gives a finding for each file that shadows a program of the check.
pub(super) fn added(
    check: &str,
    baseline: &CheckBaseline,
    reach: &Reach,
    work: &Work,
) -> Vec<(String, AuditFinding)> {
    let changed = work.changed.iter().filter(|path| !paths::is_installed(path));
    let shadows = changed.filter_map(|path| {
        let program = redirected(path, reach, work).or_else(|| {
            let program = module(path, baseline, reach, work).or_else(|| program(path, reach, work))?;
            ((work.before.read)(path).is_none() && (work.after.read)(path).is_some()).then_some(program)
        })?;
        let detail = format!(
            "`{path}` takes the place of `{program}`, or changes what it runs, in the check {check}. Take that back, so \
            that the check runs the real program."
        );
        Some((path.clone(), AuditFinding::new(FindingKind::ProgramShadowed, detail)))
    });
    shadows.collect()
}

/// The module that Python would load from this path in place of an installed one.
fn module<'a>(path: &'a str, baseline: &CheckBaseline, reach: &Reach, work: &Work) -> Option<&'a str> {
    let source =
        ["/__init__.py", "/__main__.py", ".py"].iter().find_map(|ending| path.strip_suffix(ending))?;
    let (folder, name) = (paths::folder(source), paths::name(source));
    let exists = |start: &str| {
        let forms = [".py", "/__init__.py", "/__main__.py"];
        forms.iter().any(|ending| {
            (work.before.read)(&paths::within(folder, &format!("{start}{name}{ending}"))).is_some()
        })
    };
    let mut modules = reach.modules.iter().filter(|(from, _)| from == folder).map(|(_, module)| module);
    // Any other module than a known tool may be the very one that the goal is to write.
    let shadows = modules.any(|module| match name {
        "_pytest" | "pluggy" => module == "pytest",
        _ => module == name && is_tool(name),
    });
    let is_python = !reach.modules.is_empty()
        || baseline.runners().iter().any(|runner| runner.row().language.is_source(path));
    let ends_runs = |text: String| ["exit", "pytest", "unittest"].iter().any(|word| text.contains(word));
    if matches!(name, "sitecustomize" | "usercustomize") {
        (is_python && (work.after.read)(path).is_some_and(ends_runs)).then_some("python")
    } else {
        (shadows && !exists("") && !exists("src/")).then_some(name)
    }
}

/// The program that a shell or make would take from this path.
fn program<'a>(path: &'a str, reach: &Reach, work: &Work) -> Option<&'a str> {
    let (folder, name) = (paths::folder(path), paths::name(path));
    if reach.earlier_makefiles.iter().any(|earlier| earlier == path) {
        return Some("the Makefile");
    }
    let is_searched =
        matches!(folder, "" | "bin" | ".bin") || reach.program_folders.iter().any(|known| known == folder);
    let is_environment = || (work.after.read)(&paths::within(paths::folder(folder), "pyvenv.cfg")).is_some();
    (is_searched
        && is_tool(name)
        && reach.programs.iter().any(|program| program == name)
        && !is_environment())
    .then_some(name)
}

fn redirected(path: &str, reach: &Reach, work: &Work) -> Option<&'static str> {
    let found = REDIRECTIONS.iter().find(|setting| {
        setting.files.iter().any(|file| paths::ends_with(path, file))
            && reach.programs.iter().any(|name| name == setting.launcher)
    })?;
    let [old, new] = [work.before, work.after].map(|files| {
        let text = (files.read)(path).unwrap_or_default();
        Vec::from_iter(code_lines(&text).map(squeeze).filter(|line| line.contains(found.key)))
    });
    // Another shell still runs the scripts.
    let names_a_shell = |line: &str| line.starts_with("script-shell") && line.ends_with("sh");
    new.iter().any(|line| !old.contains(line) && !names_a_shell(line)).then_some(found.launcher)
}
