//! Writes the commented settings file, and adds a choice of model to one that has none.

use std::io::Write;
use std::path::{Path, PathBuf};

use sedulo::Profile;
use toml_edit::{DocumentMut, Item, Table};

const TEMPLATE: &str = include_str!("config.toml");
const NAMES: [&str; 3] = ["config.toml", "config.yaml", "config.yml"];

pub fn find(home: &Path) -> Option<PathBuf> {
    NAMES.map(|name| home.join(name)).into_iter().find(|path| path.symlink_metadata().is_ok())
}

/// Makes sure that the home has a settings file with these `model.*` keys for the profile, and says what was done. It
/// never changes a value that the user has set.
pub fn write(home: &Path, profile: &str, keys: &[(&str, String)]) -> Result<String, String> {
    let existing = find(home);
    let path = existing.clone().unwrap_or_else(|| home.join(NAMES[0]));
    let section =
        if profile == Profile::DEFAULT { vec!["model"] } else { vec!["profiles", profile, "model"] };
    let by_hand = |why: &str| {
        let lines = keys.iter().map(|(key, value)| format!("\n  `{}.{key}` to {value}", section.join(".")));
        format!(
            "{} was not changed, because {why}; set these in it yourself:{}",
            path.display(),
            String::from_iter(lines)
        )
    };
    let old = match &existing {
        Some(_) if keys.is_empty() => return Ok(format!("{} exists, and was left as it is", path.display())),
        Some(_) if !path.ends_with(NAMES[0]) => return Err(by_hand("init edits only TOML")),
        Some(_) => std::fs::read_to_string(&path).map_err(|_| by_hand("it is not in UTF-8"))?,
        None => TEMPLATE.to_owned(),
    };
    let new =
        with_keys(&old, &section, keys).ok_or_else(|| by_hand("it already has settings for a model"))?;
    replace(&path, &new)
        .map_err(|cause| format!("cannot write {}: {cause}; check its permissions", path.display()))?;
    Ok(format!("{} {}", if existing.is_some() { "the model is in" } else { "wrote" }, path.display()))
}

/// Returns `None` if the section has any other setting, which may belong to another server.
fn with_keys(text: &str, section: &[&str], keys: &[(&str, String)]) -> Option<String> {
    let mut document = text.parse::<DocumentMut>().ok()?;
    let mut item = document.as_item_mut();
    for name in section {
        let mut empty = Table::new();
        empty.set_implicit(true);
        item = item.as_table_like_mut()?.entry(name).or_insert(Item::Table(empty));
    }
    let table = item.as_table_like_mut()?;
    let is_wanted = |(key, old): (&str, &Item)| {
        keys.iter().any(|(wanted, new)| *wanted == key && old.as_str() == Some(new))
    };
    if !table.iter().all(is_wanted) {
        return None;
    }
    for (key, value) in keys {
        table.entry(key).or_insert(toml_edit::value(value));
    }
    Some(document.to_string())
}

/// Replaces the file whole or not at all. A link to it, as dotfile managers make, stays a link.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut draft = tempfile::NamedTempFile::new_in(real.parent().unwrap_or(&real))?;
    draft.write_all(text.as_bytes())?;
    if let Ok(old) = real.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft.persist(real).map(drop).map_err(Into::into)
}
