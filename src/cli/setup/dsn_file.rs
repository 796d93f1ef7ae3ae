//! The files in the user's configuration folder that hold the logins' connection strings.

use std::io::{self, Write};
use std::path::PathBuf;

use adaptive_pg_wire::Secret;
use sha2::{Digest, Sha256};

use crate::base::files::{self, Draft};
use crate::base::{random, user_folders};

/// Where the role's connection string belongs. Staging and production can have roles of one name, so the
/// file's name also depends on the server that `url` leads to. It does not depend on a setting such as `sslmode`.
pub fn path(role: &str, url: &Secret) -> Option<PathBuf> {
    let (address, parameters) = url.expose().split_once('?').unwrap_or((url.expose(), ""));
    let leads_there = |it: &&str| ["host", "port", "options"].iter().any(|key| it.starts_with(key));
    let server = String::from_iter(parameters.split('&').filter(leads_there).chain([address]));
    Some(
        user_folders::config()?
            .join(format!("{role}-{}.dsn", random::hex(&Sha256::digest(server)[..4]))),
    )
}

/// A connection string that is on the disk, but not under its name yet. It is written before the password
/// is set, so that a full disk loses none, and it is removed on drop.
pub struct Pending {
    draft: Draft,
    path: PathBuf,
}

impl Pending {
    pub fn write(path: PathBuf, dsn: &Secret) -> io::Result<Self> {
        path.parent().map(files::make_private_folder).transpose()?;
        let (draft, mut file) = Draft::create(path.with_extension(random::id::<8>()))?;
        writeln!(file, "{}", dsn.expose())?;
        file.sync_all()?;
        Ok(Self { draft, path })
    }

    pub fn publish(self) -> io::Result<()> {
        self.draft.replace(&self.path)
    }
}
