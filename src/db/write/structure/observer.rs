//! Reads the definitions before and after a change of structure.
//!
//! Afterwards the catalogs tell what was touched, but no longer what it was: the functions that print a definition
//! would wait for our own locks on any other connection. To read everything beforehand would take too long, and wait
//! for tables that the change leaves alone. So the objects that the statements seem to name are read first. If the
//! change turns out to touch others, it is rolled back and runs again, as it does to count what it destroys.

use std::collections::{BTreeSet, HashSet};

use super::images::{self, Images};
use super::losses::Damage;
use super::steps::StepReport;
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
    steps: Vec<StepReport>,
}

impl Foresight {
    pub fn with_steps(self, steps: Vec<StepReport>) -> Self {
        Self { steps, ..self }
    }

    /// A second run locks its tables beforehand, so only the first has seen which step takes which lock.
    pub fn place_locks(&self, mut steps: Vec<StepReport>) -> Vec<StepReport> {
        // A long report may have been condensed in another way, and then keeps its own locks.
        if steps.iter().map(|it| it.statements).eq(self.steps.iter().map(|it| it.statements)) {
            for (step, first) in steps.iter_mut().zip(&self.steps) {
                (step.locks, step.more) = (first.locks.clone(), first.more);
            }
        }
        steps
    }
}

pub struct Observer {
    pub before: Definitions,
    existing: Option<HashSet<u32>>,
    pub images: Images,
    is_second_run: bool,
}

/// The objects that the transaction has written or locked.
pub struct Touched {
    all: BTreeSet<Address>,
    /// Those that were there before the change.
    pub old: BTreeSet<Address>,
    /// The tables that no other connection can read now.
    exclusive: HashSet<u32>,
    pub is_known: bool,
}

/// What a change of structure has done.
#[derive(Default)]
pub struct Observed {
    pub before: Definitions,
    pub after: Definitions,
    pub changes: Vec<ObjectChange>,
    pub images: Images,
    pub damage: Damage,
    /// The objects that were there before, and that it has written or locked.
    pub touched: BTreeSet<Address>,
    /// Why `changes` may lack something.
    pub gap: Option<String>,
    /// See [`super::later_checks::seems_to_compute`].
    pub seems_to_compute: bool,
}

impl Observer {
    /// With `keeps_rows`, a second run also reads the rows that it is about to change.
    pub async fn start(
        exchange: &mut Exchange<'_>,
        statements: &[Sql],
        first_run: Option<(&Foresight, &Damage)>,
        keeps_rows: bool,
    ) -> Result<Self, Fault> {
        let (wanted, settings) = match first_run {
            Some((it, _)) => {
                (Wanted { addresses: it.addresses.clone(), ..Wanted::default() }, &[][..])
            }
            // A guess must not wait for a table.
            None => (guess(statements), &["SET LOCAL lock_timeout = 1"][..]),
        };
        let before =
            reading::definitions(exchange, &wanted, false, settings).await?.unwrap_or_default();
        let mut images = Images::new();
        if let Some((foresight, damage)) = first_run.filter(|_| keeps_rows) {
            images = images::take(exchange, &before, &foresight.tables, damage, |_| true).await?;
        }
        Ok(Self {
            is_second_run: first_run.is_some(),
            ..Self::new(exchange, before, images).await?
        })
    }

    /// For a change whose objects and rows have been read already.
    pub async fn new(
        exchange: &mut Exchange<'_>,
        before: Definitions,
        images: Images,
    ) -> Result<Self, Fault> {
        let existing = reading::ask_one::<(HashSet<u32>,)>(exchange, Sql::new(EXISTING)).await?;
        let existing = existing.and_then(|mut rows| Some(rows.pop()?.0));
        Ok(Self { before, existing, images, is_second_run: false })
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
        let changed = Vec::from_iter(stats.changed().filter(|it| it.kind == "table" && keeps_rows));
        let written = BTreeSet::from_iter(changed.iter().map(|it| it.oid));
        let touched = self.touched(exchange, stats, relations, &written).await?;
        let hides_rows = |it: &&TableStats| {
            it.counts[1] + it.counts[2] > 0 && touched.exclusive.contains(&it.oid)
        };
        let tables = changed
            .into_iter()
            .filter(hides_rows)
            .map(|it| it.oid)
            .filter(|it| relations.contains(it));
        let tables = BTreeSet::from_iter(tables.chain(damage.keys().copied()));
        if !self.is_second_run && (self.has_missed(&touched) || !tables.is_empty()) {
            let tables = tables.into_iter().map(|oid| (oid, written.contains(&oid))).collect();
            return Ok(Err(Foresight { addresses: touched.old, tables, steps: Vec::new() }));
        }
        Ok(Ok(self.observe(exchange, stats, touched, damage.clone()).await?))
    }

