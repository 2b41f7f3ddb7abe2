//! The MCP servers that a host has given to one session. They are held only in memory, because their settings may hold
//! secrets.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::server::Server;
use super::{Mcp, Offer};
use crate::base::secrets::Secrets;
use crate::config::McpServerSpec;

/// A session's own servers. A clone shares their connections, and the last one to be dropped ends them.
#[derive(Clone, Default)]
pub(crate) struct SessionServers(OnceLock<Arc<[Arc<Server>]>>);

impl SessionServers {
    /// Takes these servers, unless the session has some already. This starts nothing.
    pub(crate) fn set(&self, specs: &[McpServerSpec], mcp: &Mcp) {
        let server = |(name, settings)| {
            Server::new(name, &settings, mcp.folder.join(format!("{name}.session")), None, &mcp.spawn)
        };
        if !specs.is_empty() {
            self.0
                .get_or_init(|| specs.iter().filter_map(|it| it.under(&mcp.settings)).map(server).collect());
        }
    }

    pub(super) fn all(&self) -> &[Arc<Server>] {
        self.0.get().map_or(&[], |servers| servers)
    }

    /// Returns `known` together with the secrets that these servers are given.
    pub(crate) fn add_secrets(&self, known: &Arc<Secrets>) -> Arc<Secrets> {
        if self.all().is_empty() {
            return known.clone();
        }
        let mut secrets = known.for_session();
        self.all().iter().for_each(|server| server.settings.add_secrets(None, &mut secrets));
        Arc::new(secrets)
    }

    /// Masks the servers' secrets in what they say about themselves, which is stored with the session or shown.
    pub(crate) fn mask(&self, mut offer: Offer, known: &Arc<Secrets>) -> Offer {
        if !self.all().is_empty() {
            let secrets = self.add_secrets(known);
            let descriptions = offer.tools.iter_mut().map(|tool| &mut tool.description);
            let errors = offer.servers.iter_mut().flat_map(|server| &mut server.error);
            for text in descriptions.chain(errors).chain(&mut offer.instructions) {
                *text = secrets.redact(std::mem::take(text));
            }
        }
        offer
    }
}

impl fmt::Debug for SessionServers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.all().iter().map(|server| &server.name)).finish()
    }
}
