//! OpenAI's Responses format, used without state: the server stores nothing, and each request holds the whole history.

pub(super) mod request;
pub(super) mod stream;
