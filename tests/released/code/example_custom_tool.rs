//! Gives the agent a tool of the host's own.

use schemars::JsonSchema;
use sedulo::{Runtime, Tool, ToolContext, ToolError};
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The article's number, such as A-1.
    article: String,
}

struct Stock;

impl Tool for Stock {
    const NAME: &str = "stock";
    const DESCRIPTION: &str = "Tell how many of an article are in stock.";
    const READ_ONLY: bool = true;
    type Args = Args;
    type Output = u32;

    async fn call(&self, Args { article }: Args, _: &ToolContext) -> Result<u32, ToolError> {
        match article.as_str() {
            "A-1" => Ok(12),
            "A-2" => Ok(0),
            _ => Err(format!("there is no article {article}").into()),
        }
    }
}

#[tokio::main]
async fn main() -> sedulo::Result<()> {
    let runtime = Runtime::builder().tool(Stock).build().await?;
    let session = runtime.open_session(".").await?;
    println!("{}", session.ask("Can we ship ten of A-1 today?").await?.text);
    runtime.shutdown(std::time::Duration::from_secs(5)).await
}
