//! What a scratch home starts with: its settings, its tools and its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::site::TrialSite;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::config::Settings;
use crate::learning::changes::Files;
use crate::library::trials::Side;
use crate::tools::{self, ErasedTool, Toolbox};

#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) settings: Settings,
    pub(super) tools: Toolbox,
    /// The profile's `AGENT.md`.
    pub(super) instructions: String,
    /// The skills that are on trial.
    pub(super) side: Side,
    /// The real home's folder of installed skills, if they are offered. Only a person may write there.
    pub(super) installed: Option<PathBuf>,
    /// The profile's memory and learned skills, by their paths in its folder.
    pub(crate) learned: Files,
}

impl Setup {
    /// One side of a trial has no skill but its own, and no memory.
    pub(super) fn for_trial(settings: &Settings, instructions: String, side: Side) -> Result<Self> {
        let mut settings = without_learning(settings.clone());
        settings.sandbox.network = Some(false);
        settings.sandbox.hidden.append(&mut settings.skills.external_dirs);
        let tools = Toolbox::new(tools::for_trials())?;
        Ok(Self { settings, tools, instructions, side, installed: None, learned: Files::new() })
    }

    /// An arm of an eval has the installed skills, and starts with nothing learned. `chosen` names its tools or
    /// toolsets, if it is not to have all.
    pub(crate) fn for_eval(
        mut settings: Settings,
        instructions: String,
        installed: PathBuf,
        chosen: Option<&[String]>,
        learns: bool,
    ) -> Result<Self> {
        let mut tools = chosen_tools(chosen)?;
        let has = |name: &str| tools.iter().any(|tool| name_of(tool) == name);
        if learns {
            let Settings { learning, memory, review, .. } = &mut settings;
            (learning.enabled, learning.approval) = (true, false);
            // The eval asks for each review itself, so that it can wait for it.
            (learning.review, learning.sweep) = (false, false);
            learning.skills &= has("skill_manage");
            memory.memory_enabled &= has("memory");
            memory.user_profile_enabled &= has("memory");
            review.allowed_toolsets.retain(|name| matches!(name.as_str(), "memory" | "skills"));
            review.extra_roots.clear();
            // A review is told what the work changed.
            settings.checkpoints.enabled = true;
            if settings.review_focus().is_none() {
                return Err(Error::InvalidInput(
                    "nothing could be learned; keep memory or `learning.skills` on, and have `memory` or `skills` \
                     among the cases' `tools`"
                        .to_owned(),
                ));
            }
        } else {
            settings = without_learning(settings);
            tools.retain(|tool| name_of(tool) != "skill_manage");
        }
        // A goal that runs again must not deploy or publish again, so the network needs the user's word.
        settings.sandbox.network.get_or_insert(false);
        let (tools, installed) = (Toolbox::new(tools)?, Some(installed));
        Ok(Self { settings, tools, instructions, side: Side::default(), installed, learned: Files::new() })
    }
}

fn chosen_tools(chosen: Option<&[String]>) -> Result<Vec<Arc<dyn ErasedTool>>> {
    let mut tools = tools::for_evals();
    let Some(chosen) = chosen else { return Ok(tools) };
    let is_called = |tool: &Arc<dyn ErasedTool>, name: &str| name_of(tool) == name || tool.toolset() == name;
    if let Some(unknown) = chosen.iter().find(|name| !tools.iter().any(|tool| is_called(tool, name))) {
        return Err(Error::InvalidInput(format!(
            "the cases' `tools` name `{}`; choose among {}",
            one_line(unknown, 80),
            Vec::from_iter(tools.iter().map(name_of)).join(", ")
        )));
    }
    tools.retain(|tool| chosen.iter().any(|name| is_called(tool, name)));
    Ok(tools)
}

fn name_of(tool: &Arc<dyn ErasedTool>) -> String {
    tool.spec().map(|spec| spec.name).unwrap_or_default()
}

fn without_learning(mut settings: Settings) -> Settings {
    settings.learning.enabled = false;
    settings.memory.memory_enabled = false;
    settings.memory.user_profile_enabled = false;
    // The audit takes the checkpoints that it needs all the same.
    settings.checkpoints.enabled = false;
    settings
}

/// Takes from the settings whatever would reach beyond the scratch folders. `home` is the scratch home.
pub(super) fn confine(settings: &mut Settings, home: &Path, real_home: &Path, site: &TrialSite) {
    settings.storage.fsync = false;
    // Nobody can see a scratch home, so nobody could answer a call that waits there.
    settings.approvals.wait = Some(false);
    settings.trials.record = false;
    settings.checkpoints.dir = home.join("checkpoints");
    settings.mcp_servers.clear();
    settings.project_variables = None;
    let sandbox = &mut settings.sandbox;
    sandbox.hidden.extend(site.hidden.iter().cloned().chain([real_home.to_owned()]));
    // A shared cache would let one side's work reach the other side.
    sandbox.caches.clear();
    sandbox.writable.clear();
}
