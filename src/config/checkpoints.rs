//! The settings of checkpoints.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

section!(CheckpointSettings {
    /// Whether sedulo takes [checkpoints](checkpoints.md) of the workspace, which `sessions diff` and `sessions rewind`
    /// need.
    enabled: bool = true,
    /// The most bytes that one profile's checkpoints may take up. The oldest go first.
    max_bytes: NonZeroU64 = positive!(2 << 30),
    /// How many days a checkpoint is kept.
    keep_days: NonZeroU32 = positive!(30),
    /// The folder that holds the checkpoints of all profiles. A relative path starts at the home. In a cluster, name a
    /// folder that all nodes share.
    dir: PathBuf = PathBuf::from("checkpoints"),
});
