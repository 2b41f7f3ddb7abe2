//! Reading what the Curator works on, and applying what it decided.

mod curate;
mod staging;
mod tidy;

pub(crate) use curate::CurationStep;
pub(crate) use staging::Staging;
pub(crate) use tidy::{Rewrite, TidyFiles, TidyScope};
