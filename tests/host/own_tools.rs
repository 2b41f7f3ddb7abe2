//! Tests the host's own tools: closures, progress, images, cancellation and calls in a unit test.

use sedulo::testing::{ScriptedModel, TestCall};
use sedulo::{EventKind, HostTool, Image, Metadata, Purpose, Reply, ToolContext, ToolOutput};
use serde_json::json;
use tokio::sync::mpsc;

use super::{Nothing, Order, last_text, profile_of, with_desk_tools};
use crate::model::images::png;
use crate::support::{World, assert_has, drain, soon};

fn calling(name: &str) -> ScriptedModel {
    ScriptedModel::new().then(Reply::call(name, "{}")).then(Reply::text("ok"))
}

#[tokio::test]
async fn a_closure_is_held_to_the_same_rules_as_any_tool() {
    let world = World::new().await;
    let call =
        async |arguments| world.call_with(with_desk_tools(world.bare()), "refund", arguments).await.text;
    assert_eq!(call(r#"{"order": "7"}"#).await, "order 7 is refunded");
    assert_has!(call("{}").await, "invalid arguments", "order");

    let broken = HostTool::new("broken", "Break.", |Nothing {}, _| -> std::future::Ready<Result<(), _>> {
        panic!("a bug")
    });
    assert_has!(world.call_with(world.bare().tool(broken), "broken", "{}").await.text, "panicked", "a bug");
    for (name, fault) in [("two words", "give it a name"), ("terminal", "two tools are called")] {
        let tool = HostTool::new(name, "Nothing.", |Nothing {}, _| async { Ok(()) });
        assert_has!(world.bare().without_built_in_tools().tool(tool).build().await.unwrap_err(), fault);
    }
}

#[tokio::test]
async fn a_tool_reports_progress_and_returns_an_image() {
    let world = World::new().await;
    let (keep, mut kept) = mpsc::unbounded_channel();
    let draw = move |Nothing {}, context: ToolContext| {
        keep.send(context.clone()).unwrap();
        async move {
            context.progress("half done");
            Ok(ToolOutput::new("The chart.").image(Image::new("chart.png", png(10))?))
        }
    };
    let model = calling("draw");
    let profile =
        profile_of(world.bare().model(model.clone()).tool(HostTool::new("draw", "Draw.", draw))).await;
    let session = profile.open_session_without_workspace().await.unwrap();
    let mut events = session.events();
    soon(session.ask("draw")).await.unwrap();
    let context = kept.recv().await.unwrap();
    context.progress("too late");
    assert!(!context.is_cancelled());

    let steps = drain(&mut events).into_iter().filter_map(|event| match event {
        EventKind::ToolStarted(call) => Some(format!("{} started", call.id)),
        EventKind::ToolProgress { call_id, name, text, .. } => Some(format!("{call_id} {name} {text}")),
        EventKind::ToolFinished(result) => Some(format!("{} {}", result.call_id, result.text)),
        _ => None,
    });
    let expected =
        ["started", "draw half done", "The chart."].map(|step| format!("{} {step}", context.call_id()));
    assert_eq!(Vec::from_iter(steps), expected);
    let request = model.requests(Purpose::Main).pop().unwrap();
    assert_eq!(request.messages.last().unwrap().images()[0].bytes(), png(10));
}

#[tokio::test]
async fn work_that_a_tool_has_started_sees_a_cancel_and_a_timeout() {
    for is_timeout in [false, true] {
        let world = World::new().await;
        let (keep, mut kept) = mpsc::unbounded_channel();
        let hang = move |Nothing {}, context: ToolContext| {
            keep.send(context).unwrap();
            std::future::pending::<Result<(), _>>()
        };
        let model = calling("hang");
        let builder = world.bare().model(model.clone()).tool(HostTool::new("hang", "Hang.", hang));
        let session =
            world.open(builder.set("agent.tool_timeout", if is_timeout { "20ms" } else { "1h" })).await;
        let running = session.send("go").await.unwrap();
        let context = soon(kept.recv()).await.unwrap();
        if !is_timeout {
            assert!(!context.is_cancelled());
            session.cancel().await.unwrap();
        }
        soon(context.cancelled()).await;
        assert!(context.is_cancelled());
        soon(running).await.unwrap();
        assert!(!is_timeout || last_text(&model, 1).contains("agent.tool_timeout"));
    }
}

#[tokio::test]
async fn a_host_calls_its_tool_with_no_runtime() {
    let refund = HostTool::new("refund", "Refund.", |Order { order }, context: ToolContext| async move {
        context.progress("asking the bank");
        let tenant = context.metadata().get("tenant").ok_or("no tenant")?;
        Ok(json!([order, tenant, context.profile(), context.root_session(), context.is_cancelled()]))
    });
    let metadata = Metadata::new(json!({"tenant": 4})).unwrap();
    let call = TestCall::new().profile("acme").session("s1").metadata(metadata);
    assert_eq!(
        refund.call(json!({"order": 7}), call.context()).await.unwrap().text,
        r#"[7,4,"acme","s1",false]"#
    );
    assert_eq!(call.progress(), ["asking the bank"]);
    call.cancel();
    assert_has!(refund.call(json!({"order": 7}), call.context()).await.unwrap().text, "true]");
    assert_has!(refund.call(json!({"order": "x"}), call.context()).await.unwrap_err().message(), "`order`");
    assert_eq!(
        refund.call(json!({"order": 7}), TestCall::new().context()).await.unwrap_err().message(),
        "no tenant"
    );
}

#[tokio::test]
async fn images_that_cannot_be_sent_fail_the_call() {
    let image = Image::new("a.png", png(10)).unwrap();
    let without_bytes: Image = serde_json::from_value(json!(image)).unwrap();
    for (images, fault) in [(vec![image; 21], "21 images"), (vec![without_bytes], "no bytes")] {
        let output = images.into_iter().fold(ToolOutput::new("Look."), ToolOutput::image);
        let tool =
            HostTool::new("draw", "Draw.", move |Nothing {}, _| std::future::ready(Ok(output.clone())));
        assert_has!(tool.call("{}", TestCall::new().context()).await.unwrap_err().message(), fault);
    }
}
