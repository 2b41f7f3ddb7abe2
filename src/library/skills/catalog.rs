//! The catalog of a profile's skills. Names are resolved only here, so that lists, prompts and loading always agree.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use sha2::{Digest, Sha256};

use super::discover::{Found, Search};
use crate::base::error::{Error, Result};
use crate::base::text::{self, one_line};
use crate::learning::changes::{SHARED_SKILLS, SKILL_FILE, WORKSPACE_SKILLS, stem};
use crate::learning::skills::{
    Document, Heading, Skill, SkillOrigin, SkillProblem, SkillRecord, SkillState, SkillTerms, SkillUsage,
    index,
};
use crate::library::Library;
use crate::storage::folder::{Draft, read_file, wait};
use crate::workspace::{Project, Workspace};

const MAX_RECORD_BYTES: u64 = 4 << 20;

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    /// The skills, by name in lower case. If several sources have the same name, the first one wins, except that a
    /// project's skill wins over an installed one.
    entries: BTreeMap<Arc<str>, Arc<Entry>>,
    /// The forks that failed the preservation check. They are not offered to sessions.
    pub(crate) quarantined: Vec<Skill>,
    pub(crate) problems: Vec<SkillProblem>,
    /// The index for system prompts, once one has needed it.
    index: OnceLock<Arc<str>>,
}

/// A copy is made in order to be changed, so it leaves the index out.
impl Clone for Catalog {
    fn clone(&self) -> Self {
        Self {
            entries: self.entries.clone(),
            quarantined: self.quarantined.clone(),
            problems: self.problems.clone(),
            index: OnceLock::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) skill: Skill,
    pub(in crate::library) file: PathBuf,
    pub(in crate::library) record: SkillRecord,
    pub(in crate::library) usage: SkillUsage,
    pub(super) heading: Arc<Heading>,
    /// Whether the project has a skill of this name.
    is_in_project: bool,
}

impl Entry {
    /// Whether a project's skill of the same name, at `file`, takes this one's place. It does so for an installed skill,
    /// and for a fork of any skill but itself.
    fn yields_to_project(&self, file: &Path) -> bool {
        let fork = match &self.record.fork {
            _ if self.is_in_project => return false,
            Some(fork) if self.skill.origin == SkillOrigin::Fork => fork,
            _ => return self.skill.origin == SkillOrigin::Installed,
        };
        let is_original = |bytes: Vec<u8>| {
            let own = hex::encode(Sha256::digest(bytes));
            fork.upstream.values().any(|hash| *hash == own)
        };
        !file.starts_with(&fork.from) && !read_file(file, MAX_RECORD_BYTES).is_ok_and(is_original)
    }

    /// Whether the curator may merge this skill. It never touches one unless the record says that a model made it.
    pub(crate) fn is_mergeable(&self) -> bool {
        let Skill { origin, pinned, state, .. } = self.skill;
        origin == SkillOrigin::Learned
            && self.record.made_by.is_some()
            && !pinned
            && state != SkillState::Archived
    }
}

impl Catalog {
    /// Returns all the skills in order of name, including installed skills that are archived.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Skill> {
        self.entries.values().map(|entry| &entry.skill)
    }

    /// Returns the skills that are offered to sessions.
    pub(crate) fn offered(&self) -> impl Iterator<Item = &Skill> {
        self.all().filter(|skill| skill.state != SkillState::Archived)
    }

    /// Returns the offered skills that a model may choose by itself.
    pub(crate) fn for_model(&self) -> impl Iterator<Item = &Skill> {
        self.entries_for_model().map(|entry| &entry.skill)
    }

    /// Returns the same skills, each with the words by which hints find it.
    pub(in crate::library) fn for_hints(&self) -> impl Iterator<Item = (&Skill, &SkillTerms)> {
        self.entries_for_model().map(|entry| (&entry.skill, entry.heading.terms()))
    }

