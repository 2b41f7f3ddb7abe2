//! Reads the files that the Curator works on, and applies what it decided.

mod curate;
mod references;
mod staging;
mod tidy;

pub(crate) use curate::CurationStep;
pub(crate) use staging::Staging;
pub(crate) use tidy::{Rewrite, TidyFiles, TidyScope};
