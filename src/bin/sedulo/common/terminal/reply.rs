//! Shows a reply while it arrives. What can no longer change is printed for good, and the rest is a preview.

use super::markdown::{self, Rendered};
use super::{Line, Size};
use crate::common::output::{PLAIN, harmless};

/// How many of the last lines of an unfinished block stay in the preview. Later text can still change their style.
const PREVIEW_LINES: usize = 6;

pub struct Reply {
    is_markdown: bool,
    /// The whole lines of the block that is still open, without control characters.
    block: String,
    /// The line that has not ended yet. It is kept as it came, since it may end within an escape sequence.
    open_line: String,
    /// How many lines of the open block have been printed, and for which width.
    printed: Option<(usize, usize)>,
    /// Whether a block has been printed, so that the next needs a blank line before it.
    needs_gap: bool,
    has_changed: bool,
    preview: Vec<Line>,
}

impl Reply {
    /// Unless `is_markdown` is set, the text is shown as it is.
    pub fn new(is_markdown: bool) -> Self {
        Self {
            is_markdown,
            block: String::new(),
            open_line: String::new(),
            printed: None,
            needs_gap: false,
            has_changed: false,
            preview: Vec::new(),
        }
    }

    pub fn push(&mut self, text: &str) {
        self.has_changed = true;
        for piece in text.split_inclusive('\n') {
            self.open_line += piece;
            if piece.ends_with('\n') {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        self.block += &harmless(std::mem::take(&mut self.open_line).trim_end_matches('\n'));
        self.block.push('\n');
    }

    pub fn preview(&self) -> &[Line] {
        &self.preview
    }

    /// Takes the lines that can be printed for good, and renews the preview.
    pub fn take_settled(&mut self) -> Vec<Line> {
        if !std::mem::take(&mut self.has_changed) {
            return Vec::new();
        }
        let end =
            if self.is_markdown { markdown::start_of_last_block(&self.block) } else { self.block.len() };
        let mut settled = self.take_blocks(end);
        let (printed, width) = self.progress();
        let Rendered { mut lines, has_table } =
            self.render(&(self.block.clone() + &harmless(&self.open_line)));
        let stable = if has_table { 0 } else { lines.len().saturating_sub(PREVIEW_LINES) }.max(printed);
        self.preview = lines.split_off(stable.min(lines.len()));
        settled.extend(lines.into_iter().skip(printed));
        self.printed = (stable > 0).then_some((stable, width));
        settled
    }

    /// Takes all the lines that have not been printed, and gets ready for another reply.
    pub fn finish(&mut self) -> Vec<Line> {
        if !self.open_line.is_empty() {
            self.end_line();
        }
        let lines = self.take_blocks(self.block.len());
        *self = Self::new(self.is_markdown);
        lines
    }

    /// Takes the text up to `end`, and returns those of its lines that have not been printed.
    fn take_blocks(&mut self, end: usize) -> Vec<Line> {
        if end == 0 {
            return Vec::new();
        }
        let (lines, (printed, _)) = (self.render(&self.block[..end]).lines, self.progress());
        self.block.drain(..end);
        self.needs_gap |= self.is_markdown && !lines.is_empty();
        // The printed lines may reach into the next block, if its first line was still open then.
        self.printed =
            self.printed.filter(|_| printed > lines.len()).map(|(_, width)| (printed - lines.len(), width));
        lines.into_iter().skip(printed).collect()
    }

    fn progress(&self) -> (usize, usize) {
        self.printed.unwrap_or_else(|| (0, Size::now().width()))
    }

    fn render(&self, source: &str) -> Rendered {
        if !self.is_markdown {
            return Rendered {
                lines: source.lines().map(|line| Line::new(PLAIN, line)).collect(),
                has_table: false,
            };
        }
        let mut rendered = markdown::render(source, self.progress().1);
        if self.needs_gap && !rendered.lines.is_empty() {
            rendered.lines.insert(0, Line::default());
        }
        rendered
    }
}
