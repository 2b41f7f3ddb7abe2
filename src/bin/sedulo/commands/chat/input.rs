//! Reads what the user types, on a separate thread, so that the user can type while the agent works.

use std::io::{BufRead, Read};
use std::time::Duration;

use rustix::process::{Signal, kill_current_process_group};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::keys::{Decoder, Key};
use super::prompt::Prompt;
use crate::common::stdout;
use crate::common::terminal::live::{self, Frame};

const MAX_LINE_BYTES: u64 = 8 << 20;
/// If nothing follows Esc for this long, it was the Esc key and not the start of another key's sequence.
const ESCAPE_WAIT: Duration = Duration::from_millis(50);

pub enum Typed {
    Line(Entered),
    Interrupt,
    Escape,
    /// The prompt or the terminal has changed, and has to be drawn again.
    Edit,
    End,
}

pub struct Entered {
    pub text: String,
    /// The text as the prompt showed it, with a label in place of each long paste.
    pub shown: String,
}

pub enum Input {
    /// Whole lines, from a pipe or from a terminal that edits them itself.
    Lines(mpsc::Receiver<String>),
    Keys(Box<Keyboard>),
}

impl Input {
    pub fn lines() -> std::io::Result<Self> {
        let (sender, lines) = mpsc::channel(1);
        std::thread::Builder::new().spawn(move || read_lines(&sender))?;
        Ok(Self::Lines(lines))
    }

    pub fn keys(prompt: Prompt) -> std::io::Result<Self> {
        let (sender, bytes) = mpsc::channel(1);
        let (resizes, usual) = (unix::signal(SignalKind::window_change())?, tcgetattr(std::io::stdin())?);
        let keyboard = Keyboard {
            prompt,
            bytes,
            decoder: Decoder::default(),
            last_read: Instant::now(),
            resizes,
            usual,
        };
        keyboard.take_terminal()?;
        std::thread::Builder::new().spawn(move || read_bytes(&sender))?;
        Ok(Self::Keys(Box::new(keyboard)))
    }

    pub fn prompt(&mut self) -> Option<&mut Prompt> {
        match self {
            Self::Lines(_) => None,
            Self::Keys(keyboard) => Some(&mut keyboard.prompt),
        }
    }

    /// Waits for the next thing that the user does. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Typed {
        match self {
            Self::Lines(lines) => lines
                .recv()
                .await
                .map_or(Typed::End, |text| Typed::Line(Entered { shown: text.clone(), text })),
            Self::Keys(keyboard) => keyboard.next().await,
        }
    }
}

/// The terminal, while it sends each key as it is pressed.
pub struct Keyboard {
    prompt: Prompt,
    bytes: mpsc::Receiver<Vec<u8>>,
    decoder: Decoder,
    last_read: Instant,
    resizes: unix::Signal,
    /// The terminal's settings from before the chat.
    usual: Termios,
}

impl Keyboard {
    async fn next(&mut self) -> Typed {
        loop {
            let mut has_edited = false;
            while let Some(key) = self.decoder.next() {
                if key == Key::Ctrl('z') {
                    self.suspend();
                } else if let Some(typed) = self.prompt.press(key) {
                    return typed;
                }
                has_edited = true;
            }
            if has_edited {
                return Typed::Edit;
            }
            tokio::select! {
                biased;
                bytes = self.bytes.recv() => {
                    let Some(bytes) = bytes else { return Typed::End };
                    self.decoder.push(&bytes);
                    self.last_read = Instant::now();
                }
                () = tokio::time::sleep_until(self.last_read + ESCAPE_WAIT), if self.decoder.is_within_key() => {
                    return self.decoder.give_up().and_then(|key| self.prompt.press(key)).unwrap_or(Typed::Edit);
                }
                _ = self.resizes.recv() => return Typed::Edit,
            }
        }
    }

    /// Has the terminal send single keys, and mark pasted text.
    fn take_terminal(&self) -> std::io::Result<()> {
        let mut raw = self.usual.clone();
        raw.make_raw();
        raw.output_modes = self.usual.output_modes;
        stdout::write("\x1b[?2004h");
        Ok(tcsetattr(std::io::stdin(), OptionalActions::Now, &raw)?)
    }

    fn give_terminal_back(&self) {
        let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, &self.usual);
        stdout::write("\x1b[?2004l");
    }

    /// Does what Ctrl-Z does in other programs, and returns when the shell has continued the process.
    fn suspend(&self) {
        live::draw(Frame::default());
        self.give_terminal_back();
        let _ = kill_current_process_group(Signal::TSTP);
        let _ = self.take_terminal();
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.give_terminal_back();
    }
}

fn read_bytes(sender: &mpsc::Sender<Vec<u8>>) {
    let mut buffer = [0; 4096];
    loop {
        match std::io::stdin().read(&mut buffer) {
            Ok(count @ 1..) if sender.blocking_send(buffer[..count].to_vec()).is_ok() => {}
            Err(cause) if cause.kind() == std::io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

fn read_lines(sender: &mpsc::Sender<String>) {
    let (mut input, mut line) = (std::io::stdin().lock(), Vec::new());
    while input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        // Skip the rest of a line that is too long, so that it is not read as the next message.
        let _ = (!line.ends_with(b"\n")).then(|| input.skip_until(b'\n'));
        let text = String::from_utf8_lossy(&std::mem::take(&mut line)).trim_end().to_owned();
        if sender.blocking_send(text).is_err() {
            return;
        }
    }
}
