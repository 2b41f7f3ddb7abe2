//! The typed settings, which are read from a file, the environment and the host's overrides.

/// Declares a section of the settings, with each key's default beside it.
///
/// `reference.rs` makes the tables in the manual from these declarations. Each key's doc comment becomes one row, so it
/// must make sense without the other rows. The rows come in the order in which the keys are declared.
macro_rules! section {
    ($(#[$outer:meta])* $name:ident { $($(#[$meta:meta])* $key:ident: $kind:ty = $default:expr),* $(,)? }) => {
        $(#[$outer])*
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema), schemars(extend("keys" = [$(stringify!($key)),*])))]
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

/// Makes the default of a setting that must not be zero. A zero fails the build.
macro_rules! positive {
    ($value:expr) => {
        const { std::num::NonZero::new($value).unwrap() }
    };
}

mod amend;
mod budget;
mod checker;
mod checkpoints;
mod chosen_model;
mod file;
mod layers;
mod learning;
mod lists;
mod mcp;
mod mcp_project;
mod mcp_session;
mod mcp_tools;
mod model;
#[cfg(test)]
mod reference;
mod request_tables;
mod sandbox;
mod seconds;
mod servers;
mod spelling;
mod syntax;
mod tool_names;
mod variables;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use checkpoints::CheckpointSettings;
use learning::{
    CuratorSettings, LearningSettings, MemorySettings, ReviewSettings, SkillSettings, TrialSettings,
};

pub(crate) use amend::{Amendment, file_name, is_key};
pub(crate) use budget::BudgetSettings;
pub(crate) use layers::{Environment, Loaded, load};
pub(crate) use mcp::{McpServers, McpSettings, mcp_name};
pub(crate) use mcp_project::{ProjectServer, ProjectVariables, project_servers};
pub use mcp_session::McpServerSpec;
pub(crate) use model::{Format, MaxTokensField, ModelSettings, PriceSettings, Provider, ReasoningReplay};
pub(crate) use sandbox::SandboxSettings;
pub(crate) use seconds::Seconds;
pub use seconds::parse_duration;
pub(crate) use tool_names::mcp_prefix;
pub(crate) use variables::{expand, process_environment, variable, variables_in};

section!(Settings {
    model: ModelSettings = ModelSettings::default(),
    auxiliary: AuxiliarySettings = AuxiliarySettings::default(),
    agent: AgentSettings = AgentSettings::default(),
    goals: GoalSettings = GoalSettings::default(),
    budget: BudgetSettings = BudgetSettings::default(),
    sessions: SessionSettings = SessionSettings::default(),
    checkpoints: CheckpointSettings = CheckpointSettings::default(),
    memory: MemorySettings = MemorySettings::default(),
    skills: SkillSettings = SkillSettings::default(),
    review: ReviewSettings = ReviewSettings::default(),
    curator: CuratorSettings = CuratorSettings::default(),
    trials: TrialSettings = TrialSettings::default(),
    learning: LearningSettings = LearningSettings::default(),
    terminal: TerminalSettings = TerminalSettings::default(),
    compression: CompressionSettings = CompressionSettings::default(),
    sandbox: SandboxSettings = SandboxSettings::default(),
    approvals: ApprovalSettings = ApprovalSettings::default(),
    delegation: DelegationSettings = DelegationSettings::default(),
    #[serde(skip)]
    mcp_servers: McpServers = McpServers::new(),
    /// The variables for a project's `.mcp.json`. It is `None` where such a file must never be read.
    #[serde(skip)]
    project_variables: Option<ProjectVariables> = None,
    /// Model settings that were written for another server than the one in use.
    #[serde(skip)]
    unused_models: Vec<ModelSettings> = Vec::new(),
    #[serde(skip)]
    sources: Arc<chosen_model::Sources> = Arc::default(),
    runtime: RuntimeSettings = RuntimeSettings::default(),
    storage: StorageSettings = StorageSettings::default(),
    server: ServerSettings = ServerSettings::default(),
});

impl Settings {
    /// The sections that apply to the whole runtime, which a profile therefore cannot override.
    const RUNTIME_WIDE: [&str; 3] = ["runtime", "storage", "server"];

    /// The settings of the agent's model and of each auxiliary model, and then the unused ones, whose keys are secret
    /// too.
    pub(crate) fn models(&self) -> impl Iterator<Item = &ModelSettings> {
        [
            &self.model,
            &self.auxiliary.goal_judge,
            &self.auxiliary.background_review,
            &self.auxiliary.curator,
            &self.auxiliary.compression,
        ]
        .into_iter()
        .chain(&self.unused_models)
    }
}

section!(AuxiliarySettings {
    /// The model that judges whether a goal is met. It takes the same keys as `model`.
    goal_judge: ModelSettings = ModelSettings::default(),
    /// The model that reviews sessions in the background. It takes the same keys as `model`.
    background_review: ModelSettings = ModelSettings::default(),
    /// The model that the curator uses. It takes the same keys as `model`.
    curator: ModelSettings = ModelSettings::default(),
    /// The model that summarises a long conversation. It takes the same keys as `model`.
    compression: ModelSettings = ModelSettings::default(),
});

section!(AgentSettings {
    /// The most model calls that the agent may make in one turn.
    max_iterations: NonZeroU32 = positive!(90),
    /// How many seconds any one tool call may take.
    tool_timeout: Seconds = Seconds::new(3600),
    /// The most tools of [MCP servers](mcp.md#choosing-tools) that a session is offered. A session never has more than
    /// 128 tools in all.
    max_mcp_tools: usize = 100,
    /// The most bytes that the tools and instructions of MCP servers may add to each request. Unless set, it is 64 KiB,
    /// or about a quarter of the model's context window if that is less.
    max_mcp_bytes: Option<usize> = None,
});

section!(GoalSettings {
    /// The most turns that a goal may take, unless the goal has a turn budget of its own.
    max_turns: NonZeroU32 = positive!(20),
    /// How many identical turns in a row end a goal as `stalled`. With 0, a goal never stalls.
    stall_turns: u32 = 3,
    /// How many turns in a row without a better score end a goal with a [metric](long-goals.md#a-number-to-improve). With 0,
    /// only its budget does.
    plateau_turns: u32 = 5,
    /// How much better a score must be for its turn to be kept. Set it above the metric's noise.
    min_gain: f64 = 0.0,
    /// How many seconds each of a goal's checks, and its metric, may take.
    check_timeout: Seconds = Seconds::new(600),
    /// How many seconds the judge may take to give one verdict, including its retries.
    judge_timeout: Seconds = Seconds::new(300),
    /// How many seconds a goal waits through one [outage](goals.md#outages) of a model that has already answered in
    /// this run. With 0, the goal fails at once.
    #[serde(deserialize_with = "Seconds::or_zero")]
    outage_patience: Seconds = Seconds::new(3600),
});

section!(TerminalSettings {
    /// How many seconds a command may run, unless the agent gives the command a timeout of its own.
    timeout: Seconds = Seconds::new(180),
});

section!(CompressionSettings {
    /// Whether sedulo compacts a conversation that grows too long for the model's context window.
    enabled: bool = true,
    /// The share of the context window, from 0.05 to 1, that a conversation may fill before it is compacted.
    #[serde(deserialize_with = "share")]
    threshold: f64 = 0.75,
});

impl CompressionSettings {
    /// How many tokens a conversation may have before it is compacted, given the size of the context window in tokens.
    pub(crate) fn limit(&self, window: u32) -> u64 {
        (f64::from(window) * self.threshold) as u64
    }
}

fn share<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let share = Some(f64::deserialize(deserializer)?).filter(|share| (0.05..=1.0).contains(share));
    share.ok_or_else(|| serde::de::Error::custom("expected a share of the window, from 0.05 to 1"))
}

