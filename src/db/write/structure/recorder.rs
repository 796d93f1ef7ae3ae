//! Makes the record of a change of structure, from what was observed and the rows that were captured.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::json;

use super::images::{self, Values, printed, printed_by_name};
use super::later_checks;
use super::losses::Storage;
use super::observer::Observed;
use super::record::{Anchor, DataCheck, StructureRecord, TableData};
use crate::db::capture::changes::CapturedTable;
use crate::db::capture::row::{Cell, Row};
use crate::db::definitions::diff::{self, ObjectChange};
use crate::db::definitions::object::{Facts, Kind, Object, PG_CLASS, key_of, unquoted};
use crate::db::definitions::reading;
use crate::db::fault::Fault;
use crate::db::session::exchange::Exchange;
use crate::db::sql::Sql;
use crate::db::write::effect::Effect;

/// A row before and after, each in the stored columns that its table had then.
type RowPair = (Option<Values>, Option<Values>);

/// One table that was there before, and whose data has changed.
struct Sides<'o> {
    table: &'o Object,
    now: Option<&'o Object>,
    old: Vec<&'o Object>,
    new: Vec<&'o Object>,
    /// The positions, in both, of the columns that have survived.
    kept: Vec<(usize, usize)>,
    /// Those of them that tell which row is which.
    identity: Vec<(usize, usize)>,
    has_key: bool,
    is_written: bool,
}

