//! Tests sedulo with other programs: the `openai` package, schemathesis, a browser, and a stand-in collector of spans.

use serde_json::json;
use tokio::process::Command;

use super::served::{OWNER, P, until_true};
use crate::support::{Answer, World, assert_has, remember, skill_text};

async fn run(command: &mut Command) {
    let output = command.env("NO_PROXY", "127.0.0.1").kill_on_drop(true).output();
    let output = tokio::time::timeout(std::time::Duration::from_secs(900), output).await.unwrap().unwrap();
    assert!(
        output.status.success(),
        "{}\n{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}

async fn python(script: &str, url: &str) {
    run(Command::new("python3").args([
        &format!("{}/tests/clients/{script}", env!("CARGO_MANIFEST_DIR")),
        url,
        OWNER,
    ]))
    .await;
}

#[tokio::test]
#[ignore = "needs the openai package; .ci/run installs it"]
async fn the_openai_package_holds_a_conversation_that_is_learned_from_once() {
    let world = World::new().await;
    world.server.always(|seen| match seen.purpose() {
        "review" if !seen.follows_tool() => Answer::call("memory", remember("Likes tea.")),
        _ => Answer::text(&format!("You said {}", seen.last_text())),
    });
    let server = world.serve(&["learning.schedule=auto", "memory.nudge_interval=3"]).await;
    python("openai_client.py", &server.url).await;
    until_true(async || server.metric("sedulo_reviews_finished_total").await == 1).await;
    let (sessions, changes) =
        (server.items(&format!("{P}/sessions")).await, server.items(&format!("{P}/changes")).await);
    assert_eq!(
        json!([sessions.len(), sessions[0]["turns"], changes.len(), changes[0]["turns"]]),
        json!([1, 4, 1, [1, 3]])
    );
}

#[tokio::test]
#[ignore = "needs schemathesis; .ci/run installs it"]
async fn schemathesis_finds_no_server_error_and_no_answer_outside_the_schema() {
    let world = World::new().await;
    world.put("skills/deploy/SKILL.md", skill_text("deploy", "Ships it.", "Push."));
    world.server.always(|seen| {
        if seen.purpose() == "judge" { Answer::verdict("done", "Yes.") } else { Answer::text("ok") }
    });
    // Checks and commands need an approval that never comes, so no random text reaches a shell.
    let server =
        world.serve(&["approvals.ask=check,terminal", "approvals.timeout=1ms", "goals.max_turns=1"]).await;
    let session = server.open().await;
    server.post(&format!("{P}/memory"), json!({"target": "user", "text": "A fact."})).await.is(200);
    let id = session.rsplit('/').next().unwrap();
    // The first run uses names that exist, so that requests reach the handlers. The second run uses random names.
    let real = format!(
        "[parameters]\n'path.profile' = 'default'\n'path.session' = '{id}'\n'path.skill' = 'deploy'\n'path.change' = '1'\n"
    );
    for (configuration, left_out) in
        [(real.as_str(), "follow_events|delete_session|erase_profile"), ("", "follow_events")]
    {
        world.write("schemathesis.toml", configuration);
        let mut command = Command::new("schemathesis");
        command.current_dir(&world.workspace).args([
            "run",
            &format!("{}/openapi.json", server.url),
            "--seed=1",
            "--max-examples=15",
        ]);
        command.args([
            "--phases=coverage,fuzzing",
            "--suppress-health-check=all",
            "--exclude-operation-id-regex",
            left_out,
        ]);
        command.args(["--checks=not_a_server_error,response_schema_conformance,content_type_conformance,status_code_conformance"]);
        run(command.args(["--header", &format!("Authorization: Bearer {OWNER}")])).await;
    }
    assert_has!(server.get("/metrics").await.text, r#"{session}/goal",status="200""#);
}

/// Runs one file of the page's tests. Each file has a test of its own here, so that they run side by side.
async fn in_a_browser(file: &str) {
    let mut pytest = Command::new("pytest");
    let path = format!("{}/tests/clients/page/{file}", env!("CARGO_MANIFEST_DIR"));
    pytest.args(["-q", "-p", "no:cacheprovider", &path]);
    run(pytest.env("SEDULO_BINARY", env!("CARGO_BIN_EXE_sedulo")).env("PYTHONDONTWRITEBYTECODE", "1")).await;
}

#[tokio::test]
#[ignore = "needs Chromium, playwright, pytest and axe-core; .ci/run installs them"]
async fn the_page_holds_a_chat() {
    in_a_browser("test_chat.py").await;
}

#[tokio::test]
#[ignore = "needs Chromium, playwright, pytest and axe-core; .ci/run installs them"]
async fn the_page_runs_goals() {
    in_a_browser("test_goals.py").await;
}

#[tokio::test]
#[ignore = "needs Chromium, playwright, pytest and axe-core; .ci/run installs them"]
async fn the_page_decides_approvals() {
    in_a_browser("test_approvals.py").await;
}

#[tokio::test]
#[ignore = "needs Chromium, playwright, pytest and axe-core; .ci/run installs them"]
async fn the_page_shows_sessions_and_what_was_learned() {
    in_a_browser("test_views.py").await;
}

#[tokio::test]
#[ignore = "needs a binary with the feature otlp; .ci/run builds one"]
async fn spans_are_exported_over_otlp() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let (world, collector) =
        (World::new().await, tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    world.server.always(|_| Answer::text("ok"));
    let endpoint = format!("http://{}", collector.local_addr().unwrap());
    let process = crate::support::Process::spawn(
        world.command(&["ask", "hi"]).env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint),
    );
    let (mut stream, mut bytes) = (crate::support::soon(collector.accept()).await.unwrap().0, Vec::new());
    while !["POST /v1/traces", "gen_ai.usage.input_tokens", "turn"]
        .iter()
        .all(|part| String::from_utf8_lossy(&bytes).contains(part))
    {
        assert!(crate::support::soon(stream.read_buf(&mut bytes)).await.unwrap() > 0);
    }
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await.unwrap();
    process.finish().await.exited(0);
}
