//! Tests what a program that embeds sedulo can choose and add: tools, metadata, budgets, checks and structured answers.

mod budgets;
mod checks;
mod metadata;
mod own_tools;
mod service;
mod structured;
mod tool_choice;

use schemars::JsonSchema;
use sedulo::testing::ScriptedModel;
use sedulo::{HostTool, Profile, Purpose, Reply, RuntimeBuilder};
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
struct Order {
    order: u32,
}

/// Adds the two tools of a support desk.
fn with_desk_tools(builder: RuntimeBuilder) -> RuntimeBuilder {
    let find = |Order { order }, _| async move { Ok(format!("order {order} has shipped")) };
    let refund = |Order { order }, _| async move { Ok(format!("order {order} is refunded")) };
    builder
        .tool(HostTool::new("find_order", "Find an order.", find).read_only())
        .tool(HostTool::new("refund", "Refund an order.", refund).in_toolset("billing"))
}

async fn profile_of(builder: RuntimeBuilder) -> Profile {
    builder.build().await.unwrap().profile("acme").unwrap()
}

fn answering(answers: &[&str]) -> ScriptedModel {
    answers.iter().fold(ScriptedModel::new(), |model, answer| model.then(Reply::text(*answer)))
}

/// Gives the last message of the agent's request with this index.
fn last_text(model: &ScriptedModel, request: usize) -> String {
    model.requests(Purpose::Main)[request].messages.last().unwrap().text().to_owned()
}
