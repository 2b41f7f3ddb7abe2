//! The runtime's periodic tasks. It stores its token counts, sweeps old checkpoints, answers the requests that other
//! nodes have forwarded, and, if it is serving, adopts the work that other runtimes have left.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::core::{Core, store_usage};
use super::profile::Profile;
use crate::actors::shared::forwarding;
use crate::actors::shared::services::Services;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::storage::cluster::{Hint, InboxRow, Topic};
use crate::workspace::checkpoint::Checkpoints;

const USAGE_INTERVAL: Duration = Duration::from_secs(10);
const CHECKPOINT_SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
const INBOX_INTERVAL: Duration = Duration::from_millis(500);
const ADOPTION_INTERVAL: Duration = Duration::from_secs(2);
/// How long to wait before trying again to adopt a session that could not be loaded, for example because its model is
/// not set.
const ADOPTION_RETRY_DELAY: Duration = Duration::from_secs(60);
const LOADED_AT_ONCE: usize = 32;

/// Starts the tasks that this runtime needs. None of them keeps the runtime alive.
pub(crate) fn start(core: &Arc<Core>) {
    let services = core.services.clone();
    let worker = core.threads.next_worker();
    if services.serving {
        let core = Arc::downgrade(core);
        worker.spawn(|| keep_adopting(core));
    }
    if services.storage.cluster().is_some() {
        let core = Arc::downgrade(core);
        worker.spawn(|| keep_answering(core));
    }
    let (weak, closing) = (Arc::downgrade(core), services.closing.clone());
    worker.spawn(async move || {
        closing.run_until_cancelled(keep_sweeping(weak)).await;
    });
    let (approvals, closing) = (services.runtime_approvals.clone(), services.closing.clone());
    worker.spawn(async move || {
        closing.run_until_cancelled(approvals.waiting.keep_polling()).await;
    });
    worker.spawn(move || keep_storing_usage(services));
}

/// Stores the usage that is committed with no journal's records. That of background work is stored at once.
async fn keep_storing_usage(services: Arc<Services>) {
    let mut interval = tokio::time::interval_at(tokio::time::Instant::now() + USAGE_INTERVAL, USAGE_INTERVAL);
    interval.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let takes_all = tokio::select! {
            () = services.closing.cancelled() => return,
            _ = interval.tick() => true,
            () = services.meter.background_call.notified() => false,
        };
        if let Err(error) = store_usage(&services, |call| takes_all || call.purpose.is_background()).await {
            tracing::warn!(%error, "token counts are lost");
        }
    }
}

/// Removes the expired checkpoints of profiles that take no new ones. Taking one sweeps its own profile.
async fn keep_sweeping(core: Weak<Core>) -> Option<()> {
    loop {
        tokio::time::sleep(CHECKPOINT_SWEEP_INTERVAL).await;
        let services = core.upgrade()?.services.clone();
        for profile in services.storage.profiles().await.unwrap_or_default() {
            let settings = core
                .upgrade()
                .map(|core| core.settings.profiles.get(&profile).unwrap_or(&core.settings.base).clone())?;
            Checkpoints::sweep_profile(&profile, settings, &services.clock).await;
        }
    }
}

/// Subscribes to the cluster's hints on a topic. Outside a cluster no hint ever comes.
fn hint(core: &Weak<Core>, topic: Topic<'_>) -> Hint {
    core.upgrade().and_then(|core| Some(core.services.storage.cluster()?.hint(topic))).unwrap_or_default()
}

/// Answers the inbox until the runtime is dropped. The requests for one session are answered in order.
async fn keep_answering(core: Weak<Core>) {
    let mut hint = hint(&core, Topic::Inbox);
    while let Some(core) = core.upgrade() {
        let Some(cluster) = core.services.storage.cluster() else { return };
        let mut by_session = HashMap::<_, Vec<_>>::new();
        for request in cluster.inbox().await.unwrap_or_default() {
            by_session.entry(request.session.clone()).or_default().push(request);
        }
        let answer_in_order = async |requests: Vec<InboxRow>| {
            for request in requests {
                let entry = Profile::new(core.clone(), &request.profile).ok()?.entry(request.session.clone());
                forwarding::answer(&core.services, &entry, cluster, request).await.then_some(())?;
            }
            Some(())
        };
        let has_answered =
            join_all(by_session.into_values().map(answer_in_order)).await.iter().any(Option::is_some);
        drop(core);
        if !has_answered {
            hint.or_after(INBOX_INTERVAL).await;
        }
    }
}

/// Adopts the sessions that other runtimes have left, until shutdown begins.
async fn keep_adopting(core: Weak<Core>) {
    let mut failed_at = HashMap::new();
    let mut hint = hint(&core, Topic::Orphans);
    while let Some(core) = core.upgrade().filter(|core| !core.services.closing.is_cancelled()) {
        let interval = core
            .services
            .storage
            .cluster()
            .map_or(ADOPTION_INTERVAL, |cluster| ADOPTION_INTERVAL.min(cluster.lease_time() / 4));
        let adopted = adopt(&core, &mut failed_at)
            .await
            .inspect_err(|error| tracing::debug!(%error, "cannot look for work that was left"));
        drop(core);
        if !matches!(adopted, Ok(true)) {
            hint.or_after(interval).await;
        }
    }
}

/// Loads some sessions that have work and no runtime, and starts the reviews that are due. Returns whether it loaded
/// any, since there may then be more.
///
/// `failed_at` says when each session last failed to load.
async fn adopt(core: &Arc<Core>, failed_at: &mut HashMap<SessionId, Instant>) -> Result<bool> {
    let services = &core.services;
    let max_sessions = services.limiter.adoption_capacity().min(LOADED_AT_ONCE);
    let mut took_any = false;
    failed_at.retain(|_, since| since.elapsed() < ADOPTION_RETRY_DELAY);
    let mut orphans = services.storage.orphans(max_sessions + failed_at.len(), services.clock.now()).await?;
    orphans.retain(|(_, id)| !failed_at.contains_key(id));
    let load = async |(profile, id): (String, SessionId)| {
        let loading = async {
            let entry = Profile::new(core.clone(), &profile)?.entry(id.clone());
            forwarding::load(services, &entry).await
        };
        (loading.await, id)
    };
    let mut loaded = stream::iter(orphans).take(max_sessions).map(load).buffer_unordered(LOADED_AT_ONCE);
    while let Some((outcome, session)) = loaded.next().await {
        match outcome {
            Ok(()) => {
                tracing::info!(%session, "this runtime has adopted the session");
                took_any = true;
            }
            Err(Error::SessionInUse(_) | Error::ShutDown | Error::Busy(_) | Error::Storage(_)) => {}
            Err(error) => {
                tracing::warn!(%session, %error, "this runtime cannot adopt the session");
                failed_at.insert(session, Instant::now());
            }
        }
    }
    for name in services.storage.profiles_with_due_reviews(services.clock.now()).await? {
        Profile::new(core.clone(), &name)?.start_due_reviews();
    }
    Ok(took_any)
}
