//! `RuntimeBuilder`, which reads the settings, opens the storage and starts a runtime.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::core::{Core, make_home};
use super::housekeeping;
use super::runtime::Runtime;
use crate::actors::shared::profile_state::ProfileRegistry;
use crate::actors::shared::services::Services;
use crate::actors::shared::session_entry::SessionRegistry;
use crate::actors::shared::session_limiter::SessionLimiter;
use crate::actors::system::{ActorLauncher, Threads};
use crate::base::clock::{Clock, ManualClock};
use crate::base::error::{Error, Result};
use crate::base::secrets::Secrets;
use crate::config::{self, Environment, Loaded};
use crate::events::{Meter, Monitor, Wait};
use crate::learning::changes::TOP_FOLDERS;
use crate::model::{
    Common, DailyBudgets, HostModels, Model, ModelHook, Models, add_header_secrets, add_variable_secrets,
    usual_key_variables,
};
use crate::storage::folder::wait;
use crate::storage::{Options, StorageLocation};
use crate::tools::{self, ErasedHook, ErasedTool, Hook, HookRunner, RuntimeApprovals, Toolbox};
use crate::tools::{CheckContext, HostCheck, HostChecks, HostTool, ToolChoice, ToolError};
use crate::transcript::Purpose;

/// The range to which `storage.lease_seconds` is limited.
const SHORTEST_LEASE: Duration = Duration::from_secs(1);
const LONGEST_LEASE: Duration = Duration::from_secs(3600);

/// Configures and starts a [`Runtime`]. [`Runtime::builder`] returns one.
#[derive(Default)]
#[must_use]
pub struct RuntimeBuilder {
    home: Option<PathBuf>,
    environment: Option<Environment>,
    overrides: Vec<(String, String)>,
    models: HostModels,
    tools: Vec<Arc<dyn ErasedTool>>,
    built_in_tools: ToolChoice,
    checks: Vec<(String, HostCheck)>,
    hook: Option<Box<dyn ErasedHook>>,
    monitor: Option<Arc<dyn Monitor>>,
    clock: Clock,
    serving: bool,
}

impl Runtime {
    /// Returns a builder, which configures and starts a runtime.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }
}

