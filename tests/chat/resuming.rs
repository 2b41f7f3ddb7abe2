//! Leaving a session, and coming back to it.

use super::terminal::{ESC, Terminal};
use crate::support::{Answer, Server, World, assert_has, tree};

#[tokio::test]
async fn last_and_the_start_of_an_id_reopen_a_session_with_its_recent_history() {
    let world = World::new().await;
    world.server.always(|seen| Answer::text(&format!("Heard {}.", seen.last_text())));
    let older = world.run(&["ask", "--json", "apples"]).await.exited(0).session();
    world.run(&["ask", "pears"]).await.exited(0);
    world.run(&["ask", "--workspace", "..", "elsewhere"]).await.exited(0);

    for (name, word) in [("last", "pears"), (&older[..8], "apples")] {
        let terminal = Terminal::chat(&world, &["--session", name]).await;
        terminal.shows(&format!("> {word}\nHeard {word}.")).await;
        terminal.enter("more");
        terminal.shows("Heard more.").await;
        assert_has!(world.server.seen("main").pop().unwrap().body, &format!("Heard {word}."));
        terminal.leave().await;
    }
}

#[tokio::test]
async fn a_goal_resumes_with_the_model_of_its_flags_and_no_key_is_stored() {
    const KEY: &str = "plain-words-that-open-the-server";
    let (world, chosen) = (World::new().await, Server::start().await);
    let with_key = |args: &[&str]| {
        let mut command = world.command(args);
        command
            .env_remove("SEDULO_MODEL__BASE_URL")
            .env("SEDULO_MODEL__API_KEY_ENV", "MY_KEY")
            .env("MY_KEY", KEY);
        command
    };
    let terminal = Terminal::start(with_key(&["chat", "--model", "chosen", "--base-url", &chosen.url]));
    terminal.is_idle().await;
    terminal.enter("/goal tidy up");
    let request = chosen.next("main").await;
    assert_has!(request.headers["authorization"], KEY);
    terminal.press(ESC);
    terminal.shows("/goal resume goes on").await;
    terminal.leave().await;

    let terminal = Terminal::start(with_key(&["goal", "--resume", "last"]));
    for (purpose, answer) in [("main", Answer::text("Tidied.")), ("judge", Answer::verdict("done", "fine"))] {
        let request = chosen.answer(purpose, answer).await;
        assert_eq!(request.json["model"], "chosen");
        assert_has!(request.headers["authorization"], KEY);
    }
    terminal.shows("done after").await;
    terminal.close().await;
    let files = tree(&world.home);
    let holds =
        |text: &str| files.values().any(|(_, bytes)| memchr::memmem::find(bytes, text.as_bytes()).is_some());
    assert_eq!((holds(&chosen.url), holds(KEY)), (true, false));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn closing_the_terminal_pauses_a_goal_and_a_reopened_chat_says_so() {
    for (args, line) in [(&["chat"][..], Some("/goal tidy up")), (&["goal", "tidy up"], None)] {
        let world = World::new().await;
        // Only a process that has the terminal as its controlling one gets SIGHUP from it.
        // The signal must not be ignored, as it is if the tests run under `nohup`.
        let mut command = world.program("env");
        command.args(["--default-signal=HUP", "setsid", "--ctty", env!("CARGO_BIN_EXE_sedulo")]).args(args);
        let terminal = Terminal::start(command);
        if let Some(line) = line {
            terminal.is_idle().await;
            terminal.enter(line);
        }
        let request = world.server.next("main").await;
        assert!(terminal.close().await.is_some(), "the signal killed the process");
        request.abandoned().await;

        let terminal = Terminal::chat(&world, &["--session", "last"]).await;
        assert_has!(terminal.is_idle().await, "> /goal tidy up", "Unfinished goal (paused): tidy up");
        terminal.enter("/goal status");
        let screen = terminal.shows("turn 1/20, paused because").await;
        assert!(!screen.contains("its process stopped"), "{screen}");
        terminal.enter("/goal resume");
        assert_has!(world.server.next("main").await.last_text(), "resumes", "tidy up");
    }
}
