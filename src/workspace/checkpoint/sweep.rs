//! Keeps a profile's checkpoints within their limits of size and age, and removes those of a deleted session.

use std::cmp::Reverse;
use std::io;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use super::Stop;
use super::snapshot::Snapshot;
use crate::base::id::SessionId;
use crate::config::Settings;
use crate::storage::checkpoints::{KnownIndexes, Reference, Store};

const DAY: SignedDuration = SignedDuration::from_hours(24);

pub(super) struct Sweep<'a> {
    pub(super) settings: &'a Settings,
    pub(super) now: Timestamp,
    /// The session that is at work, and its store. Its first and latest checkpoints stay whatever their size.
    pub(super) working: Option<(&'a Store, &'a SessionId)>,
    pub(super) stop: &'a Stop,
}

impl Sweep<'_> {
    /// Sweeps all the stores of a profile, and returns how many bytes they then hold.
    pub(super) fn profile(&self, folder: &Path) -> u64 {
        let mut stores =
            Vec::from_iter(Store::all_in(folder).into_iter().map(|store| (store.oldest(), store)));
        stores.sort_by_key(|(oldest, _)| *oldest);
        let shrink = |store: &Store, max_bytes| {
            // A store that is in use is left to the next sweep.
            let wait = || Err(io::ErrorKind::WouldBlock.into());
            if let Err(cause) = self.shrink(store, max_bytes, None, wait) {
                tracing::debug!(%cause, "cannot sweep the checkpoints of a workspace");
            }
        };
        for (_, store) in stores.iter().filter(|(oldest, _)| oldest.is_none_or(|at| at < self.expiry())) {
            shrink(store, u64::MAX);
        }
        let max_bytes = self.settings.checkpoints.max_bytes.get();
        let mut total: u64 = stores.iter().map(|(_, store)| store.size()).sum();
        // Going well below the limit keeps the next sweep, which rewrites a store, far off.
        let goal = if total > max_bytes { max_bytes / 4 * 3 } else { total };
        for (_, store) in stores.iter().filter(|(_, store)| store.exists()) {
            if total > goal {
                let size = store.size();
                shrink(store, size.saturating_sub(total - goal));
                total = total.saturating_sub(size) + store.size();
            }
        }
        total
    }

    /// Removes a session's checkpoints, with every byte that no other session needs.
    pub(super) fn forget(&self, store: &Store, session: &SessionId) -> io::Result<()> {
        if store.exists() {
            self.shrink(store, u64::MAX, Some(session), || self.stop.check_wait())
        } else {
            Ok(())
        }
    }

    /// A checkpoint from before this time has expired.
    fn expiry(&self) -> Timestamp {
        let age = DAY.checked_mul(self.settings.checkpoints.keep_days.get().try_into().unwrap_or(i32::MAX));
        age.and_then(|age| self.now.checked_sub(age).ok()).unwrap_or(Timestamp::MIN)
    }

    /// Keeps as many of a store's checkpoints as fit in `max_bytes`, starting with those that matter most.
    fn shrink(
        &self,
        store: &Store,
        max_bytes: u64,
        deleted: Option<&SessionId>,
        wait: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        let writer = store.write(&KnownIndexes::default(), self.settings.storage.fsync, wait)?;
        let mut references = writer.reader().references().to_vec();
        references.retain(|reference| reference.at >= self.expiry() && Some(&reference.session) != deleted);
        let working = self.working.filter(|(own, _)| *own == store).map(|(_, session)| session);
        let (mut objects, mut bytes, mut kept) = (HashSet::default(), 0, Vec::new());
        for (worth, position) in self.by_worth(&references, working) {
            self.stop.check()?;
            let needed = match Snapshot::objects_of(writer.reader(), references[position].id, &objects) {
                Err(cause) if cause.raw_os_error().is_none() => continue,
                needed => needed?,
            };
            bytes += needed.iter().map(|hash| writer.cost_of(hash)).sum::<u64>();
            if bytes > max_bytes && worth != Worth::Needed {
                break;
            }
            objects.extend(needed);
            kept.push(position);
        }
        kept.sort_unstable();
        let kept = Vec::from_iter(kept.into_iter().map(|position| references[position].clone()));
        // Noting a later time than the true one lets age cause at most one rewrite a day.
        let tomorrows_expiry = self.expiry().checked_add(DAY).unwrap_or(self.now);
        let oldest =
            kept.iter().map(|reference| reference.at).min().unwrap_or(self.now).max(tomorrows_expiry);
        writer.keep_only(&kept, &objects, oldest, || self.stop.check())
    }

    /// Sorts the positions of the references by their worth, and then from the newest to the oldest.
    fn by_worth(&self, references: &[Reference], working: Option<&SessionId>) -> Vec<(Worth, usize)> {
        let mut ends = HashMap::<_, (usize, usize)>::default();
        for (position, reference) in references.iter().enumerate() {
            ends.entry(&reference.session).or_insert((position, position)).1 = position;
        }
        let yesterday = self.now.checked_sub(DAY).unwrap_or(self.now);
        let worth = |(position, reference): (usize, &Reference)| {
            let (first, last) = ends[&reference.session];
            let is_end = position == first || position == last;
            let worth = if is_end && working == Some(&reference.session) {
                Worth::Needed
            } else if (is_end || reference.is_precious) && references[last].at >= yesterday {
                Worth::Precious
            } else {
                Worth::Ordinary
            };
            (worth, position)
        };
        let mut sorted = Vec::from_iter(references.iter().enumerate().map(worth));
        sorted.sort_unstable_by_key(|(worth, position)| (*worth, Reverse(*position)));
        sorted
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    /// The first or the latest checkpoint of the session that is at work.
    Needed,
    /// The first or the latest of a session that was used within a day, or what one of its rewinds saved.
    Precious,
    Ordinary,
}
