//! A hunk is one change to a run of lines. Every patch format is parsed into hunks.

/// A text with more lines than this is replaced whole, because comparing the two sides can take quadratic time.
pub(super) const MAX_COMPARED_LINES: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Hunk<'a> {
    /// Lines that enclose the change, such as a class and then its method. The outermost comes first.
    pub(super) anchors: Vec<&'a str>,
    /// The text that follows a unified diff's line numbers. It is used only to choose among several places that fit.
    pub(super) heading: &'a str,
    /// The index of the first old line, if the hunk's header gives one and its line counts are right.
    pub(super) stated_start: Option<usize>,
    /// Whether the hunk belongs at the end of the file when nothing else says where it goes.
    pub(super) at_end: bool,
    /// Whether the file ends with a newline after the change. It is `None` if the hunk does not say.
    pub(super) final_newline: Option<bool>,
    pub(super) lines: Vec<Line<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Line<'a> {
    pub(super) role: Role,
    pub(super) text: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Kept,
    Removed,
    Added,
}

impl<'a> Hunk<'a> {
    /// Builds the hunk that turns `old` into `new`. Lines that are in both are marked as kept.
    pub(super) fn between(old: &[&'a str], new: &[&'a str]) -> Self {
        let roles = if old == new {
            vec![Role::Kept; old.len()]
        } else if old.len().max(new.len()) > MAX_COMPARED_LINES {
            [vec![Role::Removed; old.len()], vec![Role::Added; new.len()]].concat()
        } else {
            let joined = |lines: &[&str]| String::from_iter(lines.iter().flat_map(|line| [line, "\n"]));
            let (old, new) = (joined(old), joined(new));
            let patch =
                diffy::DiffOptions::new().set_context_len(MAX_COMPARED_LINES).create_patch(&old, &new);
            let role = |line: &diffy::Line<'_, str>| match line {
                diffy::Line::Context(_) => Role::Kept,
                diffy::Line::Delete(_) => Role::Removed,
                diffy::Line::Insert(_) => Role::Added,
            };
            patch.hunks().iter().flat_map(|hunk| hunk.lines()).map(role).collect()
        };
        let (mut old, mut new) = (old.iter(), new.iter());
        let line = |role| {
            let text = match role {
                Role::Kept => new.next().and(old.next()),
                Role::Removed => old.next(),
                Role::Added => new.next(),
            };
            text.map(|text| Line { role, text })
        };
        Self { lines: roles.into_iter().filter_map(line).collect(), ..Self::default() }
    }

    /// Returns the lines that the hunk expects to find in the file.
    pub(super) fn old(&self) -> Vec<&'a str> {
        self.lines.iter().filter(|line| line.role != Role::Added).map(|line| line.text).collect()
    }

    /// Returns the lines that replace the old lines.
    pub(super) fn result(&self) -> Vec<&'a str> {
        self.lines.iter().filter(|line| line.role != Role::Removed).map(|line| line.text).collect()
    }

    /// Returns the same change without the `NUMBER|` prefixes that `read_file` shows. It returns `None` unless the
    /// old lines all have such prefixes, with consecutive numbers.
    pub(super) fn without_numbers(&self) -> Option<Self> {
        let old: Vec<_> = self.old().into_iter().map(split_number).collect::<Option<_>>()?;
        let first = old.first()?.0.checked_sub(1)?;
        if !old.windows(2).all(|pair| pair[0].0.checked_add(1) == Some(pair[1].0)) {
            return None;
        }
        let old = Vec::from_iter(old.into_iter().map(|(_, text)| text));
        let bare = |line| split_number(line).map_or(line, |(_, text)| text);
        let new = Vec::from_iter(self.result().into_iter().map(bare));
        Some(Self { lines: Self::between(&old, &new).lines, stated_start: Some(first), ..self.clone() })
    }
}

pub(super) fn split_number(line: &str) -> Option<(usize, &str)> {
    let (number, text) = line.split_once('|')?;
    Some((number.trim_start().parse().ok()?, text))
}
