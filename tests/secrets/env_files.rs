//! Tests that the secrets in a workspace's `.env` files are masked, and nothing else is.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{MARKER, PASSWORD, assert_hides, assert_not_stored, run, seen};
use crate::support::{Answer, World, assert_has};

const COMMIT: &str = "3f786850e387550fdab836ed7e6dc881de23001b";

#[tokio::test]
async fn a_password_reaches_neither_the_model_nor_events_nor_the_storage() {
    let world = World::new().await;
    world.write(".env", format!("DB_PASSWORD={PASSWORD}\nPORT=8123\nCOMMIT={COMMIT}\n"));
    world.write("app.log", format!("logged in with {PASSWORD} at 8123\n"));
    world.server.queue([
        Answer::call("read_file", json!({"path": "app.log"})),
        Answer::call("read_file", json!({"path": ".env"})),
        Answer::call("search_files", json!({"pattern": "PASSWORD|logged"})),
        Answer::shell("cat .env; . ./.env; echo \"$DB_PASSWORD\" | tee got"),
        Answer::text("Done."),
    ]);
    // The check writes a secret of its own, which no earlier search can have found.
    let check =
        "mkdir api; echo API_TOKEN=made-up-$((6*7))-check > api/.env; cut -d= -f2 .env api/.env; false";
    let ran = world.run(&["goal", "go", "--check", check, "--max-turns", "1", "--json"]).await.exited(3);

    let requests = world.server.seen("main");
    assert_has!(requests[1].last_text(), &format!("logged in with {MARKER}"));
    assert_has!(requests[2].last_text(), &format!("1|DB_PASSWORD={MARKER}"), "2|PORT=8123", COMMIT);
    assert_has!(ran.only("check")["output"], MARKER, "8123", COMMIT);
    assert_eq!(world.read("got"), format!("{PASSWORD}\n"));
    let secrets = [PASSWORD, "made-up-42-check"];
    for text in requests.into_iter().map(|seen| seen.body).chain([ran.out, ran.err]) {
        assert_hides(&text, &secrets);
    }
    assert_not_stored(&world, &secrets);
}

#[tokio::test]
async fn every_form_of_env_file_is_understood() {
    let world = World::new().await;
    world.write(".env.local", "\u{feff}export API_SECRET=\"first made-up 1\" # note\r\nDEBUG=true\r\n");
    world.write("services/api/.env", "# OLD_TOKEN=second-made-up-2\nURL=redis://:third-made-up-3@cache/0\n");
    world.write("prod.env", "JWT_SECRET = 'fourth#made$up4'\nKEY=\"fifth-made-up-5\nsixth-made-up-6\"\n");
    world.write(".envrc", "PASS=\"seventh\\\"made-up-7\"\nSIGNER=Zq7Wm2Xk9Rv4Tb8NZq7Wm2Xk\n");
    world.write(".env.example", "API_SECRET=only-an-example-8\n");
    let secrets = [
        "first made-up 1",
        "second-made-up-2",
        "third-made-up-3",
        "fourth#made$up4",
        "fifth-made-up-5",
        "sixth-made-up-6",
        "seventh\"made-up-7",
        "Zq7Wm2Xk9Rv4Tb8NZq7Wm2Xk",
    ];
    world.write("log", secrets.join("\n") + "\ntrue only-an-example-8");
    let printed = run(&world.agent().await, "cat log").await;
    assert_hides(&printed, &secrets);
    assert_has!(printed, "\ntrue only-an-example-8");
    assert_eq!(printed.matches(MARKER).count(), secrets.len(), "{printed}");
}

#[tokio::test]
async fn a_file_that_is_created_changed_or_removed_during_the_session_is_covered() {
    let world = World::new().await;
    world.write("old/.env", "TOKEN=made-up-1-value\n");
    let agent = world.agent().await;
    let printed = [
        run(&agent, "cut -d= -f2 old/.env; rm -r old").await,
        run(&agent, "mkdir -p a/b; echo TOKEN=made-up-$((2))-value > a/b/.env; cut -d= -f2 a/b/.env").await,
        run(&agent, "echo TOKEN=made-up-$((3))-value > a/b/.env; cut -d= -f2 a/b/.env").await,
    ];
    for printed in printed {
        assert_has!(printed, MARKER);
        assert_hides(&printed, &["made-up"]);
    }
    world.write("a/.env", "TOKEN=word\n");
    assert_hides(&seen(&agent, "a/.env").await, &["word"]);
}

