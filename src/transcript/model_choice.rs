//! The model that has been chosen for one session, in place of the one in the settings.

use serde::{Deserialize, Serialize};

use super::Effort;

/// A choice of model for one session. Each part means what the `model.*` setting of the same name does, and a part that
/// is not given stays as it was. It never holds a key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct ModelChoice {
    pub(crate) provider: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) base_url: Option<String>,
    pub(crate) effort: Option<Effort>,
    /// Which variable's key went to which server when the server was chosen. See `ModelSettings::key_route`.
    pub(crate) key_route: Option<String>,
}

impl ModelChoice {
    /// Makes a choice that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the model with this name.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Chooses who serves the model, such as `anthropic`.
    pub fn provider(self, provider: impl Into<String>) -> Self {
        Self { provider: Some(provider.into().trim().to_lowercase()), ..self }
    }

    /// Chooses the address of the model's server. Its query may hold a key, so only `api-version` is stored of that.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Chooses how hard the model reasons.
    pub fn effort(self, effort: Effort) -> Self {
        Self { effort: Some(effort), ..self }
    }

    pub(crate) fn names_a_server(&self) -> bool {
        self.provider.is_some() || self.base_url.is_some()
    }

    /// Completes this choice from an earlier one.
    ///
    /// A provider and an address are kept or replaced together, because a provider's key must not follow the session
    /// to an address that it was not named for.
    pub(crate) fn over(self, earlier: &Self) -> Self {
        let other_provider = self.provider.is_some() && self.provider != earlier.provider;
        let other_address = self.base_url.is_some() && self.base_url != earlier.base_url;
        let server = if other_provider || other_address { &self } else { earlier };
        let keeps_name = !(other_provider && earlier.names_a_server() && self.base_url.is_none());
        Self {
            provider: server.provider.clone(),
            base_url: server.base_url.clone(),
            key_route: earlier.key_route.clone().filter(|_| !self.names_a_server()),
            effort: self.effort.or(earlier.effort),
            name: self.name.clone().or_else(|| earlier.name.clone().filter(|_| keeps_name)),
        }
    }

    /// Returns the choice without the parts of its address's query in which a gateway may take a key.
    pub(crate) fn without_query(&self) -> Self {
        let base_url = self.base_url.as_deref().map(|url| {
            let (address, query) = url.split_once('?').unwrap_or((url, ""));
            match query.split('&').find(|pair| pair.starts_with("api-version=")) {
                Some(version) => format!("{address}?{version}"),
                None => address.to_owned(),
            }
        });
        Self { base_url, ..self.clone() }
    }
}
