//! Imports the MCP servers of Hermes Agent. A secret that is written in their settings is replaced by a variable.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Importer, MAX_TEXT_BYTES};
use crate::base::secrets::Secrets;
use crate::base::text::one_line;
use crate::config::{Amendment, mcp_name, variables_in};
use crate::learning::skills::yaml::bounded_options;

const MAX_SERVERS: usize = 100;
const SAME_KEYS: [&str; 8] =
    ["command", "args", "env", "url", "headers", "enabled", "timeout", "connect_timeout"];

#[derive(Default, Deserialize)]
struct Theirs {
    #[serde(default)]
    mcp_servers: Option<BTreeMap<String, Value>>,
}

/// One server in sedulo's form.
struct Server {
    name: String,
    keys: Map<String, Value>,
    /// The keys that sedulo does not have.
    foreign: Vec<String>,
    /// For each secret that was left out, where it stood and the variable that now stands there.
    secrets: Vec<(String, String)>,
}

impl Importer<'_> {
    /// Adds the servers to `file`, and returns whether there were any new ones.
    pub(super) fn mcp_servers(&mut self, file: &mut Amendment) -> bool {
        // A file that cannot be read has been reported with the other settings.
        let yaml = self.read("config.yaml", MAX_TEXT_BYTES).ok().flatten().unwrap_or_default();
        let theirs = serde_saphyr::from_str_with_options::<Theirs>(&yaml, bounded_options(&yaml));
        let mut has_added = false;
        for (at, (name, keys)) in theirs.unwrap_or_default().mcp_servers.into_iter().flatten().enumerate() {
            let what = format!("MCP server {}", one_line(&name, 64));
            let added = match Server::new(&name, keys) {
                _ if at >= MAX_SERVERS => Err(format!("at most {MAX_SERVERS} servers are imported")),
                server => server.and_then(|it| file.add_mcp_server(&it.name, &it.keys).map(|()| it)),
            };
            match added {
                Ok(server) => {
                    has_added = true;
                    self.report_server(&what, &server);
                }
                Err(why) => self.report_skipped(what, why),
            }
        }
        has_added
    }

    fn report_server(&mut self, what: &str, server: &Server) {
        let written = Value::from(server.keys.clone()).to_string();
        let needed = Vec::from_iter(std::collections::BTreeSet::from_iter(variables_in(&written)));
        let needs = if needed.is_empty() { "" } else { ", which needs the variables " };
        self.report.imported.push(format!("MCP server {}{needs}{}", server.name, needed.join(", ")));
        for (place, variable) in &server.secrets {
            let why = format!("keys are not copied; put its value in the variable {variable}");
            self.report_skipped(format_args!("{place} of {what}"), why);
        }
        if !server.foreign.is_empty() {
            let keys = server.foreign.join(", ");
            self.report_skipped(format_args!("{keys} of {what}"), "sedulo has no such settings");
        }
    }
}

impl Server {
    fn new(name: &str, theirs: Value) -> Result<Self, String> {
        if theirs["transport"] == "sse" {
            return Err(
                "sedulo does not have the transport `sse`; add its address for streamable HTTP".into()
            );
        } else if theirs["auth"] == "oauth" {
            return Err("sedulo cannot log in with OAuth; add it with a token in `headers`".into());
        }
        let Value::Object(theirs) = theirs else { return Err("it is not a section of keys".into()) };
        let mut server =
            Self { name: mcp_name(name), keys: Map::new(), foreign: Vec::new(), secrets: Vec::new() };
        for (key, value) in theirs.into_iter().filter(|(_, value)| !value.is_null() && *value != "") {
            let value = match (key.as_str(), value) {
                ("tools", choice) => {
                    // In Hermes Agent an empty list is no choice, and `include` overrules `exclude`.
                    let is_given = |key: &&str| !choice[key].is_null() && choice[key] != json!([]);
                    let Some(list) = ["include", "exclude"].into_iter().find(is_given) else { continue };
                    json!({list: choice[list]})
                }
                ("env" | "headers", Value::Object(table)) => {
                    let entry = |(name, value): (String, Value)| {
                        let text = server.text(&format!("{key}.{name}"), &name, &value);
                        (name, text)
                    };
                    Value::Object(
                        table.into_iter().filter(|(_, value)| !value.is_null()).map(entry).collect(),
                    )
                }
                ("args", Value::Array(args)) => server.arguments(&args),
                ("command" | "url", value) => server.text(&key, &key, &value),
                (key, value) if SAME_KEYS.contains(&key) => value,
                ("transport", _) => continue,
                _ => {
                    server.foreign.push(one_line(&key, 64));
                    continue;
                }
            };
            server.keys.insert(key, value);
        }
        Ok(server)
    }

    /// An argument is judged by the flag that it belongs to, as in `--token VALUE` or `--token=VALUE`.
    fn arguments(&mut self, args: &[Value]) -> Value {
        let argument = |(at, value): (usize, &Value)| {
            let before = args[..at]
                .last()
                .and_then(Value::as_str)
                .filter(|it| it.starts_with('-') && !it.contains('='));
            let place = format!("args.{}", at + 1);
            match value
                .as_str()
                .and_then(|text| text.split_once('='))
                .filter(|(name, _)| !name.contains([':', ' ']))
            {
                Some((name, value)) => {
                    let value = self.text(&place, name, &value.into());
                    format!("{name}={}", value.as_str().unwrap_or_default()).into()
                }
                None if value.as_str().is_some_and(|text| text.starts_with('-')) => {
                    self.text(&place, "", value)
                }
                None => self.text(&place, before.unwrap_or_default(), value),
            }
        };
        Value::Array(args.iter().enumerate().map(argument).collect())
    }

    /// Returns a value as text, or a variable in its place if it holds a secret. `label` is the name that it goes by.
    fn text(&mut self, place: &str, label: &str, value: &Value) -> Value {
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.replace("${env:", "${"));
        if !holds_secret(label, &text) {
            return text.into();
        }
        let own_name = place.strip_prefix("env.").or(place.strip_prefix("headers.")).unwrap_or(place);
        let variable = format!("MCP_{}_{own_name}", self.name).to_ascii_uppercase();
        let variable = variable.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        self.secrets.push((one_line(place, 64), variable.clone()));
        format!("${{{variable}}}").into()
    }
}

fn holds_secret(label: &str, text: &str) -> bool {
    // Where a variable is used, the label says nothing about the text around it.
    let label = if variables_in(text).next().is_some() { "" } else { label };
    let text =
        variables_in(text).fold(text.to_owned(), |text, name| text.replace(&format!("${{{name}}}"), "$V"));
    let mut secrets = Secrets::default();
    secrets.add_if_secret(label, &text);
    secrets.held_by(label.as_ref(), text.as_ref()) || secrets.appear_in(&text)
}
