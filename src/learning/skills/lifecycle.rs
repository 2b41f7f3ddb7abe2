//! How a skill ages: active, stale, archived.

use std::time::Duration;

use jiff::Timestamp;

use super::skill::{SkillRecord, SkillState, SkillUsage};
use crate::base::clock::between;

const DAY: u64 = 24 * 3600;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Thresholds {
    pub(crate) stale_days: u32,
    pub(crate) archive_days: u32,
}

impl Thresholds {
    /// For a skill that a trial has shown to help.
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
    /// It has been unused since then.
    MarkStale(Timestamp),
    Archive,
}

/// What is due for a skill in `learned/`, and for how many days it has been unused.
///
/// A fork is exempt too: most of it is a person's writing, and putting it away would not shrink the library.
pub(crate) fn next(
    record: &SkillRecord,
    usage: &SkillUsage,
    limits: Thresholds,
    now: Timestamp,
) -> Option<(Step, u64)> {
    if record.made_by.is_none() || record.pinned || record.hidden || record.fork.is_some() {
        return None;
    }
    let since = record.since.max(usage.last_active())?;
    let unused = between(since, now);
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
