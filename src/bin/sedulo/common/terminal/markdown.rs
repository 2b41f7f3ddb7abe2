//! Turns Markdown into styled lines of a given width.

use anstyle::Style;
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::table::Table;
use super::{Line, diff};
use crate::common::output::{ACCENT, DIM, PLAIN};

const OPTIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_TASKLISTS);

/// The lines of a text.
#[derive(Default)]
pub struct Rendered {
    /// Lines of code may be wider than the terminal. It wraps them itself, so that they can be copied whole.
    pub lines: Vec<Line>,
    /// Whether there is a table, whose rows may all change when a row is added.
    pub has_table: bool,
}

pub fn render(source: &str, width: usize) -> Rendered {
    let mut writer = Writer { width, ..Writer::default() };
    let mut events = Parser::new_ext(source, OPTIONS).into_offset_iter();
    for (event, range) in events.by_ref() {
        match event {
            Event::Start(Tag::Emphasis)
            | Event::End(TagEnd::Emphasis)
            | Event::Start(Tag::Strong)
            | Event::End(TagEnd::Strong)
                if let Some(marker) =
                    literal_marker(&event, &source[..range.start], &source[range.clone()]) =>
            {
                writer.text(marker)
            }
            event => writer.event(event),
        }
    }
    writer.end_line();
    // The parser gives no event for a line such as `[1]: https://…`, which would otherwise be lost.
    let mut definitions =
        Vec::from_iter(events.reference_definitions().iter().map(|(_, link)| link.span.clone()));
    definitions.sort_by_key(|span| span.start);
    writer.done.lines.extend(definitions.into_iter().map(|span| Line::new(DIM, &source[span])));
    writer.done
}

