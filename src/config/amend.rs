//! Adds keys to a settings file, and keeps the comments and the layout that people gave it.

use std::collections::BTreeMap;
use std::path::Path;

use config::Value;
use toml_edit::{DocumentMut, Item, Table};

use super::checker::valid;
use super::file::NAMES;
use super::layers::Layer;
use super::mcp::McpSettings;
use super::spelling::Keys;
use super::syntax::Syntax;
use super::variables::has_placeholder;

/// The name of the home's settings file, or `config.toml` if the home has none yet.
pub(crate) fn file_name(home: &Path) -> &'static str {
    NAMES.into_iter().map(|(name, _)| name).find(|name| home.join(name).exists()).unwrap_or(NAMES[0].0)
}

/// Whether the dotted `key` is a setting.
pub(crate) fn is_key(key: &str) -> bool {
    Keys::all().contains(key)
}

/// The text of a settings file to which keys are being added for one profile.
pub(crate) struct Amendment {
    syntax: Syntax,
    text: String,
    /// The prefix of the profile's own keys, such as `profiles.work.`.
    section: String,
    /// Whether new keys go to the top level, as those of the default profile do.
    at_top: bool,
    /// Whether a key at the top level counts as set for the profile.
    inherits: bool,
}

impl Amendment {
    pub(crate) fn new(name: &str, text: String, profile: &str) -> Self {
        let syntax = if name.ends_with(".toml") { Syntax::Toml } else { Syntax::Yaml };
        Self {
            syntax,
            text,
            section: format!("profiles.{profile}."),
            at_top: profile == "default",
            inherits: true,
        }
    }

    /// Lets a profile's own section get keys that the top level also sets.
    pub(crate) fn disregard_top_level(&mut self) {
        self.inherits = self.at_top;
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The values in `text` by dotted key, or `None` if the text cannot be parsed.
    fn keys(&self, text: &str) -> Option<BTreeMap<String, Value>> {
        self.syntax.parse(text).ok().map(|table| Layer::nested(table).0)
    }

    /// Whether the file sets `key`, or any key beneath it, at the top level or in the profile's section.
    pub(crate) fn sets(&self, key: &str) -> bool {
        self.keys(&self.text).unwrap_or_default().keys().any(|set| {
            let rest = set.strip_prefix(&self.section).or(self.inherits.then_some(set.as_str()));
            let rest = rest.and_then(|own| own.strip_prefix(key));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        })
    }

    /// Adds a key. The text changes only if the value is valid and every other key still has the value that it had.
    pub(crate) fn add(&mut self, key: &str, value: &serde_json::Value) -> Result<(), String> {
        let full = if self.at_top { key.to_owned() } else { format!("{}{key}", self.section) };
        // The variable may not be set for sedulo, which would then refuse to start.
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        if items.iter().filter_map(serde_json::Value::as_str).any(has_placeholder) {
            return Err(format!("it uses an environment variable; add `{full}` by hand"));
        }
        let text = self.with_key(&self.text, &Vec::from_iter(full.split('.')), value);
        let checked = text.and_then(|text| {
            let (before, mut after) = (self.keys(&self.text)?, self.keys(&text)?);
            let stored = after.remove(&full).filter(|_| before == after)?;
            Some((text, stored))
        });
        let (text, stored) = checked.ok_or_else(|| {
            format!("sedulo cannot add this key without disturbing the file's layout; add `{full}` by hand")
        })?;
        valid(key, stored).map(|_| self.text = text)
    }

    /// Adds a whole MCP server, or nothing. It may use variables, since one that is not set costs only that server.
    pub(crate) fn add_mcp_server(
        &mut self,
        name: &str,
        keys: &serde_json::Map<String, serde_json::Value>,
    ) -> Result<(), String> {
        let key = format!("mcp_servers.{name}");
        if self.sets(&key) {
            return Err("it is set here already".to_owned());
        }
        // The cause is not shown, because it may quote a secret.
        let server = serde_json::from_value::<Value>(keys.clone().into()).ok();
        let server = server.and_then(|server| server.try_deserialize::<McpSettings>().ok());
        if server.ok_or("one of its values is invalid").map(|it| it.command.is_some() == it.url.is_some())? {
            return Err("it needs either `command` or `url`".to_owned());
        }
        let full = if self.at_top { key } else { format!("{}{key}", self.section) };
        let leaves = keys.iter().flat_map(|(key, value)| match value.as_object() {
            Some(table) => Vec::from_iter(table.iter().map(|(name, it)| (vec![&**key, &**name], it))),
            None => vec![(vec![&**key], value)],
        });
        let text = Vec::from_iter(leaves).into_iter().try_fold(self.text.clone(), |text, (path, value)| {
            self.with_key(&text, &Vec::from_iter(full.split('.').chain(path)), value)
        });
        let checked = text.filter(|text| {
            let Some(mut after) = self.keys(text) else { return false };
            after.retain(|key, _| !key.starts_with(&format!("{full}.")));
            self.keys(&self.text) == Some(after)
        });
        self.text = checked.ok_or_else(|| {
            format!("sedulo cannot add it without disturbing the file's layout; add `{full}` by hand")
        })?;
        Ok(())
    }

    fn with_key(&self, text: &str, path: &[&str], value: &serde_json::Value) -> Option<String> {
        match self.syntax {
            Syntax::Toml => with_toml_key(text, path, value),
            Syntax::Yaml => Some(with_yaml_key(text, path, value)),
        }
    }
}

fn with_toml_key(text: &str, path: &[&str], value: &serde_json::Value) -> Option<String> {
    let (mut document, (name, sections)) = (text.parse::<DocumentMut>().ok()?, path.split_last()?);
    let mut item = document.as_item_mut();
    for section in sections {
        let mut fresh = Table::new();
        fresh.set_implicit(true);
        item = item.as_table_like_mut()?.entry(section).or_insert(Item::Table(fresh));
    }
    // A string, number or list that is written as JSON is also valid TOML.
    item.as_table_like_mut()?.insert(name, Item::Value(value.to_string().parse().ok()?));
    Some(document.to_string())
}

/// Inserts the key as lines of text, at the end of the deepest section on its path that already exists.
fn with_yaml_key(text: &str, mut path: &[&str], value: &serde_json::Value) -> String {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let code = |line: &str| line.split('#').next().unwrap_or_default().trim().to_owned();
    let indent_of =
        |line: &str| Some(line.len() - line.trim_start().len()).filter(|_| !code(line).is_empty());
    let (mut block, mut indent) = (0..lines.len(), 0);
    while let [section, rest @ ..] = path
        && let Some(at) = block
            .clone()
            .find(|&at| indent_of(&lines[at]) == Some(indent) && code(&lines[at]) == format!("{section}:"))
        && !rest.is_empty()
    {
        let end = (at + 1..block.end).find(|&next| indent_of(&lines[next]).is_some_and(|own| own <= indent));
        block = at + 1..end.unwrap_or(block.end);
        indent = lines[block.clone()].iter().find_map(|line| indent_of(line)).unwrap_or(indent + 2);
        path = rest;
    }
    let added = path.iter().enumerate().map(|(depth, name)| {
        let value = if depth + 1 == path.len() { format!(" {value}") } else { String::new() };
        format!("{}{name}:{value}", " ".repeat(indent + 2 * depth))
    });
    lines.splice(block.end..block.end, added);
    lines.join("\n") + "\n"
}
