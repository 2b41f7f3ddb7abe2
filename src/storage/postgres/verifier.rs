//! Checks the database server's certificate by libpq's rules, which are wider than those of the web.

use std::error::Error as _;
use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, OtherError, RootCertStore, SignatureScheme};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate, Version};

type Checked<T> = Result<T, rustls::Error>;

#[derive(Debug)]
pub(super) struct Verifier {
    /// Without this, the connection is encrypted but any server is accepted.
    pub(super) trust: Option<Trust>,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

/// The certificates that are trusted, and whether the server's must also name the host.
#[derive(Debug)]
pub(super) struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    checks_name: bool,
}

impl Trust {
    pub(super) fn new(certificates: Vec<CertificateDer<'static>>, checks_name: bool) -> Result<Self, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        if roots.is_empty() {
            return Err(
                "no usable root certificate was found; name a file of them in `sslrootcert`".to_owned()
            );
        }
        Ok(Self { certificates, roots, checks_name })
    }
}

/// The server's certificate is of X.509 version 1, which rustls cannot read.
#[derive(Debug, thiserror::Error)]
#[error("X.509 version 1")]
struct Version1;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        let fields = fields_of(own);
        if fields.as_ref().is_some_and(|fields| fields.version == Version::V1) {
            return Err(CertificateError::Other(OtherError(Arc::new(Version1))).into());
        }
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(own)?;
        match fields.as_ref().filter(|_| trust.certificates.iter().any(|trusted| **trusted == **own)) {
            // A self-signed certificate is usually marked as a CA, and the check of a chain refuses that of a server.
            Some(fields) => check_dates(fields, now)?,
            None => verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &trust.roots,
                others,
                now,
                self.algorithms.all,
            )?,
        }
        // rustls holds only alternative names to an issuer's name constraints.
        let by_common_name = || {
            !others.iter().any(has_name_constraints) && fields.is_some_and(|fields| is_named(&fields, name))
        };
        match verify_server_name(&parsed, name) {
            Err(wrong_name) if trust.checks_name && !by_common_name() => Err(wrong_name),
            _ => Ok(ServerCertVerified::assertion()),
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

fn fields_of(certificate: &CertificateDer<'_>) -> Option<TbsCertificate> {
    Certificate::from_der(certificate).ok().map(|certificate| certificate.tbs_certificate)
}

fn has_name_constraints(certificate: &CertificateDer<'_>) -> bool {
    fields_of(certificate).is_none_or(|fields| fields.filter::<NameConstraints>().next().is_some())
}

fn check_dates(fields: &TbsCertificate, now: UnixTime) -> Result<(), CertificateError> {
    if now.as_secs() < fields.validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > fields.validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

/// Whether the certificate has no alternative name for a host, and its common name is that of this host. A leading `*`
/// stands for one label of a DNS name.
fn is_named(fields: &TbsCertificate, host: &ServerName<'_>) -> bool {
    let is_of_host = |name: &GeneralName| matches!(name, GeneralName::DnsName(_) | GeneralName::IpAddress(_));
    if fields
        .filter::<SubjectAltName>()
        .any(|found| found.ok().is_none_or(|(_, all)| all.0.iter().any(is_of_host)))
    {
        return false;
    }
    let mut attributes = fields.subject.0.iter().flat_map(|part| part.0.iter());
    let Some(common) = attributes.find(|attribute| attribute.oid == COMMON_NAME) else { return false };
    let (common, text) = (common.value.value(), host.to_str());
    match (common.strip_prefix(b"*."), host) {
        (Some(domain), ServerName::DnsName(_)) => {
            text.split_once('.').is_some_and(|(_, rest)| rest.as_bytes().eq_ignore_ascii_case(domain))
        }
        _ => text.as_bytes().eq_ignore_ascii_case(common),
    }
}

/// If a connection failed because the server's certificate was refused, says what to do about that.
pub(super) fn refused_certificate(failure: &tokio_postgres::Error) -> Option<&'static str> {
    let cause = failure.source()?.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref::<rustls::Error>()?;
    let rustls::Error::InvalidCertificate(fault) = cause else { return None };
    Some(match fault {
        CertificateError::Other(OtherError(cause)) if cause.is::<Version1>() => {
            "the server's certificate is of X.509 version 1, which sedulo cannot read. Issue it again with an \
             extension such as subjectAltName, which makes it version 3"
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            "connect by a name that is in the server's certificate"
        }
        _ => "check that the server's certificate is in date, and that it or its CA is in `sslrootcert`",
    })
}
