//! What stands around a URL's contents: the quotes of a `.env` file, and a framework's scheme.

use super::DsnError;

/// The names that libpq, Django, Rails, SQLAlchemy, Laravel and Ecto give to Postgres.
const NAMES: [&str; 9] = [
    "postgres",
    "postgresql",
    "postgis",
    "pgsql",
    "psql",
    "timescale",
    "timescaledb",
    "timescalegis",
    "ecto",
];

/// Whose rules a string follows, where they disagree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Libpq,
    /// A scheme that names a driver, as `postgresql+asyncpg` does.
    SqlAlchemy,
    Jdbc,
}

/// The string without quotes around all of it. `docker run --env-file` leaves them in, and no
/// connection string starts with one.
pub(super) fn unquoted(dsn: &str) -> &str {
    let inside = |quote| dsn.trim_end().strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).map_or(dsn, str::trim_start)
}

/// A URL's dialect and what follows its `://`. Returns `None` if the string is no URL.
pub(super) fn split(dsn: &str) -> Result<Option<(Dialect, &str)>, DsnError> {
    let is_of_scheme = |letter: char| letter.is_ascii_alphanumeric() || "+-_.:".contains(letter);
    let url = dsn.split_once("://").filter(|(scheme, _)| scheme.chars().all(is_of_scheme));
    let Some((scheme, rest)) = url else {
        return match dsn.starts_with(['"', '\'']) {
            true => Err(DsnError::new("the connection string starts with a quote; remove it")),
            false => Ok(None),
        };
    };
    let scheme = scheme.to_ascii_lowercase();
    let (dialect, name) = match (scheme.strip_prefix("jdbc:"), scheme.split_once('+')) {
        (Some(name), _) => (Dialect::Jdbc, name),
        (_, Some((name, _driver))) => (Dialect::SqlAlchemy, name),
        _ => (Dialect::Libpq, &*scheme),
    };
    if !NAMES.contains(&name) {
        return Err(DsnError::new(
            "the URL's scheme is not one of Postgres; write postgres://user:password@host/database",
        ));
    }
    Ok(Some((dialect, rest)))
}
