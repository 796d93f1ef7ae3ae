//! Service files, which keep settings under a name.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::{DsnError, keywords};
use crate::environment::{Environment, UserFile, read_text};

/// Where Debian's, Red Hat's and a source build of libpq look for the system's file.
const SYSTEM_FOLDERS: [&str; 3] =
    ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/usr/local/pgsql/etc"];

type Service = Vec<(&'static str, String)>;

/// The settings from the first file that defines the service.
pub(super) fn find(name: &str, environment: &Environment) -> Result<Service, DsnError> {
    let named = environment.variable("PGSERVICEFILE").map(PathBuf::from);
    let own = named.clone().or_else(|| environment.user_file(UserFile::Services));
    let folders = match environment.variable("PGSYSCONFDIR") {
        Some(folder) => vec![PathBuf::from(folder)],
        None => SYSTEM_FOLDERS.map(PathBuf::from).into(),
    };
    for path in own.into_iter().chain(folders.iter().map(|folder| folder.join("pg_service.conf"))) {
        let found = match read_text(&path) {
            Ok(text) => section(&text, name),
            Err(error) if error.kind() == ErrorKind::NotFound && named.as_ref() != Some(&path) => {
                continue;
            }
            Err(error) => Err(format!("cannot be read: {error}")),
        };
        let in_file = |fault| DsnError::new(format!("the service file {} {fault}", path.display()));
        if let Some(service) = found.map_err(in_file)? {
            return Ok(service);
        }
    }
    Err(DsnError::new(
        "no service file defines the service; add it to ~/.pg_service.conf or set PGSERVICEFILE",
    ))
}

fn section(text: &str, name: &str) -> Result<Option<Service>, String> {
    let header = format!("[{name}]");
    let mut lines = text.lines().map(str::trim_ascii).zip(1..);
    if !lines.any(|(line, _)| line.starts_with(&header)) {
        return Ok(None);
    }
    lines
        .take_while(|(line, _)| !line.starts_with('['))
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, number)| {
            line.split_once('=')
                .and_then(|(name, value)| match name.trim_ascii_end() {
                    "service" => None,
                    // With `key = value` the space after the sign is layout too.
                    short if short != name => {
                        keywords::resolve(short, value.trim_ascii_start().into())
                    }
                    _ => keywords::resolve(name, value.into()),
                })
                .ok_or_else(|| {
                    format!("needs keyword=value in line {number}, with any keyword but service")
                })
        })
        .collect::<Result<_, _>>()
        .map(Some)
}
