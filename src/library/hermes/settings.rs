//! Imports those settings of Hermes Agent that sedulo also has. API keys are never copied.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Importer, MAX_TEXT_BYTES};
use crate::base::error::Result;
use crate::config::{self, Amendment, Provider};
use crate::learning::skills::yaml::{as_written, bounded_options};

/// No setting has a longer dotted key. Each key repeats those above it, so longer ones could take much memory.
const MAX_KEY_BYTES: usize = 200;
/// Hermes Agent's defaults for ageing, in days. They are longer than sedulo's, and are imported so that the first
/// curator run does not archive many of the imported skills.
const THEIR_DEFAULTS: [(&str, u32); 2] =
    [("curator.stale_after_days", 30), ("curator.archive_after_days", 90)];
const SAME_SECTIONS: [&str; 7] =
    ["compression.", "delegation.", "learning.", "memory.", "skills.", "curator.", "goals."];

impl Importer<'_> {
    /// Imports the settings, and returns the limits that the two memories have under the new settings.
    pub(super) fn settings(&mut self) -> Result<[usize; 2]> {
        let mut theirs = self
            .read("config.yaml", MAX_TEXT_BYTES)
            .and_then(|text| flat(&text.unwrap_or_default()))
            .unwrap_or_else(|cause| {
                self.report_skipped("config.yaml", cause);
                BTreeMap::new()
            });
        for (key, days) in THEIR_DEFAULTS {
            theirs.entry(key.to_owned()).or_insert(days.into());
        }
        theirs.retain(|key, _| !key.starts_with("mcp_servers."));
        self.adapt(&mut theirs);
        let name = config::file_name(self.library.folder.settings_home());
        let mut file =
            Amendment::new(name, self.draft.text(name)?.unwrap_or_default(), &self.library.profile);
        if self.is_named_profile {
            file.disregard_top_level();
        }
        // A model that is already configured is left alone, because a mix of two servers' settings would work for
        // neither.
        let has_model = file.sets("model");
        let own_models = ["goal_judge", "background_review", "curator", "compression"]
            .map(|task| format!("auxiliary.{task}"));
        let own_models: Vec<_> = own_models.into_iter().filter(|section| file.sets(section)).collect();
        let (mut added, mut foreign) = (BTreeMap::new(), Vec::new());
        for (their_key, value) in theirs {
            let Some(key) = our_key(&their_key).filter(|key| config::is_key(key)) else {
                if their_key.ends_with("api_key") {
                    self.report_skipped(
                        &their_key,
                        "keys are not copied; put it in a variable named by `api_key_env`",
                    );
                } else {
                    foreign.push(their_key);
                }
                continue;
            };
            let of_model = key.starts_with("model.") || key.starts_with("auxiliary.");
            let outcome = if file.sets(&key) {
                Err("it is set here already".to_owned())
            } else if (of_model && has_model) || own_models.iter().any(|section| key.starts_with(section)) {
                Err("a model is set here already".to_owned())
            } else {
                file.add(&key, &value)
            };
            match outcome {
                Ok(()) => {
                    self.report.imported.push(format!("setting {key} = {value}"));
                    added.insert(key, value);
                }
                Err(why) => self.report_skipped(format_args!("setting {their_key}"), why),
            }
        }
        if !foreign.is_empty() {
            self.report_skipped(
                format_args!("settings {}", foreign.join(", ")),
                "sedulo has no such settings",
            );
        }
        if self.mcp_servers(&mut file) || !added.is_empty() {
            self.draft.write(name, file.text())?;
        }
        let memory = &self.library.settings.memory;
        let limits = [
            ("memory.memory_char_limit", memory.memory_char_limit),
            ("memory.user_char_limit", memory.user_char_limit),
        ];
        Ok(limits
            .map(|(key, ours)| added.get(key).and_then(Value::as_u64).map_or(ours.get(), |new| new as usize)))
    }
}

