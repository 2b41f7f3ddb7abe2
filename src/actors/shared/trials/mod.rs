//! Runs a trial: the same cases with and without a skill, each in a throwaway home.

pub(crate) mod env;
pub(crate) mod run;
mod site;
