//! Lists a workspace for a checkpoint, on several threads, without reading its files.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cap_std::fs::{Dir, DirEntry, Metadata, MetadataExt};
use parking_lot::Mutex;

use super::ignoring::{self, Rules};
use super::parallel;
use super::snapshot::{Entry, Kind, RuleTexts, as_path, digest};
use super::{Stop, git};
use crate::goal::audit::PLANT_PREFIX;
use crate::workspace::Workspace;

const MAX_ENTRIES: usize = 250_000;
const MAX_TIME: Duration = Duration::from_secs(20);
/// A larger ignored file is not kept.
const MAX_IGNORED_FILE_BYTES: u64 = 1 << 20;
/// How much of a workspace's ignore files is obeyed in all.
const MAX_RULE_BYTES: usize = 16 << 20;
/// How long after a change a second one may leave a file's times as they are, in nanoseconds. The coarse value is for
/// file systems that count whole seconds.
const FINE_GRAIN: i64 = 50_000_000;
const COARSE_GRAIN: i64 = 2_000_000_000;

/// An entry whose content has not been read yet.
pub(super) struct Found {
    pub(super) entry: Entry,
    /// The time in nanoseconds from which any further change is sure to alter the entry's stamp.
    pub(super) settled: i64,
}

pub(super) struct Scanned {
    /// These are sorted by path.
    pub(super) found: Vec<Found>,
    pub(super) rules: RuleTexts,
    pub(super) head: String,
}

pub(super) struct Scan<'a> {
    pub(super) workspace: &'a Workspace,
    pub(super) root: &'a Dir,
    /// Whether nothing outside the workspace may be read, since it may belong to another user.
    pub(super) is_isolated: bool,
    /// The rules to use in place of the ignore files that are there now.
    pub(super) frozen: Option<&'a RuleTexts>,
    pub(super) stop: &'a Stop,
}

/// What the threads of one scan share.
struct Progress {
    /// The workspace's path from the top of its repository. It is empty, or ends in a slash.
    prefix: Vec<u8>,
    deadline: Instant,
    entries: AtomicUsize,
    /// The rules that were used, and their size in bytes.
    rules: Mutex<(RuleTexts, usize)>,
    /// Whether the workspace contains anything that is closed. Looking for that in each path takes time.
    has_closed_paths: bool,
}

/// A folder that has yet to be listed, with the rules of its parent.
type Unlisted = (Entry, Rules);

pub(super) fn stamp_of(metadata: &Metadata) -> u64 {
    let times = [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()];
    let [a, b, c, d] = times.map(i64::to_le_bytes);
    digest([a, b, c, d, metadata.ino().to_le_bytes(), metadata.len().to_le_bytes()].as_flattened())
}

/// Whether a failure is about one path only, which the checkpoint then goes on without.
pub(super) fn is_about_the_path(cause: &io::Error) -> bool {
    use rustix::io::Errno;
    let lacks_resources = |errno| [Errno::MFILE, Errno::NFILE, Errno::NOMEM].contains(&errno);
    !Errno::from_io_error(cause).is_some_and(lacks_resources)
}

