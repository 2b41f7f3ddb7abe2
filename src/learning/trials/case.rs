//! A case for a trial: a goal, its checks and its starting files.

use sha2::{Digest, Sha256};

use crate::base::id::SessionId;
use crate::goal::Goal;
use crate::learning::changes::{Files, hashes};

#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub(crate) goal: Goal,
    /// Where the files lay, which the goal and its checks may mention. Empty if nowhere.
    pub(crate) root: String,
    pub(crate) files: Files,
    /// Where it was recorded. `None` if a person wrote it.
    pub(crate) session: Option<SessionId>,
}

impl Case {
    /// The same for the same task, however often it was recorded.
    pub(crate) fn id(&self) -> String {
        content_hash(&(&self.goal, hashes(&self.files)))
    }

    /// Its goal, for a copy of its files at `root`, with only the checks to decide.
    pub(crate) fn goal_at(&self, root: &str) -> Goal {
        let mut goal = Goal { checks_only: true, judge_model: None, ..self.goal.clone() };
        let moved = |text: &mut String| *text = crate::learning::skills::replace_path(text, &self.root, root);
        if !self.root.is_empty() {
            goal.texts_mut().for_each(moved);
            goal.checks.iter_mut().chain(&mut goal.protect).for_each(moved);
        }
        goal
    }
}

pub(crate) fn content_hash(value: &impl serde::Serialize) -> String {
    hex::encode(&Sha256::digest(serde_json::to_vec(value).unwrap_or_default())[..16])
}

/// Whether a file usually holds credentials, by its path or by what is in it.
pub(crate) fn is_secret(path: &str, bytes: &[u8]) -> bool {
    const FOLDERS: [&str; 6] = [".aws", ".azure", ".docker", ".gnupg", ".kube", ".ssh"];
    const NAMES: [&str; 8] =
        [".envrc", ".git-credentials", ".htpasswd", ".netrc", ".npmrc", ".pgpass", ".pypirc", ".dev.vars"];
    const EXTENSIONS: [&str; 9] = ["env", "jks", "key", "keystore", "p12", "pem", "pfx", "tfstate", "tfvars"];
    let path = path.to_lowercase();
    let name = path.rsplit('/').next().unwrap_or_default();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    path.split('/').any(|part| FOLDERS.contains(&part))
        || NAMES.contains(&name)
        || EXTENSIONS.contains(&extension)
        || (name.starts_with(".env.") && !["example", "sample", "template"].contains(&extension))
        || (["credentials", "secrets"].contains(&stem.trim_start_matches('.'))
            && ["", "ini", "json", "toml", "txt", "yaml", "yml"].contains(&extension))
        || memchr::memmem::find(bytes, b"PRIVATE KEY-----").is_some()
}
