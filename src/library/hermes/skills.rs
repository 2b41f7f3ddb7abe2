//! Imports the skills of Hermes Agent, with their archive, pins and usage.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Deserialize;

use super::Importer;
use crate::base::error::Result;
use crate::learning::changes::{ChangeActor, SHARED_SKILLS, hashes, stem};
use crate::learning::skills::{ArchiveLabel, SkillOrigin, SkillRecord, SkillUsage};
use crate::library::pretty_json;
use crate::library::skills::{Found, Headings, Search, tree};
use crate::storage::Tally;
use crate::storage::folder::wait;

const MAX_USAGE_BYTES: u64 = 16 << 20;

/// One skill's entry in `skills/.usage.json`. Any field may be missing or null.
#[derive(Clone, Default, Deserialize)]
struct TheirRecord {
    created_by: Option<String>,
    agent_created: Option<bool>,
    created_at: Option<String>,
    archived_at: Option<String>,
    state: Option<String>,
    pinned: Option<bool>,
    use_count: Option<u32>,
    patch_count: Option<u32>,
    last_used_at: Option<String>,
    last_viewed_at: Option<String>,
    last_patched_at: Option<String>,
}

impl TheirRecord {
    fn is_by_agent(&self) -> bool {
        self.created_by.as_deref() == Some("agent") || self.agent_created == Some(true)
    }
}

/// Parses a timestamp. One that has no offset is taken as UTC.
fn time(text: &Option<String>) -> Option<Timestamp> {
    let text = text.as_deref()?;
    text.parse().or_else(|_| format!("{text}Z").parse()).ok()
}

fn have_same_files(one: &Path, other: &Path) -> bool {
    matches!([one, other].map(tree::read), [Ok(one), Ok(other)] if hashes(&one) == hashes(&other))
}

impl Importer<'_> {
    pub(super) fn skills(&mut self) -> Result<()> {
        let records = self.read("skills/.usage.json", MAX_USAGE_BYTES).and_then(|text| {
            text.map(|text| serde_json::from_str(&text).map_err(|cause| cause.to_string())).transpose()
        });
        let records: HashMap<String, TheirRecord> = match records {
            Ok(records) => records.unwrap_or_default(),
            Err(cause) => {
                let why = format!(
                    ".usage.json, which says who made them, is damaged ({cause}); fix it and import again"
                );
                self.report_skipped("all skills", why);
                return Ok(());
            }
        };
        let catalog = self.library.scan()?;
        let labels = self.library.labels(&mut Vec::new()).into_iter().map(|(_, label)| label.name);
        // A named profile's own version of an installed skill takes that one's place for this profile only.
        let in_the_way =
            catalog.all().filter(|it| !self.is_named_profile || it.origin != SkillOrigin::Installed);
        let mut known: Vec<_> = in_the_way.map(|skill| skill.name.clone()).chain(labels).collect();
        let mut copied: Vec<PathBuf> = Vec::new();
        for (root, archived) in [("skills", false), ("skills/.archive", true)] {
            let (root, mut problems) = (self.source.join(root), Vec::new());
            let headings = &mut Headings::default();
            let found = Search::new(&root, &|_| true, headings, &mut problems).run();
            self.report.left.extend(problems.iter().filter(|problem| problem.fatal).map(ToString::to_string));
            for found in found {
                let name = &found.heading.name;
                let theirs = &records.get(name).cloned().unwrap_or_default();
                // Installed skills are shared, so another profile's import may already have copied the files.
                let is_shared = catalog.get(name).is_some_and(|ours| {
                    ours.skill.origin == SkillOrigin::Installed
                        && ours.skill.description == found.heading.description
                        && (!self.is_named_profile || have_same_files(&ours.skill.path, &found.folder))
                });
                if copied.iter().any(|outer| found.folder.starts_with(outer)) {
                    continue;
                } else if is_shared
                    && !archived
                    && self.draft.get(&self.library.layout.record(name))?.is_none()
                {
                    let record = SkillRecord { made_by: None, ..self.import_record(&found, theirs)? };
                    self.draft.write(&self.library.layout.record(name), pretty_json(&record))?;
                    self.report.imported.push(format!("the pin and usage of skill {name}"));
                } else if (is_shared && !archived)
                    || known.iter().any(|known| known.to_lowercase() == name.to_lowercase())
                {
                    self.report_skipped(format_args!("skill {name}"), "one with that name is here already");
                } else if self.skill(&found, theirs, archived)? {
                    known.push(name.clone());
                    copied.push(found.folder);
                }
            }
        }
        Ok(())
    }

    /// Imports one skill, and returns whether that was possible.
    fn skill(&mut self, found: &Found, theirs: &TheirRecord, archived: bool) -> Result<bool> {
        let (library, name) = (self.library, &found.heading.name);
        let folder = found.folder.file_name().and_then(|folder| folder.to_str()).filter(|_| !archived);
        let folder = folder.map_or_else(|| stem(name), str::to_owned);
        let mut place = match (&found.category, theirs.is_by_agent() || self.is_named_profile) {
            (_, true) => format!("{}/{folder}", library.layout.learned()),
            (Some(category), false) => format!("{SHARED_SKILLS}/{category}/{folder}"),
            (None, false) => format!("{SHARED_SKILLS}/{folder}"),
        };
        let files = match (self.allowance.read(&found.folder), self.draft.get(&place)?) {
            (Ok(files), None) => files,
            (files, _) => {
                let why = files.err().map_or_else(|| format!("{place} is taken"), |cause| cause.to_string());
                self.report_skipped(format_args!("skill {name}"), why);
                return Ok(false);
            }
        };
        let (now, record) = (library.clock.now(), self.import_record(found, theirs)?);
        if archived {
            let (description, at) =
                (found.heading.description.clone(), time(&theirs.archived_at).unwrap_or(now));
            let label = ArchiveLabel { name: name.clone(), description, from: place, at, record };
            place = library.label_place(self.draft, &label)?;
        } else {
            library.record(self.draft, name)?;
            self.draft.write(&library.layout.record(name), pretty_json(&record))?;
        }
        for (path, content) in files {
            self.draft.put(&format!("{place}/{path}"), Some(content))?;
        }
        library.note_source(self.draft, name, &found.folder)?;
        self.report.imported.push(format!("skill {name}, to {place}"));
        Ok(true)
    }

    /// Stores the skill's usage counts, and returns the record that it should have.
    fn import_record(&self, found: &Found, theirs: &TheirRecord) -> Result<SkillRecord> {
        let (library, name) = (self.library, &found.heading.name);
        let usage = SkillUsage {
            uses: theirs.use_count.unwrap_or(0),
            edits: theirs.patch_count.unwrap_or(0),
            last_used: time(&theirs.last_used_at).max(time(&theirs.last_viewed_at)),
            last_edited: time(&theirs.last_patched_at),
        };
        wait(library.storage.count(&library.profile, name, Tally::AtLeast(usage)))?;
        let now = library.clock.now();
        Ok(SkillRecord {
            made_by: theirs.is_by_agent().then_some(ChangeActor::Agent),
            since: time(&theirs.created_at).or(Some(now)),
            category: found.category.clone(),
            pinned: theirs.pinned == Some(true),
            idle_since: (theirs.state.as_deref() == Some("stale")).then_some(now),
            hidden: self.disabled.contains(name),
            ..SkillRecord::default()
        })
    }
}
