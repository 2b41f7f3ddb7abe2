//! Edits to a text, as models write them: one replacement, or a patch over several files. No I/O.

/// Replaces `old`, which must occur exactly once unless `all` is set. Returns the text and the count.
pub(crate) fn replace(text: &str, old: &str, new: &str, all: bool) -> Result<(String, usize), String> {
    if old.is_empty() {
        return Err("`old_string` is empty; give the exact text to replace".into());
    } else if old == new {
        return Err("`old_string` and `new_string` are the same, so nothing would change".into());
    }
    // Models write plain line feeds, whatever the file uses.
    let with_returns = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let convert = text.contains("\r\n") && (!old.contains('\n') || text.contains(&with_returns(old)));
    let (old, new) = if convert { (with_returns(old), with_returns(new)) } else { (old.into(), new.into()) };
    match text.matches(&old).count() {
        0 => Err("`old_string` was not found; read the file again and copy the text exactly".into()),
        count @ 2.. if !all => {
            Err(format!("`old_string` occurs {count} times; add the lines around it, or set `replace_all`"))
        }
        count if count.saturating_mul(new.len()) > MAX_GROWTH => {
            Err(format!("{count} replacements would add over {} MiB; replace less", MAX_GROWTH >> 20))
        }
        count => Ok((text.replace(&old, &new), count)),
    }
}

const MAX_GROWTH: usize = 64 << 20;

/// What a patch does to one file.
#[derive(Debug, PartialEq)]
pub(crate) struct FilePatch<'a> {
    pub(crate) path: &'a str,
    pub(crate) action: Action<'a>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Action<'a> {
    Add(String),
    Delete,
    Update { hunks: Vec<Hunk<'a>>, move_to: Option<&'a str> },
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Hunk<'a> {
    /// A line that stands somewhere above the change.
    anchor: &'a str,
    lines: Vec<Line<'a>>,
}

#[derive(Debug, PartialEq)]
enum Line<'a> {
    Kept(&'a str),
    Removed(&'a str),
    Added(&'a str),
}

/// Reads the `*** Begin Patch` format.
pub(crate) fn parse_patch(patch: &str) -> Result<Vec<FilePatch<'_>>, String> {
    let mut files: Vec<FilePatch<'_>> = Vec::new();
    for (index, line) in patch.trim().lines().enumerate() {
        let unexpected = || {
            format!(
                "line {} of the patch is not understood. Start each file with `*** Update File: PATH`, `*** Add \
                 File: PATH` or `*** Delete File: PATH`, and each line of a change with a space, `-` or `+`",
                index + 1
            )
        };
        let current = files.last_mut().map(|file| &mut file.action);
        if let Some(header) = line.strip_prefix("***") {
            let (verb, path) = header.split_once(':').unwrap_or((header, ""));
            let action = match (verb.trim(), current) {
                ("Begin Patch" | "End Patch" | "End of File", _) => continue,
                ("Move to", Some(Action::Update { move_to, .. })) => {
                    *move_to = Some(path.trim());
                    continue;
                }
                ("Add File", _) => Action::Add(String::new()),
                ("Delete File", _) => Action::Delete,
                ("Update File", _) => Action::Update { hunks: Vec::new(), move_to: None },
                _ => return Err(unexpected()),
            };
            files.push(FilePatch { path: path.trim(), action });
            continue;
        }
        match (current, line.split_at_checked(1).unwrap_or(("", line))) {
            (Some(Action::Add(content)), ("+", text) | ("", text @ "")) => content.extend([text, "\n"]),
            (Some(Action::Update { hunks, .. }), ("@", _)) => {
                hunks.push(Hunk { anchor: line.trim_matches('@').trim(), lines: Vec::new() });
            }
            (Some(Action::Update { hunks, .. }), (mark, text)) => {
                let line = match (mark, text) {
                    (" ", _) | ("", "") => Line::Kept(text),
                    ("-", _) => Line::Removed(text),
                    ("+", _) => Line::Added(text),
                    _ => return Err(unexpected()),
                };
                match hunks.last_mut() {
                    Some(hunk) => hunk.lines.push(line),
                    None => hunks.push(Hunk { anchor: "", lines: vec![line] }),
                }
            }
            (_, ("", "")) => {}
            _ => return Err(unexpected()),
        }
    }
    if files.is_empty() { Err("the patch names no file".into()) } else { Ok(files) }
}

/// Applies the hunks in order. Lines that they do not change keep their bytes.
pub(crate) fn apply_hunks(text: &str, hunks: &[Hunk<'_>]) -> Result<String, String> {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let (mut result, mut done, mut from) = (String::with_capacity(text.len()), 0, 0);
    for (index, hunk) in hunks.iter().enumerate() {
        let anchor =
            lines[from..].iter().position(|line| !hunk.anchor.is_empty() && line.contains(hunk.anchor));
        from += anchor.unwrap_or(0);
        if hunk.lines.is_empty() {
            continue;
        }
        let start = hunk
            .position(&lines[from..], anchor.is_some())
            .map_err(|cause| format!("change {} {cause}", index + 1))?;
        result.extend(lines[done..from + start].iter().copied());
        done = from + start;
        for line in &hunk.lines {
            match line {
                Line::Kept(_) => result.push_str(lines[done]),
                Line::Removed(_) => {}
                Line::Added(added) => {
                    let open_line = !result.is_empty() && !result.ends_with('\n');
                    result.extend([if open_line { line_end } else { "" }, added, line_end]);
                    continue;
                }
            }
            done += 1;
        }
        from = done;
    }
    result.extend(lines[done..].iter().copied());
    Ok(result)
}

impl Hunk<'_> {
    /// Where the hunk's old lines stand. Without an anchor they must stand in one place only.
    fn position(&self, lines: &[&str], anchored: bool) -> Result<usize, &'static str> {
        let old = self.lines.iter().filter_map(|line| match line {
            Line::Kept(text) | Line::Removed(text) => Some(text.trim_end()),
            Line::Added(_) => None,
        });
        let old: Vec<_> = old.collect();
        if old.is_empty() {
            return Ok(if anchored { 1 } else { lines.len() });
        }
        let same = |window: &[&str]| window.iter().map(|line| line.trim_end()).eq(old.iter().copied());
        let mut places = lines.windows(old.len()).enumerate().filter(|(_, window)| same(window));
        match places.next() {
            None => Err("does not match the file; read it again and copy its lines exactly"),
            Some(_) if !anchored && places.next().is_some() => {
                Err("fits in several places; add more lines around it")
            }
            Some((start, _)) => Ok(start),
        }
    }
}
