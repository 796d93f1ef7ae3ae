//! The top level of server.yaml.

pub mod databases;
pub mod dsn;
pub mod mode;
pub mod policy;
pub mod site;

use std::path::{Path, PathBuf};

use self::databases::Database;
use self::mode::{MODES, ModeName};
use self::policy::{
    CheckPolicy, CheckTiming, ExcessPower, Exports, FreeSql, RecordPlace, SettingsAre, Storage,
    Undo,
};
use self::site::Site;
use crate::base::changes::Changes;
use crate::base::limits::Limits;
use crate::config::access::{self, Caller, ServerSettings, TokenHash};
use crate::config::builtins::BuiltinTool;
use crate::config::catalog::{self, Catalog};
use crate::config::files::Files;
use crate::config::findings::Findings;
use crate::config::limits;
use crate::config::yaml::reader::{Document, Field, Keys};

#[derive(Clone, Debug)]
pub struct Config {
    pub mode: Mode,
    pub listen: Listen,
    pub free_sql: FreeSql,
    /// No built-in tool that can change more than this is served.
    pub may_change: Changes,
    pub checks: CheckPolicy,
    pub limits: Limits,
    /// In file order.
    pub databases: Vec<Database>,
    pub catalog: Catalog,
    pub audit: Option<Audit>,
    /// Discovery may show values to a caller that has a tool to read them with.
    pub shows_values: bool,
    pub undo: Undo,
    pub records: RecordPlace,
    pub exports: Option<Exports>,
    /// The folder from which files are loaded.
    pub imports: Option<PathBuf>,
    pub site: Site,
    pub files: Files,
}

