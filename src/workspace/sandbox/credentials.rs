//! Knows where people keep their credentials, their shell's history and their shell's start-up files.

use std::path::{Path, PathBuf};

use crate::base::secrets::Secrets;
use crate::config::SandboxSettings;
use crate::workspace::ordinary::read_ordinary;

/// Credential stores and histories, relative to a user's folder.
#[rustfmt::skip]
const IN_USER_FOLDER: &[&str] = &[
    // Keys and password stores.
    ".ssh", ".gnupg", ".password-store", ".pki", ".netrc", ".authinfo", ".authinfo.gpg", ".Xauthority", ".age",
    ".local/share/keyrings", ".local/share/kwalletd", ".local/share/python_keyring", ".local/share/gopass",
    ".config/age", ".config/sops", ".config/op", ".op", ".config/1Password", ".config/Bitwarden",
    ".config/Bitwarden CLI", ".config/keepassxc", ".vault-token", ".secrets", "Library/Keychains",
    // Code hosts, and the tokens with which packages are published.
    ".git-credentials", ".git-credential-cache", ".cache/git/credential", ".config/git/credentials", ".gcm",
    ".config/gh", ".config/hub", ".config/glab-cli", ".config/github-copilot", ".cargo/credentials",
    ".cargo/credentials.toml", ".pypirc", ".gem/credentials", ".local/share/gem/credentials", ".huggingface",
    ".cache/huggingface/token", ".cache/huggingface/stored_tokens", ".kaggle", ".config/kaggle",
    // Clouds and clusters.
    ".aws", ".azure", ".config/gcloud", ".gsutil", ".boto", ".s3cfg", ".oci", ".aliyun", ".bluemix",
    ".config/doctl", ".config/hcloud", ".config/openstack", ".config/rclone", ".rclone.conf", ".mc", ".kube",
    ".minikube", ".docker/config.json", ".dockercfg", ".config/containers/auth.json", ".config/helm",
    ".config/argocd", ".terraformrc", ".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json", ".fly",
    ".config/netlify", ".netlify", ".local/share/com.vercel.cli", ".wrangler", ".config/.wrangler",
    ".config/configstore", ".config/stripe", ".cloudflared", ".config/ngrok", ".databrickscfg", ".sentryclirc",
    // Databases and mail.
    ".pgpass", ".pg_service.conf", ".postgresql", ".my.cnf", ".mylogin.cnf", ".dbt/profiles.yml", ".snowsql",
    ".snowflake", ".msmtprc", ".fetchmailrc", ".thunderbird",
    // Other agents.
    ".claude.json", ".claude/.credentials.json", ".claude/projects", ".claude/history.jsonl", ".codex/auth.json",
    ".codex/sessions", ".gemini", ".hermes/.env", ".hermes/auth.json", ".hermes/state.db", ".aider.conf.yml",
    ".local/share/opencode", ".config/io.datasette.llm", ".sedulo",
    // Browsers and chat programs, whose cookies are credentials.
    ".mozilla", ".config/mozilla", ".config/google-chrome", ".config/chromium", ".config/BraveSoftware",
    ".config/microsoft-edge", ".config/vivaldi", ".config/Slack", ".config/discord", ".config/Signal", ".var/app",
    "snap/firefox", "snap/chromium",
    // The same programs on macOS, where sandboxed applications keep their data in containers.
    "Library/Containers", "Library/Group Containers", "Library/Cookies", "Library/HTTPStorages", "Library/Mail",
    "Library/Messages", "Library/Safari", "Library/Thunderbird", "Library/Application Support/Google/Chrome",
    "Library/Application Support/Chromium", "Library/Application Support/Firefox", "Library/Application Support/Arc",
    "Library/Application Support/BraveSoftware", "Library/Application Support/Microsoft Edge",
    "Library/Application Support/Vivaldi", "Library/Application Support/Slack", "Library/Application Support/discord",
    "Library/Application Support/Signal", "Library/Application Support/Bitwarden",
    "Library/Application Support/Bitwarden CLI", "Library/Application Support/sops", "Library/Application Support/doctl",
    "Library/Application Support/com.vercel.cli", "Library/Application Support/io.datasette.llm",
    "Library/Application Support/ngrok", "Library/Preferences/.wrangler", "Library/Preferences/netlify",
    "Library/Preferences/helm",
    // Histories.
    ".bash_history", ".zsh_history", ".zhistory", ".zsh_sessions", ".bash_sessions", ".sh_history", ".ash_history",
    ".history", ".histfile", ".local/share/fish/fish_history", ".local/share/atuin", ".config/nushell/history.txt",
    ".python_history", ".ipython/profile_default/history.sqlite", ".node_repl_history", ".irb_history",
    ".psql_history", ".mysql_history", ".sqlite_history", ".rediscli_history", ".lesshst", ".viminfo",
];