impl Importer<'_> {
    /// Removes or rewrites the settings that would have a different meaning in sedulo.
    fn adapt(&mut self, theirs: &mut BTreeMap<String, Value>) {
        let texts = |value: Value| serde_json::from_value::<Vec<String>>(value).ok();
        self.disabled = theirs.remove("skills.disabled").and_then(texts).unwrap_or_default();
        for folder in
            theirs.get_mut("skills.external_dirs").and_then(Value::as_array_mut).into_iter().flatten()
        {
            if let Some(path) = folder.as_str().filter(|path| !path.starts_with('~')) {
                *folder = self.source.join(path).to_string_lossy().into();
            }
        }
        for key in ["memory.write_approval", "skills.write_approval"] {
            if theirs.remove(key) == Some(true.into()) {
                theirs.insert("learning.approval".to_owned(), true.into());
            }
        }
        let sections = theirs.keys().filter_map(|key| key.strip_suffix(".provider")).map(str::to_owned);
        for section in sections.collect::<Vec<_>>() {
            let (key, has_address) =
                (format!("{section}.provider"), theirs.contains_key(&format!("{section}.base_url")));
            let Some(provider) = theirs.get(&key).filter(|_| config::is_key(&key)).cloned() else { continue };
            if Provider::deserialize(&provider).is_ok() {
                continue;
            } else if has_address {
                theirs.insert(key, "custom".into());
                continue;
            }
            // The provider is unknown, so its model's name is useless. If this is the main model, the auxiliary
            // models may depend on it, and are dropped too.
            let depends_on_it = |key: &str| section == "model" && key.starts_with("auxiliary.");
            theirs.retain(|key, _| {
                key.ends_with("api_key") || !(key.starts_with(&format!("{section}.")) || depends_on_it(key))
            });
            self.report_skipped(
                format_args!("settings {section}.*"),
                format_args!("sedulo has no provider {provider}; set `{section}.base_url`"),
            );
        }
    }
}

/// Translates a key of Hermes Agent into the sedulo key that it would correspond to.
fn our_key(theirs: &str) -> Option<String> {
    let (section, name) = theirs.rsplit_once('.').unwrap_or((theirs, "default"));
    let of_model = section == "model" || section.starts_with("auxiliary.");
    match name {
        "default" | "model" if of_model => Some(format!("{section}.name")),
        "provider" | "base_url" | "context_length" if of_model => Some(theirs.to_owned()),
        _ if theirs == "delegation.max_spawn_depth" => Some("delegation.max_depth".to_owned()),
        _ if theirs == "agent.max_turns" => Some("agent.max_iterations".to_owned()),
        _ if theirs == "terminal.timeout" || SAME_SECTIONS.iter().any(|same| theirs.starts_with(same)) => {
            Some(theirs.to_owned())
        }
        _ => None,
    }
}

/// Parses YAML into dotted keys and their values, skipping empty ones. The error quotes nothing, because the file may
/// hold a secret.
fn flat(yaml: &str) -> Result<BTreeMap<String, Value>, String> {
    let parsed =
        serde_saphyr::from_str_with_options::<Option<BTreeMap<String, Value>>>(yaml, bounded_options(yaml))
            .map_err(|cause| {
            format!(
                "line {} is not valid YAML; fix it and import again",
                cause.location().map_or(1, |at| at.line())
            )
        })?;
    let (mut keys, written) =
        (dotted(parsed.unwrap_or_default()), dotted(as_written(yaml).unwrap_or_default()));
    // Names are text even if they look like numbers, as in `default: 4.10`. Every list is one of names.
    for (key, text) in written {
        let is_name = matches!(key.rsplit('.').next(), Some("default" | "model" | "provider"));
        if let Some(value) = keys.get_mut(&key).filter(|value| is_name || value.is_array()) {
            *value = text;
        }
    }
    Ok(keys)
}

fn dotted(table: BTreeMap<String, Value>) -> BTreeMap<String, Value> {
    let (mut pending, mut keys) = (Vec::from_iter(table), BTreeMap::new());
    while let Some((key, value)) = pending.pop() {
        match value {
            Value::Object(inner) if key.len() <= MAX_KEY_BYTES => {
                pending.extend(inner.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)))
            }
            Value::Null => {}
            _ if value == ""
                || value == "auto"
                || value == Value::Array(Vec::new())
                || key.starts_with('_') => {}
            _ => drop(keys.insert(key, value)),
        }
    }
    keys
}
