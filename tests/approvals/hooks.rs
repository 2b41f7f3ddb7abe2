//! Tests what a host's hook sees, rewrites and refuses, and the spans that a host gets.

use std::sync::Arc;

use parking_lot::Mutex;
use sedulo::testing::ScriptedModel;
use sedulo::{
    ApprovalRequest, Decision, Error, EventKind, Hook, HookError, ModelCall, ModelErrorKind, Purpose, Reply,
    SessionId, ToolCall, ToolContext, ToolResult,
};
use serde_json::json;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;
use tracing_subscriber::fmt::format::FmtSpan;

use super::results;
use crate::support::{Answer, World, assert_has, deciding, drain, soon};

/// Replaces one word wherever it may.
struct Masking;

fn mask(text: &mut String) {
    *text = text.replace("walrus", "[animal]");
}

impl Hook for Masking {
    const HOLDS_TEXT: bool = true;

    async fn before_message(&self, _: &str, _: &SessionId, text: &mut String) -> Result<(), HookError> {
        mask(text);
        Ok(())
    }

    async fn after_model(&self, _: &ModelCall<'_>, reply: &mut Reply) -> Result<(), HookError> {
        mask(&mut reply.text);
        reply.calls.iter_mut().for_each(|call| call.arguments = call.arguments.replace("wrong", "right"));
        Ok(())
    }

    async fn after_tool(
        &self,
        _: &ToolCall,
        _: &ToolContext,
        result: &mut ToolResult,
    ) -> Result<(), HookError> {
        mask(&mut result.text);
        Ok(())
    }
}

#[tokio::test]
async fn what_a_hook_rewrites_is_never_stored_shown_or_sent_and_the_prefix_stays() {
    let world = World::new().await;
    world.write("right", "a walrus in a file");
    world
        .server
        .queue([Answer::call("read_file", json!({"path": "wrong"})), Answer::text("It is a walrus indeed.")]);
    let runtime = world.builder().hook(Masking).build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    let mut events = session.events();
    assert_eq!(soon(session.ask("find the walrus")).await.unwrap().text, "It is a [animal] indeed.");

    let (events, seen) = (drain(&mut events), world.server.seen("main"));
    let stored = runtime.profile("default").unwrap().transcript(session.id()).await.unwrap();
    assert!(!format!("{events:?}{stored:?}{}", seen[1].body).contains("walrus"));
    assert!(
        events.iter().any(|event| matches!(event, EventKind::Text { text, .. } if text.contains("[animal]")))
    );
    assert_has!(seen[1].last_text(), "a [animal] in a file");
    assert!(seen[1].messages().starts_with(seen[0].messages()));
}

/// Fails in one way at one of its methods.
struct Failing {
    at: &'static str,
    how: &'static str,
}

impl Failing {
    async fn pass(&self, point: &str) -> Result<(), HookError> {
        match self.how {
            _ if point != self.at => Ok(()),
            "panicked" => panic!("a bug"),
            "hook_timeout" => std::future::pending().await,
            reason => Err(reason.into()),
        }
    }
}

impl Hook for Failing {
    async fn before_message(&self, _: &str, _: &SessionId, _: &mut String) -> Result<(), HookError> {
        self.pass("message").await
    }

    async fn before_model(&self, _: &ModelCall<'_>) -> Result<(), HookError> {
        self.pass("request").await
    }

    async fn after_model(&self, _: &ModelCall<'_>, _: &mut Reply) -> Result<(), HookError> {
        self.pass("reply").await
    }

    async fn before_tool(&self, _: &ApprovalRequest, _: &ToolContext) -> Result<Decision, HookError> {
        self.pass("call").await.map(|()| Decision::Allow)
    }

    async fn after_tool(&self, _: &ToolCall, _: &ToolContext, _: &mut ToolResult) -> Result<(), HookError> {
        self.pass("result").await
    }
}

#[tokio::test]
async fn a_hook_that_errs_panics_or_hangs_has_refused() {
    for how in ["against policy", "panicked", "hook_timeout"] {
        for at in ["message", "request", "reply", "call", "result"] {
            let world = World::new().await;
            let write = Reply::call("write_file", json!({"path": "a", "content": "a"}));
            let model = ScriptedModel::new().then(write).then(Reply::text("ok"));
            let builder = world.bare().set("runtime.hook_timeout", "10ms").model(model.clone());
            let runtime = builder.hook(Failing { at, how }).build().await.unwrap();
            let profile = runtime.profile("default").unwrap();
            let session = profile.open_session(&world.workspace).await.unwrap();
            let reason = match (at, soon(session.ask("go")).await) {
                ("message", Err(Error::InvalidInput(reason))) => reason,
                ("request" | "reply", Err(Error::Model(error)))
                    if error.kind() == ModelErrorKind::Refused =>
                {
                    assert_eq!(model.requests(Purpose::Main).len(), usize::from(at == "reply"));
                    assert_eq!(session.usage().await.unwrap().spent.total() > 0, at == "reply");
                    error.to_string()
                }
                ("call" | "result", Ok(_)) => {
                    let result = results(&profile, &session).await.remove(0);
                    assert_eq!((result.failed, result.denied), (true, at == "call"));
                    result.text
                }
                other => panic!("{other:?}"),
            };
            assert_has!(reason, how);
            assert_eq!(world.workspace.join("a").exists(), at == "result");
        }
    }
}