/// The files that a shell runs or reads when it starts, relative to a user's folder. People export their keys there.
#[rustfmt::skip]
const START_UP_FILES: &[&str] = &[
    ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".zshrc", ".zshenv",
    ".zprofile", ".zlogin", ".kshrc", ".cshrc", ".tcshrc", ".config/fish/config.fish", ".config/fish/fish_variables",
    ".pam_environment", ".env", ".envrc",
];

#[rustfmt::skip]
const IN_SYSTEM: &[&str] = &[
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/krb5.keytab", "/etc/ssl/private",
    "/etc/ssh/ssh_host_ed25519_key", "/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_rsa_key", "/etc/wireguard",
    "/run/secrets", "/run/credentials",
];

/// Each variable moves a store. The second part is the store's path within the folder that the variable names.
#[rustfmt::skip]
const MOVED_BY_VARIABLE: &[(&str, &str)] = &[
    ("AWS_SHARED_CREDENTIALS_FILE", ""), ("AWS_WEB_IDENTITY_TOKEN_FILE", ""), ("AZURE_CONFIG_DIR", ""),
    ("CLOUDSDK_CONFIG", ""), ("GOOGLE_APPLICATION_CREDENTIALS", ""), ("GH_CONFIG_DIR", ""), ("GNUPGHOME", ""),
    ("HISTFILE", ""), ("KUBECONFIG", ""), ("NETRC", ""), ("PASSWORD_STORE_DIR", ""), ("PGPASSFILE", ""),
    ("PGSSLKEY", ""), ("XAUTHORITY", ""), ("CARGO_HOME", "credentials.toml"), ("CARGO_HOME", "credentials"),
    ("DOCKER_CONFIG", "config.json"), ("HF_HOME", "token"), ("XDG_RUNTIME_DIR", "containers/auth.json"),
];
/// Each variable moves one folder of [`IN_USER_FOLDER`].
const MOVED_FOLDERS: [(&str, &str); 3] =
    [("XDG_CONFIG_HOME", ".config/"), ("XDG_DATA_HOME", ".local/share/"), ("XDG_CACHE_HOME", ".cache/")];

const MAX_START_UP_FILE_BYTES: u64 = 1 << 20;
const MAX_OTHER_USERS: usize = 64;

/// Lists the paths that commands may not read, as the user would write them. Some may not exist yet.
pub(super) fn all(settings: &SandboxSettings, secrets: &Secrets) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let Some(folder) = &settings.user_folder {
        paths.extend(IN_USER_FOLDER.iter().map(|store| folder.join(store)));
        let holds_secret = |path: &PathBuf| {
            read_ordinary(path, MAX_START_UP_FILE_BYTES)
                .is_ok_and(|bytes| secrets.appear_in(&String::from_utf8_lossy(&bytes)))
        };
        paths.extend(START_UP_FILES.iter().map(|file| folder.join(file)).filter(holds_secret));
    }
    // Root can read other users' folders, and `HOME` need not be the folder in which ssh looks.
    let others =
        ["/home", "/Users"].into_iter().flat_map(std::fs::read_dir).flatten().flatten().take(MAX_OTHER_USERS);
    let others = others.map(|entry| entry.path()).chain([PathBuf::from("/root")]);
    let others = others.filter(|folder| Some(folder) != settings.user_folder.as_ref() && can_read(folder));
    let mut elsewhere = Vec::from_iter(IN_SYSTEM.iter().map(PathBuf::from));
    others.for_each(|folder| elsewhere.extend(IN_USER_FOLDER.iter().map(|store| folder.join(store))));
    for (variable, within) in MOVED_BY_VARIABLE {
        let value = std::env::var_os(variable).unwrap_or_default();
        elsewhere.extend(std::env::split_paths(&value).map(|path| path.join(within).components().collect()));
    }
    for (variable, usual) in MOVED_FOLDERS {
        let folder = PathBuf::from(std::env::var_os(variable).unwrap_or_default());
        elsewhere
            .extend(IN_USER_FOLDER.iter().filter_map(|store| Some(folder.join(store.strip_prefix(usual)?))));
    }
    // People switch a history off by pointing it at `/dev/null`, which must stay open.
    paths.retain(|path| !path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()));
    let is_store = |path: &PathBuf| path.is_absolute() && can_read(path) && (path.is_file() || path.is_dir());
    paths.extend(elsewhere.into_iter().filter(is_store));
    paths
}

