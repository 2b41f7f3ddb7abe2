//! The chat's prompt: the editor, and the menu of suggestions below it.

use super::completion::{Completer, Suggestion};
use super::editor::Editor;
use super::input::{Entered, Typed};
use super::keys::Key;
use crate::common::output::{ACCENT, DIM, PLAIN};
use crate::common::terminal::live::{self, Frame};
use crate::common::terminal::{Line, Size};

const MENU_ROWS: usize = 6;

pub struct Prompt {
    editor: Editor,
    completer: Completer,
    menu: Menu,
}

/// The menu is closed if it has no suggestions.
#[derive(Default)]
struct Menu {
    /// Where the word starts that a suggestion replaces.
    start: usize,
    suggestions: Vec<Suggestion>,
    /// The suggestion that the user has moved to. Without one, Tab takes the first.
    chosen: Option<usize>,
}

impl Prompt {
    pub fn new(history: Vec<String>, completer: Completer) -> Self {
        Self { editor: Editor::new(history), completer, menu: Menu::default() }
    }

    /// Handles a key. Returns something only if the chat must act on it.
    pub fn press(&mut self, key: Key) -> Option<Typed> {
        let menu = std::mem::take(&mut self.menu);
        let count = menu.suggestions.len();
        match key {
            Key::Escape => return Some(Typed::Escape),
            Key::Ctrl('c') => return Some(Typed::Interrupt),
            Key::Ctrl('d') if self.editor.is_empty() => return Some(Typed::End),
            Key::Ctrl('l') => live::clear_screen(),
            Key::Up | Key::Down if count > 0 => {
                let step = if key == Key::Up { count - 1 } else { 1 };
                self.menu = Menu { chosen: Some((menu.chosen.unwrap_or(0) + step) % count), ..menu };
            }
            Key::Tab | Key::Enter if count > 0 && (key == Key::Tab || self.enter_completes(&menu)) => {
                self.editor.replace_from(menu.start, &menu.suggestions[menu.chosen.unwrap_or(0)].text);
                self.suggest();
            }
            Key::Enter if self.editor.before_cursor().ends_with('\\') => {
                self.editor.replace_from(self.editor.before_cursor().len() - 1, "\n");
            }
            Key::Enter => {
                self.completer.forget_paths();
                let shown = self.editor.take();
                return Some(Typed::Line(Entered { text: self.editor.expand(&shown), shown }));
            }
            Key::Char(_) | Key::Backspace | Key::Tab => {
                self.editor.press(key);
                self.suggest();
            }
            _ => self.editor.press(key),
        }
        None
    }

    /// Whether Enter takes a suggestion. The start of a command's name is of no use by itself, but any word may follow `@`.
    fn enter_completes(&self, menu: &Menu) -> bool {
        let typed = self.editor.before_cursor();
        let is_unfinished =
            |first: &Suggestion| first.text.starts_with('/') && first.text.trim_end() != typed;
        menu.chosen.is_some() || menu.suggestions.first().is_some_and(is_unfinished)
    }

    fn suggest(&mut self) {
        let (start, suggestions) = self.completer.suggest(self.editor.before_cursor());
        self.menu = Menu { start, suggestions, chosen: None };
    }

    /// Empties the editor, and returns whether it held any text.
    pub fn clear(&mut self) -> bool {
        !self.editor.take().is_empty()
    }

    pub fn frame(&self) -> Frame {
        let width = Size::now().width();
        let mut frame = self.editor.frame(width);
        let chosen = self.menu.chosen.unwrap_or(0);
        let shown = self.menu.suggestions.iter().enumerate().skip((chosen + 1).saturating_sub(MENU_ROWS));
        frame.rows.extend(shown.take(MENU_ROWS).map(|(index, Suggestion { text, about })| {
            let (mark, style) = if index == chosen { ("› ", ACCENT) } else { ("  ", PLAIN) };
            let text = if about.is_empty() { text.trim_end().to_owned() } else { format!("{text:10}") };
            Line::new(style, mark).with(style, &text).with(DIM, about).clip(width)
        }));
        frame
    }
}
