//! A tool of the host's, made from a closure or from a [`Tool`].

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::output::ToolOutput;
use super::toolbox::{self, ErasedTool, Running};
use super::{Tool, ToolContext, ToolError};
use crate::base::error::Result;
use crate::transcript::ToolSpec;

/// A tool that the host gives to [`RuntimeBuilder::tool`](crate::RuntimeBuilder::tool). Any [`Tool`] converts into it.
///
/// ```
/// use sedulo::HostTool;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Args {
///     /// The text to measure.
///     text: String,
/// }
///
/// let count = |args: Args, _| async move { Ok(args.text.split_whitespace().count()) };
/// let tool = HostTool::new("count_words", "Count the words in a text.", count).read_only();
/// ```
#[derive(Clone)]
#[must_use]
pub struct HostTool {
    tool: Arc<dyn ErasedTool>,
    toolset: String,
    is_read_only: bool,
}

impl HostTool {
    /// Makes a tool from a closure, which runs as [`Tool::call`] does. The name has up to 64 letters, digits, `_` and
    /// `-`, and the schema is derived from the struct `Args`.
    pub fn new<Args, Output, Call>(
        name: impl Into<String>,
        description: impl Into<String>,
        call: impl Fn(Args, ToolContext) -> Call + Send + Sync + 'static,
    ) -> Self
    where
        Args: DeserializeOwned + JsonSchema + Send + 'static,
        Output: Serialize + 'static,
        Call: Future<Output = Result<Output, ToolError>> + Send + 'static,
    {
        let (name, description) = (name.into(), description.into());
        Self::of(Arc::new(Closure { name, description, call, arguments: PhantomData::<fn(Args)> }))
    }

    fn of(tool: Arc<dyn ErasedTool>) -> Self {
        Self { toolset: tool.toolset().to_owned(), is_read_only: tool.read_only(), tool }
    }

    /// Says that the tool changes nothing, as [`Tool::READ_ONLY`] does.
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// Puts the tool in a group other than `host`, as [`Tool::TOOLSET`] does.
    pub fn in_toolset(self, name: impl Into<String>) -> Self {
        Self { toolset: name.into(), ..self }
    }

    /// Runs one call with these JSON arguments, outside any session. It is meant for unit tests, which get a context
    /// from [`TestCall`](crate::testing::TestCall).
    pub async fn call(
        &self,
        arguments: impl ToString,
        context: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        self.spec()?;
        let running = self.start(&arguments.to_string(), context);
        running.map_err(|cause| format!("invalid arguments: {cause}"))?.await
    }
}

impl<T: Tool> From<T> for HostTool {
    fn from(tool: T) -> Self {
        Self::of(Arc::new(tool))
    }
}

impl fmt::Debug for HostTool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("HostTool")
            .field(&self.spec().map(|spec| spec.name).unwrap_or_default())
            .finish()
    }
}

impl ErasedTool for HostTool {
    fn spec(&self) -> Result<ToolSpec> {
        self.tool.spec()
    }

    fn toolset(&self) -> &str {
        &self.toolset
    }

    fn read_only(&self) -> bool {
        self.is_read_only
    }

    fn is_the_hosts(&self) -> bool {
        true
    }

    fn accepts(&self, arguments: &str) -> bool {
        self.tool.accepts(arguments)
    }

    fn start<'a>(&'a self, arguments: &str, context: &'a ToolContext) -> serde_json::Result<Running<'a>> {
        let running = self.tool.start(arguments, context)?;
        Ok(Box::pin(async move { context.host.watch(running).await?.checked() }))
    }
}

struct Closure<Args, F> {
    name: String,
    description: String,
    call: F,
    arguments: PhantomData<fn(Args)>,
}

impl<Args, Output, Call, F> ErasedTool for Closure<Args, F>
where
    Args: DeserializeOwned + JsonSchema + Send + 'static,
    Output: Serialize + 'static,
    Call: Future<Output = Result<Output, ToolError>> + Send + 'static,
    F: Fn(Args, ToolContext) -> Call + Send + Sync,
{
    fn spec(&self) -> Result<ToolSpec> {
        toolbox::spec_of::<Args>(&self.name, &self.description)
    }

    fn toolset(&self) -> &str {
        "host"
    }

    fn read_only(&self) -> bool {
        false
    }

    fn accepts(&self, arguments: &str) -> bool {
        toolbox::parses_as::<Args>(arguments)
    }

    fn start<'a>(&'a self, arguments: &str, context: &'a ToolContext) -> serde_json::Result<Running<'a>> {
        let args: Args = toolbox::parse(arguments)?;
        Ok(Box::pin(async move { ToolOutput::of((self.call)(args, context.clone()).await?) }))
    }
}
