//! Turns libpq's TLS settings and files into a handshake.

use std::os::unix::fs::MetadataExt;
use std::{fmt::Display, fs, net::Ipv4Addr, path::Path, sync::Arc};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, version};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::verifier::{Trust, Verifier};
use crate::config::{Roots, SslMode, TlsOptions};
use crate::wire::Transport;
use crate::{Error, Result};

pub(super) async fn handshake(
    stream: Box<dyn Transport>,
    host_name: &str,
    options: &TlsOptions,
) -> Result<TlsStream<Box<dyn Transport>>> {
    let connector = TlsConnector::from(Arc::new(client_config(host_name, options)?));
    // This name serves only for SNI, which an address turns off; the verifier has its own.
    let sni_name = ServerName::try_from(host_name.to_owned())
        .unwrap_or_else(|_| ServerName::from(Ipv4Addr::UNSPECIFIED));
    Ok(connector.connect(sni_name, stream).await?)
}

fn client_config(host_name: &str, options: &TlsOptions) -> Result<ClientConfig> {
    #[allow(
        deprecated,
        reason = "ring lacks only post-quantum key exchange, and is light to build"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = Verifier {
        trust: root_certificates(options)?.map(Trust::new),
        host_name: (options.mode == SslMode::VerifyFull).then(|| host_name.to_owned()),
        algorithms: provider.signature_verification_algorithms,
    };
    let identity = client_identity(options, &provider)?;
    let versions = if options.only_tls13 { &[&version::TLS13][..] } else { rustls::ALL_VERSIONS };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)
        .map_err(|error| Error::Tls(error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = options.sni;
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(config)
}

/// As in libpq, a root file that exists is enforced in every mode, even `require`.
fn root_certificates(options: &TlsOptions) -> Result<Option<Vec<CertificateDer<'static>>>> {
    let missing = match &options.roots {
        Roots::System => return Ok(Some(rustls_native_certs::load_native_certs().certs)),
        Roots::File(path) if path.exists() => {
            if let Some(list) = options.revocation_list.as_deref().filter(|list| list.exists()) {
                return Err(unusable(list, "revocation lists are not supported"));
            }
            return read_certificates(path).map(Some);
        }
        _ if options.mode < SslMode::VerifyCa => return Ok(None),
        Roots::File(path) => path.as_path(),
        Roots::Unknown => Path::new("~/.postgresql/root.crt"),
    };
    Err(Error::Tls(format!(
        "the root certificate file {} does not exist; set sslrootcert to a file or to system",
        missing.display()
    )))
}

fn client_identity(
    options: &TlsOptions,
    provider: &CryptoProvider,
) -> Result<Option<CertifiedKey>> {
    let Some(certificate) = options.certificate.as_deref().filter(|path| path.exists()) else {
        return Ok(None);
    };
    let path = options.key.as_deref().ok_or_else(|| unusable(certificate, "sslkey is not set"))?;
    let metadata = fs::metadata(path).map_err(|error| unusable(path, error))?;
    // A key that root owns may be shared with a group.
    let forbidden = if metadata.uid() == 0 { 0o037 } else { 0o077 };
    if metadata.mode() & forbidden != 0 {
        return Err(unusable(path, "others can access this key; run chmod 600 on it"));
    }
    let bytes = fs::read(path).map_err(|error| unusable(path, error))?;
    let key = (PrivateKeyDer::from_pem_slice(&bytes).ok())
        .or_else(|| PrivateKeyDer::try_from(bytes).ok())
        .ok_or_else(|| unusable(path, "it is not an unencrypted private key"))?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| unusable(path, error))?;
    Ok(Some(CertifiedKey::new(read_certificates(certificate)?, key)))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| unusable(path, error))?;
    if certificates.is_empty() {
        return Err(unusable(path, "it holds no PEM certificate"));
    }
    Ok(certificates)
}

fn unusable(path: &Path, reason: impl Display) -> Error {
    Error::Tls(format!("cannot use {}: {reason}", path.display()))
}
