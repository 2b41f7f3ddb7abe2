//! The server's tokens. The owner's token reaches everything. Any other token reaches one profile, can be revoked,
//! and is stored only as a hash.

use std::collections::HashMap;
use std::io::Write;

use jiff::Timestamp;
use parking_lot::Mutex;
use schemars::JsonSchema;
use sedulo::{Error, Profile, Result, Runtime, Table};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::problem::Problem;

/// The file in the home that holds a copy of the owner's token, if that token was generated.
pub const FILE: &str = "server.token";
const PREFIX: &str = "sed_";

/// Who sent a request, as its token shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    Owner,
    /// The holder of a token that reaches only `profile`. `token` is that token's id, and not its secret.
    Member {
        profile: String,
        token: String,
    },
}

impl Caller {
    /// Returns the only profile that the caller may reach, or `None` for the owner, who may reach all.
    pub fn own_profile(&self) -> Option<&str> {
        match self {
            Self::Owner => None,
            Self::Member { profile, .. } => Some(profile),
        }
    }

    pub fn must_be_owner(&self) -> Result<(), Problem> {
        self.own_profile().map_or(Ok(()), |_| Err(Problem::forbidden("this needs the owner's token")))
    }
}

/// A token that is tied to one profile.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    /// The id by which the token is revoked.
    pub id: String,
    /// The only profile that the token reaches.
    pub profile: String,
    /// A note that says what the token is for.
    pub label: String,
    /// When the token was created.
    #[schemars(with = "String")]
    pub created: Timestamp,
}

/// A token that has just been made.
#[derive(Serialize, JsonSchema)]
pub struct IssuedToken {
    #[serde(flatten)]
    pub about: Token,
    /// The secret itself. It is shown only now.
    pub token: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    about: Token,
    sha256: String,
}

pub struct Tokens {
    table: Table<Stored>,
    /// The profile of each token that was valid when it was last checked, by the token's hash.
    remembered: Mutex<HashMap<String, String>>,
}

impl Tokens {
    pub fn of(runtime: &Runtime) -> Self {
        Self { table: runtime.table("sedulo tokens"), remembered: Mutex::default() }
    }

    pub async fn issue(&self, profile: &Profile, label: String) -> Result<IssuedToken> {
        if label.len() > 200 {
            return Err(Error::InvalidInput("the label is over 200 bytes; shorten it".to_owned()));
        }
        let about = Token {
            id: random::<8>()?,
            profile: profile.name().to_owned(),
            label,
            created: Timestamp::now(),
        };
        let token = format!("{PREFIX}{}_{}", about.id, random::<32>()?);
        let table = self.table.clone().erased_with(profile);
        table.swap(&about.id, None, Some(&Stored { about: about.clone(), sha256: digest(&token) })).await?;
        Ok(IssuedToken { about, token })
    }

    pub async fn list(&self) -> Result<Vec<Token>> {
        let mut tokens = Vec::from_iter(self.table.all().await?.into_iter().map(|(_, stored)| stored.about));
        tokens.sort_by_key(|token| token.created);
        Ok(tokens)
    }

    pub async fn revoke(&self, id: &str) -> Result<()> {
        let missing =
            || Error::NotFound("there is no token with this id; `sedulo tokens list` shows them".to_owned());
        self.table.swap(id, Some(&self.table.get(id).await?.ok_or_else(missing)?), None).await.map(drop)
    }

    /// Finds who holds a profile's token. Returns `None` if the token is wrong or revoked.
    pub(super) async fn caller_of(&self, given: &str) -> Result<Option<Caller>> {
        let Some(id) = given.strip_prefix(PREFIX).and_then(|rest| rest.get(..16)) else { return Ok(None) };
        let hash = digest(given);
        let stored = self.table.get(id).await?.filter(|stored| secrets_match(&stored.sha256, &hash));
        match &stored {
            Some(stored) => self.remembered.lock().insert(hash, stored.about.profile.clone()),
            None => self.remembered.lock().remove(&hash),
        };
        Ok(stored.map(|Stored { about, .. }| Caller::Member { profile: about.profile, token: about.id }))
    }

    /// The profile of a token that has been seen before. The token may have been revoked since.
    pub(super) fn remembered_profile(&self, given: &str) -> Option<String> {
        let hash = digest(given);
        self.remembered.lock().get(&hash).cloned()
    }

    pub(super) async fn is_revoked(&self, caller: &Caller) -> Result<bool> {
        match caller {
            Caller::Owner => Ok(false),
            Caller::Member { token, .. } => Ok(self.table.get(token).await?.is_none()),
        }
    }
}

/// Returns the owner's token: the one that the settings give, or else a generated one. A generated token is kept in
/// storage, so all servers on that storage share it, and is copied to [`FILE`].
pub(super) async fn owner_token(runtime: &Runtime, chosen: Option<String>) -> Result<String> {
    match chosen.as_deref().map(str::trim) {
        Some(token) if !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()) => {
            let _ = std::fs::remove_file(runtime.home().join(FILE));
            return Ok(token.to_owned());
        }
        Some(_) => {
            return Err(Error::Settings(
                "`server.token` cannot go in a header; use ASCII with no spaces".to_owned(),
            ));
        }
        None => {}
    }
    let (table, fresh) = (runtime.table::<String>("sedulo server"), random::<32>()?);
    table.swap("token", None, Some(&fresh)).await?;
    let (token, path) = (table.get("token").await?.unwrap_or(fresh), runtime.home().join(FILE));
    let written = tempfile::NamedTempFile::new_in(runtime.home()).and_then(|mut file| {
        writeln!(file, "{token}")?;
        Ok(file.persist(&path)?)
    });
    written
        .map(|_| token)
        .map_err(|cause| Error::Storage(format!("cannot write {}: {cause}; check the home", path.display())))
}

/// Compares two secrets in constant time. They are hashed first, so the time does not reveal their length either.
pub(super) fn secrets_match(one: &str, other: &str) -> bool {
    Sha256::digest(one)[..].ct_eq(&Sha256::digest(other)[..]).into()
}

pub(super) fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Returns `BYTES` random bytes from the operating system, in hexadecimal.
pub(super) fn random<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::System(format!("the system gives no random numbers: {cause}")))?;
    Ok(hex::encode(bytes))
}
