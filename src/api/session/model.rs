//! Reads and changes the model of a `Session`.

use super::Session;
use crate::actors::shared::messages::Request;
use crate::base::error::{Error, Result};
use crate::transcript::ModelChoice;

impl Session {
    /// Returns the name of the session's model.
    pub fn model(&self) -> String {
        self.entry.model_name()
    }

    /// Moves the session to another model, from its next turn on. The choice is stored with the session, so it holds
    /// when the session is resumed. The judge and sub-agents follow it, unless the settings give them a model.
    ///
    /// A key goes only to the server that the settings give it for. This fails with [`Error::Busy`] during a turn, and
    /// changes nothing if the model's settings are incomplete. It does not contact the server.
    pub async fn set_model(&self, choice: ModelChoice) -> Result<()> {
        if self.core.services.models.is_hosted() {
            return Err(Error::InvalidInput(
                "this runtime uses the host's own model, so a session cannot choose another".to_owned(),
            ));
        }
        self.entry.expect_model(Some(choice.clone()));
        let chosen = self.submit(Request::ChooseModel(Box::new(choice))).await;
        self.entry.expect_model(None);
        chosen.map(drop)
    }
}
