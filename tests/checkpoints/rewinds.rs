//! Tests what a rewind puts back, and what it leaves alone.

use sedulo::{Error, RewindTo};
use serde_json::json;

use super::listed;
use crate::support::{Answer, Ran, World, assert_has, soon, warnings};

const START: RewindTo = RewindTo::Turn(0);

#[tokio::test]
async fn a_reset_and_a_clean_lose_nothing_and_no_model_is_needed_to_rewind() {
    let world = World::new().await;
    world.sh("git init -q; echo .env > .gitignore; echo old > calc.py; git add .; git commit -qm one
              echo edited > calc.py; echo draft > draft.md; echo PORT=8123 > .env");
    let before = world.state();
    world
        .server
        .queue([Answer::shell("git reset --hard && git clean -xfd && touch ok"), Answer::text("Done.")]);
    let id = world
        .run(&["goal", "tidy", "--check", "test -e ok", "--no-judge", "--json"])
        .await
        .exited(0)
        .session();
    assert!(!world.has(".env") && !world.has("draft.md"));
    let (after, git) = (world.state(), world.sh("find .git -type f -exec cksum {} +"));

    let run = async |args: &[&str]| Ran::of(world.command(args).env_remove("SEDULO_MODEL__BASE_URL")).await;
    let diff = run(&["sessions", "diff", &id, "--json"]).await.exited(0).json();
    let file = |path, change| json!({"path": path, "change": change});
    assert_eq!(
        diff["files"],
        json!([file("calc.py", "modified"), file("draft.md", "deleted"), file("ok", "added")])
    );
    assert!(!diff.to_string().contains("8123"));
    assert_has!(
        run(&["sessions", "rewind", &id]).await.exited(0).out,
        "added     .env",
        "Rewound 4 files",
        "--undo"
    );
    assert_eq!(world.state(), before);
    assert_has!(run(&["sessions", "diff", &id]).await.exited(0).err, "No files were changed");
    assert_has!(run(&["sessions", "rewind", &id]).await.exited(0).out, "nothing to rewind");
    run(&["sessions", "rewind", &id, "--undo"]).await.exited(0);
    assert_eq!(world.state(), after);
    assert_eq!(world.sh("find .git -type f -exec cksum {} +"), git);

    assert_has!(run(&["sessions", "rewind", &id, "--to", "7"]).await.exited(2).err, "no turn 7");
    run(&["sessions", "rewind", &id, "--to", "1", "--undo"]).await.exited(2);
}

#[tokio::test]
async fn kinds_modes_and_odd_names_come_back_and_other_files_keep_their_times() {
    let world = World::new().await;
    world.sh(
        r"mkdir -p d/e empty locked; echo 1 > d/e/f; echo 2 > g; echo 3 > run; chmod 751 run; ln -s g link
               echo 4 > $'caf\xe9 \n'; echo 5 > same; touch -d 2001-01-01 same; mkfifo pipe; echo 6 > locked/h
               chmod 555 locked; echo 7 > one; ln one two; mkdir ../outside",
    );
    let (before, same) = (world.state(), world.sh("stat -c '%i %y %z' same"));
    let session = world.session().await;
    let command = "rm -r d g link empty caf*; ln -s ../outside d; mkdir -p g/h; echo x > g/h/i; echo y > link; chmod 600 run
                   chmod 755 locked; echo z > locked/h; chmod 555 locked; echo 8 > one";
    world.turn(&session, command).await;
    let after = world.state();
    assert_eq!(session.rewind(START).await.unwrap().warnings, [""; 0]);
    assert_eq!(world.state(), before);
    assert_eq!(world.sh("stat -c '%i %y %z' same; ls ../outside"), same);
    session.rewind(RewindTo::Undo).await.unwrap();
    assert_eq!(world.state(), after);
    world.sh("chmod 755 locked");
}

#[tokio::test]
async fn rewinding_an_ignore_file_deletes_nothing_that_is_not_saved() {
    let world = World::new().await;
    world.sh("printf 'data/\\n*.big\\n' > .gitignore; mkdir data; echo mine > data/set; head -c 2000000 /dev/zero > a.big");
    let session = world.session().await;
    world
        .turn(&session, "echo out/ > .gitignore; mkdir out; echo built > out/app; echo more > data/new")
        .await;
    assert_eq!(listed(&session.diff(None).await.unwrap().files), ["Modified .gitignore"]);
    let after = world.state();
    session.rewind(START).await.unwrap();
    assert!(world.has("data/set") && world.has("data/new") && world.has("a.big") && !world.has("out"));
    session.rewind(RewindTo::Undo).await.unwrap();
    assert_eq!(world.state(), after);
}

#[tokio::test]
async fn from_a_subfolder_it_obeys_the_repository_and_touches_no_sibling() {
    let world = World::new().await;
    world.sh("git init -q; printf 'dist/\\n.env\\n' > .gitignore; mkdir -p app/dist app/nested lib; echo 1 > app/a
              echo 1 > app/dist/tracked; echo 1 > lib/b; git add . -f; git commit -qm one; git update-index --index-version 4
              git init -q app/nested; echo 1 > app/nested/c; echo 1 > app/.env");
    let runtime = world.builder().build().await.unwrap();
    let session = runtime.open_session(world.workspace.join("app")).await.unwrap();
    world.turn(&session, "echo 2 | tee a .env nested/c dist/tracked dist/built").await;
    world.sh("echo 2 > lib/b; git commit -qam two");
    assert_eq!(
        listed(&session.diff(None).await.unwrap().files),
        ["Modified a", "Modified dist/tracked", "Modified nested/c"]
    );
    assert_has!(
        session.rewind(START).await.unwrap().warnings[0],
        "HEAD was",
        &world.sh("git rev-parse HEAD")[..12]
    );
    assert_eq!(world.sh("cat app/{a,.env,nested/c,dist/tracked,dist/built} lib/b"), "1\n1\n1\n1\n2\n2\n");
}

#[tokio::test]
async fn the_users_changes_are_saved_and_the_agent_is_told_once() {
    let world = World::new().await;
    let session = world.session().await;
    world.turn(&session, "echo 1 > a").await;
    world.write("mine", "early");
    world.server.queue([Answer::text("Only talk.")]);
    session.ask("hi").await.unwrap();
    world.turn(&session, "echo 3 > a").await;
    world.write("mine", "late");

    assert_eq!(session.rewind(RewindTo::Turn(2)).await.unwrap().saved, Some(1));
    assert_eq!((world.read("a"), world.read("mine")), ("1\n".into(), "early".into()));
    assert_eq!(listed(&session.rewind(RewindTo::Turn(1)).await.unwrap().files), ["Deleted mine"]);
    world.server.queue([Answer::text("I see."), Answer::text("Yes.")]);
    session.ask("look").await.unwrap();
    session.ask("again").await.unwrap();
    assert_eq!(world.server.seen("main").pop().unwrap().body.matches("as they were after turn 1").count(), 1);
    session.rewind(RewindTo::Saved(1)).await.unwrap();
    assert_eq!((world.read("a"), world.read("mine")), ("3\n".into(), "late".into()));
    assert!(matches!(session.rewind(RewindTo::Saved(0)).await, Err(Error::InvalidInput(_))));
}

#[tokio::test]
async fn a_sub_agents_writes_count_for_its_root() {
    let world = World::new().await;
    let session = world.session().await;
    let delegate = Answer::call("delegate_task", json!({"tasks": [{"goal": "write"}]}));
    world.server.queue([
        delegate,
        Answer::shell("echo x > a"),
        Answer::text("Written."),
        Answer::text("Done."),
    ]);
    soon(session.ask("go")).await.unwrap();
    assert_eq!(listed(&session.diff(Some(1)).await.unwrap().files), ["Added a"]);
    session.rewind(START).await.unwrap();
    assert!(!world.has("a"));
}

#[tokio::test]
async fn it_is_refused_while_any_session_works_there() {
    let world = World::new().await;
    let runtime = world.builder().build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    world.turn(&session, "mkdir sub; echo x > a").await;
    let other = runtime.profile("bob").unwrap().open_session(world.workspace.join("sub")).await.unwrap();
    for worker in [&session, &other] {
        let running = worker.send("think").await.unwrap();
        let asked = world.server.next("main").await;
        assert_has!(session.rewind(START).await.unwrap_err(), "is at work");
        asked.answer(Answer::text("Done.")).await;
        running.await.unwrap();
    }
    assert!(world.has("a"));
    session.rewind(START).await.unwrap();
    assert!(!world.has("a"));
}

#[tokio::test]
async fn a_file_too_large_to_keep_is_named_once_and_left_alone() {
    let world = World::new().await;
    world.sh("truncate -s 50G huge.bin; echo 1 > a");
    let session = world.session().await;
    let mut events = session.events();
    world.turn(&session, "echo 2 > a; echo more >> huge.bin").await;
    world.turn(&session, "echo 3 > a").await;
    assert_eq!(warnings(&mut events).iter().filter(|warning| warning.contains("huge.bin")).count(), 1);
    let diff = session.diff(None).await.unwrap();
    assert_eq!(listed(&diff.files), ["Modified a", "Modified huge.bin"]);
    assert_has!(diff.warnings[0], "huge.bin");
    assert_has!(session.rewind(START).await.unwrap().warnings[0], "huge.bin");
    assert_eq!(world.sh("cat a; tail -c 5 huge.bin"), "1\nmore\n");
    assert!(world.stored_bytes() < 10_000);
}
