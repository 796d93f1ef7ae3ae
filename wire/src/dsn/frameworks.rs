//! The keywords that frameworks and other drivers add to libpq's, and what they mean in libpq's
//! terms. Each is listed by name, so that a misspelt one is still refused.

use super::scheme::Dialect;
use super::{DsnError, Settings};

/// Other names for a keyword, whose value means the same.
const SYNONYMS: &[(&str, &str)] = &[
    ("ApplicationName", "application_name"),
    ("TimeZone", "timezone"),
    ("channelBinding", "channel_binding"),
    ("connectTimeout", "connect_timeout"),
    ("currentSchema", "search_path"),
    ("database", "dbname"),
    ("gssEncMode", "gssencmode"),
    ("pool_max_conns", "connection_limit"),
    ("schema_search_path", "search_path"),
    ("sslNegotiation", "sslnegotiation"),
    ("username", "user"),
];

/// Settings of Postgres that node-postgres and pgx take as keywords, and pass on at the start.
const SESSION: &[&str] = &[
    "default_transaction_read_only",
    "idle_in_transaction_session_timeout",
    "lock_timeout",
    "statement_timeout",
];

/// Read by [`translate`] or by the configuration.
const TRANSLATED: &[&str] = &[
    "connection_limit",
    "readOnly",
    "schema",
    "search_path",
    "ssl",
    "sslaccept",
    "sslfactory",
    "targetServerType",
    "timezone",
];

/// A string with one of these is Prisma's, in which `sslcert` has another meaning.
const OF_PRISMA: &[&str] = &[
    "connection_limit",
    "max_connection_lifetime",
    "max_idle_connection_lifetime",
    "pgbouncer",
    "pool_timeout",
    "schema",
    "socket_timeout",
    "sslaccept",
    "statement_cache_size",
];

/// These tune a framework's own pool, statement cache, waits or types, or only label the string.
#[rustfmt::skip]
const IGNORED: &[&str] = &[
    // Supabase and Vercel
    "supa", "workaround",
    // node-postgres and postgres.js
    "idle_timeout", "max_lifetime", "prepare", "query_timeout", "uselibpqcompat",
    // asyncpg, psycopg and SQLAlchemy
    "async_fallback", "command_timeout", "max_cacheable_statement_size",
    "max_cached_statement_lifetime", "prepare_threshold", "prepared_statement_cache_size",
    // Django
    "atomic_requests", "conn_health_checks", "conn_max_age", "disable_server_side_cursors",
    // Rails, Ecto and Doctrine
    "advisory_locks", "charset", "checkout_timeout", "encoding", "min_messages", "pool",
    "pool_size", "prepared_statements", "reaping_frequency", "reconnect", "serverVersion",
    "statement_limit", "timeout",
    // pgx and lib/pq
    "binary_parameters", "default_query_exec_mode", "description_cache_capacity",
    "pool_health_check_period", "pool_max_conn_idle_time", "pool_max_conn_lifetime",
    "pool_max_conn_lifetime_jitter", "pool_min_conns", "pool_min_idle_conns",
    "prefer_simple_protocol", "statement_cache_capacity", "statement_cache_mode",
    // JDBC
    "adaptiveFetch", "assumeMinServerVersion", "autosave", "binaryTransfer", "cancelSignalTimeout",
    "characterEncoding", "cleanupSavepoints", "defaultRowFetchSize", "escapeSyntaxCallMode",
    "hostRecheckSeconds", "loadBalanceHosts", "logServerErrorDetail", "logUnclosedConnections",
    "loggerFile", "loggerLevel", "loginTimeout", "preferQueryMode", "prepareThreshold",
    "preparedStatementCacheQueries", "preparedStatementCacheSizeMiB", "reWriteBatchedInserts",
    "readOnlyMode", "socketTimeout", "sslResponseTimeout", "stringtype", "tcpKeepAlive",
    "tcpNoDelay", "useUnicode",
];

/// Protections that this client lacks, with what to do in their place.
const REFUSED: &[(&str, &str)] = &[
    ("authenticationPluginClassName", "give the password, or use password_command"),
    ("socketFactory", "connect to a host and port, such as those of the provider's proxy"),
    ("sslhostnameverifier", "use sslmode=verify-full"),
    ("sslidentity", "convert the PKCS #12 file to PEM, and name the parts in sslcert and sslkey"),
    ("sslpasswordcallback", "use an sslkey without a passphrase"),
];

/// With a root file that does not exist, `sslmode=require` checks no certificate, as in libpq.
/// This one cannot exist, and takes the place of any other, such as `~/.postgresql/root.crt`.
const NO_ROOTS: &str = "/dev/null/root.crt";

