//! Limits how many sessions each profile may run at once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use sedulo::{Profile, SessionId};

use crate::server::problem::{Answer, Problem};

/// For each profile, the sessions that requests are about to start. `None` is a session that has no id yet.
type Admitted = Arc<Mutex<HashMap<String, Vec<Option<SessionId>>>>>;

pub struct RunningSessions {
    limit: usize,
    admitted: Admitted,
}

/// Counts a session as running until this is dropped. By then the runtime counts it, if it has started.
pub struct Starting {
    admitted: Admitted,
    profile: String,
    session: Option<SessionId>,
}

impl RunningSessions {
    pub fn new(limit: usize) -> Self {
        Self { limit, admitted: Admitted::default() }
    }

    /// Lets a session start unless the profile is at its limit. A session that is already running is always admitted.
    pub fn admit(&self, profile: &Profile, session: Option<SessionId>) -> Answer<Starting> {
        let mut all = self.admitted.lock();
        let (starting, running) =
            (all.entry(profile.name().to_owned()).or_default(), profile.running_sessions());
        let known = HashSet::<&SessionId>::from_iter(running.iter().chain(starting.iter().flatten()));
        let count = known.len() + starting.iter().filter(|session| session.is_none()).count();
        if count >= self.limit && session.as_ref().is_none_or(|session| !known.contains(session)) {
            return Err(Problem::busy(format!(
                "this profile has {count} sessions running; wait for one to end, stop one, or raise \
                 `server.max_running_sessions_per_profile`"
            )));
        }
        starting.push(session.clone());
        Ok(Starting { admitted: self.admitted.clone(), profile: profile.name().to_owned(), session })
    }
}

impl Drop for Starting {
    fn drop(&mut self) {
        if let Some(starting) = self.admitted.lock().get_mut(&self.profile)
            && let Some(position) = starting.iter().position(|session| *session == self.session)
        {
            starting.swap_remove(position);
        }
    }
}
