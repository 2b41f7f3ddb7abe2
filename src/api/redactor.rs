//! `Redactor`, with which a host masks secrets in its own logs.

use std::path::Path;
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
    /// Masks the text of the file at `path` as the tool `read_file` does. That includes the secrets that an environment
    /// file such as `.env` assigns.
    #[doc(hidden)]
    pub fn redact_file(&self, path: &Path, text: impl Into<String>) -> String {
        let (secrets, text) = (self.0.for_session(), text.into());
        secrets.learn(path, &text);
        secrets.redact(text)
    }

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
