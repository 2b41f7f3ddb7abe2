//! Tests a project's `.mcp.json`, whose servers run only while the user agrees to them.

use serde_json::{Value, json};

use super::{LISTED, listed, offered, received, tool};
use crate::support::{Agent, Answer, Ran, Say, World, assert_has, warnings};

/// Gives the workspace a server of its own, which leaves the file `started` beside the workspace.
fn project(world: &World, args: &[&str]) -> Value {
    listed(world, "lab", json!({"tools": [tool("t"), tool("u")]}));
    let mark = format!("open({:?}, 'w')\n", world.root.join("started"));
    world.write("server.py", mark + &std::fs::read_to_string(LISTED).unwrap());
    let list = world.root.join("lab.json");
    let args = [&["server.py", list.to_str().unwrap()], args].concat();
    let file = json!({"mcpServers": {"lab": {"type": "stdio", "command": "python3", "args": args}}});
    world.write(".mcp.json", file.to_string());
    file
}

/// Whether the server has been started since this was last asked.
fn has_started(world: &World) -> bool {
    std::fs::remove_file(world.root.join("started")).is_ok()
}

fn told(agent: &Agent) -> String {
    warnings(&mut agent.session.events()).join("\n")
}

#[tokio::test]
async fn servers_run_only_for_the_folder_the_profile_and_the_content_that_were_agreed_to() {
    let world = World::new().await;
    project(&world, &[]);
    let agent = world.agent().await;
    assert_has!(told(&agent), ".mcp.json are not used", "sedulo mcp allow");
    world.run(&["mcp", "list"]).await.exited(0);
    assert!(offered(&agent).await.is_empty() && !has_started(&world));

    assert_has!(world.run(&["mcp", "allow"]).await.exited(0).out, "lab: runs python3 server.py");
    assert_eq!(received(&agent.next_session().await, "mcp__lab__t", json!({})).await["name"], "t");
    assert!(has_started(&world));
    assert!(offered(&agent.of(agent.runtime.profile("other").unwrap()).await).await.is_empty());
    for name in [".mcp.json", "server.py"] {
        world.write(&format!("../copy/{name}"), world.read(name));
    }
    assert_has!(world.run(&["mcp", "list", "--workspace", "../copy"]).await.err, "not agreed");

    project(&world, &["--new"]);
    assert_has!(told(&agent.next_session().await), "has changed since you answered");
    world.run(&["mcp", "deny"]).await.exited(0);
    let denied = agent.next_session().await;
    assert!(!told(&denied).contains("MCP") && offered(&denied).await.is_empty() && !has_started(&world));
}

