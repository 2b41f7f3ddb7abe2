//! Finds the `@path` imports in a file of instructions.

/// Returns the paths in the order in which they are written. An `@` in a code block or a code span, or within a word
/// as in an e-mail address, imports nothing.
pub(super) fn imports_in(text: &str) -> Vec<String> {
    let (mut fence, mut paths) = (None, Vec::new());
    for line in text.lines() {
        let mark = ["```", "~~~"].into_iter().find(|mark| line.trim_start().starts_with(mark));
        match (fence, mark) {
            (None, Some(_)) => fence = mark,
            (Some(_), _) if fence == mark => fence = None,
            (None, None) if line.contains('@') => paths.extend(line.split('`').step_by(2).flat_map(in_prose)),
            _ => {}
        }
    }
    paths
}

fn in_prose(prose: &str) -> Vec<String> {
    // A backslash keeps a space in a path. The text has no NUL of its own, so that stands for such a space meanwhile.
    let prose = prose.replace("\\ ", "\0");
    let path = |word: &str| {
        let path =
            word.trim_start_matches(['(', '*', '"', '“', '„', '‘']).strip_prefix('@')?.split('#').next()?;
        let path = path.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*', '"', '”', '“', '’', '…']);
        (!path.is_empty()).then(|| path.replace('\0', " "))
    };
    prose.split_whitespace().filter_map(path).collect()
}
