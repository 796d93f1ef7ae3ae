//! What the probes and the metrics say of the databases.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::snapshot::Snapshot;
use crate::base::cancel::Cancel;
use crate::base::limits::Limits;
use crate::base::refusal::Refusal;
use crate::base::task;
use crate::db::{Deadline, Pool, Sql};
use crate::observe::metrics::Page;
use crate::tools::database::own_target;

/// Whoever reaches the probes needs no token, so Postgres is asked no more often than this.
const ANSWER_LIFETIME: Duration = Duration::from_secs(1);
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);

/// When the logins were last asked. It is locked meanwhile.
static ASKED: Mutex<Option<Instant>> = Mutex::const_new(None);

/// The names of the databases that are needed and do not answer.
pub async fn down(snapshot: &Snapshot) -> Vec<&str> {
    ask_all(snapshot).await;
    let needed = snapshot.databases.iter().filter(|database| !database.settings.optional);
    let down =
        needed.filter(|database| !database.logins.iter().all(|it| it.pool.login.reach.is_up()));
    down.map(|database| database.name()).collect()
}

pub async fn metrics(snapshot: &Snapshot) -> String {
    ask_all(snapshot).await;
    let mut page = Page::of_counters();
    let gauges = [
        ("connections_busy", "Connections that serve a call."),
        ("connections_open", "Connections that are open, spares included."),
        ("connections_max", "The limit on connections."),
        ("login_up", "Whether the database answers."),
    ];
    for (index, (name, help)) in gauges.into_iter().enumerate() {
        page.family(name, "gauge", help);
        for (database, login) in
            snapshot.databases.iter().flat_map(|it| it.logins.iter().map(move |login| (it, login)))
        {
            let [busy, open, most] = login.pool.connections();
            let value = [busy, open, most, login.pool.login.reach.is_up().into()][index];
            page.series(
                "",
                &[("database", database.name()), ("login", &login.names.join("/"))],
                value as f64,
            );
        }
    }
    page.text
}

async fn ask_all(snapshot: &Snapshot) {
    let mut asked = ASKED.lock().await;
    if asked.is_none_or(|asked| asked.elapsed() >= ANSWER_LIFETIME) {
        // Set before too, since a client that hangs up drops this in the middle.
        *asked = Some(Instant::now());
        let pools = snapshot.databases.iter().flat_map(|database| database.pools());
        for task in Vec::from_iter(pools.map(|pool| task::spawn(ask(pool)))) {
            let _ = task.await;
        }
        *asked = Some(Instant::now());
    }
}

async fn ask(pool: Arc<Pool>) {
    let question = async {
        let deadline = Deadline::start(TIME_TO_ANSWER, Cancel::NEVER);
        own_target(&pool, Limits::LEAST, &deadline).fetch::<(bool,)>(Sql::new("SELECT true")).await
    };
    match Pool::visit(std::slice::from_ref(&pool), question).await {
        // A server that is busy must not be taken out of service, which would burden the others.
        Err(error) if error.refusal == Some(Refusal::NoFreeConnection) => {}
        Err(error) => pool.login.reach.note(Err(&error.message)),
        Ok(_) => pool.login.reach.note(Ok(())),
    }
}
