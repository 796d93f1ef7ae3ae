//! Pairs up the lists in `host`, `hostaddr` and `port`.

use crate::DsnError;
use crate::dsn::Settings;
use crate::route::{Host, Location, default_host};

const DEFAULT_PORT: u16 = 5432;

pub(super) fn parse(settings: &Settings) -> Result<Vec<Host>, DsnError> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|keyword| {
        settings.get(keyword).map_or(Vec::new(), |list| list.split(',').collect::<Vec<_>>())
    });
    let count = names.len().max(addresses.len()).max(1);
    if ![0, count].contains(&names.len()) || ![0, count].contains(&addresses.len()) {
        return Err(DsnError::new("host and hostaddr must list the same number of servers"));
    }
    if ![0, 1, count].contains(&ports.len()) {
        return Err(DsnError::new("port must list one port for all hosts, or one for each"));
    }
    (0..count)
        .map(|index| {
            let [name, address, port] = [&names, &addresses, &ports]
                .map(|list| list.get(index).or(list.first()).copied().unwrap_or_default());
            host(name, address, port)
        })
        .collect()
}

fn host(name: &str, address: &str, port: &str) -> Result<Host, DsnError> {
    let port = match port {
        "" => DEFAULT_PORT,
        _ => port.trim().parse().ok().filter(|&port| port != 0).ok_or_else(|| {
            DsnError::new(
                "port must be a number from 1 to 65535; a URL reads \
                 postgres://user:password@host:port/database",
            )
        })?,
    };
    let name = if name.is_empty() && address.is_empty() { default_host() } else { name };
    let location = if !address.is_empty() {
        let numeric = address.parse();
        Location::Ip(numeric.map_err(|_| DsnError::new("hostaddr must be an IP address"))?)
    } else if cfg!(unix) && name.starts_with(['/', '@']) {
        Location::Folder
    } else if name.eq_ignore_ascii_case("localhost") {
        Location::Localhost
    } else if name.chars().all(|letter| letter.is_alphanumeric() || "-._:%".contains(letter)) {
        Location::Named
    } else {
        return Err(DsnError::new("host must be a name, an IP address or a socket's folder"));
    };
    Ok(Host { name: name.to_owned(), location, port })
}
