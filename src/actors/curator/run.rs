//! One run of the Curator. It runs the passes that need a model, applies all steps as one change, and then runs any
//! trials.

use std::sync::Arc;

use super::passes::{self, Pass};
use super::{consolidation, trial_pass};
use crate::actors::shared::background;
use crate::actors::shared::messages::{ApplyCuration, CurationOptions, ReadMergeConflicts};
use crate::actors::shared::profile_state::ProfileState;
use crate::actors::shared::services::Services;
use crate::base::error::Result;
use crate::base::id::random_name;
use crate::learning::changes::{ChangeActor, Source};
use crate::learning::skills::UseHistory;
use crate::learning::{CuratorActionKind, CuratorRun, Work};
use crate::library::Writer;
use crate::library::curator::{CurationStep, TidyScope};
use crate::storage::Mark;

pub(crate) async fn run(
    services: &Arc<Services>,
    profile: &Arc<ProfileState>,
    options: CurationOptions,
) -> Result<CuratorRun> {
    let (storage, settings) = (&services.storage, &profile.settings);
    let (learning, dry_run) = (&settings.learning, options.dry_run);
    let real_now = services.clock.now();
    let now = options.now.unwrap_or(real_now);
    let allowance = background::allowance(services, profile).await?;
    let pass =
        Pass { services: services.clone(), profile: profile.clone(), now, report: Arc::default(), allowance };
    let (mut steps, mut actions) = (Vec::new(), Vec::new());
    let mut handled_overlaps = Vec::new();
    let mut gather = |name: &str, outcome: Result<Option<CurationStep>, String>| match outcome {
        Ok(step) => steps.extend(step),
        Err(cause) => actions.push(CuratorActionKind::Failed.on(name, cause)),
    };

    if options.consolidate || (learning.enabled && settings.curator.consolidate) {
        let overlaps = storage.overlaps(&profile.name).await?;
        let for_model = overlaps.clone();
        let outcome = pass.watched(|pass, limits| consolidation::run(pass, limits, for_model)).await?;
        if outcome.is_ok() {
            handled_overlaps = overlaps;
        }
        gather(CurationStep::CONSOLIDATION, outcome);
    }
    let scope = [
        (learning.workspace_tidy, TidyScope::Everything),
        (learning.memory_consolidation, TidyScope::Memory),
    ];
    if let Some((_, scope)) = scope.into_iter().find(|(on, _)| *on && learning.enabled) {
        gather(
            CurationStep::TIDYING,
            pass.watched(move |pass, limits| passes::tidy(pass, limits, scope)).await?,
        );
    }
    if learning.enabled && learning.instruction_proposals {
        gather(CurationStep::INSTRUCTIONS, pass.watched(passes::instructions).await?);
    }
    let mut conflicts = profile.ask(ReadMergeConflicts).await?;
    for (conflict, merged) in &mut conflicts {
        let conflict = conflict.clone();
        *merged = Some(pass.watched(|pass, limits| passes::merge_with_model(pass, limits, conflict)).await?);
    }
    let helpful = trial_pass::helpful_skills(services, profile).await?;
    let history = UseHistory { uses: storage.days_of_use(&profile.name).await?, until: real_now };
    steps.extend([CurationStep::Upstream(conflicts), CurationStep::Ageing { helpful, history }]);

    let usage = pass.report.lock().usage;
    if !dry_run || usage.total() > 0 {
        storage.spend(&profile.name, Work::Curator, usage.total(), real_now).await?;
    }
    let source =
        Source { batch: Some(format!("curator {}", random_name())), ..Source::of(ChangeActor::Curator) };
    let writer = Writer { cancel: services.closing.clone(), ..Writer::new(source, None) };
    let run = CuratorRun {
        id: None,
        at: now,
        dry_run,
        rolled_back: false,
        actions,
        proposals: Vec::new(),
        snapshot: None,
        usage,
    };
    let run = profile.ask(ApplyCuration { writer: writer.clone(), steps, run }).await;
    // Even a run that failed is marked as done, or it would pay for its model calls again and again.
    if !dry_run && (run.is_ok() || usage.total() > 0) {
        storage.mark(&profile.name, Mark::Curated(now.min(real_now))).await?;
        storage
            .clear_overlaps(&profile.name, if run.is_ok() { handled_overlaps } else { Vec::new() })
            .await?;
    }
    if settings.trials.auto && learning.enabled {
        trial_pass::run(services, profile, writer, run?).await
    } else {
        run
    }
}
