//! Finds the endpoint for each purpose. Endpoints on the same server share its concurrency limit.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::num::NonZeroU32;
use std::sync::Arc;

use parking_lot::Mutex;

use super::ErasedModel;
use super::cooldown::Cooldown;
use super::endpoint::{Backend, Common, Endpoint};
use super::http::HttpModel;
use super::provider::Server;
use super::rate_limiter::RateLimiter;
use crate::base::error::{Error, Result};
use crate::config::{Environment, ModelSettings, Provider, Settings};
use crate::transcript::Purpose;

/// Once there are this many endpoints, those that nobody uses are dropped.
const KEPT_ENDPOINTS: usize = 64;

pub(crate) type HostModels = HashMap<Purpose, Arc<dyn ErasedModel>>;

/// All the models of a runtime.
pub(crate) struct Models {
    hosted: HashMap<Purpose, Arc<Endpoint>>,
    environment: Environment,
    common: Common,
    remote: Mutex<Remote>,
}

#[derive(Default)]
struct Remote {
    endpoints: Vec<(ModelSettings, Arc<Endpoint>)>,
    /// The concurrency limit of each server, by its scheme, host and port.
    limiters: HashMap<String, Arc<RateLimiter>>,
    /// The cooldown of each caller, by a hash of the server and the key.
    cooldowns: HashMap<u64, Arc<Cooldown>>,
}

impl Models {
    pub(crate) fn new(
        host_models: HostModels,
        settings: &Settings,
        environment: Environment,
        common: Common,
    ) -> Self {
        let hosted = host_models.into_iter().map(|(purpose, model)| {
            let settings = section(settings, purpose).1.inheriting(&settings.model);
            let limiter = Arc::new(RateLimiter::new(concurrency(&settings)));
            (
                purpose,
                Arc::new(Endpoint::new(
                    Backend::Host(model),
                    &settings,
                    limiter,
                    Arc::default(),
                    common.clone(),
                )),
            )
        });
        Self { hosted: hosted.collect(), environment, common, remote: Mutex::default() }
    }

    /// Whether the agent's model is the host's own, which no setting can replace.
    pub(crate) fn is_hosted(&self) -> bool {
        self.hosted.contains_key(&Purpose::Main)
    }

    /// The endpoint for `purpose`. If `name` is given, it is the endpoint of that model on the same server.
    pub(crate) fn endpoint(
        &self,
        settings: &Settings,
        purpose: Purpose,
        name: Option<&str>,
    ) -> Result<Arc<Endpoint>> {
        let (section, own) = section(settings, purpose);
        let names_server = section != "model" && (own.provider.is_some() || own.base_url.is_some());
        let hosted = self.hosted.get(&purpose).or(self.hosted.get(&Purpose::Main).filter(|_| !names_server));
        match (hosted, name) {
            (Some(endpoint), Some(name)) if name != endpoint.name() => Err(Error::InvalidInput(format!(
                "there is no server on which to find the model `{name}`; register it with `model_for`"
            ))),
            (Some(endpoint), _) => Ok(endpoint.clone()),
            (None, _) => {
                let own = ModelSettings {
                    name: name.map(str::to_owned).or_else(|| own.name.clone()),
                    ..own.clone()
                };
                self.remote(own.inheriting(&settings.model), section)
            }
        }
    }

    /// Says which model the agent would use, on which server and with which key. It contacts nothing.
    pub(crate) fn describe(&self, settings: &Settings) -> Result<String> {
        if let Some(endpoint) = self.hosted.get(&Purpose::Main) {
            return Ok(endpoint.name().to_owned());
        }
        let server = Server::resolve(&settings.model, "model", &self.environment)?;
        let key =
            server.key_variable.as_ref().map(|name| format!(", with the key in {name}")).unwrap_or_default();
        Ok(format!("{} at {}{key}", server.model, server.origin()))
    }

    fn remote(&self, settings: ModelSettings, section: &str) -> Result<Arc<Endpoint>> {
        let mut remote = self.remote.lock();
        if let Some((_, endpoint)) = remote.endpoints.iter().find(|(known, _)| *known == settings) {
            return Ok(endpoint.clone());
        }
        let server = Server::resolve(&settings, section, &self.environment)?;
        let limiter = remote.limiters.entry(server.origin());
        let limiter = limiter.or_insert_with(|| Arc::new(RateLimiter::new(concurrency(&settings)))).clone();
        let caller = remote.cooldowns.hasher().hash_one(server.caller());
        let cooldown = remote.cooldowns.entry(caller).or_default().clone();
        let backend = Backend::Http(Arc::new(HttpModel::new(server, &settings)));
        let endpoint = Arc::new(Endpoint::new(backend, &settings, limiter, cooldown, self.common.clone()));
        if endpoint.prices().is_incomplete() {
            return Err(Error::Settings(format!(
                "the catalogue has no price for {}, so `{section}.price` needs both `input` and `output`",
                endpoint.name_in_messages()
            )));
        }
        if remote.endpoints.len() >= KEPT_ENDPOINTS {
            remote.endpoints.retain(|(_, endpoint)| Arc::strong_count(endpoint) > 1);
            let clock = &self.common.clock;
            remote.cooldowns.retain(|_, it| Arc::strong_count(it) > 1 || it.end(clock).is_some());
            remote.limiters.retain(|_, limiter| Arc::strong_count(limiter) > 1);
        }
        remote.endpoints.push((settings, endpoint.clone()));
        Ok(endpoint)
    }
}

/// The name and the settings of the section that describes the model for `purpose`.
fn section(settings: &Settings, purpose: Purpose) -> (&'static str, &ModelSettings) {
    match purpose {
        Purpose::Main | Purpose::Trial => ("model", &settings.model),
        Purpose::Judge => ("auxiliary.goal_judge", &settings.auxiliary.goal_judge),
        Purpose::Curator => ("auxiliary.curator", &settings.auxiliary.curator),
        Purpose::Compression => ("auxiliary.compression", &settings.auxiliary.compression),
        Purpose::Review => ("auxiliary.background_review", &settings.auxiliary.background_review),
    }
}

fn concurrency(settings: &ModelSettings) -> u32 {
    let default = if settings.provider == Some(Provider::Ollama) { 1 } else { 256 };
    settings.max_concurrency.map_or(default, NonZeroU32::get)
}
