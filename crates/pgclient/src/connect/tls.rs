//! Turns libpq's TLS settings and files into a handshake.

use std::os::unix::fs::MetadataExt;
use std::{fs, path::Path};

use segue_net::tls::{self, CertificateDer, Policy, TlsStream, read_certificates, unusable};

use crate::config::{Roots, SslMode, TlsOptions};
use crate::wire::Transport;
use crate::{Error, Result};

pub(super) async fn handshake(
    stream: Box<dyn Transport>,
    host_name: &str,
    options: &TlsOptions,
) -> Result<TlsStream<Box<dyn Transport>>> {
    let policy = Policy {
        roots: root_certificates(options)?,
        roots_setting: "sslrootcert",
        verifies_name: options.mode == SslMode::VerifyFull,
        identity: client_identity(options)?,
        sni: options.sni,
        only_tls13: options.only_tls13,
        application_protocol: Some("postgresql"),
    };
    Ok(tls::handshake(stream, host_name, policy).await?)
}

/// As in libpq, a root file that exists is enforced in every mode, even `require`.
fn root_certificates(options: &TlsOptions) -> Result<Option<Vec<CertificateDer<'static>>>> {
    let missing = match &options.roots {
        Roots::System => return Ok(Some(tls::system_roots())),
        Roots::File(path) if path.exists() => {
            if let Some(list) = options.revocation_list.as_deref().filter(|list| list.exists()) {
                return Err(unusable(list, "revocation lists are not supported").into());
            }
            return Ok(Some(read_certificates(path)?));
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

fn client_identity(options: &TlsOptions) -> Result<Option<(&Path, &Path)>> {
    let Some(certificate) = options.certificate.as_deref().filter(|path| path.exists()) else {
        return Ok(None);
    };
    let key = options.key.as_deref().ok_or_else(|| unusable(certificate, "sslkey is not set"))?;
    let metadata = fs::metadata(key).map_err(|error| unusable(key, error))?;
    // A key that root owns may be shared with a group.
    let forbidden = if metadata.uid() == 0 { 0o037 } else { 0o077 };
    if metadata.mode() & forbidden != 0 {
        return Err(unusable(key, "others can access this key; run chmod 600 on it").into());
    }
    Ok(Some((certificate, key)))
}
