//! Decides what is secret in a variable, by its name and its value.

use super::formats::credentials_in_url;
use super::values::Place;

/// A name that has one of these words holds a secret.
const SECRET_WORDS: &str =
    "PASS PWD PW KEY PAT PIN CREDENTIAL CREDENTIALS CREDS AUTHORIZATION BEARER PSK SSHPASS DBPASS";
/// The same goes for a word that ends with one of these, as `PGPASSWORD` does.
const SECRET_ENDINGS: &str =
    "PASSWORD PASSWD PASSPHRASE SECRET TOKEN APIKEY ACCESSKEY SECRETKEY PRIVATEKEY ACCOUNTKEY AUTHKEY";
/// A name that has one of these words holds a secret unless its value is an ordinary word.
const LIKELY_WORDS: &str = "AUTH COOKIE JWT KEYS TOKENS SECRETS PASSWORDS SALT PEPPER MNEMONIC WEBHOOK";
/// A name that ends with one of these words only describes a secret, as `TOKEN_FILE` does.
const DESCRIBING_WORDS: &str = "FILE PATH DIR HOME SOCK SOCKET URL URI ENDPOINT HOST DOMAIN PORT NAME USER \
    USERNAME EMAIL ID TYPE MODE METHOD FORMAT PREFIX ALGORITHM PROVIDER PROVIDERS BACKEND HELPER COMMAND CMD ENV \
    LENGTH SIZE LIMIT COUNT TTL TIMEOUT EXPIRY ENABLED REQUIRED REGION ISSUER AUDIENCE";
/// A key is no secret after one of these words.
const OPEN_KEY_WORDS: &str = "PUBLIC PUBLISHABLE SORT CACHE PARTITION FOREIGN CONFIG";
const FLAGS: [&str; 10] = ["0", "1", "true", "false", "yes", "no", "on", "off", "none", "null"];
/// In a connection string or a URL's query, a field whose name ends with one of these is a secret.
const SECRET_FIELDS: &str = "PASSWORD PWD SECRET TOKEN APIKEY API_KEY API-KEY ACCOUNTKEY ACCESSKEY";

/// Every command needs these variables.
const ORDINARY_NAMES: &str =
    "HOME USER LOGNAME HOSTNAME PWD OLDPWD PATH SHELL TERM LANG LANGUAGE TZ TMPDIR NO_PROXY";
/// A name that has one of these words says where packages come from.
const SOURCE_WORDS: &str = "PROXY GOPROXY INDEX REGISTRY MIRROR PIP UV CONDA GOSUMDB RUSTUP HF";

fn lists(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn ends_with_any(list: &str, word: &str) -> bool {
    list.split(' ').any(|ending| word.ends_with(ending))
}

/// Splits a name in upper case into its words, and leaves out numbers.
fn words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}

/// Whether commands need a variable even if it holds a password, as the address of a proxy or a package index may.
pub(super) fn must_arrive(name: &str, value: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    let is_source = upper.ends_with("_PROXY")
        || value.contains(".proxyHost=")
        || (value.contains("://") && words(&upper).any(|word| lists(SOURCE_WORDS, word)));
    lists(ORDINARY_NAMES, &upper) || upper.starts_with("LC_") || (is_source && !is_secret(name, value))
}

/// Whether the whole value is a secret because of its variable's name.
pub(super) fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_secret_word = |word: &str| lists(SECRET_WORDS, word) || ends_with_any(SECRET_ENDINGS, word);
    let has = |list: &str| words(&name).any(|word| lists(list, word));
    let last = words(&name).next_back().unwrap_or_default();
    let is_open_key = || {
        words(&name)
            .zip(words(&name).skip(1))
            .any(|(word, next)| next == "KEY" && lists(OPEN_KEY_WORDS, word))
    };
    if value.is_empty()
        || is_reference(value)
        || FLAGS.iter().any(|flag| value.eq_ignore_ascii_case(flag))
        || lists(ORDINARY_NAMES, &name)
    {
        false
    } else if has("WEBHOOK") && value.starts_with("https://") {
        // Whoever knows a webhook's address can use it.
        value.split('/').skip(3).any(|part| part.len() >= 16)
    } else if lists(DESCRIBING_WORDS, last) && !name.ends_with("SECRET_ID") {
        false
    } else if value.bytes().all(|byte| byte.is_ascii_digit()) {
        is_secret_word(last) && !has("MAX MIN NUM")
    } else if is_path(value) && !last.ends_with("PASSWORD") {
        false
    } else if words(&name).any(|word| is_secret_word(word) && !(word == "KEY" && is_open_key())) {
        true
    } else {
        (has(LIKELY_WORDS) && value.len() >= 8 && Place::if_distinctive(value).is_some())
            || (has("SESSION") && looks_random(value))
    }
}

/// Returns the secrets in a variable: its whole value, or the passwords in its URLs and connection strings.
pub(super) fn secret_parts<'a>(name: &str, value: &'a str) -> Vec<(&'a str, Place)> {
    let value = value.trim();
    let mut parts = Vec::new();
    if is_secret(name, value) {
        parts.push((value, Place::of(name, value)));
    }
    let after_schemes =
        ["Bearer ", "Basic "].into_iter().filter_map(|scheme| Some(value.split_once(scheme)?.1));
    parts.extend(after_schemes.filter(|token| token.len() >= 12 && !token.contains(' ')).map(anywhere));

    // A proxy's address may lack its scheme.
    let bare = name.to_ascii_uppercase().ends_with("_PROXY").then_some(value);
    for address in value.split("://").skip(1).chain(bare) {
        match credentials_in_url(address) {
            Some((_, Some(password))) if !is_reference(password) => {
                parts.push((password, Place::if_distinctive(password).unwrap_or(Place::InUrl)));
            }
            // A token may stand in the place of the user's name.
            Some((user, None)) if user.len() >= 20 && user.contains(|c: char| c.is_ascii_digit()) => {
                parts.push(anywhere(user))
            }
            _ => {}
        }
    }
    for (field, part) in value.split([';', '&', '?', ' ']).filter_map(|field| field.split_once('=')) {
        let part = part.trim_matches(['"', '\'']);
        if ends_with_any(SECRET_FIELDS, &field.to_ascii_uppercase()) && is_secret("PASSWORD", part) {
            parts.push((part, Place::of(field, part)));
        }
    }
    parts
}

fn anywhere(secret: &str) -> (&str, Place) {
    (secret, Place::Anywhere)
}

/// Whether a value only names another variable, or a command that prints the value.
fn is_reference(value: &str) -> bool {
    value.strip_prefix('$').is_some_and(|rest| {
        rest.starts_with(['{', '(']) || rest.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    })
}

/// Whether a value is a file's path. A secret in base64 may also start with a slash, but seldom with a folder's name.
pub(super) fn is_path(value: &str) -> bool {
    let top = value.strip_prefix('/').and_then(|rest| rest.split('/').next());
    ["~/", "./", "../"].iter().any(|start| value.starts_with(start))
        || top.is_some_and(|top| {
            (3..=12).contains(&top.len()) && top.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
        })
}

/// Whether a value looks machine-made. Commit hashes and UUIDs do not, because their letters have only one case.
pub(super) fn looks_random(value: &str) -> bool {
    let is_random = |run: &str| {
        let count = |test: fn(&u8) -> bool| run.bytes().filter(test).count();
        run.len() >= 20
            && count(u8::is_ascii_digit) >= 2
            && count(u8::is_ascii_uppercase) >= 4
            && count(u8::is_ascii_lowercase) >= 4
    };
    value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte))
        && !is_path(value)
        && value.split(['/', '_', '-']).any(is_random)
}
