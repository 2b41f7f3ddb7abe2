//! A change that is being planned. It shows the home as it would be after the change, and remembers what each path held
//! when it was first read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{ChangeContext, Root, disk};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::learning::changes::{
    Change, ChangeId, Content, Edit, Files, Holds, holds, is_within, parent, undo,
};

const MAX_PATHS: usize = 200_000;
const MAX_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub(crate) struct Draft {
    root: Root,
    /// The new contents of existing files that earlier changes of the same group have yet to write.
    pending: Arc<BTreeMap<String, Option<Content>>>,
    edits: BTreeMap<String, Edit>,
    /// The content that each write replaced, in order, so that a failed attempt can be undone.
    undo_log: Vec<(String, Option<Content>)>,
    bytes_read: usize,
    /// A headline for the change, which may be followed by a colon and details.
    pub(crate) summary: String,
    /// The earlier changes that this one undoes.
    pub(crate) undoes: Vec<ChangeId>,
}

impl Draft {
    pub(super) fn new(root: Root) -> Self {
        Self::after(root, Arc::default())
    }

    pub(super) fn after(root: Root, pending: Arc<BTreeMap<String, Option<Content>>>) -> Self {
        let (edits, undo_log, summary, undoes) = Default::default();
        Self { root, pending, edits, undo_log, bytes_read: 0, summary, undoes }
    }

