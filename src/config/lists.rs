//! Settings that hold several values.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of texts, or one text with commas between them")]
enum Written {
    List(Vec<String>),
    Text(String),
}

/// Reads a list, or text with commas, which is all that an environment variable can hold.
pub(super) fn list<'de, D: Deserializer<'de>, T: From<String>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let items = match Written::deserialize(deserializer)? {
        Written::List(items) => items,
        Written::Text(text) => text.split(',').map(str::to_owned).collect(),
    };
    Ok(items.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).map(T::from).collect())
}

/// `~` is the user's folder, and a relative path starts at sedulo's home, wherever the program was started.
pub(super) fn anchor(path: &mut PathBuf, home: &Path, user: Option<&Path>) {
    *path = match (path.strip_prefix("~"), user) {
        (Ok(rest), Some(user)) => user.join(rest),
        _ => home.join(&*path),
    };
}
