//! A server on HTTP, and a client that controls every header and when it reads or hangs up.

use std::io::{Read, Write};
use std::pin::Pin;
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::{HeaderMap, Request};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;

use super::certs::{Cert, Certs};
use super::client::Client;
use super::config::{Config, TOKEN};
use super::message::LEGACY;
use super::outcome::Outcome;
use super::wait::{PATIENCE, wait_for};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Http1,
    Http2,
    Https1,
    Https2,
}

impl Transport {
    pub const ALL: [Self; 4] = [Self::Http1, Self::Http2, Self::Https1, Self::Https2];
    /// Each version of HTTP, and TLS.
    pub const COMMON: [Self; 2] = [Self::Http1, Self::Https2];
}

pub struct HttpServer {
    pub process: Client,
    /// As the server logged it.
    pub url: String,
    pub port: u16,
    /// With TLS: its certificate is from `root`.
    pub certs: Option<Certs>,
    is_http2: bool,
}

impl HttpServer {
    /// Serves the configuration on a free port of 127.0.0.1.
    pub fn start(config: &Config, transport: Transport) -> Self {
        Self::start_as(config, transport, |command| command)
    }

    /// As [`HttpServer::start`], with both the soft and the hard limit on open files lowered.
    pub fn with_descriptors(config: &Config, transport: Transport, limit: usize) -> Self {
        Self::start_as(config, transport, |server| {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" "$@""#)]);
            shell.arg(server.get_program()).args(server.get_args());
            shell.env_clear().envs(&config.env).current_dir(config.folder.path());
            shell
        })
    }

    fn start_as(config: &Config, transport: Transport, wrap: impl Fn(Command) -> Command) -> Self {
        let mut command = wrap(config.command(&["serve", "-config", "http.yaml"]));
        let mut settings = config.server.clone();
        settings["listen"] = "127.0.0.1:0".into();
        let certs = matches!(transport, Transport::Https1 | Transport::Https2).then(Certs::new);
        if let Some(certs) = &certs {
            certs.issue("server", Cert::SERVER);
            let [cert, key] = ["server.crt", "server.key"].map(|file| certs.path(file));
            settings["tls"] = json!({"cert_file": cert, "key_file": key});
        }
        config.folder.write("http.yaml", settings.to_string());
        let process = Client::spawn(&mut command);
        let url = wait_for("the server listens", || {
            let log = process.stderr();
            assert!(!log.contains(" ERROR "), "{log}");
            Some(log.split_once("serving on ")?.1.split(['\n', '"']).next()?.to_owned())
        });
        let port = url.parse::<hyper::Uri>().unwrap().port_u16().unwrap();
        let is_http2 = matches!(transport, Transport::Http2 | Transport::Https2);
        Self { process, url, port, certs, is_http2 }
    }

    /// Sends a request on a connection of its own, and reads the whole response.
    #[track_caller]
    pub fn post(&self, post: impl Into<Post>) -> Response {
        self.connect().send(post).response()
    }

    /// Changes server.yaml while it runs.
    pub fn set(&self, config: &Config, key: &str, value: Value) {
        let mut settings: Value = serde_json::from_str(&config.folder.read("http.yaml")).unwrap();
        settings[key] = value;
        config.folder.write("http.yaml", settings.to_string());
    }

    /// The status and the body of a page of `admin_listen`.
    pub fn admin(&self, path: &str) -> (u16, String) {
        let log = self.process.stderr();
        let address =
            log.split_once("metrics at http://").unwrap().1.split(['\n', '"']).next().unwrap();
        let (mut stream, mut answer) =
            (std::net::TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
    }

    /// Waits until the log has `words` so many times.
    #[track_caller]
    pub fn wait_for_log(&self, words: &str, times: usize) {
        wait_for(words, || (self.process.stderr().matches(words).count() >= times).then_some(()));
    }

    pub fn connect(&self) -> Link {
        block_on(async {
            let stream = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
            let Some(certs) = &self.certs else { return self.shake_hands(stream).await };
            let mut roots = RootCertStore::empty();
            roots.add(CertificateDer::from_pem_file(certs.path("root.crt")).unwrap()).unwrap();
            #[allow(deprecated, reason = "as for the server")]
            let builder = ClientConfig::builder();
            let mut config = builder.with_root_certificates(roots).with_no_client_auth();
            let protocol: &[u8] = if self.is_http2 { b"h2" } else { b"http/1.1" };
            config.alpn_protocols = vec![protocol.into()];
            let name = "localhost".try_into().unwrap();
            let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await.unwrap();
            assert_eq!(stream.get_ref().1.alpn_protocol(), Some(protocol));
            self.shake_hands(stream).await
        })
    }

    async fn shake_hands(&self, io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Link {
        let io = TokioIo::new(io);
        let (sender, task) = if self.is_http2 {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), io).await.unwrap();
            let origin = self.url.trim_end_matches("/mcp").into();
            (Sender::Two(sender, origin), tokio::spawn(connection))
        } else {
            let (sender, connection) = http1::handshake(io).await.unwrap();
            (Sender::One(sender), tokio::spawn(connection))
        };
        Link { sender, task }
    }
}

/// A connection. It stays open while a request on it does.
pub struct Link {
    sender: Sender,
    task: JoinHandle<hyper::Result<()>>,
}

