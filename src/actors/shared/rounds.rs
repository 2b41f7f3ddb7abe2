//! Serves the callers who ask for the same kind of work in rounds, one round at a time. A round serves only callers who
//! asked before it began, so what it reads is as fresh as if each had read it alone.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::messages::Waiter;
use super::worker::Worker;
use crate::base::error::{Error, Result};
use crate::storage::Pending;

type Queues<K, In, Out> = Arc<Mutex<HashMap<K, VecDeque<(In, Waiter<Out>)>>>>;

/// A key has a queue only while a task serves it, so nothing is left of a key that nobody asks about.
pub(crate) struct Rounds<K, In, Out>(Queues<K, In, Out>);

/// Readings that callers share.
pub(crate) type SharedReads<K, Out> = Rounds<K, (), Out>;

impl<K, In, Out> Default for Rounds<K, In, Out> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Clone + Eq + Hash + Send + 'static, In: Send + 'static, Out: Send + 'static> Rounds<K, In, Out> {
    /// Joins the next round for `key`, which takes at most `max_callers`. `serve` must give an outcome for each input, in
    /// order. It may also serve later callers, so it must be the same for all who use this key.
    pub(crate) fn join<F: Future<Output = Result<Vec<Result<Out>>>> + 'static>(
        &self,
        worker: &Worker,
        (key, input): (K, In),
        max_callers: usize,
        serve: impl Fn(Vec<In>) -> F + Send + 'static,
    ) -> Pending<Out> {
        let (waiter, outcome) = oneshot::channel();
        let new_key = match self.0.lock().entry(key) {
            Entry::Occupied(mut queue) => {
                queue.get_mut().push_back((input, waiter));
                None
            }
            Entry::Vacant(place) => Some(place.insert_entry([(input, waiter)].into()).key().clone()),
        };
        if new_key.is_some() {
            let mut queue = ServedQueue { queues: self.0.clone(), key: new_key };
            worker.spawn(move || async move {
                while let Some((inputs, waiters)) = queue.next_round(max_callers) {
                    match serve(inputs).await {
                        Ok(outcomes) => {
                            waiters.into_iter().zip(outcomes).for_each(|(to, it)| drop(to.send(it)))
                        }
                        Err(error) => waiters.into_iter().for_each(|to| drop(to.send(Err(error.clone())))),
                    }
                }
            });
        }
        Box::pin(async { outcome.await.unwrap_or(Err(Error::ShutDown)) })
    }
}

impl<K: Clone + Eq + Hash + Send + 'static, Out: Clone + Send + 'static> SharedReads<K, Out> {
    /// Gives the outcome of the next `read` for `key` that begins.
    pub(crate) fn read<F: Future<Output = Result<Out>> + 'static>(
        &self,
        worker: &Worker,
        key: K,
        read: impl Fn() -> F + Send + 'static,
    ) -> Pending<Out> {
        self.join(worker, (key, ()), usize::MAX, move |callers| {
            let reading = read();
            async move { reading.await.map(|value| vec![Ok(value); callers.len()]) }
        })
    }
}

/// A task's hold on its queue. If the task is dropped, as at shutdown, its callers stop waiting.
struct ServedQueue<K: Eq + Hash, In, Out> {
    queues: Queues<K, In, Out>,
    /// This is `None` once the queue has been removed.
    key: Option<K>,
}

impl<K: Eq + Hash, In, Out> ServedQueue<K, In, Out> {
    fn next_round(&mut self, max_callers: usize) -> Option<(Vec<In>, Vec<Waiter<Out>>)> {
        let mut queues = self.queues.lock();
        let queue = queues.get_mut(self.key.as_ref()?)?;
        if queue.is_empty() {
            queues.remove(&self.key.take()?);
            return None;
        }
        Some(queue.drain(..queue.len().min(max_callers)).unzip())
    }
}

impl<K: Eq + Hash, In, Out> Drop for ServedQueue<K, In, Out> {
    fn drop(&mut self) {
        let left = self.key.as_ref().and_then(|key| self.queues.lock().remove(key));
        drop(left);
    }
}
