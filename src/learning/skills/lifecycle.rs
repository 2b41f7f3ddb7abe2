//! Decides when an unused skill becomes stale, and when it is archived.

use std::time::Duration;

use jiff::Timestamp;

use super::skill::{SkillRecord, SkillState, SkillUsage};
use crate::base::clock::between;

const DAY: u64 = 24 * 3600;
/// The most that one stretch with no use of the profile adds to a skill's age.
const LONGEST_ABSENCE: Duration = Duration::from_secs(7 * DAY);

/// When a profile was in use. A skill that nobody had the chance to use has not shown that it is useless.
#[derive(Clone, Debug)]
pub(crate) struct UseHistory {
    /// The first use on each day on which there was one, oldest first.
    pub(crate) uses: Vec<Timestamp>,
    /// The real time at which the history was read. Any time after it, which `--now` adds, counts as use.
    pub(crate) until: Timestamp,
}

impl UseHistory {
    /// Returns how much of the time from `since` to `now` counts towards a skill's age.
    fn counted(&self, since: Timestamp, now: Timestamp) -> Duration {
        let end = self.until.min(now);
        let uses = self.uses.iter().copied().filter(|time| since < *time && *time < end);
        let stretches = [since].into_iter().chain(uses.clone()).zip(uses.chain([end]));
        let past: Duration = stretches.map(|(from, to)| between(from, to).min(LONGEST_ABSENCE)).sum();
        past + between(end.max(since), now)
    }
}

/// How many days without use make a skill stale, and how many get it archived.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Thresholds {
    pub(crate) stale_days: u32,
    pub(crate) archive_days: u32,
}

impl Thresholds {
    /// Returns longer thresholds, for a skill that a trial has shown to help.
    pub(crate) fn slowed(self) -> Self {
        const FACTOR: u32 = 3;
        Self {
            stale_days: self.stale_days.saturating_mul(FACTOR),
            archive_days: self.archive_days.saturating_mul(FACTOR),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Mark the skill stale. It has been unused since this time.
    MarkStale(Timestamp),
    Archive,
}

/// Returns the step that is due for a skill in `learned/`, and the number of days without use that count against it.
///
/// Skills that are pinned, hidden or written by a person never age. Nor do forks: most of a fork is a person's
/// writing, and archiving it would not shrink the library, because its original would take its place.
pub(crate) fn next(
    record: &SkillRecord,
    usage: &SkillUsage,
    limits: Thresholds,
    history: &UseHistory,
    now: Timestamp,
) -> Option<(Step, u64)> {
    if record.made_by.is_none() || record.pinned || record.hidden || record.fork.is_some() {
        return None;
    }
    let since = record.since.max(usage.last_active())?;
    let unused = history.counted(since, now);
    let reached = |days: u32| unused >= Duration::from_secs(u64::from(days) * DAY);
    let step = if reached(limits.archive_days) {
        Step::Archive
    } else if reached(limits.stale_days) && record.state(usage) == SkillState::Active {
        Step::MarkStale(since)
    } else {
        return None;
    };
    Some((step, unused.as_secs() / DAY))
}
