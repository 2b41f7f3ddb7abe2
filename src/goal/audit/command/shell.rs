//! Splits shell text into its simple commands. It expands nothing, and it accepts any text.

use std::iter::Peekable;
use std::str::Chars;

/// What stands in a word for a command substitution.
pub(super) const SUBSTITUTION: &str = "$_";
const MAX_NESTING: usize = 16;

/// What follows a command.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Joint {
    /// A semicolon, a new line or the end.
    #[default]
    Then,
    And,
    Or,
    Pipe,
}

#[derive(Debug, Default)]
pub(super) struct Command {
    pub(super) words: Vec<String>,
    pub(super) joint: Joint,
    /// Whether its standard output goes to a file.
    pub(super) is_redirected: bool,
    /// Whether it is within a command substitution.
    pub(super) is_substituted: bool,
    /// How many subshells open before it, and close after it.
    pub(super) opens: usize,
    pub(super) closes: usize,
}

pub(super) fn split(text: &str) -> Vec<Command> {
    let mut commands = Vec::new();
    Splitter::new(&mut text.chars().peekable(), &mut commands, 0).run(None);
    commands
}

struct Splitter<'a, 'text> {
    letters: &'a mut Peekable<Chars<'text>>,
    commands: &'a mut Vec<Command>,
    nesting: usize,
    command: Command,
    word: Option<String>,
    /// Whether the next word is the target of a redirection.
    skips_word: bool,
}

impl<'a, 'text> Splitter<'a, 'text> {
    fn new(letters: &'a mut Peekable<Chars<'text>>, commands: &'a mut Vec<Command>, nesting: usize) -> Self {
        Self { letters, commands, nesting, command: Command::default(), word: None, skips_word: false }
    }

    /// Reads up to the letter that ends this substitution, or to the end.
    fn run(mut self, end: Option<char>) {
        let (mut is_quoted, mut subshells) = (false, 0_usize);
        while let Some(letter) = self.letters.next() {
            match letter {
                _ if Some(letter) == end && !is_quoted && subshells == 0 => break,
                '\\' => self
                    .letters
                    .next()
                    .filter(|next| *next != '\n')
                    .into_iter()
                    .for_each(|next| self.push(next)),
                '"' => {
                    is_quoted = !is_quoted;
                    self.word.get_or_insert_default();
                }
                '`' => self.substitute('`'),
                '$' if self.takes('(') => self.substitute(')'),
                _ if is_quoted => self.push(letter),
                '\'' => {
                    self.word.get_or_insert_default().extend(self.letters.take_while(|next| *next != '\''))
                }
                '#' if self.word.is_none() => while self.letters.next_if(|next| *next != '\n').is_some() {},
                '>' | '<' => self.redirect(letter),
                '&' if self.takes('>') => self.redirect('>'),
                '&' if self.takes('&') => self.end_command(Joint::And),
                '|' if self.takes('|') => self.end_command(Joint::Or),
                '|' => self.end_command(Joint::Pipe),
                ';' | '\n' | '&' => self.end_command(Joint::Then),
                '(' => {
                    self.end_word();
                    subshells += 1;
                    self.command.opens += 1;
                }
                ')' => {
                    self.end_word();
                    subshells = subshells.saturating_sub(1);
                    self.command.closes += 1;
                }
                _ if letter.is_whitespace() => self.end_word(),
                _ => self.push(letter),
            }
        }
        self.end_command(Joint::Then);
    }

    fn takes(&mut self, letter: char) -> bool {
        self.letters.next_if_eq(&letter).is_some()
    }

    fn push(&mut self, letter: char) {
        self.word.get_or_insert_default().push(letter);
    }

    fn substitute(&mut self, end: char) {
        if self.nesting < MAX_NESTING {
            Splitter::new(self.letters, self.commands, self.nesting + 1).run(Some(end));
        }
        self.word.get_or_insert_default().push_str(SUBSTITUTION);
    }

    fn redirect(&mut self, direction: char) {
        let stream = self.word.take_if(|word| word.len() == 1 && word.parse::<u8>().is_ok());
        self.end_word();
        while self.takes(direction) {}
        let joins_streams = self.takes('&');
        self.command.is_redirected |=
            direction == '>' && !joins_streams && stream.is_none_or(|stream| stream == "1");
        self.skips_word = true;
    }

    fn end_word(&mut self) {
        if let Some(word) = self.word.take()
            && !std::mem::take(&mut self.skips_word)
        {
            self.command.words.push(word);
        }
    }

    fn end_command(&mut self, joint: Joint) {
        self.end_word();
        if !self.command.words.is_empty() {
            let command = std::mem::take(&mut self.command);
            self.commands.push(Command { joint, is_substituted: self.nesting > 0, ..command });
        }
    }
}
