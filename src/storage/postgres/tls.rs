//! Turns `sslmode`, `sslrootcert`, `sslcert` and `sslkey` into the settings of a TLS client.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys};

use super::parameters::Parameters;
use super::verifier::{Trust, Verifier};
use crate::config::Environment;
use crate::storage::folder::read_file;

/// The largest file of certificates or keys that is read. A system's whole bundle has about 200 KiB.
const MAX_PEM_BYTES: u64 = 8 << 20;

/// The values of `sslmode`, from the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// Where the trusted certificates are.
enum Roots {
    System,
    File(PathBuf),
}

pub(super) struct Tls<'a> {
    pub(super) mode: Mode,
    roots: Option<Roots>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    environment: &'a Environment,
}

impl<'a> Tls<'a> {
    /// Removes the parameters of TLS from `parameters`. It reads no file.
    pub(super) fn take_from(
        parameters: &mut Parameters,
        environment: &'a Environment,
    ) -> Result<Self, String> {
        let roots = parameters.take("sslrootcert");
        let roots = roots.map(|name| if name == "system" { Roots::System } else { Roots::File(name.into()) });
        let mode = match (parameters.take("sslmode").as_deref(), &roots) {
            (Some("verify-full"), _) | (None, Some(Roots::System)) => Mode::VerifyFull,
            (_, Some(Roots::System)) => {
                return Err(
                    "`sslrootcert=system` needs `sslmode=verify-full`, because anyone can get a certificate \
                    that the system trusts; set that mode, or name a file of root certificates"
                        .to_owned(),
                );
            }
            // Whoever names the roots wants the server checked, and `prefer` would also accept one without TLS.
            (Some("verify-ca"), _) | (None, Some(Roots::File(_))) => Mode::VerifyCa,
            (Some("require"), _) => Mode::Require,
            (Some("prefer") | None, _) => Mode::Prefer,
            (Some("allow"), _) => Mode::Allow,
            (Some("disable"), _) => Mode::Disable,
            (Some(_), _) => {
                return Err(
                    "`sslmode` or PGSSLMODE must be one of disable, allow, prefer, require, verify-ca and \
                    verify-full"
                        .to_owned(),
                );
            }
        };
        let [certificate, key] = ["sslcert", "sslkey"].map(|name| parameters.take(name).map(PathBuf::from));
        Ok(Self { mode, roots, certificate, key, environment })
    }

    /// Reads the files that the mode needs.
    pub(super) fn client_config(&self) -> Result<ClientConfig, String> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let (trust, identity) = match self.mode {
            Mode::Disable => (None, None),
            _ => (self.trust()?, self.identity(&provider)?),
        };
        let verifier = Verifier { trust, algorithms: provider.signature_verification_algorithms };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| cause.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        Ok(match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        })
    }

    fn variable(&self, name: &str) -> Option<&Path> {
        self.environment.get(name).filter(|value| !value.is_empty()).map(Path::new)
    }

    /// The file of this name in `~/.postgresql`, if it exists.
    fn default_file(&self, name: &str) -> Option<PathBuf> {
        Some(self.variable("HOME")?.join(".postgresql").join(name)).filter(|path| path.exists())
    }

    /// What the server's certificate is checked against, or `None` if any is accepted.
    fn trust(&self) -> Result<Option<Trust>, String> {
        let default = self.default_file("root.crt").filter(|_| self.mode >= Mode::Require).map(Roots::File);
        match self.roots.as_ref().or(default.as_ref()) {
            Some(Roots::File(path)) => {
                Trust::new(certificates("sslrootcert", path)?, self.mode == Mode::VerifyFull).map(Some)
            }
            // Anyone can get a certificate that the system trusts, so the name is checked even under `verify-ca`.
            _ if self.mode >= Mode::VerifyCa => Trust::new(self.system_roots()?, true).map(Some),
            _ => Ok(None),
        }
    }

    fn system_roots(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let (file, folders) = (self.variable("SSL_CERT_FILE"), self.variable("SSL_CERT_DIR"));
        if file.is_none() && folders.is_none() {
            return Ok(rustls_native_certs::load_native_certs().certs);
        }
        let mut roots = file.map_or(Ok(Vec::new()), |file| certificates("SSL_CERT_FILE", file))?;
        for folder in folders.into_iter().flat_map(std::env::split_paths) {
            roots.extend(rustls_native_certs::load_certs_from_paths(None, Some(&folder)).certs);
        }
        Ok(roots)
    }

    /// The client's own certificate and key, if it has them.
    fn identity(&self, provider: &CryptoProvider) -> Result<Option<CertifiedKey>, String> {
        let certificate = self.certificate.clone().or_else(|| self.default_file("postgresql.crt"));
        let (certificate, key) = match (certificate, self.key.clone()) {
            (None, None) => return Ok(None),
            (None, Some(_)) => return Err("`sslkey` has no certificate; name that in `sslcert`".to_owned()),
            (Some(certificate), key) => (certificate, key.or_else(|| self.default_file("postgresql.key"))),
        };
        let key = key.ok_or_else(|| {
            format!("the client certificate {} has no key; name that in `sslkey`", certificate.display())
        })?;
        let private = PrivateKeyDer::from_pem_slice(&read("sslkey", &key)?).ok();
        let private = private.and_then(|private| provider.key_provider.load_private_key(private).ok());
        let private = private.ok_or_else(|| {
            format!(
                "`sslkey` {} holds no usable key; it must be in PEM form, with no passphrase",
                key.display()
            )
        })?;
        let identity = CertifiedKey::new(certificates("sslcert", &certificate)?, private);
        // Any other error only means that rustls cannot parse the certificate, which the server may still accept.
        if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            return Err(format!(
                "`sslkey` {} is not the key of {}; name a matching pair",
                key.display(),
                certificate.display()
            ));
        }
        Ok(Some(identity))
    }
}

fn read(parameter: &str, path: &Path) -> Result<Vec<u8>, String> {
    read_file(path, MAX_PEM_BYTES)
        .map_err(|cause| format!("cannot read {}: {cause}; check `{parameter}`", path.display()))
}

fn certificates(parameter: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(parameter, path)?).collect();
    (found.ok().filter(|found| !found.is_empty()))
        .ok_or_else(|| format!("{} holds no certificate in PEM form; check `{parameter}`", path.display()))
}
