//! Writes to standard output, and remembers whether any of the output was lost.
//!
//! A failure stops the output but not the command, so a goal goes on with its work. The exit code then tells of the
//! loss. A reader that has closed its pipe wants no more, which is not a failure.

use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;

/// How often to try again while a pipe is full, if the program that made the pipe has set it not to block.
const RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// Set after a failed write. Nothing more is written then, so that the output never has a gap.
static HAS_ENDED: Mutex<bool> = Mutex::new(false);
static HAS_LOST_OUTPUT: AtomicBool = AtomicBool::new(false);

/// Writes the text as it is, with no buffer.
pub fn write(text: &str) {
    let (mut has_ended, mut rest) = (HAS_ENDED.lock(), text.as_bytes());
    while !rest.is_empty() && !*has_ended {
        // The standard library would hide some errors, and would not say how much it had written before one.
        match rustix::io::write(std::io::stdout(), rest) {
            Ok(written) => rest = &rest[written..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => std::thread::sleep(RETRY_INTERVAL),
            Err(Errno::PIPE | Errno::CONNRESET) => *has_ended = true,
            Err(cause) => {
                *has_ended = true;
                report_loss(&format!(
                    "cannot write to standard output: {cause}. The output is incomplete; free some space, or send it \
                     elsewhere"
                ));
            }
        }
    }
}

/// Says why some of the output is missing, and makes the command fail when it ends.
pub fn report_loss(message: &str) {
    HAS_LOST_OUTPUT.store(true, Relaxed);
    let _ = writeln!(std::io::stderr(), "error: {message}");
}

pub fn has_lost_output() -> bool {
    HAS_LOST_OUTPUT.load(Relaxed)
}
