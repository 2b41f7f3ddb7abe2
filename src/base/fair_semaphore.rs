//! A semaphore that profiles share fairly. A freed permit goes to the waiting profile that holds the fewest.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::wait_total::WaitTotal;

/// Clones share the same permits.
#[derive(Clone)]
pub(crate) struct FairSemaphore(Arc<Mutex<State>>);

/// Permits that are kept for the profiles that hold few, so that those need not wait for another's long work to end.
#[derive(Clone, Copy)]
pub(crate) enum Reserve {
    None,
    /// An eighth of the limit, from the time that a second profile asks. This is for a limit that must not be passed.
    WithinLimit,
    /// A quarter of the limit, in addition to it.
    AboveLimit,
}

struct State {
    limit: usize,
    reserve: Reserve,
    taken: usize,
    /// The profiles that hold a permit or wait for one.
    shares: HashMap<Arc<str>, Share>,
    /// The profiles that wait, in the order in which they are served.
    queue: BTreeMap<Place, Arc<str>>,
    /// Numbers the requests and the places in the queue.
    counter: u64,
    first_profile: Option<Arc<str>>,
    has_second_profile: bool,
    waited: Option<WaitTotal>,
}

/// How many permits a profile holds, and then when that last changed.
type Place = (usize, u64);

#[derive(Default)]
struct Share {
    held: usize,
    /// The profile's waiting requests, by their numbers.
    waiting: BTreeMap<u64, oneshot::Sender<()>>,
    place: Option<Place>,
}

/// A permit, which is given back when this is dropped. Within [`FairSemaphore::acquire`] it is a waiting request.
pub(crate) struct FairPermit {
    semaphore: FairSemaphore,
    profile: Arc<str>,
    request: u64,
}

impl FairSemaphore {
    pub(crate) fn new(limit: usize, reserve: Reserve) -> Self {
        let (shares, queue) = Default::default();
        Self(Arc::new(Mutex::new(State {
            limit,
            reserve,
            taken: 0,
            shares,
            queue,
            counter: 0,
            first_profile: None,
            has_second_profile: false,
            waited: None,
        })))
    }

    /// Adds the time that requests wait for a permit to `total`.
    pub(crate) fn timed_by(self, total: WaitTotal) -> Self {
        self.0.lock().waited = Some(total);
        self
    }

    pub(crate) fn taken(&self) -> usize {
        self.0.lock().taken
    }

    /// How many permits are free within the limit.
    pub(crate) fn available(&self) -> usize {
        let state = self.0.lock();
        state.limit.saturating_sub(state.taken)
    }

    /// Whether a profile holds fewer permits than the average of those that hold or want any.
    pub(crate) fn holds_few(&self, profile: &str) -> bool {
        let state = self.0.lock();
        state.held_by(profile) * state.shares.len() < state.taken
    }

    pub(crate) fn try_acquire(&self, profile: &Arc<str>) -> Option<FairPermit> {
        let mut state = self.0.lock();
        if !state.has_second_profile {
            state.has_second_profile = state.first_profile.get_or_insert_with(|| profile.clone()) != profile;
        }
        if !state.has_room_for(state.held_by(profile)) {
            return None;
        }
        state.taken += 1;
        state.shares.entry(profile.clone()).or_default().held += 1;
        Some(FairPermit { semaphore: self.clone(), profile: profile.clone(), request: state.next_number() })
    }

    pub(crate) async fn acquire(&self, profile: &Arc<str>) -> FairPermit {
        if let Some(permit) = self.try_acquire(profile) {
            return permit;
        }
        let (grant, granted) = oneshot::channel();
        let request = self.0.lock().enqueue(profile, grant);
        let permit = FairPermit { semaphore: self.clone(), profile: profile.clone(), request };
        let total = self.0.lock().waited.clone();
        let _waiting = total.as_ref().map(WaitTotal::begin);
        let _ = granted.await;
        permit
    }
}

