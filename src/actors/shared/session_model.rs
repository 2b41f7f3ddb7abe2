//! The model that has been chosen for a session. Its sub-agents, its judge, its summaries and its reviews follow it.

use std::sync::Arc;

use super::services::Services;
use super::session_entry::SessionEntry;
use crate::base::error::Result;
use crate::config::Settings;
use crate::journal::Record;
use crate::model::Endpoint;
use crate::transcript::ModelChoice;

/// A session's choice of model. A session that uses its profile's model has none of this.
#[derive(Debug, Default)]
pub(crate) struct SessionModel {
    /// The latest choice in the journal, with the whole address if this runtime was given it.
    choice: ModelChoice,
    /// A choice that is on its way to the session. Loading applies it, since the stored model may no longer be usable.
    requested: Option<ModelChoice>,
    /// The profile's settings with the choice applied, and the name of the model that they lead to.
    applied: Option<(Arc<Settings>, String)>,
}

impl SessionEntry {
    /// Returns the profile's settings, with this session's model in them.
    pub(crate) fn settings(&self) -> Arc<Settings> {
        let model = self.tree.model.lock();
        let applied = model.as_ref().and_then(|model| model.applied.as_ref());
        applied.map_or(&self.profile.settings, |(settings, _)| settings).clone()
    }

    /// Returns the name of the session's model. It is empty until the session has been loaded once.
    pub(crate) fn model_name(&self) -> String {
        let model = self.tree.model.lock();
        let chosen = model.as_ref().and_then(|model| model.applied.as_ref()).map(|(_, name)| name);
        chosen.or(self.workspace_and_model.get().map(|(_, name)| name)).cloned().unwrap_or_default()
    }

    /// Says which choice is on its way to the session, or that none is any longer.
    pub(crate) fn expect_model(&self, choice: Option<ModelChoice>) {
        self.tree.model.lock().get_or_insert_default().requested = choice;
    }

    /// Returns the model with which the session loads. A sub-agent takes its parent's.
    pub(crate) fn load_model(&self, services: &Services, records: &[Record]) -> Result<Arc<Endpoint>> {
        let stored = records.iter().rev().find_map(|record| match record {
            Record::ModelChosen(choice) => Some(&**choice),
            _ => None,
        });
        let mut model = self.tree.model.lock();
        if self.tree.depth > 0 || (stored.is_none() && model.is_none()) {
            drop(model);
            return services.models.endpoint(&self.settings(), services.purpose, None);
        }
        let model = model.get_or_insert_default();
        if let Some(stored) = stored.filter(|stored| **stored != storable(services, &model.choice)) {
            model.choice = stored.clone();
        }
        let choice = model.requested.clone().unwrap_or_default().over(&model.choice);
        let (settings, endpoint) = self.resolve_model(services, &choice)?;
        model.applied = Some((settings, endpoint.name().to_owned()));
        Ok(endpoint)
    }

    /// Changes the model, unless the new one cannot be used. Returns it, and the record to store if the choice is new.
    pub(crate) fn choose_model(
        &self,
        services: &Services,
        choice: ModelChoice,
    ) -> Result<(Arc<Endpoint>, Option<Record>)> {
        let mut model = self.tree.model.lock();
        let model = model.get_or_insert_default();
        let mut choice = choice.over(&model.choice);
        let (settings, endpoint) = self.resolve_model(services, &choice)?;
        if choice.names_a_server() {
            choice.key_route.get_or_insert_with(|| settings.model.key_route());
        }
        let record =
            Some(storable(services, &choice)).filter(|new| *new != storable(services, &model.choice));
        (model.choice, model.applied) = (choice, Some((settings, endpoint.name().to_owned())));
        Ok((endpoint, record.map(|choice| Record::ModelChosen(Box::new(choice)))))
    }

    /// Returns the settings and the model that a choice leads to.
    pub(crate) fn resolve_model(
        &self,
        services: &Services,
        choice: &ModelChoice,
    ) -> Result<(Arc<Settings>, Arc<Endpoint>)> {
        let settings = self.profile.settings.with_model(choice)?;
        let endpoint = services.models.endpoint(&settings, services.purpose, None)?;
        Ok((settings, endpoint))
    }
}

/// Returns the choice without anything that may be a key.
fn storable(services: &Services, choice: &ModelChoice) -> ModelChoice {
    let choice = choice.without_query();
    let redact = |text: Option<String>| text.map(|text| services.secrets.redact(text));
    ModelChoice { name: redact(choice.name), base_url: redact(choice.base_url), ..choice }
}