/// `written` are the tables whose rows have changed. The inner error is why the change cannot be undone.
pub async fn record(
    exchange: &mut Exchange<'_>,
    mut observed: Observed,
    written: &BTreeSet<u32>,
    captured: &[CapturedTable],
    effect: &Effect,
    time_zone: &str,
) -> Result<Result<StructureRecord, String>, Fault> {
    let mut images = std::mem::take(&mut observed.images);
    let Observed { before, after, changes, damage, gap, .. } = &observed;
    let lost =
        diff::irreversible(changes).map(|it| format!("no statement could put back {}", it.title()));
    if let Some(why) = gap.clone().or(lost) {
        return Ok(Err(why));
    }
    let mut record = StructureRecord {
        changes: changes.clone(),
        positions: positions(&observed),
        time_zone: zone_of_conversions(&observed, time_zone),
        neighbours: observed.touched.clone(),
        ..StructureRecord::default()
    };
    let is_set_back = |it: &&Object| {
        it.kind == Kind::Sequence && record.positions.iter().any(|(name, _)| *name == it.name)
    };
    Vec::from_iter(before.iter().filter(is_set_back))
        .into_iter()
        .for_each(|it| record.objects.add(it));
    for change in changes {
        change.before.iter().for_each(|it| record.objects.add(before.top(it)));
        change.after.iter().for_each(|it| record.objects.add(after.top(it)));
    }
    // A check whose table nobody has written to is known to find nothing, and needs no scan now.
    let is_filled = |oid| {
        written.contains(&oid)
            || damage.get(&oid).is_some_and(|it| it.storage == Storage::Rewritten)
    };
    let mut checks = Vec::from_iter(changes.iter().filter_map(|change| {
        let new = change.after.as_ref().filter(|_| change.before.is_none())?;
        Some((check_of_new(&observed, new)?, is_filled(new.address().0.1)))
    }));
    let further = changes.iter().filter_map(|it| later_checks::of_change(&observed, effect, it));
    let further = BTreeMap::from_iter(further.map(|check| (check.query.clone(), check)));
    checks.extend(further.into_values().map(|check| (check, true)));

    let mut key_columns = Vec::new();
    for oid in written.iter().chain(damage.keys()).copied().collect::<BTreeSet<_>>() {
        let Some(table) = before.get(&key_of((PG_CLASS, oid))).filter(|it| it.kind == Kind::Table)
        else {
            continue;
        };
        let sides = Sides::of(&observed, table, written.contains(&oid));
        if let Some(why) = sides.why_rows_are_confused(changes).filter(|_| sides.now.is_some()) {
            return Ok(Err(format!("in {}, {why}", table.name)));
        }
        let is_lossy = |column: &Object| {
            let (name, own) = (table.plain_name(), unquoted(&column.own));
            effect.reformatted.contains(&oid)
                || effect.destroyed.iter().any(|it| {
                    (&it.schema, &it.table) == (&name.schema, &name.table)
                        && it.column.as_ref().is_none_or(|it| *it == own)
                })
        };
        let lossy = Vec::from_iter(sides.retyped().filter(|&(old, _)| is_lossy(sides.old[old])));
        let unread = || {
            Ok(Err(format!(
                "the old rows of {} could not be recorded, as where it has over 32 MB or row security",
                table.name
            )))
        };
        let (pairs, is_whole) = match (images.remove(&oid), damage.get(&oid)) {
            (Some(image), _) if image.is_whole || lossy.is_empty() => {
                let now = match sides.now.filter(|_| image.is_whole) {
                    Some(now) if !now.table().is_some_and(|it| it.is_open) => None,
                    Some(now) => images::rows(
                        exchange,
                        &[Sql::by_postgres(images::select(now, &sides.new), Vec::new())],
                    )
                    .await?
                    .pop()
                    .flatten(),
                    None if sides.now.is_some() => {
                        Some(image.rows.iter().map(|row| sides.unchanged(row)).collect())
                    }
                    None => Some(Vec::new()),
                };
                let Some(now) = now else { return unread() };
                (sides.pair(image.rows, now), image.is_whole)
            }
            // A cast brings its values back.
            (None, Some(it))
                if it.storage == Storage::Rewritten
                    && sides.dropped().is_empty()
                    && lossy.is_empty()
                    && !written.contains(&oid) =>
            {
                continue;
            }
            (None, None) => match captured
                .iter()
                .find(|it| it.table.oid == oid)
                .and_then(|it| sides.of_captured(it))
            {
                Some(pairs) => (pairs, false),
                None => return unread(),
            },
            _ => return unread(),
        };
        let (data, check) = match sides.data(pairs, is_whole, !lossy.is_empty()) {
            Ok(both) => both,
            Err(why) => return Ok(Err(format!("in {}, {why}", table.name))),
        };
        if let Some(now) = sides.now {
            let lossy =
                lossy.iter().map(|&(_, new)| check_of_column(&observed, now, sides.new[new], None));
            checks.extend(lossy.chain(check).map(|check| (check, true)));
        }
        if data.rows() > 0 {
            if !table.table().is_some_and(|it| it.is_open) {
                return unread();
            }
            [Some(table), sides.now].into_iter().flatten().for_each(|it| record.objects.add(it));
            record.data.push(data);
            key_columns.extend(sides.identity.iter().map(|it| sides.new[it.1].key.clone()));
        }
    }

    let parents = changes
        .iter()
        .flat_map(|it| it.before.iter().chain(&it.after))
        .filter_map(|it| it.parent.clone());
    let parents = BTreeSet::from_iter(
        parents
            .chain(key_columns)
            .chain(written.iter().chain(damage.keys()).map(|&oid| key_of((PG_CLASS, oid)))),
    );
    for anchor in
        parents.iter().filter(|key| before.get(key).is_some()).filter_map(|key| after.get(key))
    {
        record.objects.add(after.top(anchor));
        record.neighbours.insert(after.top(anchor).address().0);
        let Object { key, kind, name, .. } = anchor.clone();
        record.anchors.push(Anchor { shape: after.shape(&key), key, kind, name });
    }

    let queries =
        Vec::from_iter(checks.iter().filter(|it| it.1).map(|(check, _)| check.question()));
    let mut digests =
        reading::ask::<(String,)>(exchange, &queries, &["SET LOCAL row_security = off"])
            .await?
            .into_iter();
    for (mut check, is_asked) in checks {
        if is_asked {
            let Some((digest,)) = digests.next().flatten().and_then(|mut rows| rows.pop()) else {
                return Ok(Err(format!("the login cannot read all of the {}", check.what)));
            };
            check.digest = digest;
        }
        record.checks.push(check);
    }
    Ok(Ok(record))
}

