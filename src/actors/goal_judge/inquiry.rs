//! The judge's conversation, in which it may read and search the workspace before it answers.

use std::sync::{Arc, LazyLock};

use crate::actors::shared::messages::GoalAtWork;
use crate::base::model_error::{ModelError, ModelErrorKind};
use crate::model::{Call, CallSupport, Conversation, Endpoint};
use crate::prompts;
use crate::tools::{self, Outcome, ToolContext, Toolbox};
use crate::transcript::{Message, Prefix, Reply, ToolCall, Usage};

/// How many tool calls one verdict may take.
const MAX_LOOKS: usize = 8;
const MAX_RESULT_BYTES: usize = 12 << 10;

/// The judge's tools, and the prefix that offers them.
static EQUIPPED: LazyLock<Option<(Toolbox, Prefix)>> = LazyLock::new(|| {
    let tools = tools::for_judge().ok()?;
    let system = format!("{}\n{}", prompts::JUDGE_LOOKING, prompts::JUDGE_SYSTEM);
    let prefix = Prefix { system, tools: tools.allowed().specs().clone() };
    Some((tools, prefix))
});

pub(super) struct Inquiry<'a> {
    work: &'a GoalAtWork,
    request: Message,
    conversation: Conversation,
    tools: Option<&'static Toolbox>,
    looks_left: usize,
    pub(super) usage: Usage,
}

impl<'a> Inquiry<'a> {
    pub(super) fn new(work: &'a GoalAtWork, endpoint: Arc<Endpoint>, request: String) -> Self {
        // A very small model that is offered tools calls them instead of answering.
        let may_look =
            endpoint.call_support() != CallSupport::LocalAndSmall && !work.context.workspace.is_absent();
        Self::start(work, endpoint, Message::from_runtime(request), may_look)
    }

    fn start(work: &'a GoalAtWork, endpoint: Arc<Endpoint>, request: Message, may_look: bool) -> Self {
        let equipped = EQUIPPED.as_ref().filter(|_| may_look);
        let mut conversation = match equipped {
            Some((_, prefix)) => Conversation::new(endpoint, prefix),
            None => Conversation::new(
                endpoint,
                &Prefix { system: prompts::JUDGE_SYSTEM.to_owned(), ..Prefix::default() },
            ),
        };
        conversation.push(&request);
        Self {
            work,
            request,
            conversation,
            tools: equipped.map(|(tools, _)| tools),
            looks_left: MAX_LOOKS,
            usage: Usage::default(),
        }
    }

    /// Asks until the model stops calling tools, or has been told that it may call no more.
    pub(super) async fn answer(&mut self, call: Call<'_>) -> Result<Reply, ModelError> {
        loop {
            let mut reply = match self.conversation.ask(call).await {
                // A judge's model need not support tools, and what it has read may not fit its window.
                Err(error)
                    if self.tools.is_some()
                        && matches!(
                            error.kind,
                            ModelErrorKind::Rejected | ModelErrorKind::ContextOverflow
                        ) =>
                {
                    let endpoint = self.conversation.endpoint().clone();
                    *self = Self {
                        usage: self.usage,
                        ..Self::start(self.work, endpoint, self.request.clone(), false)
                    };
                    continue;
                }
                reply => reply?,
            };
            self.usage += reply.usage;
            let may_go_on = self.looks_left > 0 && !reply.calls.is_empty() && !reply.cut_off;
            let Some(tools) = self.tools.filter(|_| may_go_on) else { return Ok(reply) };
            self.conversation.make_call_ids_unique(&mut reply);
            reply.calls.iter_mut().for_each(|call| tools.normalise(call));
            let calls = reply.calls.clone();
            self.conversation.push(&Message::Assistant(reply));
            self.look(tools, &calls).await;
        }
    }

    async fn look(&mut self, tools: &Toolbox, calls: &[ToolCall]) {
        let max_output_bytes = MAX_RESULT_BYTES.min(self.conversation.endpoint().max_output_bytes() / 2);
        // What the judge reads must not count as read by the agent.
        let context =
            ToolContext { max_output_bytes, known_files: Arc::default(), ..self.work.context.clone() };
        if self.work.funds.are_used_up_by(self.usage) {
            self.looks_left = 0;
        }
        for (number, call) in (1..).zip(calls) {
            let Outcome { mut result, .. } = match self.looks_left {
                0 => Outcome::not_run(call, &context, "it was not run".to_owned()),
                _ => tools.run(call, &context, None).await,
            };
            self.looks_left = self.looks_left.saturating_sub(1);
            if self.looks_left == 0 && number == calls.len() {
                result.text += "\n[You may call no more tools. Answer with the JSON object.]";
            }
            self.conversation.push(&Message::Tool(result));
        }
    }
}
