//! Tests tool calls with a wrong name or wrong arguments: which are understood, which are refused, and what the model
//! is told.

use std::sync::Arc;

use parking_lot::Mutex;
use sedulo::testing::ScriptedModel;
use sedulo::{Decision, Message, Purpose, Reply, Tool, ToolContext, ToolError};
use serde_json::{Value, json};

use crate::support::{Agent, World, assert_has, soon};

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Order {
    path: String,
    count: Option<u32>,
    #[serde(default)]
    urgent: bool,
    size: Option<Size>,
    tags: Option<Vec<String>>,
    parts: Option<Vec<Part>>,
}

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Size {
    /// A doc comment makes the schema a `oneOf`.
    ExtraLarge,
    None,
}

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Part {
    weight: f64,
    inner: Option<Box<Part>>,
}

/// A host's tool named `grep`. Without this tool, that name would be taken as an alias of `search_files`.
struct Grep;

impl Tool for Grep {
    const NAME: &str = "grep";
    const DESCRIPTION: &str = "Takes an order.";
    type Args = Order;
    type Output = Order;

    async fn call(&self, order: Order, _: &ToolContext) -> Result<Order, ToolError> {
        Ok(order)
    }
}

/// Has the model make a call. Gives the call's name and arguments as they were stored, whether it failed, and its
/// result.
async fn stored(agent: &Agent, name: &str, arguments: impl ToString) -> (String, String, bool, String) {
    let _ = agent.model.clone().then(Reply::call(name, arguments)).then(Reply::text("ok"));
    soon(agent.session.ask("go")).await.unwrap();
    let messages = agent.model.requests(Purpose::Main).pop().unwrap().messages;
    let [.., Message::Assistant(reply), Message::Tool(result)] = &messages[..] else {
        panic!("{messages:?}")
    };
    (reply.calls[0].name.clone(), reply.calls[0].arguments.clone(), result.failed, result.text.clone())
}

