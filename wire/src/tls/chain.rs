//! Whether a server's certificate leads to a trusted root.
//!
//! An ordinary certificate goes to rustls. libpq also accepts three kinds that the web has given
//! up: version 1, marked as a CA, and named only in the CN. Those take the walk below.

use rustls::CertificateError::{
    BadSignature, Expired, InvalidPurpose, NotValidYet, UnhandledCriticalExtension, UnknownIssuer,
};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, TrustAnchor, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error, RootCertStore};

use super::x509::{Certificate, is_signed_by};

const MAX_INTERMEDIATES: usize = 6;

type Algorithms<'a> = &'a [&'a dyn SignatureVerificationAlgorithm];

#[derive(Debug)]
pub(super) enum Roots {
    /// Mozilla's list, built in.
    Public,
    /// As in OpenSSL, only the self-signed ones are roots. The others may complete a chain.
    Listed(Vec<CertificateDer<'static>>),
}

impl Roots {
    pub(super) fn verify(
        &self,
        leaf: &Certificate<'_>,
        sent: &[CertificateDer<'_>],
        now: UnixTime,
        algorithms: Algorithms<'_>,
    ) -> Result<(), Error> {
        let mut anchors = RootCertStore::empty();
        let mut intermediates = sent.to_vec();
        match self {
            Self::Public => anchors.roots = webpki_roots::TLS_SERVER_ROOTS.into(),
            Self::Listed(listed) => {
                for certificate in listed.iter().filter_map(|der| Certificate::parse(der)) {
                    if certificate.issuer != certificate.subject {
                        intermediates.push(certificate.der.into());
                    } else if certificate.der == leaf.der {
                        // The server shows a listed root as its own certificate. No signature needs
                        // checking, since the handshake proves that the server holds the key.
                        return Ok(check_alone(leaf, now)?);
                    } else if certificate.extensions.is_ca != Some(false)
                        && check_dates(&certificate, now).is_ok()
                    {
                        anchors.add_parsable_certificates([certificate.der.into()]);
                    }
                }
            }
        }
        if leaf.extensions.is_ca == Some(true) || leaf.extensions.dns_names.is_empty() {
            return Ok(walk(leaf, &intermediates, &anchors.roots, now, algorithms)?);
        }
        let leaf = leaf.der.into();
        let leaf = ParsedCertificate::try_from(&leaf)?;
        verify_server_cert_signed_by_trust_anchor(&leaf, &anchors, &intermediates, now, algorithms)
    }
}

/// Follows signatures up to a root. An issuer with name constraints is never followed, since they
/// are not evaluated here.
fn walk(
    leaf: &Certificate<'_>,
    intermediates: &[CertificateDer<'_>],
    anchors: &[TrustAnchor<'_>],
    now: UnixTime,
    algorithms: Algorithms<'_>,
) -> Result<(), CertificateError> {
    let issuers: Vec<_> = intermediates.iter().filter_map(|der| Certificate::parse(der)).collect();
    let mut current = leaf;
    let mut fault = UnknownIssuer;
    for below in 0..=MAX_INTERMEDIATES {
        check_alone(current, now)?;
        let mut is_issuer = |subject: &[u8], key: &[u8]| {
            subject == current.issuer && {
                let signed = algorithms.iter().any(|algorithm| {
                    *algorithm.signature_alg_id() == *current.signature_algorithm
                        && is_signed_by(key, *algorithm, current.signed, current.signature)
                });
                fault = if signed { UnknownIssuer } else { BadSignature };
                signed
            }
        };
        if anchors.iter().any(|root| {
            root.name_constraints.is_none()
                && is_issuer(&root.subject, &root.subject_public_key_info)
        }) {
            return Ok(());
        }
        // After a renewal the list may hold an issuer twice, expired and current, with one key.
        // The current certificate is preferred.
        let issuer = (issuers.iter())
            .filter(|issuer| issuer.der != current.der && issuer.extensions.may_issue(below))
            .filter(|issuer| is_issuer(issuer.subject, issuer.key_info.contents))
            .min_by_key(|issuer| check_dates(issuer, now).is_err());
        let Some(issuer) = issuer else { break };
        current = issuer;
    }
    Err(fault)
}

/// The checks that need no other certificate.
fn check_alone(certificate: &Certificate<'_>, now: UnixTime) -> Result<(), CertificateError> {
    if certificate.extensions.has_unknown_critical {
        return Err(UnhandledCriticalExtension);
    }
    if certificate.extensions.excludes_servers {
        return Err(InvalidPurpose);
    }
    check_dates(certificate, now)
}

fn check_dates(certificate: &Certificate<'_>, now: UnixTime) -> Result<(), CertificateError> {
    match now.as_secs() {
        now if now < certificate.not_before => Err(NotValidYet),
        now if now > certificate.not_after => Err(Expired),
        _ => Ok(()),
    }
}
