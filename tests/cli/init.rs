//! Tests the first run and `sedulo init`.

use serde_json::json;
use tokio::process::Command;

use crate::chat::terminal::Terminal;
use crate::support::{Answer, Ran, World, assert_has};

/// Makes a command whose environment names no model, as on a new machine.
fn fresh(world: &World, args: &[&str]) -> Command {
    let mut command = world.command(args);
    command.env_remove("SEDULO_MODEL__BASE_URL");
    command
}

async fn run(world: &World, args: &[&str]) -> Ran {
    Ran::of(&mut fresh(world, args)).await
}

fn settings(world: &World) -> String {
    std::fs::read_to_string(world.home.join("config.toml")).unwrap()
}

/// Has the test's server list these models, and gives its port.
fn listing(world: &World, models: &[&str]) -> String {
    world
        .server
        .page("/v1/models", json!({"data": Vec::from_iter(models.iter().map(|id| json!({"id": id})))}));
    reqwest::Url::parse(&world.server.url).unwrap().port().unwrap().to_string()
}

#[tokio::test]
async fn the_first_run_says_what_it_found_and_the_next_step() {
    let world = World::on(None).await;
    world.write("Cargo.toml", "");
    assert_has!(
        run(&world, &[]).await.exited(0).out,
        "✗ model",
        "`cargo test`",
        "Next, choose a model:\n  sedulo init\n"
    );
    assert_has!(run(&world, &["goal", "x"]).await.exited(2).err, "ANTHROPIC_API_KEY", "run `sedulo init`");

    let out = Ran::of(fresh(&world, &[]).env("OPENAI_API_KEY", "not-a-real-key")).await.exited(0).out;
    assert_has!(
        out,
        "with the key in OPENAI_API_KEY",
        "  sedulo goal 'make the tests pass' --check 'cargo test'\n"
    );
    assert!(!out.contains("not-a-real-key") && !world.home.join("config.toml").exists(), "{out}");
}

#[tokio::test]
async fn the_step_that_init_proposes_runs_a_goal() {
    let world = World::on(None).await;
    world.write("test.sh", "test -e fixed");
    let port = listing(&world, &["nomic-embed-text", "${HOME}", "qwen3"]);
    run(&world, &["init"]).await.exited(0);
    assert!(world.server.seen("").is_empty(), "init looked for a server without being asked");
    let next =
        run(&world, &["init", "--look", &port, "--json"]).await.exited(0).json()["next"]["command"].take();
    assert_has!(settings(&world), "\nname = \"qwen3\"\n", "# max_turns");

    world.server.queue([
        Answer::shell("touch fixed"),
        Answer::text("Fixed."),
        Answer::verdict("done", "Yes."),
    ]);
    let words = shlex::split(next.as_str().unwrap()).unwrap();
    assert_has!(
        run(&world, &Vec::from_iter(words[1..].iter().map(String::as_str))).await.exited(0).out,
        "done after 1 turn"
    );
    assert_eq!(world.server.seen("main")[0].json["model"], "qwen3");
}

#[tokio::test]
async fn every_example_in_the_written_settings_is_valid() {
    let world = World::on(None).await;
    run(&world, &["init"]).await.exited(0);
    let text = settings(&world);
    let examples = Vec::from_iter(text.lines().filter(|line| line.starts_with("# ") && line.contains(" = ")));
    assert_eq!(examples.len(), 10);
    world.put("config.toml", examples.iter().fold(text.clone(), |text, line| text.replace(line, &line[2..])));
    let runtime = world.bare().build().await.unwrap();
    assert_eq!((runtime.warnings(), runtime.setting::<u32>("goals.max_turns").unwrap()), (&[][..], 40));
}

