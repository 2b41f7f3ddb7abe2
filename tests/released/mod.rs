//! What a release showed to its users keeps working: its code compiles, and its commands, flags and routes exist.
//!
//! A new release adds to the files here. An entry may go only with an upgrade step in the changelog.

#[rustfmt::skip]
mod code;

/// The checks on the binary. The release had the `server` feature on, so the lists include what that feature adds.
#[cfg(feature = "server")]
mod binary;
