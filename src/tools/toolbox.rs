//! Runs a model's tool calls. Every call gives a result, even if its tool panics or hangs.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tracing::Instrument;

use super::delegate_task::DelegateTask;
use super::normalise::{self, Offered, Shapes};
use super::{Clearance, Tool, ToolContext, ToolError, ToolOutput, Whitelist, schema, secret_guard};
use crate::base::error::{Error, Result};
use crate::base::text::{self, clip, one_line};
use crate::base::timeout::within;
use crate::transcript::{ToolCall, ToolResult, ToolSpec};

/// A tool that limits its own output may add a note of a line or two, so results may be this much over the limit.
const NOTE_BYTES: usize = 512;

pub(super) type Running<'a> = BoxFuture<'a, Result<ToolOutput, ToolError>>;

/// A form of [`Tool`] that can be used as a trait object.
pub(crate) trait ErasedTool: Send + Sync {
    fn spec(&self) -> Result<ToolSpec>;
    fn toolset(&self) -> &str;
    fn read_only(&self) -> bool;
    /// Whether another program checks the tool's arguments, so that `start` accepts any object.
    fn is_remote(&self) -> bool {
        false
    }
    /// Whether the host wrote the tool, so that each call needs a context of its own.
    fn is_the_hosts(&self) -> bool {
        false
    }
    /// Whether `start` would take these arguments.
    fn accepts(&self, arguments: &str) -> bool;
    /// Parses the arguments, and returns the future that runs the call.
    fn start<'a>(&'a self, arguments: &str, context: &'a ToolContext) -> serde_json::Result<Running<'a>>;
}

impl<T: Tool> ErasedTool for T {
    fn spec(&self) -> Result<ToolSpec> {
        spec_of::<T::Args>(T::NAME, T::DESCRIPTION)
    }

    fn toolset(&self) -> &str {
        T::TOOLSET
    }

    fn read_only(&self) -> bool {
        T::READ_ONLY
    }

    fn accepts(&self, arguments: &str) -> bool {
        parses_as::<T::Args>(arguments)
    }

    fn start<'a>(&'a self, arguments: &str, context: &'a ToolContext) -> serde_json::Result<Running<'a>> {
        let args: T::Args = parse(arguments)?;
        Ok(Box::pin(async move { ToolOutput::of(self.call(args, context).await?) }))
    }
}

pub(super) fn spec_of<Args: JsonSchema>(name: &str, description: &str) -> Result<ToolSpec> {
    let invalid = |cause| Error::InvalidInput(format!("the tool `{name}` cannot be used: {cause}"));
    if !ToolSpec::is_valid_name(name) {
        return Err(invalid("give it a name of 1 to 64 letters, digits, `_` and `-`"));
    }
    let parameters = schema::canonical::<Args>().ok_or_else(|| invalid("make its arguments a struct"))?;
    Ok(ToolSpec { name: name.to_owned(), description: description.to_owned(), parameters })
}

pub(super) fn parses_as<Args: DeserializeOwned>(arguments: &str) -> bool {
    // A host's own `Deserialize` may panic, which `Toolbox::run` then reports.
    std::panic::catch_unwind(|| serde_json::from_str::<Args>(arguments).is_ok()).unwrap_or(true)
}

pub(super) fn parse<Args: DeserializeOwned>(arguments: &str) -> serde_json::Result<Args> {
    // Serde would also fill a struct from an array.
    if !arguments.trim_start().starts_with('{') {
        return Err(serde::de::Error::custom("expected a JSON object"));
    }
    serde_json::from_str(arguments).map_err(|cause| {
        // Tracking the path costs time, so only a call that has failed is read that way.
        let again =
            serde_path_to_error::deserialize::<_, Args>(&mut serde_json::Deserializer::from_str(arguments));
        match again.err().filter(|error| cause.is_data() && error.path().iter().next().is_some()) {
            Some(error) => serde::de::Error::custom(format!("for `{}`, {cause}", error.path())),
            None => cause,
        }
    })
}

/// A call's result, and whether a tool ran at all.
pub(crate) struct Outcome {
    pub(crate) result: ToolResult,
    pub(crate) ran: bool,
}

impl Outcome {
    pub(crate) fn not_run(call: &ToolCall, context: &ToolContext, why: String) -> Self {
        Self { ran: false, ..Self::new(call, context, Err(why.into())) }
    }

    fn new(call: &ToolCall, context: &ToolContext, output: Result<ToolOutput, ToolError>) -> Self {
        let failed = output.is_err();
        let ToolOutput { text, images } = output.unwrap_or_else(|error| format!("error: {}", error.0).into());
        let mut text = context.secrets.redact(text);
        if text.len() > context.max_output_bytes + NOTE_BYTES {
            text = clip(&text, context.max_output_bytes).into_owned();
        } else if text.trim().is_empty() {
            text = "(no output)".to_owned();
        }
        Self { result: ToolResult { images, ..ToolResult::of(call, text, failed) }, ran: true }
    }
}

