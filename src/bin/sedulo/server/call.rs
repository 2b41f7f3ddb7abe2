//! What a route's handler knows about its request: who sent it, and which profile and session its path names.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use axum::http::HeaderMap;
use sedulo::{Profile, Session, SessionId};

use super::app::App;
use super::limits::running::Starting;
use super::problem::{Answer, Problem};
use super::tokens::Caller;

/// A request whose token has been checked.
pub struct Call {
    pub app: Arc<App>,
    pub caller: Caller,
    pub headers: HeaderMap,
    /// The values of the path's parameters, by name.
    pub parameters: HashMap<String, String>,
}

impl Call {
    /// Returns the value of a path parameter.
    pub fn text(&self, parameter: &str) -> &str {
        self.parameters.get(parameter).map_or("", String::as_str)
    }

    pub fn parse<T: FromStr<Err = sedulo::Error>>(&self, parameter: &str) -> Answer<T> {
        Ok(self.text(parameter).parse()?)
    }

    /// Returns the profile that the path names, if the caller may reach it.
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

    /// Fails if the caller's profile may run no further session. Call it before starting a turn or a goal, and keep the
    /// result until that has started. If the path names no session, this makes room for a new one.
    pub fn admit_run(&self) -> Answer<Option<Starting>> {
        let Some(name) = self.caller.own_profile() else { return Ok(None) };
        let session = self.parameters.get("session").map(|id| SessionId::from(id.as_str()));
        self.app.limits.running.admit(&self.profile_named(name)?, session).map(Some)
    }

    /// Loads the session that the path names, if the caller may run it.
    pub async fn session(&self) -> Answer<Session> {
        self.resume_session(&self.profile()?, self.session_id()).await
    }

    /// Loads a session, after checking that the caller may work in its workspace.
    pub async fn resume_session(&self, profile: &Profile, id: SessionId) -> Answer<Session> {
        self.app.roots.admit_session(&self.caller, profile, &profile.session_info(&id).await?)?;
        Ok(profile.resume_session(id).await?)
    }
}
