//! Tests that a setting which would not do what its author meant stops sedulo, and that an unrelated key does not.

use sedulo::{RuntimeBuilder, Tool, ToolContext, ToolError};

use crate::support::{Ran, World, assert_has};

async fn refusal(builder: RuntimeBuilder) -> String {
    match builder.build().await {
        Err(sedulo::Error::Settings(message)) => message,
        other => panic!("expected a refusal, found {other:?}"),
    }
}

#[tokio::test]
async fn a_near_miss_in_the_file_is_refused_with_the_key_that_was_meant() {
    let world = World::new().await;
    for (text, said) in [
        (
            "[sandbox]\nnetwrok = false",
            "line 2: `sandbox.netwrok` is not a setting; did you mean `sandbox.network`?",
        ),
        ("[profiles.work.model]\nbaseurl = 'http://127.0.0.1:1'", "mean `model.base_url`"),
        ("[model]\nbase-url = 'x'", "mean `model.base_url`"),
        ("[model]\nurl = 'x'", "mean `model.base_url`"),
        ("[model.header]\nX-A = 'x'", "mean `model.headers.X-A`"),
        ("[Sandbox]\nnetwork = false", "mean `sandbox.network`"),
        ("[sanbox]\nanything = 1", "mean `sandbox.anything`"),
        ("[sandbox]\nisolation = true", "mean `sandbox.isolate`"),
        ("[sandbox.network]\nallow = false", "mean `sandbox.network`"),
        ("network = false", "mean `sandbox.network`"),
        ("sandbox_network = false", "mean `sandbox.network`"),
        ("[terminal]\nnetwork = false", "mean `sandbox.network`"),
        ("[security]\nnetwork = false", "mean `sandbox.network`"),
        ("[model]\nsandbox.network = false", "mean `sandbox.network`"),
        ("[work.model]\nname = 'x'", "mean `model.name`"),
        ("[agent]\nmax_turns = 3", "mean `goals.max_turns`"),
        ("[goal_judge]\nname = 'x'", "mean `auxiliary.goal_judge.name`"),
        ("[auxiliary.goaljudge]\nname = 'x'", "mean `auxiliary.goal_judge.name`"),
        ("[profile.work.sandbox]\nnetwork = false", "mean `profiles.work.sandbox.network`"),
        ("[profiles.sandbox]\nnetwork = false", "mean `sandbox.network`"),
        ("[profiles.'my work'.sandbox]\nnetwork = false", "no profile can be called `my work`"),
        ("[profiles.work.server]\ntoken = 'x'", "move it to the top level"),
        ("[mcpServers.a]\ncommand = 'x'", "mean `mcp_servers.a.command`"),
        ("[mcp_servers.a]\ncommand = 'x'\nenable = false", "mean `enabled`"),
        ("[mcp_servers.a]\ncommand = 'x'\ndisabled = true", "mean `enabled`"),
        ("[mcp_servers.a]\ncommand = 'x'\napprovals.ask = ['terminal']", "mean `approvals.ask`"),
    ] {
        world.put("config.toml", text);
        assert_has!(refusal(world.bare()).await, said);
    }
}

#[tokio::test]
async fn a_near_miss_in_a_variable_or_an_override_is_refused_and_doctor_reports_it() {
    let world = World::new().await;
    assert_has!(refusal(world.bare().set("sandbox.netwrok", false)).await, "override", "`sandbox.network`");
    for (name, said) in [
        ("SEDULO_SANDBOX__NETWROK", "mean `sandbox.network`"),
        ("SEDULO__SANDBOX__NETWORK", "mean `sandbox.network`"),
        ("SEDULO_SANDBOX_NETWORK", "mean SEDULO_SANDBOX__NETWORK"),
        ("SEDULO_PROFILES__WORK__SANDBOX__NETWORK", "a section in the settings file"),
    ] {
        assert_has!(
            Ran::of(world.command(&["ask", "hi"]).env(name, "false")).await.exited(2).err,
            name,
            said
        );
    }
    world.put("config.toml", "[sandbox]\nnetwrok = false");
    assert_has!(world.run(&["doctor"]).await.exited(1).out, "✗ settings", "mean `sandbox.network`");
    assert!(world.server.seen("main").is_empty());
}

#[tokio::test]
async fn unrelated_keys_and_those_of_hermes_agent_only_warn() {
    let world = World::new().await;
    let more = "agent:\n  max_turns: 9\nmax_live_sessions: 4\ndelegation:\n  max_iterations: 5\n\
        checkpoint_store:\n  enabled: true\nsandbox:\n  colour: blue\n\
        mcp_servers:\n  a:\n    url: http://127.0.0.1:1\n    transport: http\n";
    world.put("config.yaml", include_str!("../fixtures/hermes-home/config.yaml").to_owned() + more);
    let variables = [("SEDULO_TOKEN", "x"), ("SEDULO_DISPLAY__THEME", "dark")];
    let runtime = world.bare().environment(variables).build().await.unwrap();
    assert_has!(
        runtime.warnings().join("\n"),
        "`model.default` is not a setting and is ignored",
        "`agent.max_turns`",
        "`sandbox.colour`",
        "`mcp_servers.a.transport`",
        "SEDULO_DISPLAY__THEME"
    );
    assert_eq!(runtime.setting::<u32>("goals.max_turns").unwrap(), 12);
}

