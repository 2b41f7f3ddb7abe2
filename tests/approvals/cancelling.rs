//! Tests what a cancellation stops, and what it waits for.

use std::sync::Arc;

use futures_util::FutureExt;
use sedulo::testing::ScriptedModel;
use sedulo::{Reply, Tool, ToolContext, ToolError, TurnEnding};
use serde_json::json;
use tokio::sync::Notify;

use crate::support::{Answer, World, soon};

#[tokio::test]
async fn cancel_leaves_the_queue_and_cancel_all_stops_it() {
    let world = World::new().await;
    let session = world.session().await;
    let mut turns = Vec::new();
    for text in ["one", "two", "three"] {
        turns.push(session.send(text).await.unwrap());
    }
    let _first = world.server.next("main").await;
    session.cancel().await.unwrap();
    let second = world.server.next("main").await;
    assert!(second.last_text().ends_with("two"));
    session.cancel_all().await.unwrap();
    for turn in turns {
        assert_eq!(soon(turn).await.unwrap().ending, TurnEnding::Cancelled);
    }
    world.server.queue([Answer::text("Here.")]);
    let turn = soon(session.ask("four")).await.unwrap();
    assert_eq!((turn.number, &*turn.text, world.server.seen("main").len()), (4, "Here.", 3));
}

#[derive(Default)]
struct Signals {
    started: Notify,
    dropped: Notify,
    may_land: Notify,
}

struct SlowWrite(Arc<Signals>);

struct TellOnDrop(Arc<Signals>);

impl Drop for TellOnDrop {
    fn drop(&mut self) {
        self.0.dropped.notify_one();
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoArguments {}

impl Tool for SlowWrite {
    const NAME: &str = "slow_write";
    const DESCRIPTION: &str = "Write a file.";
    type Args = NoArguments;
    type Output = ();

    async fn call(&self, _: NoArguments, context: &ToolContext) -> Result<(), ToolError> {
        let (signals, path, _tell) =
            (self.0.clone(), context.workspace().join("landed"), TellOnDrop(self.0.clone()));
        let writing = async move {
            signals.started.notify_one();
            signals.may_land.notified().await;
            std::fs::write(path, "late")
        };
        Ok(context.run_to_end(writing).await?)
    }
}

#[tokio::test]
async fn cancel_returns_only_when_a_write_has_landed_in_the_session_or_a_sub_agent() {
    for is_delegated in [false, true] {
        let (world, signals) = (World::new().await, Arc::new(Signals::default()));
        let mut model = ScriptedModel::new();
        if is_delegated {
            model = model.then(Reply::call("delegate_task", json!({"goal": "write"})));
        }
        let model = model.then(Reply::call("slow_write", "{}"));
        let session = world.open(world.bare().model(model).tool(SlowWrite(signals.clone()))).await;
        let mut running = session.send("go").await.unwrap();
        soon(signals.started.notified()).await;
        let cancelling = async {
            session.cancel().await.unwrap();
            assert_eq!(world.read("landed"), "late");
        };
        let releasing = async {
            signals.dropped.notified().await;
            assert!((&mut running).now_or_never().is_none());
            signals.may_land.notify_one();
        };
        soon(async { tokio::join!(cancelling, releasing) }).await;
        assert_eq!(soon(running).await.unwrap().ending, TurnEnding::Cancelled);
    }
}

#[tokio::test]
async fn a_built_in_write_does_not_land_after_cancel_has_returned() {
    let world = World::new().await;
    let content = "a line of text\n".repeat(100_000);
    let model =
        ScriptedModel::new().then(Reply::call("write_file", json!({"path": "big", "content": content})));
    let session = world.open(world.bare().model(model.then(Reply::text("ok")))).await;
    let (mut events, _running) = (session.events(), session.send("go").await.unwrap());
    crate::support::until!(events, sedulo::EventKind::ToolStarted(_));
    session.cancel().await.unwrap();
    let names = Vec::from_iter(world.workspace.read_dir().unwrap().map(|entry| entry.unwrap().file_name()));
    assert!(names.is_empty() || (names == ["big"] && world.read("big") == content), "{names:?}");
}
