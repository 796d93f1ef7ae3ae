//! Writes the connection string that leads another login to the same database.

use crate::config::Config;
use crate::dsn::{DsnError, gather};
use crate::environment::Environment;
use crate::secret::Secret;

/// What says where the database is and how to trust it. A client certificate, and `options`, are the first
/// login's own.
const KEPT: [&str; 9] = [
    "host",
    "port",
    "hostaddr",
    "sslmode",
    "sslrootcert",
    "sslnegotiation",
    "channel_binding",
    "target_session_attrs",
    "search_path",
];

/// A URL like `dsn`, for `user`. It also holds what `dsn` takes from its service and the environment,
/// so it works where those are not set.
pub fn for_login(dsn: &str, user: &str, password: &Secret) -> Result<Secret, DsnError> {
    let settings = gather(dsn, &Environment(&|name| std::env::var(name).ok()))?;
    let is_plain = |text: &&str| {
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
    };
    let (mut address, mut kept) = (String::new(), &KEPT[..]);
    // A socket's folder or a list of hosts goes among the parameters.
    if let Some(host) = settings.get("host").filter(is_plain) {
        address =
            settings.get("port").map_or(host.into(), |port| format!("{host}:{}", port.trim()));
        kept = &KEPT[2..];
    }
    let password = escaped(password.expose());
    let mut url = format!(
        "postgres://{}:{password}@{address}/{}",
        escaped(user),
        escaped(Config::parse(dsn)?.database())
    );
    let parameters = kept.iter().filter_map(|keyword| Some((keyword, settings.get(keyword)?)));
    for (index, (keyword, value)) in parameters.enumerate() {
        url += &format!("{}{keyword}={}", if index == 0 { '?' } else { '&' }, escaped(value));
    }
    Ok(Secret::new(url))
}

fn escaped(text: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(escape).collect()
}
