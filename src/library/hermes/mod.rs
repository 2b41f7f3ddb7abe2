//! Imports a home folder of Hermes Agent. The source is only read, and everything that is imported is one change.

mod mcp;
mod profiles;
mod settings;
mod skills;

use std::path::Path;

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::memory::entries_at;
use super::skills::tree::Allowance;
use super::{Library, Writer};
use crate::base::error::{Error, Result};
use crate::base::text::{self, one_line};
use crate::learning::changes::ChangeId;
use crate::learning::{MemoryTarget, Operation, memory};
use crate::storage::folder::{Draft, read_file};
use profiles::{ACTIVE_PROFILE, PROFILES};
pub(crate) use profiles::{HermesProfile, hermes_profiles};

/// The largest memory file or settings file that is imported.
const MAX_TEXT_BYTES: u64 = 256 << 10;
const IMPORTED: [&str; 5] = ["memories", "skills", "config.yaml", PROFILES, ACTIVE_PROFILE];

/// What an import did.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Import {
    /// The change that holds everything that was imported. It is `None` if there was nothing new.
    pub change: Option<ChangeId>,
    /// A line for each thing that was imported.
    pub imported: Vec<String>,
    /// A line for each thing that was not imported, with the reason.
    pub left: Vec<String>,
    /// What was imported from each of the home's named profiles.
    pub profiles: Vec<ProfileImport>,
}

/// What an import did with one named profile of Hermes Agent.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ProfileImport {
    /// The profile in sedulo that it went to.
    pub name: String,
    /// Whether Hermes Agent starts with this profile.
    pub is_active: bool,
    /// What was imported. Its change is in that profile's ledger.
    #[serde(flatten)]
    pub import: Import,
}

struct Importer<'a> {
    library: &'a Library,
    source: &'a Path,
    /// Whether the source is one of a home's named profiles, whose skills and settings are not for the other profiles.
    is_named_profile: bool,
    draft: &'a mut Draft,
    report: Import,
    /// The names of the skills that are switched off in Hermes Agent.
    disabled: Vec<String>,
    allowance: Allowance,
}

impl Library {
    pub(crate) fn import_hermes(
        &self,
        writer: &Writer,
        source: &Path,
        is_named_profile: bool,
    ) -> Result<Import> {
        let wrong = |why: &str| Error::InvalidInput(format!("cannot import {}: {why}", source.display()));
        let source =
            &source.canonicalize().ok().filter(|real| IMPORTED.iter().any(|name| real.join(name).exists()));
        let source = source.as_deref().ok_or_else(|| {
            wrong(
                "it has no memories, skills or config.yaml; name the home of Hermes Agent, usually ~/.hermes",
            )
        })?;
        if self.folder.settings_home().starts_with(source) {
            return Err(wrong(
                "sedulo's home lies in it, so the import would change it; choose another home",
            ));
        }
        let (report, change) = self.change(writer, |draft| {
            let mut importer = Importer {
                library: self,
                source,
                is_named_profile,
                draft,
                report: Import::default(),
                disabled: Vec::new(),
                allowance: Allowance::default(),
            };
            let limits = importer.settings()?;
            for (target, limit) in MemoryTarget::BOTH.into_iter().zip(limits) {
                importer.memory(target, limit, writer.thread.as_deref())?;
            }
            importer.skills()?;
            importer.list_the_rest();
            importer.draft.summary =
                format!("Imported from Hermes Agent: {} items", importer.report.imported.len());
            Ok(importer.report)
        })?;
        Ok(Import { change, ..report })
    }
}

impl Importer<'_> {
    /// Reads a text file in the source, or returns `Ok(None)` if there is no such file.
    fn read(&self, path: &str, limit: u64) -> Result<Option<String>, String> {
        match read_file(&self.source.join(path), limit) {
            Ok(bytes) => text::decode(&bytes).map(Some),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(cause.to_string()),
        }
    }

    /// Reports that something was not imported.
    fn report_skipped(&mut self, what: impl std::fmt::Display, why: impl std::fmt::Display) {
        self.report.left.push(format!("{what}: {why}"));
    }

    fn memory(&mut self, target: MemoryTarget, limit: usize, thread: Option<&str>) -> Result<()> {
        let (name, path) = (target.file_name(), self.library.layout.memory(target, thread));
        let theirs = self.read(&format!("memories/{name}"), MAX_TEXT_BYTES).unwrap_or_else(|cause| {
            self.report_skipped(name, cause);
            None
        });
        let Some(theirs) = theirs else { return Ok(()) };
        let mut entries = entries_at(self.draft, &path)?;
        let had = entries.len();
        // This file lists the hashes of the imported entries. Without it, a second import would bring back entries
        // that have since been removed or reworded.
        let list = path.replace("/memories/", "/imported/");
        let mut imported = self.draft.text(&list)?.unwrap_or_default();
        for entry in memory::parse(&theirs) {
            let mark = hex::encode(&Sha256::digest(&entry)[..16]) + "\n";
            if imported.contains(&mark) {
                continue;
            }
            let shown = one_line(&entry, 50);
            match memory::apply(&entries, &[], &[Operation::Add(entry)], limit) {
                Ok(applied) => (entries, imported) = (applied.entries, imported + &mark),
                Err(cause) => self.report_skipped(format_args!("“{shown}” in {name}"), cause),
            }
        }
        if entries.len() > had {
            self.report.imported.push(format!("{name}: {} of its entries", entries.len() - had));
            self.draft.write(&path, memory::join(&entries))?;
            self.draft.write(&list, imported)?;
        }
        Ok(())
    }

    fn list_the_rest(&mut self) {
        let entries = self.source.read_dir().into_iter().flatten().flatten().take(200);
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.retain(|name| !IMPORTED.contains(&name.as_str()));
        names.sort();
        if !names.is_empty() {
            self.report_skipped(names.join(", "), "sessions, keys and other files are not imported");
        }
    }
}
