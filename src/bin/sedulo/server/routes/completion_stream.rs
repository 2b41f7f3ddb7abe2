//! Decides which text a streamed chat completion sends. A client cannot take back what it has been sent, so the text of
//! a failed model call may be followed only by a reply that begins with that same text.

use crate::server::problem::{Answer, Cause, Problem};

#[derive(Default)]
pub struct StreamedText {
    /// All the text that has been sent. Each of the model's replies is a paragraph.
    all: String,
    /// The part of `all` that belongs to the model's latest reply.
    reply: String,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    /// The next text begins a new reply.
    #[default]
    BetweenReplies,
    InReply,
    /// The reply broke off after some of it was sent. Nothing more is sent until the whole of it is known.
    Interrupted,
}

impl StreamedText {
    pub fn all(&self) -> &str {
        &self.all
    }

    /// Takes a piece of a reply, and returns what to send for it.
    pub fn add(&mut self, piece: &str) -> String {
        if piece.is_empty() || self.state == State::Interrupted {
            return String::new();
        }
        let begins_reply = std::mem::replace(&mut self.state, State::InReply) == State::BetweenReplies;
        if begins_reply {
            self.reply.clear();
        }
        let sent = [if begins_reply && !self.all.is_empty() { "\n\n" } else { "" }, piece].concat();
        self.reply += piece;
        self.all += &sent;
        sent
    }

    /// Notes that the pieces that come next may not continue those that were sent.
    pub fn interrupt(&mut self) {
        if self.state == State::InReply {
            self.state = State::Interrupted;
        }
    }

    /// Takes the whole text of a reply, and returns what is still to be sent of it.
    pub fn end_reply(&mut self, text: &str) -> Answer<String> {
        let rest = if self.state == State::Interrupted { self.resume(text)? } else { String::new() };
        self.state = State::BetweenReplies;
        Ok(rest)
    }

    /// Takes the turn's answer, and returns what is still to be sent of it.
    pub fn end_turn(&mut self, answer: &str) -> Answer<String> {
        if self.state == State::Interrupted || (!self.reply.is_empty() && self.rest_of(answer).is_some()) {
            return self.resume(answer);
        }
        self.state = State::BetweenReplies;
        Ok(self.add(answer))
    }

    fn resume(&mut self, text: &str) -> Answer<String> {
        let rest = self.rest_of(text).ok_or_else(|| {
            Problem::new(
                Cause::Model,
                "the model's reply broke off, and the text so far is not its answer; discard that text and try again",
            )
        })?;
        self.state = State::InReply;
        Ok(self.add(rest))
    }

    /// What `text` has beyond the part of the reply that was sent, or `None` if it does not begin with that part.
    fn rest_of<'a>(&self, text: &'a str) -> Option<&'a str> {
        let (text, sent) = (text.trim(), self.reply.trim_start());
        text.strip_prefix(sent).or((text == sent.trim_end()).then_some(""))
    }
}
