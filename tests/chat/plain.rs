//! A terminal gets styled Markdown. With `NO_COLOR` or a pipe, the answer stays as the model wrote it.

use std::fs::File;

use super::terminal::Terminal;
use crate::support::{Answer, Ran, World};

const MARKDOWN: &str = "# Plan\n\n- call `parse`\n- be **quick**";

async fn answering() -> World {
    let world = World::new().await;
    world.server.always(|_| Answer::text(MARKDOWN));
    world
}

/// Whether the output has a sequence that sets a colour or another style.
fn has_styles(written: &str) -> bool {
    let sets_style =
        |rest: &str| rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').starts_with('m');
    written.split("\x1b[").skip(1).any(sets_style)
}

#[tokio::test]
async fn a_terminal_gets_styled_markdown() {
    let world = answering().await;
    let terminal = Terminal::chat(&world, &[]).await;
    terminal.enter("hi");
    terminal.shows("\nPlan\n\n• call parse\n• be quick").await;
    assert_eq!(terminal.colour_of("parse"), vt100::Color::Idx(6));
    assert!(has_styles(&terminal.written()));
}

#[tokio::test]
async fn no_color_turns_off_every_style() {
    let world = answering().await;
    let mut command = world.command(&["chat"]);
    command.env("NO_COLOR", "1");
    let terminal = Terminal::start(command);
    terminal.is_idle().await;
    terminal.enter("hi");
    terminal.shows(MARKDOWN).await;
    terminal.enter("/nothing");
    terminal.shows("is not a command").await;
    assert!(!has_styles(&terminal.written()), "{:?}", terminal.written());
}

#[tokio::test]
async fn a_pipe_gets_only_the_answers() {
    let world = answering().await;
    world.write("../typed.txt", "hi\nagain\n");
    let mut command = world.command(&["chat"]);
    command.env("TERM", "xterm").stdin(File::open(world.root.join("typed.txt")).unwrap());
    let ran = Ran::of(&mut command).await.exited(0);
    assert_eq!(ran.out, format!("{MARKDOWN}\n{MARKDOWN}\n"));
    assert!(!ran.err.contains(['\x1b', '\r']), "{:?}", ran.err);
}
