//! The checks that a host writes in Rust. A goal holds only their names, since a closure cannot be stored.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{ToolContext, ToolError};
use crate::base::error::{Error, Result};
use crate::base::text::{clip, of_panic, one_line};
use crate::base::timeout::within;
use crate::goal::CheckResult;
use crate::transcript::ToolSpec;

const MAX_OUTPUT_BYTES: usize = 8 << 10;

pub(crate) type HostCheck =
    Box<dyn Fn(CheckContext) -> BoxFuture<'static, Result<(), ToolError>> + Send + Sync>;

/// What a host's check is given: the agent's answer, and all that a [`ToolContext`] offers.
#[derive(Clone, Debug)]
pub struct CheckContext {
    pub(super) context: ToolContext,
    pub(super) answer: Arc<str>,
}

impl CheckContext {
    /// The last thing that the agent said in the turn that is being checked.
    pub fn answer(&self) -> &str {
        &self.answer
    }
}

impl Deref for CheckContext {
    type Target = ToolContext;

    fn deref(&self) -> &ToolContext {
        &self.context
    }
}

/// The checks of one runtime, by name.
#[derive(Default)]
pub(crate) struct HostChecks(BTreeMap<String, HostCheck>);

impl HostChecks {
    pub(crate) fn new(checks: Vec<(String, HostCheck)>) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for (name, check) in checks {
            if !ToolSpec::is_valid_name(&name) {
                return Err(Error::InvalidInput(format!(
                    "the check `{}` cannot be used: give it a name of 1 to 64 letters, digits, `_` and `-`",
                    one_line(&name, 80)
                )));
            } else if by_name.insert(name.clone(), check).is_some() {
                return Err(Error::InvalidInput(format!("two checks are called `{name}`; rename one")));
            }
        }
        Ok(Self(by_name))
    }

    /// Fails if this runtime lacks one of these checks.
    pub(crate) fn require(&self, names: &[String]) -> Result<()> {
        let Some(name) = names.iter().find(|name| !self.0.contains_key(*name)) else { return Ok(()) };
        let known = Vec::from_iter(self.0.keys().map(String::as_str));
        Err(Error::InvalidInput(format!(
            "no check is called `{}`; register it with `RuntimeBuilder::check`. The checks are: {}",
            one_line(name, 80),
            if known.is_empty() { "none".to_owned() } else { known.join(", ") }
        )))
    }

    /// Runs one check, which fails if it panics or takes too long. Returns `None` if there is none of that name.
    pub(crate) async fn run(&self, name: &str, context: &ToolContext, answer: &str) -> Option<CheckResult> {
        let (check, context) = (self.0.get(name)?, context.for_call("", name));
        let given = CheckContext { context: context.clone(), answer: answer.into() };
        let running = AssertUnwindSafe(context.host.watch(async { check(given).await })).catch_unwind();
        let limit = context.settings.goals.check_timeout.0;
        let fault = match within(limit, running).await {
            Some(Ok(Ok(()))) => return Some(CheckResult::new(name, true, "It found no fault.".to_owned())),
            Some(Ok(Err(ToolError(fault)))) => fault,
            Some(Err(panic)) => format!("the check panicked: {}", of_panic(&*panic)),
            None => format!("the check was stopped after {limit:?} (`goals.check_timeout`)"),
        };
        let max_bytes = (context.max_output_bytes / self.0.len()).clamp(1 << 10, MAX_OUTPUT_BYTES);
        Some(CheckResult::new(name, false, clip(&context.secrets.redact(fault), max_bytes).into_owned()))
    }
}