    fn entries_for_model(&self) -> impl Iterator<Item = &Entry> {
        self.entries().filter(|entry| !entry.heading.is_manual && entry.skill.state != SkillState::Archived)
    }

    /// Lists the skills for a system prompt. `max_characters` is a setting of the profile, so it is always the same.
    pub(crate) fn index(&self, max_characters: usize) -> Arc<str> {
        self.index.get_or_init(|| index::render(self.for_model().collect(), max_characters).into()).clone()
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().map(|entry| &**entry)
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn named(&self, name: &str) -> Option<&Entry> {
        self.entries.get(&*name.trim().to_lowercase()).map(|entry| &**entry)
    }

    /// Finds a skill by its name, then by the name of a skill that was merged into it, and then by its folder, with
    /// or without the category.
    pub(in crate::library) fn get(&self, name: &str) -> Option<&Entry> {
        let (name, key) = (name.trim().trim_matches('/'), name.trim().to_lowercase());
        let by_alias = || self.entries().find(|entry| entry.skill.aliases.contains(&key));
        let by_folder = || self.entries().find(|entry| !name.is_empty() && entry.skill.path.ends_with(name));
        self.named(name).or_else(by_alias).or_else(by_folder)
    }

    pub(super) fn quarantined(&self, name: &str) -> Option<&Skill> {
        self.quarantined.iter().find(|fork| fork.name.to_lowercase() == name.trim().to_lowercase())
    }

    pub(in crate::library) fn remove(&mut self, name: &str) {
        self.entries.remove(&*name.to_lowercase());
    }

    pub(super) fn quarantine(&mut self, fork: Skill, cause: &str) {
        let message = format!(
            "this fork is quarantined, since {cause}, and the original is used instead. Fix it, accept it with `sedulo skills \
             pin {0}`, or drop it with `sedulo skills archive {0}`",
            fork.name
        );
        self.problems.push(SkillProblem { path: fork.path.clone(), message, fatal: true });
        self.quarantined.push(Skill { origin: SkillOrigin::Fork, state: SkillState::Quarantined, ..fork });
    }
}

impl Library {
    /// Reads the catalog of the skills in the home and in the external folders. The caller must hold the home's lock.
    pub(in crate::library) fn scan(&self) -> Result<Catalog> {
        let (home, mut catalog) = (self.folder.home(), Catalog::default());
        let mut sources = vec![
            (home.join(self.layout.learned()), SkillOrigin::Learned),
            (home.join(self.layout.installed()), SkillOrigin::Installed),
            (home.join(SHARED_SKILLS), SkillOrigin::Installed),
        ];
        for folder in &self.settings.skills.external_dirs {
            if folder.symlink_metadata().is_err() {
                let message = "is named in `skills.external_dirs` but does not exist".to_owned();
                catalog.problems.push(SkillProblem { path: folder.clone(), message, fatal: true });
            }
            sources.push((folder.clone(), SkillOrigin::Installed));
        }
        for (root, origin) in sources {
            self.add_source(&mut catalog, &root, origin, None)?;
        }
        Ok(catalog)
    }

    /// Adds the project's own skills to the catalog, those nearest to the workspace first. Links that lead out of the
    /// project are not followed.
    pub(crate) fn with_workspace(
        &self,
        mut catalog: Arc<Catalog>,
        workspace: Option<&Path>,
    ) -> Result<Arc<Catalog>> {
        // Under `sandbox.isolate` they are not loaded at all. They are read by path, so a command could swap in a
        // link after the check.
        let Some(workspace) = workspace.filter(|_| !self.settings.sandbox.isolate) else {
            return Ok(catalog);
        };
        let project = Workspace::reopen(workspace, self.folder.settings_home().into(), &[])
            .project(&self.settings.sandbox);
        let roots = project.folders().flat_map(|folder| WORKSPACE_SKILLS.map(|skills| folder.join(skills)));
        // People link one of these folders to the other, so that several agents find the same skills.
        let mut seen = HashSet::new();
        for root in roots.filter(|root| root.symlink_metadata().is_ok()) {
            if seen.insert(root.canonicalize().unwrap_or_else(|_| root.clone())) {
                let catalog = Arc::make_mut(&mut catalog);
                catalog.index.take();
                self.add_source(catalog, &root, SkillOrigin::Installed, Some(&project))?;
            }
        }
        Ok(catalog)
    }

