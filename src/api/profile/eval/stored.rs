//! Keeps an eval's finished runs, so that it can go on where it stopped.
//!
//! Each run has a key of its own, so an eval with one more model, case or repeat still finds the earlier runs.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::api::profile::Profile;
use crate::api::table::Table;
use crate::base::error::{Error, Result};
use crate::base::id::random_name;
use crate::learning::changes::{Content, Files};
use crate::learning::trials::content_hash;
use crate::learning::trials::eval::EvalRun;

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Serialize, Deserialize)]
pub(super) struct StoredRun {
    pub(super) run: EvalRun,
    pub(super) lessons: Lessons,
}

/// What an arm has learned up to the end of one run. It is the default before the first, and if the arm does not learn.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Lessons {
    /// A random name, which is part of the next run's key. So a stored run only ever follows the run that it learned
    /// from.
    id: String,
    /// The mode and the Base64 content of each path.
    files: BTreeMap<String, (u32, String)>,
}

impl Lessons {
    pub(super) fn of(files: Files) -> Self {
        let encode = |(path, content): (String, Content)| {
            (path, (content.mode, BASE64_STANDARD.encode(content.bytes)))
        };
        Self { id: random_name(), files: files.into_iter().map(encode).collect() }
    }

    pub(super) fn files(&self) -> Files {
        let decode = |(path, (mode, text)): (&String, &(u32, String))| {
            Some((path.clone(), Content { bytes: BASE64_STANDARD.decode(text).ok()?.into(), mode: *mode }))
        };
        self.files.iter().filter_map(decode).collect()
    }

    /// Returns the memory files and the skills' pages, for a person to read.
    pub(super) fn texts(&self) -> BTreeMap<String, String> {
        let pages = self
            .files()
            .into_iter()
            .filter(|(path, content)| path.ends_with(".md") && !content.bytes.is_empty());
        pages.map(|(path, content)| (path, String::from_utf8_lossy(&content.bytes).into_owned())).collect()
    }

    /// Returns the key of the run that follows these lessons.
    pub(super) fn key(&self, arm_conditions: &str, case_ids: &[&String], repeat: u32) -> String {
        content_hash(&(arm_conditions, case_ids, repeat, &self.id))
    }
}

pub(super) struct StoredRuns(Table<StoredRun>);

impl StoredRuns {
    pub(super) fn of(profile: &Profile) -> Self {
        let table = Table::new(profile.core.clone(), format!("eval {}", profile.name()));
        Self(table.expiring_after(KEPT_FOR).erased_with(profile))
    }

    pub(super) async fn get(&self, key: &str) -> Result<Option<StoredRun>> {
        self.0.get(key).await
    }

    pub(super) async fn add(&self, key: &str, run: &StoredRun) -> Result<()> {
        match self.0.swap(key, None, Some(run)).await? {
            true => Ok(()),
            false => Err(Error::Conflict(
                "another eval is making the same runs; let it end, and then run this one again".to_owned(),
            )),
        }
    }

    pub(super) async fn remove(&self, key: &str, run: &StoredRun) -> Result<()> {
        self.0.swap(key, Some(run), None).await.map(drop)
    }
}
