//! The loop of one open session. It runs the prompts, shows the events and asks for permissions.

use agent_client_protocol::v1::schema::{
    CloseSessionResponse, ContentBlock, Cost, LoadSessionResponse, NewSessionResponse, PromptResponse,
    SessionUpdate, StopReason, UsageUpdate,
};
use agent_client_protocol::{Error, ErrorCode};
use futures_util::StreamExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use sedulo::{Approval, Events, Profile, Session, SessionUsage};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::editor::{Editor, Responder, answer, protocol_error, refuse};
use super::permission::{self, Question};
use super::prompt::{self, Ending, Prompt};
use super::updates::Updates;
use crate::common::approve::Answer;
use crate::common::output;

/// A prompt that comes while another runs steers the work, or is a command such as `/goal status`.
const MAX_PROMPTS: usize = 16;

/// What the editor wants of a session.
pub enum Order {
    /// Answers the request that made the session.
    Announce(Responder),
    /// Sends the history, and answers the request that loaded the session.
    Replay(Responder),
    Prompt(Vec<ContentBlock>, Responder),
    Cancel,
    Close(Responder),
}

impl Order {
    pub fn refuse(self, error: Error) {
        match self {
            Self::Announce(to) | Self::Replay(to) | Self::Prompt(_, to) | Self::Close(to) => {
                refuse(to, error)
            }
            Self::Cancel => {}
        }
    }
}

pub fn too_busy() -> Error {
    Error::new(
        ErrorCode::INVALID_REQUEST,
        "too many requests wait for this session; wait for them, or cancel",
    )
}

type Ended = (Responder, sedulo::Result<Ending>, Option<SessionUsage>);

struct OpenSession {
    profile: Profile,
    session: Session,
    editor: Editor,
    events: Events,
    updates: Updates,
    prompts: FuturesUnordered<LocalBoxFuture<'static, Ended>>,
    /// Cancels the prompts that are running. It is replaced once they have all ended.
    cancel: CancellationToken,
    question: Option<Question>,
    /// The call whose question was cancelled. If it were dropped before the turn has stopped, the model would take that
    /// for a denial and go on.
    unanswered: Option<Approval>,
}

/// Runs until the editor closes the session or `orders` ends, and then pauses the session's work and unloads it.
pub async fn run(profile: Profile, session: Session, editor: Editor, mut orders: mpsc::Receiver<Order>) {
    let mut approvals = session.approvals();
    let mut open = OpenSession {
        events: session.events(),
        updates: Updates::new(editor.clone(), session.workspace()),
        prompts: FuturesUnordered::new(),
        cancel: CancellationToken::new(),
        question: None,
        unanswered: None,
        profile,
        session,
        editor,
    };
    let (mut is_closing, mut closer) = (false, None);
    while !(is_closing && open.prompts.is_empty()) {
        let is_cancelling = open.cancel.is_cancelled();
        let may_ask = open.question.is_none() && !is_cancelling;
        tokio::select! {
            biased;
            // A prompt that follows a cancel waits here, so that the cancel cannot stop it too.
            order = orders.recv(), if !is_cancelling => match order {
                Some(Order::Announce(responder)) => open.announce(responder).await,
                Some(Order::Replay(responder)) => open.replay(responder).await,
                Some(Order::Prompt(blocks, responder)) => open.start(blocks, responder),
                Some(Order::Cancel) => open.stop(),
                Some(Order::Close(responder)) => (is_closing, closer) = (true, Some(responder)),
                None => is_closing = true,
            },
            Some(ended) = open.prompts.next() => open.finish(ended),
            // Editors expect messages only during a prompt, so warnings and reviews wait for the next one.
            Some(event) = open.events.next(), if !open.prompts.is_empty() => open.updates.show(&event.kind),
            Some(given) = OptionFuture::from(open.question.as_mut().map(|it| &mut it.answer)) => open.decide(given),
            Some(approval) = approvals.next(), if may_ask => if approval.is_waiting() {
                open.show_queued();
                open.question = Some(permission::ask_about(approval, &open.editor, &mut open.updates.calls));
            }
        }
        if is_closing {
            open.stop();
        }
        if let Some(expired) = open.question.take_if(|question| !question.approval.is_waiting())
            && !expired.gets_result
        {
            open.updates.calls.decided(&expired.call, false);
        }
    }
    let closed = open.session.close().await;
    match (closer, closed) {
        (Some(to), closed) => {
            answer(to, closed.map(|()| CloseSessionResponse::new()).map_err(protocol_error))
        }
        (None, Err(error)) => output::warn(&error.to_string()),
        (None, Ok(())) => {}
    }
}

