//! Tests starting, reaching and losing servers. The servers that work are real ones, built on the protocol's Python SDK.

use sedulo::{Purpose, Reply};
use serde_json::json;

use crate::support::{Answer, Process, World, assert_has, drain};

const VAULT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/vault_server.py");

fn vault_settings(name: &str) -> String {
    // sedulo does not search the project's own folders for a server, and CI keeps this Python under `target/`.
    let path = std::env::var_os("PATH").unwrap();
    let python = std::env::split_paths(&path).map(|folder| folder.join("python")).find(|it| it.exists());
    let python = python.expect("there is no python on PATH").display().to_string();
    format!(
        "[mcp_servers.{name}]\ncommand = '{python}'\nargs = ['{VAULT}']\nenv.VAULT = '${{HOME}}/note.txt'\nconnect_timeout = 60\n"
    )
}

/// Gives the name under which the model is offered `notes/save`, because a tool's name may not contain a slash.
async fn save_tool(agent: &crate::support::Agent) -> String {
    agent.prompt().await;
    let tools = agent.model.requests(Purpose::Main).pop().unwrap().tools;
    tools.into_iter().find(|tool| tool.name.contains("notes_save")).unwrap().name
}

async fn assert_speaks_the_current_version(agent: &crate::support::Agent, server: &str) {
    let listing = agent.profile.mcp_servers(agent.session.workspace()).await;
    assert_eq!(listing.servers[0].protocol.as_deref(), Some("2026-07-28"));
    assert_has!(agent.prompt().await, "| Save each note once.");
    agent.ok(&format!("mcp__{server}__grow"), json!({})).await;
    assert_eq!(agent.next_session().await.ok(&format!("mcp__{server}__grown"), json!({})).await, "new");
}

#[tokio::test]
#[ignore = "needs the Python package mcp; .ci/run installs it"]
async fn the_current_version_is_spoken_over_standard_streams() {
    let world = World::new().await;
    world.put("config.toml", vault_settings("vault"));
    assert_speaks_the_current_version(&world.agent().await, "vault").await;
}

#[tokio::test]
async fn a_server_that_is_missing_slow_or_dies_costs_only_its_own_tools_and_says_why() {
    let world = World::new().await;
    world.put(
        "config.toml",
        "[mcp_servers]\nmissing.command = 'no-such-program'\n\
         slow = { command = 'sleep', args = ['600'], connect_timeout = '50ms' }\n\
         dies = { command = 'sh', args = ['-c', 'echo bad licence >&2'], run_command = 'x' }\n\
         off = { command = 'no-such-program', enabled = false }",
    );
    let agent = world.agent().await;
    let warnings = format!("{:?}", drain(&mut agent.session.events()));
    assert_has!(
        warnings,
        "`no-such-program` cannot be started",
        "mcp_servers.slow.connect_timeout",
        "bad licence"
    );
    assert!(!warnings.contains("`off`"));
    assert_has!(agent.runtime.warnings()[0], "mcp_servers.dies.run_command", "nearest is `command`");
    agent.ok("skills_list", json!({})).await;

    world.put("config.toml", "[mcp_servers.neither]\nargs = []");
    assert_has!(world.run(&["ask", "hi"]).await.exited(2).err, "either `command` or `url`");
}

#[tokio::test]
#[ignore = "needs the Python package mcp-server-time; .ci/run installs it"]
async fn a_published_server_works_from_the_command_line_and_after_a_resume() {
    let world = World::new().await;
    world.put("config.toml", "[mcp_servers.time]\ncommand = 'mcp-server-time'\nargs = ['--local-timezone', 'UTC']\nconnect_timeout = 60");
    let convert = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    world.server.always(move |seen| {
        if seen.follows_tool() {
            Answer::text(seen.last_text())
        } else {
            Answer::call("mcp__time__convert_time", &convert)
        }
    });
    let first = world.run(&["ask", "When?", "--json"]).await.exited(0);
    assert_has!(first.only("turn_finished")["text"], "T21:00:00+09:00");
    assert_has!(
        world.run(&["ask", "Again?", "--session", &first.session()]).await.exited(0).out,
        "T21:00:00+09:00"
    );
}

#[tokio::test]
#[ignore = "needs the Python package mcp; .ci/run installs it"]
async fn a_crash_or_a_hang_is_an_error_result_and_the_next_call_starts_the_server_again() {
    let world = World::new().await;
    world.put("config.toml", vault_settings("vault") + "timeout = 3");
    let agent = world.agent().await;
    let save = save_tool(&agent).await;
    assert_has!(agent.refused("mcp__vault__crash", json!({})).await, "outcome is unknown", "out of paper");
    assert_has!(agent.refused(&save, json!({})).await, "text");
    assert_has!(agent.ok(&save, json!({"text": "again"})).await, "key seen: False");
    assert_has!(agent.refused("mcp__vault__hang", json!({})).await, "mcp_servers.vault.timeout");
}

#[tokio::test]
#[ignore = "needs the Python package mcp; .ci/run installs it"]
async fn a_review_reaches_a_server_only_if_its_toolset_is_allowed() {
    for (name, allowed, saves) in
        [("vault", "memory", false), ("memory", "memory", false), ("vault", "memory,vault", true)]
    {
        let world = World::new().await;
        world.put("config.toml", vault_settings(name));
        let agent = world.agent_with(world.bare().set("review.allowed_toolsets", allowed)).await;
        agent.script(
            Purpose::Review,
            [Reply::call(save_tool(&agent).await, json!({"text": "learned"})), Reply::text("Saved.")],
        );
        assert_eq!(agent.profile.review(agent.session.id()).await.unwrap().unwrap().warning, None);
        assert_eq!(world.root.join("note.txt").exists(), saves);
    }
}

#[tokio::test]
#[ignore = "needs the Python package mcp; .ci/run installs it"]
async fn a_server_is_reached_over_streamable_http() {
    let world = World::new().await;
    let mut server = Process::spawn(world.program("python").args([VAULT, "http"]).env("VAULT", "note.txt"));
    let port = server.until("port").await["port"].clone();
    world.put(
        "config.toml",
        format!("[mcp_servers.web]\nurl = 'http://127.0.0.1:{port}/mcp'\nheaders.x-team = 'a'\ntimeout = 5"),
    );
    let agent = world.agent().await;
    let save = save_tool(&agent).await;
    agent.ok(&save, json!({"text": "over http"})).await;
    assert_speaks_the_current_version(&agent, "web").await;
    assert_eq!(world.read("note.txt"), "over http");
    server.kill().await;
    agent.refused(&save, json!({"text": "gone"})).await;
}
