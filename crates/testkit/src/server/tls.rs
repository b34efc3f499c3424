//! A throwaway certificate authority and a server certificate from it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::programs::give_to_server;

pub(crate) const AUTHORITY_FILE: &str = "root.crt";

/// Writes the files under the names that PostgreSQL looks for by default.
pub(crate) fn write_certificates(data: &Path) {
    for (name, text) in generate().expect("generate certificates") {
        let path = data.join(name);
        fs::write(&path, text).expect("write a certificate");
        fs::set_permissions(&path, Permissions::from_mode(0o600)).expect("protect a certificate");
        give_to_server(&path);
    }
}

fn generate() -> Result<[(&'static str, String); 3], rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let key = KeyPair::generate()?;
    let mut server = CertificateParams::new(["localhost".to_owned()])?;
    server.distinguished_name.push(DnType::CommonName, "localhost");
    Ok([
        (AUTHORITY_FILE, authority.pem()),
        ("server.crt", server.signed_by(&key, &authority)?.pem()),
        ("server.key", key.serialize_pem()),
    ])
}
