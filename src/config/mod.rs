//! Typed settings, read with `config` from a file, the environment and the host's overrides.

/// Declares a section of the settings, with each key's default beside it.
macro_rules! section {
    ($name:ident { $($(#[$meta:meta])* $key:ident: $kind:ty = $default:expr),* $(,)? }) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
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
mod seconds;

use std::num::{NonZeroU32, NonZeroUsize};

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub(crate) use amend::{Amendment, file_name, is_key};
pub(crate) use layers::{Environment, Loaded, load};
use learning::{
    CuratorSettings, LearningSettings, MemorySettings, ReviewSettings, SkillSettings, TrialSettings,
};
pub(crate) use mcp::{McpServers, McpSettings};
pub(crate) use model::{MaxTokensField, ModelSettings, Provider, ReasoningReplay};
pub(crate) use seconds::Seconds;
pub use seconds::parse_duration;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    goal_judge: ModelSettings = ModelSettings::default(),
    background_review: ModelSettings = ModelSettings::default(),
    curator: ModelSettings = ModelSettings::default(),
    compression: ModelSettings = ModelSettings::default(),
});

section!(AgentSettings {
    max_iterations: NonZeroU32 = positive!(90),
    tool_timeout: Seconds = Seconds::new(3600),
});

section!(GoalSettings {
    max_turns: NonZeroU32 = positive!(20),
    stall_turns: u32 = 3,
    check_timeout: Seconds = Seconds::new(600),
    judge_timeout: Seconds = Seconds::new(300),
});

section!(TerminalSettings { timeout: Seconds = Seconds::new(180) });

section!(CompressionSettings {
    enabled: bool = true,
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
    enabled: bool = true,
    network: bool = true,
    isolate: bool = false,
    #[serde(deserialize_with = "lists::list")]
    readable: Vec<PathBuf> = ["~/.cargo/bin", "~/.rustup", "~/.pyenv", "~/.nvm", "~/.local/bin"].map(PathBuf::from).into(),
    /// Where other profiles' workspaces lie.
    #[serde(skip)]
    hidden: Vec<PathBuf> = Vec::new(),
    #[serde(deserialize_with = "lists::list")]
    caches: Vec<PathBuf> = ["~/.cache", "~/.cargo/registry", "~/.cargo/git", "~/.npm", "~/go/pkg"].map(PathBuf::from).into(),
    #[serde(deserialize_with = "lists::list")]
    writable: Vec<PathBuf> = Vec::new(),
});

section!(ApprovalSettings {
    #[serde(deserialize_with = "lists::list")]
    ask: Vec<String> = Vec::new(),
    timeout: Seconds = Seconds::new(600),
});

section!(DelegationSettings {
    max_depth: u32 = 1,
    max_children: usize = 16,
    max_concurrent_children: NonZeroUsize = positive!(4),
});

section!(RuntimeSettings {
    /// Unset means one for each core.
    threads: Option<NonZeroUsize> = None,
    max_live_sessions: NonZeroUsize = positive!(10_000),
    #[serde(deserialize_with = "Seconds::or_zero")]
    admission_wait: Seconds = Seconds::new(30),
    idle_unload: Seconds = Seconds::new(300),
    event_buffer: NonZeroUsize = positive!(4096),
    max_concurrent_checks: NonZeroUsize = positive!(16),
    max_concurrent_reviews: NonZeroUsize = positive!(16),
});

section!(StorageSettings {
    url: Option<Confidential> = None,
    lease_seconds: Seconds = Seconds::new(15),
    fsync: bool = false,
});

impl StorageSettings {
    pub(crate) fn url(&self) -> Option<&str> {
        self.url.as_ref().map(|url| url.0.trim()).filter(|url| !url.is_empty())
    }
}

section!(ServerSettings {
    token: Option<Confidential> = None,
    #[serde(deserialize_with = "lists::list")]
    workspace_roots: Vec<PathBuf> = Vec::new(),
    #[serde(deserialize_with = "lists::list")]
    allowed_hosts: Vec<String> = Vec::new(),
    #[serde(deserialize_with = "lists::list")]
    allowed_origins: Vec<String> = Vec::new(),
    max_body_bytes: NonZeroUsize = positive!(8 << 20),
    max_connections: NonZeroUsize = positive!(4096),
    client_timeout: Seconds = Seconds::new(30),
    drain_timeout: Seconds = Seconds::new(20),
});

/// A setting that no debug output shows.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Confidential(pub(crate) String);

impl std::fmt::Debug for Confidential {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("[hidden]")
    }
}
