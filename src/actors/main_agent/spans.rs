//! Finds the parent for the span of each job: the span in which the host asked for the work, or else the session's.

use futures_util::FutureExt;
use tracing::instrument::WithSubscriber;
use tracing::{Dispatch, Instrument, Span};

use crate::actors::shared::messages::Request;
use crate::journal::SessionState;

pub(super) struct Spans {
    pub(super) session: Span,
    /// The host's span for each turn that has been promised and has not ended, by the turn's number.
    turns: Vec<(u32, Span)>,
    /// The host's span for the goal's present run.
    goal: Span,
}

impl Spans {
    pub(super) fn new(session: Span) -> Self {
        Self { session, turns: Vec::new(), goal: Span::none() }
    }

    /// Keeps the span in which a request was made, if the request begins work. Call it before the request is carried out.
    pub(super) fn keep(&mut self, caller: Span, request: &Request, state: &SessionState) {
        match request {
            Request::Steer(..) if state.in_turn() => {}
            Request::UserMessage(..) | Request::Steer(..) if !caller.is_disabled() => {
                let number = state.last_promised_turn() + 1;
                // A message that was refused may have left its span under this number.
                self.turns.retain(|(turn, _)| *turn != number);
                self.turns.push((number, caller));
            }
            Request::RunGoal(..) if state.active_goal().is_none() || !caller.is_disabled() => {
                self.goal = caller
            }
            _ => {}
        }
    }

    /// Lets go of the host's spans whose work has ended, since a span closes only when nothing holds it.
    pub(super) fn release_ended(&mut self, state: &SessionState) {
        self.turns.retain(|(turn, _)| *turn > state.turns || (*turn == state.turns && state.in_turn()));
        if state.active_goal().is_none() {
            self.goal = Span::none();
        }
    }

    /// Makes a job's span under the right parent. `turn` is the turn's number, if the job is a turn.
    pub(super) fn child(&self, turn: Option<u32>, make: impl FnOnce(&Span) -> Span) -> Span {
        let own = self.turns.iter().find(|(number, _)| Some(*number) == turn);
        let host = own.map_or(&self.goal, |(_, span)| span);
        // A parent's id has a meaning only for the subscriber that gave it.
        match subscriber_of(host) {
            Some(subscriber) => tracing::dispatcher::with_default(&subscriber, || make(host)),
            None => make(&self.session),
        }
    }
}

fn subscriber_of(span: &Span) -> Option<Dispatch> {
    Span::with_subscriber(span, |(_, subscriber)| subscriber.clone())
}

/// Runs a job in its span. The spans within it go to the same subscriber, even if that is not the global one.
pub(super) fn in_span<F: Future>(job: F, span: Span) -> impl Future<Output = F::Output> {
    match subscriber_of(&span) {
        Some(subscriber) => job.instrument(span).with_subscriber(subscriber).left_future(),
        None => job.right_future(),
    }
}
