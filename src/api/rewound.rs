//! Finds whether a rewind has taken the workspace away from the files on which a goal was last judged.

use crate::goal::GoalRecord;
use crate::journal::{CheckpointRecord, Record};

/// Whether the user has rewound the files since the latest goal's last verdict, and has not gone back to them.
pub(super) fn since_last_verdict(records: &[Record]) -> bool {
    let is_verdict =
        |record: &Record| matches!(record, Record::Goal(GoalRecord::Judged(_) | GoalRecord::Started { .. }));
    let Some(verdict) = records.iter().rposition(is_verdict) else { return false };
    // Several checkpoints can stand for the judged files, since each rewind saves them under a new id.
    let mut judged =
        Vec::from_iter(checkpoints(&records[..verdict]).rev().map_while(|record| match record {
            CheckpointRecord::After(id) | CheckpointRecord::Seen(id) => Some(*id),
            _ => None,
        }));
    let (mut is_rewound, mut users_target) = (false, None);
    for record in checkpoints(&records[verdict..]) {
        match *record {
            CheckpointRecord::RewindStarted { target, .. } => users_target = Some(target),
            // A ratchet's proof is of its best version, which it puts back here.
            CheckpointRecord::RestoreStarted(best) => (judged, users_target) = (vec![best], None),
            CheckpointRecord::Saved(id) if users_target.is_some() => {
                judged.extend((!is_rewound).then_some(id));
                is_rewound = true;
            }
            CheckpointRecord::RewindFinished(ref end) if end.error.is_none() => {
                is_rewound &= !users_target.is_some_and(|target| judged.contains(&target));
            }
            _ => {}
        }
    }
    is_rewound
}

fn checkpoints(records: &[Record]) -> impl DoubleEndedIterator<Item = &CheckpointRecord> {
    records.iter().filter_map(|record| match record {
        Record::Checkpoint(record) => Some(record),
        _ => None,
    })
}
