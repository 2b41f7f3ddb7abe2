//! Finds and reads the settings file, and finds the line of a key for error messages.

use std::io::Read;
use std::path::{Path, PathBuf};

use config::{Map, Value};

use super::syntax::{Syntax, is_key_character, with_plain_spaces};
use crate::base::error::{Error, Result};
use crate::base::misnamed::misnamed;
use crate::base::text;

const MAX_BYTES: u64 = 4 << 20;
pub(super) const NAMES: [(&str, Syntax); 3] =
    [("config.toml", Syntax::Toml), ("config.yaml", Syntax::Yaml), ("config.yml", Syntax::Yaml)];

pub(super) struct SettingsFile {
    path: PathBuf,
    syntax: Syntax,
    text: String,
    pub(super) values: Map<String, Value>,
}

impl SettingsFile {
    pub(super) fn find(home: &Path) -> Result<Option<Self>> {
        let mut present = NAMES.into_iter().filter(|(name, _)| home.join(name).symlink_metadata().is_ok());
        let Some((name, syntax)) = present.next() else {
            // Going on without the file would drop its approvals and its limits.
            return misnamed(home, &NAMES.map(|(name, _)| name))
                .map_or(Ok(None), |it| Err(Error::Settings(it)));
        };
        if let Some((other, _)) = present.next() {
            return Err(Error::Settings(format!(
                "{} holds both {name} and {other}; keep only one",
                home.display()
            )));
        }
        let path = home.join(name);
        let broken = |cause: String| Error::Settings(format!("{}: {cause}", path.display()));
        let text = read(&path).map_err(broken)?;
        let values = syntax.parse(&text).map_err(broken)?;
        Ok(Some(Self { path, syntax, text: with_plain_spaces(&text), values }))
    }

    pub(super) fn is_yaml(&self) -> bool {
        matches!(self.syntax, Syntax::Yaml)
    }

    pub(super) fn mentions(&self, word: &str) -> bool {
        self.text.contains(word)
    }

    /// The file's path, followed by the number of the line that sets the dotted `key` if that line can be found.
    pub(super) fn place_of(&self, key: &str) -> String {
        let lines: Vec<_> =
            self.text.lines().map(|line| line.split('#').next().unwrap_or_default()).collect();
        let names = |line: &str, segment: &str| {
            line.match_indices(segment).any(|(at, _)| {
                let starts_word = !line[..at].ends_with(is_key_character);
                let after = line[at + segment.len()..].trim_start_matches(['"', '\'', ' ', '\t']);
                starts_word && after.starts_with(['=', ':', '.', ']'])
            })
        };
        // A profile may have a section of the same name as a top-level one. Only the top-level one starts its line.
        let opens =
            |line: &str, segment: &str| line.trim_start_matches(['[', '"', '\'']).starts_with(segment);
        let mut segments = key.split('.').map(|segment| segment.split('[').next().unwrap_or(segment));
        let first = segments.next().unwrap_or_default();
        let start = (lines.iter().position(|line| opens(line, first) && names(line, first)))
            .or_else(|| lines.iter().position(|line| names(line, first)));
        let line = start.and_then(|start| {
            segments.try_fold(start, |from, segment| {
                lines[from..].iter().position(|line| names(line, segment)).map(|offset| from + offset)
            })
        });
        match line {
            Some(index) => format!("{}: line {}", self.path.display(), index + 1),
            None => self.path.display().to_string(),
        }
    }
}

fn read(path: &Path) -> Result<String, String> {
    if !path.is_file() {
        return Err("is not a readable file; replace or remove it".into());
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| format!("cannot be read: {cause}; check its permissions"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("is larger than {MAX_BYTES} bytes, which is the limit for a settings file"));
    }
    text::decode_plain(&bytes)
}
