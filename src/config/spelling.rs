//! Tells a mistyped or misplaced setting from an unrelated key.
//!
//! sedulo refuses to start on the first kind, because the user believes that the setting applies. It only warns about
//! the second, which may belong to another program or to a later version.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::base::text;

/// The tables whose entries the user names.
const OPEN_TABLES: [&str; 4] = ["profiles", "mcp_servers", "headers", "extra_body"];
/// The two of those that only a settings file can hold.
pub(super) const FILE_TABLES: [&str; 2] = ["profiles", "mcp_servers"];

/// The letters and digits of a name, in lower case.
fn folded(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether two folded names differ by at most this many edits.
fn within(edits: usize, one: &str, other: &str) -> bool {
    // The two quick tests spare most pairs the full comparison.
    one.chars().count().abs_diff(other.len()) <= edits
        && one.chars().filter(|c| !other.contains(*c)).nth(edits).is_none()
        && strsim::osa_distance(one, other) <= edits
}

/// Whether `written` is `known` apart from letter case, punctuation, a slip of the keys, or its ending.
fn resembles(written: &str, known: &str) -> bool {
    let (written, known) = (folded(written), folded(known));
    let stem = written.bytes().zip(known.bytes()).take_while(|(one, other)| one == other).count();
    let differs_in_ending = stem >= 6 && written.len().max(known.len()) - stem <= 3;
    differs_in_ending || within(if known.len() < 7 { 1 } else { 2 }, &written, &known)
}

/// The candidate of which `written` is a near miss.
pub(super) fn near_miss<'a>(written: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    text::nearest(written, candidates.into_iter().filter(|known| resembles(written, known)))
}

fn last_name(key: &str) -> &str {
    key.rsplit('.').next().unwrap_or(key)
}

/// The dotted key of every setting.
pub(super) struct Keys {
    /// Each key, with its folded form.
    folded: BTreeMap<String, String>,
    /// The least nested key that has each folded ending, such as `sandbox.network` for `network`.
    by_ending: OnceCell<HashMap<String, String>>,
}