impl State {
    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn held_by(&self, profile: &str) -> usize {
        self.shares.get(profile).map_or(0, |share| share.held)
    }

    /// Whether a profile that holds `held` permits may take another. It may use a quarter of the reserve.
    fn has_room_for(&self, held: usize) -> bool {
        let (open, reserved) = match self.reserve {
            Reserve::WithinLimit if self.has_second_profile => (self.limit - self.limit / 8, self.limit / 8),
            Reserve::AboveLimit => (self.limit, self.limit.div_ceil(4)),
            _ => (self.limit, 0),
        };
        self.taken < open || (self.taken - open < reserved && held < reserved.div_ceil(4))
    }

    /// Adds a waiting request, and returns its number.
    fn enqueue(&mut self, profile: &Arc<str>, grant: oneshot::Sender<()>) -> u64 {
        let request = self.next_number();
        let share = self.shares.entry(profile.clone()).or_default();
        share.waiting.insert(request, grant);
        if share.place.is_none() {
            self.requeue(profile);
        }
        // A permit may have been freed since the caller last looked.
        self.serve();
        request
    }

    /// Puts a profile behind the others that hold as many permits, or takes it out of the queue if it wants none.
    fn requeue(&mut self, profile: &Arc<str>) {
        let number = self.next_number();
        let Some(share) = self.shares.get_mut(profile) else { return };
        if let Some(place) = share.place.take() {
            self.queue.remove(&place);
        }
        if !share.waiting.is_empty() {
            self.queue.insert(*share.place.insert((share.held, number)), profile.clone());
        } else if share.held == 0 {
            self.shares.remove(profile);
        }
    }

    /// Grants waiting requests for as long as there is room.
    fn serve(&mut self) {
        while let Some((&(held, _), profile)) = self.queue.first_key_value()
            && self.has_room_for(held)
        {
            let profile = profile.clone();
            let Some(share) = self.shares.get_mut(&profile) else { return };
            if let Some((_, grant)) = share.waiting.pop_first() {
                share.held += 1;
                self.taken += 1;
                let _ = grant.send(());
            }
            self.requeue(&profile);
        }
    }
}

impl Drop for FairPermit {
    fn drop(&mut self) {
        let state = &mut *self.semaphore.0.lock();
        let Some(share) = state.shares.get_mut(&self.profile) else { return };
        if share.waiting.remove(&self.request).is_none() {
            share.held -= 1;
            state.taken -= 1;
        }
        state.requeue(&self.profile);
        state.serve();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn take_all(semaphore: &FairSemaphore, profile: &str) -> Vec<FairPermit> {
        std::iter::from_fn(|| semaphore.try_acquire(&profile.into())).collect()
    }

    #[test]
    fn a_reserve_costs_a_lone_profile_nothing() {
        let semaphore = FairSemaphore::new(64, Reserve::WithinLimit);
        assert_eq!(take_all(&semaphore, "ann").len(), 64);
        drop(take_all(&semaphore, "bob"));
        let held = ["ann", "bob", "cy"].map(|profile| take_all(&semaphore, profile));
        assert_eq!(held.each_ref().map(Vec::len), [56, 2, 2]);
    }

    #[test]
    fn a_request_that_is_dropped_loses_no_permit_whether_or_not_it_was_granted() {
        let (semaphore, ann) = (FairSemaphore::new(1, Reserve::None), Arc::from("ann"));
        let held = semaphore.try_acquire(&ann);
        let mut requests = [(); 2].map(|()| Box::pin(semaphore.acquire(&ann)));
        assert!(requests.iter_mut().all(|request| request.now_or_never().is_none()));
        let [granted, waiting] = requests;
        drop((held, waiting));
        assert_eq!(semaphore.taken(), 1);
        drop(granted);
        assert!(semaphore.taken() == 0 && semaphore.0.lock().shares.is_empty());
    }
}
