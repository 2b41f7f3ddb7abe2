//! What a chat shows and recalls of earlier conversations.

use sedulo::{Message, Profile};

use super::editor::echo;
use crate::common::describe;
use crate::common::output::{self, DIM, count};
use crate::common::screen::Screen;
use crate::common::terminal::Size;
use crate::common::typed::{request, typed};

/// How many recent sessions supply the lines that the arrow keys recall. No history file is kept, so deleting a
/// session also removes its lines.
const HISTORY_SESSIONS: usize = 5;
const MAX_RECALLED_BYTES: usize = 4096;

/// A reopened chat shows this many of the user's last messages with what followed them, within the limits below.
const SHOWN_EXCHANGES: usize = 3;
const MAX_SHOWN_MESSAGES: usize = 30;
const MAX_SHOWN_TYPED_LINES: usize = 10;
const MAX_SHOWN_ANSWER_LINES: usize = 80;

/// Returns the user's messages from the most recent sessions, oldest first, and then those of this session.
pub async fn recallable(profile: &Profile, own: &[Message]) -> sedulo::Result<Vec<String>> {
    let lines = |messages: &[Message]| {
        let short = messages.iter().filter_map(typed).filter(|text| text.len() < MAX_RECALLED_BYTES);
        Vec::from_iter(short.map(output::harmless))
    };
    let (mut earlier, own) = (Vec::new(), lines(own));
    for session in profile.sessions(None, HISTORY_SESSIONS + 1).await?.iter().rev() {
        // A session that cannot be read only makes the history shorter.
        let typed = lines(&profile.transcript(&session.id).await.unwrap_or_default());
        earlier.extend(Some(typed).filter(|typed| *typed != own).into_iter().flatten());
    }
    Ok([earlier, own].concat())
}

/// Shows the end of a session's conversation.
pub fn show_recent(screen: &mut Screen, messages: &[Message]) {
    let is_shown =
        |message: &&Message| request(message).is_some() || matches!(message, Message::Assistant(_));
    let messages = Vec::from_iter(messages.iter().filter(is_shown));
    let starts = messages.iter().enumerate().rev().filter(|(_, message)| request(message).is_some());
    let start = starts.map(|(index, _)| index).nth(SHOWN_EXCHANGES - 1).unwrap_or(0);
    let start = start.max(messages.len().saturating_sub(MAX_SHOWN_MESSAGES));
    if start > 0 {
        let earlier = count(start as u64, "earlier message");
        screen.note(DIM, &format!("… {earlier}; `sedulo sessions show` prints them"));
    }
    for message in &messages[start..] {
        if let Message::Assistant(reply) = message {
            screen.answer(&start_of(message.text(), MAX_SHOWN_ANSWER_LINES));
            reply.calls.iter().for_each(|call| screen.note(DIM, &format!("  → {}", describe::call(call))));
        } else if let Some(text) = request(message) {
            screen.print(echo(&start_of(&text, MAX_SHOWN_TYPED_LINES), Size::now().width()));
        }
    }
}

/// Returns the first lines of a text. A very long line counts as several.
fn start_of(text: &str, max_lines: usize) -> String {
    let start = &text[..text.floor_char_boundary(max_lines * 200)];
    let start = String::from_iter(start.split_inclusive('\n').take(max_lines));
    if start.len() < text.len() { start + "…" } else { start }
}