impl Keys {
    pub(super) fn all() -> Self {
        let defaults = serde_json::to_value(super::Settings::default()).unwrap_or_default();
        let (mut keys, mut pending) = (Vec::new(), vec![(String::new(), defaults)]);
        while let Some((key, value)) = pending.pop() {
            match value {
                serde_json::Value::Object(section) if !section.is_empty() => {
                    pending.extend(section.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)));
                }
                _ => keys.push(key.trim_start_matches('.').to_owned()),
            }
        }
        let folded = keys.into_iter().map(|key| (key.clone(), folded(&key))).collect();
        Self { folded, by_ending: OnceCell::new() }
    }

    fn iter(&self) -> impl Iterator<Item = &str> {
        self.folded.keys().map(String::as_str)
    }

    pub(super) fn contains(&self, key: &str) -> bool {
        self.folded.contains_key(key)
    }

    /// One of the keys beneath `section`, if that is a section.
    pub(super) fn example_in(&self, section: &str) -> Option<&str> {
        let prefix = format!("{section}.");
        self.folded
            .range(prefix.clone()..)
            .next()
            .map(|(key, _)| key.as_str())
            .filter(|key| key.starts_with(&prefix))
    }

    /// The setting whose spelling is closest to `key`, within the same section if that exists.
    pub(super) fn nearest(&self, key: &str) -> &str {
        let section = key.rsplit_once('.').map_or(key, |(section, _)| section);
        let beside =
            self.iter().filter(|known| known.rsplit_once('.').is_some_and(|(own, _)| own == section));
        let elsewhere = || text::nearest(key, self.iter().filter(|known| known.matches('.').count() == 1));
        text::nearest(key, beside).or_else(elsewhere).unwrap_or_default()
    }

    /// The setting that an unknown key was probably meant to be, or `None` if the key is unrelated to all of them.
    pub(super) fn meant_by(&self, key: &str) -> Option<String> {
        let mut ends = key.match_indices('.').map(|(at, _)| at);
        if let Some(end) = ends.clone().find(|end| self.contains(&key[..*end])) {
            return Some(key[..end].to_owned());
        }
        // The section is the longest start of the key that exists. It includes its last dot.
        let section_end = ends.rfind(|end| self.example_in(&key[..*end]).is_some());
        let (section, rest) = key.split_at(section_end.map_or(0, |end| end + 1));
        let (name, beneath) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
        let siblings = self.iter().chain(FILE_TABLES).filter_map(|known| known.strip_prefix(section));
        let siblings = BTreeSet::from_iter(siblings.filter_map(|rest| rest.split('.').next()));
        if let Some(sibling) = near_miss(name, siblings) {
            return Some(format!("{section}{sibling}{beneath}"));
        } else if !beneath.is_empty() && OPEN_TABLES.contains(&name) {
            let owner = if FILE_TABLES.contains(&name) { "" } else { "model." };
            return Some(format!("{owner}{rest}"));
        }
        let meant = self.run_together(key).or_else(|| self.misplaced(section, rest));
        meant.or_else(|| self.under_another_table(key)).map(str::to_owned)
    }

    /// The setting that `name` spells with other separators, as `sandbox_network` does.
    pub(super) fn run_together(&self, name: &str) -> Option<&str> {
        let letters = folded(name);
        let close = self.folded.iter().filter(|(_, known)| within(1, &letters, known));
        text::nearest(&name.to_lowercase(), close.map(|(key, _)| key.as_str()))
    }

    /// The setting to suggest if `rest`, which `section` lacks, is the end of another section's key.
    fn misplaced(&self, section: &str, rest: &str) -> Option<&str> {
        let by_ending = self.by_ending.get_or_init(|| {
            // A later key replaces an earlier one, so the least nested and first in the alphabet comes last.
            let mut keys = Vec::from_iter(self.folded.keys().rev().map(String::as_str));
            keys.sort_by_key(|key| std::cmp::Reverse(key.matches('.').count()));
            let endings = keys.into_iter().flat_map(|key| {
                let endings = key.match_indices('.').map(|(at, _)| &key[at + 1..]).chain([key]);
                endings.map(|ending| (folded(ending), key.to_owned()))
            });
            endings.collect()
        });
        let elsewhere = by_ending.get(&folded(rest))?;
        // For `model.url`, `model.base_url` is a better guess than `storage.url`.
        let in_section = |known: &&str| {
            !section.is_empty() && known.starts_with(section) && last_name(known).contains(rest)
        };
        Some(self.iter().find(in_section).unwrap_or(elsewhere))
    }

    /// The setting that `key` ends in, whatever tables come before it. For the settings that confine the agent, the
    /// last name alone is enough.
    pub(super) fn under_another_table(&self, key: &str) -> Option<&str> {
        let mut ends = key.match_indices('.').map(|(at, _)| &key[at + 1..]);
        let confines = |known: &&str| {
            *known == "approvals.ask" || (known.starts_with("sandbox.") && *known != "sandbox.enabled")
        };
        (ends.find_map(|end| self.folded.get_key_value(end)).map(|(known, _)| known.as_str()))
            .or_else(|| self.iter().filter(confines).find(|known| last_name(known) == last_name(key)))
    }
}

/// Whether Hermes Agent has this key. Those listed here look like misplaced settings of sedulo's, and must not stop a
/// `config.yaml` that was copied from there.
pub(super) fn is_hermes_key(key: &str) -> bool {
    match key.split_once('.') {
        None => ["max_live_sessions", "max_turns"].contains(&key),
        Some(("agent", name)) => name == "max_turns",
        Some(("model", name)) => name == "max_tokens",
        Some(("memory", name)) => name == "provider",
        Some(("delegation", name)) => ["provider", "base_url", "max_iterations"].contains(&name),
        Some(("auxiliary", name)) => ["timeout", "max_tokens"].contains(&last_name(name)),
        Some(_) => false,
    }
}
