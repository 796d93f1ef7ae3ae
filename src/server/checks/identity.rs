//! Whether the logins of one configured database all reach the same one.

use serde::Deserialize;

use super::results::CheckResults;
use super::settings::CheckSettings;
use crate::base::error::{Category, Result};
use crate::config::Mode;
use crate::db::{Sql, Target};

const IDENTITY: &str = "SELECT format('%s with OID %s', datname, oid),
      extract(epoch FROM pg_postmaster_start_time())::text
    FROM pg_database WHERE datname = current_database()";

const GRANT: &str = "GRANT EXECUTE ON FUNCTION pg_control_system() TO PUBLIC";

/// Where one login has arrived.
pub struct ReachedDatabase {
    login: String,
    /// A login has none where `pg_control_system()` is revoked, as some providers do.
    id: Option<String>,
    place: Option<DatabaseIdentity>,
}

/// What a login can tell about its database without `pg_control_system()`.
#[derive(Deserialize)]
struct DatabaseIdentity {
    /// The name and OID, which a physical standby shares with its primary.
    database: String,
    /// The microsecond at which the server started, which tells it from any other.
    server: String,
}

impl ReachedDatabase {
    /// Only a gateway cannot do without the id, since it decides on each call by that.
    pub async fn read(login: &str, target: &Target<'_>, rules: &CheckSettings) -> Result<Self> {
        let needs_id = matches!(rules.mode, Mode::Straza { .. });
        let id = match target.read_identity().await {
            Ok(id) => Some(id),
            Err(error) if error.category != Category::QueryFailed => return Err(error),
            Err(error) if needs_id => {
                return Err(error.and(&format!("The gateway needs its id. Run {GRANT};")));
            }
            Err(_) => None,
        };
        let place = match target.fetch(Sql::new(IDENTITY)).await {
            Ok(mut places) => places.pop(),
            Err(error) if error.category == Category::QueryFailed => None,
            Err(error) => return Err(error),
        };
        Ok(Self { login: login.into(), id, place })
    }

    pub fn server(&self) -> Option<&str> {
        self.place.as_ref().map(|place| place.server.as_str())
    }

    fn database(&self) -> Option<&str> {
        self.place.as_ref().map(|place| place.database.as_str())
    }
}

pub fn compare(arrivals: &[ReachedDatabase], subject: &str, checked: &mut CheckResults) {
    let differing = difference(arrivals, |arrival| arrival.id.as_deref())
        .or_else(|| difference(arrivals, ReachedDatabase::database));
    if let Some([(a, first), (b, second)]) = differing {
        let which = format!("logins {a} and {b} reach different databases ({first} and {second})");
        return checked
            .refuse(subject, format!("{which}. Point their connection strings at the same one."));
    }
    let Some(blind) = arrivals.iter().find(|arrival| arrival.id.is_none()) else { return };
    let is_one_server =
        blind.server().is_some() && arrivals.iter().all(|other| other.server() == blind.server());
    let compared = match arrivals {
        [_] => "",
        _ if is_one_server => " The logins agree on its name and OID, and on the server's start.",
        _ => {
            " The logins may be on different servers, and nothing shows whether one is a standby \
             of the other or has other data."
        }
    };
    checked.report(
        subject,
        format!(
            "login {} cannot call pg_control_system(), so it finds no id for the \
             database.{compared} For an id, run {GRANT};",
            blind.login
        ),
    );
}

/// Two logins, each with its value, that both know `fact` and disagree on it.
fn difference(
    arrivals: &[ReachedDatabase],
    fact: fn(&ReachedDatabase) -> Option<&str>,
) -> Option<[(&str, &str); 2]> {
    let mut known = arrivals.iter().filter_map(|one| Some((one.login.as_str(), fact(one)?)));
    let first = known.next()?;
    Some([first, known.find(|other| other.1 != first.1)?])
}
