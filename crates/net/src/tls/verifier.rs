//! Judges the server's certificate as database clients do, which differs from the web's rules.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::{Certificate, der::Decode};

use super::certificate;

#[derive(Debug)]
pub(super) struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    anchors: RootCertStore,
}

impl Trust {
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(certificates.iter().cloned());
        Self { certificates, anchors }
    }
}

#[derive(Debug)]
pub(super) struct Verifier {
    /// `None` accepts any issuer.
    pub trust: Option<Trust>,
    /// `None` accepts any name.
    pub host_name: Option<String>,
    pub roots_setting: &'static str,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn verify_issuer(
        &self,
        server: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), Error> {
        let Some(trust) = &self.trust else { return Ok(()) };
        // A self-signed certificate used as its own root, as PostgreSQL's manual suggests.
        if trust.certificates.contains(server) {
            let validity = decode(server)?.tbs_certificate.validity;
            let [from, until] = [validity.not_before, validity.not_after]
                .map(|time| time.to_unix_duration().as_secs());
            let is_current = (from..=until).contains(&now.as_secs());
            return if is_current { Ok(()) } else { Err(CertificateError::Expired.into()) };
        }
        rustls::client::verify_server_cert_signed_by_trust_anchor(
            &ParsedCertificate::try_from(server)?,
            &trust.anchors,
            intermediates,
            now,
            self.algorithms.all,
        )
    }

    /// rustls's own helpers refuse version 1 certificates, which `sslmode=require` must accept.
    fn verify_tls12(
        &self,
        message: &[u8],
        server: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = decode(server)?.tbs_certificate.subject_public_key_info.subject_public_key;
        (self.algorithms.mapping.iter())
            .filter(|(scheme, _)| *scheme == signed.scheme)
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|it| it.verify_signature(key.raw_bytes(), message, signed.signature()).is_ok())
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _sni_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify_issuer(server, intermediates, now).map_err(|error| {
            Error::General(format!(
                "the server is not trusted ({error}); check {}",
                self.roots_setting
            ))
        })?;
        match &self.host_name {
            Some(host) if !certificate::names_host(&decode(server)?, host) => Err(Error::General(
                format!("the server's certificate is not for {host}; connect by a name it lists"),
            )),
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_tls12(message, server, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = decode(server)?.tbs_certificate.subject_public_key_info;
        let key =
            x509_cert::der::Encode::to_der(&key).map_err(|_| CertificateError::BadEncoding)?;
        rustls::crypto::verify_tls13_signature_with_raw_key(
            message,
            &key.into(),
            signed,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn decode(der: &CertificateDer) -> Result<Certificate, Error> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding.into())
}