/// The keyword under which a framework's `name` is kept.
pub(super) fn resolve(name: &str) -> Option<&'static str> {
    let synonym = SYNONYMS.iter().find(|(other, _)| *other == name).map(|(_, keyword)| *keyword);
    let own = [SESSION, TRANSLATED, OF_PRISMA, IGNORED].into_iter().flatten().copied();
    synonym.or_else(|| own.chain(REFUSED.iter().map(|it| it.0)).find(|keyword| *keyword == name))
}

/// Adds the libpq keywords that say what the string's other keywords say. This comes before the
/// defaults are filled in, so that `PGSSLMODE=disable` cannot undo `sslaccept=strict`.
pub(super) fn translate(settings: &mut Settings, dialect: Dialect) -> Result<(), DsnError> {
    if let Some((keyword, advice)) = REFUSED.iter().find(|it| settings.get(it.0).is_some()) {
        return Err(DsnError::new(format!("{keyword} is not supported; {advice}")));
    }
    if let Some(schema) = settings.get("schema") {
        // Prisma takes it for one name, in the case in which it is written.
        let quoted = format!("\"{}\"", schema.replace('"', "\"\""));
        settings.fill([("search_path", quoted)]);
    }
    if settings.choice("readOnly", &[("true", true), ("false", false)])? == Some(true) {
        settings.0.insert("default_transaction_read_only", "on".into());
    }
    if dialect == Dialect::Jdbc {
        // JDBC knows no Unix sockets.
        settings.fill([("host", "localhost".into())]);
    }
    translate_tls(settings, dialect)
}

fn translate_tls(settings: &mut Settings, dialect: Dialect) -> Result<(), DsnError> {
    let is_prisma = OF_PRISMA.iter().any(|keyword| settings.given(keyword).is_some());
    if is_prisma
        && settings.get("sslkey").or(settings.get("sslrootcert")).is_none()
        && let Some(roots) = settings.0.remove("sslcert")
    {
        settings.0.insert("sslrootcert", roots);
    }
    let is_strict =
        settings.choice("sslaccept", &[("strict", true), ("accept_invalid_certs", false)])?;
    let factory = settings.choice("sslfactory", FACTORIES)?;
    let accepts_any = is_strict == Some(false) || factory == Some(Factory::NonValidating);
    let of_ssl = match settings.given("ssl") {
        None => None,
        Some("true" | "") if dialect == Dialect::Jdbc && !accepts_any => Some("verify-full"),
        Some("false") if dialect == Dialect::Jdbc => None,
        Some("true" | "True" | "1" | "") => Some("require"),
        Some("false" | "False" | "0") => Some("disable"),
        // asyncpg and postgres.js take any sslmode here. A wrong one is refused as such.
        mode => mode,
    };
    let (mode, roots) = match settings.given("sslmode").or(of_ssl) {
        Some("disable") => (Some("disable"), None),
        None | Some("allow" | "prefer" | "require" | "no-verify") if is_strict == Some(true) => {
            (Some("verify-full"), None)
        }
        mode @ (None | Some("allow" | "prefer" | "require")) if accepts_any => {
            (mode, Some(NO_ROOTS))
        }
        Some("require" | "verify-ca" | "verify-full") if factory == Some(Factory::SystemRoots) => {
            (Some("verify-full"), Some("system"))
        }
        mode => (mode, None),
    };
    let translated = [("sslmode", mode), ("sslrootcert", roots)];
    let translated = translated.map(|(keyword, value)| Some((keyword, value?.to_owned())));
    settings.0.extend(translated.into_iter().flatten());
    Ok(())
}

/// How one of JDBC's `sslfactory` classes checks the server. Any other class is code that we
/// cannot run, and may check more than we would.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Factory {
    AsLibpq,
    NonValidating,
    SystemRoots,
}

const FACTORIES: &[(&str, Factory)] = &[
    ("org.postgresql.ssl.LibPQFactory", Factory::AsLibpq),
    ("org.postgresql.ssl.NonValidatingFactory", Factory::NonValidating),
    ("org.postgresql.ssl.DefaultJavaSSLFactory", Factory::SystemRoots),
];

/// Translates what has to wait until the defaults are filled in.
pub(super) fn complete(settings: &mut Settings) {
    // node-postgres takes this from `PGSSLMODE` too.
    if settings.get("sslmode") == Some("no-verify") {
        settings.0.extend([("sslmode", "require".into()), ("sslrootcert", NO_ROOTS.into())]);
    }
    // Settings of Postgres go after whatever `options` holds, which may come from `PGOPTIONS`.
    for name in SESSION {
        let Some(value) = settings.get(name) else { continue };
        // Postgres splits the options at white space, so `5 s` has to stay one word.
        let escape = |it: char| (it == '\\' || it.is_whitespace()).then_some('\\');
        let value: String =
            value.chars().flat_map(|it| escape(it).into_iter().chain([it])).collect();
        let options = format!("{} -c {name}={value}", settings.get("options").unwrap_or_default());
        settings.0.insert("options", options.trim_start().into());
    }
}
