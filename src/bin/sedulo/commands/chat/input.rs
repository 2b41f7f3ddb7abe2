//! Reading the user's lines on a thread of their own, so that they can type while the agent works.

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
    /// How the terminal was set. The editor may be in the middle of a line when the chat ends.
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
            std::thread::Builder::new().spawn(move || edit(editor, &sender))?;
        } else {
            std::thread::Builder::new().spawn(move || read(&sender))?;
        }
        Ok(Self { lines, terminal })
    }

    pub fn is_interactive(&self) -> bool {
        self.terminal.is_some()
    }

    /// `None` at the end of the input.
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

fn edit(mut editor: DefaultEditor, sender: &mpsc::Sender<Typed>) {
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

fn read(sender: &mpsc::Sender<Typed>) {
    let (mut input, mut line) = (std::io::stdin().lock(), Vec::new());
    while input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        // The rest of an overlong line must not pass for the next message.
        let _ = (!line.ends_with(b"\n")).then(|| input.skip_until(b'\n'));
        let text = String::from_utf8_lossy(&std::mem::take(&mut line)).trim_end().to_owned();
        if super::command::is_quit(&text) || sender.blocking_send(Typed::Line(text)).is_err() {
            return;
        }
    }
}
