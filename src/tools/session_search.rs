//! The tool `session_search`, which searches and reads earlier conversations and notes.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError, given};
use crate::library::SearchQuery;

const DEFAULT_HITS: usize = 8;
const MAX_HITS: usize = 50;

pub(super) struct SessionSearch;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    query: Option<String>,
    limit: Option<usize>,
    /// With turn: read around a hit
    session_id: Option<String>,
    turn: Option<u32>,
}

impl Tool for SessionSearch {
    const NAME: &str = "session_search";
    const DESCRIPTION: &str = "Search earlier conversations and dated notes for words.";
    const TOOLSET: &str = "session_search";
    const READ_ONLY: bool = true;
    type Args = Args;
    type Output = String;

    async fn call(&self, args: Args, context: &ToolContext) -> Result<String, ToolError> {
        let query = match (given(args.session_id), given(args.query)) {
            (Some(id), query) if args.turn.is_some() || query.is_none() => {
                SearchQuery::Read(id.as_str().into(), args.turn)
            }
            (_, Some(query)) => {
                SearchQuery::Search(query, args.limit.unwrap_or(DEFAULT_HITS).clamp(1, MAX_HITS))
            }
            _ => return Err("give `query`, or `session_id` and `turn`".into()),
        };
        Ok(context.stores.look_up(context.writer.clone(), query, context.max_output_bytes).await?)
    }
}
