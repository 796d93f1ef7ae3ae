//! Reads the definitions before and after a change of structure.
//!
//! Afterwards the catalogs tell what was touched, but no longer what it was: the functions that print a definition
//! would wait for our own locks on any other connection. To read everything beforehand would take too long, and wait
//! for tables that the change leaves alone. So the objects that the statements seem to name are read first. If the
//! change turns out to touch others, it is rolled back and runs again, as it does to count what it destroys.

use std::collections::{BTreeSet, HashSet};

use super::images::{self, Images};
use super::losses::Damage;
use crate::base::refusal::Refusal;
use crate::db::definitions::diff::{self, ObjectChange};
use crate::db::definitions::object::{Address, Definitions, Kind, PG_CLASS, key_of};
use crate::db::definitions::reading::{self, EXISTING, TOUCHED, Wanted};
use crate::db::fault::Fault;
use crate::db::rows::types::oid::FIRST_USER_OID;
use crate::db::session::exchange::Exchange;
use crate::db::sql::{Param, Sql};
use crate::db::table_stats::TableStats;
use crate::db::write::guard::stats::WriteStats;

const PG_NAMESPACE: u32 = 2615;
/// The catalogs whose rows all belong to something that `objects.sql` describes, or are no structure.
const DESCRIBED: &str = "aggregate attrdef attribute class constraint default_acl depend description enum extension index \
    inherits init_privs largeobject largeobject_metadata namespace partitioned_table policy proc rewrite sequence shdepend \
    statistic statistic_ext_data trigger type";

/// What a first run has shown that the second has to read beforehand.
#[derive(Clone, Default)]
pub struct Foresight {
    addresses: BTreeSet<Address>,
    /// The tables whose old rows no other connection can read, each with whether statements change its rows.
    tables: Vec<(u32, bool)>,
}

pub struct Observer {
    before: Definitions,
    existing: Option<HashSet<u32>>,
    images: Images,
    is_second_run: bool,
}

/// What a change of structure has done.
pub struct Observed {
    pub before: Definitions,
    pub after: Definitions,
    pub changes: Vec<ObjectChange>,
    pub images: Images,
    pub damage: Damage,
    /// Why `changes` may lack something.
    pub gap: Option<String>,
}

impl Observer {
    /// With `keeps_rows`, a second run also reads the rows that it is about to change.
    pub async fn start(
        exchange: &mut Exchange<'_>,
        statements: &[Sql],
        first_run: Option<(&Foresight, &Damage)>,
        keeps_rows: bool,
    ) -> Result<Self, Fault> {
        let existing = reading::ask_one::<(HashSet<u32>,)>(exchange, Sql::new(EXISTING)).await?;
        let existing = existing.and_then(|mut rows| Some(rows.pop()?.0));
        let (wanted, settings) = match first_run {
            Some((it, _)) => {
                (Wanted { addresses: it.addresses.clone(), ..Wanted::default() }, &[][..])
            }
            // A guess must not wait for a table.
            None => (guess(statements), &["SET LOCAL lock_timeout = 1"][..]),
        };
        let objects =
            reading::ask(exchange, &[wanted.query(false)], settings).await?.pop().flatten();
        let (before, mut images) = (Definitions::new(objects.unwrap_or_default()), Images::new());
        if let Some((foresight, damage)) = first_run.filter(|_| keeps_rows) {
            images = images::take(exchange, &before, &foresight.tables, damage).await?;
        }
        Ok(Self { before, existing, images, is_second_run: first_run.is_some() })
    }