#[tokio::test]
async fn a_variable_is_filled_in_and_a_placeholder_is_never_taken_for_the_value() {
    let world = World::new().await;
    let builder = || world.bare().environment([("NAME", "a-made-up-token"), ("EMPTY", "")]);
    world.put(
        "config.toml",
        "server.token = '${NAME}'\nskills.external_dirs = ['/${NAME}/a']\nmodel.name = 'a$B'",
    );
    let runtime = builder().build().await.unwrap();
    assert_eq!(runtime.setting::<String>("server.token").unwrap(), "a-made-up-token");
    assert_eq!(runtime.setting::<Vec<String>>("skills.external_dirs").unwrap(), ["/a-made-up-token/a"]);
    assert_eq!(runtime.setting::<String>("model.name").unwrap(), "a$B");
    for (key, value, said) in [
        ("server.token", "${UNSET}", "UNSET, which is not set"),
        ("server.token", "${EMPTY}", "EMPTY, which is empty"),
        ("server.token", "$NAME", "as `${NAME}`"),
        ("server.token", "${NAME:-x}", "as `${NAME}`"),
        ("server.token", "${NAME", "as `${NAME}`"),
        ("server.token", "%NAME%", "as `${NAME}`"),
        ("server.token", "{{name}}", "as `${NAME}`"),
        ("server.token", "$(pass)", "as `${NAME}`"),
        ("storage.url", "postgres://me:$NAME@127.0.0.1:1/db", "as `${NAME}`"),
        ("model.api_key_env", "${NAME}", "write the name alone"),
        ("model.extra_body.key", "${NAME}", "cannot use a variable"),
    ] {
        world.put("config.toml", format!("{key} = '{value}'"));
        assert_has!(refusal(builder()).await, "line 1", said);
        world.put("config.toml", "");
        assert_has!(refusal(builder().set(key, value)).await, key, said);
    }
}

#[tokio::test]
async fn a_server_gets_no_placeholder_for_its_token() {
    let world = World::new().await;
    let url = &world.server.url;
    world.put(
        "config.toml",
        format!("[mcp_servers.web]\nurl = '{url}'\nheaders.Authorization = 'Bearer ${{UNSET}}'"),
    );
    let agent = world.agent().await;
    assert_has!(agent.runtime.warnings()[0], "`mcp_servers.web` is left out", "UNSET, which is not set");
    world.put("config.toml", "model.headers.Authorization = 'Bearer $TOKEN'");
    assert_has!(world.run(&["ask", "hi"]).await.exited(2).err, "authorization", "as `${NAME}`");
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoArguments {}

struct Refund;

impl Tool for Refund {
    const NAME: &str = "refund";
    const DESCRIPTION: &str = "Pays money back.";
    type Args = NoArguments;
    type Output = &'static str;

    async fn call(&self, _: NoArguments, _: &ToolContext) -> Result<&'static str, ToolError> {
        Ok("paid")
    }
}

#[tokio::test]
async fn a_setting_that_names_a_tool_must_name_a_real_one() {
    let world = World::new().await;
    let host = || world.bare().tool(Refund);
    for (key, value, said) in [
        ("approvals.ask", "termnal", "did you mean `terminal`?"),
        ("approvals.ask", "check, Terminal", "did you mean `terminal`?"),
        ("approvals.ask", "refnud", "did you mean `refund`?"),
        ("approvals.ask", "bash", "The tools are: read_file"),
        ("approvals.ask", "file", "it is a toolset"),
        ("approvals.ask", "mcp__absent__save", "is not a tool"),
        ("review.allowed_toolsets", "memroy", "did you mean `memory`?"),
    ] {
        assert_has!(refusal(host().set(key, value)).await, key, said);
    }
    let result = world.call_with(host().set("approvals.ask", "refund, check"), "refund", "{}").await;
    assert_has!(result.text, "needs approval");
    world.put("config.toml", "profiles.work.approvals.ask = ['termnal']");
    assert_has!(world.run(&["ask", "hi"]).await.exited(2).err, "profile `work`", "did you mean `terminal`?");
}

#[cfg(feature = "mcp")]
#[tokio::test]
async fn an_mcp_server_is_not_used_if_the_tool_that_needs_approval_is_mistyped() {
    let world = World::new().await;
    let server = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/echo_server.py");
    world.put("config.toml", format!("[mcp_servers.lab]\ncommand = 'python3'\nargs = ['{server}']"));
    let call = serde_json::json!({"id": 1});
    let agent = world.agent_with(world.bare().set("approvals.ask", "mcp__lab__echo")).await;
    assert_has!(agent.refused("mcp__lab__echo", call).await, "needs approval");

    let agent = world.agent_with(world.bare().set("approvals.ask", "mcp__lab__ecoh")).await;
    let warnings = crate::support::warnings(&mut agent.session.events());
    assert_has!(warnings.join("\n"), "`lab` is left out", "did you mean `mcp__lab__echo`?");
    agent.prompt().await;
    let offered = agent.model.requests(sedulo::Purpose::Main).pop().unwrap().tools;
    assert!(offered.iter().all(|tool| !tool.name.starts_with("mcp__")));
}
