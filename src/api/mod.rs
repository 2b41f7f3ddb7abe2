//! The public handles: `Runtime`, `Profile`, `Session` and `Table`.

mod builder;
mod cases;
mod checkpoints;
mod core;
mod housekeeping;
mod profile;
mod redactor;
mod report;
mod retention;
mod rewound;
mod runtime;
mod session;
mod table;

pub use builder::RuntimeBuilder;
pub use cases::{Case, Cases};
pub use checkpoints::{Diff, Rewind};
pub use profile::Eval;
pub use profile::{
    Changes, Curator, CuratorStatus, Finding, McpListing, Memory, Profile, Proposals, Skills, Trial,
};
pub use redactor::Redactor;
pub use report::Report;
pub use runtime::Runtime;
pub use session::{Running, Session};
pub use table::Table;
