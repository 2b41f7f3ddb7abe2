//! The one place where a name is resolved to a skill, so that list, prompt and loader always agree.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Library;
use super::discover::{Found, Search};
use crate::error::{Error, Result};
use crate::learning::layout::SHARED_SKILLS;
use crate::learning::{Skill, SkillOrigin, SkillProblem, SkillRecord, SkillState, SkillUsage};
use crate::storage::folder::{read_file, wait};
use crate::text::{self, one_line};

const WORKSPACE_SKILLS: &str = ".agents/skills";
const MAX_RECORD_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    /// By name in lower case. The first source to have a name keeps it.
    entries: BTreeMap<String, Entry>,
    pub(crate) problems: Vec<SkillProblem>,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) skill: Skill,
    pub(super) file: PathBuf,
}

impl Catalog {
    /// By name. An installed skill that is archived is among them.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Skill> {
        self.entries.values().map(|entry| &entry.skill)
    }

    /// Those that sessions are offered.
    pub(crate) fn offered(&self) -> impl Iterator<Item = &Skill> {
        self.all().filter(|skill| skill.state != SkillState::Archived)
    }

    /// By its name, or else by its folder, with or without the category.
    pub(super) fn get(&self, name: &str) -> Option<&Entry> {
        let name = name.trim().trim_matches('/');
        let by_folder =
            || self.entries.values().find(|entry| !name.is_empty() && entry.skill.path.ends_with(name));
        self.entries.get(&name.to_lowercase()).or_else(by_folder)
    }
}

impl Library {
    /// The skills of the home and of the external folders.
    pub(crate) fn catalog(&self) -> Result<Catalog> {
        self.folder.read(|| self.scan())?
    }

    /// For those who already hold the lock.
    pub(super) fn scan(&self) -> Result<Catalog> {
        let (home, mut catalog) = (self.folder.home(), Catalog::default());
        let mut sources = vec![
            (home.join(self.layout.learned()), SkillOrigin::Learned),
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
            self.add_source(&mut catalog, &root, origin, &|_| true)?;
        }
        Ok(catalog)
    }

    /// Adds the workspace's own skills. A checkout cannot link its way to files outside itself.
    pub(crate) fn with_workspace(
        &self,
        mut catalog: Arc<Catalog>,
        workspace: Option<&Path>,
    ) -> Result<Arc<Catalog>> {
        let root = workspace.map(|workspace| (workspace, workspace.join(WORKSPACE_SKILLS)));
        if let Some((workspace, root)) = root.filter(|(_, root)| root.symlink_metadata().is_ok()) {
            let may_reach =
                |real: &Path| real.starts_with(workspace) && !real.starts_with(self.folder.home());
            self.add_source(Arc::make_mut(&mut catalog), &root, SkillOrigin::Installed, &may_reach)?;
        }
        Ok(catalog)
    }

    fn add_source(
        &self,
        catalog: &mut Catalog,
        root: &Path,
        origin: SkillOrigin,
        may_reach: &dyn Fn(&Path) -> bool,
    ) -> Result<()> {
        let problems = &mut catalog.problems;
        let found = Search { root, may_reach, headings: &mut self.headings.lock(), problems }.run();
        let usage = if found.is_empty() { HashMap::new() } else { wait(self.storage.usage(&self.profile))? };
        for Found { folder, file, category, heading } in found {
            let key = heading.name.to_lowercase();
            if let Some(Entry { skill: first, .. }) = catalog.entries.get_mut(&key) {
                if first.path != folder {
                    let message = format!("is shadowed by {}, which has the same name", first.path.display());
                    problems.push(SkillProblem { path: folder.clone(), message, fatal: false });
                    first.shadows.push(folder);
                }
                continue;
            }
            let record: SkillRecord = self.read_json(&self.layout.record(&key), problems).unwrap_or_default();
            let record = SkillRecord { category: category.or(record.category.clone()), ..record };
            let usage = usage.get(&key).copied().unwrap_or_default();
            let skill = describe(&heading.name, &heading.description, folder, origin, &record, &usage);
            catalog.entries.insert(key, Entry { skill, file });
        }
        Ok(())
    }

    /// `None` if the file is missing, or damaged, which is reported.
    pub(super) fn read_json<T: serde::de::DeserializeOwned>(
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

    /// A skill that is on offer. The error says what to do instead.
    pub(super) fn find<'a>(&self, catalog: &'a Catalog, name: &str) -> Result<&'a Entry> {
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
            format!("there is no skill `{shown}`, nor any other yet")
        }))
    }

    /// A skill's folder from the home, if it is the profile's to change.
    pub(super) fn own_folder<'a>(&self, skill: &'a Skill) -> Option<&'a str> {
        let folder = skill.path.strip_prefix(self.folder.home()).ok()?.to_str()?;
        Some(folder).filter(|folder| skill.origin == SkillOrigin::Learned && *folder != self.layout.learned())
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
        shadows: Vec::new(),
    }
}
