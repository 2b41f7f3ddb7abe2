//! Parses unified diffs and the `*** Begin Patch` format. Their headers differ, but their hunks are written alike.

use super::headers::{self, Counts};
use super::{Action, FilePatch, Numbered};
use crate::base::edit::hunk::{Hunk, Line, Role};
use crate::base::text::{BYTE_ORDER_MARK, one_line};

pub(super) const FORM: &str = "Write a unified diff: `--- PATH`, `+++ PATH`, then for each change `@@` and lines \
    that start with a space, `-` or `+`. Or use `old_string` and `new_string` instead";

/// The starts of header lines that an edit does not need. The parser skips them.
const IGNORED: [&str; 6] =
    ["diff ", "index ", "Index: ", "=====", "similarity index ", "dissimilarity index "];

pub(super) fn opens(line: &str) -> bool {
    ["*** ", "--- ", "@@", "diff "].iter().any(|mark| line.starts_with(mark))
}

#[derive(Default)]
struct Parser<'a> {
    files: Vec<FilePatch<'a>>,
    /// Whether the current file was introduced by a `***` header.
    is_starred: bool,
    /// Whether `diff --git` has introduced a file whose `---` line has not come yet.
    awaits_paths: bool,
    /// Whether the parser is before or after the patch itself, where prose and code fences are allowed.
    is_outside: bool,
    hunk: Option<Hunk<'a>>,
    counts: Option<Counts>,
    /// How many empty lines have just been read. They belong to the hunk only if more of the hunk follows.
    held_blanks: usize,
}

pub(super) fn parse<'a>(lines: &[Numbered<'a>]) -> Result<Vec<FilePatch<'a>>, String> {
    // A patch may have no header at all, because the tool call can name the file. Then every line is part of the
    // patch.
    let is_outside = lines.iter().any(|(_, line)| opens(line));
    let is_fence = |(_, line): &Numbered<'_>| line.starts_with("```");
    let fence = lines.iter().position(|(_, line)| !line.is_empty()).filter(|first| is_fence(&lines[*first]));
    let (mut parser, mut lines) =
        (Parser { is_outside, ..Parser::default() }, &lines[fence.map_or(0, |it| it + 1)..]);
    while let [(number, line), rest @ ..] = lines {
        lines = rest;
        if let (Some(old), [(_, next), after @ ..]) = (line.strip_prefix("--- "), rest)
            && let Some(new) = next.strip_prefix("+++ ")
            && parser.expects_paths(after.first().map(|(_, line)| *line))
        {
            parser.take_paths(old, new);
            lines = after;
        } else {
            parser
                .take(line)
                .map_err(|cause| format!("line {number} of the patch, `{}`, {cause}", one_line(line, 60)))?;
        }
    }
    parser.close_hunk();
    Ok(parser.files)
}

impl<'a> Parser<'a> {
    /// Whether a `--- x` line and a `+++ y` line are a file header here. Within a hunk they could also be the removal
    /// of `-- x` and the addition of `++ y`.
    fn expects_paths(&self, following: Option<&str>) -> bool {
        let Some(hunk) = &self.hunk else { return true };
        let ends_hunk = |counts: Counts| {
            let blanks = self.held_blanks;
            (hunk.old().len() + blanks + 1, hunk.result().len() + blanks + 1) == (counts.old, counts.new)
        };
        !self.is_starred
            && following.is_some_and(|line| line.starts_with("@@"))
            && !self.counts.is_some_and(ends_hunk)
    }

    fn take_paths(&mut self, old: &str, new: &str) {
        let is_named = self.is_starred && !self.is_outside;
        if !std::mem::take(&mut self.awaits_paths) && !is_named {
            self.open_file(String::new(), Action::Update, false);
        }
        let file = self.file();
        if is_named || matches!(file.action, Action::MoveTo(_)) {
            return;
        }
        match headers::paths(old, new) {
            (None, new) => (file.action, file.path) = (Action::Add, new.unwrap_or_default()),
            (Some(old), None) => (file.action, file.path) = (Action::Delete, old),
            (Some(old), Some(new)) => (file.old_path, file.path) = (Some(old), new),
        }
    }

    /// Parses one line. The error continues a sentence whose subject is that line.
    fn take(&mut self, line: &'a str) -> Result<(), String> {
        let unindented = if self.files.is_empty() && self.hunk.is_none() { line.trim_start() } else { line };
        if let Some(header) = unindented.strip_prefix("***") {
            self.take_starred(header)?;
        } else if line.starts_with("@@") {
            self.open_hunk(line);
        } else if let Some(both) = line.strip_prefix("diff --git ") {
            self.open_file(headers::git_path(both), Action::Update, false);
            self.awaits_paths = true;
        } else if line.starts_with("```") || (line == "-- " && self.is_hunk_whole()) {
            // The line `-- ` starts the signature that `git format-patch` adds.
            self.close_hunk();
            self.is_outside = true;
        } else if self.is_outside {
            // This could be a list item, but it could also be a change that lacks its header, so it must not be
            // dropped.
            if line.starts_with(['-', '+']) && line != "---" {
                return Err(format!("is outside any change. {FORM}"));
            }
        } else if IGNORED.iter().any(|start| line.starts_with(start))
            && (self.hunk.is_none() || self.is_hunk_whole() || line.starts_with("diff -"))
        {
            self.close_hunk();
        } else if self.awaits_paths && line.starts_with(char::is_alphabetic) {
            self.take_git_header(line)?;
        } else {
            self.take_content(line)?;
        }
        Ok(())
    }

