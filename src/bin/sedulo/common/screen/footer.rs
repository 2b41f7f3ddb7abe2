//! The rows that a `Screen` keeps at the bottom of the terminal: the end of the arriving reply, the status, and the
//! chat's prompt.

use sedulo::Session;

use super::Screen;
use crate::common::describe;
use crate::common::output::Stream;
use crate::common::terminal::live::{self, Frame};
use crate::common::terminal::reply::Reply;
use crate::common::terminal::status::Status;
use crate::common::terminal::{Line, Size, is_dumb};

/// What to draw below the output.
pub enum Footer<'a> {
    Nothing,
    Status,
    /// The status and the chat's prompt. `task` is what the chat itself is doing or waiting for.
    Prompt {
        task: Option<&'a str>,
        prompt: Frame,
    },
}

impl Screen {
    /// Starts to show the footer, if all output goes to a terminal that shows styles.
    pub fn show_footer_if_possible(&mut self, session: &Session) {
        let is_styled = |stream: Stream| stream.is_terminal() && stream.has_colours();
        if !self.json && is_styled(Stream::Out) && is_styled(Stream::Err) && !is_dumb() {
            self.show_footer(session);
        }
    }

    pub fn show_footer(&mut self, session: &Session) {
        live::start(Stream::Out.has_colours());
        self.reply.get_or_insert_with(|| Reply::new(false));
        self.status = Some(Status::new(session.clone()));
    }

    pub fn hide_footer(&mut self) {
        self.status = None;
        live::stop();
    }

    /// Has the status read its figures again, after a change that no event announces.
    pub fn refresh_status(&mut self) {
        self.status.iter_mut().for_each(Status::refresh);
    }

    /// Waits until the footer should be drawn again. Without a footer, that is never.
    pub async fn changed(&mut self) {
        match &mut self.status {
            Some(status) => status.changed().await,
            None => std::future::pending().await,
        }
    }

    /// Prints the output that waits, and draws the footer below it.
    pub fn draw(&mut self, footer: Footer<'_>) {
        let (Some(status), Some(reply)) = (&mut self.status, &mut self.reply) else { return };
        Stream::Out.lines(reply.take_settled());
        let (task, hint, prompt) = match footer {
            Footer::Prompt { task, prompt } => (task, "Esc stops", prompt),
            Footer::Nothing => return live::draw(Frame::default()),
            // The cursor rests on a row of its own, where the terminal's echo of a key does no harm.
            Footer::Status => (None, "Ctrl-C stops", Frame { rows: vec![Line::default()], cursor: (0, 0) }),
        };
        let size = Size::now();
        let call = self.running_calls.first().map(describe::call);
        let status = status.line(task.or(call.as_deref()), hint, size.width());
        if is_in_background() {
            return live::draw(Frame::default());
        }
        let mut rows = Vec::from_iter(reply.preview().iter().flat_map(|line| line.split(size.width())));
        let room = size.rows.saturating_sub(prompt.rows.len() + 3);
        rows.drain(..rows.len().saturating_sub(room));
        rows.extend([Line::default(), status]);
        let cursor = (rows.len() + prompt.cursor.0, prompt.cursor.1);
        rows.extend(prompt.rows);
        live::draw(Frame { rows, cursor });
    }
}

/// Whether the shell has the terminal, as after `sedulo goal … &`. A footer would then overwrite its prompt.
fn is_in_background() -> bool {
    rustix::termios::tcgetpgrp(std::io::stdout()).is_ok_and(|group| group != rustix::process::getpgrp())
}
