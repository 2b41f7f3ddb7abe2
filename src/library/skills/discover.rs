//! Finds the skills under one folder, however they are arranged. A skill that cannot be loaded is reported as a
//! problem.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::misnamed::misnamed;
use crate::base::text;
use crate::learning::changes::SKILL_FILE;
use crate::learning::hygiene;
use crate::learning::skills::{Document, Heading, SkillProblem};
use crate::storage::folder::read_file;

pub(super) const MAX_TEXT_BYTES: u64 = 4 << 20;
const MAX_ENTRIES: usize = 200_000;
/// The most bytes of paths and of `SKILL.md` files that the search of one source looks at.
const MAX_SOURCE_BYTES: u64 = 128 << 20;
/// The cache keeps this many headings beyond those of the largest library that it has served.
const SPARE_HEADINGS: usize = 1024;

/// Folders that belong to other programs. They are not searched unless they hold a `SKILL.md` themselves.
const FOREIGN: [&str; 7] =
    ["__MACOSX", ".git", ".archive", ".hub", ".curator_backups", "node_modules", "__pycache__"];
/// The folders in which a skill keeps its support files. A `SKILL.md` in one of them is an example, not a skill.
const SUPPORT: [&str; 5] = ["references", "templates", "scripts", "assets", "examples"];

pub(crate) struct Found {
    pub(crate) folder: PathBuf,
    pub(crate) file: PathBuf,
    pub(crate) category: Option<String>,
    pub(crate) heading: Arc<Heading>,
}

/// A cache of parsed `SKILL.md` files. An entry is used for as long as its file is unchanged.
#[derive(Default)]
pub(crate) struct Headings {
    files: HashMap<PathBuf, CachedHeading>,
    /// Counts the uses of entries.
    uses: u64,
    /// The most skills that one catalog has had.
    largest_catalog: usize,
}

struct CachedHeading {
    stamp: Stamp,
    heading: Result<Arc<Heading>, String>,
    last_use: u64,
}

/// A file's inode, size, and time of last change in seconds and nanoseconds.
type Stamp = (u64, u64, i64, i64);

impl Headings {
    fn of(&mut self, file: &Path, metadata: &Metadata, keeps_sections: bool) -> Result<Arc<Heading>, String> {
        let stamp = (metadata.ino(), metadata.size(), metadata.ctime(), metadata.ctime_nsec());
        self.uses += 1;
        if let Some(known) = self.files.get_mut(file).filter(|known| known.stamp == stamp) {
            known.last_use = self.uses;
            return known.heading.clone();
        }
        let bytes = read_file(file, MAX_TEXT_BYTES).map_err(|cause| format!("cannot be read: {cause}"))?;
        let folder = file.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let heading = text::decode_plain(&bytes).and_then(|text| {
            let mut heading = Document::parse(&text)?.heading(&folder)?;
            heading.warnings.extend(hygiene::check(&text).err());
            if !keeps_sections {
                heading.sections = Vec::new();
            }
            Ok(Arc::new(heading))
        });
        self.files
            .insert(file.to_owned(), CachedHeading { stamp, heading: heading.clone(), last_use: self.uses });
        heading
    }

    /// Forgets the files that have gone unused longest, such as those of workspaces that have come and gone.
    pub(super) fn trim(&mut self, catalog_size: usize) {
        self.largest_catalog = self.largest_catalog.max(catalog_size);
        let kept = self.largest_catalog + SPARE_HEADINGS;
        if self.files.len() > kept + SPARE_HEADINGS {
            let mut uses = Vec::from_iter(self.files.values().map(|known| known.last_use));
            let oldest_kept = *uses.select_nth_unstable(self.files.len() - kept).1;
            self.files.retain(|_, known| known.last_use >= oldest_kept);
        }
    }
}

pub(crate) struct Search<'a> {
    root: &'a Path,
    /// Says whether a link may be followed to this resolved path.
    may_reach: &'a dyn Fn(&Path) -> bool,
    headings: &'a mut Headings,
    problems: &'a mut Vec<SkillProblem>,
    /// Whether the skills' Markdown headings are kept. Only the check of a fork needs them.
    pub(super) keeps_sections: bool,
    /// How much the search has looked at. It stops when either number passes its limit.
    entries: usize,
    bytes: u64,
}

impl<'a> Search<'a> {
    pub(in crate::library) fn new(
        root: &'a Path,
        may_reach: &'a dyn Fn(&Path) -> bool,
        headings: &'a mut Headings,
        problems: &'a mut Vec<SkillProblem>,
    ) -> Self {
        Self { root, may_reach, headings, problems, keeps_sections: false, entries: 0, bytes: 0 }
    }

