//! Installs skills into the shared `skills/` or a profile's own. Installing a skill again updates it.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::discover::{Headings, Search};
use super::{git, tree};
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::learning::changes::{ChangeId, SHARED_SKILLS, is_within, stem};
use crate::library::{Library, Writer};
use crate::storage::folder::Draft;

/// What an installation did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Installation {
    /// The change that installed the skills. It is `None` if they were all up to date.
    pub change: Option<ChangeId>,
    /// The names of the skills that were installed or were already up to date.
    pub skills: Vec<String>,
    /// What was left out or replaced, and why.
    pub warnings: Vec<String>,
}

/// Whose sessions are offered an installed skill.
#[derive(Clone, Copy, Debug)]
pub(crate) enum InstallFor {
    AllProfiles,
    ThisProfile,
}

impl Library {
    /// Remembers the folder from which a skill was installed or imported, so that a trial can hide the copy there.
    pub(in crate::library) fn note_source(
        &self,
        draft: &mut Draft,
        skill: &str,
        folder: &Path,
    ) -> Result<()> {
        draft.write(&self.layout.source(skill), folder.to_string_lossy().as_bytes())
    }

    /// Installs every skill under `source`, which is a folder or a git URL, or just the skill named by `only`. Links
    /// that lead out of a skill are left out.
    pub(crate) fn install(
        &self,
        writer: &Writer,
        source: &str,
        only: Option<&str>,
        install_for: InstallFor,
    ) -> Result<Installation> {
        let destination = match install_for {
            InstallFor::AllProfiles => SHARED_SKILLS.to_owned(),
            InstallFor::ThisProfile => self.layout.installed(),
        };
        let clone =
            (!Path::new(source).exists() && git::is_url(source)).then(|| git::clone(source)).transpose();
        let clone =
            clone.map_err(|cause| Error::InvalidInput(format!("cannot fetch the repository: {cause}")))?;
        let source = clone.as_ref().map_or(Path::new(source), |(_, folder)| folder);
        let root = &source.canonicalize().map_err(|cause| {
            Error::InvalidInput(format!(
                "cannot install {}: {cause}; name a folder or a git URL",
                source.display()
            ))
        })?;
        let (mut problems, may_reach) = (Vec::new(), &|real: &Path| real.starts_with(root));
        let mut found = Search::new(root, may_reach, &mut Headings::default(), &mut problems).run();
        found.retain(|skill| only.is_none_or(|name| skill.heading.name.eq_ignore_ascii_case(name)));
        let mut report = Installation::default();
        report.warnings.extend(problems.iter().filter(|problem| problem.fatal).map(ToString::to_string));
        let mut chosen: Vec<(&Path, &String, _)> = Vec::new();
        let mut allowance = tree::Allowance::default();
        for skill in &found {
            let name = &skill.heading.name;
            if chosen.iter().any(|(outer, known, _)| skill.folder.starts_with(outer) || *known == name) {
                continue;
            }
            let mut files = allowance
                .read(&skill.folder)
                .map_err(|cause| Error::InvalidInput(format!("cannot install `{name}`: {cause}")))?;
            for (path, _) in
                files.extract_if(.., |_, content| content.is_link() && content.bytes.starts_with(b"/"))
            {
                report
                    .warnings
                    .push(format!("{name}/{path} is a link that leaves the skill, and is left out"));
            }
            chosen.push((&skill.folder, name, files));
        }
        if chosen.is_empty() {
            let (what, why) =
                (only.map_or("skill".into(), |name| format!("skill `{name}`")), report.warnings.join("; "));
            return Err(Error::InvalidInput(
                format!("the source holds no {what} with a readable SKILL.md. {why}").trim().into(),
            ));
        }
        report.skills = chosen.iter().map(|(_, name, _)| name.to_string()).collect();
        let (replaced, change) = self.change(writer, |draft| {
            let mut replaced = Vec::new();
            let (catalog, installed) = (self.scan()?, self.folder.home().join(&destination));
            for (source, name, files) in &chosen {
                let same = catalog
                    .named(name)
                    .into_iter()
                    .flat_map(|entry| [&entry.skill.path].into_iter().chain(&entry.skill.shadows));
                let present = same
                    .filter_map(|path| path.strip_prefix(&installed).ok()?.to_str())
                    .find(|path| !path.is_empty());
                let folder = format!("{destination}/{}", present.map_or_else(|| stem(name), str::to_owned));
                if present.is_none() && !draft.is_hollow(&folder)? {
                    return Err(Error::Conflict(format!(
                        "{folder} holds something other than `{name}`; move it away"
                    )));
                }
                let (old, mut files) = (draft.files(&folder)?, files.clone());
                files.extend(old.clone().into_iter().filter(|(path, _)| is_within(path, ".git")));
                let gone =
                    old.iter().filter(|(path, content)| !content.is_folder() && !files.contains_key(*path));
                let gone = Vec::from_iter(gone.map(|(path, _)| path.as_str())).join(", ");
                if !old.is_empty() && old != files {
                    let without =
                        if gone.is_empty() { gone } else { format!(", and drops {}", one_line(&gone, 300)) };
                    replaced.push(format!(
                        "this replaces {folder}{without}; `sedulo changes undo` brings that back"
                    ));
                }
                if clone.is_none() && old != files {
                    self.note_source(draft, name, source)?;
                }
                draft.replace_tree(&folder, &files)?;
            }
            draft.summary = format!("Installed: {}", one_line(&report.skills.join(", "), 300));
            Ok(replaced)
        })?;
        report.warnings.extend(replaced);
        Ok(Installation { change, ..report })
    }
}