/// Postgres converts between times with and without a zone in the session's. It spares the table a rewrite only under UTC.
fn zone_of_conversions(
    Observed { after, changes, damage, .. }: &Observed,
    last_zone: &str,
) -> Option<String> {
    let has_zone = |it: &Object| Some(it.column()?.r#type.contains("with time zone"));
    let converted = changes.iter().filter_map(|it| it.before.as_ref().zip(it.after.as_ref()));
    let converted = converted.filter(|(old, new)| has_zone(old) != has_zone(new));
    let is_in_place = |column: &Object| {
        let oid = column.address().0.1;
        after.table(oid).is_some() && damage.get(&oid).is_none_or(|it| it.storage == Storage::Kept)
    };
    let in_place = converted.map(|(_, new)| is_in_place(new)).max()?;
    Some(if in_place { "UTC" } else { last_zone }.into())
}

fn positions(Observed { before, after, changes, .. }: &Observed) -> Vec<(String, Option<i64>)> {
    let last = |object: &Object| match &object.facts {
        Some(Facts::Sequence(last)) => last.as_ref()?.parse::<i64>().ok(),
        _ => None,
    };
    let dropped = HashSet::<_>::from_iter(
        changes.iter().filter(|it| it.after.is_none()).map(|it| &it.object().key),
    );
    let is_lost = |old: &&Object| {
        let is_behind = |new: &Object| {
            last(old).is_some_and(|was| last(new).is_none_or(|now| old.is_behind(now, was)))
        };
        dropped.contains(&old.key) || after.get(&old.key).is_some_and(is_behind)
    };
    let sequences = before.iter().filter(|it| it.kind == Kind::Sequence);
    sequences.filter(is_lost).map(|it| (it.name.clone(), last(it))).collect()
}

/// For an object that the undo drops, if that can hold data.
fn check_of_new(observed: &Observed, new: &Object) -> Option<DataCheck> {
    if new.table().is_some() {
        let row = printed_by_name(&observed.after.stored_columns(&new.key));
        return Some(DataCheck::new(new, format!("table {}", new.name), &row, ""));
    }
    let facts = new.column().filter(|it| !it.is_generated)?;
    let table = observed
        .after
        .get(new.parent.as_ref()?)
        .filter(|it| it.table().is_some() && observed.before.get(&it.key).is_some())?;
    Some(check_of_column(observed, table, new, facts.missing.as_deref()))
}

fn check_of_column(
    observed: &Observed,
    table: &Object,
    column: &Object,
    blank: Option<&str>,
) -> DataCheck {
    let key = table.table().map_or(&[][..], |it| &it.key);
    let mut columns = observed.after.stored_columns(&table.key);
    columns.retain(|it| key.contains(&it.own) || it.key == column.key);
    let is_written = format!(" WHERE {}", column.differs_from(blank));
    DataCheck::new(table, format!("column {}", column.name), &printed(&columns), &is_written)
}

impl<'o> Sides<'o> {
    fn of(
        Observed { before, after, .. }: &'o Observed,
        table: &'o Object,
        is_written: bool,
    ) -> Self {
        let (old, new, now) = (
            before.stored_columns(&table.key),
            after.stored_columns(&table.key),
            after.get(&table.key),
        );
        let kept = Vec::from_iter(
            (0..old.len())
                .filter_map(|at| Some((at, new.iter().position(|it| it.key == old[at].key)?))),
        );
        let key_of = |table: &Object, columns: &[&Object], side: fn(&(usize, usize)) -> usize| {
            let key = &table.table()?.key;
            let found = key
                .iter()
                .map(|name| kept.iter().copied().find(|it| columns[side(it)].own == *name));
            found.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
        };
        let new_key = now.and_then(|now| key_of(now, &new, |it| it.1));
        // Once a key has been widened or dropped, the change's own rows can share it with the old ones.
        let is_still_unique = |key: &Vec<_>| {
            !is_written
                || now.is_none()
                || new_key.as_ref().is_some_and(|new| new.iter().all(|it| key.contains(it)))
        };
        let key = key_of(table, &old, |it| it.0).filter(is_still_unique).or(new_key);
        let has_key = key.is_some();
        let mut sides =
            Self { table, now, old, new, has_key, is_written, identity: Vec::new(), kept };
        let retyped = Vec::from_iter(sides.retyped());
        sides.identity = key.unwrap_or_else(|| {
            sides.kept.iter().copied().filter(|it| !retyped.contains(it)).collect()
        });
        sides
    }

    fn retyped(&self) -> impl Iterator<Item = (usize, usize)> {
        let r#type = |column: &'o Object| column.column().map(|it| (&it.r#type, it.type_oid));
        self.kept
            .iter()
            .copied()
            .filter(move |&(old, new)| r#type(self.old[old]) != r#type(self.new[new]))
    }

    /// Rows are matched by how they print, which a new type or a new name for an enum's value changes.
    fn why_rows_are_confused(&self, changes: &[ObjectChange]) -> Option<&'static str> {
        let labels = changes
            .iter()
            .filter(|it| it.before.is_some() && it.after.is_some())
            .map(ObjectChange::object);
        let enums = labels
            .filter(|it| it.kind == Kind::Label)
            .filter_map(|it| Some(it.name.rsplit_once(" of ")?.1));
        let types = Vec::from_iter(
            self.new.iter().filter_map(|it| Some(it.column()?.r#type.trim_end_matches("[]"))),
        );
        if enums.into_iter().any(|name| types.contains(&name)) {
            return Some("rows change together with the names of an enum's values");
        }
        (!self.has_key && self.is_written && self.retyped().next().is_some())
            .then_some("rows change together with a column's type, and no key tells them apart")
    }

    fn dropped(&self) -> Vec<usize> {
        (0..self.old.len()).filter(|at| self.kept.iter().all(|it| it.0 != *at)).collect()
    }

    fn identities(&self, (old, new): &RowPair) -> [Option<Values>; 2] {
        let pick = |row: &Option<Values>, side: fn(&(usize, usize)) -> usize| {
            row.as_ref().map(|row| self.identity.iter().map(|it| row[side(it)].clone()).collect())
        };
        [pick(old, |it| it.0), pick(new, |it| it.1)]
    }

    /// An old row in the new columns.
    fn unchanged(&self, old: &Values) -> Values {
        let mut new = vec![None; self.new.len()];
        self.kept.iter().for_each(|&(from, to)| new[to] = old[from].clone());
        new
    }

    fn pair(&self, old: Vec<Values>, new: Vec<Values>) -> Vec<RowPair> {
        let mut waiting = HashMap::<_, Vec<_>>::new();
        for pair in new.into_iter().rev().map(|row| (None, Some(row))) {
            let [_, identity] = self.identities(&pair);
            waiting.entry(identity).or_default().push(pair.1);
        }
        let mut pairs = Vec::new();
        for pair in old.into_iter().map(|row| (Some(row), None)) {
            let [identity, _] = self.identities(&pair);
            pairs.push((pair.0, waiting.get_mut(&identity).and_then(Vec::pop).flatten()));
        }
        pairs.extend(waiting.into_values().flatten().map(|new| (None, new)));
        pairs
    }

    /// `None` if a value was not captured whole.
    fn of_captured(&self, captured: &CapturedTable) -> Option<Vec<RowPair>> {
        let position = |column: &&Object| {
            captured.table.columns.iter().position(|it| it.number as u32 == column.address().1)
        };
        let values = |row: Option<&Row>, columns: &[&Object]| {
            let Some(row) = row else { return Some(None) };
            let cells = Vec::from_iter(row.cells());
            let value = |column| {
                Some(cells[position(column)?])
                    .filter(|it| it.is_whole())
                    .map(|it: Cell| it.start().map(String::from))
            };
            columns.iter().map(value).collect::<Option<Values>>().map(Some)
        };
        captured.changes.as_ref().ok()?;
        captured
            .real_changes()
            .map(|it| Some((values(it.old_row(), &self.old)?, values(it.new_row(), &self.new)?)))
            .collect()
    }

    /// Also gives the check of the rows that it would overwrite or delete.
    fn data(
        &self,
        pairs: Vec<RowPair>,
        is_whole: bool,
        is_lossy: bool,
    ) -> Result<(TableData, Option<DataCheck>), &'static str> {
        let name = |at: usize| self.old[at].own.clone();
        let (dropped, retyped) = (self.dropped(), Vec::from_iter(self.retyped()));
        let is_refilled = is_whole && self.has_key && self.now.is_some();
        let mut data = TableData {
            table: self.table.name.clone(),
            identity: self.identity.iter().map(|it| name(it.0)).collect(),
            columns: (0..self.old.len()).map(name).collect(),
            types: self.old.iter().filter_map(|it| Some(it.column()?.r#type.clone())).collect(),
            refilled: dropped.iter().copied().filter(|_| is_refilled).map(name).collect(),
            ..TableData::default()
        };
        // Where two old values have become one, each row with that one needs its own way back.
        let mut converted = HashSet::new();
        for (old, new) in pairs.iter().filter_map(|it| it.0.as_ref().zip(it.1.as_ref())) {
            let changed = retyped.iter().filter(|&&(from, to)| old[from] != new[to]);
            converted.extend(changed.map(|&(_, to)| (to, new[to].clone())));
        }
        for &(from, to) in &retyped {
            let values = pairs.iter().filter_map(|it| it.1.as_ref()?[to].clone());
            let rows =
                values.filter(|value| converted.contains(&(to, Some(value.clone())))).count();
            data.converted_rows.insert(name(from), rows as u64);
        }
        let mut checked = Vec::new();
        for pair in pairs {
            let [old_identity, new_identity] = self.identities(&pair);
            let (Some(old), Some(new), true) = (&pair.0, &pair.1, old_identity == new_identity)
            else {
                checked.extend(new_identity.iter().map(|identity| json!([identity, null])));
                data.deletes.extend(new_identity);
                data.inserts.extend(pair.0);
                continue;
            };
            if !self.has_key {
                if is_lossy || dropped.iter().any(|&at| old[at].is_some()) {
                    return Err("values are lost, and no key could match them to their rows again");
                }
                continue;
            }
            let changed = Vec::from_iter(self.kept.iter().copied().filter(|&(from, to)| {
                old[from] != new[to]
                    || retyped.contains(&(from, to)) && converted.contains(&(to, new[to].clone()))
            }));
            for &(from, to) in changed.iter().filter(|it| retyped.contains(it)) {
                data.conversions
                    .entry(name(from))
                    .or_default()
                    .extend(new[to].clone().map(|it| (it, old[from].clone())));
            }
            let lost = dropped.iter().copied().filter(|&at| is_refilled || old[at].is_some());
            let values = BTreeMap::from_iter(
                changed.iter().map(|it| it.0).chain(lost).map(|at| (name(at), old[at].clone())),
            );
            if !changed.is_empty() {
                checked.push(json!([
                    new_identity,
                    Vec::from_iter(changed.iter().map(|it| unquoted(&self.new[it.1].own)))
                ]));
            }
            data.updates.extend(
                old_identity.filter(|_| !values.is_empty()).map(|identity| (identity, values)),
            );
        }
        if !data.deletes.is_empty()
            && !data.inserts.is_empty()
            && (self.identity.iter().any(|it| retyped.contains(it))
                || !self.has_key && !retyped.is_empty())
        {
            return Err(
                "rows cannot be told apart, since their key has another type or is missing",
            );
        }
        let check = self.now.filter(|_| !checked.is_empty()).map(|now| {
            let identity = printed(&Vec::from_iter(self.identity.iter().map(|it| self.new[it.1])));
            let value = &format!(
                "SELECT jsonb_object_agg(key, value) || jsonb_build_object('', r.item -> 0) FROM jsonb_each({}) \
                 WHERE r.item -> 1 = 'null' OR r.item -> 1 ? key",
                printed_by_name(&self.new)
            );
            let join = format!(" JOIN jsonb_array_elements($1::jsonb) r (item) ON r.item -> 0 = {identity}");
            DataCheck { rows: Some(json!(checked).to_string()), ..DataCheck::new(now, format!("rows of {}", now.name), value, &join) }
        });
        Ok((data, check))
    }
}
