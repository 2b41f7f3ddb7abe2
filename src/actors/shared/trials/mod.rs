//! Runs cases in throwaway homes, for trials and evals. A trial runs the same cases with and without a skill.

pub(crate) mod env;
pub(crate) mod run;
pub(crate) mod session;
pub(crate) mod setup;
pub(crate) mod site;
