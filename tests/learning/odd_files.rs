//! Tests that no named pipe, endless device, huge file or deep nesting hangs the library or fills memory.

use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;

use crate::support::{DAY, Ran, World, assert_has, skill_text};

fn make_parent(path: &Path) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
}

fn pipe(path: &Path) {
    make_parent(path);
    assert!(std::process::Command::new("mkfifo").arg(path).status().unwrap().success());
}

fn endless(path: &Path) {
    make_parent(path);
    symlink("/dev/zero", path).unwrap();
}

/// Makes a file that takes no space on the disk.
fn sparse(path: &Path, bytes: u64) {
    make_parent(path);
    std::fs::File::create(path).unwrap().set_len(bytes).unwrap();
}

fn huge(path: &Path) {
    sparse(path, 64 << 30);
}

/// Runs the binary with at most 600 MiB of data.
async fn run(world: &World, args: &[&str]) -> Ran {
    let mut command = world.program("sh");
    command.args(["-c", "ulimit -d 614400 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_sedulo")]).args(args);
    Ran::of(command.env("SEDULO_RUNTIME__THREADS", "1")).await
}

#[tokio::test]
async fn a_session_opens_and_loads_a_skill_among_odd_files() {
    for make in [pipe, endless, huge] {
        let world = World::new().await;
        world.write(".agents/skills/good/SKILL.md", skill_text("good", "Good.", "Steps."));
        for name in ["AGENTS.md", ".agents/skills/loose.md", ".agents/skills/bad/SKILL.md"] {
            make(&world.workspace.join(name));
        }
        for name in [".gitignore", ".ignore", "odd.md"] {
            make(&world.workspace.join(".agents/skills/good").join(name));
        }
        let agent = world.agent().await;
        assert_has!(agent.ok("skill_view", json!({"name": "good"})).await, "odd.md", "Steps.");
        agent.refused("skill_view", json!({"name": "good", "file_path": "odd.md"})).await;
        assert_has!(run(&world, &["skills", "check"]).await.exited(1).out, "bad/SKILL.md");
    }
}

#[tokio::test]
async fn frontmatter_cannot_grow_by_aliases_or_nesting() {
    let world = World::new().await;
    let level = |number: u32| format!("&a{} [{}]", number + 1, vec![format!("*a{number}"); 9].join(","));
    let bomb = format!("[&a0 x, {}]", Vec::from_iter((0..5).map(level)).join(", "));
    let bombs: String = (0..300).map(|key| format!("key{key}: {bomb}\n")).collect();
    let nested = format!("key: {}\n", "[".repeat(50_000));
    for (name, head) in [("bombs", bombs), ("nested", nested)] {
        world.write(
            &format!(".agents/skills/{name}/SKILL.md"),
            format!("---\nname: {name}\ndescription: Odd.\n{head}---\nSteps."),
        );
    }
    assert_has!(run(&world, &["skills", "list"]).await.exited(0).out, "bombs", "nested");
}

#[tokio::test]
async fn the_search_for_skills_stops_when_it_has_read_too_much() {
    let world = World::new().await;
    (0..2000)
        .for_each(|number| sparse(&world.workspace.join(format!(".agents/skills/{number}.md")), 4 << 20));
    world.write(".agents/skills/late/SKILL.md", skill_text("late", "Late.", "Steps."));
    assert_has!(run(&world, &["skills", "check"]).await.exited(1).out, "128 MiB");
}

#[tokio::test]
async fn a_skill_that_cannot_be_copied_is_refused_with_the_cause() {
    let deep = |path: &Path| sparse(&path.join("d/".repeat(100)).join("file"), 0);
    let many = |path: &Path| (0..100).for_each(|number| sparse(&path.join(number.to_string()), 60 << 20));
    type Make = fn(&Path);
    let kinds: [(Make, &str); 4] =
        [(pipe, "not an ordinary file"), (huge, "256 MiB"), (many, "256 MiB"), (deep, "nested")];
    for (make, cause) in kinds {
        let world = World::new().await;
        world.write("hermes/skills/odd/SKILL.md", skill_text("odd", "Odd.", "Steps."));
        make(&world.workspace.join("hermes/skills/odd/data"));
        assert_has!(run(&world, &["skills", "install", "hermes/skills"]).await.exited(2).err, cause);
        let import = run(&world, &["import", "hermes", "hermes"]).await.exited(0);
        assert_has!(import.out + &import.err, cause);
    }
}

#[tokio::test]
async fn odd_files_to_import_or_to_try_are_refused() {
    for make in [pipe, endless, huge] {
        let world = World::new().await;
        for name in ["config.yaml", "memories/USER.md", "skills/.usage.json", "cases.toml"] {
            make(&world.workspace.join("hermes").join(name));
        }
        let import = run(&world, &["import", "hermes", "hermes"]).await.exited(0);
        assert_has!(import.out + &import.err, "config.yaml: it is", "USER.md: it is", "all skills");
        world.put("skills/good/SKILL.md", skill_text("good", "Good.", "Steps."));
        let trial = run(&world, &["skills", "trial", "good", "--cases", "hermes/cases.toml"]).await;
        assert_has!(trial.exited(2).err, "cases.toml: cannot be read");
    }
}

#[tokio::test]
async fn a_snapshot_passes_over_odd_files_and_one_that_is_a_pipe_is_not_waited_for() {
    let world = World::on(None).await;
    let agent = world.agent().await;
    agent.create("old", "Steps.").await;
    pipe(&world.own("notes/pipe.md"));
    endless(&world.own("notes/endless.md"));
    huge(&world.own("notes/huge.md"));
    let curator = agent.profile.curator().at(jiff::Timestamp::now() + 40 * DAY);
    let snapshot = curator.run().await.unwrap().snapshot.unwrap();
    assert!(snapshot.metadata().unwrap().len() < 4096);

    std::fs::remove_file(&snapshot).unwrap();
    pipe(&snapshot);
    assert_has!(curator.restore_snapshot(None).await.unwrap_err(), "not an ordinary file");
}

#[tokio::test]
async fn a_memory_file_of_countless_entries_gets_few_warnings_and_is_not_edited() {
    let world = World::new().await;
    world.put_own(
        "memories/MEMORY.md",
        (0..20_000).map(|number| format!("{number}\n§\n")).collect::<String>(),
    );
    let agent = world.agent().await;
    assert_eq!(crate::support::warnings(&mut agent.session.events()).len(), 5);
    assert_has!(
        agent.refused("memory", json!({"target": "memory", "action": "remove", "old_text": "19999"})).await,
        "by hand"
    );
}
