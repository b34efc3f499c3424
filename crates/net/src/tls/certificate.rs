//! What a server's certificate says: the hosts it names, and its hash for channel binding.

use std::net::IpAddr;

use ring::digest;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::{rfc4519, rfc5912};
use x509_cert::ext::pkix::{SubjectAltName, name::GeneralName};

/// libpq's rule: the common name counts only if no alternative name is of the host's kind.
pub(super) fn names_host(certificate: &Certificate, host: &str) -> bool {
    let certificate = &certificate.tbs_certificate;
    let Ok(extension) = certificate.get::<SubjectAltName>() else { return false };
    let address = host.parse().ok().map(|address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    });
    let mut use_common_name = true;
    for name in extension.iter().flat_map(|(_, names)| &names.0) {
        match name {
            GeneralName::DnsName(pattern) if matches_name(pattern.as_str(), host) => return true,
            GeneralName::IpAddress(ip) if address.as_deref() == Some(ip.as_bytes()) => return true,
            GeneralName::DnsName(_) => use_common_name &= address.is_some(),
            GeneralName::IpAddress(_) => use_common_name &= address.is_none(),
            _ => {}
        }
    }
    let mut subject = certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let common_name = subject.find(|attribute| attribute.oid == rfc4519::CN);
    let common_name = common_name.and_then(|name| str::from_utf8(name.value.value()).ok());
    use_common_name && common_name.is_some_and(|pattern| matches_name(pattern, host))
}

/// A leading `*` stands for exactly one label.
fn matches_name(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => {
            !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest)
        }
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

/// `tls-server-end-point` of RFC 5929, or `None` if the signature algorithm does not fix a hash.
pub fn binding_hash(der: &[u8]) -> Option<Vec<u8>> {
    let algorithm = match Certificate::from_der(der).ok()?.signature_algorithm.oid {
        rfc5912::MD_5_WITH_RSA_ENCRYPTION
        | rfc5912::SHA_1_WITH_RSA_ENCRYPTION
        | rfc5912::SHA_256_WITH_RSA_ENCRYPTION
        | rfc5912::ECDSA_WITH_SHA_256 => &digest::SHA256,
        rfc5912::SHA_384_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_384 => &digest::SHA384,
        rfc5912::SHA_512_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_512 => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(algorithm, der).as_ref().to_vec())
}

#[cfg(test)]
mod tests {
    use super::matches_name;

    #[test]
    fn a_wildcard_covers_one_label() {
        assert!(matches_name("*.example.com", "DB.Example.com"));
        for host in ["example.com", ".example.com", "a.b.example.com", "db.example.com.org"] {
            assert!(!matches_name("*.example.com", host), "{host}");
        }
    }
}