impl Scan<'_> {
    pub(super) fn run(&self) -> io::Result<Scanned> {
        let mut progress = Progress {
            prefix: Vec::new(),
            deadline: Instant::now() + MAX_TIME,
            entries: AtomicUsize::new(0),
            rules: Mutex::default(),
            has_closed_paths: self.workspace.has_closed_paths(),
        };
        let repository = self.repository();
        let rules = repository.as_ref().and_then(|(top, _)| self.rules_above(top, &mut progress));
        let (mut found, mut folders) =
            self.list(b"", rules.unwrap_or_default(), &progress)?.unwrap_or_default();
        while !folders.is_empty() {
            let listed =
                parallel::map(&folders, |(folder, rules)| self.list_folder(folder, rules, &progress))?;
            folders.clear();
            for (more, unlisted) in listed {
                found.extend(more);
                folders.extend(unlisted);
            }
        }
        // The stable sort merges the runs that are in order already.
        found.sort_by(|one, other| one.entry.path.cmp(&other.entry.path));
        let head = repository.map(|(_, git)| git::head(self.workspace, &git, self.within()));
        Ok(Scanned { found, rules: progress.rules.into_inner().0, head: head.unwrap_or_default() })
    }

    fn within(&self) -> Option<&Path> {
        self.is_isolated.then(|| self.workspace.root())
    }

    /// The top and the git folder of the checkout that holds the workspace.
    fn repository(&self) -> Option<(&Path, PathBuf)> {
        let mut tops = self.workspace.root().ancestors().take(if self.is_isolated { 1 } else { usize::MAX });
        tops.find_map(|top| Some((top, git::folder_of(top, self.within())?)))
    }

    /// Reads the rules of the folders from `top` down to the workspace. It gives `None` if they ignore the workspace
    /// itself, which is then a project of its own.
    fn rules_above(&self, top: &Path, progress: &mut Progress) -> Option<Rules> {
        let (mut rules, mut prefix, mut folder) = (Rules::default(), Vec::new(), top.to_owned());
        let mut is_ignored = false;
        for name in self.workspace.root().strip_prefix(top).ok()? {
            self.enter(&mut rules, &folder, &prefix, folder == top, false, progress);
            folder.push(name);
            prefix.extend(name.as_bytes());
            is_ignored |= rules.matches(&prefix, true);
            prefix.push(b'/');
        }
        progress.prefix = prefix;
        (!is_ignored).then_some(rules)
    }

    /// Adds a folder's own rules. A folder that a tool made for itself obeys its ignore file even if rules are frozen.
    fn enter(
        &self,
        rules: &mut Rules,
        folder: &Path,
        prefix: &[u8],
        has_git: bool,
        is_tools_own: bool,
        progress: &Progress,
    ) {
        let git = has_git.then(|| git::folder_of(folder, self.within())).flatten();
        let text = match self.frozen.map(|frozen| frozen.get(prefix)) {
            Some(Some(text)) => text.clone(),
            Some(None) if !is_tools_own => Vec::new(),
            _ => ignoring::text_in(folder, git.as_deref(), self.within()),
        };
        let (used, bytes) = &mut *progress.rules.lock();
        let text = if *bytes + text.len() > MAX_RULE_BYTES { Vec::new() } else { text };
        rules.enter(prefix, &text, git);
        if !text.is_empty() {
            *bytes += text.len();
            used.insert(prefix.to_vec(), text);
        }
    }

    /// Lists a folder beneath the root, starting with the folder's own entry.
    fn list_folder(
        &self,
        folder: &Entry,
        rules: &Rules,
        progress: &Progress,
    ) -> io::Result<(Vec<Found>, Vec<Unlisted>)> {
        let own = |kind| Found { entry: Entry { kind, ..folder.clone() }, settled: 0 };
        match self.list(&folder.path, rules.clone(), progress) {
            Ok(None) => Ok((
                vec![Found {
                    entry: Entry { is_ignored: true, mode: 0, ..own(Kind::Skipped).entry },
                    settled: 0,
                }],
                Vec::new(),
            )),
            Ok(Some((mut found, unlisted))) => {
                found.insert(0, own(Kind::Folder));
                Ok((found, unlisted))
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Default::default()),
            Err(cause) if cause.raw_os_error().is_some() && is_about_the_path(&cause) => {
                Ok((vec![own(Kind::Unreadable)], Vec::new()))
            }
            Err(cause) => Err(cause),
        }
    }

    /// Gives `None` for a cache or a virtual environment that ignores itself, of which a rewind must not take half.
    fn list(
        &self,
        folder: &[u8],
        mut rules: Rules,
        progress: &Progress,
    ) -> io::Result<Option<(Vec<Found>, Vec<Unlisted>)>> {
        let mut children = Vec::new();
        for child in self.root.read_dir(if folder.is_empty() { Path::new(".") } else { as_path(folder) })? {
            children.push(child.map(|child| (child.file_name(), child))?);
            if progress.entries.fetch_add(1, Relaxed) >= MAX_ENTRIES {
                return Err(too_large(&format!("has over {MAX_ENTRIES} files")));
            }
        }
        children.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        let has =
            |name: &str| children.binary_search_by(|(child, _)| child.as_os_str().cmp(name.as_ref())).is_ok();
        let mut path = [&progress.prefix[..], folder, if folder.is_empty() { b"" } else { b"/" }].concat();
        if has(".git") || has(".gitignore") || self.frozen.is_some_and(|frozen| frozen.contains_key(&path)) {
            let name = as_path(folder).file_name().unwrap_or_default().as_bytes();
            let is_tools_own =
                (name.starts_with(b".") || name == b"venv") && (has("CACHEDIR.TAG") || has("pyvenv.cfg"));
            let real = self.workspace.root().join(as_path(folder));
            self.enter(&mut rules, &real, &path, has(".git"), is_tools_own, progress);
            let ignores_itself = || rules.matches(&[&path[..], b".gitignore"].concat(), false);
            if is_tools_own && ignores_itself() && !rules.is_tracked(&path[..path.len() - 1], true) {
                return Ok(None);
            }
        }
        let (mut found, mut unlisted, start) =
            (Vec::with_capacity(children.len() + 1), Vec::new(), path.len());
        for (number, (name, child)) in children.iter().enumerate() {
            if number % 256 == 0 {
                self.stop.check()?;
                if Instant::now() > progress.deadline {
                    return Err(too_large(&format!("takes over {MAX_TIME:?} to list")));
                }
            }
            path.truncate(start);
            path.extend(name.as_bytes());
            let is_plant = name.len() > PLANT_PREFIX.len() && name.to_string_lossy().contains(PLANT_PREFIX);
            if is_plant || name.eq_ignore_ascii_case(".git") {
                continue;
            }
            let Some(described) = self.describe(child, &path, &rules, progress)? else { continue };
            if described.entry.kind == Kind::Folder {
                let mut rules = rules.clone();
                rules.is_in_ignored_folder = described.entry.is_ignored;
                unlisted.push((described.entry, rules));
            } else {
                found.push(described);
            }
        }
        Ok(Some((found, unlisted)))
    }

    /// Describes the entry at `path`, which starts at the top of the repository. It gives `None` if that has gone.
    fn describe(
        &self,
        child: &DirEntry,
        path: &[u8],
        rules: &Rules,
        progress: &Progress,
    ) -> io::Result<Option<Found>> {
        let own_path = path[progress.prefix.len()..].to_vec();
        let mut entry = Entry {
            path: own_path,
            kind: Kind::Skipped,
            is_ignored: false,
            mode: 0,
            size: 0,
            stamp: 0,
            hash: [0; 32],
        };
        if progress.has_closed_paths && self.workspace.is_closed(&self.workspace.root().join(entry.path())) {
            return Ok(Some(Found { entry, settled: 0 }));
        }
        let metadata = match child.metadata() {
            Ok(metadata) => metadata,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) if is_about_the_path(&cause) => {
                return Ok(Some(Found { entry: Entry { kind: Kind::Unreadable, ..entry }, settled: 0 }));
            }
            Err(cause) => return Err(cause),
        };
        let (is_folder, is_link) = (metadata.is_dir(), metadata.is_symlink());
        // Python fills this folder in every run, and a project without git has no rule for it.
        let is_matched = rules.matches(path, is_folder) || (is_folder && child.file_name() == "__pycache__");
        let is_ignored = is_matched && !rules.is_tracked(path, is_folder);
        entry.is_ignored = if is_folder { is_matched } else { is_ignored };
        let is_too_much = is_folder || rules.is_in_ignored_folder || metadata.len() > MAX_IGNORED_FILE_BYTES;
        if (is_ignored && is_too_much) || !(is_folder || is_link || metadata.is_file()) {
            return Ok(Some(Found { entry, settled: 0 }));
        }
        if is_folder {
            (entry.kind, entry.mode) = (Kind::Folder, (metadata.mode() & 0o7777) as u16);
        } else {
            (entry.kind, entry.mode) =
                if is_link { (Kind::Link, 0) } else { (Kind::File, (metadata.mode() & 0o777) as u16) };
            (entry.size, entry.stamp) = (metadata.len(), stamp_of(&metadata));
        }
        let grain = if metadata.ctime_nsec() == 0 { COARSE_GRAIN } else { FINE_GRAIN };
        let settled =
            metadata.ctime().saturating_mul(1_000_000_000).saturating_add(metadata.ctime_nsec() + grain);
        Ok(Some(Found { entry, settled }))
    }
}

/// The error for a workspace that no later attempt is likely to manage either.
fn too_large(how: &str) -> io::Error {
    let advice = "name the folders that do not matter in .gitignore, or work in a smaller folder";
    io::Error::new(io::ErrorKind::ArgumentListTooLong, format!("the workspace {how}; {advice}"))
}

pub(super) fn is_too_large(cause: &io::Error) -> bool {
    cause.kind() == io::ErrorKind::ArgumentListTooLong
}