#[tokio::test]
async fn an_ordinary_word_is_masked_only_where_it_serves_as_the_password() {
    let world = World::new().await;
    world.write(".env", "DB_USER=postgres\nDB_PASSWORD=postgres\nURL=postgres://app:secret@db/postgres\n");
    let source = "import postgres\n# keep it secret\nDB_PASSWORD=os.environ['DB_PASSWORD']\nTOKEN=settings.API_TOKEN\n";
    world.write("app.py", source);
    let agent = world.agent().await;
    let shown = seen(&agent, ".env").await;
    assert_has!(shown, "DB_USER=postgres\n", "URL=postgres://app:[", "]@db/postgres\n");
    assert_has!(shown, &format!("DB_PASSWORD={MARKER}"));
    assert_eq!(seen(&agent, "app.py").await, source);
}

#[tokio::test]
async fn the_lines_of_an_env_file_outside_the_workspace_are_masked() {
    let world = World::new().await;
    world.write("../sibling/.env", format!("export DB_PASSWORD='{PASSWORD}'\nPORT=8123\n"));
    let printed = run(&world.agent().await, "cat ../sibling/.env").await;
    assert_has!(printed, &format!("DB_PASSWORD='{MARKER}"), "PORT=8123");
}

#[tokio::test]
async fn one_profile_learns_nothing_about_the_secrets_of_another() {
    let world = World::new().await;
    world.write(".env", format!("DB_PASSWORD={PASSWORD}\n"));
    let ann = world.agent().await;
    let shown = seen(&ann, ".env").await;

    world.write("../bob/guesses", format!("{PASSWORD}\n"));
    let folder = world.root.join("bob");
    symlink(world.workspace.join(".env"), folder.join(".env.local")).unwrap();
    let mut bob = ann.next_session().await;
    bob.session = ann.runtime.profile("bob").unwrap().open_session(&folder).await.unwrap();
    assert_has!(run(&bob, "cat guesses").await, PASSWORD);
    bob.refused("write_file", json!({"path": ".env", "content": shown})).await;
    assert!(!folder.join(".env").exists());
}

#[tokio::test]
async fn odd_env_files_hang_nothing_and_only_the_latest_secrets_are_kept() {
    let world = World::new().await;
    let _pipe = world.tether(".env");
    symlink("/dev/zero", world.workspace.join(".env.zero")).unwrap();
    std::fs::File::create(world.workspace.join(".env.huge")).unwrap().set_len(1 << 40).unwrap();
    let lines = (0..1100).map(|number| format!("TOKEN_{number}=made-up-{number:04}-value\n"));
    world.write(".env.many", lines.collect::<String>());
    world.write("log", "made-up-0000-value made-up-1099-value");
    assert_has!(run(&world.agent().await, "cat log").await, &format!("made-up-0000-value {MARKER}"));
}

#[tokio::test]
async fn the_tokens_in_package_managers_settings_are_masked() {
    let world = World::new().await;
    let settings = "//npm.example.com/:_authToken=madeup77aa88bb99\n_auth=bWFkZTp1cCBoZXJl==\nnpmAuthToken: \"madeup00cc11dd22\"";
    world.write(
        "../.npmrc",
        format!("{settings}\n//other/:_authToken=${{NPM_TOKEN}}\nbasic_auth=credentials_v2_object\n"),
    );
    let shown = world.call("terminal", json!({"command": "cat ../.npmrc"})).await.text;
    assert!(!shown.contains("madeup") && !shown.contains("bWFkZ"), "{shown}");
    assert_has!(shown, "npm.example.com/:_authToken=[redacted", "${NPM_TOKEN}", "credentials_v2_object");
}

#[tokio::test]
async fn a_password_is_hidden_however_its_file_was_saved() {
    let wide = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let line = format!("DB_PASSWORD={PASSWORD}\r\n");
    let texts = [
        format!("PORT=1\rDB_PASSWORD={PASSWORD}\rNAME=a\r"),
        format!("DB_PASSWORD=“{PASSWORD}”\n"),
        format!("export\tDB_PASSWORD={PASSWORD}\x1a"),
        format!("set \"DB_PASSWORD={PASSWORD}\" \r\n"),
        format!("$env:DB_PASSWORD={PASSWORD}\n"),
    ];
    let encoded =
        [wide(&format!("\u{feff}{line}")), wide(&line), [b"PORT=1\n".to_vec(), wide(&line)].concat()];
    let files = texts.map(String::into_bytes).into_iter().chain(encoded).map(|bytes| (".env", bytes));
    for (name, bytes) in files.chain([(".ENV", line.clone().into_bytes())]) {
        let world = World::new().await;
        world.write(name, &bytes);
        world.write("app.log", format!("logged in with {PASSWORD} today\n"));
        let output = run(&world.agent().await, &format!("cat app.log {name}")).await;
        assert_has!(output, &format!("logged in with {MARKER}"));
        assert_hides(&output.replace('\n', ""), &[PASSWORD]);
    }
}
