//! Tests a running `sedulo serve`, or a cluster, through its HTTP API.

mod client;
mod events;
mod upload;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use reqwest::Method;
use sedulo::{Purpose, SessionId, Usage, Wait};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

pub use client::{Client, is_loopback};
use events::{Follower, Until};

use super::tally::{Ending, Receipt, Recorder, name_of};
use super::target::{Fault, Messages, Meters, Reviews, Target};
use super::workload::{Assignment, Workload};
use crate::common::cpu;
use crate::common::exit::Failure;

/// How many requests are under way at once while the tester reads totals and cleans up.
const REQUESTS_AT_ONCE: usize = 8;
/// An erasure waits a minute for the profile's reviews, and gives up while more are due.
const ERASURE_ATTEMPTS: u32 = 10;
const ERASURE_TIMEOUT: Duration = Duration::from_secs(1800);

pub struct Remote {
    client: Client,
    recorder: Arc<Recorder>,
    profiles: Vec<String>,
    file_lists: Vec<String>,
    /// The workspaces that may be on the server, by profile and name.
    workspaces: Mutex<BTreeSet<(u32, String)>>,
    /// Each profile's workspace, if the sessions only read.
    shared: Vec<tokio::sync::OnceCell<PathBuf>>,
}

impl Remote {
    pub fn new(
        client: Client,
        recorder: Arc<Recorder>,
        profiles: Vec<String>,
        workload: &Workload,
        scratch: &Path,
    ) -> Result<Self, Failure> {
        let shared = profiles.iter().map(|_| Default::default()).collect();
        let file_lists = upload::file_lists(workload, scratch)?;
        Ok(Self { client, recorder, profiles, file_lists, workspaces: Mutex::default(), shared })
    }

    fn path(&self, profile: u32, rest: &str) -> String {
        format!("/v1/profiles/{}{rest}", self.profiles[profile as usize])
    }

    async fn make_workspace(&self, profile: u32, session: u64) -> Result<PathBuf, Fault> {
        #[derive(Deserialize)]
        struct Made {
            path: PathBuf,
        }
        let files = &self.file_lists[(session % self.file_lists.len() as u64) as usize];
        self.workspaces.lock().insert((profile, session.to_string()));
        let body = format!(r#"{{"name":"{session}","files":{files}}}"#);
        Ok(self.client.post::<Made>(&self.path(profile, "/workspaces"), body).await?.path)
    }

    async fn delete_workspace(&self, profile: u32, name: String) -> Result<(), Fault> {
        let request =
            self.client.request(Method::DELETE, &self.path(profile, &format!("/workspaces/{name}")));
        match self.client.send(request).await {
            Err(fault) if fault.kind != "not_found" => return Err(fault),
            _ => self.workspaces.lock().remove(&(profile, name)),
        };
        Ok(())
    }

    /// Reads the same route of each profile.
    async fn of_each_profile<T: serde::de::DeserializeOwned + Send>(
        &self,
        route: &str,
    ) -> Result<Vec<T>, Fault> {
        let mut answers = Vec::new();
        for profile in 0..self.profiles.len() as u32 {
            answers.push(self.client.get(&self.path(profile, route)).await?);
        }
        Ok(answers)
    }

    /// Compares the messages that the server lists with those that its events acknowledged.
    pub async fn verify(&self, receipts: Vec<Receipt>) -> Result<Messages, Fault> {
        let counts = stream::iter(receipts)
            .map(async |receipt| Ok((receipt.messages, self.count_messages(&receipt).await?)));
        let add = async |mut found: Messages, (acknowledged, stored): (u32, u64)| {
            found.add_session(acknowledged, stored);
            Ok(found)
        };
        counts.buffer_unordered(REQUESTS_AT_ONCE).try_fold(Messages::default(), add).await
    }

    /// Messages in the user's role that follow each other count once, since the runtime's notes could hide a loss.
    async fn count_messages(&self, receipt: &Receipt) -> Result<u64, Fault> {
        #[derive(Deserialize)]
        struct Page {
            items: Vec<Message>,
            next: Option<String>,
        }
        #[derive(Deserialize)]
        struct Message {
            role: String,
        }
        let path = self.path(receipt.profile, &format!("/sessions/{}/messages?limit=500", receipt.session));
        let (mut count, mut follows_user, mut after) = (0, false, String::new());
        loop {
            let Page { items, next } = match self.client.get(&format!("{path}{after}")).await {
                Err(fault) if fault.kind == "not_found" => return Ok(0),
                page => page?,
            };
            for is_users in items.iter().map(|message| message.role == "user") {
                count += u64::from(!(is_users && follows_user));
                follows_user = is_users;
            }
            match next.map(|next| format!("&after={next}")) {
                Some(next) if next != after && !items.is_empty() => after = next,
                _ => return Ok(count),
            }
        }
    }

    /// Erases the run's profiles, which stops their sessions, and deletes the workspaces that are left.
    pub async fn erase(&self) -> Result<(), Fault> {
        let profiles = stream::iter(0..self.profiles.len() as u32).map(|profile| self.erase_profile(profile));
        profiles.buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
        let left = self.workspaces.lock().clone();
        let workspaces = stream::iter(left).map(|(profile, name)| self.delete_workspace(profile, name));
        workspaces.buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
    }

    async fn erase_profile(&self, profile: u32) -> Result<(), Fault> {
        let mut attempts = 1..;
        loop {
            let request =
                self.client.request(Method::DELETE, &self.path(profile, "")).timeout(ERASURE_TIMEOUT);
            match self.client.begin(request).await {
                Err(fault)
                    if matches!(fault.kind.as_str(), "busy" | "session_in_use")
                        && attempts.next() < Some(ERASURE_ATTEMPTS) =>
                {
                    tokio::time::sleep(Duration::from_secs(1)).await
                }
                outcome => return outcome.map(drop),
            }
        }
    }
}

impl Target for Remote {
    type Session = Follower;

