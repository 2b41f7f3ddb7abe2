//! Tests a home whose lock files are removed, whose records are damaged, or which cannot be written.

use std::os::unix::fs::MetadataExt;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;

use super::{files_with, query};
use crate::server::served::{Served, until_true};
use crate::support::{Answer, Ran, World, assert_has, eventually, skill_text, tree};

const SEDULO: &str = env!("CARGO_BIN_EXE_sedulo");

#[tokio::test]
async fn removing_the_lock_files_admits_no_second_writer() {
    let world = World::new().await;
    let mut first = world.spawn(&["ask", "one", "--json"]);
    let (id, waiting) = (first.session().await, world.server.next("main").await);
    std::fs::remove_dir_all(world.home.join("run")).unwrap();
    world.server.always(|_| Answer::text("The last answer."));
    for args in [&["ask", "two", "--session", &id][..], &["sessions", "delete", &id]] {
        assert_has!(world.run(args).await.exited(1).err, "in use");
    }
    std::fs::remove_dir_all(world.home.join("run")).unwrap();
    waiting.answer(Answer::call("memory", crate::support::remember("Likes tea."))).await;
    first.finish().await.exited(0);
    assert_has!(world.run(&["memory", "list"]).await.exited(0).out, "Likes tea.");
    assert_has!(world.run(&["sessions", "show", &id]).await.exited(0).out, "The last answer.");
}

#[tokio::test]
async fn a_writer_whose_session_was_taken_stops_and_the_journal_stays_whole() {
    let world = World::new().await;
    let mut first = world.spawn(&["ask", "one", "--json"]);
    let (id, waiting) = (first.session().await, world.server.next("main").await);
    query(&world, "UPDATE sessions SET owner = NULL");
    world.server.always(|_| Answer::text("The second answer."));
    world.run(&["ask", "two", "--session", &id]).await.exited(0);
    waiting.answer(Answer::shell("touch ran")).await;
    assert_has!(first.finish().await.exited(1).err, "in use");
    assert!(!world.workspace.join("ran").exists());
    world.run(&["ask", "three", "--session", &id]).await.exited(0);
    assert_has!(world.run(&["sessions", "show", &id]).await.exited(0).out, "The second answer.", "three");
}

#[tokio::test]
async fn doctor_names_a_damaged_session_of_any_profile_and_its_remedy_works() {
    for damage in [
        r#"UPDATE records SET lines = replace(lines, 'zqxjmarker', '""""""""""')"#,
        "UPDATE records SET lines = replace(lines, 'zqxjmarker', CAST(x'fffe' AS TEXT))",
        "DELETE FROM records WHERE lines LIKE '%zqxjmarker%'",
    ] {
        let world = World::new().await;
        let ann = async |args: &[&str]| world.run(&[args, &["--profile", "ann"]].concat()).await;
        world.server.queue([Answer::text("zqxjmarker"), Answer::text("A sound answer.")]);
        let id = ann(&["ask", "one", "--json"]).await.session();
        ann(&["ask", "two", "--session", &id]).await.exited(0);
        ann(&["sessions", "search", "two"]).await.exited(0);
        query(&world, damage);

        world.server.always(|_| Answer::call("ping", "{}"));
        let remedy = format!("sessions export {id} --salvage --profile ann");
        assert_has!(world.run(&["doctor"]).await.exited(1).out, "✗ sessions", &remedy);
        assert_has!(ann(&["sessions", "show", &id]).await.exited(1).err, "--salvage");
        assert_has!(ann(&["sessions", "export", &id, "--salvage"]).await.exited(0).out, "A sound answer.");
        ann(&["sessions", "delete", &id]).await.exited(0);
        world.run(&["doctor"]).await.exited(0);
        assert_eq!(files_with(&world.home, "qxjma").len(), 0);
    }
}

#[tokio::test]
async fn a_later_start_sweeps_a_killed_processes_scratch_folders_and_no_others() {
    let world = World::new().await;
    let temporary = world.root.join("tmp");
    std::fs::create_dir_all(temporary.join("sedulo-backup")).unwrap();
    let command = |args: &[&str]| {
        let mut command = world.command(args);
        command.env("TMPDIR", &temporary);
        command
    };
    let mut running = Vec::new();
    for name in ["of-the-dead", "of-the-living"] {
        let process = crate::support::Process::spawn(&mut command(&["ask", "go"]));
        world.server.answer("main", Answer::shell(&format!("touch $TMPDIR/{name}"))).await;
        running.push((process, world.server.next("main").await));
    }
    let ((living, call), (dead, _)) = (running.pop().unwrap(), running.pop().unwrap());
    dead.kill().await;
    assert_eq!(files_with(&temporary, "of-the-dead").len(), 1);

    let _server = Served::start(world.serve_command(&[]).env("TMPDIR", &temporary)).await;
    let has =
        |name: &str| temporary.read_dir().unwrap().any(|folder| folder.unwrap().path().join(name).exists());
    eventually(|| !has("of-the-dead")).await;
    assert!(has("of-the-living"));
    call.answer(Answer::text("Done.")).await;
    living.finish().await.exited(0);
    eventually(|| temporary.read_dir().unwrap().count() == 1).await;
    assert!(temporary.join("sedulo-backup").exists());
}

