//! `Redactor`, with which a host masks secrets in its own logs.

use std::sync::Arc;

use super::runtime::Runtime;
use crate::base::secrets::Secrets;

/// Masks secrets in a text, as sedulo does before it stores or sends one.
///
/// The default knows only the well-known formats of tokens. The one from [`Runtime::redactor`] also knows that
/// runtime's keys and secret variables.
///
/// ```
/// let line = sedulo::Redactor::default().redact("cloning https://ann:h8Kq2mZp@example.com/app.git");
/// assert!(line.starts_with("cloning https://ann:[redacted secret "));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Redactor(Arc<Secrets>);

impl Redactor {
    /// Returns the text with a marker in place of each secret.
    pub fn redact(&self, text: impl Into<String>) -> String {
        self.0.redact(text.into())
    }
}

impl Runtime {
    /// Returns a redactor that knows this runtime's secrets. It does not keep the runtime alive.
    pub fn redactor(&self) -> Redactor {
        Redactor(self.0.services.secrets.clone())
    }
}
