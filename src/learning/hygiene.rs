//! Finds characters that a model reads but a person does not see. They could hide an instruction in saved text.

/// Gives each character of `text` that is invisible or reorders text, with its byte offset.
fn hidden(text: &str) -> impl Iterator<Item = (usize, char)> {
    text.char_indices().filter(|&(at, character)| {
        let before = || text[..at].chars().next_back();
        let after = || text[at + character.len_utf8()..].chars().next();
        let is_joiner = |c: char| matches!(c, '\u{200C}' | '\u{200D}');
        let joins = |c: char| !c.is_ascii() && !is_joiner(c);
        match character {
            '\n' | '\t' | '\r' => false,
            // Persian, Indic scripts and emoji need joiners, so one is allowed between two non-ASCII characters.
            _ if is_joiner(character) => !(before().is_some_and(joins) && after().is_some_and(joins)),
            // A single variation selector picks the style of an emoji, but a run of them can encode a message.
            '\u{FE0E}' | '\u{FE0F}' => before().is_none_or(|c| {
                matches!(c, '\u{FE00}'..='\u{FE0F}') || is_joiner(c) || c.is_ascii_alphabetic() || c == ' '
            }),
            '\u{AD}' | '\u{34F}' | '\u{61C}' | '\u{115F}' | '\u{1160}' | '\u{17B4}' | '\u{17B5}'
            | '\u{180E}' => true,
            '\u{200B}'..='\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2060}'..='\u{206F}' | '\u{3164}' => true,
            '\u{FE00}'..='\u{FE0D}' | '\u{FEFF}' | '\u{FFA0}' | '\u{FFF9}'..='\u{FFFB}' => true,
            // Unicode defines these two as non-characters, and YAML refuses them.
            '\u{FFFE}' | '\u{FFFF}' => true,
            '\u{1D173}'..='\u{1D17A}' | '\u{E0000}'..='\u{E0FFF}' => true,
            _ => character.is_control(),
        }
    })
}

/// Fails if `text` has a hidden character. The error names the first one and its line.
pub(crate) fn check(text: &str) -> Result<(), String> {
    hidden(text).next().map_or(Ok(()), |(at, character)| {
        let line = text[..at].matches('\n').count() + 1;
        Err(format!(
            "line {line} holds U+{:04X}, an invisible or direction-changing character; remove it",
            u32::from(character)
        ))
    })
}

/// Returns `text` without its hidden characters.
pub(crate) fn strip(text: &str) -> String {
    let (mut clean, mut from) = (String::with_capacity(text.len()), 0);
    for (at, character) in hidden(text) {
        clean += &text[from..at];
        from = at + character.len_utf8();
    }
    clean + &text[from..]
}