/// Makes a home with a session, a memory and a skill. If `is_killed`, the session is still in the write-ahead log.
async fn used_home(is_killed: bool) -> (World, String) {
    let world = World::new().await;
    world.put("skills/deploy/SKILL.md", skill_text("deploy", "Deploys.", "Push."));
    world.run(&["memory", "add", "Likes tea."]).await.exited(0);
    let mut process = world.spawn(&["ask", "the question", "--json"]);
    let (id, call) = (process.session().await, world.server.next("main").await);
    if is_killed {
        process.kill().await;
    } else {
        call.answer(Answer::text("Hi.")).await;
        process.finish().await.exited(0);
    }
    (world, id)
}

const READ_ALL: &str = r#""$0" sessions list && "$0" sessions show "$1" && "$0" sessions export "$1" &&
    "$0" memory list && "$0" skills list && "$0" storage copy --to ../copy"#;

#[tokio::test]
async fn a_read_only_home_can_be_read_and_copied_and_stays_as_it_is() {
    for (is_killed, removed) in
        [(false, "nothing"), (false, "run"), (true, "nothing"), (true, "state.db-shm")]
    {
        let (world, id) = used_home(is_killed).await;
        let shell = async |script: &str| {
            // Root may write anywhere, unless it gives up its capabilities.
            let is_root = world.root.metadata().unwrap().uid() == 0;
            let mut command = world.program(if is_root { "setpriv" } else { "env" });
            command.args(is_root.then_some(["--bounding-set=-all", "--inh-caps=-all"]).into_iter().flatten());
            Ran::of(command.args(["sh", "-c", script, SEDULO, &id])).await
        };
        shell(&format!("rm -rf ../home/{removed} && chmod -R a-w ../home")).await.exited(0);
        let before = tree(&world.home);
        assert_has!(
            shell(READ_ALL).await.exited(0).out,
            "the question",
            "Likes tea.",
            "deploy",
            "hashes match"
        );
        assert_has!(shell(r#""$0" ask hello"#).await.exited(1).err, "check that you can write");
        assert!(tree(&world.home) == before);
        shell(r#"chmod -R u+w ../home && "$0" sessions delete "$1""#).await.exited(0);
    }
}

#[tokio::test]
#[ignore = "needs user namespaces, to mount a small disk"]
async fn a_home_on_a_full_disk_can_be_read_and_copied_and_doctor_names_the_disk() {
    for (is_killed, removed) in [(false, "nothing"), (true, "nothing"), (true, "state.db-shm")] {
        let (world, id) = used_home(is_killed).await;
        world.server.always(|_| Answer::call("ping", "{}"));
        let script = format!(
            r#"mv ../home ../old && mkdir ../home && mount -t tmpfs -o size=8m none ../home && cp -a ../old/. ../home &&
            rm -f ../home/{removed} && ! cat /dev/zero > ../home/filler && {READ_ALL} && ! "$0" doctor &&
            rm ../home/filler && "$0" sessions delete "$1""#
        );
        let ran = Ran::of(world.program("unshare").args(["-Urm", "sh", "-c", &script, SEDULO, &id])).await;
        assert_has!(
            ran.exited(0).out,
            "the question",
            "hashes match",
            "✗ storage   the disk that holds",
            "is full"
        );
    }
}

#[tokio::test]
async fn a_servers_goal_goes_on_once_its_disk_has_room_again() {
    let world = World::new().await;
    let serve = world.serve_command(&[]);
    let mut command = world.program("sh");
    command.envs(serve.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.args(["-c", r#"trap '' XFSZ; exec "$0" "$@""#, SEDULO]).args(serve.as_std().get_args());
    let server = Served::start(&mut command).await;
    let limit_files = |current| {
        let pid = Pid::from_raw(server.process.id() as i32);
        prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    };
    let session = server.open().await;
    let mut events = server.follow(&session).await;
    server.post(&format!("{session}/goal"), json!({"text": "Say hello"})).await.is(200);
    let call = world.server.next("main").await;

    limit_files(Some(0));
    call.answer(Answer::text("Hello.")).await;
    assert_has!(events.until("error").await["message"], "disk may be full");
    until_true(async || server.metric("sedulo_live_sessions").await == 0).await;
    world.server.always(|seen| match seen.purpose() {
        "judge" => Answer::verdict("done", "It said hello."),
        _ => Answer::text("Hello."),
    });
    limit_files(None);
    until_true(async || server.get(&session).await.is(200)["goal"] == "done").await;
}