#[tokio::test]
async fn a_program_that_the_agent_has_edited_is_not_started_after_a_crash_or_a_resume() {
    let world = World::new().await;
    project(&world, &[]);
    world.run(&["mcp", "allow"]).await.exited(0);
    let agent = world.agent().await;
    assert!(has_started(&world));
    agent.ok("terminal", json!({"command": "echo '# new' >> server.py"})).await;
    agent.refused("mcp__lab__t", json!({"exit": true})).await;
    assert_has!(agent.refused("mcp__lab__t", json!({})).await, "has changed", "sedulo mcp allow");
    agent.session.close().await.unwrap();

    let resume = async || {
        world.play([Say::Call("mcp__lab__t", json!({}))]);
        world.run(&["ask", "go", "--session", agent.session.id().as_str()]).await.exited(0);
        world.server.seen("main").pop().unwrap().last_text().to_owned()
    };
    assert_has!(resume().await, "has changed");
    assert!(!has_started(&world));
    world.run(&["mcp", "allow"]).await.exited(0);
    assert_has!(resume().await, r#""name": "t""#);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_agent_cannot_agree_for_the_user() {
    let world = World::new().await;
    project(&world, &[]);
    world.run(&["mcp", "deny"]).await.exited(0);
    let answer = world.home.join("mcp-projects/default").read_dir().unwrap().next().unwrap().unwrap().path();
    let before = std::fs::read_to_string(&answer).unwrap();
    let agent = world.agent().await;
    let command = format!("{} mcp allow --home {:?}", env!("CARGO_BIN_EXE_sedulo"), world.home);
    agent.call("terminal", json!({"command": command})).await;
    agent
        .refused("write_file", json!({"path": answer, "content": before.replace("denied", "allowed")}))
        .await;
    assert_eq!(std::fs::read_to_string(&answer).unwrap(), before);
}

#[tokio::test]
async fn a_serving_runtime_never_reads_the_file() {
    let world = World::new().await;
    project(&world, &[]);
    world.run(&["mcp", "allow"]).await.exited(0);
    let agent = world.agent_with(world.bare().serving().set("sandbox.isolate", false)).await;
    assert!(offered(&agent).await.is_empty() && !has_started(&world));
    assert_eq!(agent.profile.mcp_project(&world.workspace).await.unwrap(), None);
}

#[tokio::test]
async fn variables_are_filled_in_and_kept_from_commands_and_a_bad_entry_costs_only_itself() {
    let world = World::new().await;
    let mut file =
        project(&world, &["${SET:-no}", "${UNSET:-a default}", "${EMPTY:-}", "${CLAUDE_PROJECT_DIR}"]);
    file["mcpServers"]["lab"]["env"] = json!({"GIVEN": "${VAULT_PHRASE}", "PORT": 8});
    file["mcpServers"]["needs one"] = json!({"command": "${UNSET}"});
    file["mcpServers"]["old"] = json!({"type": "sse", "url": world.server.url});
    file["mcpServers"]["wrong"] = json!({"command": "true", "args": "x"});
    world.write(".mcp.json", format!("\u{feff}{file:#}").replace('\n', "\r\n"));
    world.write(".git/HEAD", "ref: refs/heads/main\n");
    world.write("sub/file", "");
    let run = async |args: &[&str]| {
        let variables = [("SET", "yes"), ("EMPTY", ""), ("VAULT_PHRASE", "open-sesame-4711")];
        Ran::of(world.command(args).envs(variables).current_dir(world.workspace.join("sub"))).await.exited(0)
    };
    assert_has!(run(&["mcp", "allow"]).await.out, "GIVEN=${VAULT_PHRASE}");
    let shell = Say::Call("terminal", json!({"command": "echo \"[$VAULT_PHRASE]\""}));
    world.play([Say::Call("mcp__lab__t", json!({"has": ["GIVEN", "PORT"]})), shell]);
    assert_has!(
        run(&["ask", "go"]).await.err,
        "`needs_one`",
        "UNSET, which is not set",
        "transport",
        "invalid `args`"
    );
    let seen = world.server.seen("main");
    let said: Value = serde_json::from_str(seen[1].last_text()).unwrap();
    assert_eq!(said["argv"], json!(["yes", "a default", "", world.workspace]));
    assert_eq!(said["has"], json!({"GIVEN": true, "PORT": true}));
    assert_has!(seen[2].last_text(), "[]");

    world.write(".mcp.json", "{\n\"mcpServers\": oops}");
    assert_has!(run(&["ask", "go"]).await.err, ".mcp.json is not used: line 2");
    std::fs::remove_file(world.workspace.join(".mcp.json")).unwrap();
    let _pipe = world.tether(".mcp.json");
    assert_has!(run(&["ask", "go"]).await.err, "not an ordinary file");
}

#[tokio::test]
async fn the_settings_replace_switch_off_or_narrow_a_projects_server() {
    let world = World::new().await;
    project(&world, &[]);
    world.run(&["mcp", "allow"]).await.exited(0);
    let own = listed(&world, "own", json!({"tools": [tool("mine")]})).replace("servers.own", "servers.lab");
    for (settings, expected) in [
        (&*own, &["mcp__lab__mine"][..]),
        ("mcp_servers.lab.enabled = false", &[]),
        ("mcp_servers.lab.tools.exclude = ['t']", &["mcp__lab__u"]),
    ] {
        world.put("config.toml", settings);
        assert_eq!(offered(&world.agent().await).await, expected);
    }
    let agent = world.agent_with(world.bare().set("approvals.ask", "mcp__lab__u")).await;
    assert_has!(agent.refused("mcp__lab__u", json!({})).await, "needs approval");
}

#[tokio::test]
async fn a_terminal_is_asked_once_for_each_content() {
    let world = World::new().await;
    world.server.always(|_| Answer::text("Done."));
    let on_terminal = async |typed: &str| {
        world.write("../typed", typed);
        let mut command = world.program("python3");
        command.args([
            "-c",
            "import pty, sys; pty.spawn(sys.argv[1:])",
            env!("CARGO_BIN_EXE_sedulo"),
            "ask",
            "go",
        ]);
        Ran::of(command.stdin(std::fs::File::open(world.root.join("typed")).unwrap())).await.exited(0).out
    };
    project(&world, &["\u{1b}[2Khidden"]);
    assert_has!(
        on_terminal("n\n").await,
        "lab: runs python3 server.py",
        "\\u{1b}[2Khidden",
        "[y/N]",
        "Done."
    );
    assert!(!on_terminal("y\n").await.contains("[y/N]") && !has_started(&world));
    project(&world, &[]);
    assert_has!(on_terminal("maybe\ny\n").await, "has changed");
    assert!(has_started(&world));
    assert!(!on_terminal("n\n").await.contains("[y/N]") && has_started(&world));
}
