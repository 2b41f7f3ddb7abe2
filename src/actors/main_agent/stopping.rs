//! Stops a running turn before the machine records its end.
//!
//! So by the time that anyone hears of the end, the turn's writes have landed, its sub-agents have stopped, and what it
//! has spent is known.

use actix::{ActorFutureExt, AsyncContext, Context, WrapFuture};

use super::MainAgent;
use crate::actors::shared::messages::{Command, Request};
use crate::events::EventKind;
use crate::journal::Input;

impl MainAgent {
    /// The command keeps its permit meanwhile, so no other command can pass it.
    pub(super) fn stop_and_obey(&mut self, command: Command, ctx: &mut Context<Self>) {
        let request = match &command.request {
            Request::Forwarded(_, request) => request,
            request => request,
        };
        let stops_turn = match request {
            Request::ControlGoal(input) | Request::RunGoal(input, _) => self.would_stop_turn(input),
            Request::Close => self.would_stop_turn(&Input::ShutDown),
            _ => false,
        };
        if stops_turn {
            self.stop_turn(|agent, ctx| agent.obey(command, ctx), ctx);
        } else {
            self.obey(command, ctx);
        }
    }

    pub(super) fn stop_and_advance(&mut self, input: Input, ctx: &mut Context<Self>) {
        if self.would_stop_turn(&input) {
            self.stop_turn(|agent, ctx| agent.advance(input, ctx), ctx);
        } else {
            self.advance(input, ctx);
        }
    }

    fn would_stop_turn(&self, input: &Input) -> bool {
        self.session.machine().would_stop_turn(input, self.services.clock.read())
    }

    fn stop_turn(
        &mut self,
        then: impl FnOnce(&mut Self, &mut Context<Self>) + 'static,
        ctx: &mut Context<Self>,
    ) {
        (self.work, self.timer) = (None, None);
        let writes = self.context.writes.clone();
        let landing = async move { writes.landed().await };
        ctx.spawn(landing.into_actor(self).map(|landed, agent, ctx| {
            if let Err(message) = landed {
                agent.session.entry.publish(|| EventKind::Warning { message });
            }
            then(agent, ctx);
        }));
    }
}