impl OpenSession {
    async fn announce(&mut self, responder: Responder) {
        let commands = prompt::available_commands(&self.profile, &self.session).await;
        answer(responder, Ok(NewSessionResponse::new(self.editor.session.clone())));
        // This comes second, because an editor drops the updates of a session that it does not know yet.
        self.editor.send(commands);
    }

    async fn replay(&mut self, responder: Responder) {
        // The running prompts are not polled meanwhile and may hold the session's lock, so this reads only the storage.
        let id = self.session.id();
        let stored = tokio::try_join!(self.profile.transcript(id), self.profile.goal(id));
        let commands = prompt::available_commands(&self.profile, &self.session).await;
        let shown = stored.map(|(messages, goal)| self.updates.replay(&messages, goal));
        answer(responder, shown.map(|()| LoadSessionResponse::new()).map_err(protocol_error));
        self.editor.send(commands);
    }

    fn start(&mut self, blocks: Vec<ContentBlock>, responder: Responder) {
        if self.prompts.len() >= MAX_PROMPTS {
            return refuse(responder, too_busy());
        } else if self.prompts.is_empty() {
            self.updates.start_message();
        }
        let prompt = Prompt {
            profile: self.profile.clone(),
            session: self.session.clone(),
            editor: self.editor.clone(),
            cancel: self.cancel.clone(),
        };
        self.prompts.push(Box::pin(async move {
            let ending = prompt.run(blocks).await;
            (responder, ending, prompt.session.usage().await.ok())
        }));
    }

    fn stop(&self) {
        if !self.prompts.is_empty() {
            self.cancel.cancel();
        }
    }

    fn show_queued(&mut self) {
        while let Some(event) = self.events.try_next() {
            self.updates.show(&event.kind);
        }
    }

    /// Sends all that a prompt has led to, and then answers it.
    fn finish(&mut self, (responder, ending, usage): Ended) {
        self.show_queued();
        if let Some(usage) = usage {
            let cost = usage.spent.cost_usd().map(|dollars| Cost::new(dollars, "USD"));
            let update = UsageUpdate::new(usage.context_tokens, usage.window_tokens).cost(cost);
            self.editor.send(SessionUpdate::UsageUpdate(update));
        }
        let reason = ending.map(|Ending { reason, remark }| {
            remark.iter().for_each(|remark| self.updates.note(remark));
            reason
        });
        // The protocol asks for this reason after a cancel, even if the cancel made something fail.
        let reason = if self.cancel.is_cancelled() { Ok(StopReason::Cancelled) } else { reason };
        if self.prompts.is_empty() {
            (self.cancel, self.question, self.unanswered) = (CancellationToken::new(), None, None);
            self.updates.calls.abandon_all();
        }
        answer(responder, reason.map(PromptResponse::new).map_err(protocol_error));
    }

    fn decide(&mut self, given: Option<Answer>) {
        let Some(Question { approval, call, .. }) = self.question.take() else { return };
        self.updates.calls.decided(&call, given.is_some_and(|answer| answer != Answer::No));
        match given {
            Some(answer) => answer.give(approval),
            None => {
                self.unanswered = Some(approval);
                self.stop();
            }
        }
    }
}
