//! Reads a skill's trial cases, from a file that a person wrote or from the storage.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::base::secrets::Secrets;
use crate::base::text::{self, one_line};
use crate::goal::Goal;
use crate::learning::changes::{Files, stem};
use crate::learning::trials::Case;
use crate::library::Library;
use crate::library::skills::Catalog;
use crate::storage::GoalEnding;
use crate::storage::folder::{read_file, wait};
use crate::workspace::Workspace;

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_CASES: usize = 100;
/// The most bytes that the workspaces of one file's cases may hold together, unless one alone may hold more.
const MAX_WORKSPACES_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseFile {
    #[serde(default)]
    case: Vec<Written>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    goal: String,
    check: Texts,
    protect: Option<Texts>,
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

impl Library {
    /// Reads the cases in a TOML file with their starting files. It also returns warnings about starting files that
    /// were left out.
    pub(crate) fn read_cases(&self, file: &Path, secrets: &Secrets) -> Result<(Vec<Case>, Vec<String>)> {
        let unfit = |why: String| Error::InvalidInput(secrets.redact(format!("{}: {why}", file.display())));
        let bytes =
            read_file(file, MAX_FILE_BYTES).map_err(|cause| unfit(format!("cannot be read: {cause}")))?;
        let text = text::decode(&bytes).map_err(unfit)?;
        let CaseFile { case: written } = toml::from_str(&text).map_err(|cause| {
            let line = cause
                .span()
                .and_then(|span| text.get(..span.start))
                .unwrap_or_default()
                .matches('\n')
                .count()
                + 1;
            unfit(format!(
                "line {line}: {}; each [[case]] has a `goal` and a `check`",
                one_line(cause.message(), 300)
            ))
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
        let mut bytes_left = MAX_WORKSPACES_BYTES.max(self.settings.trials.max_case_bytes.get());
        for (number, Written { goal, check, protect, workspace }) in (1..).zip(written) {
            let unfit = |why: String| unfit(format!("case {number}: {why}"));
            let goal = Goal {
                checks: check.into(),
                protect: protect.map(Vec::from).unwrap_or_default(),
                ..Goal::new(goal).without_judge()
            };
            goal.validate().map_err(unfit)?;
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
                let fixture = Workspace::reopen(&root, self.folder.settings_home().into(), &[]);
                let (files, left_out) =
                    fixture.capture(self.settings.trials.max_case_bytes.get(), secrets).map_err(unfit)?;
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
            cases.push(Case {
                goal,
                files: fixtures[&root].clone(),
                root: root.to_string_lossy().into_owned(),
                session: None,
            });
        }
        Ok((cases, warnings))
    }

    /// Returns the stored cases of a skill and of the skills that were merged into it. Cases from a session that
    /// edited any of those skills are left out, because the skill was learned from them.
    pub(crate) fn stored_cases(&self, catalog: &Catalog, name: &str) -> Result<Vec<Case>> {
        let skill = &self.find(catalog, name)?.skill;
        let names = Vec::from_iter(skill.aliases.iter().cloned().chain([skill.name.to_lowercase()]));
        let folders = names.iter().map(|name| format!("{}/{}", self.layout.learned(), stem(name)));
        let mut editing_sessions = Vec::new();
        for folder in
            std::collections::BTreeSet::from_iter(folders.chain(self.own_folder(skill).map(str::to_owned)))
        {
            editing_sessions.extend(
                wait(self.storage.touches(&self.profile, &folder))?
                    .into_iter()
                    .filter_map(|touch| touch.session),
            );
        }
        let mut cases = wait(self.storage.cases(&self.profile, names))?;
        cases.retain(|case| case.session.as_ref().is_none_or(|session| !editing_sessions.contains(session)));
        Ok(cases)
    }

    /// Records how a goal ended for each skill that it loaded. `ending` has the names that the model used, so they
    /// are resolved first.
    pub(crate) fn observe(&self, catalog: &Catalog, ending: GoalEnding) -> Result<()> {
        let known = ending.skills.iter().filter_map(|name| catalog.get(name));
        let skills = known.map(|entry| entry.skill.name.to_lowercase()).collect();
        wait(self.storage.observe(&self.profile, GoalEnding { skills, ..ending }))
    }
}
