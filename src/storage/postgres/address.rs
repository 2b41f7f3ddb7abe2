//! Says where the database is, and connects to it with or without TLS as `sslmode` asks.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::link::with_causes;
use super::parameters::Parameters;
use super::tls::{Mode, Tls};
use super::verifier::refused_certificate;
use crate::base::error::{Error, Result};
use crate::config::Environment;

type Connection = tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

#[derive(Clone)]
pub(super) struct Address {
    pub(super) config: Config,
    mode: Mode,
    tls: MakeRustlsConnect,
    /// The host, port and database name for error messages. It holds no password.
    pub(super) shown: String,
}

impl Address {
    pub(super) fn parse(url: &str, environment: &Environment, timeout: Duration) -> Result<Self> {
        let unusable = |why: String| Error::Settings(format!("`storage.url` cannot be used: {why}"));
        let invalid = |why: &str| {
            unusable(format!("{why}; the URL has the form postgres://user:password@host/database"))
        };
        let mut parameters = Parameters::read(url, environment).map_err(|why| invalid(&why))?;
        let mut tls = Tls::take_from(&mut parameters, environment).map_err(unusable)?;
        let mut config = parameters.into_config().map_err(|cause| invalid(&with_causes(&cause)))?;
        let host = match config.get_hosts().first() {
            Some(Host::Tcp(name)) if !name.is_empty() => name.clone(),
            Some(Host::Unix(path)) => path.display().to_string(),
            _ => return Err(invalid("neither it nor PGHOST names a host")),
        };
        // The server offers no TLS on a Unix socket, so libpq ignores `sslmode` there.
        if config.get_hostaddrs().is_empty()
            && config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)))
        {
            tls.mode = Mode::Disable;
        }
        let first_attempt = match tls.mode {
            Mode::Disable | Mode::Allow => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
        };
        config.ssl_mode(first_attempt).application_name("sedulo");
        config.tcp_user_timeout(timeout).keepalives_idle(timeout);
        let (port, database) = (
            config.get_ports().first().unwrap_or(&5432),
            config.get_dbname().or(config.get_user()).unwrap_or_default(),
        );
        let shown = format!("{host}:{port}/{database}");
        let connector = MakeRustlsConnect::new(tls.client_config().map_err(unusable)?);
        Ok(Self { config, mode: tls.mode, tls: connector, shown })
    }

    /// Connects. Under `allow` and `prefer`, a connection that fails one way is tried the other way.
    pub(super) async fn open(&self) -> Result<(Client, Connection), tokio_postgres::Error> {
        let first = match self.config.connect(self.tls.clone()).await {
            Ok(connected) => return Ok(connected),
            Err(failure) => failure,
        };
        let other_way = match self.mode {
            Mode::Allow if is_not_admitted(&first) => SslMode::Prefer,
            Mode::Prefer if is_not_admitted(&first) || has_no_usable_tls(&first) => SslMode::Disable,
            _ => return Err(first),
        };
        let mut config = self.config.clone();
        let second = config.ssl_mode(other_way).connect(self.tls.clone()).await;
        second.map_err(|second| if is_not_admitted(&second) { first } else { second })
    }
}

/// Whether the server's `pg_hba.conf` refuses this kind of connection. A wrong password has another code.
fn is_not_admitted(failure: &tokio_postgres::Error) -> bool {
    failure.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

/// Whether the handshake failed for a reason other than the server's certificate. A server whose certificate was
/// refused must not get the password in plain text instead.
fn has_no_usable_tls(failure: &tokio_postgres::Error) -> bool {
    // The driver reveals the kind of its error only in the text.
    failure.to_string().contains("TLS handshake") && refused_certificate(failure).is_none()
}

impl deadpool_postgres::Connect for Address {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), tokio_postgres::Error>> {
        Box::pin(async {
            let (client, connection) = self.open().await?;
            let driving = async {
                if let Err(cause) = connection.await {
                    tracing::warn!(error = %with_causes(&cause), "a connection to the database was lost");
                }
            };
            Ok((client, tokio::spawn(driving)))
        })
    }
}