    /// Returns the skills under the root, ordered by depth and then by name. A root that does not exist has none.
    pub(in crate::library) fn run(mut self) -> Vec<Found> {
        if self.root.symlink_metadata().is_err() || self.follow(self.root).is_none() {
            return Vec::new();
        }
        let (mut found, mut visited) = (Vec::new(), HashSet::new());
        let (mut pending, mut linked) = (VecDeque::from([(self.root.to_owned(), false)]), VecDeque::new());
        // Real folders are read before linked ones, so that a skill is known by its own path and not by a link's.
        while let Some((folder, in_skill)) = pending.pop_front().or_else(|| linked.pop_front()) {
            let entries = match self.list(&folder, &mut visited) {
                _ if self.is_spent() => {
                    let message = format!(
                        "is not read, nor is the rest of this source, since it holds over {MAX_ENTRIES} files or {} MiB of \
                         {SKILL_FILE}; move out the files that belong to no skill",
                        MAX_SOURCE_BYTES >> 20
                    );
                    self.report(&folder, message, true);
                    break;
                }
                Ok(entries) => entries,
                Err((message, fatal)) => {
                    self.report(&folder, message, fatal);
                    continue;
                }
            };
            let named = |exact: bool| {
                let mut names = entries.iter().map(|(path, _)| (path, path.file_name().unwrap_or_default()));
                names.find(|(_, name)| {
                    *name == SKILL_FILE || (!exact && name.eq_ignore_ascii_case(SKILL_FILE))
                })
            };
            let file = named(true).or_else(|| named(false)).map(|(path, _)| path);
            found.extend(file.and_then(|file| self.load(&folder, file)));
            let (in_skill, mut has_folders) = (in_skill || file.is_some(), false);
            for (path, kind) in entries.iter().filter(|(path, _)| Some(path) != file) {
                let is_any = |names: &[&str]| names.iter().any(|name| path.ends_with(name));
                let is_foreign = || {
                    (is_any(&FOREIGN) || (!kind.is_file() && path.join("pyvenv.cfg").exists()))
                        && !path.join(SKILL_FILE).exists()
                };
                if is_foreign() || (in_skill && (is_any(&SUPPORT) || kind.is_symlink())) {
                    continue;
                }
                let is_link = kind.is_symlink() && self.follow(path).is_some_and(|target| target.is_dir());
                if kind.is_dir() || is_link {
                    has_folders = true;
                    if is_link { &mut linked } else { &mut pending }.push_back((path.clone(), in_skill));
                } else if !in_skill && folder == self.root && self.is_loose_skill(path) {
                    self.report(
                        path,
                        format!("is not a skill; move it to a folder, as NAME/{SKILL_FILE}"),
                        false,
                    );
                }
            }
            if in_skill || folder == self.root {
                continue;
            } else if let Some(remedy) = misnamed(&folder, &[SKILL_FILE]) {
                self.report(&folder, format!("is not a skill: {remedy}"), false);
            } else if !has_folders && !entries.is_empty() {
                self.report(&folder, format!("has no {SKILL_FILE}, so it is not a skill; add one"), false);
            }
        }
        found
    }

    fn follow(&mut self, path: &Path) -> Option<Metadata> {
        let real =
            if path == self.root || path.is_symlink() { path.canonicalize().map(Some) } else { Ok(None) };
        let message = match real.and_then(|real| Ok((real, path.metadata()?))) {
            Ok((Some(real), _)) if !(self.may_reach)(&real) => {
                "is a link that leaves the workspace, and is not followed; copy the skill in".to_owned()
            }
            Ok((_, metadata)) => return Some(metadata),
            Err(cause) if path.is_symlink() => {
                format!("is a link that leads nowhere ({cause}); mend or remove it")
            }
            Err(cause) => format!("cannot be read: {cause}"),
        };
        self.report(path, message, true);
        None
    }

    fn load(&mut self, folder: &Path, file: &Path) -> Option<Found> {
        let metadata = self.follow(file)?;
        self.count_reading(&metadata);
        let heading = self
            .headings
            .of(file, &metadata, self.keeps_sections)
            .map_err(|cause| self.report(file, cause, true))
            .ok()?;
        if !file.ends_with(SKILL_FILE) {
            self.report(file, format!("loads here, but other programs need the name {SKILL_FILE}"), false);
        }
        heading.warnings.iter().for_each(|warning| self.report(file, warning.clone(), false));
        let category = folder.parent().and_then(|parent| parent.strip_prefix(self.root).ok());
        let category =
            category.map(|path| path.to_string_lossy().into_owned()).filter(|path| !path.is_empty());
        Some(Found { folder: folder.to_owned(), file: file.to_owned(), category, heading })
    }

    fn report(&mut self, path: &Path, message: String, fatal: bool) {
        self.problems.push(SkillProblem { path: path.to_owned(), message, fatal });
    }

    fn is_spent(&self) -> bool {
        self.entries > MAX_ENTRIES || self.bytes > MAX_SOURCE_BYTES
    }

    /// Counts a file that is about to be read. One that is too large is refused unread, so it costs nothing.
    fn count_reading(&mut self, file: &Metadata) {
        self.bytes += Some(file.len()).filter(|size| *size <= MAX_TEXT_BYTES).unwrap_or(0);
    }

    /// Lists a folder, or as much of it as the search may still look at. The error is a message, and whether skills may
    /// be missing because of it.
    fn list(
        &mut self,
        folder: &Path,
        visited: &mut HashSet<(u64, u64)>,
    ) -> Result<Vec<(PathBuf, fs::FileType)>, (String, bool)> {
        let unreadable =
            |cause: io::Error| (format!("cannot be read: {cause}; check that it is a readable folder"), true);
        let metadata = folder.metadata().map_err(unreadable)?;
        if !visited.insert((metadata.dev(), metadata.ino())) {
            return Err((
                "is a link to a folder that was already read, and is not followed".to_owned(),
                false,
            ));
        }
        let mut entries = Vec::new();
        for entry in folder.read_dir().map_err(unreadable)? {
            let (path, kind) =
                entry.and_then(|entry| Ok((entry.path(), entry.file_type()?))).map_err(unreadable)?;
            self.entries += 1;
            self.bytes += path.as_os_str().len() as u64;
            if self.is_spent() {
                break;
            }
            entries.push((path, kind));
        }
        entries.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(entries)
    }

    fn is_loose_skill(&mut self, path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
            && !self.is_spent()
            && path.metadata().inspect(|file| self.count_reading(file)).is_ok()
            && read_file(path, MAX_TEXT_BYTES)
                .is_ok_and(|bytes| text::Decoded::new(&bytes).text.starts_with("---"))
    }
}
