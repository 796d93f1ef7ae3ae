//! Whether a certificate names a host, by libpq's rules.

use std::net::IpAddr;

use super::x509::Certificate;

pub(super) fn check(certificate: &Certificate<'_>, host: &str) -> Result<(), String> {
    if host.is_empty() {
        return Err("sslmode=verify-full needs a name to check; add host beside hostaddr".into());
    }
    let (dns_names, addresses) =
        (&certificate.extensions.dns_names, &certificate.extensions.addresses);
    let ip = host.parse::<IpAddr>().ok();
    // The common name (CN) counts only if the certificate lists no alternative name of the host's
    // kind: no address for a host that is an address, and no DNS name for any other.
    let common_name = (certificate.common_name())
        .filter(|_| if ip.is_some() { addresses.is_empty() } else { dns_names.is_empty() });
    let names = dns_names.iter().copied().chain(common_name).map(String::from_utf8_lossy);
    if names.clone().any(|name| matches(&name, host))
        || ip.is_some_and(|ip| addresses.contains(&ip))
    {
        return Ok(());
    }
    let shown: Vec<String> = names
        .map(|name| name.chars().take(100).collect())
        .chain(addresses.iter().map(IpAddr::to_string))
        .take(5)
        .collect();
    Err(format!(
        "the server's certificate is for {shown:?}, not for this host; use one of its names as \
         host, with hostaddr if need be"
    ))
}

/// A leading `*.` stands for exactly one label.
fn matches(name: &str, host: &str) -> bool {
    name.eq_ignore_ascii_case(host)
        || name.strip_prefix("*.").zip(host.split_once('.')).is_some_and(
            |(domain, (label, rest))| {
                !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest)
            },
        )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_wildcard_stands_for_one_whole_label() {
        for (name, host, expected) in [
            ("DB.example.com", "db.EXAMPLE.com", true),
            ("*.example.com", "db.example.com", true),
            ("*.example.com", "a.db.example.com", false),
            ("*.example.com", "example.com", false),
            ("*.example.com", ".example.com", false),
            ("d*.example.com", "db.example.com", false),
            ("*", "db", false),
            ("*.", "db.", false),
            ("db.example.com\0.evil.test", "db.example.com", false),
        ] {
            assert_eq!(super::matches(name, host), expected, "{name} {host}");
        }
    }
}