/// Returns where the last block of the text starts. Nothing that is added to the text can change the blocks before it.
pub fn start_of_last_block(source: &str) -> usize {
    let (mut depth, mut start) = (0_usize, 0);
    for (event, range) in Parser::new_ext(source, OPTIONS).into_offset_iter() {
        if depth == 0 {
            start = range.start;
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    source[..start].rfind('\n').map_or(0, |end| end + 1)
}

/// Returns the marker of an emphasis that is really part of the text, as in `__init__.py` or `2*3*4`.
fn literal_marker<'a>(event: &Event<'_>, before: &str, span: &'a str) -> Option<&'a str> {
    let is_strong = matches!(event, Event::Start(Tag::Strong) | Event::End(TagEnd::Strong));
    let is_in_word = before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '/');
    let is_name = span.starts_with("__") && !span.contains(' ');
    span.get(..if is_strong { 2 } else { 1 }).filter(|_| is_in_word || is_name)
}

#[derive(Default)]
struct Writer {
    width: usize,
    done: Rendered,
    /// The line that is being filled.
    line: Line,
    styles: Vec<Style>,
    /// What the open quotes and list items put before each row.
    margins: Vec<Margin>,
    /// For each open list, the number of its next item if it has numbers.
    lists: Vec<Option<u64>>,
    /// For each open link, its address and the text that it has shown.
    links: Vec<(String, String)>,
    /// The language and the text of the open code block.
    code: Option<(String, String)>,
    table: Option<Table>,
    needs_gap: bool,
}

struct Margin {
    /// What stands before the first row, until that row has been written.
    first: Option<Line>,
    rest: Line,
}

impl Writer {
    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or(PLAIN)
    }

    fn text(&mut self, text: &str) {
        self.links.iter_mut().for_each(|(_, shown)| shown.push_str(text));
        self.line.push(self.style(), text);
    }

    fn event(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) => match &mut self.code {
                Some((_, code)) => code.push_str(&text),
                None => self.text(&text),
            },
            Event::Code(text) => {
                self.styles.push(self.style().fg_color(ACCENT.get_fg_color()));
                self.text(&text);
                self.styles.pop();
            }
            Event::Html(text) => {
                self.text(text.trim_end_matches('\n'));
                self.end_line();
            }
            Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.text(&text),
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.start_block();
                self.row(&Line::new(DIM, &"─".repeat(self.room())));
                self.end_block();
            }
            Event::TaskListMarker(is_done) => self.text(if is_done { "[x] " } else { "[ ] " }),
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Emphasis => self.styles.push(self.style().italic()),
            Tag::Strong | Tag::TableHead => self.styles.push(self.style().bold()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), String::new()));
                self.styles.push(self.style().underline());
            }
            Tag::Paragraph | Tag::HtmlBlock => self.start_block(),
            Tag::Heading { level, .. } => {
                self.start_block();
                let style = self.style().bold();
                self.styles.push(if level <= HeadingLevel::H2 { style.underline() } else { style });
            }
            Tag::BlockQuote(_) => {
                self.start_block();
                self.margins.push(Margin { first: None, rest: Line::new(DIM, "│ ") });
            }
            Tag::CodeBlock(kind) => {
                self.start_block();
                let language =
                    if let CodeBlockKind::Fenced(name) = kind { name.into_string() } else { String::new() };
                self.code = Some((language, String::new()));
            }
            Tag::List(first) => {
                self.start_block();
                self.lists.push(first);
            }
            Tag::Item => {
                let marker = match self.lists.last_mut() {
                    Some(Some(next)) => format!("{}. ", std::mem::replace(next, *next + 1)),
                    _ => "• ".to_owned(),
                };
                let first = Line::new(PLAIN, &marker);
                self.margins.push(Margin { rest: Line::spaces(first.width()), first: Some(first) });
            }
            Tag::Table(alignments) => {
                self.start_block();
                (self.table, self.done.has_table) = (Some(Table::new(alignments)), true);
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::TableHead => drop(self.styles.pop()),
            TagEnd::Link | TagEnd::Image => {
                self.styles.pop();
                if let Some((address, _)) = self.links.pop().filter(|(address, shown)| address != shown) {
                    self.line.push(DIM, &format!(" ({address})"));
                }
            }
            TagEnd::Paragraph | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::Heading(_) => {
                self.styles.pop();
                self.end_block();
            }
            TagEnd::BlockQuote(_) => {
                self.end_block();
                self.margins.pop();
            }
            TagEnd::Item => {
                self.end_line();
                if self.margins.last().is_some_and(|margin| margin.first.is_some()) {
                    self.row(&Line::default());
                }
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.end_block();
            }
            TagEnd::CodeBlock => {
                let (language, code) = self.code.take().unwrap_or_default();
                for line in code.lines() {
                    let is_diff = matches!(language.as_str(), "diff" | "patch");
                    self.row(&Line::new(if is_diff { diff::style_of(line) } else { ACCENT }, line));
                }
                self.end_block();
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.line);
                self.table.iter_mut().for_each(|table| table.push(cell.clone()));
            }
            TagEnd::Table => {
                let rows = self.table.take().map(|table| table.lines(self.room())).unwrap_or_default();
                rows.iter().for_each(|row| self.row(row));
                self.end_block();
            }
            _ => {}
        }
    }

    fn start_block(&mut self) {
        self.end_line();
        if std::mem::take(&mut self.needs_gap) {
            self.row(&Line::default());
        }
    }

    /// Blocks within a list get no gap, so that a blank line further down does not move the items that are shown.
    fn end_block(&mut self) {
        self.end_line();
        self.needs_gap = self.lists.is_empty();
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if !line.is_empty() {
            line.wrap(self.room()).iter().for_each(|row| self.row(row));
        }
    }

    /// How many of the innermost margins are drawn. They may take half of the width, however deep the nesting is.
    fn shown_margins(&self) -> usize {
        let mut used = 0;
        let fits = |margin: &&Margin| {
            used += margin.rest.width();
            used <= self.width / 2
        };
        self.margins.iter().rev().take_while(fits).count()
    }

    /// How many columns the margins leave.
    fn room(&self) -> usize {
        let margins = self.margins.iter().rev().take(self.shown_margins());
        self.width - margins.map(|margin| margin.rest.width()).sum::<usize>()
    }

    fn row(&mut self, text: &Line) {
        let hidden = self.margins.len() - self.shown_margins();
        let margin = self.margins[hidden..].iter_mut().fold(Line::default(), |row, margin| {
            row.then(margin.first.take().as_ref().unwrap_or(&margin.rest))
        });
        self.done.lines.push(margin.then(text));
    }
}
