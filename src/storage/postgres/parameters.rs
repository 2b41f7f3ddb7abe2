//! Reads libpq's connection parameters from a URL, and takes those that it leaves out from the `PG*` variables.
//!
//! The driver's own parser cannot do this, because it fills in a missing port and refuses the names of TLS files.

use std::collections::BTreeMap;

use crate::config::Environment;

/// The variable that stands in for each parameter.
const VARIABLES: [(&str, &str); 13] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];

/// Variables that ask libpq for a check which sedulo cannot make. Ignoring one would connect without that check.
const UNSUPPORTED: [&str; 4] = ["PGSSLCRL", "PGSSLCRLDIR", "PGREQUIREAUTH", "PGREQUIREPEER"];

/// Connection parameters by name. They may include the password, so the type cannot be printed.
pub(super) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    /// The error says what is wrong, and quotes nothing from the URL.
    pub(super) fn read(url: &str, environment: &Environment) -> Result<Self, String> {
        let variable = |name: &str| environment.get(name).filter(|value| !value.is_empty());
        if let Some(name) = UNSUPPORTED.into_iter().find(|name| variable(name).is_some()) {
            return Err(format!("sedulo cannot make the check that {name} asks for, so unset that variable"));
        }
        let mut parameters = of_url(url)?;
        for (key, name) in VARIABLES {
            if let Some(value) = variable(name) {
                parameters.entry(key.to_owned()).or_insert_with(|| value.clone());
            }
        }
        Ok(Self(parameters))
    }

    /// Removes a parameter that sedulo handles itself.
    pub(super) fn take(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    /// Passes the remaining parameters to the driver.
    pub(super) fn into_config(self) -> Result<tokio_postgres::Config, tokio_postgres::Error> {
        let quoted = |(key, value): (String, String)| {
            format!("{key}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"))
        };
        String::from_iter(self.0.into_iter().map(quoted)).parse()
    }
}

fn of_url(url: &str) -> Result<BTreeMap<String, String>, String> {
    let rest = ["postgres://", "postgresql://"].into_iter().find_map(|scheme| url.strip_prefix(scheme));
    let (credentials, rest) = split_credentials(rest.ok_or("it is not a PostgreSQL URL")?);
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let ports = if ports.trim_matches(',').is_empty() { "" } else { &ports };

    let mut pairs =
        vec![("user", user), ("password", password), ("host", &hosts), ("port", ports), ("dbname", database)];
    pairs.retain(|(_, value)| !value.is_empty());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let pair = pair.split_once('=').filter(|(key, _)| is_name(key));
        pairs.push(pair.ok_or("each parameter after `?` must have the form name=value")?);
    }
    let decode = |(key, value): (&str, &str)| match percent_encoding::percent_decode_str(value).decode_utf8()
    {
        Ok(value) => Ok((key.to_owned(), value.into_owned())),
        Err(_) => Err("a `%` escape in it is not UTF-8; write a percent sign as %25".to_owned()),
    };
    pairs.into_iter().map(decode).collect()
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}

/// Splits off `user:password`. People leave `/`, `?` and `@` unescaped in passwords, and no part of a password may be
/// taken for the host, because errors show the host.
fn split_credentials(text: &str) -> (&str, &str) {
    let starts_query = |at: &usize| text[at + 1..].split_once('=').is_some_and(|(key, _)| is_name(key));
    let query = text.match_indices('?').map(|(at, _)| at).find(starts_query).unwrap_or(text.len());
    text[..query].rfind('@').map_or(("", text), |at| (&text[..at], &text[at + 1..]))
}

/// Splits `host:port`, in which an IPv6 address stands in brackets. Either part may be empty.
fn split_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, rest)) => (host, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}
