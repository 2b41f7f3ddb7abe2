//! The owner's token, and the revocable ones that are tied to a profile. Of those only a hash is stored.

use std::io::Write;

use jiff::Timestamp;
use schemars::JsonSchema;
use sedulo::{Error, Profile, Result, Runtime, Table};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::problem::Problem;

/// The copy of a generated owner's token, in the home.
pub const FILE: &str = "server.token";
const PREFIX: &str = "sed_";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    Owner,
    /// The holder of a token that is tied to this profile.
    Member {
        profile: String,
        token: String,
    },
}

impl Caller {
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
    /// Names it for revoking.
    pub id: String,
    /// The only profile that it reaches.
    pub profile: String,
    /// What it is for.
    pub label: String,
    /// When it was made.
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

pub struct Tokens(Table<Stored>);

impl Tokens {
    pub fn of(runtime: &Runtime) -> Self {
        Self(runtime.table("sedulo tokens"))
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
        self.0.swap(&about.id, None, Some(&Stored { about: about.clone(), sha256: digest(&token) })).await?;
        Ok(IssuedToken { about, token })
    }

    pub async fn list(&self) -> Result<Vec<Token>> {
        let mut tokens = Vec::from_iter(self.0.all().await?.into_iter().map(|(_, stored)| stored.about));
        tokens.sort_by_key(|token| token.created);
        Ok(tokens)
    }

    pub async fn revoke(&self, id: &str) -> Result<()> {
        let missing =
            || Error::NotFound("there is no token with this id; `sedulo tokens list` shows them".to_owned());
        self.0.swap(id, Some(&self.0.get(id).await?.ok_or_else(missing)?), None).await.map(drop)
    }

    pub(super) async fn holder(&self, given: &str) -> Result<Option<Caller>> {
        let Some(id) = given.strip_prefix(PREFIX).and_then(|rest| rest.get(..16)) else { return Ok(None) };
        let stored = self.0.get(id).await?.filter(|stored| same(&stored.sha256, &digest(given)));
        Ok(stored.map(|Stored { about, .. }| Caller::Member { profile: about.profile, token: about.id }))
    }

    pub(super) async fn is_revoked(&self, caller: &Caller) -> Result<bool> {
        match caller {
            Caller::Owner => Ok(false),
            Caller::Member { token, .. } => Ok(self.0.get(token).await?.is_none()),
        }
    }
}

/// A generated token is kept in the storage, so that all servers on it share one.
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

/// In constant time. Hashing first hides the length too.
pub(super) fn same(one: &str, other: &str) -> bool {
    Sha256::digest(one)[..].ct_eq(&Sha256::digest(other)[..]).into()
}

pub(super) fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub(super) fn random<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::System(format!("the system gives no random numbers: {cause}")))?;
    Ok(hex::encode(bytes))
}
