//! Anthropic's Messages format.

pub(crate) mod request;
pub(crate) mod stream;