#[tokio::test]
async fn arguments_are_coerced_by_the_schema_at_any_depth() {
    let world = World::new().await;
    let agent = world.agent_with(world.bare().tool(Grep)).await;
    let cases = [
        (r#"{"path":"2","count":" 30 ","urgent":"False"}"#, r#"{"path":"2","count":30,"urgent":false}"#),
        (r#"{"path":7,"count":2.0,"size":"Extra-Large"}"#, r#"{"path":"7","count":2,"size":"extra_large"}"#),
        (r#"{"path":"[1]","tags":"[\"a\"]","size":"None"}"#, r#"{"path":"[1]","tags":["a"],"size":"none"}"#),
        (r#"{"path":"","tags":"a","count":"","size":"null","urgent":null}"#, r#"{"path":"","tags":["a"]}"#),
        (
            r#"{"path":"null","parts":{"weight":"1.5","inner":"{\"weight\":\"2\"}"}}"#,
            r#"{"path":"null","parts":[{"weight":1.5,"inner":{"weight":2}}]}"#,
        ),
        (r#""{\"path\":\"a\",\"count\":\"1\"}""#, r#"{"path":"a","count":1}"#),
        (r#"{"name":"grep","arguments":"{\"path\":\"a\"}"}"#, r#"{"path":"a"}"#),
        (r#"{"parameters":{"filePath":"a","Count":1}}"#, r#"{"path":"a","count":1}"#),
        (r#" { "count": null,  "path": "\u0061" }"#, r#" { "count": null,  "path": "\u0061" }"#),
    ];
    for (sent, expected) in cases {
        let (name, arguments, failed, text) = stored(&agent, "grep", sent).await;
        assert_eq!((name.as_str(), arguments.as_str(), failed), ("grep", expected, false), "{text}");
    }
}

#[tokio::test]
async fn an_argument_that_cannot_be_coerced_is_refused_with_what_was_expected() {
    let world = World::new().await;
    let agent = world.agent_with(world.bare().tool(Grep)).await;
    let cases = [
        (r#"{"path":"a","count":"2.5"}"#, r#"for `count`, expected integer, but got "2.5""#),
        (r#"{"path":"a","count":"010"}"#, "for `count`, expected integer"),
        (r#"{"path":"a","count":-1}"#, "for `count`, invalid value"),
        (r#"{"path":"a","urgent":"maybe"}"#, "for `urgent`, expected boolean"),
        (r#"{"path":"a","size":"big"}"#, r#""extra_large""#),
        (r#"{"path":"a","tags":"[\"a\","}"#, "for `tags`, expected list of string"),
        (r#"{"path":"a","parts":[{"weight":1},{"weight":"NaN"}]}"#, "for `parts[1].weight`, expected number"),
        (r#"{"file":"a","filename":"b"}"#, "missing field `path`"),
        (r#"{"path":"a",}"#, "trailing comma"),
    ];
    for (sent, words) in cases {
        let (_, arguments, failed, text) = stored(&agent, "grep", sent).await;
        assert_eq!((arguments.as_str(), failed), (sent, true));
        assert_has!(text, words, "grep takes: path (required, string), count (integer)");
    }
    assert_has!(
        agent.refused("raed_file", json!({})).await,
        "Did you mean `read_file`? read_file takes: path"
    );
    assert!(!agent.refused("zzz", json!({})).await.contains("Did you mean"));
}

#[tokio::test]
async fn the_names_of_other_agents_are_understood_and_stored_in_our_form() {
    let world = World::new().await;
    let agent = world.agent().await;
    let patch = "*** Begin Patch\n*** Update File: f\n-a\n+A\n*** End Patch";
    let edit = json!({"path": "f", "old_string": "a", "new_string": "A"});
    let cases = [
        ("read_file", json!({"path": "f", "offset": "2"}), "read_file", json!({"path": "f", "offset": 2})),
        ("functions.Read_File", json!({"file": "f"}), "read_file", json!({"path": "f"})),
        (
            "cat",
            json!({"filename": "f", "start_line": 2, "end_line": "3"}),
            "read_file",
            json!({"path": "f", "offset": 2, "limit": 2}),
        ),
        (
            "str_replace_editor",
            json!({"command": "view", "path": "f", "view_range": [2, -1]}),
            "read_file",
            json!({"path": "f", "offset": 2}),
        ),
        ("ls", json!({}), "read_file", json!({"path": "."})),
        (
            "write_file",
            json!({"file_path": "g", "file_content": "1"}),
            "write_file",
            json!({"path": "g", "content": "1"}),
        ),
        ("Edit", json!({"filePath": "f", "oldString": "a", "newString": "A"}), "patch", edit.clone()),
        ("str_replace", json!({"path": "f", "old_str": "a", "new_str": "A"}), "patch", edit),
        (
            "patch",
            json!({"path": "f", "old_text": "a", "new_text": "", "replace_all": "true"}),
            "patch",
            json!({"path": "f", "old_string": "a", "new_string": "", "replace_all": true}),
        ),
        ("apply_patch", json!({"input": patch}), "patch", json!({"patch": patch})),
        ("apply_patch", json!(patch), "patch", json!({"patch": patch})),
        (
            "Grep",
            json!({"query": "A", "-i": true, "include": "f", "output_mode": "files_with_matches"}),
            "search_files",
            json!({"pattern": "(?i)A", "file_glob": "f", "output_mode": "files_only"}),
        ),
        ("glob", json!({"pattern": "*"}), "search_files", json!({"pattern": "*", "target": "files"})),
        (
            "terminal",
            json!({"cmd": "true", "cwd": ".", "timeout": "30"}),
            "terminal",
            json!({"command": "true", "workdir": ".", "timeout": 30}),
        ),
        (
            "Bash",
            json!({"command": "true", "timeout": 120_000, "run_in_background": false}),
            "terminal",
            json!({"command": "true", "timeout": 120.0, "background": false}),
        ),
        (
            "shell",
            json!({"command": ["echo", "a b; $c"], "timeout_ms": 9500}),
            "terminal",
            json!({"command": "echo 'a b; $c'", "timeout": 9.5}),
        ),
    ];
    for (name, sent, tool, expected) in cases {
        world.write("f", "a\nb\nc\nd\n");
        let (name, arguments, failed, text) = stored(&agent, name, &sent).await;
        assert!(!failed, "{sent}: {text}");
        assert_eq!((name.as_str(), serde_json::from_str::<Value>(&arguments).unwrap()), (tool, expected));
    }
    assert_eq!(world.read("g"), "1");
}

#[tokio::test]
async fn tasks_in_a_string_are_delegated() {
    let world = World::new().await;
    let call = Reply::call("delegate_task", json!({"tasks": r#"[{"goal":"a"}]"#}));
    let model =
        ScriptedModel::new().then(call).then(Reply::text("The child's answer.")).then(Reply::text("ok"));
    soon(world.open(world.bare().model(model.clone())).await.ask("go")).await.unwrap();
    assert_has!(
        model.requests(Purpose::Main).pop().unwrap().messages.last().unwrap().text(),
        "child's answer"
    );
}

#[tokio::test]
async fn an_argument_that_matters_is_never_dropped_in_silence() {
    let world = World::new().await;
    let agent = world.agent().await;
    world.write("f", "a\n");
    let refused = [
        ("write_file", json!({"path": "f", "content": "b", "append": true}), "`append` is not an argument"),
        ("write", json!({"path": "f", "content": "b", "mode": "a"}), "Did you mean `write_file`?"),
        (
            "edit",
            json!({"path": "f", "old": "a", "new": "b", "expected_replacements": 2}),
            "Did you mean `patch`?",
        ),
        ("str_replace_editor", json!({"command": "insert", "path": "f", "new_str": "b"}), "unknown tool"),
        ("terminal", json!({"command": "rm f", "env": {"A": "1"}}), "`env` is not an argument"),
        ("terminal", json!({"command": ["echo b", "rm f"]}), "for `command`, expected string"),
        ("terminal", json!({"command": ["echo", "b", ">", "f"]}), "for `command`, expected string"),
    ];
    for (name, arguments, words) in refused {
        assert_has!(agent.refused(name, arguments).await, words);
        assert_eq!(world.read("f"), "a\n");
    }
    let both = agent.ok("read_file", json!({"path": "f", "file_path": "g"})).await;
    assert_has!(both, "1|a", "`file_path` is not an argument of read_file, and had no effect");
    assert_eq!(agent.ok("read_file", json!({"path": "f", "explanation": "to see"})).await, "1|a\n");
}

#[tokio::test]
async fn approvals_see_the_call_that_would_really_run() {
    let (world, asked) = (World::new().await, Arc::new(Mutex::new(Vec::new())));
    let log = asked.clone();
    let builder =
        world.bare().set("approvals.ask", "write_file").hook(crate::support::deciding(move |request| {
            log.lock().push(format!("{} {}", request.tool, request.arguments));
            if request.tool == "terminal" {
                Decision::Deny("no commands".to_owned())
            } else {
                Decision::Allow
            }
        }));
    let agent = world.agent_with(builder).await;
    assert_has!(agent.refused("bash", json!({"cmd": ["touch", "a"]})).await, "no commands");
    assert_has!(agent.refused("Write", json!({"file": "a", "text": ""})).await, "needs approval");
    assert_eq!(
        *asked.lock(),
        [r#"terminal {"command":"touch a"}"#, r#"write_file {"path":"a","content":""}"#]
    );
    assert!(!world.workspace.join("a").exists());
}

#[tokio::test]
async fn an_alias_does_not_get_a_command_past_a_missing_sandbox() {
    let mut world = World::new().await;
    world.home = world.workspace.join(".sedulo");
    assert_has!(world.call("bash", json!({"command": "touch a"})).await.text, "cannot be sandboxed");
    assert!(!world.workspace.join("a").exists());
}

#[tokio::test]
async fn an_alias_does_not_get_past_a_reviews_whitelist() {
    let world = World::new().await;
    let agent = world.agent().await;
    agent.ok("skills_list", json!({})).await;
    let touch = Reply::call("bash", json!({"command": "touch a"}));
    let _ = agent.model.clone().then_review(touch).then_review(Reply::text("Nothing."));
    soon(agent.profile.review(agent.session.id())).await.unwrap();
    let request = agent.model.requests(Purpose::Review).pop().unwrap();
    assert_has!(request.messages.last().unwrap().text(), "denied: `terminal`");
    assert!(!world.workspace.join("a").exists());
}

#[cfg(feature = "mcp")]
#[tokio::test]
async fn an_mcp_tools_arguments_are_coerced_by_its_own_schema() {
    let world = World::new().await;
    let server = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/echo_server.py");
    world.put("config.toml", format!("[mcp_servers.lab]\ncommand = 'python3'\nargs = ['{server}']"));
    let agent = world.agent().await;
    let sent =
        json!({"id": "7", "limit": "5", "flag": null, "tree": {"size": "1", "children": {"size": 2.0}}});
    let received: Value = serde_json::from_str(&agent.ok("echo", sent).await).unwrap();
    assert_eq!(received, json!({"id": "7", "limit": 5, "tree": {"size": 1, "children": [{"size": 2}]}}));
    assert_has!(
        agent.refused("mcp__lab__echo", json!({"loop": "x"})).await,
        "missing field `id`",
        "mcp__lab__echo takes: id (required"
    );
}
