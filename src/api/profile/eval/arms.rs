//! Turns an eval's models and its choice of learning into arms.

use std::sync::Arc;

use super::Eval;
use crate::actors::shared::trials::setup::Setup;
use crate::api::session::require_price;
use crate::base::error::{Error, Result};
use crate::config::Settings;
use crate::learning::changes::SHARED_SKILLS;
use crate::learning::trials::eval::ArmLabel;
use crate::learning::trials::{Suite, content_hash};
use crate::transcript::{ModelChoice, Purpose};

/// One model, with or without learning.
pub(super) struct Arm {
    pub(super) label: ArmLabel,
    pub(super) setup: Setup,
    /// A hash of what decides the arm's results. Only a run that was made under the same conditions is used again.
    pub(super) conditions: String,
}

impl Eval {
    pub(super) async fn arms(&self, suite: &Suite) -> Result<Vec<Arm>> {
        let (services, state) = (&self.profile.core.services, &self.profile.state);
        let instructions = state.read_memory(None).await?.instructions.clone().unwrap_or_default();
        let installed = services.folder.home().join(SHARED_SKILLS);
        let mut arms = Vec::new();
        for settings in self.settings_by_model()? {
            let model = services.models.endpoint(&settings, Purpose::Trial, None)?.name().to_owned();
            if arms.iter().any(|arm: &Arm| arm.label.model == model) {
                return Err(Error::Settings(format!(
                    "several of the models lead to `{model}`; take `model` out of `model.extra_body`"
                )));
            }
            self.require_prices(&settings)?;
            for learns in [false, true].into_iter().filter(|learns| self.learning || !learns) {
                let way = if learns { "with learning" } else { "without learning" };
                let name = match (self.learning, self.models.len()) {
                    (false, _) => model.clone(),
                    (true, 0 | 1) => way.to_owned(),
                    (true, _) => format!("{model} {way}"),
                };
                let reviewer = &settings.auxiliary.background_review.name;
                let learning = learns.then_some((suite.extra_turns, suite.review_only_failures, reviewer));
                let conditions =
                    content_hash(&(&model, settings.model.effort, &instructions, &suite.tools, learning));
                let (own, tools) = (Settings::clone(&settings), suite.tools.as_deref());
                let setup = Setup::for_eval(own, instructions.clone(), installed.clone(), tools, learns)?;
                arms.push(Arm { label: ArmLabel { name, model: model.clone(), learns }, setup, conditions });
            }
        }
        Ok(arms)
    }

    fn settings_by_model(&self) -> Result<Vec<Arc<Settings>>> {
        let (settings, usual) = (&self.profile.state.settings, self.profile.model.clone());
        if self.models.is_empty() {
            return Ok(vec![
                usual.map_or_else(|| Ok(settings.clone()), |choice| settings.with_model(&choice))?,
            ]);
        } else if self.profile.core.services.models.is_hosted() {
            return Err(Error::InvalidInput(
                "this runtime uses the host's own model, so no other can be named; run one eval in each runtime"
                    .to_owned(),
            ));
        }
        let usual = usual.unwrap_or_else(ModelChoice::new);
        self.models.iter().map(|name| settings.with_model(&usual.clone().name(name))).collect()
    }

    /// Refuses a limit on cost, unless the price of each model that an arm calls is known.
    fn require_prices(&self, settings: &Settings) -> Result<()> {
        let calls = [
            (true, Purpose::Trial, "model"),
            (self.learning, Purpose::Review, "auxiliary.background_review"),
            (settings.compression.enabled, Purpose::Compression, "auxiliary.compression"),
        ];
        for (_, purpose, section) in calls.into_iter().filter(|(is_called, ..)| *is_called) {
            let endpoint = self.profile.core.services.models.endpoint(settings, purpose, None)?;
            if self.max_cost.is_some() {
                require_price(&endpoint, section)?;
            }
        }
        Ok(())
    }
}
