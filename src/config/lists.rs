//! Reads the settings that hold a list, and makes the paths in settings absolute.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of strings, or one string with commas between the items")]
enum Written {
    List(Vec<String>),
    Text(String),
}

/// Reads a list, or a string with commas between the items, since an environment variable can hold only a string.
pub(super) fn list<'de, D: Deserializer<'de>, T: From<String>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let items = match Written::deserialize(deserializer)? {
        Written::List(items) => items,
        Written::Text(text) => text.split(',').map(str::to_owned).collect(),
    };
    Ok(items.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).map(T::from).collect())
}

/// Makes a path absolute. `~` stands for the user's folder, and a relative path starts at sedulo's home, so that its
/// meaning does not depend on where the program was started.
pub(super) fn anchor(path: &mut PathBuf, home: &Path, user: Option<&Path>) {
    *path = match (path.strip_prefix("~"), user) {
        (Ok(rest), Some(user)) => user.join(rest),
        _ => home.join(&*path),
    };
}

/// Resolves the links in as much of a path as exists.
pub(super) fn real(path: &Path) -> PathBuf {
    let resolve = |part: &Path| {
        Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?).components().collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}
