//! What a route's handler knows about its request: who sent it, and which profile and session its path names.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use axum::http::HeaderMap;
use sedulo::{Profile, Session, SessionId};

use super::app::App;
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
