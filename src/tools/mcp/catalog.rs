//! What a server offers, in the form in which a model is shown it.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::schema::{self, Portable};
use crate::base::text::{clip, one_line};
use crate::config::mcp_prefix;
use crate::learning::hygiene;
use crate::transcript::ToolSpec;

/// The most bytes of a tool's description, and of a server's instructions.
const MAX_TEXT_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct Catalog {
    /// The version of the protocol that is spoken.
    pub(super) protocol: String,
    /// The server's advice for the model.
    pub(super) instructions: Option<String>,
    /// The tools in the server's order. No two have the same name.
    pub(super) tools: Vec<Listed>,
    /// The hash of the list as the server sent it.
    digest: Vec<u8>,
}

pub(super) struct Listed {
    pub(super) spec: ToolSpec,
    /// The name that the server has for the tool.
    pub(super) own_name: String,
    /// Whether the schema could be brought under its size limit. If not, the tool is never offered.
    pub(super) is_usable: bool,
    /// The server's names of the arguments that the model knows by another.
    renamed: BTreeMap<String, String>,
}

impl Catalog {
    /// Takes each tool as loose JSON, so that one malformed entry does not cost the others.
    pub(super) fn new(server: &str, protocol: String, instructions: Option<&str>, listed: &[Value]) -> Self {
        let mut tools = Vec::from_iter(listed.iter().filter_map(|tool| Listed::new(server, tool)));
        let mut names = HashSet::new();
        tools.retain(|tool| names.insert(tool.spec.name.clone()));
        Self { protocol, instructions: instructions.and_then(cleaned), tools, digest: digest(listed) }
    }

    pub(super) fn is_made_from(&self, listed: &[Value]) -> bool {
        self.digest == digest(listed)
    }
}

impl Listed {
    fn new(server: &str, tool: &Value) -> Option<Self> {
        let own_name = tool["name"].as_str().filter(|name| !name.is_empty())?;
        let name = valid_name(format!("{}{own_name}", mcp_prefix(server)));
        // Some services refuse an empty description.
        let description = ["description", "title"].iter().find_map(|key| cleaned(tool[key].as_str()?));
        let description = description.unwrap_or_else(|| format!("A tool of the MCP server `{server}`."));
        let portable = schema::portable(&tool["inputSchema"]);
        let is_usable = portable.is_some();
        let Portable { text: parameters, renamed } = portable.unwrap_or_default();
        let spec = ToolSpec { name, description, parameters };
        Some(Self { spec, own_name: own_name.to_owned(), is_usable, renamed })
    }

    /// The names by which the settings may choose this tool.
    pub(super) fn names(&self) -> [&str; 2] {
        [&self.own_name, &self.spec.name]
    }

    /// The server's name for the tool, fit to be printed.
    pub(super) fn shown_name(&self) -> String {
        one_line(&hygiene::strip(&self.own_name), 128)
    }

    /// Gives a call's arguments the names that the server has for them.
    pub(super) fn with_own_names(&self, arguments: Map<String, Value>) -> Map<String, Value> {
        let restore = |(name, value)| (self.renamed.get(&name).cloned().unwrap_or(name), value);
        arguments.into_iter().map(restore).collect()
    }
}

fn digest(listed: &[Value]) -> Vec<u8> {
    Sha256::digest(serde_json::to_vec(listed).unwrap_or_default()).to_vec()
}

fn cleaned(text: &str) -> Option<String> {
    Some(hygiene::strip(&clip(text, MAX_TEXT_BYTES)).trim().to_owned()).filter(|text| !text.is_empty())
}

/// A name that providers would refuse is simplified, and gets a hash to keep it unique.
fn valid_name(name: String) -> String {
    if ToolSpec::is_valid_name(&name) {
        return name;
    }
    let plain = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    format!("{}_{}", String::from_iter(plain.take(57)), hex::encode(&Sha256::digest(&name)[..3]))
}
