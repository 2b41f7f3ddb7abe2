//! Tests sedulo with other programs: the `openai` package, schemathesis, a browser, and a stand-in collector of spans.

use serde_json::json;
use tokio::process::Command;

use super::served::{OWNER, P, until_true};
use crate::support::{Answer, Seen, World, assert_has, remember, skill_text};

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
    for (configuration, left_out) in [(real.as_str(), "follow_events|delete_session"), ("", "follow_events")]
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

/// Scripts a model that takes two turns to mend a script, improves an installed skill, and proposes a memory entry in
/// its review.
fn play(seen: &Seen) -> Answer {
    let (turns, results) = ["user", "tool"]
        .map(|role| seen.messages().iter().filter(|message| message["role"] == role).count())
        .into();
    let patch = json!({"action": "patch", "name": "shell-scripts", "old_string": "Quote variables.", "new_string": "Quote variables.\nMake a new script executable before you run it."});
    let mut answer = match (seen.purpose(), turns, results) {
        ("judge", ..) => Answer::verdict("done", "The script runs, and its output is the greeting."),
        ("review", ..) if seen.follows_tool() => Answer::text("Saved."),
        ("review", ..) => {
            Answer::call("memory", remember("Prefers plain shell scripts to Python for small jobs."))
        }
        (_, 1, 0) => {
            Answer::call("write_file", json!({"path": "greet.sh", "content": "#!/bin/sh\necho hello\n"}))
        }
        (_, 1, _) => Answer::text("I wrote greet.sh."),
        (_, 2, 1) => Answer::shell("chmod +x greet.sh && ./greet.sh"),
        (_, 2, 2) => Answer::call("skill_manage", patch),
        (_, 2, _) => {
            Answer::text("The script was not executable. It runs now, and I added that step to the skill.")
        }
        _ => Answer::text(seen.last_text().lines().last().unwrap()),
    };
    let (prompt, cached) = (seen.body.len() / 4, if results > 0 { seen.body.len() / 5 } else { 0 });
    let usage = json!({"prompt_tokens": prompt, "completion_tokens": 90, "prompt_tokens_details": {"cached_tokens": cached}});
    answer.body.splice(0..0, format!("data: {}\n\n", json!({"choices": [], "usage": usage})).into_bytes());
    answer
}

#[tokio::test]
#[ignore = "needs Chromium and playwright; .ci/run installs them"]
async fn in_a_browser_a_goal_is_started_and_watched_a_change_undone_and_a_proposal_approved() {
    let world = World::new().await;
    world.put(
        "skills/shell-scripts/SKILL.md",
        skill_text(
            "shell-scripts",
            "Write small, portable shell scripts.",
            "Start with #!/bin/sh.\nQuote variables.",
        ),
    );
    world.write("cases.toml", "[[case]]\ngoal = 'Write a script'\ncheck = 'test -e never'");
    world.server.sometimes(|seen| match seen.purpose() {
        "trial" => Some(Answer::text("No.")),
        _ => Some(play(seen)).filter(|_| !seen.body.contains("Wait for ever")),
    });
    world
        .run(&["skills", "trial", "shell-scripts", "--cases", "cases.toml", "--max-pairs", "1"])
        .await
        .exited(0);
    // The second profile has no data, so the page shows its empty views.
    world.put("profiles/unused/AGENT.md", "Be brief.");
    let server = world.serve(&["learning.approval=true"]).await;
    python("browser.py", &server.url).await;
    assert_has!(server.get(&format!("{P}/memory")).await.text, "Prefers plain shell scripts");
    assert_eq!(server.items(&format!("{P}/skills")).await[0]["origin"], "installed");
}

#[cfg(feature = "otlp")]
#[tokio::test]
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
    while !["POST /v1/traces", "model_call", "turn"]
        .iter()
        .all(|part| String::from_utf8_lossy(&bytes).contains(part))
    {
        assert!(crate::support::soon(stream.read_buf(&mut bytes)).await.unwrap() > 0);
    }
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await.unwrap();
    process.finish().await.exited(0);
}