    /// `relations` are all that were there before. The error asks for a second run.
    pub async fn finish(
        self,
        exchange: &mut Exchange<'_>,
        stats: &WriteStats<'_>,
        relations: &HashSet<u32>,
        damage: &Damage,
        keeps_rows: bool,
    ) -> Result<Result<Observed, Foresight>, Fault> {
        let Self { before, existing, images, is_second_run } = self;
        let undescribed = Vec::from_iter(stats.catalogs().filter(|it| !is_described(it)));
        let has_columns =
            stats.catalogs().any(|it| it.name.table == "pg_attribute" && it.counts[1] > 0);
        let question = Sql::with(
            &TOUCHED,
            [
                Param::Text(has_columns.to_string()),
                Param::array(undescribed.iter().map(|it| it.oid)),
            ],
        );
        let touched = reading::ask_one::<(u32, u32, bool)>(exchange, question).await?;
        let is_readable = touched.is_some() && existing.is_some();
        let (touched, existing) = (touched.unwrap_or_default(), existing.unwrap_or_default());

        let changed = || stats.changed().filter(|it| it.kind == "table" && keeps_rows);
        let mut addresses = BTreeSet::from_iter(touched.iter().map(|&(class, id, _)| (class, id)));
        addresses.retain(|&(class, id)| id >= FIRST_USER_OID || class == PG_NAMESPACE);
        addresses.extend(changed().map(|it| (PG_CLASS, it.oid)));
        let has_existed = |&(class, id): &Address| {
            if class == PG_CLASS { relations } else { &existing }.contains(&id)
        };
        let old = BTreeSet::from_iter(addresses.iter().copied().filter(has_existed));
        let is_missed = old.iter().any(|it| before.get(&key_of(*it)).is_none());

        if !is_second_run {
            let hides_rows = |it: &&TableStats| {
                it.counts[1] + it.counts[2] > 0 && touched.contains(&(PG_CLASS, it.oid, true))
            };
            let tables =
                changed().filter(hides_rows).map(|it| it.oid).filter(|it| relations.contains(it));
            let tables = BTreeSet::from_iter(tables.chain(damage.keys().copied()));
            if is_missed || !tables.is_empty() {
                let written = HashSet::<_>::from_iter(changed().map(|it| it.oid));
                let tables = tables.into_iter().map(|oid| (oid, written.contains(&oid))).collect();
                return Ok(Err(Foresight { addresses: old, tables }));
            }
        }

        // A part that is gone no longer says what it was a part of.
        let tops =
            old.iter().filter_map(|it| Some(before.top(before.get(&key_of(*it))?).address().0));
        let wanted = Wanted {
            addresses: addresses.iter().copied().chain(tops).collect(),
            ..Wanted::default()
        };
        let after = reading::definitions(exchange, &wanted, true)
            .await?
            .filter(|_| is_readable && !is_missed);
        let Some(after) = after else {
            let gap = Some("the definitions that it changes could not be read".into());
            return Ok(Ok(Observed {
                before,
                after: Definitions::default(),
                changes: Vec::new(),
                images,
                damage: damage.clone(),
                gap,
            }));
        };
        let changes =
            diff::changes(&before, &after, &wanted.addresses.into_iter().map(key_of).collect());
        if let Some(change) = changes.iter().find(|it| it.is_by_another_session()) {
            let why = format!(
                "another session has just changed {}. Look again, and repeat the call if it still fits.",
                change.object().title()
            );
            return Err(Fault::refused(Refusal::ConcurrentChange, why));
        }
        let gap = unaccounted(&undescribed, &changes).map(|catalog| {
            format!("it changes a kind of object that is not recorded, in {catalog}")
        });
        Ok(Ok(Observed { before, after, changes, images, damage: damage.clone(), gap }))
    }
}

/// Every word of the statements could be a name. A wrong guess costs only time.
fn guess(statements: &[Sql]) -> Wanted {
    let mut names = BTreeSet::new();
    for text in statements.iter().map(Sql::as_str) {
        let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        names.extend(
            words
                .map(str::to_lowercase)
                .chain(text.split('"').skip(1).step_by(2).map(String::from)),
        );
    }
    names.retain(|name| (1..64).contains(&name.len()) && !name.contains('\0'));
    Wanted { names: names.into_iter().map(|name| (name, None)).collect(), ..Wanted::default() }
}

fn is_described(catalog: &TableStats) -> bool {
    DESCRIBED.split(' ').any(|name| catalog.name.table.strip_prefix("pg_") == Some(name))
}

/// A catalog in which something has changed that the `changes` do not explain. They explain its rows if they are
/// those of an extension, or if each is an object that was made or dropped.
fn unaccounted(catalogs: &[&TableStats], changes: &[ObjectChange]) -> Option<String> {
    let others = changes.iter().filter(|it| it.object().kind == Kind::Other);
    let count = |catalog: u32, is_wanted: fn(&ObjectChange) -> bool| {
        others.clone().filter(|it| it.object().address().0.0 == catalog && is_wanted(it)).count()
            as u64
    };
    // Such an object is not known to have been there before, so a comment on it would make it look new.
    let is_new = |it: &ObjectChange| it.before.is_none();
    let inserted =
        |class: u32| catalogs.iter().find(|it| it.oid == class).map_or(0, |it| it.counts[0]);
    if let Some(old) = others
        .clone()
        .map(ObjectChange::object)
        .find(|it| count(it.address().0.0, is_new) > inserted(it.address().0.0))
    {
        return Some(old.name.clone());
    }
    let has_extension = changes.iter().any(|it| {
        it.object().kind == Kind::Extension && (it.before.is_none() || it.after.is_none())
    });
    let is_explained = |it: &TableStats| {
        has_extension
            || it.counts == [count(it.oid, is_new), 0, count(it.oid, |it| it.after.is_none())]
    };
    catalogs.iter().find(|it| !is_explained(it)).map(|it| it.name.table.clone())
}