    const IS_LOCAL: bool = false;

    async fn prepare(&self, workload: &Arc<Workload>, profile: u32, session: u64) -> Result<PathBuf, Fault> {
        match workload.writes() {
            true => self.make_workspace(profile, session).await,
            false => self.shared[profile as usize]
                .get_or_try_init(|| self.make_workspace(profile, session))
                .await
                .cloned(),
        }
    }

    async fn discard(&self, profile: u32, workspace: PathBuf) {
        // A workspace that cannot be deleted now stays in the list, and is tried again after the run.
        let name = workspace.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let _ = self.delete_workspace(profile, name).await;
    }

    async fn open(&self, profile: u32, workspace: &Path) -> Result<(SessionId, Follower), Fault> {
        #[derive(Deserialize)]
        struct Opened {
            id: SessionId,
        }
        let (path, body) =
            (self.path(profile, "/sessions"), json!({"workspace": workspace.to_string_lossy()}));
        let Opened { id } = self.client.post(&path, body.to_string()).await?;
        let path = format!("{path}/{id}");
        Ok((id.clone(), Follower::start(&self.client, id, path).await?))
    }

    async fn run_turn(&self, session: &mut Follower, text: String) -> Result<Ending, Fault> {
        let (path, body) = (format!("{}/messages", session.path), json!({"text": text}).to_string());
        let sending = self.client.post::<IgnoredAny>(&path, body);
        // The events are read meanwhile, since each is timed as it comes.
        Ok(tokio::try_join!(sending, session.follow(&self.client, &self.recorder, Until::TurnEnds))?.1)
    }

    async fn run_goal(&self, session: &mut Follower, goal: Assignment) -> Result<Ending, Fault> {
        let (path, body) = (format!("{}/goal", session.path), json!(goal).to_string());
        let sending = self.client.post::<IgnoredAny>(&path, body);
        Ok(tokio::try_join!(sending, session.follow(&self.client, &self.recorder, Until::GoalEnds))?.1)
    }

    async fn close(&self, session: Follower, has_ended: bool) {
        if !has_ended {
            // If this fails, erasing the profile stops the session.
            let (path, body) = (format!("{}/cancel", session.path), json!({"all": true}).to_string());
            let _ = self.client.post::<IgnoredAny>(&path, body).await;
        }
    }

    fn live_sessions(&self) -> Option<usize> {
        None
    }

    async fn meters(&self) -> Option<Meters> {
        let page =
            String::from_utf8(self.client.send(self.client.request(Method::GET, "/metrics")).await.ok()?)
                .ok()?;
        let value = |name: &str| {
            page.lines().find_map(|line| {
                line.strip_prefix("sedulo_")?.strip_prefix(name)?.strip_prefix(' ')?.parse::<f64>().ok()
            })
        };
        let cpu_of = |whom: &str| value(&format!("cpu_seconds_total{{of=\"{whom}\"}}"));
        let waits = [Wait::Model, Wait::ModelLimit, Wait::Storage, Wait::CheckLimit, Wait::SessionLimit];
        let waited =
            |wait: Wait| Some((wait, value(&format!("wait_seconds_total{{for=\"{}\"}}", name_of(&wait)))?));
        Some(Meters {
            node: value("start_time_milliseconds")? as u64,
            cores: value("cores")?,
            threads: value("threads")?,
            waits: waits.into_iter().filter_map(waited).collect(),
            own_cpu: cpu_of("sedulo")?,
            machine: cpu_of("machine_busy").zip(cpu_of("machine_idle")),
            tester_cpu: cpu::own().as_secs_f64(),
            ..Meters::default()
        })
    }

    async fn usage(&self) -> BTreeMap<Purpose, Usage> {
        #[derive(Deserialize)]
        struct Days {
            days: Vec<Day>,
        }
        #[derive(Deserialize)]
        struct Day {
            purpose: Purpose,
            usage: Usage,
        }
        let mut total = BTreeMap::<Purpose, Usage>::new();
        let profiles: Vec<Days> = self.of_each_profile("/usage").await.unwrap_or_default();
        for Day { purpose, usage } in profiles.into_iter().flat_map(|profile| profile.days) {
            *total.entry(purpose).or_default() += usage;
        }
        total
    }

    async fn reviews(&self) -> Reviews {
        #[derive(Deserialize)]
        struct Status {
            reviews_due: u64,
        }
        let statuses = self.of_each_profile::<Status>("/curator").await.ok();
        Reviews {
            due: statuses.map(|all| all.iter().map(|status| status.reviews_due).sum()),
            ..Reviews::default()
        }
    }

    /// A review that has failed stays due, and looks from outside like one that waits. So this gives up once the number
    /// has stopped falling.
    async fn finish_reviews(&self, patience: Duration) {
        const USUAL_WAIT: Duration = Duration::from_secs(30);
        let (began, mut fewest) = (tokio::time::Instant::now(), u64::MAX);
        let mut fell_at = began;
        while let Some(due @ 1..) = self.reviews().await.due {
            if due < fewest {
                (fewest, fell_at) = (due, tokio::time::Instant::now());
            }
            if fell_at.elapsed() > USUAL_WAIT || began.elapsed() > patience.max(USUAL_WAIT) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}
