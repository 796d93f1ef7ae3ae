//! The password file: lines of `host:port:database:user:password`.

use std::path::Path;

use crate::Secret;
use crate::environment::{is_exposed, read_text};

/// The password for a host, port, database and user, or else what to change to have one.
pub(crate) fn find(path: Option<&Path>, wanted: [&str; 4]) -> Result<Secret, &'static str> {
    if path.is_some_and(|path| is_exposed(path, false)) {
        return Err("the server wants a password, and the password file is ignored because \
                    others have access to it; chmod 600 it");
    }
    path.and_then(|path| lookup(&read_text(path).ok()?, wanted)).map(Secret::new).ok_or(
        "the server wants a password; put one in the connection string, PGPASSWORD or ~/.pgpass",
    )
}

fn lookup(text: &str, wanted: [&str; 4]) -> Option<String> {
    let first = text.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let password = wanted.iter().try_fold(line, |rest, wanted| {
            rest.strip_prefix("*:").or_else(|| {
                // An IPv6 address matches with its colons escaped or not.
                let after = wanted.chars().try_fold(rest, |rest, letter| {
                    rest.strip_prefix('\\').unwrap_or(rest).strip_prefix(letter)
                });
                after?.strip_prefix(':')
            })
        })?;
        Some(unescape(password.trim_end_matches('\r')))
    });
    first.filter(|password| !password.is_empty())
}

fn unescape(field: &str) -> String {
    let mut rest = field.chars();
    std::iter::from_fn(|| match rest.next()? {
        ':' => None,
        '\\' => rest.next().or(Some('\\')),
        other => Some(other),
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use super::lookup;

    #[test]
    fn the_first_matching_line_gives_the_password() {
        for (text, expected) in [
            ("::1:5432:shop:app:pw", Some("pw")),
            (r"\:\:1:5432:shop:app:pw", Some("pw")),
            ("*:*:*:*:pw\r\n", Some("pw")),
            ("*:*:*:other:no\n\n*:*:*:app:first\n*:*:*:*:second", Some("first")),
            (r"*:*:*:*:a\:b\\c:comment", Some(r"a:b\c")),
            (r"*:*:*:*: spaced \", Some(r" spaced \")),
            ("#*:*:*:*:pw", None),
            (r"\*:*:*:*:pw", None),
            ("*:543:*:*:pw\n*:54321:*:*:pw\n*:*:sho*:*:pw", None),
            ("*:*:*:app", None),
            ("*:*:*:app:\n*:*:*:*:later", None),
        ] {
            assert_eq!(lookup(text, ["::1", "5432", "shop", "app"]).as_deref(), expected, "{text}");
        }
    }
}
