//! Tests how a model's tool calls are run, and what the model is told when a call cannot run.

use std::sync::Arc;

use parking_lot::Mutex;
use sedulo::testing::ScriptedModel;
use sedulo::{Message, Purpose, Reply, Tool, ToolContext, ToolError, TurnEnding};
use serde_json::{Value, json};
use tokio::sync::Barrier;

use crate::support::{Answer, Seen, World, assert_has, soon};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Args {
    /// What to call it.
    title: String,
    mood: Option<Mood>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mood {
    Fail,
    Panic,
    Hang,
    Flood,
}

struct Moody;

impl Tool for Moody {
    const NAME: &str = "moody";
    const DESCRIPTION: &str = "Does as it feels.";
    type Args = Args;
    type Output = Vec<String>;

    async fn call(&self, args: Args, _: &ToolContext) -> Result<Vec<String>, ToolError> {
        match args.mood {
            None => Ok(vec![args.title]),
            Some(Mood::Fail) => Err("not today".into()),
            Some(Mood::Panic) => panic!("a planted bug"),
            Some(Mood::Hang) => std::future::pending().await,
            Some(Mood::Flood) => Ok(vec!["é".repeat(1 << 20)]),
        }
    }
}

#[tokio::test]
async fn a_hosts_tool_gets_a_derived_schema() {
    let (world, model) = (World::new().await, ScriptedModel::new().then(Reply::text("Hi.")));
    world.open(world.bare().model(model.clone()).tool(Moody)).await.ask("hi").await.unwrap();
    let spec = model.requests(Purpose::Main)[0].tools.last().unwrap().clone();
    let properties = json!({
        "mood": {"enum": ["fail", "panic", "hang", "flood"], "type": "string"},
        "title": {"description": "What to call it.", "type": "string"},
    });
    let schema: Value = serde_json::from_str(&spec.parameters).unwrap();
    assert_eq!(schema, json!({"properties": properties, "required": ["title"], "type": "object"}));
    assert_has!(
        world.bare().tool(Moody).tool(Moody).build().await.unwrap_err(),
        "two tools are called `moody`"
    );
}

#[tokio::test]
async fn whatever_a_call_does_the_model_gets_a_bounded_result_and_the_turn_goes_on() {
    let world = World::new().await;
    let cases = [
        ("moody", r#"{"title": "a", "mood": null}"#, false, r#"["a"]"#),
        ("moody", r#"{"title": "a", "mood": "fail"}"#, true, "error: not today"),
        (
            "moody",
            r#"{"title": "a", "mood": "panic"}"#,
            true,
            "panicked, and its outcome is unknown: a planted bug",
        ),
        ("moody", r#"{"title": "a", "mood": "hang"}"#, true, "agent.tool_timeout"),
        ("moody", r#"{"title": "a", "mood": "flood"}"#, false, "bytes left out"),
        ("moody", r#"{"mood": "fail"}"#, true, "missing field `title`"),
        ("moody", r#"{"title": "a"#, true, r#"You sent: {"title": "a"#),
        ("moody", r#"["a", null]"#, true, "expected a JSON object"),
        ("mooody", "{}", true, "unknown tool `mooody`. Call one of these instead: read_file"),
    ];
    for (name, arguments, failed, words) in cases {
        let result = world
            .call_with(world.bare().tool(Moody).set("agent.tool_timeout", "20ms"), name, arguments)
            .await;
        assert_eq!(result.failed, failed, "{arguments}");
        assert_has!(result.text, words);
        assert!(result.text.len() < 52_000);
    }
}

#[tokio::test]
async fn a_call_that_the_output_limit_cut_is_never_run_even_if_it_looks_whole() {
    let world = World::new().await;
    let call = json!({"id": "a", "function": {"name": "write_file", "arguments": r#"{"path":"hello.txt","content":"h"}"#}});
    let looks_whole = Answer::unfinished([json!({"tool_calls": [call]})]).finish("length");
    world.server.queue([
        Answer::recorded(200, "openai-tool-call-truncated"),
        looks_whole,
        Answer::text("Sorry."),
    ]);
    soon(world.session().await.ask("write")).await.unwrap();

    assert!(!world.workspace.join("hello.txt").exists());
    let requests = world.server.seen("main");
    assert_has!(requests[1].last_text(), "cut this call off");
    assert_has!(requests[2].last_text(), "cut this call off");
    assert_eq!(requests[1].messages()[2]["tool_calls"][0]["function"]["arguments"], "{}");
}

#[tokio::test]
async fn a_model_that_keeps_making_invalid_calls_is_stopped() {
    let world = World::new().await;
    world.server.always(|_| Answer::call("read file!", "{oops"));
    assert_eq!(soon(world.session().await.ask("go")).await.unwrap().ending, TurnEnding::InvalidCalls);
    let requests = world.server.seen("main");
    assert_eq!(requests.len(), 3);
    requests.iter().for_each(Seen::assert_calls_are_paired);
}

#[derive(Clone)]
struct Probe<const READ_ONLY: bool> {
    log: Arc<Mutex<Vec<String>>>,
    /// A call gets past this barrier only if a second call is running at the same time.
    barrier: Arc<Barrier>,
}

impl<const READ_ONLY: bool> Tool for Probe<READ_ONLY> {
    const NAME: &str = if READ_ONLY { "look" } else { "touch" };
    const DESCRIPTION: &str = "A probe.";
    const READ_ONLY: bool = READ_ONLY;
    type Args = Args;
    type Output = String;

    async fn call(&self, args: Args, _: &ToolContext) -> Result<String, ToolError> {
        self.log.lock().push(format!("+{}", Self::NAME));
        if READ_ONLY {
            self.barrier.wait().await;
        }
        tokio::task::yield_now().await;
        self.log.lock().push(format!("-{}", Self::NAME));
        Ok(args.title)
    }
}

#[tokio::test]
async fn read_only_calls_run_together_and_others_alone_in_order() {
    let world = World::new().await;
    let look = Probe::<true> { log: Arc::default(), barrier: Arc::new(Barrier::new(2)) };
    let touch = Probe::<false> { log: look.log.clone(), barrier: look.barrier.clone() };
    let names = ["look", "look", "touch", "touch", "look", "look"].into_iter().enumerate();
    let batch = names.fold(Reply::default(), |reply, (number, name)| {
        reply.and_call(name, json!({"title": number.to_string()}))
    });
    let model = ScriptedModel::new().then(batch).then(Reply::text("Done."));
    soon(world.open(world.bare().model(model.clone()).tool(look.clone()).tool(touch)).await.ask("go"))
        .await
        .unwrap();

    let order = "+look +look -look -look +touch -touch +touch -touch +look +look -look -look";
    assert_eq!(look.log.lock().join(" "), order);
    assert_eq!(
        model.requests(Purpose::Main)[1].messages[2..].iter().map(Message::text).collect::<String>(),
        "012345"
    );
}
