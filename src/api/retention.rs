//! Removes what is no longer to be kept: the sessions past `sessions.keep_days`, and the scratch folders of processes
//! that died.

use std::sync::Arc;
use std::time::Duration;

use super::core::Core;
use super::runtime::Runtime;
use crate::actors::shared::services::Services;
use crate::base::error::Result;
use crate::workspace::{blocking, sweep_scratch_folders};

const INTERVAL: Duration = Duration::from_secs(3600);

impl Runtime {
    /// Deletes, in every profile, the sessions that are older than its `sessions.keep_days`.
    ///
    /// A runtime does this by itself every hour, and a serving one also when it starts. A program that ends sooner
    /// calls this.
    pub async fn apply_retention(&self) -> Result<()> {
        let mut outcome = Ok(());
        if has_retention(&self.0) {
            for name in self.0.services.storage.profiles().await? {
                outcome = outcome.and(self.profile(&name)?.apply_retention().await);
            }
        }
        outcome
    }
}

/// Sweeps the scratch folders now, and starts the hourly deletion of old sessions if any profile asks for it.
pub(super) fn start(core: &Arc<Core>) {
    let worker = core.threads.next_worker();
    worker.spawn(|| blocking(sweep_scratch_folders));
    if has_retention(core) {
        let (services, weak) = (core.services.clone(), Arc::downgrade(core));
        let mut due = services.clock.elapsed().plus(if services.serving { Duration::ZERO } else { INTERVAL });
        worker.spawn(async move || {
            let Services { closing, clock, .. } = &*services;
            while closing.run_until_cancelled(clock.sleep_until_elapsed(due)).await.is_some() {
                due = clock.elapsed().plus(INTERVAL);
                let Some(runtime) = weak.upgrade().map(Runtime) else { return };
                if let Some(Err(error)) = closing.run_until_cancelled(runtime.apply_retention()).await {
                    tracing::warn!(%error, "cannot delete old sessions");
                }
            }
        });
    }
}

fn has_retention(Core { settings, .. }: &Core) -> bool {
    settings.profiles.values().chain([&settings.base]).any(|settings| settings.sessions.keep_days.is_some())
}
