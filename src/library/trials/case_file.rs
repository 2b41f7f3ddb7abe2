//! Reads a TOML file of cases, for a trial or an eval.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::base::secrets::Secrets;
use crate::base::text::{self, one_line};
use crate::config::Settings;
use crate::goal::Goal;
use crate::learning::changes::Files;
use crate::learning::trials::{Case, Suite, SuiteCase};
use crate::storage::folder::read_file;
use crate::workspace::{ProjectSkills, Workspace};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_CASES: usize = 100;
/// The most bytes that the workspaces of one file's cases may hold together, unless one alone may hold more.
const MAX_WORKSPACES_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseFile {
    tools: Option<Texts>,
    max_turns: Option<NonZeroU32>,
    #[serde(default)]
    extra_turns: u32,
    #[serde(default)]
    review_only_failures: bool,
    #[serde(default)]
    case: Vec<Written>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: Option<String>,
    goal: String,
    check: Texts,
    hidden_check: Option<Texts>,
    protect: Option<Texts>,
    allow: Option<Texts>,
    max_turns: Option<NonZeroU32>,
    workspace: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a text, or a list of texts")]
enum Texts {
    One(String),
    Several(Vec<String>),
}

impl From<Texts> for Vec<String> {
    fn from(texts: Texts) -> Self {
        match texts {
            Texts::One(text) => vec![text],
            Texts::Several(texts) => texts,
        }
    }
}

/// Reads the cases with their starting files, which never include the file itself or any of `outputs`. `home` is
/// sedulo's home.
pub(crate) fn read_suite(
    file: &Path,
    outputs: &[PathBuf],
    home: &Path,
    settings: &Settings,
    secrets: &Secrets,
    skills: ProjectSkills,
) -> Result<Suite> {
    let unfit = |why: String| Error::InvalidInput(secrets.redact(format!("{}: {why}", file.display())));
    let bytes = read_file(file, MAX_FILE_BYTES).map_err(|cause| unfit(format!("cannot be read: {cause}")))?;
    let text = text::decode_plain(&bytes).map_err(unfit)?;
    let CaseFile { case: written, tools, max_turns: usual_turns, extra_turns, review_only_failures } =
        toml::from_str(&text).map_err(|cause| {
            let line = cause
                .span()
                .and_then(|span| text.get(..span.start))
                .unwrap_or_default()
                .matches('\n')
                .count()
                + 1;
            let remedy = text.lines().nth(line - 1).and_then(text::remedy_for_pasted);
            let remedy = remedy.as_deref().unwrap_or("each [[case]] has a `goal` and a `check`");
            unfit(format!("line {line}: {}; {remedy}", one_line(cause.message(), 300)))
        })?;
    if !(1..=MAX_CASES).contains(&written.len()) {
        return Err(unfit(format!(
            "it has {} cases; write 1 to {MAX_CASES}, each as [[case]] with a `goal` and a `check`",
            written.len()
        )));
    } else if secrets.appear_in(&text) {
        return Err(unfit("it holds a secret, which would be stored; take that out".to_owned()));
    }

    let (mut cases, mut warnings, mut fixtures) =
        (Vec::new(), Vec::new(), HashMap::from([(PathBuf::new(), Files::new())]));
    let mut bytes_left = MAX_WORKSPACES_BYTES.max(settings.trials.max_case_bytes.get());
    for (number, Written { name, goal, check, hidden_check, protect, allow, max_turns, workspace }) in
        (1..).zip(written)
    {
        let unfit = |why: String| unfit(format!("case {number}: {why}"));
        let goal = Goal {
            checks: check.into(),
            hidden_checks: hidden_check.map(Vec::from).unwrap_or_default(),
            protect: protect.map(Vec::from).unwrap_or_default(),
            allow: allow.map(Vec::from).unwrap_or_default(),
            ..Goal::new(goal).without_judge()
        };
        goal.validate().map_err(unfit)?;
        let remedies =
            goal.checks.iter().chain(&goal.hidden_checks).filter_map(|check| text::remedy_for_pasted(check));
        warnings.extend(remedies.map(|remedy| {
            format!("case {number} has a check that a shell may misread; unless that is meant, {remedy}")
        }));
        let find = |folder: PathBuf| {
            let folder = file.with_file_name(folder);
            let real = folder.canonicalize().ok().filter(|real| real.is_dir());
            real.ok_or_else(|| {
                    unfit(format!(
                        "its workspace {} is missing, or is not a folder; give a path relative to this file's folder",
                        folder.display()
                    ))
                })
        };
        let root = workspace.map(find).transpose()?.unwrap_or_default();
        if !fixtures.contains_key(&root) {
            let fixture = Workspace::reopen(&root, home.into(), &[]);
            let (mut files, left_out) =
                fixture.capture(settings.trials.max_case_bytes.get(), secrets, skills).map_err(unfit)?;
            // The file holds the hidden checks, and a case whose files differ counts as another case.
            for own in outputs.iter().map(PathBuf::as_path).chain([file]).flat_map(Path::canonicalize) {
                files.retain(|name, _| root.join(name) != own);
            }
            let bytes = files.values().map(|content| content.bytes.len() as u64).sum();
            bytes_left = bytes_left.checked_sub(bytes).ok_or_else(|| {
                unfit(format!(
                    "the workspaces so far hold over {} MiB; use fewer or smaller ones",
                    MAX_WORKSPACES_BYTES >> 20
                ))
            })?;
            if !left_out.is_empty() {
                let names = one_line(&left_out.join(", "), 300);
                warnings.push(format!(
                        "case {number}: these files were left out as secret, or as a link that leads outside: {names}"
                    ));
            }
            fixtures.insert(root.clone(), files);
        }
        let name = one_line(name.as_deref().unwrap_or(goal.text()), 60);
        let (files, root) = (fixtures[&root].clone(), root.to_string_lossy().into_owned());
        let (case, max_turns) = (Case { goal, files, root, session: None }, max_turns.or(usual_turns));
        cases.push(SuiteCase { name, case, max_turns: max_turns.map(u32::from), solution: None });
    }
    Ok(Suite { cases, tools: tools.map(Vec::from), extra_turns, review_only_failures, warnings })
}
