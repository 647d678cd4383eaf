//! Sets up TLS for the database. The server's certificate is verified against the system's roots,
//! or against the file that `sslrootcert` names.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use rustls_platform_verifier::BuilderVerifierExt;

use super::settings::ConnectionSettings;
use crate::JournalError;
use crate::journal::store::Result;

const NO_ROOTS: &str = "the system has no root certificates to check the database by: name its \
                        authority's with sslrootcert=FILE in the URL";
const BAD_ROOTS: &str =
    "the database's sslrootcert or PGSSLROOTCERT is no readable file of PEM certificates";
/// The DER encoding of OID 2.5.4.3, which identifies a subject's common name.
const COMMON_NAME: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];

pub(super) fn config(settings: &ConnectionSettings) -> Result<ClientConfig> {
    let mut config = config_with_roots(settings)?;
    // A server accepts `sslnegotiation=direct` only from a client that names this protocol.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(config)
}

fn config_with_roots(settings: &ConnectionSettings) -> Result<ClientConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|_| JournalError::Location("TLS cannot be set up"))?;
    let Some(file) = &settings.root_file else {
        let builder =
            builder.with_platform_verifier().map_err(|_| JournalError::Location(NO_ROOTS))?;
        return Ok(builder.with_no_client_auth());
    };
    let found =
        CertificateDer::pem_file_iter(file).map_err(|_| JournalError::Location(BAD_ROOTS))?;
    let certificates: Vec<_> = found.map_while(std::result::Result::ok).collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    if roots.is_empty() {
        return Err(JournalError::Location(BAD_ROOTS));
    }
    let verifier =
        RootFileVerifier { certificates, roots, verifies_name: settings.verifies_name, algorithms };
    Ok(builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

/// Verifies a server's certificate against the file in `sslrootcert`. Unlike the verifier of
/// rustls, it can skip the name check for `verify-ca`, and it accepts a self-signed certificate
/// that is itself in the file.
#[derive(Debug)]
struct RootFileVerifier {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    verifies_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for RootFileVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> std::result::Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let is_in_the_file = self.certificates.iter().any(|named| named == certificate);
        let chain_result = verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        );
        match chain_result {
            // `openssl req -x509` marks a self-signed certificate as an authority. webpki objects
            // to that only after it has checked the validity period, so ignoring this error does
            // not admit an expired certificate.
            Err(error)
                if is_in_the_file
                    && webpki_error(&error) == Some(&webpki::Error::CaUsedAsEndEntity) => {}
            verified => verified?,
        }
        if self.verifies_name && !(is_in_the_file && has_only_the_common_name(certificate, host)) {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Whether the certificate has no DNS names, and has `host` as its subject's common name.
///
/// PostgreSQL's manual makes self-signed certificates in this form, and rustls ignores the common
/// name. Searching the subject's bytes is safe only because the user has listed this very
/// certificate in `sslrootcert`.
fn has_only_the_common_name(certificate: &CertificateDer<'_>, host: &ServerName<'_>) -> bool {
    let Ok(parsed) = webpki::EndEntityCert::try_from(certificate) else { return false };
    let host = host.to_str();
    let is_the_host = |attribute: &[u8]| match attribute.strip_prefix(&COMMON_NAME) {
        Some([_string_type, length, name @ ..]) => {
            usize::from(*length) == host.len() && name.eq_ignore_ascii_case(host.as_bytes())
        }
        _ => false,
    };
    parsed.valid_dns_names().next().is_none()
        && parsed.subject().windows(COMMON_NAME.len() + 2 + host.len()).any(is_the_host)
}

fn webpki_error(error: &rustls::Error) -> Option<&webpki::Error> {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref(),
        _ => None,
    }
}

/// Returns why the server's certificate was refused and what to do about it, for the cases in which
/// the error of rustls does not say.
pub(super) fn explain(error: &rustls::Error) -> Option<String> {
    use CertificateError::{NotValidForName, NotValidForNameContext, UnknownIssuer};
    const UNTRUSTED: &str = "its certificate is not from an authority that is trusted: name that \
                             authority's certificate, or a self-signed one itself, with sslrootcert=FILE";
    Some(match (error, webpki_error(error)) {
        (_, Some(webpki::Error::UnsupportedCertVersion)) => {
            "its certificate has X.509 version 1, which is not accepted: issue it again with a host \
             name, as by giving `openssl x509 -req` an -extfile that has subjectAltName=DNS:HOST"
                .to_owned()
        }
        (_, Some(webpki::Error::CaUsedAsEndEntity))
        | (rustls::Error::InvalidCertificate(UnknownIssuer), _) => UNTRUSTED.to_owned(),
        (rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }), _) => {
            format!("{error}. If its authority signs for no other server, sslmode=verify-ca with sslrootcert=FILE leaves the name unchecked")
        }
        _ => return None,
    })
}
