//! Counts the open connections by whose token they last carried.
//!
//! A connection is anonymous until it carries a valid token. Anonymous connections have room of their own, in which a
//! new one displaces the oldest. So idle ones never keep a request with a token out.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::server::problem::{Answer, Problem};

/// The last eighth of the connections is kept for the owner, and for profiles that have fewer than this many.
const FEW: usize = 8;

pub struct Connections(Arc<Mutex<State>>);

/// The profile whose token a connection carried, or `None` for the owner.
type Holder = Option<String>;

#[derive(Default)]
struct State {
    limit: usize,
    limit_per_profile: usize,
    accepted: u64,
    /// The anonymous connections by their numbers, each with the token that closes it.
    anonymous: BTreeMap<u64, CancellationToken>,
    /// The other connections by their numbers.
    holders: HashMap<u64, Holder>,
    counts: HashMap<Holder, usize>,
}

/// One open connection, which is counted until this is dropped. Each of its requests has it as an extension.
pub struct Connection {
    state: Arc<Mutex<State>>,
    number: u64,
    /// Cancelled when the connection must close to make room.
    pub displaced: CancellationToken,
}

impl Connections {
    pub fn new(limit: usize, limit_per_profile: usize) -> Self {
        Self(Arc::new(Mutex::new(State { limit, limit_per_profile, ..State::default() })))
    }

    /// Counts a new connection as anonymous. If that makes more than `max_anonymous`, the oldest is displaced.
    pub fn accept(&self, max_anonymous: usize) -> Connection {
        let (mut state, displaced) = (self.0.lock(), CancellationToken::new());
        if state.anonymous.len() >= max_anonymous {
            state.displace_oldest();
        }
        state.accepted += 1;
        let number = state.accepted;
        state.anonymous.insert(number, displaced.clone());
        Connection { state: self.0.clone(), number, displaced }
    }

    /// Closes the oldest anonymous connection. Returns whether there was one.
    pub fn displace_oldest(&self) -> bool {
        self.0.lock().displace_oldest()
    }
}

impl State {
    fn displace_oldest(&mut self) -> bool {
        self.anonymous.pop_first().map(|(_, displaced)| displaced.cancel()).is_some()
    }

    fn forget(&mut self, number: u64) {
        self.anonymous.remove(&number);
        if let Some(holder) = self.holders.remove(&number) {
            self.counts.entry(holder).and_modify(|count| *count -= 1);
        }
    }
}

impl Connection {
    /// Counts the connection as a profile's, or with `None` as the owner's. It fails if that would pass a limit. A proxy
    /// may send the requests of several profiles over one connection, so each request calls this.
    pub fn assign_to(&self, profile: Option<&str>) -> Answer<()> {
        let mut state = self.state.lock();
        let current = state.holders.get(&self.number);
        if current.is_some_and(|holder| holder.as_deref() == profile) {
            return Ok(());
        }
        let (holder, others) =
            (profile.map(str::to_owned), state.holders.len() - usize::from(current.is_some()));
        let own = state.counts.get(&holder).copied().unwrap_or_default();
        let reserved = if profile.is_some() && own >= FEW { state.limit / 8 } else { 0 };
        if profile.is_some() && own >= state.limit_per_profile {
            return Err(Problem::busy(format!(
                "this profile has {own} connections open; close some, or raise `server.max_connections_per_profile`"
            )));
        } else if others >= state.limit - reserved {
            return Err(Problem::busy(format!(
                "{others} connections are open; try again, or raise `server.max_connections`"
            )));
        }
        state.forget(self.number);
        state.holders.insert(self.number, holder.clone());
        *state.counts.entry(holder).or_default() += 1;
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.state.lock().forget(self.number);
    }
}