section!(ApprovalSettings {
    /// The tools whose calls need a person's approval. The name `check` stands for a goal's checks. sedulo refuses
    /// a name that is not a tool's.
    #[serde(deserialize_with = "lists::list")]
    ask: Vec<String> = Vec::new(),
    /// How many seconds a call waits for approval before it is refused.
    timeout: Seconds = Seconds::new(600),
    /// Whether a call [waits for approval](approvals.md#who-answers) when there is no terminal or listener to ask, instead
    /// of being refused. Unless set, it does so only in a server.
    wait: Option<bool> = None,
});

section!(DelegationSettings {
    /// How many levels of sub-agents there may be. With 1, a sub-agent cannot start sub-agents of its own.
    max_depth: u32 = 1,
    /// The most sub-agents that may be started in one turn.
    max_children: usize = 16,
    /// How many of the sub-agents that one call starts may run at the same time.
    max_concurrent_children: NonZeroUsize = positive!(4),
});

section!(RuntimeSettings {
    /// How many threads run sessions. Unless set, there is one for each processor core.
    threads: Option<NonZeroUsize> = None,
    /// The most sessions that are loaded at the same time. To load another, sedulo unloads the one that has been idle
    /// longest.
    max_live_sessions: NonZeroUsize = positive!(10_000),
    /// How many seconds a session waits to be loaded when `runtime.max_live_sessions` sessions are all working. After
    /// that, it is refused as busy.
    #[serde(deserialize_with = "Seconds::or_zero")]
    admission_wait: Seconds = Seconds::new(30),
    /// How many seconds an idle session stays loaded. Of those that have run commands, only the latest 256 stay that long.
    idle_unload: Seconds = Seconds::new(300),
    /// How many seconds one call of a host's [hook](approvals.md#hooks) may take. After that, the hook has refused.
    hook_timeout: Seconds = Seconds::new(30),
    /// The most unread events that are kept for each subscriber.
    event_buffer: NonZeroUsize = positive!(4096),
    /// How many goals may run their checks at the same time. A quarter as many again may run for profiles that would
    /// otherwise wait for another profile.
    max_concurrent_checks: NonZeroUsize = positive!(16),
    /// How many reviews may run at the same time. Other reviews stay due, and wait. Unless set, it is 16 for each model
    /// server, or [as many as that has room for](learning.md#how-many-reviews-run-at-once).
    max_concurrent_reviews: Option<NonZeroUsize> = None,
});

