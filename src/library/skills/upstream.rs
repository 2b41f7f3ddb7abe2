//! Merges updates of installed skills into their forks.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use super::catalog::Catalog;
use super::tree;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::learning::CuratorAction;
use crate::learning::CuratorActionKind::{Conflict, Failed, Skipped, Updated};
use crate::learning::changes::{ChangeId, Content, Files, hashes};
use crate::learning::skills::{
    Baseline, Document, Fork, MergeConflict, Outcome, Skill, SkillOrigin, SkillRecord, fork, merge,
};
use crate::library::{Library, Writer, pretty_json};
use crate::storage::folder::Draft;

/// For each conflict in prose, the model's merged text or the reason that it cannot be used. The value is `None`
/// until the model has been asked.
pub(crate) type ModelMerges = HashMap<MergeConflict, Option<Result<String, String>>>;

impl Library {
    /// Returns the conflicts in prose that a merge would meet now. Nothing is written.
    pub(crate) fn conflicts(&self) -> Result<ModelMerges> {
        let mut found = ModelMerges::new();
        self.folder.rehearse(|draft| self.merge_forks(draft, &self.scan()?, &mut found)).map(|_| found)
    }

    pub(in crate::library) fn merge_forks(
        &self,
        draft: &mut Draft,
        catalog: &Catalog,
        model_merges: &mut ModelMerges,
    ) -> Result<Vec<CuratorAction>> {
        let quarantined =
            catalog.quarantined.iter().map(|fork| Skipped.on(&fork.name, "its fork is quarantined"));
        let mut actions = Vec::from_iter(quarantined);
        for skill in catalog.offered().filter(|skill| skill.origin == SkillOrigin::Fork) {
            let merged = draft.attempt(|draft| self.merge_fork(draft, skill, model_merges, false));
            actions.extend(merged.unwrap_or_else(|error| vec![Failed.on(&skill.name, error.to_string())]));
        }
        Ok(actions)
    }

    /// Resolves a fork's conflicts by keeping the fork's version of each file as it is now.
    pub(crate) fn resolve(&self, writer: &Writer, name: &str) -> Result<Option<ChangeId>> {
        let plan = |draft: &mut Draft| {
            let catalog = self.scan()?;
            let skill = &self.find(&catalog, name)?.skill;
            draft.summary = format!("skill {} resolved", skill.name);
            match self.merge_fork(draft, skill, &mut ModelMerges::new(), true)?.pop() {
                Some(CuratorAction { action: Skipped, reason, .. }) => {
                    Err(Error::Conflict(format!("`{name}`: {reason}")))
                }
                _ => Ok(()),
            }
        };
        self.change(writer, plan).map(|((), change)| change)
    }

