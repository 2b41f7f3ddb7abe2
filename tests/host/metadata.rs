//! Tests that the host's metadata is stored, and reaches events, tool calls and sub-agents.

use sedulo::testing::ScriptedModel;
use sedulo::{HostTool, Metadata, Purpose, Reply, ToolContext};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;

use super::{Nothing, profile_of};
use crate::support::{World, assert_has, soon};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Ticket {
    tenant: String,
    number: u64,
}

#[tokio::test]
async fn after_a_restart_a_sub_agents_call_has_the_root_session_and_its_metadata() {
    let world = World::new().await;
    let ticket = Ticket { tenant: "tenant-zed".to_owned(), number: u64::MAX };
    let metadata = Metadata::new(&ticket).unwrap();
    let (keep, mut kept) = mpsc::unbounded_channel();
    let who = HostTool::new("who", "Who.", move |Nothing {}, context: ToolContext| {
        keep.send((context.session().clone(), context.root_session().clone(), context.metadata().clone()))
            .unwrap();
        async { Ok("noted") }
    });
    let model = ScriptedModel::new()
        .then(Reply::call("who", "{}"))
        .then(Reply::call("delegate_task", r#"{"goal": "ask who"}"#))
        .then(Reply::call("who", "{}"))
        .then(Reply::text("Asked."))
        .then(Reply::text("Done."));
    let start = async || profile_of(world.bare().model(model.clone()).tool(who.clone())).await;
    let first = start().await.with_metadata(metadata.clone()).with_tools(["who", "delegate_task"]);
    let session = first.open_session_without_workspace().await.unwrap();
    session.close().await.unwrap();

    let profile = start().await;
    let mut feed = profile.follow(session.id(), None).await.unwrap();
    let session = profile.resume_session(session.id()).await.unwrap();
    let mut events = session.events();
    soon(session.ask("go")).await.unwrap();
    assert_eq!(kept.recv().await.unwrap(), (session.id().clone(), session.id().clone(), metadata.clone()));
    let (child, root, inherited) = kept.recv().await.unwrap();
    assert_ne!(child, root);
    assert_eq!((&root, inherited.parse::<Ticket>().unwrap()), (session.id(), ticket));

    assert_eq!(profile.sessions(None, 9).await.unwrap()[0].metadata, metadata);
    assert_eq!(profile.session_info(&child).await.unwrap().metadata, metadata);
    assert_eq!(soon(feed.next()).await.unwrap().unwrap().metadata, metadata);
    let events = Vec::from_iter(std::iter::from_fn(|| events.try_next()));
    assert!(
        events.len() > 5 && events.iter().all(|event| json!(event)["metadata"]["tenant"] == "tenant-zed")
    );
    assert!(!format!("{:?}", model.requests(Purpose::Main)).contains("tenant-zed"));

    let plain = profile.open_session_without_workspace().await.unwrap();
    assert_eq!(json!(plain.events().try_next().unwrap()).get("metadata"), None);
}

#[test]
fn metadata_is_a_small_object() {
    assert_has!(Metadata::new("acme").unwrap_err(), "not a JSON object");
    assert_has!(Metadata::new(json!({"a": "x".repeat(20_000)})).unwrap_err(), "the limit is 16384");
    assert_has!(Metadata::default().parse::<Ticket>().unwrap_err(), "missing field `tenant`");
}
