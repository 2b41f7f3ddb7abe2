//! Replaces the MCP client in a build without the feature `mcp`.

use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::config::McpSettings;
use crate::transcript::ToolSpec;

pub(super) enum Connection {}

impl Connection {
    pub(super) async fn open(_: &str, _: &McpSettings, _: &Path, _: Duration) -> Result<Self, String> {
        Err("this build has no MCP client; build sedulo with the feature `mcp`".to_owned())
    }

    pub(super) fn specs(&self) -> std::iter::Empty<&ToolSpec> {
        match *self {}
    }

    pub(super) fn is_open(&self) -> bool {
        match *self {}
    }

    pub(super) async fn call(&self, _: &str, _: Map<String, Value>) -> Result<String, String> {
        match *self {}
    }
}
