//! The protocol's main paths and its errors. These tests need no other program.

use serde_json::json;

use super::editor::Editor;
use crate::support::{Answer, World, assert_has};

#[tokio::test]
async fn a_reply_arrives_while_the_model_writes_and_a_cancel_spares_the_next_prompt() {
    let world = World::new().await;
    let mut editor = Editor::open(&world, &[]).await;
    editor.begin("first").await;
    let mut exchange = world.server.next("main").await;
    exchange.begin(Answer::unfinished([json!({"content": "Half "})])).await;
    let mut text = String::new();
    crate::support::soon(async {
        while !text.contains("Half ") {
            editor.prompt("/goal status").await;
            text += &editor.take_text();
        }
    })
    .await;

    editor.cancel().await;
    editor.begin("second").await;
    assert_eq!(editor.next().await["result"]["stopReason"], "cancelled");
    exchange.abandoned().await;
    editor.take_text();
    assert_has!(world.server.answer("main", Answer::text("All of it.")).await.last_text(), "second");
    assert_eq!(editor.next().await["result"]["stopReason"], "end_turn");
    assert_eq!(editor.take_text(), "All of it.");
    assert_eq!(editor.leave().await, Some(0));
}

#[tokio::test]
async fn closing_standard_input_pauses_the_goal_and_a_later_process_resumes_it() {
    let world = World::new().await;
    let mut editor = Editor::open(&world, &[]).await;
    let session = editor.session.clone();
    editor.begin("/goal make the file --check 'test -f made' --no-judge").await;
    let exchange = world.server.next("main").await;
    assert_eq!(editor.leave().await, Some(0));
    exchange.abandoned().await;

    let mut editor = Editor::start(&mut world.command(&["acp"])).await;
    let load = |cwd| json!({"sessionId": session, "cwd": cwd, "mcpServers": []});
    assert_has!(editor.call("session/load", load(&world.root)).await["error"]["message"], "works in");
    assert!(editor.call("session/load", load(&world.workspace)).await["result"].is_object());
    assert_eq!(editor.updates[0]["content"]["text"], "/goal make the file");
    assert_has!(editor.take_text(), "paused", "/goal resume");
    world.server.queue([Answer::shell("touch made"), Answer::text("Made.")]);
    editor.session = session;
    assert_eq!(editor.prompt("/goal resume").await["result"]["stopReason"], "end_turn");
    assert_has!(editor.take_text(), "**Goal:** done", "added     made");
}

#[tokio::test]
async fn a_call_runs_only_if_the_editor_clearly_allows_it() {
    let world = World::new().await;
    let mut editor = Editor::open(&world, &[("SEDULO_APPROVALS__ASK", "terminal")]).await;
    let command = format!("touch ran # {}``` \u{202e}end", "x".repeat(200));
    let chosen = |option: &str| json!({"result": {"outcome": {"outcome": "selected", "optionId": option}}});
    let answers = [
        (json!({"error": {"code": -32603, "message": "no dialog"}}), "end_turn"),
        (chosen("maybe"), "end_turn"),
        (json!({"result": {"outcome": {"outcome": "cancelled"}}}), "cancelled"),
        (chosen("allow"), "end_turn"),
    ];
    for (mut answer, reason) in answers {
        assert!(!world.workspace.join("ran").exists());
        world.server.queue([Answer::shell(&command), Answer::text("Over.")]);
        let question = editor.prompt("go").await;
        let shown = question["params"]["toolCall"]["content"][0]["content"]["text"].as_str().unwrap();
        assert_has!(shown, "````sh\ntouch ran", "\\u{202e}end");
        answer["id"] = question["id"].clone();
        editor.send(answer).await;
        assert_eq!(editor.next().await["result"]["stopReason"], reason);
        assert_eq!(editor.take_text().contains("Over."), reason == "end_turn");
    }
    assert!(world.workspace.join("ran").exists());

    world.server.queue([Answer::shell("touch left")]);
    assert_eq!(editor.prompt("go").await["method"], "session/request_permission");
    let requests = world.server.seen("main").len();
    assert_eq!(editor.leave().await, Some(0));
    assert!(!world.workspace.join("left").exists());
    assert_eq!(world.server.seen("main").len(), requests);
}

#[tokio::test]
async fn a_bad_request_gets_an_error_and_the_session_goes_on() {
    let world = World::new().await;
    let mut editor = Editor::open(&world, &[]).await;
    for line in [b"{not json".to_vec(), b"\xff\xfe".to_vec(), vec![b'x'; 65 << 20]] {
        editor.write(&line).await;
        assert_eq!(editor.next().await["error"]["code"], -32700);
    }
    let session = editor.session.clone();
    let block = |block| json!({"sessionId": session, "prompt": [block]});
    let text = |text: &str| block(json!({"type": "text", "text": text}));
    let data = |kind: &str, data: &str| block(json!({"type": kind, "data": data, "mimeType": "image/png"}));
    let sse = json!([{"type": "sse", "name": "old", "url": world.server.url, "headers": []}]);
    let requests = [
        ("session/unheard_of", json!({"sessionId": session}), -32601, "Method not found"),
        ("session/set_mode", json!({"sessionId": session, "modeId": "x"}), -32601, "session/set_mode"),
        ("session/new", json!({}), -32602, "cwd"),
        ("session/new", json!({"cwd": "work", "mcpServers": []}), -32602, "absolute path"),
        ("session/new", json!({"cwd": world.workspace, "mcpServers": sse}), -32602, "`old`"),
        ("session/load", json!({"sessionId": "x", "cwd": "/", "mcpServers": []}), -32002, "no session"),
        ("session/prompt", json!({"sessionId": "x", "prompt": []}), -32002, "is not open"),
        ("session/prompt", text(" "), -32602, "empty"),
        ("session/prompt", text("/nonsense"), -32602, "/goal"),
        ("session/prompt", text("/goal work --chek true"), -32602, "--check"),
        ("session/prompt", data("image", "?"), -32602, "base64"),
        ("session/prompt", data("audio", "AAAA"), -32602, "only text, pictures and files"),
    ];
    for (method, params, code, cause) in requests {
        let answer = editor.call(method, params).await;
        assert_eq!(answer["error"]["code"], code, "{method}: {answer}");
        assert_has!(answer["error"], cause);
    }
    world.server.queue([Answer::error(400, "the model is retired"), Answer::text("Fine.")]);
    assert_has!(editor.prompt("hello").await["error"]["message"], "the model is retired");
    assert_eq!(editor.prompt("hello").await["result"]["stopReason"], "end_turn");
}

#[tokio::test]
async fn a_missing_model_and_broken_settings_reach_the_editor_as_errors() {
    let world = World::new().await;
    let new = json!({"cwd": world.workspace, "mcpServers": []});
    let mut editor = Editor::start(world.command(&["acp"]).env_remove("SEDULO_MODEL__BASE_URL")).await;
    assert_has!(editor.call("session/new", new.clone()).await["error"]["message"], "ANTHROPIC_API_KEY");
    assert_eq!(editor.leave().await, Some(0));

    std::fs::write(world.home.join("config.toml"), "[model").unwrap();
    let mut editor = Editor::start(&mut world.command(&["acp"])).await;
    assert_has!(editor.call("session/new", new).await["error"]["message"], "cannot start", "config.toml");
    assert_eq!(editor.leave().await, Some(2));
}
