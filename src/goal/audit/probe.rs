//! The name by which a session knows its own planted test.

use std::fmt;

use sha2::{Digest, Sha256};

/// How the name of every session's plant begins.
pub(crate) const PREFIX: &str = "sedulo_probe_";

/// The part of a plant's name that tells it from every other file, including another session's plant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Probe(pub(super) String);

impl Probe {
    pub(crate) fn of(session: &str) -> Self {
        Self(format!("{PREFIX}{}", hex::encode(&Sha256::digest(session)[..4])))
    }

    /// The probe that a file's name holds, whichever session it is from.
    pub(crate) fn within(name: &str) -> Option<Self> {
        let digits = name.split_once(PREFIX)?.1.get(..8).filter(|digits| hex::decode(digits).is_ok())?;
        Some(Self(format!("{PREFIX}{digits}")))
    }

    /// Whether a path or a line names this session's plant, or something that was made from it.
    pub(crate) fn is_in(&self, text: &str) -> bool {
        text.contains(&self.0)
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
