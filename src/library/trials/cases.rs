//! Reads a skill's trial cases, from a file that a person wrote or from the storage.

use std::path::Path;

use super::case_file::read_suite;
use crate::base::error::Result;
use crate::base::secrets::Secrets;
use crate::learning::changes::stem;
use crate::learning::trials::Case;
use crate::library::Library;
use crate::library::skills::Catalog;
use crate::storage::GoalEnding;
use crate::storage::folder::wait;
use crate::workspace::ProjectSkills;

impl Library {
    /// Reads the cases in a TOML file with their starting files. It also returns warnings about what was left out.
    pub(crate) fn read_cases(&self, file: &Path, secrets: &Secrets) -> Result<(Vec<Case>, Vec<String>)> {
        let home = self.folder.settings_home();
        let mut suite = read_suite(file, &[], home, &self.settings, secrets, ProjectSkills::LeftOut)?;
        if suite.has_terms() {
            let warning =
                "only `sedulo eval` follows the file's `tools`, turn limits and `review_only_failures`";
            suite.warnings.push(warning.to_owned());
        }
        Ok((suite.cases.into_iter().map(|written| written.case).collect(), suite.warnings))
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
    pub(crate) fn observe(&self, catalog: &Catalog, ending: &GoalEnding) -> Result<()> {
        let known = ending.skills.iter().filter_map(|name| catalog.get(name));
        let skills = known.map(|entry| entry.skill.name.to_lowercase()).collect();
        wait(
            self.storage
                .observe(&self.profile, GoalEnding { skills, session: ending.session.clone(), ..*ending }),
        )
    }
}