/// A tool, with its schema once a call has needed that parsed. Every toolbox that holds the tool shares this entry.
struct Entry {
    tool: Arc<dyn ErasedTool>,
    shapes: OnceLock<Shapes>,
}

/// The tools of a runtime or a session. Cloning shares them.
#[derive(Clone)]
pub(crate) struct Toolbox {
    specs: Arc<[ToolSpec]>,
    entries: Arc<[Arc<Entry>]>,
    whitelist: Option<Whitelist>,
}

impl Toolbox {
    pub(crate) fn new(tools: Vec<Arc<dyn ErasedTool>>) -> Result<Self> {
        Self { specs: Arc::default(), entries: Arc::default(), whitelist: None }.with(tools)
    }

    pub(crate) fn with(self, more: Vec<Arc<dyn ErasedTool>>) -> Result<Self> {
        if more.is_empty() {
            return Ok(self);
        }
        let (mut specs, mut entries) = (self.specs.to_vec(), self.entries.to_vec());
        for tool in more {
            let spec = tool.spec()?;
            if specs.iter().any(|earlier| earlier.name == spec.name) {
                return Err(Error::InvalidInput(format!(
                    "two tools are called `{}`; rename yours",
                    spec.name
                )));
            }
            specs.push(spec);
            entries.push(Arc::new(Entry { tool, shapes: OnceLock::new() }));
        }
        Ok(Self { specs: specs.into(), entries: entries.into(), ..self })
    }

    pub(crate) fn specs(&self) -> &Arc<[ToolSpec]> {
        &self.specs
    }

    /// Keeps only the tools that a stored session was offered. A tool that was registered later stays unknown to that
    /// session.
    pub(crate) fn offered_in(&self, offered: &[ToolSpec]) -> Self {
        if offered.iter().map(|spec| &spec.name).eq(self.specs.iter().map(|spec| &spec.name)) {
            return self.clone();
        }
        self.filtered(|spec, _| offered.iter().any(|known| known.name == spec.name))
    }

    pub(crate) fn toolsets(&self) -> Vec<&str> {
        Vec::from_iter(std::collections::BTreeSet::from_iter(self.entries.iter().map(|it| it.tool.toolset())))
    }

    pub(crate) fn without(&self, toolset: &str) -> Self {
        self.filtered(|_, tool| tool.toolset() != toolset)
    }

    pub(crate) fn guarded_by(self, whitelist: Whitelist) -> Self {
        Self { whitelist: Some(whitelist), ..self }
    }

    /// Keeps only the tools that the whitelist allows.
    pub(crate) fn allowed(&self) -> Self {
        self.filtered(|_, tool| self.allows(tool))
    }

    fn allows(&self, tool: &dyn ErasedTool) -> bool {
        self.whitelist.as_ref().is_none_or(|whitelist| whitelist.allows(tool.toolset(), tool.read_only()))
    }

    pub(super) fn filtered(&self, keep: impl Fn(&ToolSpec, &dyn ErasedTool) -> bool) -> Self {
        let both = self.specs.iter().cloned().zip(self.entries.iter().cloned());
        let (specs, entries): (Vec<_>, Vec<_>) =
            both.filter(|(spec, entry)| keep(spec, &*entry.tool)).unzip();
        Self { specs: specs.into(), entries: entries.into(), whitelist: self.whitelist.clone() }
    }

