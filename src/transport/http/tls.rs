//! The server's certificate, read again as it is renewed.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use adaptive_pg_wire::certificate_expiry;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;

use crate::config::TlsFiles;
use crate::observe::{Event, emit};

const RELOAD_AFTER: Duration = Duration::from_secs(60);

pub struct Tls {
    files: TlsFiles,
    current: Mutex<(Arc<ServerConfig>, Instant)>,
}

impl Tls {
    pub fn load(files: TlsFiles) -> Result<Self, String> {
        Ok(Self { current: Mutex::new((read(&files)?, Instant::now())), files })
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        let (config, read_at) = &mut *self.current.lock().unwrap();
        if read_at.elapsed() >= RELOAD_AFTER {
            *read_at = Instant::now();
            match read(&self.files) {
                Ok(renewed) => *config = renewed,
                Err(why) => emit(Event::CertificateKept(&why)),
            }
        }
        config.clone().into()
    }
}

/// A PEM error is not passed on, as it can quote a line of the key.
fn read(TlsFiles { cert_file, key_file }: &TlsFiles) -> Result<Arc<ServerConfig>, String> {
    let contents = |key: &str, path: &std::path::Path| {
        let subject = format!("tls.{key} {}", path.display());
        match std::fs::read_to_string(path) {
            Ok(text) => Ok((text.trim_start_matches('\u{feff}').to_owned(), subject)),
            Err(error) => Err(format!("{subject} cannot be read: {error}.")),
        }
    };
    let (text, certificate) = contents("cert_file", cert_file)?;
    let chain: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes())
        .collect::<Result<_, _>>()
        .unwrap_or_default();
    match chain.first().and_then(|leaf| certificate_expiry(leaf)) {
        None => return Err(format!("{certificate} holds no certificate in PEM form.")),
        Some(expiry) if expiry < SystemTime::now() => {
            return Err(format!("{certificate} has expired. Renew it."));
        }
        Some(_) => {}
    }
    let (text, key) = contents("key_file", key_file)?;
    let private_key = PrivateKeyDer::from_pem_slice(text.as_bytes())
        .map_err(|_| format!("{key} holds no unencrypted private key in PEM form."))?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
    let builder = ServerConfig::builder();
    let mut config = builder.with_no_client_auth().with_single_cert(chain, private_key).map_err(|error| {
        format!("{key} does not fit {certificate}, which must start with its version 3 certificate, or \
            is not RSA of 2048 bits or more, P-256, P-384 or Ed25519: {error}.")
    })?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use rustls::{ClientConfig, RootCertStore};
    use tokio::time::advance;
    use tokio_rustls::TlsConnector;

    use super::*;

    /// Writes a new self-signed pair over the files.
    fn renew(TlsFiles { cert_file, key_file }: &TlsFiles) -> CertificateDer<'static> {
        let words = "req -x509 -config /dev/null -newkey ed25519 -nodes -subj /CN=localhost \
                     -addext subjectAltName=DNS:localhost";
        let mut openssl = Command::new("openssl");
        openssl.args(words.split(' ')).arg("-out").arg(cert_file).arg("-keyout").arg(key_file);
        let output = openssl.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        CertificateDer::from_pem_file(cert_file).unwrap()
    }

    async fn presents(tls: &Tls, certificate: &CertificateDer<'static>) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone()).unwrap();
        #[allow(deprecated, reason = "as for the server")]
        let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let (near, far) = tokio::io::duplex(1 << 16);
        let name = "localhost".try_into().unwrap();
        let client = TlsConnector::from(Arc::new(config)).connect(name, near);
        tokio::join!(client, tls.acceptor().accept(far)).0.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn the_pair_is_read_again_after_a_minute_and_kept_if_that_fails() {
        let stem = std::env::temp_dir().join(format!("apm-{}", crate::base::random::id::<8>()));
        let [cert_file, key_file] = ["crt", "key"].map(|ending| stem.with_extension(ending));
        let files = TlsFiles { cert_file, key_file };
        let first = renew(&files);
        let tls = Tls::load(files.clone()).unwrap();
        let second = renew(&files);
        advance(RELOAD_AFTER / 2).await;
        assert!(presents(&tls, &first).await && !presents(&tls, &second).await);
        advance(RELOAD_AFTER / 2).await;
        assert!(presents(&tls, &second).await);

        let stale_key = fs::read(&files.key_file).unwrap();
        renew(&files);
        fs::write(&files.key_file, stale_key).unwrap();
        advance(RELOAD_AFTER).await;
        assert!(presents(&tls, &second).await, "half a renewal");

        fs::remove_file(&files.cert_file).unwrap();
        fs::remove_file(&files.key_file).unwrap();
        advance(RELOAD_AFTER).await;
        assert!(presents(&tls, &second).await, "no files");
    }
}
