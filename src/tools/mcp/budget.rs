//! Shares the room for tools in a prompt between servers.

use crate::config::Settings;

/// OpenAI and others refuse a request with more tools than this.
const MAX_TOOLS_IN_A_REQUEST: usize = 128;
const DEFAULT_BYTES: usize = 64 << 10;

/// An amount of room in a prompt.
#[derive(Clone, Copy, Default)]
pub(super) struct Room {
    pub(super) tools: usize,
    pub(super) bytes: usize,
}

/// What one server asks for.
#[derive(Default)]
pub(super) struct Claim {
    /// The size of its instructions, which come with its first tool.
    pub(super) instruction_bytes: usize,
    pub(super) tools: Vec<Candidate>,
}

pub(super) struct Candidate {
    /// The tool's place in its server's list.
    pub(super) index: usize,
    pub(super) bytes: usize,
    /// Whether the user has chosen the tool by its full name.
    pub(super) is_named: bool,
}

impl Room {
    /// The room for MCP tools beside `others` tools. A token is about four bytes, so as many bytes as the window has
    /// tokens are a quarter of it.
    pub(super) fn new(settings: &Settings, others: usize, window: Option<u32>) -> Self {
        let by_window = window.map_or(DEFAULT_BYTES, |tokens| DEFAULT_BYTES.min(tokens as usize));
        Self {
            tools: settings.agent.max_mcp_tools.min(MAX_TOOLS_IN_A_REQUEST.saturating_sub(others)),
            bytes: settings.agent.max_mcp_bytes.unwrap_or(by_window),
        }
    }

    /// Returns the indices of the tools that fit, for each claim.
    ///
    /// Named tools go first. Otherwise the server that has had the smallest share adds its next tool, so a small server
    /// gets all of its tools, and large ones divide the rest.
    pub(super) fn share(self, claims: &[Claim]) -> Vec<Vec<usize>> {
        let (mut left, mut used) = (self, vec![Room::default(); claims.len()]);
        let mut chosen = vec![Vec::new(); claims.len()];
        // A share is measured in whichever of count and bytes the server has more of.
        let size =
            |used: Room| used.tools.saturating_mul(self.bytes).max(used.bytes.saturating_mul(self.tools));
        for is_named in [true, false] {
            let queues = claims.iter().map(|it| it.tools.iter().filter(move |it| it.is_named == is_named));
            let mut queues = Vec::from_iter(queues.enumerate());
            while left.tools > 0
                && let Some(next) = (0..queues.len()).min_by_key(|&at| size(used[queues[at].0]))
            {
                let (server, queue) = &mut queues[next];
                let extra = if used[*server].tools == 0 { claims[*server].instruction_bytes } else { 0 };
                let Some(tool) = queue.find(|tool| tool.bytes + extra <= left.bytes) else {
                    drop(queues.remove(next));
                    continue;
                };
                let (bytes, used) = (tool.bytes + extra, &mut used[*server]);
                left = Room { tools: left.tools - 1, bytes: left.bytes - bytes };
                *used = Room { tools: used.tools + 1, bytes: used.bytes + bytes };
                chosen[*server].push(tool.index);
            }
        }
        chosen
    }
}