    /// Runs `work`, and undoes its writes if it fails.
    pub(crate) fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let start = self.undo_log.len();
        work(self).inspect_err(|_| {
            for (path, was) in self.undo_log.drain(start..).rev() {
                self.edits.entry(path).and_modify(|edit| edit.after = was);
            }
        })
    }

    pub(crate) fn changed(&self) -> impl Iterator<Item = &Edit> {
        self.edits.values().filter(|edit| edit.before != edit.after)
    }

    pub(crate) fn has_changed(&self, path: &str) -> bool {
        self.edits.get(path).is_some_and(|edit| edit.before != edit.after)
    }

    /// Drops the edits to a path and to everything beneath it.
    pub(crate) fn forget(&mut self, root: &str) {
        self.edits.retain(|path, _| !is_within(path, root));
    }

    /// Adds edits that were drafted earlier. If a file has changed since then, notes are merged, and any other file is
    /// a conflict.
    pub(crate) fn adopt(&mut self, edits: &[Edit]) -> Result<()> {
        for edit in edits {
            let current = self.get(&edit.path)?;
            if current == edit.before {
                self.put(&edit.path, edit.after.clone())?;
            } else if holds(&edit.path) == Holds::Notes {
                let merged = undo::revert(&edit.inverse(), current.as_ref()).map_err(Error::Conflict)?;
                self.put(&edit.path, merged)?;
            } else if !edit.is_of_folder() {
                return Err(Error::Conflict(format!("{} has changed since", edit.path)));
            }
        }
        Ok(())
    }

    fn set(&mut self, path: &str, content: Option<Content>) -> Result<()> {
        let was = std::mem::replace(&mut self.edit(path)?.after, content);
        self.undo_log.push((path.to_owned(), was));
        Ok(())
    }

    /// The edit of a path. The first use of a path reads it from the disk.
    fn edit(&mut self, path: &str) -> Result<&mut Edit> {
        let before = match self.pending.get(path) {
            _ if self.edits.contains_key(path) => None,
            Some(content) => content.clone(),
            None => disk::load(&self.root, path)?,
        };
        self.bytes_read += before.as_ref().map_or(0, |content| content.bytes.len());
        if self.bytes_read > MAX_BYTES || self.edits.len() > MAX_PATHS {
            return Err(Error::InvalidInput(format!(
                "one change may hold at most {MAX_PATHS} files and {} MiB; move large files out of the skill",
                MAX_BYTES >> 20
            )));
        }
        let unchanged = || Edit { path: path.to_owned(), after: before.clone(), before };
        Ok(self.edits.entry(path.to_owned()).or_insert_with(unchanged))
    }

    pub(crate) fn get(&mut self, path: &str) -> Result<Option<Content>> {
        Ok(self.edit(path)?.after.clone())
    }

    /// Reads a text file in any of the usual encodings. A file that cannot be decoded is an error, so that the caller
    /// does not overwrite it.
    pub(crate) fn text(&mut self, path: &str) -> Result<Option<String>> {
        let decode = |content: Content| match content.is_file() {
            true => text::decode(&content.bytes),
            false => Err("it is not an ordinary file; move it away".to_owned()),
        };
        let text = self.get(path)?.map(decode).transpose();
        text.map_err(|cause| Error::Storage(format!("cannot read {}: {cause}", self.root.of(path).display())))
    }

    /// Writes a file and keeps its permissions. A new file is private, and is executable if it starts with `#!`.
    pub(crate) fn write(&mut self, path: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        let (bytes, old) = (bytes.as_ref(), self.get(path)?);
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(Error::InvalidInput(format!("{path} is a folder or a link; name an ordinary file")));
        }
        let fresh = if bytes.starts_with(b"#!") { 0o700 } else { 0o600 };
        self.put(path, Some(Content::file(bytes, old.map_or(fresh, |old| old.permissions()))))
    }

    /// Sets or removes one path. Any missing folders above it are created as part of the change.
    pub(crate) fn put(&mut self, path: &str, content: Option<Content>) -> Result<()> {
        let folders = std::iter::successors(parent(path), |path| parent(path));
        for folder in
            folders.take_while(|folder| holds(folder) == Holds::Skill || folder.matches('/').count() >= 2)
        {
            match self.get(folder)? {
                None if content.is_some() => self.set(folder, Some(Content::folder(0o700)))?,
                Some(other) if !other.is_folder() => {
                    return Err(Error::InvalidInput(format!(
                        "{folder} is a link or a file, so sedulo cannot change anything beneath it; make it a real folder"
                    )));
                }
                _ => {}
            }
        }
        self.set(path, content)
    }

    /// Lists the paths directly in a folder, as they would be after the change.
    pub(crate) fn children(&self, folder: &str) -> Result<BTreeSet<String>> {
        let (full, mut children) = (self.root.of(folder), BTreeSet::new());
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

    /// Reads a path and everything beneath it, with each folder before its files. Links are not followed.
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

    /// Whether `root` is missing, or holds nothing but empty folders.
    pub(crate) fn is_hollow(&mut self, root: &str) -> Result<bool> {
        let mut pending = vec![root.to_owned()];
        while let Some(path) = pending.pop() {
            match self.get(&path)? {
                Some(content) if content.is_folder() => pending.extend(self.children(&path)?),
                Some(_) => return Ok(false),
                None => {}
            }
        }
        Ok(true)
    }

    /// Reads everything beneath a folder, by paths that are relative to the folder.
    pub(crate) fn files(&mut self, folder: &str) -> Result<Files> {
        Ok(self
            .tree(folder)?
            .into_iter()
            .skip(1)
            .map(|(path, content)| (path[folder.len() + 1..].to_owned(), content))
            .collect())
    }

    /// Like [`Draft::files`], but reads the disk without this draft's edits.
    pub(crate) fn original_files(&self, folder: &str) -> Result<Files> {
        Self::after(self.root.clone(), self.pending.clone()).files(folder)
    }

    /// Makes `folder` hold exactly these files.
    pub(crate) fn replace_tree(&mut self, folder: &str, files: &Files) -> Result<()> {
        for (path, old) in self.files(folder)?.iter().rev() {
            if files.get(path).is_none_or(|new| new.is_folder() != old.is_folder()) {
                self.put(&format!("{folder}/{path}"), None)?;
            }
        }
        files
            .iter()
            .try_for_each(|(path, content)| self.put(&format!("{folder}/{path}"), Some(content.clone())))
    }

    pub(crate) fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        for (path, content) in self.tree(from)? {
            self.put(&format!("{to}{}", &path[from.len()..]), Some(content))?;
            self.put(&path, None)?;
        }
        Ok(())
    }

    pub(super) fn into_change(self, context: &ChangeContext<'_>) -> Change {
        Change {
            profile: context.profile.clone(),
            source: context.source.clone(),
            at: context.now,
            summary: self.summary,
            edits: self.edits.into_values().filter(|edit| edit.before != edit.after).collect(),
            undoes: self.undoes,
        }
    }
}
