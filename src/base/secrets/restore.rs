//! Puts a file's secrets back into an edited copy of its masked text.
//!
//! A secret only ever returns to the file that holds it, so nothing is gained by writing its marker elsewhere.

use std::collections::HashMap;

use super::marker::{REDACTED, markers};
use super::{Origin, Scope, Secrets, line_at};

/// How many bytes of the text before a marker identify its position.
const POSITION_BYTES: usize = 32;

/// Where a marker stands: the text before it on its line, and whether it is a key's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Position<'a> {
    after: &'a str,
    is_key: bool,
}

/// A marker in the original's masked text.
struct Slot<'a> {
    marker: &'a str,
    /// What the file has there: the secret, or the marker itself if the file really contains that text.
    real: &'a str,
}

/// Gives each marker in a text with its offset and its position.
fn positioned(text: &str) -> impl Iterator<Item = (usize, &str, Position<'_>)> {
    let mut previous_end = 0;
    markers(text).map(move |range| {
        let line = text[previous_end..range.start].rsplit('\n').next().unwrap_or_default();
        let line = line.trim_start_matches('\u{feff}').trim();
        let after = &line[line.ceil_char_boundary(line.len().saturating_sub(POSITION_BYTES))..];
        previous_end = range.end;
        let (start, marker) = (range.start, &text[range]);
        (start, marker, Position { after, is_key: marker == REDACTED })
    })
}

impl Secrets {
    /// Replaces each marker in `edited` with the secret of `original` that it stands for. The error names a marker that
    /// stands for none.
    ///
    /// A file's own secret is found by its tag, and may move within the file. A key or a variable's value must keep its
    /// position, and so must a secret whose marker comes from an earlier run.
    pub(crate) fn restore(&self, edited: &str, original: &str) -> Result<String, String> {
        let found = self.find(Scope::All, original);
        let masked = self.mask(original, &found);
        // This maps an offset in the masked text to the secret that is hidden there.
        let (mut hidden, mut offset, mut copied) = (HashMap::new(), 0, 0);
        for found in &found {
            offset += found.range.start - copied;
            hidden.insert(offset, found);
            offset += self.marker_for(original, found).len();
            copied = found.range.end;
        }
        let has_key = found.iter().any(|found| found.origin == Origin::Key);
        let (mut movable, mut slots) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (start, marker, position) in positioned(&masked) {
            let secret = hidden.get(&start);
            let real = secret.map_or(marker, |found| &original[found.range.clone()]);
            if secret.map_or(!(position.is_key && has_key), |found| found.origin == Origin::Text) {
                movable.insert(marker, real);
            }
            slots.entry(position).or_default().push(Slot { marker, real });
        }

        let mut counts = HashMap::<_, usize>::new();
        positioned(edited).for_each(|(.., position)| *counts.entry(position).or_default() += 1);
        // Markers with the same position are matched in order, which is in doubt if one was added or removed.
        slots.retain(|position, slots| {
            counts.get(position) == Some(&slots.len()) || slots.iter().all(|slot| slot.real == slots[0].real)
        });
        let mut slots =
            HashMap::<_, _>::from_iter(slots.into_iter().map(|(at, slots)| (at, slots.into_iter())));
        let (mut restored, mut copied) = (String::with_capacity(edited.len()), 0);
        for (start, marker, position) in positioned(edited) {
            let slot = slots.get_mut(&position).and_then(Iterator::next);
            let in_place = slot.filter(|slot| slot.marker == marker || !self.runtime.tagger.made(marker));
            let real = movable.get(marker).copied().or(in_place.map(|slot| slot.real)).ok_or_else(|| {
                format!(
                    "line {} would hold `{marker}`, which stands for a hidden secret that this file does not have \
                     there. Keep such a line as read_file shows it now. To copy a secret, use a command such as cp \
                     or grep on the file that holds it",
                    line_at(edited, start)
                )
            })?;
            restored.extend([&edited[copied..start], real]);
            copied = start + marker.len();
        }
        Ok(restored + &edited[copied..])
    }
}