    /// Adds the skills under `root`, which is one of the folders of `project` if that is given.
    fn add_source(
        &self,
        catalog: &mut Catalog,
        root: &Path,
        origin: SkillOrigin,
        project: Option<&Project>,
    ) -> Result<()> {
        let may_reach = &|real: &Path| project.is_none_or(|project| project.may_read(real));
        let found = {
            let mut headings = self.headings.lock();
            let mut search = Search::new(root, may_reach, &mut headings, &mut catalog.problems);
            search.keeps_sections = origin == SkillOrigin::Learned;
            let found = search.run();
            headings.trim(catalog.entries.len() + found.len());
            found
        };
        let usage = if found.is_empty() { HashMap::new() } else { wait(self.storage.usage(&self.profile))? };
        for Found { folder, file, category, heading } in found {
            let (key, problems) = (heading.name.to_lowercase(), &mut catalog.problems);
            let is_in_project = project.is_some();
            if let Some(first) = catalog.entries.get_mut(&*key).map(Arc::make_mut) {
                if is_in_project && first.yields_to_project(&file) {
                    // A fork's record and counts are about another skill.
                    let is_fork = first.skill.origin == SkillOrigin::Fork;
                    let (record, usage) =
                        if is_fork { Default::default() } else { (first.record.clone(), first.usage) };
                    let record = SkillRecord { category, ..record };
                    let mut skill =
                        describe(&heading.name, &heading.description, folder, origin, &record, &usage);
                    skill.shadows =
                        [&first.skill.path].into_iter().chain(&first.skill.shadows).cloned().collect();
                    *first = Entry { skill, file, record, usage, heading, is_in_project };
                    continue;
                }
                first.is_in_project |= is_in_project;
                let first = &mut first.skill;
                if first.path.canonicalize().ok() == folder.canonicalize().ok() {
                    continue;
                } else if first.origin != SkillOrigin::Fork {
                    let message = format!("is shadowed by {}, which has the same name", first.path.display());
                    problems.push(SkillProblem { path: folder.clone(), message, fatal: false });
                }
                first.shadows.push(folder);
                continue;
            }
            let reported = problems.len();
            let record: SkillRecord = self.read_json(&self.layout.record(&key), problems).unwrap_or_default();
            let record = SkillRecord { category: category.or(record.category.clone()), ..record };
            let usage = usage.get(&key).copied().unwrap_or_default();
            let skill = describe(&heading.name, &heading.description, folder, origin, &record, &usage);
            if problems.len() > reported && origin == SkillOrigin::Learned && self.was_forked(&key) {
                catalog.quarantine(skill, "its record, which is needed to check its content, cannot be read");
            } else if let Some(skill) = self.check_fork(catalog, skill, &record, &heading.sections) {
                let entry = Entry { skill, file, record, usage, heading, is_in_project };
                catalog.entries.insert(key.into(), Arc::new(entry));
            }
        }
        Ok(())
    }

    /// Updates the catalog's entry for a skill from `draft`, if the draft has changed that skill's `SKILL.md`.
    pub(in crate::library) fn overlay(
        &self,
        catalog: &mut Catalog,
        draft: &mut Draft,
        name: &str,
    ) -> Result<()> {
        let folder = format!("{}/{}", self.layout.learned(), stem(name));
        let (file, home) = (format!("{folder}/{SKILL_FILE}"), self.folder.home());
        let Some(text) = draft.has_changed(&file).then(|| draft.text(&file)).transpose()?.flatten() else {
            return Ok(());
        };
        let heading = Document::parse(&text).and_then(|it| it.heading(name)).map_err(Error::InvalidInput)?;
        let (record, usage) = (self.record(draft, name)?, SkillUsage::default());
        let origin = if record.fork.is_some() { SkillOrigin::Fork } else { SkillOrigin::Learned };
        let skill = describe(&heading.name, &heading.description, home.join(folder), origin, &record, &usage);
        let (key, file) = (heading.name.to_lowercase(), home.join(file));
        let entry = Entry { skill, file, record, usage, heading: Arc::new(heading), is_in_project: false };
        catalog.entries.insert(key.into(), Arc::new(entry));
        Ok(())
    }

