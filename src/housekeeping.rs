//! What a runtime does by the clock: it stores its token counts, and if it is serving takes up what others left.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use crate::actors::Services;
use crate::error::{Error, Result};
use crate::id::SessionId;
use crate::profile::Profile;
use crate::runtime::Core;

const USAGE_INTERVAL: Duration = Duration::from_secs(10);
const ADOPTION_INTERVAL: Duration = Duration::from_secs(2);
/// A session that cannot be loaded, as for want of a model, is left alone for this long.
const REST: Duration = Duration::from_secs(60);
const LOADED_AT_ONCE: usize = 32;

pub(crate) fn start(core: &Arc<Core>) {
    let (services, lane) = (core.services.clone(), core.threads.next_lane());
    if services.serving {
        let core = Arc::downgrade(core);
        lane.spawn(|| keep_adopting(core));
    }
    lane.spawn(async move || {
        while services.closing.run_until_cancelled(tokio::time::sleep(USAGE_INTERVAL)).await.is_some() {
            let _ = store_usage(&services)
                .await
                .inspect_err(|error| tracing::warn!(%error, "token counts are lost"));
        }
    });
}

pub(crate) async fn store_usage(services: &Services) -> Result<()> {
    let usage = services.meter.take_unstored();
    if usage.is_empty() { Ok(()) } else { services.storage.add_usage(usage, services.clock.now()).await }
}

async fn keep_adopting(core: Weak<Core>) {
    let mut resting = HashMap::new();
    while let Some(core) = core.upgrade().filter(|core| !core.services.closing.is_cancelled()) {
        if let Err(error) = adopt(&core, &mut resting).await {
            tracing::warn!(%error, "cannot look for work that was left");
        }
        drop(core);
        tokio::time::sleep(ADOPTION_INTERVAL).await;
    }
}

async fn adopt(core: &Arc<Core>, resting: &mut HashMap<SessionId, Instant>) -> Result<()> {
    let (services, room) = (&core.services, core.services.seats.room());
    resting.retain(|_, since| since.elapsed() < REST);
    let mut orphans = services.storage.orphans(room + resting.len()).await?;
    orphans.retain(|(_, id)| !resting.contains_key(id));
    let load = async |(profile, id): (String, SessionId)| {
        (async { Profile::new(core.clone(), &profile)?.resume_session(&id).await }.await, id)
    };
    let mut loaded = stream::iter(orphans).take(room).map(load).buffer_unordered(LOADED_AT_ONCE);
    while let Some((outcome, session)) = loaded.next().await {
        match outcome {
            Ok(_) => tracing::info!(%session, "its work goes on here"),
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
    Ok(())
}
