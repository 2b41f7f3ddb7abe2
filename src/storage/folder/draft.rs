//! A change in the making: the home as it would be, with what each path held when it was first read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{Warrant, disk};
use crate::error::{Error, Result};
use crate::learning::layout::{Holds, holds, parent};
use crate::learning::{Change, ChangeId, Content, Edit};
use crate::text;

const MAX_PATHS: usize = 200_000;
const MAX_BYTES: usize = 1 << 30;

pub(crate) struct Draft<'a> {
    home: &'a Path,
    edits: BTreeMap<String, Edit>,
    bytes_read: usize,
    /// A headline, and after a colon any detail.
    pub(crate) summary: String,
    pub(crate) undoes: Vec<ChangeId>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(home: &'a Path) -> Self {
        Self { home, edits: BTreeMap::new(), bytes_read: 0, summary: String::new(), undoes: Vec::new() }
    }

    fn edit(&mut self, path: &str) -> Result<&mut Edit> {
        let before = if self.edits.contains_key(path) { None } else { disk::load(self.home, path)? };
        self.bytes_read += before.as_ref().map_or(0, |content| content.bytes.len());
        if self.bytes_read > MAX_BYTES || self.edits.len() > MAX_PATHS {
            return Err(Error::InvalidInput(format!(
                "one change may hold {MAX_PATHS} files and {} MiB; move large files out of the skill",
                MAX_BYTES >> 20
            )));
        }
        let unchanged = || Edit { path: path.to_owned(), after: before.clone(), before };
        Ok(self.edits.entry(path.to_owned()).or_insert_with(unchanged))
    }

    pub(crate) fn get(&mut self, path: &str) -> Result<Option<Content>> {
        Ok(self.edit(path)?.after.clone())
    }

    /// A file that a person may have saved in any usual way. One that cannot be read is an error, and so is
    /// never overwritten.
    pub(crate) fn text(&mut self, path: &str) -> Result<Option<String>> {
        let decode = |content: Content| match content.is_file() {
            true => text::decode(&content.bytes),
            false => Err("it is not an ordinary file; move it away".to_owned()),
        };
        let text = self.get(path)?.map(decode).transpose();
        text.map_err(|cause| {
            Error::Storage(format!("cannot read {}: {cause}", self.home.join(path).display()))
        })
    }

    /// Writes a file, keeping its permissions. A new one is private, and executable if it names an interpreter.
    pub(crate) fn write(&mut self, path: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        let (bytes, old) = (bytes.as_ref(), self.get(path)?);
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(Error::InvalidInput(format!("{path} is a folder or a link; name an ordinary file")));
        }
        let fresh = if bytes.starts_with(b"#!") { 0o700 } else { 0o600 };
        self.put(path, Some(Content::file(bytes, old.map_or(fresh, |old| old.permissions()))))
    }

    /// Sets or removes one path. Within a skill, the folders that it needs become part of the change.
    pub(crate) fn put(&mut self, path: &str, content: Option<Content>) -> Result<()> {
        let folders = std::iter::successors(parent(path), |path| parent(path));
        for folder in folders.take_while(|folder| holds(folder) == Holds::Skill) {
            match &mut self.edit(folder)?.after {
                missing @ None if content.is_some() => *missing = Some(Content::folder(0o700)),
                Some(other) if !other.is_folder() => {
                    return Err(Error::InvalidInput(format!(
                        "{folder} is a link or a file, so nothing is changed beneath it; make it a real folder"
                    )));
                }
                _ => {}
            }
        }
        self.edit(path)?.after = content;
        Ok(())
    }

    /// The paths directly in a folder.
    pub(crate) fn children(&self, folder: &str) -> Result<BTreeSet<String>> {
        let (full, mut children) = (self.home.join(folder), BTreeSet::new());
        let entries = full.is_dir().then(|| full.read_dir()).transpose();
        for entry in entries.map_err(|cause| disk::unreadable(&full, &cause))?.into_iter().flatten() {
            let name = entry.map_err(|cause| disk::unreadable(&full, &cause))?.file_name();
            let name = name.to_str().ok_or_else(|| {
                Error::InvalidInput(format!(
                    "the name of {} is not UTF-8; rename it",
                    full.join(&name).display()
                ))
            })?;
            children.insert(format!("{folder}/{name}"));
        }
        let drafted = self.edits.range(format!("{folder}/")..format!("{folder}0"));
        for (path, edit) in drafted.filter(|(path, _)| parent(path) == Some(folder)) {
            let _ = if edit.after.is_some() { children.insert(path.clone()) } else { children.remove(path) };
        }
        Ok(children)
    }

    /// A path and everything beneath it, each folder before its files. Links are not followed.
    pub(crate) fn tree(&mut self, root: &str) -> Result<Vec<(String, Content)>> {
        let (mut pending, mut tree) = (vec![root.to_owned()], Vec::new());
        while let Some(path) = pending.pop() {
            if let Some(content) = self.get(&path)? {
                if content.is_folder() {
                    pending.extend(self.children(&path)?.into_iter().rev());
                }
                tree.push((path, content));
            }
        }
        Ok(tree)
    }

    pub(crate) fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        for (path, content) in self.tree(from)? {
            self.put(&format!("{to}{}", &path[from.len()..]), Some(content))?;
            self.put(&path, None)?;
        }
        Ok(())
    }

    pub(super) fn into_change(self, warrant: &Warrant<'_>) -> Change {
        Change {
            profile: warrant.profile.clone(),
            source: warrant.source.clone(),
            at: warrant.now,
            summary: self.summary,
            edits: self.edits.into_values().filter(|edit| edit.before != edit.after).collect(),
            undoes: self.undoes,
        }
    }
}
