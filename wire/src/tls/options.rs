//! The `ssl*` keywords, checked and typed.

use std::path::{Path, PathBuf};

use rustls::SupportedProtocolVersion;
use rustls::version::{TLS12, TLS13};

use crate::DsnError;
use crate::dsn::Settings;
use crate::environment::{Environment, UserFile};

/// From weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: &[(&str, SslMode)] = &[
    ("disable", SslMode::Disable),
    ("allow", SslMode::Allow),
    ("prefer", SslMode::Prefer),
    ("require", SslMode::Require),
    ("verify-ca", SslMode::VerifyCa),
    ("verify-full", SslMode::VerifyFull),
];

#[derive(Clone, Debug)]
pub(crate) struct TlsOptions {
    pub(crate) mode: SslMode,
    /// `sslnegotiation=direct`.
    pub(crate) direct: bool,
    pub(super) sni: bool,
    pub(super) versions: Vec<&'static SupportedProtocolVersion>,
    pub(super) roots: RootSource,
    pub(super) certificate: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
    /// libpq applies this list unasked, if it exists.
    pub(super) revocations: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum RootSource {
    System,
    Named(PathBuf),
    /// The file in the user's home, if there is a home.
    Default(Option<PathBuf>),
}

impl TlsOptions {
    pub(crate) fn parse(settings: &Settings, environment: &Environment) -> Result<Self, DsnError> {
        let in_home = |name| environment.user_file(UserFile::Tls(name));
        let file =
            |keyword, name| settings.get(keyword).map(PathBuf::from).or_else(|| in_home(name));
        let (roots, default_mode) = match settings.get("sslrootcert") {
            Some("system") => (RootSource::System, SslMode::VerifyFull),
            Some(path) => (RootSource::Named(path.into()), SslMode::Prefer),
            None => (RootSource::Default(in_home("root.crt")), SslMode::Prefer),
        };
        let mode = settings.choice("sslmode", MODES)?.unwrap_or(default_mode);
        if roots == RootSource::System && mode != SslMode::VerifyFull {
            return Err(DsnError::new("sslrootcert=system needs sslmode=verify-full"));
        }
        let negotiations = [("postgres", false), ("direct", true)];
        let direct = settings.choice("sslnegotiation", &negotiations)?.unwrap_or(false);
        if direct && mode < SslMode::Require {
            return Err(DsnError::new("sslnegotiation=direct needs sslmode=require or stronger"));
        }
        Ok(Self {
            mode,
            direct,
            sni: settings.get("sslsni").is_none_or(|value| value.starts_with('1')),
            versions: versions(settings)?,
            roots,
            certificate: file("sslcert", "postgresql.crt")
                .filter(|_| settings.get("sslcertmode") != Some("disable")),
            key: file("sslkey", "postgresql.key"),
            revocations: in_home("root.crl"),
        })
    }

    /// `allow` and `prefer` never count, since they go on in plain text after a failed check.
    pub(crate) fn always_verifies(&self) -> bool {
        self.mode > SslMode::Require
            || self.mode == SslMode::Require && self.root_file().is_some_and(Path::exists)
    }

    pub(super) fn root_file(&self) -> Option<&Path> {
        match &self.roots {
            RootSource::System => None,
            RootSource::Named(path) => Some(path),
            RootSource::Default(path) => path.as_deref(),
        }
    }
}

fn versions(settings: &Settings) -> Result<Vec<&'static SupportedProtocolVersion>, DsnError> {
    let minor = |keyword, default| {
        let Some(value) = settings.get(keyword) else { return Ok(default) };
        ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"]
            .iter()
            .position(|name| name.eq_ignore_ascii_case(value))
            .ok_or_else(|| DsnError::new(format!("{keyword} must be TLSv1.2 or TLSv1.3")))
    };
    let range = minor("ssl_min_protocol_version", 2)?..=minor("ssl_max_protocol_version", 3)?;
    let versions: Vec<_> = [(3, &TLS13), (2, &TLS12)]
        .into_iter()
        .filter_map(|(minor, version)| range.contains(&minor).then_some(version))
        .collect();
    if versions.is_empty() {
        return Err(DsnError::new(
            "ssl_min_protocol_version and ssl_max_protocol_version must leave TLSv1.2 or TLSv1.3",
        ));
    }
    Ok(versions)
}