impl RuntimeBuilder {
    /// Sets the folder for settings, sessions, memory and skills. The default is `SEDULO_HOME`, or `~/.sedulo` if that
    /// is not set.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.home = Some(folder.into());
        self
    }

    /// Reads settings and keys from these variables instead of the process's environment.
    pub fn environment<K: Into<String>, V: Into<String>>(
        mut self,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        self.environment =
            Some(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        self
    }

    /// Overrides one setting, such as `goals.max_turns`, whatever the file and the environment say.
    pub fn set(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.overrides.push((key.into(), value.to_string()));
        self
    }

    /// Uses the host's own model. The judge and reviews use it too, unless they are given another.
    pub fn model(self, model: impl Model) -> Self {
        self.model_for(Purpose::Main, model)
    }

    /// Uses the host's own model for one purpose.
    pub fn model_for(mut self, purpose: Purpose, model: impl Model) -> Self {
        self.models.insert(purpose, Arc::new(model));
        self
    }

    /// Registers a [`Tool`](crate::Tool) or a [`HostTool`]. Every new session gets it, unless
    /// [`Profile::with_tools`](crate::Profile::with_tools) chooses others. The names of built-in tools are reserved.
    pub fn tool(mut self, tool: impl Into<HostTool>) -> Self {
        self.tools.push(Arc::<HostTool>::new(tool.into()));
        self
    }

    /// Keeps only these built-in tools and toolsets, such as `memory` or `file`. No session can use the others, not
    /// even a stored one that had them.
    pub fn built_in_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.built_in_tools = ToolChoice::of(names);
        self
    }

    /// Keeps none of the built-in tools.
    pub fn without_built_in_tools(self) -> Self {
        self.built_in_tools([""; 0])
    }

    /// Registers a check that a goal can name with [`Goal::host_check`](crate::Goal::host_check). The agent reads its
    /// error. A check that panics or outlasts `goals.check_timeout` has failed. It must not block.
    pub fn check<Checking>(
        mut self,
        name: impl Into<String>,
        check: impl Fn(CheckContext) -> Checking + Send + Sync + 'static,
    ) -> Self
    where
        Checking: Future<Output = Result<(), ToolError>> + Send + 'static,
    {
        let check: HostCheck = Box::new(move |context| Box::pin(check(context)));
        self.checks.push((name.into(), check));
        self
    }

    /// Sets the hook that is called before and after every model call and tool call. A runtime has one, so this replaces
    /// any earlier one.
    ///
    /// Without a hook, approval is needed only for the tools in `approvals.ask` and for commands that cannot be
    /// sandboxed.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.hook = Some(Box::new(hook));
        self
    }

    /// Sets the monitor that is told how long each model call took and when each turn ends. A runtime has one, so this
    /// replaces any earlier one.
    pub fn monitor(mut self, monitor: Arc<dyn Monitor>) -> Self {
        self.monitor = Some(monitor);
        self
    }

    /// Makes the runtime suit a long-running host, such as a server.
    ///
    /// A serving runtime leaves its goals active when it shuts down. It also continues the goals, messages and reviews
    /// that another serving runtime left, whether that one shut down or crashed. `sandbox.isolate` and `approvals.wait`
    /// are on unless the settings turn them off.
    pub fn serving(mut self) -> Self {
        self.serving = true;
        self
    }

    /// Takes the time from a clock that the caller moves, which is meant for tests.
    pub fn clock(mut self, clock: ManualClock) -> Self {
        self.clock = Clock::Manual(clock);
        self
    }

    /// Reads the settings, opens the storage and starts the runtime's threads. It contacts no model.
    pub async fn build(self) -> Result<Runtime> {
        let (done, built) = oneshot::channel();
        std::thread::Builder::new().spawn(|| done.send(self.assemble())).map_err(Error::no_thread)?;
        built.await.unwrap_or_else(|_| Err(Error::System("the runtime panicked while starting".to_owned())))
    }

    /// Does the work of [`Self::build`]. It blocks, so it runs on a thread of its own.
    fn assemble(self) -> Result<Runtime> {
        let process_variables = config::process_environment();
        let environment = self.environment.unwrap_or_else(|| process_variables.clone());
        let home = make_home(self.home, &environment)?;
        let mut settings = config::load(&home, &environment, &self.overrides, self.serving)?;
        let storage_settings = &settings.base.storage;
        let options = Options {
            fsync: storage_settings.fsync,
            serving: self.serving,
            lease: storage_settings.lease_seconds.0.clamp(SHORTEST_LEASE, LONGEST_LEASE),
        };
        let StorageLocation { storage, folder } =
            StorageLocation::open(&home, storage_settings.url().map(|url| (url, &environment)), options)?;
        // The interrupted change may have been an import, which writes settings, so they are read again.
        if folder.recover()? {
            settings = config::load(&home, &environment, &self.overrides, self.serving)?;
        }
        if storage.cluster().is_some()
            && TOP_FOLDERS.iter().any(|folder| home.join(folder).exists())
            && wait(storage.profiles())?.is_empty()
        {
            settings.warnings.push(format!("the memory and skills in {} are not used with `storage.url`; `sedulo storage copy` moves them", home.display()));
        }
        // The sandbox can close only a folder that exists. If this fails, the first checkpoint reports why.
        if let Some(folder) = &settings.base.sandbox.checkpoints {
            let _ = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
        }
        let secrets = Arc::new(find_secrets(&settings, [&environment, &process_variables]));
        let tools = Toolbox::new(tools::built_in().into_iter().chain(self.tools).collect())?;
        settings.check_tool_names(tools.specs(), &tools.toolsets())?;
        let (tools, host_checks) = (self.built_in_tools.for_runtime(tools)?, HostChecks::new(self.checks)?);
        let meter = Arc::new(Meter::new(self.monitor));
        let hook_timeout = settings.base.runtime.hook_timeout.0;
        let hook = self.hook.map(|hook| Arc::new(HookRunner::new(hook, hook_timeout, secrets.clone())));
        let common = Common {
            secrets: secrets.clone(),
            clock: self.clock.clone(),
            meter: meter.clone(),
            budgets: Arc::new(DailyBudgets::new(&settings, storage.clone())),
            hook: hook.clone().map(|hook| hook as Arc<dyn ModelHook>),
        };
        let runtime_approvals =
            RuntimeApprovals::new(hook, storage.clone(), self.clock.clone(), self.serving);
        let services = Services {
            folder,
            storage,
            models: Arc::new(Models::new(self.models, &settings.base, environment.clone(), common)),
            purpose: Purpose::Main,
            limiter: SessionLimiter::new(&settings.base.runtime),
            meter,
            home,
            tools,
            host_checks,
            secrets,
            clock: self.clock,
            sessions: SessionRegistry::new(runtime_approvals.clone()),
            runtime_approvals,
            serving: self.serving,
            profiles: ProfileRegistry::default(),
            forwarded_requests: Default::default(),
            launcher: &ActorLauncher,
            git_status: Arc::default(),
            checkpoint_stores: Arc::default(),
            file_systems: Arc::default(),
            closing: CancellationToken::new(),
        };
        let threads =
            Threads::start(&settings.base.runtime, services.meter.waits_for(Wait::CheckLimit).clone())?;
        let core = Arc::new(Core {
            services: Arc::new(services),
            threads,
            settings,
            environment,
            stopped: Default::default(),
        });
        housekeeping::start(&core);
        super::retention::start(&core);
        Ok(Runtime(core))
    }
}

/// Collects the keys, tokens and passwords that are kept from commands, prompts, output and stored text.
fn find_secrets(settings: &Loaded, environments: [&Environment; 2]) -> Secrets {
    let profiles = || settings.profiles.values().chain([&settings.base]);
    let models = || profiles().flat_map(|settings| settings.models());
    let named = models().filter_map(|model| model.api_key_env.as_deref());
    let mut secrets = Secrets::default();
    for environment in environments {
        models().for_each(|model| add_header_secrets(model, environment, &mut secrets));
        settings
            .secret_templates
            .iter()
            .for_each(|text| add_variable_secrets(text, environment, &mut secrets));
    }
    for variable in named.chain(usual_key_variables().map(|variable| -> &str { variable })) {
        for environment in environments {
            secrets.add(variable, environment.get(variable).map(String::as_str));
        }
    }
    secrets.add("SEDULO_SERVER__TOKEN", settings.base.server.token.as_ref().map(|token| token.0.as_str()));
    secrets.add("SEDULO_STORAGE__URL", settings.base.storage.url());
    secrets.add_if_secret("storage.url", settings.base.storage.url().unwrap_or_default());
    for (name, value) in environments.into_iter().flatten() {
        secrets.add_if_secret(name, value);
    }
    for server in profiles().flat_map(|settings| settings.mcp_servers.values()) {
        server.add_secrets(environments, &mut secrets);
    }
    secrets
}