section!(SessionSettings {
    /// How many days a session is kept after its last turn, before it is [deleted](storage.md#old-sessions). Unless set,
    /// sessions are kept for ever.
    keep_days: Option<NonZeroU32> = None,
});

section!(StorageSettings {
    /// The `postgres://` URL of the database that [a cluster](server.md#many-machines) shares. Unless set, sedulo uses
    /// SQLite and files in the home.
    url: Option<Confidential> = None,
    /// How many seconds a node of a cluster may be silent before other nodes take over its work, from 1 to 3600.
    lease_seconds: Seconds = Seconds::new(15),
    /// Whether the journal, memory, skills and the agent's edits are flushed to the disk before they are reported as
    /// done. If this is false, a power cut may lose such work. A killed process loses nothing either way.
    fsync: bool = true,
});

impl StorageSettings {
    pub(crate) fn url(&self) -> Option<&str> {
        self.url.as_ref().map(|url| url.0.trim()).filter(|url| !url.is_empty())
    }
}

section!(ServerSettings {
    /// The token with which the owner calls the server. Unless set, the server makes one when it first starts.
    token: Option<Confidential> = None,
    /// The folders in which the server's workspaces may lie. Unless set, there is one beside the home, such as
    /// `~/.sedulo-workspaces`.
    #[serde(deserialize_with = "lists::list")]
    workspace_roots: Vec<PathBuf> = Vec::new(),
    /// The names that the server accepts in a request's `Host` header, besides `localhost` and IP addresses.
    #[serde(deserialize_with = "lists::list")]
    allowed_hosts: Vec<String> = Vec::new(),
    /// The origins of other sites whose pages may call the API, such as `https://chat.example.com`.
    #[serde(deserialize_with = "lists::list")]
    allowed_origins: Vec<String> = Vec::new(),
    /// The most bytes that a request's body may hold. A larger request gets the status `413`. The default has room for
    /// the largest image that sedulo takes.
    max_body_bytes: NonZeroUsize = positive!(16 << 20),
    /// The most connections that the server keeps open, for all tokens together. A further one gets the status `429`,
    /// with `Retry-After`. Connections that have sent no valid token do not count.
    max_connections: NonZeroUsize = positive!(4096),
    /// The most connections that the tokens of one profile may keep open.
    max_connections_per_profile: NonZeroUsize = positive!(512),
    /// How many of a profile's sessions may be in a turn or have an active goal before its tokens can start no more.
    max_running_sessions_per_profile: NonZeroUsize = positive!(256),
    /// How many requests the tokens of one profile may send each second. After a pause they may send ten times as many
    /// at once.
    max_request_rate_per_profile: NonZeroU32 = positive!(100),
    /// How many seconds the server waits for a request's headers, for its body, or for a client that has stopped
    /// reading.
    client_timeout: Seconds = Seconds::new(30),
    /// How many seconds running work may continue after the server receives SIGTERM.
    drain_timeout: Seconds = Seconds::new(20),
});

/// The value of a setting that may be a secret. Debug output does not show it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub(crate) struct Confidential(pub(crate) String);

impl std::fmt::Debug for Confidential {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("[hidden]")
    }
}
