//! Reads the user's lines on a separate thread, so that the user can type while the agent works.

use std::io::{BufRead, IsTerminal, Read};

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use tokio::sync::mpsc;

use crate::common::output;

const PROMPT: &str = "> ";
const MAX_LINE_BYTES: u64 = 8 << 20;

pub enum Typed {
    Line(String),
    Interrupt,
}

pub struct Input {
    lines: mpsc::Receiver<Typed>,
    /// The terminal's settings from before the chat. They are restored on drop, because the editor may be in the
    /// middle of a line when the chat ends.
    terminal: Option<Termios>,
}

impl Input {
    pub fn start(history: Vec<String>) -> std::io::Result<Self> {
        let (sender, lines) = mpsc::channel(1);
        let on_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        let terminal = on_terminal.then(|| tcgetattr(std::io::stdin())).transpose()?;
        if on_terminal {
            let config = Config::builder()
                .max_history_size(1000)
                .map_err(std::io::Error::other)?
                .auto_add_history(true);
            let mut editor = DefaultEditor::with_config(config.build()).map_err(std::io::Error::other)?;
            history.iter().for_each(|line| drop(editor.add_history_entry(line)));
            output::print_above_input(
                editor.create_external_printer().ok().map(|printer| Box::new(printer) as _),
            );
            std::thread::Builder::new().spawn(move || read_terminal(editor, &sender))?;
        } else {
            std::thread::Builder::new().spawn(move || read_pipe(&sender))?;
        }
        Ok(Self { lines, terminal })
    }

    pub fn is_interactive(&self) -> bool {
        self.terminal.is_some()
    }

    /// Waits for the next line or Ctrl-C. Returns `None` at the end of the input, or after `/quit`.
    pub async fn next(&mut self) -> Option<Typed> {
        self.lines.recv().await
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        output::print_above_input(None);
        if let Some(settings) = &self.terminal {
            let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, settings);
            output::leave_input();
        }
    }
}

fn read_terminal(mut editor: DefaultEditor, sender: &mpsc::Sender<Typed>) {
    loop {
        let typed = match editor.readline(PROMPT) {
            Ok(line) if super::command::is_quit(&line) => return,
            Ok(line) => Typed::Line(line),
            Err(ReadlineError::Interrupted) => Typed::Interrupt,
            Err(ReadlineError::Io(cause)) if cause.kind() == std::io::ErrorKind::InvalidData => continue,
            Err(_) => return,
        };
        if sender.blocking_send(typed).is_err() {
            return;
        }
    }
}

fn read_pipe(sender: &mpsc::Sender<Typed>) {
    let (mut input, mut line) = (std::io::stdin().lock(), Vec::new());
    while input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        // Skip the rest of a line that is too long, so that it is not read as the next message.
        let _ = (!line.ends_with(b"\n")).then(|| input.skip_until(b'\n'));
        let text = String::from_utf8_lossy(&std::mem::take(&mut line)).trim_end().to_owned();
        if super::command::is_quit(&text) || sender.blocking_send(Typed::Line(text)).is_err() {
            return;
        }
    }
}
