//! Collects a command's output as plain text, and keeps a limited part of it for the model.

mod screen;
mod whole;

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use screen::Screen;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
pub(super) use whole::WholeOutput;

use crate::base::secrets::Secrets;
use crate::base::text::join_ends;
use crate::goal::audit::Reader;

#[derive(Debug)]
pub(super) struct Output {
    screen: Screen,
    ends: Ends,
    whole: Option<WholeOutput>,
    /// Reads all of a check's output for the audit. What it notes is stored, so it gets no secrets.
    pub(super) audit: Option<Box<(Reader, Arc<Secrets>)>>,
}

/// The first and last bytes of a text. Each end holds twice as much as is shown, so that a secret that spans the cut is
/// still recognised.
#[derive(Clone, Debug)]
struct Ends {
    max_bytes: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Output {
    /// An output of over `max_bytes` also goes to `whole`.
    pub(super) fn new(max_bytes: usize, whole: Option<WholeOutput>) -> Self {
        let ends = Ends { max_bytes, head: Vec::new(), tail: VecDeque::new(), total: 0 };
        Self { screen: Screen::default(), ends, whole, audit: None }
    }

    /// Reads until every process has closed the pipe.
    pub(super) async fn fill(output: &Mutex<Self>, pipe: &mut Receiver) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            let mut output = output.lock();
            let text = output.screen.add(&buffer[..count]);
            output.add(&text);
        }
    }

    /// Adds the last lines, once the command has ended.
    pub(super) fn close(&mut self) {
        let rest = std::mem::take(&mut self.screen).finish();
        self.add(&rest);
    }

    fn add(&mut self, text: &str) {
        if let Some((reader, secrets)) = self.audit.as_deref_mut() {
            secrets.redact(text.to_owned()).lines().for_each(|line| reader.line(line));
        }
        let Ends { max_bytes, head, tail, .. } = &self.ends;
        if let Some(whole) = self.whole.as_mut().filter(|_| head.len() + text.len() > *max_bytes) {
            if tail.is_empty() {
                whole.add(head);
            }
            whole.add(text.as_bytes());
        }
        self.ends.add(text.as_bytes());
    }

    /// The text so far. If it is too long, it is only its two ends, with a line between them that says where the rest is.
    pub(super) fn text(&self, secrets: &Secrets) -> String {
        let mut ends = self.ends.clone();
        ends.add(self.screen.clone().finish().as_bytes());
        let Ends { max_bytes, mut head, tail, total } = ends;
        let overflowed = !tail.is_empty();
        head.extend(tail);
        let text = secrets.redact(String::from_utf8_lossy(&head).into_owned());
        if !overflowed || text.len() <= max_bytes {
            return text;
        }
        let half = max_bytes / 2;
        let (head, tail) =
            (&text[..text.floor_char_boundary(half)], &text[text.ceil_char_boundary(text.len() - half)..]);
        let place = self.whole.as_ref().and_then(WholeOutput::describe);
        let note =
            place.map(|place| format!("[The middle of this output is cut; {place}]\n")).unwrap_or_default();
        join_ends(head, total.saturating_sub((head.len() + tail.len()) as u64), &(note + tail))
    }
}

impl Ends {
    fn add(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, tail) = bytes.split_at(bytes.len().min(self.max_bytes - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(self.max_bytes));
    }
}
