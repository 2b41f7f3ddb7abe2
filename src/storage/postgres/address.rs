//! Parses `storage.url`, and sets up TLS as the URL's `sslmode` asks.

use std::sync::Arc;
use std::time::Duration;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::base::error::{Error, Result};

pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    /// The host, port and database name for error messages. It holds no password.
    pub(super) shown: String,
}

impl Address {
    pub(super) fn parse(url: &str, timeout: Duration) -> Result<Self> {
        let invalid = |why: &dyn std::fmt::Display| {
            Error::Settings(format!(
                "`storage.url` cannot be used: {why}; write it like postgres://user:password@host/database"
            ))
        };
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(invalid(&"it is not a PostgreSQL URL"));
        }
        // The driver does not treat `sslmode` and `sslrootcert` as libpq does, so they are handled here.
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (own, rest): (Vec<_>, Vec<_>) = query
            .split('&')
            .partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
        let value = |key| own.iter().rev().find_map(|pair| pair.strip_prefix(key));
        let root =
            value("sslrootcert=").map(|path| percent_encoding::percent_decode_str(path).decode_utf8_lossy());
        let mut config: Config = format!("{base}?{}", rest.join("&"))
            .parse()
            .map_err(|cause| invalid(&super::link::with_causes(&cause)))?;
        let (mode, verifies, checks_name) = match value("sslmode=").unwrap_or("prefer") {
            "disable" => (SslMode::Disable, false, false),
            "allow" | "prefer" => (SslMode::Prefer, false, false),
            "require" => (SslMode::Require, root.is_some(), false),
            "verify-ca" => (SslMode::Require, true, root.as_deref().is_none_or(|root| root == "system")),
            "verify-full" => (SslMode::Require, true, true),
            _ => {
                return Err(invalid(
                    &"`sslmode` must be one of disable, prefer, require, verify-ca and verify-full",
                ));
            }
        };
        let provider = Arc::new(aws_lc_rs::default_provider());
        let chain = verifies.then(|| {
            WebPkiServerVerifier::builder_with_provider(roots(root.as_deref())?.into(), provider.clone())
                .build()
                .map_err(|cause| cause.to_string())
        });
        let chain = chain.transpose().map_err(|cause| {
            Error::Settings(format!(
                "cannot read the root certificates for `storage.url`: {cause}; check `sslrootcert`"
            ))
        })?;
        let verifier =
            Arc::new(Verifier { chain, checks_name, algorithms: provider.signature_verification_algorithms });
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| invalid(&cause))?;

        config.ssl_mode(mode).application_name("sedulo").tcp_user_timeout(timeout).keepalives_idle(timeout);
        let host = match config.get_hosts().first().ok_or_else(|| invalid(&"it names no host"))? {
            Host::Tcp(name) => name.clone(),
            Host::Unix(path) => path.display().to_string(),
        };
        let (port, database) = (
            config.get_ports().first().unwrap_or(&5432),
            config.get_dbname().or(config.get_user()).unwrap_or_default(),
        );
        let shown = format!("{host}:{port}/{database}");
        Ok(Self {
            config,
            tls: MakeRustlsConnect::new(
                tls.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth(),
            ),
            shown,
        })
    }
}

/// Loads the root certificates from a PEM file, or from the system if no file is named.
fn roots(file: Option<&str>) -> Result<RootCertStore, String> {
    let certificates = match file.filter(|file| *file != "system") {
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|cause| format!("{file}: {cause}"))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Ok(roots)
}

/// Checks a server's certificate as libpq does. `require` encrypts but checks nothing, `verify-ca` checks the chain,
/// and `verify-full` also checks the host's name.
#[derive(Debug)]
struct Verifier {
    chain: Option<Arc<WebPkiServerVerifier>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        match self.chain.as_ref().map(|chain| chain.verify_server_cert(own, others, name, ocsp, now)) {
            Some(Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            ))) if !self.checks_name => Ok(ServerCertVerified::assertion()),
            Some(checked) => checked,
            None => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
