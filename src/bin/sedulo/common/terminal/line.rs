//! One line of styled text. Text gets into a line only after its control characters have been removed, so the styles
//! are the only escape sequences that a line can send to the terminal.

use anstyle::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::common::output::{DIM, PLAIN, harmless};

#[derive(Clone, Default, PartialEq)]
pub struct Line(Vec<(Style, String)>);

/// One character as the reader sees it, with its style.
type Cell<'a> = (Style, &'a str);

impl Line {
    pub fn new(style: Style, text: &str) -> Self {
        Self::default().with(style, text)
    }

    pub fn with(mut self, style: Style, text: &str) -> Self {
        self.push(style, text);
        self
    }

    pub fn push(&mut self, style: Style, text: &str) {
        self.push_clean(style, &harmless(text).replace('\t', "    ").replace('\n', " "));
    }

    fn push_clean(&mut self, style: Style, text: &str) {
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some((last, span)) if *last == style => span.push_str(text),
            _ => self.0.push((style, text.to_owned())),
        }
    }

    /// Returns this line with another one after it.
    pub fn then(mut self, other: &Self) -> Self {
        other.0.iter().for_each(|(style, text)| self.push_clean(*style, text));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns how many columns the line takes.
    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    fn cells(&self) -> Vec<Cell<'_>> {
        self.0.iter().flat_map(|(style, text)| text.graphemes(true).map(|cell| (*style, cell))).collect()
    }

    fn of(cells: &[Cell<'_>]) -> Self {
        let mut line = Self::default();
        cells.iter().for_each(|(style, text)| line.push_clean(*style, text));
        line
    }

    /// Breaks the line between words into rows of at most `width` columns. A longer word is broken too.
    pub fn wrap(&self, width: usize) -> Vec<Self> {
        self.rows(width, true)
    }

    /// Breaks the line into rows of `width` columns, and keeps every space.
    pub fn split(&self, width: usize) -> Vec<Self> {
        self.rows(width, false)
    }

    fn rows(&self, width: usize, between_words: bool) -> Vec<Self> {
        if self.width() <= width {
            return vec![self.clone()];
        }
        let (cells, mut rows) = (self.cells(), Vec::new());
        let mut rest = &cells[..];
        while !rest.is_empty() {
            let fitting = fitting(rest, width).max(1);
            let space = rest
                .get(..=fitting)
                .filter(|_| between_words)
                .and_then(|row| row.iter().rposition(|(_, cell)| *cell == " ").filter(|at| *at > 0));
            rows.push(Self::of(&rest[..space.unwrap_or(fitting)]));
            rest = &rest[space.map_or(fitting, |at| at + 1)..];
        }
        rows
    }

    /// Cuts the line to `width` columns, and marks the cut.
    pub fn clip(&self, width: usize) -> Self {
        if self.width() <= width {
            return self.clone();
        }
        let cells = self.cells();
        Self::of(&cells[..fitting(&cells, width.saturating_sub(1))]).with(DIM, "…")
    }

    /// Wraps each line of a text. The further rows of an indented line are indented a little more.
    pub fn paragraphs(style: Style, text: &str, width: usize) -> Vec<Self> {
        let wrap = |line: &str| {
            let words = line.trim_start_matches(' ');
            let indent = (line.len() - words.len()).min(width / 4);
            let hanging = if indent == 0 { 0 } else { indent + 2 };
            if indent + words.width() <= width {
                return vec![Self::spaces(indent).with(style, words)];
            }
            let rows = Self::new(style, words).wrap(width.saturating_sub(hanging)).into_iter().enumerate();
            rows.map(|(index, row)| Self::spaces(if index == 0 { indent } else { hanging }).then(&row))
                .collect()
        };
        text.split('\n').flat_map(wrap).collect()
    }

    pub fn spaces(count: usize) -> Self {
        Self::new(PLAIN, &" ".repeat(count))
    }

    /// Returns what to send to the terminal.
    pub fn encode(&self, has_colours: bool) -> String {
        let span = |(style, text): &(Style, String)| {
            if has_colours { format!("{style}{text}{style:#}") } else { text.clone() }
        };
        self.0.iter().map(span).collect()
    }
}

/// Returns how many of the first cells fit into `width` columns.
fn fitting(cells: &[Cell<'_>], width: usize) -> usize {
    let mut used = 0;
    let fits = |(_, cell): &&Cell<'_>| {
        used += cell.width();
        used <= width
    };
    cells.iter().take_while(fits).count()
}