    /// The tables whose rows were `written` count as touched.
    pub async fn touched(
        &self,
        exchange: &mut Exchange<'_>,
        stats: &WriteStats<'_>,
        relations: &HashSet<u32>,
        written: &BTreeSet<u32>,
    ) -> Result<Touched, Fault> {
        let has_columns =
            stats.catalogs().any(|it| it.name.table == "pg_attribute" && it.counts[1] > 0);
        let undescribed = stats.catalogs().filter(|it| !is_described(it)).map(|it| it.oid);
        let question =
            Sql::with(&TOUCHED, [Param::Text(has_columns.to_string()), Param::array(undescribed)]);
        let found = reading::ask_one::<(u32, u32, bool)>(exchange, question).await?;
        let (is_known, found) =
            (found.is_some() && self.existing.is_some(), found.unwrap_or_default());
        let mut all = BTreeSet::from_iter(found.iter().map(|&(class, id, _)| (class, id)));
        all.retain(|&(class, id)| id >= FIRST_USER_OID || class == PG_NAMESPACE);
        all.extend(written.iter().map(|&oid| (PG_CLASS, oid)));
        let has_existed = |&(class, id): &Address| {
            if class == PG_CLASS { Some(relations) } else { self.existing.as_ref() }
                .is_some_and(|it| it.contains(&id))
        };
        let exclusive = found.iter().filter(|it| it.0 == PG_CLASS && it.2).map(|it| it.1).collect();
        Ok(Touched {
            old: all.iter().copied().filter(has_existed).collect(),
            all,
            exclusive,
            is_known,
        })
    }

    /// Whether something was touched that had not been read beforehand.
    pub fn has_missed(&self, touched: &Touched) -> bool {
        touched.old.iter().any(|it| self.before.get(&key_of(*it)).is_none())
    }

    /// Reads the definitions again, and compares them.
    pub async fn observe(
        self,
        exchange: &mut Exchange<'_>,
        stats: &WriteStats<'_>,
        touched: Touched,
        damage: Damage,
    ) -> Result<Observed, Fault> {
        let is_whole = touched.is_known && !self.has_missed(&touched);
        let (Self { before, images, .. }, Touched { all, old, .. }) = (self, touched);
        // A part that is gone no longer says what it was a part of.
        let tops =
            old.iter().filter_map(|it| Some(before.top(before.get(&key_of(*it))?).address().0));
        let wanted =
            Wanted { addresses: all.into_iter().chain(tops).collect(), ..Wanted::default() };
        let Some(after) =
            reading::definitions(exchange, &wanted, true, &[]).await?.filter(|_| is_whole)
        else {
            let gap = Some("the definitions that it changes could not be read".into());
            return Ok(Observed { before, images, damage, gap, ..Observed::default() });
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
        let undescribed = Vec::from_iter(stats.catalogs().filter(|it| !is_described(it)));
        let gap = unaccounted(&undescribed, &changes).map(|catalog| {
            format!("it changes a kind of object that is not recorded, in {catalog}")
        });
        Ok(Observed {
            before,
            after,
            changes,
            images,
            damage,
            touched: old,
            gap,
            seems_to_compute: false,
        })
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
        // Statistics are described like any object, and only have to be looked for in this way.
        has_extension
            || it.name.table == "pg_statistic_ext"
            || it.counts == [count(it.oid, is_new), 0, count(it.oid, |it| it.after.is_none())]
    };
    catalogs.iter().find(|it| !is_explained(it)).map(|it| it.name.table.clone())
}
