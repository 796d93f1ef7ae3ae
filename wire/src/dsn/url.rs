//! The `postgres://user:password@host:port,host:port/database?keyword=value` form.

use super::entry::{self, Place};
use super::scheme::Dialect;
use super::{DsnError, Settings};

const ADVICE: &str = "inside a name or password write @ as %40, / as %2F, ? as %3F, & as %26, \
                      = as %3D and % as %25";

/// `text` is what follows the scheme.
pub(super) fn parse(text: &str, dialect: Dialect, settings: &mut Settings) -> Result<(), DsnError> {
    let (login, rest) =
        text.split_once('@').filter(|(login, _)| !login.contains('/')).unwrap_or(("", text));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    // An unescaped @ or / in a password would put its tail into a name that errors show.
    if location.contains('@') && (login.contains(':') || location.contains(':')) {
        return Err(malformed("has an @ after its host begins"));
    }
    if login.split_once('?').is_some_and(|(_, parameters)| parameters.contains("password=")) {
        return Err(malformed("has an @ among its parameters"));
    }
    let (authority, database) = location.split_once('/').unwrap_or((location, ""));
    let names = [("user", user), ("password", password), ("dbname", database)];
    let names = names.map(|(keyword, value)| (keyword, value.to_owned()));
    for (keyword, value) in names.into_iter().chain(servers(authority)?) {
        if !value.is_empty() {
            settings.0.insert(keyword, decode(&value)?);
        }
    }
    parameters(query, dialect, settings)
}

/// Turns `a:1,b:2` into the lists of `host` and `port`, and leaves out one that is empty.
fn servers(list: &str) -> Result<impl Iterator<Item = (&'static str, String)> + use<>, DsnError> {
    let (hosts, ports): (Vec<_>, Vec<_>) =
        list.split(',').map(host_and_port).collect::<Result<_, _>>()?;
    let lists = [("host", hosts.join(",")), ("port", ports.join(","))];
    Ok(lists.into_iter().filter(|(_, list)| !list.is_empty()))
}

fn host_and_port(text: &str) -> Result<(&str, &str), DsnError> {
    let Some(bracketed) = text.strip_prefix('[') else {
        return Ok(text.split_once(':').unwrap_or((text, "")));
    };
    bracketed
        .split_once("]:")
        .or_else(|| Some((bracketed.strip_suffix(']')?, "")))
        .filter(|(address, _)| !address.is_empty())
        .ok_or_else(|| DsnError::new("an IPv6 address in a URL is written as in [::1]:5432"))
}

fn parameters(query: &str, dialect: Dialect, settings: &mut Settings) -> Result<(), DsnError> {
    let mut place = Place { position: 0, may_be_password: query.contains('@'), advice: ADVICE };
    let mut hosts = Vec::new();
    for parameter in query.split_terminator('&') {
        place.position += 1;
        let (name, value) = name_and_value(parameter, dialect)
            .ok_or_else(|| DsnError::new(format!("{place} needs exactly one \"=\"; {ADVICE}")))?;
        let value = match dialect {
            Dialect::Libpq => decode(value)?,
            // These read the parameters as a web form's.
            Dialect::SqlAlchemy | Dialect::Jdbc => decode(&value.replace('+', " "))?,
        };
        let name = decode(name)?;
        match (name.as_str(), value.as_str(), dialect) {
            // libpq takes this spelling of JDBC's, but checks no certificate for it as JDBC does.
            ("ssl", "true", Dialect::Libpq) => {
                entry::store(settings, "sslmode", "require".into(), place)?
            }
            // SQLAlchemy lists several servers as `host=a:5432&host=b:5433`.
            ("host", _, Dialect::SqlAlchemy) => hosts.push(value),
            _ => entry::store(settings, &name, value, place)?,
        }
        place.may_be_password |= name.contains("password");
    }
    settings.0.extend(servers(&hosts.join(","))?);
    Ok(())
}

/// A second `=` is mostly a forgotten `&`, except in `options=-cgeqo=off` and where JDBC allows it.
fn name_and_value(parameter: &str, dialect: Dialect) -> Option<(&str, &str)> {
    match parameter.split_once('=') {
        None if parameter == "ssl" && dialect == Dialect::Jdbc => Some((parameter, "true")),
        Some(pair @ ("password", _)) if dialect == Dialect::Jdbc => Some(pair),
        Some(pair @ ("options", value)) if !value.contains("password=") => Some(pair),
        pair => pair.filter(|(_, value)| !value.contains('=')),
    }
}

fn decode(text: &str) -> Result<String, DsnError> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (byte, rest) = piece
            .split_at_checked(2)
            .filter(|(digits, _)| !digits.starts_with('+'))
            .and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest)))
            .ok_or_else(|| malformed("has a % without two hex digits"))?;
        bytes.push(byte);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).map_err(|_| malformed("has percent escapes that are not UTF-8"))
}

fn malformed(fault: &str) -> DsnError {
    DsnError::new(format!("the URL {fault}; {ADVICE}"))
}