type Body = BoxBody<Bytes, std::convert::Infallible>;

struct Endless(Body);

impl hyper::body::Body for Endless {
    type Data = Bytes;
    type Error = std::convert::Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        match Pin::new(&mut self.0).poll_frame(context) {
            Poll::Ready(None) => Poll::Pending,
            frame => frame,
        }
    }
}

enum Sender {
    One(http1::SendRequest<Body>),
    Two(http2::SendRequest<Body>, String),
}

impl Link {
    pub fn send(&mut self, post: impl Into<Post>) -> Pending {
        let Post { method, path, headers, body, is_chunked, never_ends } = post.into();
        let mut request = Request::builder().method(method);
        for (name, value) in headers {
            request = request.header(name, value.into_bytes());
        }
        let body = Full::new(Bytes::from(body));
        // A mapped body has no known length.
        let body = if is_chunked { body.map_frame(|frame| frame).boxed() } else { body.boxed() };
        let body = if never_ends { Endless(body).boxed() } else { body };
        let head = match &mut self.sender {
            Sender::One(sender) => {
                block_on(sender.ready()).unwrap();
                let request = request.uri(path).header("host", "localhost");
                RUNTIME.spawn(sender.send_request(request.body(body).unwrap()))
            }
            Sender::Two(sender, origin) => {
                let request = request.uri(format!("{origin}{path}"));
                RUNTIME.spawn(sender.send_request(request.body(body).unwrap()))
            }
        };
        Pending(head)
    }

    pub fn is_closed(&self) -> bool {
        self.task.is_finished()
    }
}

/// A request that was sent. Dropping it hangs up.
pub struct Pending(JoinHandle<hyper::Result<hyper::Response<Incoming>>>);

impl Pending {
    pub fn is_answered(&self) -> bool {
        self.0.is_finished()
    }

    /// Waits for the status and the headers, and leaves the body unread.
    #[track_caller]
    pub fn head(mut self) -> Response {
        let (head, unread) = block_on(&mut self.0).unwrap().unwrap().into_parts();
        Response { status: head.status.as_u16(), headers: head.headers, body: Vec::new(), unread }
    }

    #[track_caller]
    pub fn response(self) -> Response {
        let mut response = self.head();
        while response.read().unwrap() {}
        response
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    /// What has been read, less the events that were taken.
    pub body: Vec<u8>,
    unread: Incoming,
}

impl Response {
    /// Reads one more piece of the body. Returns `false` at its end.
    pub fn read(&mut self) -> hyper::Result<bool> {
        let Some(frame) = block_on(self.unread.frame()) else { return Ok(false) };
        self.body.extend_from_slice(&frame?.into_data().unwrap());
        Ok(true)
    }

    /// The next message: an event of a stream, or else the whole body.
    pub fn next_message(&mut self) -> Option<Value> {
        if self.header("content-type") != Some("text/event-stream") {
            while self.read().unwrap() {}
            let json = std::mem::take(&mut self.body);
            return (!json.is_empty()).then(|| serde_json::from_slice(&json).unwrap());
        }
        let event = std::iter::from_fn(|| self.next_event()).find(|it| !it.starts_with(':'))?;
        Some(serde_json::from_str(event.strip_prefix("data: ").unwrap()).unwrap())
    }

    /// The text of a stream's next event or comment.
    pub fn next_event(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.body.windows(2).position(|pair| pair == b"\n\n") {
                return Some(String::from_utf8(self.body.drain(..end + 2).collect()).unwrap());
            }
            if !self.read().unwrap() {
                return None;
            }
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json"));
        serde_json::from_slice(&self.body).unwrap()
    }

    #[track_caller]
    pub fn outcome(&self) -> Outcome {
        assert_eq!(self.status, 200, "{}", self.text());
        Outcome::from_response(self.text())
    }
}

#[derive(Clone, Debug)]
pub struct Post {
    pub method: &'static str,
    pub path: &'static str,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
    pub is_chunked: bool,
    /// The body is sent, but not its end.
    pub never_ends: bool,
}

impl Post {
    /// With the tester's token, and no header of MCP.
    pub fn bare(body: impl ToString) -> Self {
        let (headers, body) = (vec![("content-type", "application/json".into())], body.to_string());
        Self { method: "POST", path: "/mcp", headers, body, is_chunked: false, never_ends: false }
            .token(TOKEN)
    }

    /// With the tester's token.
    pub fn get(path: &'static str) -> Self {
        Self { method: "GET", path, ..Self::bare("") }
    }

    pub fn token(self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub fn with(self, name: &'static str, value: &str) -> Self {
        self.without(name).and(name, value)
    }

    /// Adds a header beside any of the same name.
    pub fn and(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(known, _)| *known != name);
        self
    }
}

/// With the headers that a client sends with this message, in the latest revision of its era.
impl From<Value> for Post {
    fn from(message: Value) -> Self {
        let (post, params) = (Self::bare(&message), &message["params"]);
        let Some(revision) = params["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str()
        else {
            return post.with("mcp-protocol-version", LEGACY);
        };
        let post = post.with("mcp-protocol-version", revision);
        let post = post.with("mcp-method", message["method"].as_str().unwrap());
        params["name"].as_str().into_iter().fold(post, |post, name| post.with("mcp-name", name))
    }
}

#[track_caller]
fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, work).await }).expect("no answer came")
}
