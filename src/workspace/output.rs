//! Keeps a limited part of a command's output.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

use crate::base::secrets::Secrets;
use crate::base::text::join_ends;

/// The first and last bytes of a command's output. Each end holds twice as much as is shown, so that a secret that
/// spans the cut is still recognised.
#[derive(Clone, Debug)]
pub(super) struct Ends {
    max_bytes: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Ends {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, head: Vec::new(), tail: VecDeque::new(), total: 0 }
    }

    /// Reads until every process has closed the pipe.
    pub(super) async fn fill(ends: &Mutex<Self>, output: &mut Receiver) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = output.read(&mut buffer).await {
            ends.lock().add(&buffer[..count]);
        }
    }

    fn add(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, tail) = bytes.split_at(bytes.len().min(self.max_bytes - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(self.max_bytes));
    }

    pub(super) fn into_text(mut self, secrets: &Secrets) -> String {
        let overflowed = !self.tail.is_empty();
        self.head.extend(self.tail);
        let text = secrets.redact(String::from_utf8_lossy(&self.head).into_owned());
        if !overflowed || text.len() <= self.max_bytes {
            return text;
        }
        let half = self.max_bytes / 2;
        let (head, tail) =
            (&text[..text.floor_char_boundary(half)], &text[text.ceil_char_boundary(text.len() - half)..]);
        join_ends(head, self.total.saturating_sub((head.len() + tail.len()) as u64), tail)
    }
}
