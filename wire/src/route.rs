//! From a host in the connection string to an open socket.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::{fmt, io};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, lookup_host};

use crate::failure::{Cause, ConnectStep, Failure};

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// One entry of the list of hosts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Host {
    /// As `host` gives it. Empty if there is only a `hostaddr`.
    pub(crate) name: String,
    pub(crate) location: Location,
    pub(crate) port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    /// The name is looked up.
    Named,
    /// The name is `localhost`, which needs neither a resolver nor /etc/hosts (RFC 6761).
    Localhost,
    /// `hostaddr`. The name serves only for the certificate and the password file.
    Ip(IpAddr),
    /// The name is the folder of a Unix socket.
    Folder,
}

/// The address at which a server was reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub(crate) host: Host,
    pub(crate) address: Address,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    Tcp(SocketAddr),
    Unix(String),
    /// The caller's own stream, which cannot be opened again.
    Supplied,
}

/// The socket folder that this system's libpq would have been built with. Trying `/tmp` as well
/// would let any local user pose as a stopped server.
pub(crate) fn default_host() -> &'static str {
    const PACKAGED: &str = "/var/run/postgresql";
    match cfg!(unix) {
        true if Path::new(PACKAGED).is_dir() => PACKAGED,
        true => "/tmp",
        false => "localhost",
    }
}

impl Host {
    pub(crate) async fn routes(&self) -> Result<Vec<Route>, Failure> {
        let Self { name, port, .. } = self;
        let addresses = match self.location {
            Location::Named => {
                let found = lookup_host((name.as_str(), *port)).await.map_err(|error| {
                    ConnectStep::Lookup
                        .failed(Cause::Unavailable, format!("{error}; check the host's name"))
                })?;
                found.map(Address::Tcp).collect()
            }
            Location::Localhost => LOOPBACK.map(|ip| Address::Tcp((ip, *port).into())).into(),
            Location::Ip(ip) => vec![Address::Tcp((ip, *port).into())],
            Location::Folder => vec![Address::Unix(format!("{name}/.s.PGSQL.{port}"))],
        };
        Ok(addresses.into_iter().map(|address| Route { host: self.clone(), address }).collect())
    }

    pub(crate) fn is_remote(&self) -> bool {
        match self.location {
            Location::Localhost => false,
            Location::Named => !self.name.parse().is_ok_and(is_loopback),
            Location::Ip(ip) => !is_loopback(ip),
            Location::Folder => false,
        }
    }

    /// What the password file calls this host.
    pub(crate) fn passfile_name(&self) -> String {
        match self.location {
            Location::Ip(ip) if self.name.is_empty() => ip.to_string(),
            Location::Folder if self.name == default_host() => "localhost".into(),
            _ => self.name.clone(),
        }
    }
}

impl Route {
    /// Whether both lead to one server, as far as their addresses tell. On this machine the port
    /// decides, since one server listens on the socket and on every loopback address.
    pub fn is_same_server(&self, other: &Self) -> bool {
        let are_local = !self.is_remote() && !other.is_remote();
        self.host.port == other.host.port && (are_local || self.ip() == other.ip())
    }

    pub(crate) async fn dial(&self, keepalive: bool) -> Result<Box<dyn Stream>, Failure> {
        self.open(keepalive).await.map_err(|error| {
            let reason = format!("{error}; check host and port, and that the server is running");
            self.dial_step().failed(Cause::Unavailable, reason)
        })
    }

    pub(crate) fn dial_step(&self) -> ConnectStep {
        if self.ip().is_some() { ConnectStep::Tcp } else { ConnectStep::UnixSocket }
    }

    async fn open(&self, keepalive: bool) -> io::Result<Box<dyn Stream>> {
        match &self.address {
            Address::Tcp(address) => {
                let socket =
                    if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
                socket.set_keepalive(keepalive)?;
                socket.set_nodelay(true)?;
                Ok(Box::new(socket.connect(*address).await?))
            }
            #[cfg(unix)]
            Address::Unix(path) => {
                // A leading @ stands for Linux's abstract namespace.
                let path = path.strip_prefix('@').map_or(path.clone(), |name| format!("\0{name}"));
                Ok(Box::new(tokio::net::UnixStream::connect(path).await?))
            }
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    pub(crate) fn ip(&self) -> Option<IpAddr> {
        match self.address {
            Address::Tcp(address) => Some(address.ip()),
            _ => None,
        }
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.ip().is_some_and(|ip| !is_loopback(ip))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.host.name;
        match &self.address {
            Address::Tcp(address) if name.is_empty() || name.parse() == Ok(address.ip()) => {
                write!(f, "{address}")
            }
            Address::Tcp(address) => write!(f, "{} ({address})", name.escape_debug()),
            Address::Unix(path) => write!(f, "{}", path.escape_debug()),
            Address::Supplied => f.write_str("the given stream"),
        }
    }
}

fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}
