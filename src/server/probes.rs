//! What the probes and the metrics say of the databases.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::snapshot::Snapshot;
use crate::base::cancel::Cancel;
use crate::base::limits::Limits;
use crate::base::refusal::Refusal;
use crate::db::{Deadline, Pool, Sql, Target};
use crate::observe::metrics::Page;
use crate::schema::database::PooledLogin;

/// Whoever reaches the probes needs no token, so Postgres is asked no more often than this.
const ANSWER_LIFETIME: Duration = Duration::from_secs(1);
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);
/// A silent database must not make the probe itself time out, which Kubernetes does after a second.
const TIME_FOR_SLOW_LOGINS: Duration = Duration::from_millis(500);

/// When the logins were last asked. It is locked meanwhile.
static ASKED: Mutex<Option<Instant>> = Mutex::const_new(None);

/// Whether any login could serve a call. One that is down is no reason to take the others out of
/// service, and since all replicas share the databases, that would take them all out.
pub async fn has_usable_login(snapshot: &Arc<Snapshot>) -> bool {
    let own = snapshot.clone();
    let mut asking = tokio::spawn(async move { ask_all(&own).await });
    let has_one = || snapshot.databases.iter().flat_map(|it| &it.logins).any(is_usable);
    if timeout(TIME_FOR_SLOW_LOGINS, &mut asking).await.is_err() && !has_one() {
        let _ = asking.await;
    }
    has_one()
}

fn is_usable(login: &PooledLogin) -> bool {
    login.pool.login.reachability.is_up() && !login.must_not_read.has_failed()
}

pub async fn metrics(snapshot: &Snapshot) -> String {
    ask_all(snapshot).await;
    let mut page = Page::of_counters();
    let gauges = [
        ("connections_busy", "Connections that serve a call."),
        ("connections_open", "Connections that are open, spares included."),
        ("connections_max", "The limit on connections."),
        ("login_up", "Whether the database answers."),
        ("login_stopped", "Whether must_not_read has stopped the login's calls."),
    ];
    for (index, (name, help)) in gauges.into_iter().enumerate() {
        page.family(name, "gauge", help);
        for (database, login) in
            snapshot.databases.iter().flat_map(|it| it.logins.iter().map(move |login| (it, login)))
        {
            let [busy, open, most] = login.pool.connections();
            let (is_up, is_stopped) =
                (login.pool.login.reachability.is_up(), login.must_not_read.has_failed());
            let value = [busy, open, most, is_up.into(), is_stopped.into()][index];
            page.series(
                "",
                &[("database", database.name()), ("login", &login.names.join("/"))],
                value as f64,
            );
        }
    }
    page.family("database_up", "gauge", "Whether all logins of the database can serve calls.");
    for database in snapshot.databases.iter() {
        let is_up = database.logins.iter().all(is_usable);
        page.series("", &[("database", database.name())], is_up.into());
    }
    if let Some(issuer) = &snapshot.access.issuer {
        page.family(
            "oidc_keys_missing",
            "gauge",
            "Whether nobody can sign in for lack of the issuer's keys.",
        );
        page.series("", &[], issuer.lacks_keys().into());
    }
    page.text
}

async fn ask_all(snapshot: &Snapshot) {
    let mut asked = ASKED.lock().await;
    if asked.is_none_or(|asked| asked.elapsed() >= ANSWER_LIFETIME) {
        // Set before too, since a client that hangs up drops this in the middle.
        *asked = Some(Instant::now());
        let pools = snapshot.databases.iter().flat_map(|database| database.pools());
        for task in Vec::from_iter(pools.map(|pool| tokio::spawn(ask(pool)))) {
            let _ = task.await;
        }
        // A server that is out of service gets no call that would notice a mended grant.
        for database in snapshot.databases.iter() {
            for login in database.logins.iter().filter(|it| it.must_not_read.has_failed()) {
                drop(snapshot.recheck(database, &login.names[0]));
            }
        }
        *asked = Some(Instant::now());
    }
}

async fn ask(pool: Arc<Pool>) {
    let question = async {
        let deadline = Deadline::start(TIME_TO_ANSWER, Cancel::NEVER);
        Target::own(&pool, Limits::LEAST, &deadline).fetch::<(bool,)>(Sql::new("SELECT true")).await
    };
    match Pool::visit(std::slice::from_ref(&pool), question).await {
        // A server that is busy must not be taken out of service, which would burden the others.
        Err(error) if error.refusal == Some(Refusal::NoFreeConnection) => {}
        Err(error) => pool.login.reachability.note(Err(&error.message)),
        Ok(_) => pool.login.reachability.note(Ok(())),
    }
}
