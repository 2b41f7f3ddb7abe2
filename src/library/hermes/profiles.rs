//! Finds the named profiles in a home of Hermes Agent. Each is a home of its own.

use std::path::{Path, PathBuf};

use crate::base::text;
use crate::storage::folder::read_file;

pub(super) const PROFILES: &str = "profiles";
/// The file that names the profile which Hermes Agent starts with.
pub(super) const ACTIVE_PROFILE: &str = "active_profile";
const MAX_PROFILES: usize = 1000;
const MAX_NAME_BYTES: u64 = 1024;

pub(crate) struct HermesProfile {
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    pub(crate) is_active: bool,
}

/// Lists a home's named profiles in order.
pub(crate) fn hermes_profiles(home: &Path) -> Vec<HermesProfile> {
    let active = read_file(&home.join(ACTIVE_PROFILE), MAX_NAME_BYTES).unwrap_or_default();
    let active = text::decode(&active).unwrap_or_default();
    let entries = home.join(PROFILES).read_dir().into_iter().flatten().flatten().take(MAX_PROFILES);
    let mut profiles = Vec::from_iter(entries.map(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        HermesProfile { is_active: name == active.trim(), name, folder: entry.path() }
    }));
    profiles.retain(|profile| !profile.name.starts_with('.') && profile.folder.is_dir());
    profiles.sort_by(|one, other| one.name.cmp(&other.name));
    profiles
}