pub(super) fn can_read(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
}

/// The user's folder if the workspace contains it, or else a credential store that the workspace contains.
pub(super) fn first_within(workspace: &Path, settings: &SandboxSettings) -> Option<PathBuf> {
    let folder = settings.user_folder.as_ref()?;
    if folder.starts_with(workspace) {
        return Some(folder.clone());
    }
    let within = workspace.strip_prefix(folder).ok()?.to_str()?;
    let is_below = |store: &&&str| store.strip_prefix(within).is_some_and(|rest| rest.starts_with('/'));
    IN_USER_FOLDER.iter().filter(is_below).map(|store| folder.join(store)).find(|store| store.exists())
}

/// Keeps the file tools from the user's private files, in a workspace that contains some.
#[derive(Debug)]
pub(in crate::workspace) struct UserFiles {
    /// The user's folder, if the workspace contains it.
    folder: Option<PathBuf>,
    closed: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
}

impl UserFiles {
    /// Returns `None` for an ordinary workspace, which contains none.
    pub(in crate::workspace) fn within(workspace: &Path, settings: &SandboxSettings) -> Option<Self> {
        first_within(workspace, settings)?;
        Self::of(workspace, settings)
    }

    /// Like [`UserFiles::within`], but also for a folder that holds only a moved store or one of the system's.
    pub(in crate::workspace) fn of(workspace: &Path, settings: &SandboxSettings) -> Option<Self> {
        let folder = settings.user_folder.clone()?;
        let named = IN_USER_FOLDER.iter().chain(START_UP_FILES).map(|path| folder.join(path));
        let real = |paths: &[PathBuf]| Vec::from_iter(paths.iter().flat_map(|path| path.canonicalize()));
        let mut closed = Vec::from_iter(named.chain(all(settings, &Secrets::default())));
        closed.extend(real(&closed));
        closed.retain(|path| !workspace.starts_with(path));
        let folder = Some(folder).filter(|folder| folder.starts_with(workspace));
        Some(Self { folder, closed, readable: real(&settings.readable), writable: real(&settings.writable) })
    }

    pub(in crate::workspace) fn may_read(&self, real: &Path) -> bool {
        let is_opened = |store: &PathBuf| {
            (self.readable.iter().chain(&self.writable))
                .any(|open| open.starts_with(store) && real.starts_with(open))
        };
        self.closed.iter().filter(|store| real.starts_with(store)).all(is_opened)
    }

    /// Programs take their settings, and so the commands that they run, from the hidden files in the user's folder,
    /// and on macOS from its `Library`.
    pub(in crate::workspace) fn may_write(&self, real: &Path) -> bool {
        let first_part =
            self.folder.as_ref().and_then(|folder| real.strip_prefix(folder).ok()?.iter().next());
        let is_setting = first_part.is_some_and(|name| {
            name.as_encoded_bytes().starts_with(b".")
                || ["bin", "Library"].iter().any(|folder| name.eq_ignore_ascii_case(folder))
        });
        let is_closed = is_setting || self.closed.iter().any(|store| real.starts_with(store));
        !is_closed || (self.may_read(real) && self.writable.iter().any(|open| real.starts_with(open)))
    }
}
