//! Typed settings, read with `config` from a file, the environment and the host's overrides.

/// Declares a section of the settings, with each key's default beside it. The manual's tables are made from this.
macro_rules! section {
    ($name:ident { $($(#[$meta:meta])* $key:ident: $kind:ty = $default:expr),* $(,)? }) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(default, expecting = "a section of keys")]
        pub(crate) struct $name {
            $($(#[$meta])* pub(crate) $key: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}

/// A default that must not be zero; a zero fails the build.
macro_rules! positive {
    ($value:expr) => {
        const { std::num::NonZero::new($value).unwrap() }
    };
}

mod amend;
mod file;
mod layers;
mod learning;
mod lists;
mod mcp;
mod model;
#[cfg(test)]
mod reference;
mod request_tables;
mod seconds;
mod variables;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use learning::{
    CuratorSettings, LearningSettings, MemorySettings, ReviewSettings, SkillSettings, TrialSettings,
};

pub(crate) use amend::{Amendment, file_name, is_key};
pub(crate) use layers::{Environment, Loaded, load};
pub(crate) use mcp::{McpServers, McpSettings};
pub(crate) use model::{Format, MaxTokensField, ModelSettings, PriceSettings, Provider, ReasoningReplay};
pub(crate) use seconds::Seconds;
pub use seconds::parse_duration;
pub(crate) use variables::{expand, variables_in};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Settings {
    pub(crate) model: ModelSettings,
    pub(crate) auxiliary: AuxiliarySettings,
    pub(crate) agent: AgentSettings,
    pub(crate) goals: GoalSettings,
    pub(crate) memory: MemorySettings,
    pub(crate) skills: SkillSettings,
    pub(crate) review: ReviewSettings,
    pub(crate) curator: CuratorSettings,
    pub(crate) trials: TrialSettings,
    pub(crate) learning: LearningSettings,
    pub(crate) terminal: TerminalSettings,
    pub(crate) compression: CompressionSettings,
    pub(crate) sandbox: SandboxSettings,
    pub(crate) approvals: ApprovalSettings,
    pub(crate) delegation: DelegationSettings,
    #[serde(skip)]
    pub(crate) mcp_servers: McpServers,
    pub(crate) runtime: RuntimeSettings,
    pub(crate) storage: StorageSettings,
    pub(crate) server: ServerSettings,
}

impl Settings {
    /// The sections that hold for a whole runtime, which a profile cannot override.
    const RUNTIME_WIDE: [&str; 3] = ["runtime", "storage", "server"];

    pub(crate) fn models(&self) -> impl Iterator<Item = &ModelSettings> {
        [
            &self.model,
            &self.auxiliary.goal_judge,
            &self.auxiliary.background_review,
            &self.auxiliary.curator,
            &self.auxiliary.compression,
        ]
        .into_iter()
    }
}

section!(AuxiliarySettings {
    /// The judge's model.
    goal_judge: ModelSettings = ModelSettings::default(),
    /// The model of reviews.
    background_review: ModelSettings = ModelSettings::default(),
    /// The curator's model.
    curator: ModelSettings = ModelSettings::default(),
    /// The model that summarises a long conversation.
    compression: ModelSettings = ModelSettings::default(),
});

section!(AgentSettings {
    /// Model calls in one turn.
    max_iterations: NonZeroU32 = positive!(90),
    /// The longest that any tool call may take.
    tool_timeout: Seconds = Seconds::new(3600),
});

section!(GoalSettings {
    /// The turn budget of a goal that names none.
    max_turns: NonZeroU32 = positive!(20),
    /// Identical turns that end a goal; 0 is off.
    stall_turns: u32 = 3,
    /// For each check.
    check_timeout: Seconds = Seconds::new(600),
    /// For a verdict, retries included.
    judge_timeout: Seconds = Seconds::new(300),
    /// How long a goal waits out one outage of a model that has answered in this run; 0 fails at once.
    #[serde(deserialize_with = "Seconds::or_zero")]
    outage_patience: Seconds = Seconds::new(3600),
});

section!(TerminalSettings {
    /// For a command that names no timeout.
    timeout: Seconds = Seconds::new(180),
});

section!(CompressionSettings {
    /// Whether long conversations are compacted.
    enabled: bool = true,
    /// The share of the window at which that happens.
    #[serde(deserialize_with = "share")]
    threshold: f64 = 0.75,
});

impl CompressionSettings {
    /// The tokens beyond which a conversation is compacted.
    pub(crate) fn limit(&self, window: u32) -> u64 {
        (f64::from(window) * self.threshold) as u64
    }
}

fn share<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let share = Some(f64::deserialize(deserializer)?).filter(|share| (0.05..=1.0).contains(share));
    share.ok_or_else(|| serde::de::Error::custom("expected a share of the window, from 0.05 to 1"))
}

section!(SandboxSettings {
    /// Whether commands and checks run in [the sandbox](security.md#the-sandbox).
    enabled: bool = true,
    /// Whether they may use the network.
    network: bool = true,
    /// Whether they are [isolated](security.md#isolation). A server makes it true unless it is set.
    isolate: bool = false,
    /// What isolated commands may also read.
    #[serde(deserialize_with = "lists::list")]
    readable: Vec<PathBuf> = ["~/.cargo/bin", "~/.rustup", "~/.pyenv", "~/.nvm", "~/.local/bin"].map(PathBuf::from).into(),
    /// Where other profiles' workspaces lie.
    #[serde(skip)]
    hidden: Vec<PathBuf> = Vec::new(),
    /// Build caches that commands may write to; made if missing. With none, `XDG_CACHE_HOME` is their temporary folder.
    #[serde(deserialize_with = "lists::list")]
    caches: Vec<PathBuf> = ["~/.cache", "~/.cargo/registry", "~/.cargo/git", "~/.npm", "~/go/pkg"].map(PathBuf::from).into(),
    /// More folders that commands may write to.
    #[serde(deserialize_with = "lists::list")]
    writable: Vec<PathBuf> = Vec::new(),
});

section!(ApprovalSettings {
    /// Tools whose calls need consent; `check` stands for a goal's checks.
    #[serde(deserialize_with = "lists::list")]
    ask: Vec<String> = Vec::new(),
    /// How long a call waits for consent.
    timeout: Seconds = Seconds::new(600),
});

section!(DelegationSettings {
    /// How deep sub-agents may be nested.
    max_depth: u32 = 1,
    /// Sub-agents in one turn.
    max_children: usize = 16,
    /// Sub-agents of one call that run at once.
    max_concurrent_children: NonZeroUsize = positive!(4),
});

section!(RuntimeSettings {
    /// One for each core unless set.
    threads: Option<NonZeroUsize> = None,
    /// Sessions loaded at once. Beyond it the longest idle one unloads.
    max_live_sessions: NonZeroUsize = positive!(10_000),
    /// If all are at work, how long another waits before it is refused as busy.
    #[serde(deserialize_with = "Seconds::or_zero")]
    admission_wait: Seconds = Seconds::new(30),
    /// How long an idle session stays loaded.
    idle_unload: Seconds = Seconds::new(300),
    /// Events kept for each subscriber.
    event_buffer: NonZeroUsize = positive!(4096),
    /// Goals whose checks run at once.
    max_concurrent_checks: NonZeroUsize = positive!(16),
    /// The others wait, and stay due.
    max_concurrent_reviews: NonZeroUsize = positive!(16),
});

section!(StorageSettings {
    /// `postgres://…` for [a cluster](server.md#many-machines). Unless set, SQLite and files in the home.
    url: Option<Confidential> = None,
    /// How long a cluster's node may be silent before its work is taken over: 1 to 3600.
    lease_seconds: Seconds = Seconds::new(15),
    /// For SQLite. Off, a killed process loses nothing, and a power cut may lose the last moments. On, neither does.
    fsync: bool = false,
});

impl StorageSettings {
    pub(crate) fn url(&self) -> Option<&str> {
        self.url.as_ref().map(|url| url.0.trim()).filter(|url| !url.is_empty())
    }
}

section!(ServerSettings {
    /// The owner's token. Unless set, one is made on first start.
    token: Option<Confidential> = None,
    /// Where workspaces lie. Unless set, a folder beside the home: `~/.sedulo-workspaces`.
    #[serde(deserialize_with = "lists::list")]
    workspace_roots: Vec<PathBuf> = Vec::new(),
    /// Names for the `Host` header, besides `localhost` and IP addresses.
    #[serde(deserialize_with = "lists::list")]
    allowed_hosts: Vec<String> = Vec::new(),
    /// Other sites whose pages may call the API, such as `https://chat.example.com`.
    #[serde(deserialize_with = "lists::list")]
    allowed_origins: Vec<String> = Vec::new(),
    /// Beyond it, `413`.
    max_body_bytes: NonZeroUsize = positive!(8 << 20),
    /// Beyond it, `429` with `Retry-After`. All tokens share it.
    max_connections: NonZeroUsize = positive!(4096),
    /// For a request's head, for its body, and for a client that has stopped reading.
    client_timeout: Seconds = Seconds::new(30),
    /// How long work may go on after SIGTERM.
    drain_timeout: Seconds = Seconds::new(20),
});

/// A setting that no debug output shows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub(crate) struct Confidential(pub(crate) String);

impl std::fmt::Debug for Confidential {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("[hidden]")
    }
}
