//! Applies a session's choice of model to its profile's settings, as one more source above all the others.

use std::fmt;
use std::sync::Arc;

use config::Value;
use reqwest::Url;

use super::layers::{Layer, deserialize};
use super::servers::Stack;
use super::{ModelSettings, Settings};
use crate::base::error::{Error, Result};
use crate::transcript::ModelChoice;

/// The sources from which a profile's settings were merged. They say which server each key was written for.
#[derive(Default)]
pub(crate) struct Sources {
    pub(super) file: Vec<Layer>,
    pub(super) variables: Layer,
    pub(super) overrides: Layer,
}

/// The sources may hold secrets, so debug output leaves them out.
impl fmt::Debug for Sources {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Sources")
    }
}

impl Settings {
    /// Returns these settings with the chosen model, and with the auxiliary models that follow from it.
    pub(crate) fn with_model(&self, choice: &ModelChoice) -> Result<Arc<Self>> {
        let effort = choice.effort.map(|effort| effort.as_str().to_owned());
        let parts = [
            ("model.provider", &choice.provider),
            ("model.name", &choice.name),
            ("model.base_url", &choice.base_url),
            ("model.effort", &effort),
        ];
        let values = parts
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), Value::from(value.as_deref()?.trim()))));
        let chosen = Layer::nested(values.collect());
        let Sources { file, variables, overrides } = &*self.sources;
        let stack = Stack::new(file.clone(), &[variables.clone(), overrides.clone(), chosen]);
        let Self { mut model, auxiliary, .. } = deserialize(&stack.layers)
            .map_err(|cause| Error::InvalidInput(format!("this model cannot be chosen: {cause}")))?;
        // The settings may have changed since the server was chosen. A key that has come since was not set for it.
        let route = model.key_route();
        if choice.key_route.as_ref().is_some_and(|then| *then != route) && route != self.model.key_route() {
            model.api_key_env = Some(ModelSettings::NO_KEY.to_owned());
            model.headers.clear();
        }
        Ok(Arc::new(Self { model, auxiliary, ..self.clone() }))
    }
}

impl ModelSettings {
    /// Describes which credentials go to which server. It holds the names of variables and headers, and no values.
    pub(crate) fn key_route(&self) -> String {
        let url = self.base_url.as_deref().and_then(|url| Url::parse(url.trim()).ok());
        let origin = url.map(|url| url.origin().ascii_serialization());
        let headers = Vec::from_iter(self.headers.keys());
        serde_json::json!([self.provider, origin, self.api_key_env, headers]).to_string()
    }
}
