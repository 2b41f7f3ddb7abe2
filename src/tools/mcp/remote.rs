//! One tool of an MCP server, as the toolbox sees it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::server::Server;
use crate::base::error::Result;
use crate::base::timeout::within;
use crate::tools::ToolContext;
use crate::tools::toolbox::{ErasedTool, Running};
use crate::transcript::ToolSpec;

const CALL_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) struct Remote {
    pub(super) server: Arc<Server>,
    pub(super) spec: ToolSpec,
}

impl ErasedTool for Remote {
    fn spec(&self) -> Result<ToolSpec> {
        Ok(self.spec.clone())
    }

    fn toolset(&self) -> &str {
        &self.server.toolset
    }

    /// A server's own claim that a tool is read-only is not trusted.
    fn read_only(&self) -> bool {
        false
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn accepts(&self, arguments: &str) -> bool {
        serde_json::from_str::<Map<String, Value>>(arguments).is_ok()
    }

    fn start<'a>(&'a self, arguments: &str, _: &'a ToolContext) -> serde_json::Result<Running<'a>> {
        let (arguments, Server { name, settings, .. }): (Map<String, Value>, _) =
            (serde_json::from_str(arguments)?, &*self.server);
        Ok(Box::pin(async move {
            let unavailable = |why| format!("the MCP server `{name}` is unavailable: {why}");
            let connection = self.server.connected().await.map_err(unavailable)?;
            let catalog = connection.catalog();
            self.server.check(&catalog).map_err(unavailable)?;
            let tool = catalog.tools.iter().find(|tool| tool.spec.name == self.spec.name);
            let tool = tool.ok_or("its server no longer offers this tool")?;
            if !settings.tools.allows(tool.names()) {
                return Err(
                    format!("the user has switched this tool off (`mcp_servers.{name}.tools`)").into()
                );
            }
            let limit = settings.timeout.map_or(CALL_TIMEOUT, |limit| limit.0);
            let calling = connection.call(&tool.own_name, tool.with_own_names(arguments));
            let outcome = within(limit, calling).await.ok_or_else(|| {
                format!("no answer came within {limit:?} (`mcp_servers.{name}.timeout`), so the outcome is unknown")
            })?;
            Ok(outcome?)
        }))
    }
}
