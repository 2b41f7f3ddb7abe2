//! OpenAI's Chat Completions format, which most other servers speak too.

pub(crate) mod calls;
pub(crate) mod request;
pub(crate) mod stream;
pub(crate) mod usage;
