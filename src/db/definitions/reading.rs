//! Asks Postgres for definitions, and for the objects that a transaction has touched.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::object::{Address, Definitions, Facts, Kind, Object};
use crate::db::capture::queries::PRINTING;
use crate::db::fault::Fault;
use crate::db::pipeline::{NO_JIT, borrowed};
use crate::db::session::exchange::Exchange;
use crate::db::session::{binding, reply};
use crate::db::sql::{Param, Sql};
use crate::db::{catalog, own_xids};

pub const EXISTING: &str = include_str!("existing.sql");
pub const DEPENDENTS: &str = include_str!("dependents.sql");
pub static TOUCHED: LazyLock<String> = LazyLock::new(|| expand(include_str!("touched.sql")));
pub static OBJECTS: LazyLock<String> = LazyLock::new(|| expand(include_str!("objects.sql")));

/// A definition has to print alike whatever the migration has set.
pub const QUOTING: [&str; 2] =
    ["SET LOCAL quote_all_identifiers = off", "SET LOCAL standard_conforming_strings = on"];
/// Of one answer.
pub const MOST_BYTES: usize = 128 << 20;

fn expand(file: &str) -> String {
    let own = [("family", include_str!("family.sql")), ("grants", include_str!("grants.sql"))];
    catalog::expand_with(file, &[&own[..], &own_xids::CONDITIONS].concat())
}

/// The objects to read. Each comes with its parts, or with the object that it is a part of.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Wanted {
    pub addresses: BTreeSet<Address>,
    /// Each with its schema, or with none for any.
    pub names: BTreeSet<(String, Option<String>)>,
}

impl Wanted {
    /// Finds a top object again by its name, also after it has been dropped and made again.
    pub fn add(&mut self, object: &Object) {
        let name = object.plain_name();
        self.addresses.extend((object.kind == Kind::Other).then(|| object.address().0));
        self.names.insert(match object.kind {
            // Default privileges have no name.
            Kind::Grant => ("privileges".into(), None),
            _ => (name.table, object.schema.as_ref().map(|_| name.schema)),
        });
    }

    /// With `tells_ours` it also sets [`Object::is_ours`], which needs the transaction's own ids.
    fn query(&self, tells_ours: bool) -> Sql {
        let (addresses, names) = (self.addresses.iter(), self.names.iter());
        let params = [
            Param::array(addresses.clone().map(|it| it.0)),
            Param::array(addresses.map(|it| it.1)),
            Param::array(names.clone().map(|it| &it.0)),
            Param::array(names.map(|it| it.1.as_deref().unwrap_or_default())),
            Param::Text(tells_ours.to_string()),
        ];
        Sql::with(&OBJECTS, params)
    }
}

/// Runs queries of ours in one round trip, each of which may fail without harm to the transaction.
pub async fn ask<T: DeserializeOwned>(
    exchange: &mut Exchange<'_>,
    queries: &[Sql],
    settings: &[&str],
) -> Result<Vec<Option<Vec<T>>>, Fault> {
    let (settings, mut replies) =
        ([&PRINTING[..], &QUOTING, &[NO_JIT], settings].concat(), Vec::new());
    for sql in queries {
        let values = binding::values(exchange, sql).await?.values;
        replies.push(reply::optional_rows_under::<T>(
            exchange,
            &settings,
            sql.as_str(),
            &borrowed(&values),
        ));
    }
    exchange.opened().await?;
    let (mut answers, mut room) = (Vec::new(), MOST_BYTES);
    for reply in replies {
        answers.push(reply.read_best_effort(exchange, &mut room).await?);
    }
    Ok(answers)
}

pub async fn ask_one<T: DeserializeOwned>(
    exchange: &mut Exchange<'_>,
    query: Sql,
) -> Result<Option<Vec<T>>, Fault> {
    Ok(ask(exchange, &[query], &[]).await?.pop().flatten())
}

pub async fn definitions(
    exchange: &mut Exchange<'_>,
    wanted: &Wanted,
    tells_ours: bool,
    settings: &[&str],
) -> Result<Option<Definitions>, Fault> {
    let Some(mut objects) =
        ask::<Object>(exchange, &[wanted.query(tells_ours)], settings).await?.pop().flatten()
    else {
        return Ok(None);
    };
    // After a restart, only the sequence itself says where it will go on.
    let is_silent = |it: &&mut Object| matches!(it.facts, Some(Facts::Sequence(None)));
    let silent = Vec::from_iter(objects.iter_mut().filter(is_silent));
    let question = |it: &&mut Object| {
        let (name, oid) = (&it.name, it.address().0.1);
        let text = format!(
            "SELECT last::text FROM {name}, pg_sequence, LATERAL (SELECT last_value - seqincrement) l (last) \
             WHERE seqrelid = {oid} AND last_value <> seqstart AND last BETWEEN seqmin AND seqmax"
        );
        Sql::by_postgres(text, Vec::new())
    };
    let answers =
        ask::<(String,)>(exchange, &Vec::from_iter(silent.iter().map(question)), settings).await?;
    for (sequence, rows) in silent.into_iter().zip(answers) {
        sequence.facts = Some(Facts::Sequence(rows.and_then(|mut rows| Some(rows.pop()?.0))));
    }
    Ok(Some(Definitions::new(objects)))
}
