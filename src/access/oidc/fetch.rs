//! Gets an issuer's keys: from its metadata, or from a file.

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::client::conn::http1;
use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::keys::Keys;
use crate::base::NAME;
use crate::base::stream::Stream;
use crate::base::text::quoted;
use crate::config::{Oidc, private_url};

const LARGEST_ANSWER: usize = 1 << 20;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub async fn keys(settings: &Oidc) -> Result<Keys> {
    let set = match &settings.jwks {
        Some(text) => serde_json::from_str(text)?,
        None => {
            let metadata = metadata(settings).await?;
            get(metadata["jwks_uri"].as_str().ok_or("its metadata has no jwks_uri")?, settings)
                .await?
        }
    };
    Ok(Keys::parse(&set).ok_or("it has no RSA, P-256, P-384 or Ed25519 key for signatures")?)
}

/// OpenID Connect puts the well-known part after the issuer's path, and RFC 8414 before it.
async fn metadata(settings: &Oidc) -> Result<Value> {
    let issuer = settings.issuer.trim_end_matches('/');
    let (origin, path) =
        issuer.split_at(issuer.match_indices('/').nth(2).map_or(issuer.len(), |(at, _)| at));
    let metadata = match get(&format!("{issuer}/.well-known/openid-configuration"), settings).await
    {
        Ok(metadata) => metadata,
        Err(first) => {
            get(&format!("{origin}/.well-known/oauth-authorization-server{path}"), settings)
                .await
                .or(Err(first))?
        }
    };
    match metadata["issuer"].as_str().unwrap_or_default() {
        name if name == settings.issuer => Ok(metadata),
        name => {
            Err(format!("it calls itself {}, so write oidc.issuer exactly like that", quoted(name))
                .into())
        }
    }
}

async fn get(url: &str, settings: &Oidc) -> Result<Value> {
    let json = async {
        let url = private_url(url).ok_or("it is neither https nor on a loopback address")?;
        let (host, is_tls) = (
            url.host().unwrap_or_default().trim_matches(['[', ']']),
            url.scheme_str() == Some("https"),
        );
        let socket =
            TcpStream::connect((host, url.port_u16().unwrap_or(if is_tls { 443 } else { 80 })))
                .await?;
        let stream: Box<dyn Stream> = match is_tls {
            true => Box::new(
                connector(settings)?
                    .connect(ServerName::try_from(host.to_owned())?, socket)
                    .await?,
            ),
            false => Box::new(socket),
        };
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let request = Request::get(url.path_and_query().map_or("/", |path| path.as_str()))
            .header(header::HOST, url.authority().map_or(host, |authority| authority.as_str()))
            .header(header::USER_AGENT, NAME)
            .body(Empty::<Bytes>::new())?;
        // The connection ends once the sender is gone and the body is read.
        let answer = async move {
            let response = sender.send_request(request).await?;
            if response.status() != StatusCode::OK {
                return Err(format!("the answer is {}", response.status()).into());
            }
            Limited::new(response.into_body(), LARGEST_ANSWER).collect().await
        };
        Result::Ok(serde_json::from_slice(&tokio::join!(answer, connection).0?.to_bytes())?)
    };
    json.await.map_err(|error| format!("{url}: {error}").into())
}

/// Trusts `ca_file` alone, or else the system's roots and the public ones.
fn connector(settings: &Oidc) -> Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &settings.ca_file {
        Some(path) => CertificateDer::pem_slice_iter(&std::fs::read(path)?).flatten().collect(),
        None => rustls_native_certs::load_native_certs().certs,
    });
    if settings.ca_file.is_none() {
        roots.roots.extend_from_slice(webpki_roots::TLS_SERVER_ROOTS);
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
    let builder = ClientConfig::builder();
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into())
}
