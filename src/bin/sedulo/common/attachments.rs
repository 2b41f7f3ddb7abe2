//! Adds the files that a message names with `@`, and the output of `!` commands, to the message.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use sedulo::Image;

use crate::common::logging::mask_file;
use crate::common::output::count;
use crate::common::workspace_file;

/// The most text that is attached from one file, and from all the files of a message. The agent reads larger files in
/// pages, with its own tool.
const MAX_FILE_BYTES: u64 = 64 << 10;
const MAX_TOTAL_BYTES: usize = 128 << 10;
const MAX_LISTED_NAMES: usize = 200;
/// What every attachment starts with.
const OPENING: &str = "\n\n<attached ";

/// A word that starts with `@`.
pub struct Mention<'a> {
    /// The offsets of the `@` and of the word's end.
    pub start: usize,
    pub end: usize,
    pub path: &'a str,
}

/// Finds `@path` and `@"a path"`. An `@` within a word, as in an email address, is not a mention.
pub fn mentions(text: &str) -> impl Iterator<Item = Mention<'_>> {
    text.match_indices('@').filter_map(|(start, _)| {
        if text[..start].ends_with(|c: char| !c.is_whitespace() && c != '(') {
            return None;
        }
        let rest = &text[start + 1..];
        let (opening, path) = match rest.strip_prefix('"') {
            Some(quoted) => (2, quoted.split(['"', '\n']).next()?),
            None => (1, rest.split(char::is_whitespace).next()?),
        };
        Some(Mention { start, end: start + opening + path.len(), path })
    })
}

/// Returns what the user typed of a stored message.
pub fn without_attachments(message: &str) -> &str {
    message.split(OPENING).next().unwrap_or(message)
}

/// Makes the text of an attachment, such as a `file` and its name.
pub fn attachment(kind: &str, name: &str, text: &str) -> String {
    format!("{OPENING}{kind}={name:?}>\n{}\n</attached>", text.trim_end_matches('\n'))
}

#[derive(Default)]
pub struct Attached {
    pub text: String,
    pub images: Vec<Image>,
    /// A line for the user about each mention of something that exists.
    pub notes: Vec<Result<String, String>>,
}

impl Attached {
    /// Reads what the text mentions. A word that names nothing, such as `@override`, is only text. This blocks.
    pub fn mentioned_in(text: &str, workspace: &Path) -> Self {
        let (mut attached, mut seen) = (Self::default(), HashSet::new());
        for Mention { path, .. } in mentions(text) {
            let spellings = [path, path.trim_end_matches(['.', ',', ';', ':', '!', '?', ')'])];
            let exists = |name: &&str| !name.is_empty() && workspace.join(name).exists();
            if let Some(name) = spellings.into_iter().find(exists).filter(|name| seen.insert(*name)) {
                let note =
                    match workspace_file::locate(workspace, name).and_then(|path| attached.add(name, path)) {
                        Ok(what) => Ok(format!("attached {name} ({what})")),
                        Err(reason) => Err(format!("{name} is not attached, since {reason}")),
                    };
                attached.notes.push(note);
            }
        }
        attached
    }

    /// Attaches a folder's listing, a picture or a text, and returns a few words about it.
    fn add(&mut self, name: &str, path: PathBuf) -> Result<String, String> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let (kind, text, noun) = if path.is_dir() {
            ("folder", listing(&path).map_err(|cause| cause.to_string())?, "name")
        } else if matches!(extension.as_str(), "png" | "jpg" | "jpeg" | "gif" | "webp") {
            let bytes = workspace_file::read(&path, Image::MAX_BYTES as u64)?;
            if self.images.len() == Image::MAX_PER_MESSAGE {
                return Err(format!("a message can have only {} pictures", Image::MAX_PER_MESSAGE));
            }
            self.images.push(Image::new(name, bytes).map_err(|error| error.to_string())?);
            return Ok("a picture".to_owned());
        } else {
            let text = workspace_file::text(&workspace_file::read(&path, MAX_FILE_BYTES)?)?;
            ("file", mask_file(&path, text), "line")
        };
        if self.text.len() + text.len() > MAX_TOTAL_BYTES {
            return Err(format!("a message takes only {} KiB of files", MAX_TOTAL_BYTES >> 10));
        }
        self.text += &attachment(kind, name, &text);
        Ok(count(text.lines().count() as u64, noun))
    }
}

fn listing(folder: &Path) -> std::io::Result<String> {
    let name = |entry: std::fs::DirEntry| {
        let slash = if entry.file_type().is_ok_and(|kind| kind.is_dir()) { "/" } else { "" };
        format!("{}{slash}", entry.file_name().to_string_lossy())
    };
    let mut entries = folder.read_dir()?.flatten();
    let mut names = Vec::from_iter(entries.by_ref().take(MAX_LISTED_NAMES).map(name));
    names.sort();
    names.extend(entries.next().map(|_| "(and more)".to_owned()));
    Ok(names.join("\n"))
}