#[tokio::test]
async fn settings_that_exist_are_kept() {
    let world = World::on(None).await;
    let own = "# Mine.\n[goals]\nmax_turns = 7 # Enough.\n";
    world.write("../dotfiles/sedulo.toml", own);
    std::fs::create_dir(&world.home).unwrap();
    std::os::unix::fs::symlink(world.root.join("dotfiles/sedulo.toml"), world.home.join("config.toml"))
        .unwrap();
    assert_has!(run(&world, &["init"]).await.exited(0).out, "was left as it is");
    assert_has!(run(&world, &["init", "--base-url", "localhost"]).await.exited(2).err, "were not changed");
    assert_has!(
        run(&world, &["init", "--provider", "openai"]).await.exited(2).err,
        "OPENAI_API_KEY is not set"
    );
    assert_eq!(settings(&world), own);

    for _ in 0..2 {
        run(&world, &["init", "--base-url", &world.server.url, "--model", "a"]).await.exited(0);
    }
    let chosen = settings(&world);
    assert!(chosen.starts_with(own) && world.home.join("config.toml").is_symlink(), "{chosen}");
    assert_has!(
        run(&world, &["init", "--model", "b"]).await.exited(2).err,
        "was not changed",
        "`model.name` to b"
    );
    assert_eq!(settings(&world), chosen);
    assert_has!(run(&world, &["init", "--model", "b", "--profile", "work"]).await.exited(0).out, "b at http");
    assert_has!(run(&world, &[]).await.exited(0).out, "a at http");
}

#[tokio::test]
async fn among_several_models_the_user_chooses() {
    let world = World::on(None).await;
    let port = listing(&world, &[]);
    assert_has!(
        run(&world, &["init", "--look", &port]).await.exited(2).err,
        "no server on 127.0.0.1 lists a model"
    );
    listing(&world, &["small", "large"]);
    assert_has!(
        run(&world, &["init", "--look", &port]).await.exited(2).err,
        "sedulo init --model large --base-url"
    );

    let terminal = Terminal::start(fresh(&world, &["init", "--look", &port]));
    terminal.shows("Which one").await;
    terminal.press("2\r");
    assert_eq!(terminal.exit_code().await, Some(0));
    assert_has!(settings(&world), "\nname = \"large\"\n");
}

#[tokio::test]
async fn in_a_terminal_it_asks_before_it_looks() {
    let world = World::on(None).await;
    let terminal = Terminal::start(fresh(&world, &["init"]));
    terminal.shows("Look for a model server on this machine? [y/N]").await;
    terminal.press("\r");
    terminal.shows("set your provider's key").await;
    assert_eq!(terminal.exit_code().await, Some(0));
}

#[tokio::test]
async fn the_check_fits_the_project() {
    let (world, script) = (World::on(None).await, "\u{feff}{\"scripts\": {\"test\": \"jest\"}}\r\n");
    let projects: [(&[(&str, &str)], _); 9] = [
        (&[("Makefile", "all:\r\ntest: all\r\n"), ("go.mod", "")], Some("make test")),
        (&[("Makefile", "test := 1\ntests:\n"), ("go.mod", "")], Some("go test ./...")),
        (&[("package.json", script)], Some("npm test")),
        (&[("package.json", script), ("pnpm-lock.yaml", "")], Some("pnpm test")),
        (&[("package.json", r#"{"scripts": {"test": "echo Error: no test specified && exit 1"}}"#)], None),
        (&[("pyproject.toml", "[tool.pytest]"), ("uv.lock", "")], Some("uv run python -m pytest -q")),
        (&[("tests/test_a.py", "class A(TestCase)")], Some("python3 -m unittest discover -s tests")),
        (&[("test_a.py", "def test_a():"), (".venv/bin/python", "")], Some(".venv/bin/python -m pytest -q")),
        (&[("README.md", "")], None),
    ];
    for (number, (files, check)) in projects.into_iter().enumerate() {
        files.iter().for_each(|(name, text)| world.write(&format!("{number}/{name}"), text));
        let ran = run(&world, &["init", "--json", "--workspace", &number.to_string()]).await;
        assert_eq!(ran.exited(0).json()["check"], json!(check), "{files:?}");
    }
}
