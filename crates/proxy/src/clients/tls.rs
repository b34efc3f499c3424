//! The proxy's own certificate.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use segue_core::{Error, Result};
use tokio_rustls::TlsAcceptor;

pub fn acceptor(
    chain_file: &Path,
    key_file: &Path,
    application: Option<&str>,
) -> Result<TlsAcceptor> {
    let chain: Vec<_> = CertificateDer::pem_file_iter(chain_file)
        .and_then(Iterator::collect)
        .map_err(|error| unusable(chain_file, error))?;
    if chain.is_empty() {
        return Err(unusable(chain_file, "it holds no certificate"));
    }
    let key = PrivateKeyDer::from_pem_file(key_file).map_err(|error| unusable(key_file, error))?;
    #[allow(
        deprecated,
        reason = "ring lacks only post-quantum key exchange, and is light to build"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| unusable(key_file, error))?;
    config.alpn_protocols.extend(application.map(Vec::from));
    Ok(TlsAcceptor::from(Arc::new(config)))
}

fn unusable(path: &Path, reason: impl Display) -> Error {
    Error::usage(format!("cannot use {} for TLS: {reason}", path.display()))
        .hint("give a certificate chain and its unencrypted key, both in PEM")
}