    fn merge_fork(
        &self,
        draft: &mut Draft,
        skill: &Skill,
        model_merges: &mut ModelMerges,
        ours_wins: bool,
    ) -> Result<Vec<CuratorAction>> {
        let (name, record) = (&skill.name, self.record(draft, &skill.name)?);
        let Some(fork) = record.fork.clone() else { return Ok(vec![Skipped.on(name, "it is not a fork")]) };
        let (original, upstream) = match self.read_original(&fork, skill) {
            Ok(found) => found,
            Err(cause) => return Ok(vec![Skipped.on(name, format!("its original cannot be read: {cause}"))]),
        };
        let mut pristine = draft.files(&fork.pristine)?;
        if hashes(&pristine) != fork.upstream {
            return Ok(vec![
                Skipped.on(name, format!("{}, which merges start from, has been changed", fork.pristine)),
            ]);
        } else if pristine == upstream && fork.conflicts.is_empty() {
            return Ok(Vec::new());
        }
        let [base, theirs] =
            [&pristine, &upstream].map(|files| self.relocated(files, &original, &fork.folder));
        let (mut ours, mut taken, mut conflicts, mut actions) =
            (draft.files(&fork.folder)?, Vec::new(), Vec::new(), Vec::new());
        for path in base.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
            let [was, new, own] =
                [&base, &theirs, &ours].map(|files| files.get(path).filter(|it| !it.is_folder()));
            let mut tell = |reason: &str| actions.push(Conflict.on(format!("{name}/{path}"), reason));
            let outcome = match merge::file(path, was, new, own) {
                Outcome::Conflict(_) if ours_wins => Outcome::Keep,
                Outcome::Conflict(conflict) => match merged_content(conflict, own, model_merges) {
                    Ok(content) => Outcome::Take(Some(content)),
                    Err(why) => {
                        tell(&format!(
                            "{why}. The fork's version stays: merge by hand, then run `sedulo skills resolve {name}`"
                        ));
                        conflicts.push(path.clone());
                        continue;
                    }
                },
                outcome => outcome,
            };
            match outcome {
                Outcome::Take(content) => {
                    set(&mut ours, path, content);
                    taken.push(path.as_str());
                }
                Outcome::KeepAndTell(why) => tell(why),
                Outcome::Keep | Outcome::Conflict(_) => {}
            }
            set(&mut pristine, path, upstream.get(path).cloned());
        }
        for path in base.keys().rev().filter(|path| theirs.get(*path).is_none_or(|new| !new.is_folder())) {
            let is_empty = ours.range(format!("{path}/")..format!("{path}0")).next().is_none();
            if is_empty && ours.get(path).is_some_and(Content::is_folder) {
                ours.remove(path);
            }
        }
        if !taken.is_empty() {
            actions.insert(0, Updated.on(name, format!("its original changed {}", taken.join(", "))));
        }
        let baseline = if taken.is_empty() { fork.baseline.clone() } else { Baseline::of(&ours) };
        draft.replace_tree(&fork.folder, &ours)?;
        draft.replace_tree(&fork.pristine, &pristine)?;
        let fork = Fork { upstream: hashes(&pristine), baseline, conflicts, ..fork };
        draft.write(&self.layout.record(name), pretty_json(&SkillRecord { fork: Some(fork), ..record }))?;
        Ok(actions)
    }

    /// Reads the folder and the files of a fork's original. If that has moved, the skill that the fork shadows is
    /// used.
    pub(in crate::library) fn read_original(
        &self,
        fork: &Fork,
        skill: &Skill,
    ) -> Result<(PathBuf, Files), String> {
        let recorded = self.folder.home().join(&fork.from);
        let folder = skill.shadows.first().filter(|_| !recorded.exists()).unwrap_or(&recorded);
        let files = tree::read(folder).map_err(|cause| format!("{}: {cause}", folder.display()))?;
        let main = files.iter().find(|(path, _)| fork::is_main(path)).ok_or("it has no SKILL.md")?;
        let fallback = folder.file_name().unwrap_or_default().to_string_lossy();
        let name = Document::parse(&text::decode(&main.1.bytes)?)?.heading(&fallback)?.name;
        if name.to_lowercase() != skill.name.to_lowercase() {
            return Err(format!("it is now called `{name}`"));
        }
        Ok((folder.clone(), files))
    }
}

fn set(files: &mut Files, path: &str, content: Option<Content>) {
    let _ = match content {
        Some(content) => files.insert(path.to_owned(), content),
        None => files.remove(path),
    };
}

fn merged_content(
    conflict: Option<MergeConflict>,
    own: Option<&Content>,
    model_merges: &mut ModelMerges,
) -> Result<Content, String> {
    let conflict = conflict.ok_or("both changed the same part, and it is not prose")?;
    let merged = model_merges.entry(conflict).or_default().clone();
    let merged = merged.unwrap_or(Err("it changed during the run".to_owned()));
    let merged = merged
        .map_err(|why| format!("both changed the same part, and the model's merge was not used: {why}"))?;
    Ok(Content::file(merged.into_bytes(), own.map_or(0o600, Content::permissions)))
}
