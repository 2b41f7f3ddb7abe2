//! Small values that a host keeps in the runtime's storage.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::core::Core;
use super::profile::Profile;
use crate::base::clock::later;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::storage::Swap;

const MAX_KEY_BYTES: usize = 512;

/// A map from keys to values, which every process on the same storage shares. [`Runtime::table`](crate::Runtime::table)
/// returns one.
///
/// Values are stored and compared as JSON, so equal values must serialise to the same text.
pub struct Table<T> {
    core: Arc<Core>,
    name: String,
    lifetime: Option<Duration>,
    session: Option<SessionId>,
    profile: Option<String>,
    values: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Table<T> {
    pub(crate) fn new(core: Arc<Core>, name: String) -> Self {
        Self { core, name, lifetime: None, session: None, profile: None, values: PhantomData }
    }

    /// Makes the values that are set through this handle expire after `lifetime`.
    #[must_use]
    pub fn expiring_after(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// Makes the values that are set through this handle be deleted together with `session`.
    #[must_use]
    pub fn tied_to(self, session: SessionId) -> Self {
        Self { session: Some(session), ..self }
    }

    /// Makes the values that are set through this handle be deleted when `profile` is [erased](Profile::erase).
    #[must_use]
    pub fn erased_with(self, profile: &Profile) -> Self {
        Self { profile: Some(profile.name().to_owned()), ..self }
    }

    /// Returns the value of a key, if it has one.
    pub async fn get(&self, key: &str) -> Result<Option<T>> {
        Ok(self.read(Some(key)).await?.pop().map(|(_, value)| value))
    }

    /// Returns every key with its value, sorted by key.
    pub async fn all(&self) -> Result<Vec<(String, T)>> {
        self.read(None).await
    }

    /// Sets a key to `value` if it now holds `expected`, and returns whether it did. In both arguments, `None` stands
    /// for a key that is absent.
    pub async fn swap(&self, key: &str, expected: Option<&T>, value: Option<&T>) -> Result<bool> {
        self.validate_key(key)?;
        let json = |value: Option<&T>| {
            let json = value.map(serde_json::to_string).transpose();
            json.map_err(|cause| Error::InvalidInput(format!("the value cannot be stored as JSON: {cause}")))
        };
        let services = &self.core.services;
        let now = services.clock.now();
        let swap = Swap {
            table: self.name.clone(),
            key: key.to_owned(),
            expected: json(expected)?,
            value: json(value)?,
            now,
            expires: self.lifetime.map(|lifetime| later(now, lifetime)),
            session: self.session.clone(),
            profile: self.profile.clone(),
        };
        services.storage.swap(swap).await
    }

    async fn read(&self, key: Option<&str>) -> Result<Vec<(String, T)>> {
        self.validate_key(key.unwrap_or_default())?;
        let services = &self.core.services;
        let parse = |(key, json): (String, String)| match serde_json::from_str(&json) {
            Ok(value) => Ok((key, value)),
            Err(cause) => Err(Error::Storage(format!(
                "`{key}` in the table `{}` is of another type: {cause}",
                self.name
            ))),
        };
        services.storage.values(&self.name, key, services.clock.now()).await?.into_iter().map(parse).collect()
    }

    fn validate_key(&self, key: &str) -> Result<()> {
        match [key, &self.name].iter().all(|text| text.len() <= MAX_KEY_BYTES && !text.contains('\0')) {
            true => Ok(()),
            false => Err(Error::InvalidInput(format!(
                "a key has at most {MAX_KEY_BYTES} bytes, and no NUL; use a shorter, plain one"
            ))),
        }
    }
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        let (core, name) = (self.core.clone(), self.name.clone());
        let (session, profile) = (self.session.clone(), self.profile.clone());
        Self { core, name, lifetime: self.lifetime, session, profile, values: PhantomData }
    }
}

impl<T> fmt::Debug for Table<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Table").field(&self.name).finish()
    }
}
