//! Reads the root and client certificates into rustls settings.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::chain::Roots;
use super::handshake::{ALPN, Tls};
use super::options::{RootSource, SslMode, TlsOptions};
use super::verifier::Verifier;
use super::x509::Certificate;
use crate::environment::{is_exposed, read_text};
use crate::failure::{Cause, ConnectStep, Failure};

const BOM: &[u8] = "\u{feff}".as_bytes();

/// The length and time of change of each file, so that a renewed certificate is picked up.
type Stamps = [Option<(u64, SystemTime)>; 3];

/// The settings last built, for as long as their files stay the same.
#[derive(Default)]
pub(crate) struct SetupCache(Mutex<Option<(Stamps, Tls)>>);

impl SetupCache {
    pub(crate) fn current(&self, options: &TlsOptions) -> Result<Tls, Failure> {
        let files = [options.root_file(), options.certificate.as_deref(), options.key.as_deref()];
        let stamps = files.map(|path| {
            let file = fs::metadata(path?).ok()?;
            Some((file.len(), file.modified().ok()?))
        });
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, tls)) = last.as_ref().filter(|(built_from, _)| *built_from == stamps) {
            return Ok(tls.clone());
        }
        let tls =
            build(options).map_err(|reason| ConnectStep::Tls.failed(Cause::Handshake, reason))?;
        *last = Some((stamps, tls.clone()));
        Ok(tls)
    }
}

fn build(options: &TlsOptions) -> Result<Tls, String> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
    let mut provider = ring::default_provider();
    // Before 18 Postgres takes only this group by default. Offering another first costs a round trip.
    provider.kx_groups =
        vec![ring::kx_group::SECP256R1, ring::kx_group::X25519, ring::kx_group::SECP384R1];
    let verifier =
        Verifier { roots: roots(options)?, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(&options.versions)
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut client = match identity(options)? {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    };
    client.alpn_protocols = vec![ALPN.into()];
    client.enable_sni = options.sni;
    // Postgres never resumes a session.
    client.resumption = Resumption::disabled();
    Ok(Tls {
        client: Arc::new(client),
        checks_name: options.mode == SslMode::VerifyFull,
        direct: options.direct,
    })
}

/// `None` if the chain goes unchecked.
fn roots(options: &TlsOptions) -> Result<Option<Roots>, String> {
    if let Some(path) = options.root_file().filter(|path| path.exists()) {
        if options.revocations.as_deref().is_some_and(Path::exists) {
            return Err("revocation lists are not supported; remove ~/.postgresql/root.crl".into());
        }
        return Ok(Some(Roots::Listed(certificates(path, "sslrootcert")?)));
    }
    match (&options.roots, options.mode) {
        (RootSource::System, _) => {
            Ok(Some(Roots::Listed(rustls_native_certs::load_native_certs().certs)))
        }
        (RootSource::Default(_), SslMode::VerifyFull) => Ok(Some(Roots::Public)),
        (_, SslMode::VerifyCa | SslMode::VerifyFull) => Err("the root certificate file does not \
            exist; point sslrootcert at the file with the server's root certificate"
            .into()),
        _ => Ok(None),
    }
}

/// The client's certificate and key. As in libpq, a missing certificate file means none.
fn identity(options: &TlsOptions) -> Result<Option<CertifiedKey>, String> {
    let Some(path) = options.certificate.as_deref().filter(|path| path.exists()) else {
        return Ok(None);
    };
    let chain = certificates(path, "sslcert")?;
    let path = options.key.as_deref().ok_or("sslcert needs sslkey")?;
    if is_exposed(path, true) {
        return Err("others have access to the sslkey file; chmod 600 it".into());
    }
    let bytes = fs::read(path).map_err(|error| format!("sslkey cannot be read: {error}"))?;
    let key = PrivateKeyDer::from_pem_slice(bytes.strip_prefix(BOM).unwrap_or(&bytes))
        .ok()
        .or_else(|| PrivateKeyDer::try_from(bytes).ok())
        .and_then(|key| ring::sign::any_supported_type(&key).ok())
        .ok_or("sslkey must hold an RSA, P-256, P-384 or Ed25519 key without a passphrase")?;
    // rustls's own comparison refuses a version 1 certificate.
    let certified = Certificate::parse(&chain[0]).map(|leaf| leaf.key_info.whole);
    if key.public_key().as_deref() != certified {
        return Err("sslkey is not the key of the first certificate in sslcert".into());
    }
    Ok(Some(CertifiedKey::new(chain, key)))
}

/// The certificates of a PEM file, which must hold at least one.
fn certificates(path: &Path, keyword: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let text = read_text(path).map_err(|error| format!("{keyword} cannot be read: {error}"))?;
    CertificateDer::pem_slice_iter(text.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| format!("{keyword} must hold certificates in PEM form"))
}
