//! What a route's handler knows about its request: who sent it, and which profile and session its path names.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use axum::http::HeaderMap;
use sedulo::{Profile, Session, SessionId};

use super::app::App;
use super::problem::{Answer, Problem};
use super::tokens::Caller;

/// A request that has passed the checks.
pub struct Call {
    pub app: Arc<App>,
    pub caller: Caller,
    pub headers: HeaderMap,
    pub parameters: HashMap<String, String>,
}

impl Call {
    pub fn text(&self, parameter: &str) -> &str {
        self.parameters.get(parameter).map_or("", String::as_str)
    }

    pub fn parse<T: FromStr<Err = sedulo::Error>>(&self, parameter: &str) -> Answer<T> {
        Ok(self.text(parameter).parse()?)
    }

    /// The profile that the path names.
    pub fn profile(&self) -> Answer<Profile> {
        self.profile_named(self.text("profile"))
    }

    pub fn profile_named(&self, name: &str) -> Answer<Profile> {
        match self.caller.own_profile() {
            Some(own) if own != name => {
                Err(Problem::forbidden(format!("this token reaches only the profile `{own}`")))
            }
            _ => Ok(self.app.runtime.profile(name)?),
        }
    }

    pub fn session_id(&self) -> SessionId {
        self.text("session").into()
    }

    /// The session that the path names, if the caller may make it work.
    pub async fn session(&self) -> Answer<Session> {
        self.drive(&self.profile()?, self.session_id()).await
    }

    pub async fn drive(&self, profile: &Profile, id: SessionId) -> Answer<Session> {
        self.app.roots.admit(&self.caller, profile, profile.session_info(&id).await?.workspace.as_ref())?;
        Ok(profile.resume_session(id).await?)
    }
}
