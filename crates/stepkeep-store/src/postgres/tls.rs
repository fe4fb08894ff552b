//! How far a server's certificate is checked, by libpq's rules.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;
use webpki::RawPublicKeyEntity;
use x509_cert::der::{Decode, Encode};

use crate::{Result, StoreError};

#[derive(Default)]
pub(super) struct Trust {
    pub(super) checks_issuer: bool,
    pub(super) checks_name: bool,
    /// A file of authorities. The default, also called `system`, is the system's.
    pub(super) root: Option<String>,
    /// The client's own.
    pub(super) certificate: Option<String>,
    pub(super) key: Option<String>,
}

impl Trust {
    pub(super) fn connector(self) -> Result<MakeRustlsConnect> {
        #[allow(deprecated, reason = "the post-quantum alternative, aws-lc, takes minutes to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let own_roots = self.root.as_deref().filter(|root| *root != "system").map(certificates).transpose()?;
        let issuer: Option<Arc<dyn ServerCertVerifier>> = match &own_roots {
            _ if !self.checks_issuer => None,
            None => Some(Arc::new(
                rustls_platform_verifier::Verifier::new(provider.clone())
                    .map_err(unusable("the system's certificates"))?,
            )),
            Some(own) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(own.iter().cloned());
                Some(
                    WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
                        .build()
                        .map_err(unusable("`sslrootcert`"))?,
                )
            }
        };
        // Anyone can have a certificate from one of the system's authorities, so only its name means anything.
        let checks_name = self.checks_name || own_roots.is_none();
        let verifier =
            Verifier { issuer, checks_name, pinned: own_roots.unwrap_or_default(), provider: provider.clone() };
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(unusable("TLS"))?;
        let config = config.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        Ok(MakeRustlsConnect::new(match (&self.certificate, &self.key) {
            (None, None) => config.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key).map_err(unusable(key))?;
                config.with_client_auth_cert(certificates(certificate)?, key).map_err(unusable("`sslkey`"))?
            }
            _ => return Err(StoreError::BadUrl("`sslcert` and `sslkey` go together".into())),
        }))
    }
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(unusable(file))
}

fn unusable<E: std::fmt::Display>(what: &str) -> impl Fn(E) -> StoreError {
    move |error| StoreError::BadUrl(format!("cannot use {what}: {error}"))
}

/// `rustls` reads only certificates of version 3, and `openssl x509 -req` often makes one of version 1.
fn public_key(certificate: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    if let Ok(parsed) = ParsedCertificate::try_from(certificate) {
        return Ok(parsed.subject_public_key_info());
    }
    let key = x509_cert::Certificate::from_der(certificate)
        .and_then(|old| old.tbs_certificate.subject_public_key_info.to_der());
    Ok(key.map_err(|_| CertificateError::BadEncoding)?.into())
}

#[derive(Debug)]
struct Verifier {
    /// With none, the connection is encrypted and the server is not identified.
    issuer: Option<Arc<dyn ServerCertVerifier>>,
    checks_name: bool,
    /// A server's own certificate may be given as its authority.
    pinned: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let checked = match &self.issuer {
            None => Ok(()),
            // It looks at the dates first, and at the name last.
            Some(issuer) => match issuer.verify_server_cert(certificate, intermediates, name, ocsp, now) {
                Err(Error::InvalidCertificate(CertificateError::Other(_) | CertificateError::UnknownIssuer))
                    if self.pinned.contains(certificate) =>
                {
                    verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
                }
                checked => checked.map(drop),
            },
        };
        match checked {
            Ok(()) => Ok(ServerCertVerified::assertion()),
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if !self.checks_name => Ok(ServerCertVerified::assertion()),
            Err(error) => Err(error),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 one scheme can stand for several algorithms.
        let mut algorithms = self
            .provider
            .signature_verification_algorithms
            .mapping
            .iter()
            .filter(|(scheme, _)| *scheme == signature.scheme)
            .flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signature.signature()).is_ok()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
