//! Tests `sedulo chat`, through a pipe and on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};
use serde_json::json;

use crate::support::{Answer, Ran, World, assert_has, eventually, remember, soon};

async fn piped(world: &World, lines: &str) -> Ran {
    world.write("../typed.txt", lines);
    Ran::of(world.command(&["chat"]).stdin(File::open(world.root.join("typed.txt")).unwrap())).await
}

/// Scripts a model that answers with escape sequences, a judge that agrees, and a review that saves one fact.
fn agreeable(world: &World) {
    world.server.always(|seen| match seen.purpose() {
        "judge" if seen.body.contains("The wish") => {
            Answer::text(&json!({"goal": "DRAFTED", "checks": ["true"]}).to_string())
        }
        "judge" => Answer::verdict("done", "fine"),
        "review" if !seen.follows_tool() => Answer::call("memory", remember("Likes tea.")),
        _ => Answer::text("An \u{1B}]0;title\u{7}\u{1B}[31manswer."),
    });
}

#[tokio::test]
async fn piped_lines_run_one_after_another_and_escape_sequences_are_removed() {
    let world = World::new().await;
    agreeable(&world);
    let long = "word ".repeat(900);
    let ran = piped(&world, &format!("hi\n/etc/hosts is odd\n{long}\n{long}\n/review\n/memory\n/undo\n/skills\n/compact\n/usage\n/help\n/quit\nunsent")).await.exited(0);
    assert_eq!((ran.out.matches("An answer.\n").count(), world.server.seen("main").len()), (4, 4));
    assert_has!(ran.out, "- Likes tea.");
    assert_has!(
        ran.err,
        "learned: Memory updated",
        "Undid 1",
        "No skills yet",
        "made room",
        "of 128000 tokens",
        "/subgoal",
        "chat --session"
    );
    assert!(!ran.out.contains('\u{1B}') && !ran.err.contains('\u{1B}'));
    assert_has!(piped(&world, "/gaol x\nstill here").await.exited(1).err, "`/gaol x` is not a command");
}

#[tokio::test]
async fn a_goal_that_begins_like_a_subcommand_is_a_goal_and_a_draft_needs_consent() {
    let world = World::new().await;
    agreeable(&world);
    let lines = "/goal pause the user's music with --force --check 'test 1 = 1' --done-when quiet\n/goal status\n\
        /goal statuses\n/goal drafting\n/goal draft tidy up\nn\n/goal draft tidy up\ny\n/goal clear\n/goal";
    let ran = piped(&world, lines).await.exited(0);
    let goals =
        world.server.seen("main").into_iter().map(|seen| seen.last_text().lines().next().unwrap().to_owned());
    assert_eq!(
        Vec::from_iter(goals),
        ["Goal: pause the user's music with --force", "Goal: statuses", "Goal: drafting", "Goal: DRAFTED"]
    );
    assert_has!(
        ran.err,
        "check: test 1 = 1\n  done when: quiet\nturn 1/20, done",
        "Start this goal?",
        "There is no goal"
    );
}

struct Terminal {
    keys: File,
    shown: Arc<Mutex<Vec<u8>>>,
    child: tokio::process::Child,
}

impl Terminal {
    async fn open(world: &World, args: &[&str]) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let path = ptsname(&master, Vec::new()).unwrap();
        let end = || {
            File::from(
                rustix::fs::open(
                    &*path,
                    rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC,
                    0.into(),
                )
                .unwrap(),
            )
        };
        let mut command = world.command(args);
        command
            .env("TERM", "xterm")
            .env("NO_COLOR", "1")
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .kill_on_drop(true);
        let terminal =
            Self { child: command.spawn().unwrap(), keys: File::from(master), shown: Arc::default() };
        let (mut screen, shown, mut buffer) =
            (terminal.keys.try_clone().unwrap(), terminal.shown.clone(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(count @ 1..) = screen.read(&mut buffer) {
                shown.lock().extend(&buffer[..count]);
            }
        });
        terminal
    }

    /// Waits until the terminal shows the text, and takes all the output up to the end of that text.
    async fn shows(&self, text: &str) -> String {
        let end = || self.shown.lock().windows(text.len()).position(|part| part == text.as_bytes());
        eventually(|| end().is_some()).await;
        let end = end().unwrap() + text.len();
        String::from_utf8_lossy(&Vec::from_iter(self.shown.lock().drain(..end))).into_owned()
    }

    /// Waits until the line editor reads single keys, and then types these.
    async fn press(&mut self, keys: &str) {
        eventually(|| !tcgetattr(&self.keys).unwrap().local_modes.contains(LocalModes::ICANON)).await;
        self.keys.write_all(keys.as_bytes()).unwrap();
    }
}

#[tokio::test]
async fn on_a_terminal_chat_supports_editing_pasting_history_and_ctrl_c() {
    let world = World::new().await;
    let mut terminal = Terminal::open(&world, &["chat"]).await;
    terminal.press("hellx\x7fo \x1b[200~one\ntwo\x1b[201~\r").await;
    let request = world.server.next("main").await;
    assert_eq!(request.last_text(), "hello one\ntwo");

    terminal.press("half typed").await;
    terminal.shows("half typed").await;
    request.answer(Answer::text("The \u{1B}[31manswer.")).await;
    assert!(!terminal.shows("The answer.").await.contains("[31m"));
    terminal.shows("> half typed").await;
    terminal.press(" line\r").await;
    let request = world.server.next("main").await;
    assert_eq!(request.last_text(), "half typed line");
    terminal.press("\x03").await;
    request.abandoned().await;

    terminal.shows("cancelled").await;
    terminal.press("\x1b[A\x1b[A\r").await;
    assert!(
        world.server.answer("main", Answer::text("Again.")).await.last_text().ends_with("hello one\ntwo")
    );
    terminal.shows("Again.").await;
    terminal.press("\x04").await;
    assert!(soon(terminal.child.wait()).await.unwrap().success());
    assert!(tcgetattr(&terminal.keys).unwrap().local_modes.contains(LocalModes::ICANON));
}

#[tokio::test]
async fn typing_during_a_goal_goes_first_and_an_unconfined_command_is_asked_about() {
    let world = World::new().await;
    let mut terminal = Terminal::open(&world, &["chat", "--workspace", ".."]).await;
    terminal.press("/goal work\r").await;
    world.server.answer("main", Answer::shell("touch ran")).await;
    terminal.shows("Run this command, with no sandbox? [y/N]").await;
    terminal.press("y\r").await;
    let request = world.server.next("main").await;
    assert!(world.root.join("ran").exists());
    terminal.press("one more thing\r/subgoal be neat\r").await;
    terminal.shows("criterion added").await;
    request.answer(Answer::text("Worked.")).await;
    world.server.answer("judge", Answer::verdict("continue", "more")).await;
    assert_eq!(world.server.answer("main", Answer::text("Noted.")).await.last_text(), "one more thing");

    let judge = world.server.next("judge").await;
    terminal.press("/goal pause\r").await;
    judge.abandoned().await;
    terminal.press("/goal resume\r").await;
    assert_has!(world.server.next("main").await.last_text(), "resumes", "be neat");
}
