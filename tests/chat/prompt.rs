//! Editing, pasting, history and completion at the prompt.

use super::terminal::{Terminal, UP};
use crate::support::{Answer, World, assert_has};

#[tokio::test]
async fn a_message_can_be_edited_pasted_recalled_and_typed_while_an_answer_arrives() {
    let world = World::new().await;
    let terminal = Terminal::chat(&world, &[]).await;
    terminal.enter("hellx\x7fo \x1b[200~one\ntwo\x1b[201~\x1b\rthree\\\rfour");
    let request = world.server.next("main").await;
    assert_eq!(request.last_text(), "hello one\ntwo\nthree\nfour");

    terminal.press("half typed");
    terminal.shows("> half typed").await;
    request.answer(Answer::text("The \u{1B}[31manswer.")).await;
    terminal
        .until("the answer", |screen| screen.contains("The answer.") && !screen.contains("Esc stops"))
        .await;
    assert_eq!(terminal.colour_of("answer."), vt100::Color::Default);
    terminal.enter(" line");
    assert_eq!(world.server.answer("main", Answer::text("Again.")).await.last_text(), "half typed line");
    terminal.shows("Again.").await;
    terminal.is_idle().await;

    terminal.enter(&UP.repeat(2));
    assert_eq!(world.server.next("main").await.last_text(), "hello one\ntwo\nthree\nfour");
}

#[tokio::test]
async fn a_long_paste_is_shown_as_a_label_and_sent_whole() {
    let world = World::new().await;
    let terminal = Terminal::chat(&world, &[]).await;
    let paste = ["line"; 40].join("\n");
    terminal.press(&format!("see \x1b[200~{paste}\x1b[201~"));
    terminal.shows("> see [paste 1: 40 lines]").await;
    terminal.enter("");
    assert_eq!(world.server.next("main").await.last_text(), format!("see {paste}"));
}

#[tokio::test]
async fn enter_completes_the_start_of_a_command_and_tab_completes_a_path_that_is_then_attached() {
    let world = World::new().await;
    world.write("src/parser.py", "CONTENT\n");
    let terminal = Terminal::chat(&world, &[]).await;
    terminal.enter("/mod");
    terminal.shows("> /model").await;
    terminal.enter("");
    terminal.shows("The model is").await;
    terminal.enter("read @pars\t");
    assert_has!(world.server.next("main").await.last_text(), "read @src/parser.py", "CONTENT");
    terminal.shows("attached src/parser.py (1 line)").await;
}
