//! Tests that a goal which cannot be met ends early, and says why.

use rustix::process::Signal;
use serde_json::json;

use super::{FIX, UNITTEST, calculator};
use crate::support::{Answer, Process, Ran, World, assert_has, eventually};

#[tokio::test]
async fn a_mistyped_check_is_reported_at_once_and_blocks_after_three_turns() {
    for check in ["pytets -q", "python3 -m pytets", "cd . && sh chekc.sh"] {
        let world = World::new().await;
        let ran = world.goal(&["fix", "--check", check, "--json"], &[]).await.exited(4);
        let events = ran.events();
        let position = |kind: &str| events.iter().position(|event| event["type"] == kind).unwrap();
        assert!(position("warning") < position("turn_started"), "{check}");
        assert_has!(ran.err, "is not found");
        assert_eq!(ran.only("goal_finished")["turns"], 3, "{check}");
        assert_has!(ran.only("goal_finished")["reason"], "is not found", check);
    }
}

#[tokio::test]
async fn a_program_that_the_agent_writes_in_time_is_no_obstacle() {
    let world = World::new().await;
    let commands = ["true", ":", "echo 'test -e made' > run; chmod +x run", "touch made"];
    world.goal(&["build", "--check", "./run"], &commands).await.exited(0);
}

#[tokio::test]
async fn giving_up_blocks_the_goal_unless_it_is_met() {
    let give_up = || Answer::call("give_up", json!({"reason": "I lack the password."}));
    let world = calculator().await;
    world.server.queue([give_up()]);
    let ran = world.run(&["goal", "fix", "--check", UNITTEST, "--json"]).await.exited(4);
    assert_has!(ran.only("goal_finished")["reason"], "I lack the password.");
    assert_has!(world.last_prompt(), "`give_up`");

    world.server.queue([Answer::shell(FIX), give_up(), Answer::verdict("done", "It is met.")]);
    world.run(&["goal", "--resume", "last"]).await.exited(0);
    assert!(world.call("give_up", json!({"reason": "r"})).await.failed, "there is no goal");
}

#[tokio::test]
async fn a_deleted_workspace_blocks_the_goal_at_once() {
    let world = World::new().await;
    let mut process = world.spawn(&["goal", "work", "--check", "false", "--json"]);
    let exchange = world.server.next("main").await;
    std::fs::remove_dir_all(&world.workspace).unwrap();
    exchange.answer(Answer::text("Done.")).await;
    let finished = process.until("goal_finished").await;
    assert_eq!((&finished["status"], &finished["turns"]), (&json!("blocked"), &json!(1)));
    assert_has!(finished["reason"], world.workspace.to_str().unwrap());
}

#[tokio::test]
#[ignore = "needs user namespaces, to mount a small disk"]
async fn a_full_disk_blocks_the_goal_after_three_turns() {
    let world = World::new().await;
    let mut turns = 0..;
    world.server.always(move |_| Answer::text(&format!("Try {:?}.", turns.next())));
    let script = "mount -t tmpfs -o size=256k none . && cd $PWD && { cat /dev/zero > big; exec \"$@\"; }";
    let mut command = world.program("unshare");
    command.args([
        "-Urm",
        "sh",
        "-c",
        script,
        "sh",
        env!("CARGO_BIN_EXE_sedulo"),
        "goal",
        "g",
        "--check",
        "echo x > out",
        "--json",
    ]);
    let finished = Ran::of(&mut command).await.exited(4).only("goal_finished");
    assert_eq!(finished["turns"], 3);
    assert_has!(finished["reason"], "disk", "is full");
}

#[tokio::test]
async fn a_closed_terminal_pauses_the_goal_except_under_nohup() {
    let world = World::new().await;
    let hang_up = async |launcher: &[&str]| {
        let mut command = world.program(launcher[0]);
        let process = Process::spawn(command.args(&launcher[1..]).args([
            env!("CARGO_BIN_EXE_sedulo"),
            "goal",
            "g",
            "--json",
        ]));
        let exchange = world.server.next("main").await;
        process.signal(Signal::HUP);
        (process, exchange)
    };
    let (process, _unanswered) = hang_up(&["env", "--default-signal=HUP"]).await;
    assert_eq!(process.finish().await.exited(130).only("goal_finished")["status"], "paused");

    let (process, exchange) = hang_up(&["nohup"]).await;
    exchange.answer(Answer::text("Done.")).await;
    world.server.answer("judge", Answer::verdict("done", "ok")).await;
    process.finish().await.exited(0);
}

#[tokio::test]
async fn ctrl_c_stops_the_hashing_of_a_huge_protected_file() {
    let world = World::new().await;
    let huge = world.workspace.join("huge");
    std::fs::File::create(&huge).unwrap().set_len(1 << 40).unwrap();
    let process = world.spawn(&["goal", "g", "--protect", "huge"]);
    let open_files = || std::fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap().flatten();
    eventually(|| open_files().any(|file| file.path().read_link().is_ok_and(|path| path == huge))).await;
    process.signal(Signal::INT);
    process.finish().await.exited(130);
}
