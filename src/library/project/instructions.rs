//! Reads the `AGENTS.md` or `CLAUDE.md` of a project's folders, with the files that those import.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::fit;
use super::imports::imports_in;
use crate::base::misnamed::misnamed;
use crate::library::memory::read_instructions;
use crate::workspace::Project;

const AGENTS: &str = "AGENTS.md";
/// These are read in a folder that has no `AGENTS.md`.
const CLAUDE: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const PRECEDENCE: &str = "Where these files differ, go by that of the deeper folder.";

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_IMPORTED_BYTES: u64 = 512 << 10;
/// How much of all the files together goes into a system prompt.
const MAX_PROMPT_BYTES: usize = 64 << 10;
const MAX_IMPORT_DEPTH: usize = 5;
const MAX_IMPORTS: usize = 40;
/// How many words that begin with `@` are looked for on the disk.
const MAX_LOOKUPS: usize = 400;

/// Reads the instructions of each folder from the project's top down to the workspace, as one text.
pub(crate) fn read_project_instructions(project: &Project, warnings: &mut Vec<String>) -> Option<String> {
    let mut reader = Reader::down_to_workspace(project);
    warnings.append(&mut reader.warnings);
    match &mut reader.files[..] {
        // The system prompt's heading already names this file.
        [only] if only.label == AGENTS => Some(std::mem::take(&mut only.text)),
        [_] => joined(reader.files, MAX_PROMPT_BYTES, warnings),
        _ => joined(reader.files, MAX_PROMPT_BYTES, warnings).map(|text| format!("{PRECEDENCE}\n\n{text}")),
    }
}

/// Whether a folder has a file of instructions. It reads none.
pub(crate) fn has_instructions(folder: &Path) -> bool {
    [AGENTS].iter().chain(&CLAUDE).any(|name| folder.join(name).symlink_metadata().is_ok())
}

/// Reads the instructions of one further folder, without the files that [`read_project_instructions`] gives.
pub(crate) fn read_folder_instructions(
    project: &Project,
    folder: &Path,
    max_bytes: usize,
    warnings: &mut Vec<String>,
) -> Option<String> {
    let mut reader = Reader { seen: Reader::down_to_workspace(project).seen, ..Reader::new(project) };
    reader.add_folder(folder);
    warnings.append(&mut reader.warnings);
    joined(reader.files, max_bytes, warnings)
}

fn joined(mut files: Vec<File>, max_bytes: usize, warnings: &mut Vec<String>) -> Option<String> {
    let first = files.first()?.label.clone();
    if fit(files.iter_mut().map(|file| &mut file.text).collect(), max_bytes) {
        warnings.push(format!(
            "the instructions that begin with {first} are over {} KiB in all, so the middle of the longest files is \
             left out; shorten them",
            max_bytes >> 10
        ));
    }
    let sections = files.iter().map(|File { label, text }| format!("## From {label}\n{text}"));
    Some(Vec::from_iter(sections).join("\n\n"))
}

struct File {
    /// The file's path as the workspace sees it, and which file imports it.
    label: String,
    text: String,
}

struct Reader<'a> {
    project: &'a Project,
    /// The resolved paths of the files so far. People link these files to each other, and each is wanted once.
    seen: HashSet<PathBuf>,
    files: Vec<File>,
    warnings: Vec<String>,
    imports: usize,
    lookups: usize,
}

impl<'a> Reader<'a> {
    fn new(project: &'a Project) -> Self {
        let (seen, files, warnings) = Default::default();
        Self { project, seen, files, warnings, imports: 0, lookups: 0 }
    }

    fn down_to_workspace(project: &'a Project) -> Self {
        let mut reader = Self::new(project);
        Vec::from_iter(project.folders()).into_iter().rev().for_each(|folder| reader.add_folder(folder));
        reader
    }

    fn add_folder(&mut self, folder: &Path) {
        let mut add = |name: &str| {
            let path = folder.join(name);
            path.symlink_metadata().is_ok() && self.add_file(&path, self.project.name_of(&path), 0)
        };
        if !add(AGENTS) && !CLAUDE.map(add).contains(&true) {
            self.warnings.extend(misnamed(folder, &[AGENTS, CLAUDE[0]]));
        }
    }

    /// Adds a file and what it imports. Returns whether the file's text is now among the instructions.
    fn add_file(&mut self, path: &Path, label: String, depth: usize) -> bool {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if self.seen.contains(&real) {
            return true;
        }
        let read = self.project.read(path, if depth == 0 { MAX_FILE_BYTES } else { MAX_IMPORTED_BYTES });
        let Some(text) = read_instructions(path, read, &mut self.warnings) else { return false };
        let imports = imports_in(&text);
        self.seen.insert(real.clone());
        self.files.push(File { label, text });
        for import in imports {
            self.add_import(&import, &real, depth + 1);
        }
        true
    }

    /// Adds the file that `importer` names. A word that names no file, such as `@alice`, is only text.
    fn add_import(&mut self, written: &str, importer: &Path, depth: usize) {
        self.lookups += 1;
        let path =
            (self.lookups <= MAX_LOOKUPS).then(|| importer.with_file_name(written).canonicalize().ok());
        let is_missing = path == Some(None);
        let path = path.flatten().filter(|path| path.is_file() && !self.seen.contains(path));
        let obstacle = match path {
            None if is_missing && !written.starts_with("~/") && written.to_lowercase().ends_with(".md") => {
                "there is no such file; check its name, and write `/` between folders".to_owned()
            }
            None if !written.starts_with("~/") => return,
            Some(path) if self.project.may_read(&path) => {
                self.imports += 1;
                if depth <= MAX_IMPORT_DEPTH && self.imports <= MAX_IMPORTS {
                    let [own, importer] = [path.as_path(), importer].map(|path| self.project.name_of(path));
                    self.add_file(&path, format!("{own}, which {importer} imports"), depth);
                    return;
                }
                format!("only {MAX_IMPORTS} files are imported, through {MAX_IMPORT_DEPTH} levels")
            }
            _ => "it lies outside the project or may hold secrets; copy what the agent needs".to_owned(),
        };
        if self.warnings.len() < MAX_IMPORTS {
            self.warnings
                .push(format!("{}: @{written} is not imported, since {obstacle}", importer.display()));
        }
    }
}
