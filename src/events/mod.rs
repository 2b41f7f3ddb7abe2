//! The events that a session announces, the subscribers' queues, and the runtime's running totals.

mod announce;
mod event;
mod monitor;
mod stats;
mod subscription;

pub(crate) use announce::announce;
pub use event::{Event, EventKind};
pub use monitor::{CallTiming, Monitor};
pub use stats::{DailyUsage, Stats, Wait};
pub(crate) use stats::{Meter, Spent};
pub use subscription::Events;
pub(crate) use subscription::{QueueLimits, QueuedEvent, Subscriber, subscribe};
