//! What a runtime does by the clock: it stores its token counts, reads its inbox, and if it is serving takes up what others left.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::core::{Core, store_usage};
use super::profile::Profile;
use crate::actors::shared::forwarding;
use crate::base::error::{Error, Result};
use crate::base::id::SessionId;
use crate::storage::cluster::{Hint, InboxRow, Topic};

const USAGE_INTERVAL: Duration = Duration::from_secs(10);
const INBOX_INTERVAL: Duration = Duration::from_millis(500);
const ADOPTION_INTERVAL: Duration = Duration::from_secs(2);
/// A session that cannot be loaded, as for want of a model, is left alone for this long.
const REST: Duration = Duration::from_secs(60);
const LOADED_AT_ONCE: usize = 32;

pub(crate) fn start(core: &Arc<Core>) {
    let (services, worker) = (core.services.clone(), core.threads.next_worker());
    if services.serving {
        let core = Arc::downgrade(core);
        worker.spawn(|| keep_adopting(core));
    }
    if services.storage.cluster().is_some() {
        let core = Arc::downgrade(core);
        worker.spawn(|| keep_answering(core));
    }
    worker.spawn(async move || {
        while services.closing.run_until_cancelled(tokio::time::sleep(USAGE_INTERVAL)).await.is_some() {
            let _ = store_usage(&services)
                .await
                .inspect_err(|error| tracing::warn!(%error, "token counts are lost"));
        }
    });
}

fn hint(core: &Weak<Core>, topic: Topic<'_>) -> Hint {
    core.upgrade().and_then(|core| Some(core.services.storage.cluster()?.hint(topic))).unwrap_or_default()
}

async fn keep_answering(core: Weak<Core>) {
    let mut hint = hint(&core, Topic::Letters);
    while let Some(core) = core.upgrade() {
        let Some(cluster) = core.services.storage.cluster() else { return };
        let mut by_session = HashMap::<_, Vec<_>>::new();
        for row in cluster.inbox().await.unwrap_or_default() {
            by_session.entry(row.session.clone()).or_default().push(row);
        }
        let in_order = async |rows: Vec<InboxRow>| {
            for row in rows {
                let entry = Profile::new(core.clone(), &row.profile).ok()?.entry(row.session.clone());
                forwarding::answer(&core.services, &entry, cluster, row).await.then_some(())?;
            }
            Some(())
        };
        let has_answered = join_all(by_session.into_values().map(in_order)).await.iter().any(Option::is_some);
        drop(core);
        if !has_answered {
            hint.or_after(INBOX_INTERVAL).await;
        }
    }
}

async fn keep_adopting(core: Weak<Core>) {
    let (mut resting, mut hint) = (HashMap::new(), hint(&core, Topic::Orphans));
    while let Some(core) = core.upgrade().filter(|core| !core.services.closing.is_cancelled()) {
        let interval = core
            .services
            .storage
            .cluster()
            .map_or(ADOPTION_INTERVAL, |cluster| ADOPTION_INTERVAL.min(cluster.lease_time() / 4));
        let adopted = adopt(&core, &mut resting)
            .await
            .inspect_err(|error| tracing::debug!(%error, "cannot look for work that was left"));
        drop(core);
        if !matches!(adopted, Ok(true)) {
            hint.or_after(interval).await;
        }
    }
}

/// Returns whether it took any up, and so there may be more.
async fn adopt(core: &Arc<Core>, resting: &mut HashMap<SessionId, Instant>) -> Result<bool> {
    let (services, room, mut took_any) =
        (&core.services, core.services.limiter.room().min(LOADED_AT_ONCE), false);
    resting.retain(|_, since| since.elapsed() < REST);
    let mut orphans = services.storage.orphans(room + resting.len()).await?;
    orphans.retain(|(_, id)| !resting.contains_key(id));
    let load = async |(profile, id): (String, SessionId)| {
        (
            async {
                forwarding::load(services, &Profile::new(core.clone(), &profile)?.entry(id.clone())).await
            }
            .await,
            id,
        )
    };
    let mut loaded = stream::iter(orphans).take(room).map(load).buffer_unordered(LOADED_AT_ONCE);
    while let Some((outcome, session)) = loaded.next().await {
        match outcome {
            Ok(()) => {
                tracing::info!(%session, "its work goes on here");
                took_any = true;
            }
            Err(Error::SessionInUse(_) | Error::ShutDown | Error::Busy(_) | Error::Storage(_)) => {}
            Err(error) => {
                tracing::warn!(%session, %error, "its work cannot go on here");
                resting.insert(session, Instant::now());
            }
        }
    }
    for name in services.storage.profiles_with_due_reviews(services.clock.now()).await? {
        Profile::new(core.clone(), &name)?.start_due_reviews();
    }
    Ok(took_any)
}
