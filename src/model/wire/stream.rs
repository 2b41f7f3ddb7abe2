//! What the decoder shares with the stream reader of each wire format: how far a response has come.

use super::{Fault, MAX_REPLY_BYTES};

/// How far a response has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::model) enum Stage {
    #[default]
    Waiting,
    Answering,
    /// The finish reason has come, and the usage may still follow.
    Finishing,
    Done,
}

/// The progress of one response, which the reader of each format updates.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub(super) stage: Stage,
    pub(super) has_finish_reason: bool,
    pub(super) bytes: usize,
    pub(super) has_heartbeat: bool,
}

impl Tally {
    /// Counts bytes of text, reasoning or arguments. Fails if the reply has grown too large.
    pub(super) fn add_output(&mut self, bytes: usize) -> Result<(), Fault> {
        if bytes > 0 {
            self.bytes += bytes;
            self.reach(Stage::Answering);
        }
        if self.bytes > MAX_REPLY_BYTES {
            Err(Fault::too_large("the response", MAX_REPLY_BYTES))
        } else {
            Ok(())
        }
    }

    pub(super) fn note_heartbeat(&mut self) {
        self.has_heartbeat = true;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub(super) fn reach(&mut self, stage: Stage) {
        self.has_finish_reason |= stage == Stage::Finishing;
        self.stage = self.stage.max(stage);
    }
}

/// Receives each piece of the answer's text as it arrives.
pub(super) type OnText<'a> = &'a mut (dyn FnMut(&str) + Send);
