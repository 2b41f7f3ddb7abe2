//! Keeps the catalog of a large library for a short time, so that sessions do not walk its folders at each use.
//!
//! sedulo's own changes end that time at once, in whichever process they are made. An edit by hand shows when it is over.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Catalog;
use crate::base::clock::{Clock, Elapsed};
use crate::base::error::Result;
use crate::library::Library;
use crate::storage::folder::SkillsVersion;

/// A library of up to this many skills is scanned at each use, which costs little and shows every edit at once.
const SMALL_LIBRARY: usize = 32;
/// How long a scan is used, from the moment at which it began.
const LIFETIME: Duration = Duration::from_millis(2500);
/// The use of a scan this old starts the next one, so that steady work never waits for a scan.
const RENEWAL_AGE: Duration = Duration::from_millis(1750);
const MAX_PROJECTS: usize = 8;

#[derive(Default)]
pub(in crate::library) struct RecentScans {
    /// Whether any catalog has been large, with or without a project's skills.
    is_large: AtomicBool,
    own: Mutex<Option<OwnScan>>,
    /// The latest few catalogs that have a project's skills. The lock is held during a scan, so that callers share it.
    projects: Mutex<Vec<ProjectScan>>,
}

struct OwnScan {
    began: Moment,
    version: SkillsVersion,
    catalog: Arc<Catalog>,
    is_being_renewed: bool,
}

struct ProjectScan {
    began: Moment,
    workspace: PathBuf,
    /// The catalog to which the project's skills were added.
    own: Arc<Catalog>,
    catalog: Arc<Catalog>,
}

/// Files are edited in real time, so a scan ages even while a host's clock stands still.
#[derive(Clone, Copy)]
struct Moment(Instant, Elapsed);

impl Moment {
    fn now(clock: &Clock) -> Self {
        Self(Instant::now(), clock.elapsed())
    }

    fn age(self, clock: &Clock) -> Duration {
        self.0.elapsed().max(self.1.until(clock.elapsed()))
    }
}

impl Library {
    /// Reads the catalog of the skills outside any workspace, as they stand now.
    pub(crate) fn catalog(&self) -> Result<Arc<Catalog>> {
        let (scans, began) = (&self.recent_scans, Moment::now(&self.clock));
        let version = self.is_large().then(|| self.folder.skills_version()).flatten();
        let catalog = Arc::new(self.folder.read(|| self.scan())??);
        scans.is_large.fetch_or(catalog.len() > SMALL_LIBRARY, Relaxed);
        let mut own = scans.own.lock();
        if own.as_ref().is_none_or(|other| other.began.0 < began.0) {
            *own = version.map(|version| OwnScan {
                began,
                version,
                catalog: catalog.clone(),
                is_being_renewed: false,
            });
        }
        Ok(catalog)
    }

    /// Whether scans are kept. This does not block.
    pub(crate) fn is_large(&self) -> bool {
        self.recent_scans.is_large.load(Relaxed)
    }

    /// Returns the latest [catalog](Self::catalog) if it still holds, and whether the caller should have the next one read.
    pub(crate) fn recent_catalog(&self) -> Option<(Arc<Catalog>, bool)> {
        let version = self.folder.skills_version()?;
        let mut own = self.recent_scans.own.lock();
        let scan = own.as_mut().filter(|scan| scan.version == version)?;
        let age = Some(scan.began.age(&self.clock)).filter(|age| *age < LIFETIME)?;
        Some((
            scan.catalog.clone(),
            age > RENEWAL_AGE && !std::mem::replace(&mut scan.is_being_renewed, true),
        ))
    }

    /// Works like [`Self::with_workspace`], but in a large library it may give what it gave a moment ago.
    pub(crate) fn with_recent_workspace(
        &self,
        own: Arc<Catalog>,
        workspace: Option<&Path>,
    ) -> Result<Arc<Catalog>> {
        let Some(workspace) = workspace else { return Ok(own) };
        let (scans, began) = (&self.recent_scans, Moment::now(&self.clock));
        let mut projects = self.is_large().then(|| scans.projects.lock());
        if let Some(projects) = &mut projects {
            projects.retain(|scan| scan.began.age(&self.clock) < LIFETIME);
            let is_same = |scan: &&ProjectScan| scan.workspace == workspace && Arc::ptr_eq(&scan.own, &own);
            if let Some(scan) = projects.iter().find(is_same) {
                return Ok(scan.catalog.clone());
            }
        }
        let catalog = self.with_workspace(own.clone(), Some(workspace))?;
        let is_large = catalog.len() > SMALL_LIBRARY;
        scans.is_large.fetch_or(is_large, Relaxed);
        if let Some(projects) = projects.as_mut().filter(|_| is_large && !Arc::ptr_eq(&catalog, &own)) {
            projects.retain(|scan| scan.workspace != workspace);
            projects.truncate(MAX_PROJECTS - 1);
            projects.insert(
                0,
                ProjectScan { began, workspace: workspace.to_owned(), own, catalog: catalog.clone() },
            );
        }
        Ok(catalog)
    }
}