#[derive(Clone, Debug)]
pub enum Mode {
    /// Whoever started the process is the one caller, and needs no token. Only flags give this.
    Local {
        approve_writes: bool,
        /// Where present, the caller has no other tool.
        tools: Option<Vec<String>>,
    },
    Standalone {
        callers: Vec<Caller>,
    },
    Straza {
        gateway_tokens: Vec<TokenHash>,
        listing_tokens: Vec<TokenHash>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Listen {
    Stdio,
    Http(Http),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Http {
    /// `host:port`
    pub address: String,
    pub is_loopback: bool,
    pub tls: Option<TlsFiles>,
}

/// Resolved paths. The files are read by those who serve them.
#[derive(Clone, Debug, PartialEq)]
pub struct TlsFiles {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

#[derive(Clone, Debug)]
pub enum Audit {
    Stderr,
    File(PathBuf),
}

const GATEWAY_TOKENS: &str = "gateway_tokens_sha256";
const LISTING_TOKENS: &str = "listing_tokens_sha256";
pub(super) const KEYS: [&str; 24] = [
    "version",
    "mode",
    "listen",
    "tls",
    "allow_plain_http",
    "free_sql",
    "limits",
    "access",
    GATEWAY_TOKENS,
    LISTING_TOKENS,
    "catalog",
    "databases",
    "audit",
    "show_values",
    "undo",
    "exports",
    "imports",
    "public_url",
    "oidc",
    "allowed_origins",
    "admin_listen",
    "log",
    "shutdown_grace",
    "audit_arguments",
];
const STDOUT: [&str; 3] = ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"];
const FREE_SQL: [(&str, FreeSql); 3] =
    [("off", FreeSql::Off), ("read", FreeSql::Read), ("read-write", FreeSql::ReadWrite)];

pub fn load(path: &Path, builtins: &[BuiltinTool], findings: &Findings) -> Option<Config> {
    let document = Document::open(path, findings)?;
    let keys = document.keys(&KEYS)?;
    let mode = keys
        .required("mode", "`mode: standalone`, or `straza` behind that gateway")
        .and_then(|field| field.choice(&MODES));
    let listen = listen(&keys, mode);
    let free_sql = keys
        .required("free_sql", "it with `off`, `read` or `read-write`")
        .and_then(|field| field.choice(&FREE_SQL));
    // On HTTP the next call may reach another replica, which knows no job of this one.
    let answer_within = Limits::ANSWER_WITHIN_ON_STDIO.filter(|_| listen == Some(Listen::Stdio));
    let limits = keys
        .required("limits", "it with `rows`, `bytes`, `timeout` and `write_rows`")
        .and_then(|field| limits::read(field, answer_within))
        .unwrap_or(Limits::LEAST);
    let databases = keys
        .required("databases", "it with a name and a `login` for each database")
        .and_then(|field| databases::read(field, mode))
        .unwrap_or_default();
    let audit = keys.optional("audit").and_then(|field| audit(field, listen.as_ref()));
    let (undo, records) = keys
        .optional("undo")
        .and_then(undo)
        .unwrap_or((Undo::On, RecordPlace::new(Storage::StateFolder)));
    let exports = keys.optional("exports").and_then(exports);
    let imports = keys.optional("imports").and_then(|field| {
        field.keys(&["folder"])?.required("folder", "the folder that has the files")?.path()
    });
    // Only the gateway knows which of its agents may read what.
    let shows_values = match keys.optional("show_values") {
        Some(_) => keys.flag("show_values"),
        None => mode != Some(ModeName::Straza),
    };
    let site = site::read(&keys);
    let oidc = keys.optional("oidc");
    if let Some(field) =
        oidc.filter(|_| mode == Some(ModeName::Straza) || listen == Some(Listen::Stdio))
    {
        field.fault(
            "needs `mode: standalone` and a host:port in `listen`; remove it, or change those",
        );
    }
    let catalog =
        keys.required("catalog", "it with a folder, or `catalog: none`").and_then(|field| {
            if field.is("none") {
                return Some(Catalog::default());
            }
            Some(catalog::load(
                &field.existing("folder", Path::is_dir)?,
                &databases,
                limits,
                findings,
            ))
        });
    // A caller that lists the name of a replaced built-in tool gets the catalog's tool.
    let is_replaced = |name| catalog.iter().flat_map(|it| &it.tools).any(|tool| tool.name == name);
    let builtins = &Vec::from_iter(builtins.iter().copied().filter(|it| !is_replaced(it.name)));
    let settings =
        ServerSettings { databases: &databases, builtins, limits, has_oidc: oidc.is_some() };
    let mode = mode.and_then(|mode| match mode {
        ModeName::Straza => straza(&keys),
        ModeName::Standalone => standalone(&keys, &settings, findings),
    });
    Some(Config {
        mode: mode?,
        listen: listen?,
        free_sql: free_sql?,
        // In files, the logins and each caller's tools decide what may be changed.
        may_change: Changes::Structure,
        checks: CheckPolicy {
            timing: CheckTiming::AtStart,
            excess_power: ExcessPower::RefusesDatabase,
            settings_are: SettingsAre::Keys,
        },
        limits,
        databases,
        catalog: catalog?,
        audit,
        shows_values,
        undo,
        records,
        exports,
        imports,
        site,
        files: findings.files.borrow().clone(),
    })
}

fn exports(field: &Field) -> Option<Exports> {
    let keys = field.keys(&["folder", "bytes", "keep"])?;
    let mut exports = Exports::new(keys.required("folder", "the folder for the files")?.path()?);
    let bytes = keys.optional("bytes").and_then(|field| {
        field.parse("a whole number above 0, in digits only", |text| {
            text.parse().ok().filter(|&it| it > 0)
        })
    });
    exports.bytes = bytes.unwrap_or(exports.bytes);
    exports.keep = keys.optional("keep").and_then(limits::duration);
    Some(exports)
}

fn undo(field: &Field) -> Option<(Undo, RecordPlace)> {
    if field.is("off") || field.is("memory") {
        let undo = if field.is("off") { Undo::Off } else { Undo::On };
        return Some((undo, RecordPlace::new(Storage::Memory)));
    }
    let keys = field.keys(&["folder", "keep", "required"])?;
    let folder = keys.optional("folder").and_then(Field::path);
    let mut place = RecordPlace::new(folder.map_or(Storage::StateFolder, Storage::Folder));
    place.keep = keys.optional("keep").and_then(limits::duration).unwrap_or(place.keep);
    Some((if keys.flag("required") { Undo::Required } else { Undo::On }, place))
}

fn listen(keys: &Keys, mode: Option<ModeName>) -> Option<Listen> {
    let allow_plain_http = keys.flag("allow_plain_http");
    let tls = keys.optional("tls");
    let field = keys.required("listen", "`listen: stdio`, or an address such as 127.0.0.1:8080")?;
    if field.is("stdio") {
        if mode == Some(ModeName::Straza) {
            field.fault(
                "cannot be `stdio` in straza mode; give the host:port that the gateway calls",
            );
        }
        if let Some(tls) = tls {
            tls.fault("has no use with `listen: stdio`; remove it, or listen on a host:port");
        }
        return Some(Listen::Stdio);
    }
    let tls_files = tls.and_then(tls_files);
    let what = "`stdio` or host:port, such as 127.0.0.1:8080, 0.0.0.0:8080 or \"[::1]:8080\"";
    let (address, is_loopback) = field.parse(what, site::address)?;
    if !is_loopback && tls.is_none() && !allow_plain_http {
        field.fault(
            "is not a loopback address, so tokens would cross the network in cleartext; add `tls`, \
             or `allow_plain_http: true` if something else encrypts the traffic",
        );
    }
    Some(Listen::Http(Http { address, is_loopback, tls: tls_files }))
}

fn tls_files(field: &Field) -> Option<TlsFiles> {
    let keys = field.keys(&["cert_file", "key_file"])?;
    let [cert_file, key_file] =
        ["cert_file", "key_file"].map(|key| keys.required(key, "the path of a PEM file")?.path());
    Some(TlsFiles { cert_file: cert_file?, key_file: key_file? })
}

fn audit(field: &Field, listen: Option<&Listen>) -> Option<Audit> {
    // Each would otherwise become a file of that name.
    let is_no_path = |text: &str| {
        let words = ["stdout", "stderr", "none", "off", "on", "true", "false", "yes", "no", "-"];
        text.starts_with('$') || words.iter().any(|word| text.eq_ignore_ascii_case(word))
    };
    if field.is("stderr") {
        Some(Audit::Stderr)
    } else if field.parse("a path", |text| Some(is_no_path(text)))? {
        field.refuse("must be a file's path or `stderr`; remove the key for no audit log")
    } else {
        let path = field.path()?;
        if matches!(listen, Some(Listen::Stdio))
            && STDOUT.iter().any(|name| path == Path::new(name))
        {
            return field
                .refuse("is stdout, where `listen: stdio` answers; use `stderr` or a file");
        }
        Some(Audit::File(path))
    }
}

fn standalone(keys: &Keys, settings: &ServerSettings, findings: &Findings) -> Option<Mode> {
    for field in [GATEWAY_TOKENS, LISTING_TOKENS].into_iter().filter_map(|key| keys.optional(key)) {
        field.fault("belongs to `mode: straza`; remove it, or change the mode");
    }
    let field = keys.required("access", "the path of access.yaml, which lists the callers")?;
    let path = field.existing("file", |path| !path.is_dir())?;
    let callers = access::load(&path, settings, findings);
    findings.files.borrow_mut().note_access_file(&path);
    Some(Mode::Standalone { callers: callers? })
}

pub(super) fn straza(keys: &Keys) -> Option<Mode> {
    if let Some(field) = keys.optional("access") {
        field.fault("belongs to `mode: standalone`; remove it, since the gateway decides access");
    }
    let gateway_tokens = keys
        .required(GATEWAY_TOKENS, "a list of hashes, as `adaptive-pg-mcp token` prints them")
        .and_then(|field| field.filled_list(TokenHash::read))
        .unwrap_or_default();
    let listing_token = |field: &Field| match TokenHash::read(field)? {
        token if gateway_tokens.contains(&token) => {
            field.refuse(format_args!("is also in {GATEWAY_TOKENS}; keep it in one list"))
        }
        token => Some(token),
    };
    let listing_tokens = keys
        .optional(LISTING_TOKENS)
        .and_then(|field| field.list(listing_token))
        .unwrap_or_default();
    Some(Mode::Straza { gateway_tokens, listing_tokens })
}