    fn take_starred(&mut self, header: &str) -> Result<(), String> {
        let (verb, path) = header.trim_end_matches(['*', ' ']).split_once(':').unwrap_or((header, ""));
        let path = path.trim().to_owned();
        match verb.trim_matches(['*', ' ']).to_ascii_lowercase().as_str() {
            "begin patch" => (self.is_outside, self.is_starred) = (false, false),
            "end patch" => {
                self.close_hunk();
                self.is_outside = true;
            }
            "end of file" => self.hunk.iter_mut().for_each(|hunk| hunk.at_end = true),
            "move to" if self.files.last().is_some_and(|file| file.action == Action::Update) => {
                self.file().action = Action::MoveTo(path);
            }
            "add file" => self.open_file(path, Action::Add, true),
            "delete file" => self.open_file(path, Action::Delete, true),
            "update file" => self.open_file(path, Action::Update, true),
            _ => return Err(format!("is not understood. {FORM}")),
        }
        Ok(())
    }

    fn take_git_header(&mut self, line: &str) -> Result<(), String> {
        let file = self.file();
        if let Some(path) = line.strip_prefix("rename from ") {
            file.path = headers::path(path);
        } else if let Some(path) = line.strip_prefix("rename to ") {
            file.action = Action::MoveTo(headers::path(path));
        } else {
            match line.trim_end().rsplit_once(" 100") {
                Some(("old mode", _)) => {}
                Some(("new mode", mode)) => file.executable = Some(mode == "755"),
                Some(("new file mode", mode)) => {
                    (file.action, file.executable) = (Action::Add, Some(mode == "755"))
                }
                Some(("deleted file mode", _)) => file.action = Action::Delete,
                _ => return Err("is not a change to a text file; use terminal for it".to_owned()),
            }
        }
        Ok(())
    }

    fn take_content(&mut self, line: &'a str) -> Result<(), String> {
        let role = match line.bytes().next() {
            None => {
                self.held_blanks += usize::from(self.hunk.is_some());
                return Ok(());
            }
            Some(b'\\') if line.starts_with("\\ ") => {
                if let Some(hunk) = &mut self.hunk {
                    let was_on_old_side = hunk.lines.last().is_some_and(|line| line.role == Role::Removed);
                    hunk.final_newline = Some(was_on_old_side && hunk.final_newline.is_none());
                }
                return Ok(());
            }
            Some(b' ') if self.hunk.is_none() && line.trim().is_empty() => return Ok(()),
            Some(b' ') => Role::Kept,
            Some(b'-') => Role::Removed,
            Some(b'+') => Role::Added,
            Some(_) => return Err(format!("is not understood. {FORM}")),
        };
        let is_new_file = self.file().action == Action::Add;
        if is_new_file && role != Role::Added {
            return Err("belongs to a new file, so it must start with `+`".to_owned());
        }
        let blank = Line { role: if is_new_file { Role::Added } else { Role::Kept }, text: "" };
        let starts_file = self.counts.is_some_and(|counts| counts.start == 0);
        let hunk = self.hunk.get_or_insert_default();
        let is_first_on_its_side = || hunk.lines.iter().all(|it| it.role != role && it.role != Role::Kept);
        let has_mark =
            !is_new_file && starts_file && line[1..].starts_with(BYTE_ORDER_MARK) && is_first_on_its_side();
        hunk.lines.extend(std::iter::repeat_n(blank, std::mem::take(&mut self.held_blanks)));
        // Git quotes a file's byte-order mark as part of its first line, but the mark is kept apart from the text.
        let text = &line[1 + if has_mark { BYTE_ORDER_MARK.len() } else { 0 }..];
        hunk.lines.push(Line { role, text });
        Ok(())
    }

    fn file(&mut self) -> &mut FilePatch<'a> {
        if self.files.is_empty() {
            self.files.push(FilePatch::default());
        }
        let last = self.files.len() - 1;
        &mut self.files[last]
    }

    fn open_file(&mut self, path: String, action: Action, is_starred: bool) {
        self.close_hunk();
        self.files.push(FilePatch { path, action, ..FilePatch::default() });
        (self.is_starred, self.is_outside, self.awaits_paths) = (is_starred, false, false);
    }

    fn open_hunk(&mut self, header: &'a str) {
        // Consecutive headers are nested anchors, such as a class and then one of its methods.
        let outer = self.hunk.take_if(|hunk| hunk.lines.is_empty()).map(|hunk| hunk.anchors);
        self.close_hunk();
        let mut hunk = Hunk { anchors: outer.unwrap_or_default(), ..Hunk::default() };
        match headers::split_hunk_header(header) {
            (Some(numbers), heading) => (self.counts, hunk.heading) = (headers::counts(numbers), heading),
            (None, "") => {}
            (None, anchor) => hunk.anchors.push(anchor),
        }
        (self.hunk, self.is_outside, self.awaits_paths) = (Some(hunk), false, false);
    }

    fn is_hunk_whole(&self) -> bool {
        let both = self.hunk.as_ref().zip(self.counts);
        both.is_some_and(|(hunk, counts)| {
            hunk.lines.len() >= counts.old.max(counts.new)
                && (hunk.old().len(), hunk.result().len()) == (counts.old, counts.new)
        })
    }

    fn close_hunk(&mut self) {
        let (counts, blanks) = (self.counts.take(), std::mem::take(&mut self.held_blanks));
        let Some(mut hunk) = self.hunk.take().filter(|hunk| !hunk.lines.is_empty()) else { return };
        let old = hunk.old().len();
        // If the header's line count is wrong, its line number is probably wrong too, so that is ignored.
        hunk.stated_start = counts.filter(|it| (old..=old + blanks).contains(&it.old)).map(|it| it.start);
        // In the `***` format, a hunk that has neither old lines nor an anchor is appended to the file.
        hunk.at_end |= self.is_starred && old == 0 && counts.is_none();
        hunk.at_end |= self.file().action == Action::Add;
        self.file().hunks.push(hunk);
    }
}
