//! Makes a fork of an installed skill, and checks that the fork preserves the original's content.

use std::path::Path;

use super::catalog::{Catalog, Entry};
use super::tree;
use crate::base::error::{Error, Result};
use crate::base::id::random_name;
use crate::base::text::one_line;
use crate::learning::changes::{Files, WORKSPACE_SKILLS, hashes, stem};
use crate::learning::skills::{Baseline, Fork, Skill, SkillOrigin, SkillProblem, SkillRecord, fork};
use crate::library::{Library, Writer, pretty_json};
use crate::storage::folder::Draft;

impl Library {
    /// Copies an installed skill into `learned/`, and returns the copy's folder. If there is an earlier fork that is
    /// `quarantined`, it is archived first.
    pub(super) fn fork(
        &self,
        draft: &mut Draft,
        writer: &Writer,
        original: &Entry,
        quarantined: Option<&Skill>,
    ) -> Result<String> {
        let Skill { name, path, category, .. } = &original.skill;
        if let Some((skill, folder)) = quarantined.and_then(|skill| Some((skill, self.own_folder(skill)?))) {
            self.move_to_archive(draft, skill, folder)?;
        }
        let folder = format!("{}/{}", self.layout.learned(), stem(name));
        if !draft.is_hollow(&folder)? {
            return Err(Error::Conflict(format!(
                "`{name}` cannot be forked, since {folder} holds other files"
            )));
        }
        let upstream = tree::read(path)
            .map_err(|cause| Error::InvalidInput(format!("`{name}` cannot be forked: {cause}")))?;
        let from = path.strip_prefix(self.folder.home()).unwrap_or(path).to_string_lossy().into_owned();
        let pristine =
            format!("{}/{}.{}", self.layout.upstream(), stem(&name.to_lowercase()), &random_name()[..8]);
        let own = self.relocated(&upstream, path, &folder);
        draft.replace_tree(&pristine, &upstream)?;
        draft.replace_tree(&folder, &own)?;
        let (upstream, baseline) = (hashes(&upstream), Baseline::of(&own));
        let record = SkillRecord {
            made_by: Some(writer.source.actor),
            since: Some(self.clock.now()),
            category: category.clone(),
            fork: Some(Fork {
                from,
                folder: folder.clone(),
                pristine,
                upstream,
                baseline,
                conflicts: Vec::new(),
            }),
            ..self.record(draft, name)?
        };
        draft.write(&self.layout.record(name), pretty_json(&record)).map(|()| folder)
    }

    /// Returns the files of the skill at `original`, with every mention of that folder changed to `folder`.
    pub(in crate::library) fn relocated(&self, files: &Files, original: &Path, folder: &str) -> Files {
        let (home, full) = (self.folder.home(), original.to_string_lossy());
        let below = |base: &Path| original.strip_prefix(base).ok().map(Path::to_string_lossy);
        let in_user = std::env::home_dir().and_then(|user| below(&user));
        let in_project = WORKSPACE_SKILLS.iter().find_map(|skills| full.find(&format!("/{skills}/")));
        let relative = [below(home), in_project.map(|at| full[at + 1..].into())];
        let spellings = (["~", "$HOME", "${HOME}"].iter())
            .filter_map(|user| Some(format!("{user}/{}", in_user.as_ref()?)))
            .chain(relative.into_iter().flatten().flat_map(|path| [format!("./{path}"), path.into_owned()]))
            .chain(original.canonicalize().map(|real| real.to_string_lossy().into_owned()))
            .chain([full.to_string()]);
        fork::relocate(files, &Vec::from_iter(spellings), &home.join(folder).to_string_lossy())
    }

    /// Runs the preservation check on a fork as it is loaded. It returns `None` if the fork failed and was
    /// quarantined, and otherwise the skill to offer.
    pub(super) fn check_fork(
        &self,
        catalog: &mut Catalog,
        skill: Skill,
        record: &SkillRecord,
        headings: &[String],
    ) -> Option<Skill> {
        let Some(fork) = &record.fork else { return Some(skill) };
        let path = self.folder.home().join(&fork.folder);
        if skill.path != path {
            if catalog.quarantined(&skill.name).is_none() && path.exists() {
                catalog
                    .quarantine(Skill { path, ..skill.clone() }, "it has no readable SKILL.md with its name");
            }
            return Some(skill);
        }
        let size_of =
            |file: &str| path.join(file).symlink_metadata().ok().filter(|it| !it.is_dir()).map(|it| it.len());
        let losses = fork.baseline.losses(size_of, headings);
        if !losses.is_empty() && !record.pinned {
            catalog.quarantine(skill, &one_line(&losses.join(", and "), 400));
            return None;
        }
        for file in &fork.conflicts {
            let message = format!(
                "conflicts with its original's update; merge by hand, then run `sedulo skills resolve {}`",
                skill.name
            );
            catalog.problems.push(SkillProblem { path: path.join(file), message, fatal: false });
        }
        Some(Skill { origin: SkillOrigin::Fork, ..skill })
    }

    /// Whether `upstream/` holds a copy of this skill's original, which shows that the skill was forked.
    pub(super) fn was_forked(&self, name: &str) -> bool {
        let (kept, start) =
            (self.folder.home().join(self.layout.upstream()).read_dir(), format!("{}.", stem(name)));
        kept.into_iter()
            .flatten()
            .flatten()
            .any(|folder| folder.file_name().to_string_lossy().starts_with(&start))
    }

    /// Runs `edit`, and refuses it if the skill is a fork and the edit would make it fail the preservation check.
    pub(super) fn gated<T>(
        &self,
        draft: &mut Draft,
        name: &str,
        edit: impl FnOnce(&mut Draft) -> Result<T>,
    ) -> Result<T> {
        let Some(fork) = self.record(draft, name)?.fork else { return edit(draft) };
        // The owner may have pinned a fork that already has losses, so only new losses count.
        let known = fork.baseline.losses_in(&draft.files(&fork.folder)?);
        let done = edit(draft)?;
        let mut losses = fork.baseline.losses_in(&draft.files(&fork.folder)?);
        losses.retain(|loss| !known.contains(loss));
        if losses.is_empty() {
            return Ok(done);
        }
        Err(Error::InvalidInput(format!(
            "nothing was changed: `{name}` comes from an installed skill, whose content must be preserved, and after \
             this edit {}. Add to it or correct it with patch",
            losses.join(", and ")
        )))
    }
}