    /// Reads a JSON file in the home. It returns `None` if the file is missing or damaged, and adds damage to
    /// `problems`.
    pub(in crate::library) fn read_json<T: serde::de::DeserializeOwned>(
        &self,
        path: &str,
        problems: &mut Vec<SkillProblem>,
    ) -> Option<T> {
        let path = self.folder.home().join(path);
        let parsed = match read_file(&path, MAX_RECORD_BYTES) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return None,
            Err(cause) => Err(cause.to_string()),
            Ok(bytes) => {
                text::decode(&bytes).and_then(|text| serde_json::from_str(&text).map_err(|e| e.to_string()))
            }
        };
        let report = |cause| {
            let message = format!("cannot be read ({cause}), and is left as it is; mend or remove it");
            problems.push(SkillProblem { path, message, fatal: false });
        };
        parsed.map_err(report).ok()
    }

    /// Finds a skill that is offered to sessions. The error says why there is none, and what to do instead.
    pub(in crate::library) fn find<'a>(&self, catalog: &'a Catalog, name: &str) -> Result<&'a Entry> {
        let (entry, shown) = (catalog.get(name), one_line(name, 80));
        if let Some(entry) = entry.filter(|entry| entry.skill.state != SkillState::Archived) {
            return Ok(entry);
        }
        let broken = |problem: &&SkillProblem| {
            problem.fatal
                && problem.path.ancestors().take(2).any(|path| path.file_name() == Some(name.as_ref()))
        };
        Err(Error::NotFound(if entry.is_some() || self.latest_archived(name).is_some() {
            format!("the skill `{shown}` is archived; `sedulo skills restore {shown}` brings it back")
        } else if let Some(problem) = catalog.problems.iter().find(broken) {
            format!("the skill `{shown}` cannot be loaded: {problem}")
        } else if let Some(near) = text::nearest(name, catalog.offered().map(|skill| skill.name.as_str())) {
            format!("there is no skill `{shown}`; the nearest is `{near}`")
        } else {
            format!("there is no skill `{shown}`, and there are no other skills yet")
        }))
    }

    /// Finds the quarantined fork with this name, or else the skill that is offered.
    pub(super) fn find_even_if_quarantined<'a>(&self, catalog: &'a Catalog, name: &str) -> Result<&'a Skill> {
        catalog.quarantined(name).map_or_else(|| self.find(catalog, name).map(|entry| &entry.skill), Ok)
    }

    /// Returns a skill's folder relative to the home, or `None` if the profile may not change that folder.
    pub(in crate::library) fn own_folder<'a>(&self, skill: &'a Skill) -> Option<&'a str> {
        let folder = skill.path.strip_prefix(self.folder.home()).ok()?.to_str()?;
        Some(folder)
            .filter(|folder| skill.origin != SkillOrigin::Installed && *folder != self.layout.learned())
    }
}

pub(super) fn describe(
    name: &str,
    description: &str,
    path: PathBuf,
    origin: SkillOrigin,
    record: &SkillRecord,
    usage: &SkillUsage,
) -> Skill {
    Skill {
        name: name.to_owned(),
        description: description.to_owned(),
        path,
        origin,
        state: record.state(usage),
        pinned: record.pinned,
        category: record.category.clone(),
        uses: usage.uses,
        edits: usage.edits,
        last_used: usage.last_used,
        aliases: record.aliases.clone(),
        shadows: Vec::new(),
        trial: None,
        observed: Default::default(),
    }
}
