//! A case is one task of a trial or an eval: a goal, its checks and its starting files.

use sha2::{Digest, Sha256};

use crate::base::id::SessionId;
use crate::base::text::replace_path;
use crate::goal::Goal;
use crate::learning::changes::{Files, hashes};

#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub(crate) goal: Goal,
    /// The folder that the files came from, which the goal and its checks may mention. It is empty if there was none.
    pub(crate) root: String,
    pub(crate) files: Files,
    /// The session in which the case was recorded. It is `None` if a person wrote the case.
    pub(crate) session: Option<SessionId>,
}

impl Case {
    /// Returns a hash of the goal and the files, so a task that was recorded twice has one id.
    pub(crate) fn id(&self) -> String {
        content_hash(&(&self.goal, hashes(&self.files)))
    }

    /// Returns the goal for a copy of the files at `root`. Only its checks decide whether it is met, not the judge.
    pub(crate) fn goal_at(&self, root: &str) -> Goal {
        let mut goal = Goal { checks_only: true, judge_model: None, ..self.goal.clone() };
        let moved = |text: &mut String| *text = replace_path(text, &self.root, root);
        if !self.root.is_empty() {
            goal.texts_mut().for_each(moved);
            let lists = [&mut goal.checks, &mut goal.hidden_checks, &mut goal.protect, &mut goal.allow];
            lists.into_iter().flatten().for_each(moved);
        }
        goal
    }
}

/// The cases of an eval in their order, and the terms on which they run.
#[derive(Debug, Default)]
pub(crate) struct Suite {
    pub(crate) cases: Vec<SuiteCase>,
    /// The names of the only tools and toolsets that the agent has.
    pub(crate) tools: Option<Vec<String>>,
    /// How many turns past its limit a run that learns may go on. It has failed by then, but can still learn why.
    pub(crate) extra_turns: u32,
    /// Whether a run that passes in its first turn goes without a review.
    pub(crate) review_only_failures: bool,
    /// What was left out.
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct SuiteCase {
    pub(crate) name: String,
    pub(crate) case: Case,
    pub(crate) max_turns: Option<u32>,
    /// Files with which the checks are known to have passed.
    pub(crate) solution: Option<Files>,
}

impl Suite {
    /// Whether the suite sets anything that a trial does not follow.
    pub(crate) fn has_terms(&self) -> bool {
        let limits_turns = self.cases.iter().any(|case| case.max_turns.is_some());
        limits_turns || self.tools.is_some() || self.extra_turns > 0 || self.review_only_failures
    }
}

pub(crate) fn content_hash(value: &impl serde::Serialize) -> String {
    hex::encode(&Sha256::digest(serde_json::to_vec(value).unwrap_or_default())[..16])
}

/// Whether a file probably holds credentials, judging by its path and its content.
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
