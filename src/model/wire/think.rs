//! Separates a leading `<think>` block from the answer, even if the stream splits its tags.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Debug)]
pub(super) struct ThinkSplitter {
    state: State,
    /// The start of the text, while it may still turn out to be the opening tag. After that tag, the thoughts.
    held: String,
}

#[derive(Debug, PartialEq)]
enum State {
    Undecided,
    Thinking,
    /// Blank lines between the block and the answer belong to neither.
    AfterThinking,
    Answering,
}

impl ThinkSplitter {
    pub(super) fn new(enabled: bool) -> Self {
        Self { state: if enabled { State::Undecided } else { State::Answering }, held: String::new() }
    }

    /// Passes the part of `text` that belongs to the answer on to `answer`.
    pub(super) fn push(&mut self, text: &str, answer: &mut impl FnMut(&str)) {
        // No model puts this much blank space before a tag, and rescanning it must stay cheap.
        const LONGEST_LEAD: usize = 256;
        match self.state {
            State::Answering => answer(text),
            State::Undecided => {
                let start = std::mem::take(&mut self.held) + text;
                if let Some(thoughts) = start.trim_start().strip_prefix(OPEN) {
                    self.state = State::Thinking;
                    self.push(thoughts, answer);
                } else if OPEN.starts_with(start.trim_start()) && start.len() < LONGEST_LEAD {
                    self.held = start;
                } else {
                    self.state = State::Answering;
                    answer(&start);
                }
            }
            State::Thinking => {
                let from = self.held.floor_char_boundary(self.held.len().saturating_sub(CLOSE.len()));
                self.held.push_str(text);
                if let Some(at) = self.held[from..].find(CLOSE) {
                    let rest = self.held.split_off(from + at);
                    self.state = State::AfterThinking;
                    self.push(&rest[CLOSE.len()..], answer);
                }
            }
            State::AfterThinking if text.trim_start().is_empty() => {}
            State::AfterThinking => {
                self.state = State::Answering;
                answer(text.trim_start());
            }
        }
    }

    /// Passes on any text that was held back, and returns the thoughts.
    pub(super) fn finish(mut self, answer: &mut impl FnMut(&str)) -> String {
        if self.state == State::Undecided && !self.held.is_empty() {
            answer(&std::mem::take(&mut self.held));
        }
        self.held
    }
}
