//! Runs the binary on a pseudo-terminal, and keeps the screen that a user would see.

use std::fs::File;
use std::num::NonZeroU16;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{World, soon};

pub const ESC: &str = "\x1b";
pub const CTRL_C: &str = "\x03";
pub const CTRL_D: &str = "\x04";
pub const UP: &str = "\x1b[A";

/// The screen is tall enough that nothing scrolls off it.
const ROWS: NonZeroU16 = NonZeroU16::new(100).unwrap();
const COLUMNS: NonZeroU16 = NonZeroU16::new(120).unwrap();

struct Output {
    parser: vt100::Parser,
    bytes: Vec<u8>,
}

pub struct Terminal {
    master: OwnedFd,
    output: watch::Receiver<Output>,
    reader: AbortOnDropHandle<()>,
    child: Child,
}

impl Terminal {
    /// Starts `sedulo chat` with these flags, and waits for its prompt.
    pub async fn chat(world: &World, flags: &[&str]) -> Self {
        let mut command = world.command(&["chat"]);
        command.args(flags);
        let terminal = Self::start(command);
        terminal.is_idle().await;
        terminal
    }

    pub fn start(mut command: Command) -> Self {
        // rustix has no name for this flag on macOS, whose `posix_openpt` takes it all the same.
        let closes_on_exec = OpenptFlags::from_bits_retain(OFlags::CLOEXEC.bits());
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | closes_on_exec).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let (path, flags) =
            (ptsname(&master, Vec::new()).unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC);
        let slave = File::from(rustix::fs::open(&*path, flags, Mode::empty()).unwrap());
        let size = Winsize { ws_row: ROWS.get(), ws_col: COLUMNS.get(), ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&slave, size).unwrap();
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        // With learning off, no unexpected review reaches the server.
        command.env("TERM", "xterm").env("SEDULO_LEARNING__ENABLED", "false");
        let child = command.kill_on_drop(true).spawn().unwrap();

        rustix::io::ioctl_fionbio(&master, true).unwrap();
        let written = Receiver::from_owned_fd_unchecked(master.try_clone().unwrap()).unwrap();
        let (sender, output) =
            watch::channel(Output { parser: vt100::Parser::new(ROWS, COLUMNS, 0), bytes: Vec::new() });
        let reader = AbortOnDropHandle::new(tokio::spawn(read(written, sender)));
        Self { master, output, reader, child }
    }

    /// Sends the keys in one write, as if they were pressed very quickly.
    pub fn press(&self, keys: &str) {
        assert_eq!(rustix::io::write(&self.master, keys.as_bytes()), Ok(keys.len()));
    }

    pub fn enter(&self, line: &str) {
        self.press(&format!("{line}\r"));
    }

    /// Waits until the screen has this text, and gives the whole screen.
    pub async fn shows(&self, text: &str) -> String {
        self.until(text, |screen| screen.contains(text)).await
    }

    /// Waits until the screen ends with an empty prompt, under a status that shows no work.
    pub async fn is_idle(&self) -> String {
        self.until("an idle prompt", |screen| {
            let mut rows = screen.lines().rev();
            rows.next() == Some(">")
                && rows.next().is_some_and(|status| status.contains("% context") && !status.contains("Esc"))
        })
        .await
    }

    pub async fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let mut output = self.output.clone();
        let found = output.wait_for(|output| holds(&output.text()));
        let found = tokio::time::timeout(Duration::from_secs(30), found).await;
        let screen = found.ok().and_then(|output| Some(output.ok()?.text()));
        screen.unwrap_or_else(|| panic!("the screen never showed {what:?}:\n{}", self.output.borrow().text()))
    }

    /// Gives the colour in which the first row with this text shows it.
    pub fn colour_of(&self, text: &str) -> vt100::Color {
        let output = self.output.borrow();
        let place = |(row, line): (u16, &str)| Some((row, line[..line.find(text)?].chars().count() as u16));
        let (row, column) = (0..).zip(output.text().lines()).find_map(place).unwrap();
        output.parser.screen().cell(row, column).unwrap().fgcolor()
    }

    /// Gives all that the program has written, with its escape sequences.
    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.output.borrow().bytes).into_owned()
    }

    /// Leaves with Ctrl-D, and asserts that the terminal is as the chat found it.
    pub async fn leave(mut self) -> String {
        self.press(CTRL_D);
        let screen = self.shows("To go on: sedulo chat --session").await;
        assert!(soon(self.child.wait()).await.unwrap().success(), "{screen}");
        assert!(tcgetattr(&self.master).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO));
        assert!(!self.output.borrow().parser.screen().bracketed_paste());
        screen
    }

    /// Waits for the program to end by itself, and gives its exit code.
    pub async fn exit_code(mut self) -> Option<i32> {
        soon(self.child.wait()).await.unwrap().code()
    }

    /// Closes the terminal, as closing its window does, and gives the program's exit code.
    pub async fn close(mut self) -> Option<i32> {
        self.reader.abort();
        let _ = self.reader.await;
        drop(self.master);
        soon(self.child.wait()).await.unwrap().code()
    }
}

impl Output {
    fn text(&self) -> String {
        let rows = self.parser.screen().rows(0, COLUMNS.get()).map(|row| row.trim_end().to_owned());
        Vec::from_iter(rows).join("\n").trim_end().to_owned()
    }
}

async fn read(mut written: Receiver, output: watch::Sender<Output>) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = written.read(&mut buffer).await {
        output.send_modify(|output| {
            output.parser.process(&buffer[..count]);
            output.bytes.extend(&buffer[..count]);
        });
    }
}
