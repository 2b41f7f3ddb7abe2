//! Decides whether there is room for another review.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use crate::model::Endpoint;

/// This many may always run for one server. They still give way to users' calls, in the server's rate limiter.
const ALWAYS: usize = 16;
/// The most for a self-hosted server of unknown capacity.
const FOR_SELF_HOSTED: usize = 4;
/// Each running review holds a conversation, so there is a limit whatever the servers can take.
const MOST: usize = 1024;

pub(super) struct Room {
    /// The limit from the settings, which replaces all others.
    fixed: Option<NonZeroUsize>,
    running: usize,
    by_server: HashMap<ServerKey, usize>,
}

/// This is `None` for a review whose model cannot be found. Such a review fails without a call.
pub(super) type ServerKey = Option<usize>;

impl Room {
    pub(super) fn new(fixed: Option<NonZeroUsize>) -> Self {
        Self { fixed, running: 0, by_server: HashMap::new() }
    }

    pub(super) fn is_left_for(&self, model: Option<&Endpoint>) -> bool {
        if let Some(limit) = self.fixed {
            return self.running < limit.get();
        }
        let on_server = self.by_server.get(&model.map(Endpoint::server_key)).copied().unwrap_or(0);
        let limit =
            model.map_or(Some(0), Endpoint::headroom).map_or(FOR_SELF_HOSTED, |room| room.max(ALWAYS));
        on_server < limit && self.running < MOST
    }

    pub(super) fn take(&mut self, model: Option<&Endpoint>) -> ServerKey {
        let server = model.map(Endpoint::server_key);
        self.running += 1;
        *self.by_server.entry(server).or_default() += 1;
        server
    }

    pub(super) fn give_back(&mut self, server: ServerKey) {
        self.running -= 1;
        self.by_server.entry(server).and_modify(|running| *running -= 1);
        self.by_server.retain(|_, running| *running > 0);
    }
}