struct Screening;

impl Hook for Screening {
    async fn before_model(&self, call: &ModelCall<'_>) -> Result<(), HookError> {
        let is_banned = call.new_messages.iter().any(|message| message.text().contains("banned"));
        if is_banned { Err("not that".into()) } else { Ok(()) }
    }
}

#[tokio::test]
async fn a_refused_message_is_not_sent_later_and_does_not_block_its_session() {
    let world = World::new().await;
    world.server.queue([Answer::text("Hi.")]);
    let session = world.open(world.builder().hook(Screening)).await;
    assert_has!(soon(session.ask("something banned")).await.unwrap_err(), "not that");
    soon(session.ask("hello")).await.unwrap();

    world.write("notes", "a banned word");
    world.server.queue([
        Answer::call("read_file", json!({"path": "notes"})),
        Answer::text("Hi."),
        Answer::text("Hi."),
    ]);
    assert_has!(soon(session.ask("read the notes")).await.unwrap_err(), "not that");
    soon(session.ask("hello")).await.unwrap();
    assert_has!(soon(session.run_goal(sedulo::Goal::new("a banned goal"))).await.unwrap().reason, "not that");
    soon(session.ask("hello")).await.unwrap();
    let last = world.server.seen("main").pop().unwrap();
    last.assert_calls_are_paired();
    assert!(!last.body.contains("banned"), "{}", last.body);
}

#[tokio::test]
async fn the_hook_sees_each_call_once_when_one_among_read_only_calls_waits() {
    let (world, seen) = (World::new().await, Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let hook = deciding(move |call| {
        log.lock().push(call.arguments.clone());
        if call.arguments.contains("\"b\"") { Decision::Ask } else { Decision::Allow }
    });
    let calls = ["a", "b", "c"].into_iter().fold(Reply::default(), |reply, name| {
        world.write(name, name);
        reply.and_call("read_file", json!({"path": name}))
    });
    let model = ScriptedModel::new().then(calls).then(Reply::text("ok"));
    let runtime = world.bare().hook(hook).model(model).build().await.unwrap();
    let session = runtime.open_session(&world.workspace).await.unwrap();
    let (mut approvals, running) = (session.approvals(), session.send("go").await.unwrap());
    let approval = soon(approvals.next()).await.unwrap();
    let call_id = approval.request.call_id.clone();
    approval.allow();
    soon(running).await.unwrap();
    let results = results(&runtime.profile("default").unwrap(), &session).await;
    assert_eq!(Vec::from_iter(results.iter().map(|result| result.text.trim())), ["1|a", "1|b", "1|c"]);
    assert_eq!((seen.lock().len(), call_id.as_ref()), (3, Some(&results[1].call_id)));
}

#[tokio::test]
async fn each_turn_is_a_child_of_its_own_request_and_model_spans_follow_the_conventions() {
    let world = World::new().await;
    let path = world.root.join("spans");
    let subscriber = tracing_subscriber::fmt().with_ansi(false).with_span_events(FmtSpan::CLOSE);
    let subscriber =
        tracing::Dispatch::new(subscriber.with_writer(std::fs::File::create(&path).unwrap()).finish());
    // With only one subscriber, tracing lets another test's thread switch a span off for every thread.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let key = "sk-made-up-0123456789abcdef";
    let builder =
        world.builder().environment([("OPENAI_API_KEY", key)]).set("model.name", format!("m-{key}"));
    let session = world.open(builder).await;
    let send =
        async |id: u32| session.send("private words").instrument(tracing::info_span!("request", id)).await;
    let (_, second) =
        async { (send(7).await.unwrap(), send(8).await.unwrap()) }.with_subscriber(subscriber).await;
    for _ in 0..2 {
        world.server.answer("main", Answer::text("Hi.")).await;
    }
    soon(second).await.unwrap();
    let log = std::fs::read_to_string(path).unwrap();
    assert_has!(log, "request{id=7}:turn{number=1}:model_call{", "request{id=8}:turn{number=2}:model_call{");
    assert_has!(log, "otel.name=\"chat m-", "gen_ai.operation.name=\"chat\"", "gen_ai.usage.output_tokens=1");
    assert!(!log.contains(key) && !log.contains("private words"), "{log}");
}