    fn find(&self, name: &str) -> Option<Offered<'_>> {
        let (spec, entry) = self.specs.iter().zip(&*self.entries).find(|(spec, _)| spec.name == name)?;
        let shapes = entry.shapes.get_or_init(|| Shapes::parse(&spec.parameters));
        Some(Offered { name: &spec.name, tool: &*entry.tool, shapes })
    }

    /// Rewrites a call whose meaning is clear to use the name and arguments that its tool declares. A call that is
    /// already right, or whose meaning is in doubt, stays as it is, apart from any token that it would save.
    pub(crate) fn normalise(&self, call: &mut ToolCall) {
        normalise::call(call, &self.specs, |name| self.find(name));
        if let Some(offered) = self.find(&call.name) {
            secret_guard::mask_call(offered.tool, call);
        }
    }

    pub(crate) fn is_read_only(&self, call: &ToolCall) -> bool {
        self.find(&call.name).is_some_and(|offered| offered.tool.read_only())
    }

    /// Whether a call may change the workspace's files. Memory and skills are kept elsewhere.
    pub(crate) fn can_write_files(&self, call: &ToolCall) -> bool {
        self.find(&call.name)
            .is_some_and(|it| !it.tool.read_only() && !matches!(it.tool.toolset(), "memory" | "skills"))
    }

    /// Finds out whether a call may run. Returns `None` for one that cannot run anyway, so that nobody is asked about it.
    pub(crate) async fn clearance(&self, call: &ToolCall, context: &ToolContext) -> Option<Clearance> {
        if !context.vets(&call.name) {
            return Some(Clearance::Granted);
        }
        let offered = self.find(&call.name).filter(|offered| self.allows(offered.tool))?;
        let is_object = call.arguments.trim_start().starts_with('{');
        if !is_object
            || offered.needs_any(&offered.ignored(&call.arguments))
            || !offered.tool.accepts(&call.arguments)
        {
            return None;
        }
        Box::pin(secret_guard::before_call(offered.tool, call, context)).await.ok()?;
        Some(Box::pin(context.clearance(call)).await)
    }

    /// Runs a call. If it comes without a clearance, this gets one first.
    pub(crate) async fn run(
        &self,
        call: &ToolCall,
        context: &ToolContext,
        clearance: Option<Clearance>,
    ) -> Outcome {
        let Some(offered @ Offered { tool, .. }) = self.find(&call.name) else {
            return Outcome::not_run(call, context, self.unknown(&call.name));
        };
        if let Some(whitelist) = self.whitelist.as_ref().filter(|_| !self.allows(tool)) {
            // The call was well formed, so it does not count as a sign of a model too weak for tools.
            return Outcome::new(
                call,
                context,
                Err(whitelist.denial(&call.name, &self.allowed().names()).into()),
            );
        }
        let own_context = tool.is_the_hosts().then(|| Box::new(context.for_call(&call.id, &call.name)));
        let context = own_context.as_deref().unwrap_or(context);
        let ignored = offered.ignored(&call.arguments);
        if offered.needs_any(&ignored) {
            return Outcome::not_run(
                call,
                context,
                invalid_arguments(call, offered, &offered.lacks(&ignored)),
            );
        }
        let limit = context.settings.agent.tool_timeout.0;
        let mut is_denied = false;
        let running = async {
            let running = tool.start(&call.arguments, context)?;
            if let Err(refusal) = secret_guard::before_call(tool, call, context).await {
                return Ok(Some(Err(refusal.into())));
            }
            match context.clear(call, clearance).await {
                // This tool keeps to the limit itself, so that it can give the answers that it has by then.
                Ok(()) if call.name == DelegateTask::NAME => Ok(Some(running.await)),
                Ok(()) => Ok(within(limit, running).await),
                Err(refusal) => {
                    is_denied = true;
                    Ok(Some(Err(refusal.into())))
                }
            }
        };
        let span = tracing::info_span!("tool", name = call.name);
        let output = match AssertUnwindSafe(running).catch_unwind().instrument(span).await {
            Ok(Ok(Some(output))) => with_advice(output, call, offered, &ignored),
            Ok(Ok(None)) => Err(format!(
                "the tool was stopped after {limit:?} (`agent.tool_timeout`); its outcome is unknown"
            )
            .into()),
            Ok(Err::<_, serde_json::Error>(cause)) => {
                let cause =
                    offered.mismatches(&call.arguments).unwrap_or_else(|| one_line(&cause.to_string(), 300));
                return Outcome::not_run(call, context, invalid_arguments(call, offered, &cause));
            }
            Err(panic) => {
                Err(format!("the tool panicked, and its outcome is unknown: {}", text::of_panic(&*panic))
                    .into())
            }
        };
        secret_guard::after_call(tool, context).await;
        let mut outcome = Outcome::new(call, context, output);
        outcome.result.denied = is_denied;
        if !is_denied {
            context.review_result(call, &mut outcome.result).await;
        }
        outcome
    }

    fn names(&self) -> Vec<&str> {
        self.specs.iter().map(|spec| spec.name.as_str()).collect()
    }

    fn unknown(&self, name: &str) -> String {
        let allowed = self.allowed();
        let nearest = normalise::nearest(name, &allowed.specs).and_then(|name| allowed.find(name));
        let advice = nearest.map(|tool| format!(". Did you mean `{}`? {}", tool.name, tool.signature()));
        format!(
            "unknown tool `{}`. Call one of these instead: {}{}",
            one_line(name, 64),
            allowed.names().join(", "),
            advice.unwrap_or_default()
        )
    }
}

fn invalid_arguments(call: &ToolCall, offered: Offered<'_>, cause: &str) -> String {
    format!(
        "invalid arguments, so the tool was not run: {cause}. {} Call it again with one JSON object of these. \
         You sent: {}",
        offered.signature(),
        clip(&call.arguments, 500)
    )
}

/// Adds a note about what was wrong with the arguments of a call that ran anyway.
fn with_advice(
    mut output: Result<ToolOutput, ToolError>,
    call: &ToolCall,
    offered: Offered<'_>,
    ignored: &[String],
) -> Result<ToolOutput, ToolError> {
    let fault = match &output {
        Err(_) if offered.tool.is_remote() => offered.mismatches(&call.arguments),
        _ => (!ignored.is_empty()).then(|| format!("{}, and had no effect", offered.lacks(ignored))),
    };
    if let Some(fault) = fault {
        let (Ok(ToolOutput { text, .. }) | Err(ToolError(text))) = &mut output;
        *text = format!("{}\n[Note: {fault}. {}]", text.trim_end(), offered.signature());
    }
    output
}
