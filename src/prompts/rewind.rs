//! Tells the model that the workspace has been rewound.

use super::fill;
use crate::journal::{RewindTo, Rewound};

pub(super) fn rewound(Rewound { to, is_whole }: Rewound) -> String {
    let moment = match to {
        RewindTo::Turn(0) => "before this session changed any".to_owned(),
        RewindTo::Turn(turn) => format!("after turn {turn} of this session"),
        RewindTo::Undo | RewindTo::Saved(_) => "before an earlier rewind".to_owned(),
    };
    let state = match is_whole {
        true => format!("Its files are now as they were {moment}."),
        false => format!("The rewind stopped half-way, so only some files are as they were {moment}."),
    };
    fill(include_str!("rewound.md"), &[("state", &state)])
}
