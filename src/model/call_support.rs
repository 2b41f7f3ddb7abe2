//! How much help a model and its server need to make tool calls.

/// What can be expected of a model's tool calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CallSupport {
    /// The server parses calls itself, so a call in a reply's text can only be a quotation or a mistake.
    Reliable,
    /// The server may lack the right parser for its model, and then passes calls on as text.
    Unknown,
    /// The server is a local one, such as llama.cpp or Ollama. It may pass calls on as text, and may let a model write
    /// prose in spite of `tool_choice`, but it can hold a reply to a JSON schema.
    Local,
    /// The server is a local one, and it reports a model that is too small to call tools unaided.
    LocalAndSmall,
}

impl CallSupport {
    pub(crate) fn may_pass_calls_as_text(self) -> bool {
        self != Self::Reliable
    }

    pub(crate) fn enforces_schemas(self) -> bool {
        matches!(self, Self::Local | Self::LocalAndSmall)
    }
}
