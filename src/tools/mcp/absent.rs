//! Replaces the MCP client in a build without the feature `mcp`.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Map, Value};

use super::catalog::Catalog;
use super::server::Server;
use crate::tools::output::ToolOutput;

pub(super) enum Connection {}

impl Connection {
    pub(super) async fn open(_: &Server) -> Result<Self, String> {
        Err("this build has no MCP client; build sedulo with the feature `mcp`".to_owned())
    }

    pub(super) fn catalog(&self) -> Arc<Catalog> {
        match *self {}
    }

    pub(super) async fn catalog_since(&self, _: Instant) -> Arc<Catalog> {
        match *self {}
    }

    pub(super) fn is_open(&self) -> bool {
        match *self {}
    }

    pub(super) async fn call(&self, _: &str, _: Map<String, Value>) -> Result<ToolOutput, String> {
        match *self {}
    }
}
