//! Asks the server for TLS, runs the handshake, and explains why one failed.

use std::io;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{AlertDescription, CertificateError, ClientConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsConnector;

use super::name;
use super::x509::Certificate;
use crate::failure::{Cause, ConnectStep, Failure, not_postgres};
use crate::frontend::SSL_REQUEST;
use crate::route::{Route, Stream};

pub(super) const ALPN: &[u8] = b"postgresql";

/// All that a handshake needs. A session keeps its own for cancel requests.
#[derive(Clone)]
pub(crate) struct Tls {
    pub(super) client: Arc<ClientConfig>,
    pub(super) checks_name: bool,
    /// `sslnegotiation=direct`: the handshake starts at once, without an SSLRequest.
    pub(crate) direct: bool,
}

/// Sends SSLRequest, and tells whether the server agrees.
pub(crate) async fn request(stream: &mut dyn Stream) -> Result<bool, Failure> {
    let hung_up = |error| not_postgres(format_args!("the peer hung up ({error})"));
    stream.write_all(&SSL_REQUEST).await.map_err(hung_up)?;
    // Exactly one byte is read. With a buffer, someone on the path could append plain text to the
    // answer, and it would later be taken for what the server sent over TLS (CVE-2021-23222).
    match stream.read_u8().await.map_err(hung_up)? {
        b'S' => Ok(true),
        b'N' => Ok(false),
        // Anyone on the path could have written the message, so it is not shown.
        b'E' => {
            Err(ConnectStep::Tls.failed(Cause::Other, "the server reports an error; see its log"))
        }
        _ => Err(not_postgres("the peer does not speak the Postgres protocol")),
    }
}

pub(crate) fn not_offered() -> Failure {
    ConnectStep::Tls
        .failed(Cause::Other, "the server has TLS off; turn on ssl there, or lower sslmode")
}

impl Tls {
    /// The encrypted stream, and the hash of the server's certificate for channel binding.
    pub(crate) async fn handshake(
        &self,
        stream: Box<dyn Stream>,
        route: &Route,
    ) -> Result<(Box<dyn Stream>, Option<Vec<u8>>), Failure> {
        let host = &route.host.name;
        // rustls uses this name only for SNI, and sends none for an IP address. So an address
        // stands in for a host that is no valid DNS name.
        let indicated = ServerName::try_from(host.clone())
            .unwrap_or_else(|_| std::net::Ipv4Addr::UNSPECIFIED.into());
        let connecting = TlsConnector::from(self.client.clone()).connect(indicated, stream);
        let stream = connecting.await.map_err(|error| self.broken(&error))?;
        let session = stream.get_ref().1;
        if self.direct && session.alpn_protocol() != Some(ALPN) {
            return Err(not_postgres("the peer does not agree to the Postgres protocol in ALPN"));
        }
        let certificate = (session.peer_certificates())
            .and_then(|chain| Certificate::parse(chain.first()?))
            .ok_or_else(|| rejected(&CertificateError::BadEncoding))?;
        if self.checks_name {
            name::check(&certificate, host)
                .map_err(|reason| ConnectStep::Certificate.failed(Cause::Handshake, reason))?;
        }
        let hash = certificate.binding_hash();
        Ok((Box::new(stream), hash))
    }

    fn broken(&self, error: &io::Error) -> Failure {
        explain(error).unwrap_or_else(|| {
            let advice = match self.direct {
                true => "sslnegotiation=direct needs Postgres 17 or later",
                false => "see the server's log",
            };
            ConnectStep::Tls
                .failed(Cause::Handshake, format!("the handshake broke off ({error}); {advice}"))
        })
    }
}

/// The failure, if TLS itself raised this error. In TLS 1.3 a server's verdict on the client's
/// certificate comes only with the first read.
pub(crate) fn explain(error: &io::Error) -> Option<Failure> {
    use AlertDescription::*;

    let reason = match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(fault) => return Some(rejected(fault)),
        rustls::Error::AlertReceived(
            alert @ (BadCertificate
            | CertificateExpired
            | CertificateRequired
            | CertificateRevoked
            | CertificateUnknown
            | DecryptError
            | UnknownCA
            | UnsupportedCertificate),
        ) => format!("the server refuses the client's certificate ({alert:?}); check sslcert"),
        other => format!(
            "{other}; the server must be Postgres with TLS 1.2 or 1.3 and an RSA, P-256, P-384 \
             or Ed25519 key"
        ),
    };
    Some(ConnectStep::Tls.failed(Cause::Handshake, reason))
}

fn rejected(fault: &CertificateError) -> Failure {
    use CertificateError::*;

    let reason = match fault {
        UnknownIssuer => "the server's certificate is not signed by a trusted authority; point \
                          sslrootcert at the file with its root certificate"
            .into(),
        BadSignature => "a signature does not match its key; check that sslrootcert holds the \
                         current root certificate, and that RSA keys have 2048 bits or more"
            .into(),
        Expired | ExpiredContext { .. } => {
            "the server's certificate, or one above it, has expired; renew it".into()
        }
        NotValidYet | NotValidYetContext { .. } => {
            "the server's certificate, or one above it, is not valid yet; check the clock".into()
        }
        InvalidPurpose | InvalidPurposeContext { .. } => {
            "the server's certificate is not meant for a server; issue it for serverAuth".into()
        }
        other => format!("the server's certificate cannot be used ({other}); issue a new one"),
    };
    ConnectStep::Certificate.failed(Cause::Handshake, reason)
}
