//! The client's side of a TLS handshake.

mod certificate;
mod verifier;

use std::{fmt::Display, fs, io, net::Ipv4Addr, path::Path, sync::Arc};

use rustls::crypto::CryptoProvider;
pub use rustls::pki_types::CertificateDer;
use rustls::pki_types::{PrivateKeyDer, ServerName, pem::PemObject};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, version};
use tokio_rustls::TlsConnector;
pub use tokio_rustls::client::TlsStream;

pub use self::certificate::binding_hash;
use self::verifier::{Trust, Verifier};
use crate::Stream;

/// Whom to trust, and what to present.
pub struct Policy<'a> {
    /// `None` accepts any issuer.
    pub roots: Option<Vec<CertificateDer<'static>>>,
    /// What the user calls the roots, for the error that doubts them.
    pub roots_setting: &'static str,
    pub verifies_name: bool,
    /// The files of the client's certificate and key.
    pub identity: Option<(&'a Path, &'a Path)>,
    pub sni: bool,
    pub only_tls13: bool,
    pub application_protocol: Option<&'static str>,
}

pub async fn handshake<S: Stream>(
    stream: S,
    host_name: &str,
    policy: Policy<'_>,
) -> io::Result<TlsStream<S>> {
    let connector = TlsConnector::from(Arc::new(client_config(host_name, policy)?));
    // This name serves only for SNI, which an address turns off; the verifier has its own.
    let sni_name = ServerName::try_from(host_name.to_owned())
        .unwrap_or_else(|_| ServerName::from(Ipv4Addr::UNSPECIFIED));
    connector.connect(sni_name, stream).await
}

/// The reason, if the error is an alert, a refused certificate or an unusable file.
pub fn failure(error: &io::Error) -> Option<String> {
    Some(match error.get_ref()?.downcast_ref()? {
        rustls::Error::General(reason) => reason.clone(),
        other => other.to_string(),
    })
}

pub fn system_roots() -> Vec<CertificateDer<'static>> {
    rustls_native_certs::load_native_certs().certs
}

pub fn read_certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| unusable(path, error))?;
    if certificates.is_empty() {
        return Err(unusable(path, "it holds no PEM certificate"));
    }
    Ok(certificates)
}

pub fn unusable(path: &Path, reason: impl Display) -> io::Error {
    io::Error::other(rustls::Error::General(format!("cannot use {}: {reason}", path.display())))
}

fn client_config(host_name: &str, policy: Policy) -> io::Result<ClientConfig> {
    #[allow(
        deprecated,
        reason = "ring lacks only post-quantum key exchange, and is light to build"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = Verifier {
        trust: policy.roots.map(Trust::new),
        host_name: policy.verifies_name.then(|| host_name.to_owned()),
        roots_setting: policy.roots_setting,
        algorithms: provider.signature_verification_algorithms,
    };
    let identity = policy.identity.map(|files| read_identity(files, &provider)).transpose()?;
    let versions = if policy.only_tls13 { &[&version::TLS13][..] } else { rustls::ALL_VERSIONS };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = policy.sni;
    config.alpn_protocols.extend(policy.application_protocol.map(Vec::from));
    Ok(config)
}

fn read_identity(
    (certificate, path): (&Path, &Path),
    provider: &CryptoProvider,
) -> io::Result<CertifiedKey> {
    let bytes = fs::read(path).map_err(|error| unusable(path, error))?;
    let key = (PrivateKeyDer::from_pem_slice(&bytes).ok())
        .or_else(|| PrivateKeyDer::try_from(bytes).ok())
        .ok_or_else(|| unusable(path, "it is not an unencrypted private key"))?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| unusable(path, error))?;
    Ok(CertifiedKey::new(read_certificates(certificate)?, key))
}
