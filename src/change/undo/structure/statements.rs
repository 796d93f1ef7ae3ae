//! The SQL by which structure and its data are put back. Every name in it is one that Postgres has quoted.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::base::text::sql_literal;
use crate::db::{Definitions, Kind, Object, Param, Sql, StructureRecord, TableData, printed};

/// Statements that run together or not at all.
#[derive(Default)]
pub struct Task {
    /// What it is about, for a message.
    pub subject: String,
    pub statements: Vec<Sql>,
    /// If Postgres rejects those, these lists are tried in turn.
    pub fallbacks: Vec<Vec<Sql>>,
    /// The statements without the values that they hold.
    pub script: Vec<String>,
}

impl Task {
    pub fn new(subject: String, script: Vec<String>) -> Self {
        let statements = script.iter().map(|it| Sql::by_postgres(it.clone(), Vec::new())).collect();
        Self { subject, statements, fallbacks: Vec::new(), script }
    }

    pub fn is_empty(&self) -> bool {
        self.statements.is_empty()
    }
}

pub fn dropping(object: &Object) -> Task {
    Task::new(object.title(), object.remove.clone())
}

/// One of the two at a time, since each changes what the object is called.
pub fn renaming(present: &Object, goal: &Object) -> Task {
    let statement = match present.own == goal.own {
        true => present
            .r#move
            .as_ref()
            .zip(goal.schema.as_ref())
            .map(|(start, schema)| format!("{start}{schema}")),
        false => present.rename.as_ref().map(|start| format!("{start}{}", goal.own)),
    };
    Task::new(goal.title(), Vec::from_iter(statement))
}

pub fn making(goal: &Object, replaced: Option<&Object>) -> Task {
    // Postgres prints `IN` on a varchar with a cast of the whole list. Parsed again, that would move into its items,
    // and the definition would read differently for good. Without the cast, Postgres adds it where it was.
    let is_deparsed = goal.kind != Kind::Function && goal.kind != Kind::Comment;
    let as_written = |it: &String| {
        if is_deparsed {
            it.replace("character varying])::text[]", "character varying])")
        } else {
            it.clone()
        }
    };
    let removal = replaced.into_iter().flat_map(|it| it.remove.clone());
    Task::new(goal.title(), removal.chain(goal.make.iter().map(as_written)).collect())
}

/// Each value is cast, and has to survive a cast back, or the undo would cut what was written since. Only if that fails
/// does a value that the change has made get a recorded one. The recorded rows get their own values afterwards.
pub fn converting(
    present: &Object,
    goal: &Object,
    record: &StructureRecord,
    all: &Definitions,
) -> Option<Task> {
    // A default may not fit the old type, and an identity has none to drop.
    let default = all
        .get(&format!("{}/default", present.key))
        .map(|_| format!("ALTER {} DROP DEFAULT, ", goal.own));
    let default = default.unwrap_or_default();
    let (now, old, name) = (present.column()?, goal.column()?, &goal.own);
    // The definition is compared in the end, which proves that the record has put nothing but a type there.
    goal.definition.strip_prefix(&old.r#type)?;
    // A parent is converted together with its partitions, which hold the rows.
    let children = all.iter().filter(|it| it.table().is_some() && all.has_parent_table(it));
    let tables = BTreeSet::from_iter(children.map(|it| &it.name));
    let mut data = Vec::from_iter(
        record.data.iter().filter(|it| it.table == old.table || tables.contains(&it.table)),
    );
    data.sort_by_key(|it| it.table == old.table);
    let known_rows: u64 = data.iter().filter_map(|it| it.converted_rows.get(name)).sum();
    let known =
        BTreeMap::from_iter(data.into_iter().filter_map(|it| it.conversions.get(name)).flatten());
    let statement = |by: &str, known: &str| {
        let cast = format!("{name}{by}::{}", old.r#type);
        let is_exact = format!(
            "num_nulls({name}) = 1 OR concat({cast}{by}::{}) = concat({name}) COLLATE \"C\"",
            now.r#type
        );
        let using = format!(
            "CASE WHEN num_nulls({name}) = 0 AND {known} ? concat({name}) THEN ({known} ->> concat({name}))::{0} WHEN {is_exact} THEN {cast} \
             ELSE concat('would be cut', random())::int4::text::{0} END",
            old.r#type
        );
        format!(
            "ALTER TABLE {} {default}ALTER {name} TYPE {} USING {using}",
            old.table, goal.definition
        )
    };
    let literal = sql_literal(&json!(known).to_string()) + "::jsonb";
    // A row that has got one of those values since would be given another row's old one.
    let has_no_later_row = format!(
        "SELECT (CASE WHEN count(*) > {known_rows} THEN 'would be cut' END)::int4 FROM {} \
         WHERE num_nulls({name}) = 0 AND {literal} ? concat({name})",
        old.table
    );
    let [statements, fallbacks @ ..] = [
        vec![statement("", "'{}'::jsonb")],
        vec![statement("::text", "'{}'::jsonb")],
        vec![has_no_later_row.clone(), statement("", &literal)],
        vec![has_no_later_row, statement("::text", &literal)],
    ]
    .map(|way| Task::new(String::new(), way).statements);
    let script =
        vec![format!("ALTER TABLE {} ALTER {name} TYPE {} USING …", old.table, goal.definition)];
    Some(Task { subject: goal.title(), statements, fallbacks: fallbacks.into(), script })
}

/// Counts, as a text, the rows of a table or those in which a column has been written.
pub fn counting(object: &Object) -> Sql {
    let rows = match object.column() {
        Some(facts) if facts.is_generated => "(SELECT WHERE false) t".into(),
        Some(facts) => format!(
            "ONLY {} t WHERE {}",
            facts.table,
            object.differs_from(facts.missing.as_deref())
        ),
        None => format!("ONLY {}", object.name),
    };
    Sql::by_postgres(format!("SELECT count(*)::text FROM {rows}"), Vec::new())
}

/// The lowest and the highest value in the column that a sequence belongs to.
pub fn outermost_keys(sequence: &Object, now: &Definitions) -> Option<Sql> {
    let column = match now.get(&format!("{}/owned by", sequence.key)) {
        Some(owner) => now.iter().find(|it| it.kind == Kind::Column && it.name == owner.definition),
        None => now.get(sequence.parent.as_ref()?.trim_end_matches("/identity")),
    }?;
    let (name, table) = (&column.own, &column.column()?.table);
    Some(Sql::by_postgres(
        format!("SELECT unnest(ARRAY[min({name}), max({name})])::int8 FROM {table}"),
        Vec::new(),
    ))
}

/// A sequence never moves back. The restart gives it a new file, after which a rollback takes `setval` back too.
pub fn advancing(sequence: &str, last: i64) -> Task {
    Task::new(
        format!("sequence {sequence}"),
        vec![
            format!("ALTER SEQUENCE {sequence} RESTART"),
            format!("SELECT setval({}, {last})", sql_literal(sequence)),
        ],
    )
}

/// For one table's data, and its columns as they are now.
pub struct Refill<'d> {
    pub data: &'d TableData,
    pub table: &'d Object,
    columns: Vec<&'d Object>,
}

impl<'d> Refill<'d> {
    /// `None` if the table lacks one of the columns, or has given it another type.
    pub fn new(data: &'d TableData, table: &'d Object, now: &'d Definitions) -> Option<Self> {
        let columns = now.stored_columns(&table.key);
        let mut needed = data
            .identity
            .iter()
            .chain(data.columns.iter().filter(|_| !data.inserts.is_empty()))
            .chain(&data.refilled)
            .chain(data.updates.iter().flat_map(|it| it.1.keys()));
        let types = BTreeMap::from_iter(data.columns.iter().zip(&data.types));
        // A cast to a narrower type would cut a value, and a key of another type would print differently.
        let is_as_recorded =
            |it: &Object| it.column().map(|it| &it.r#type) == types.get(&it.own).copied();
        needed
            .all(|name| columns.iter().any(|it| it.own == *name && is_as_recorded(it)))
            .then_some(Self { data, table, columns })
    }

    fn column(&self, name: &str) -> Option<&'d Object> {
        self.columns.iter().copied().find(|it| it.own == name)
    }

    fn identity(&self) -> String {
        printed(&Vec::from_iter(self.data.identity.iter().filter_map(|name| self.column(name))))
    }

    fn cast(&self, value: String, column: &str) -> String {
        format!(
            "({value})::{}",
            self.column(column).and_then(Object::column).map_or("text", |it| &it.r#type)
        )
    }

    /// Gives the rows that have come since the defaults of the columns that come back, and counts them.
    pub fn defaults(&self) -> Option<Sql> {
        let TableData { table, refilled, updates, deletes, .. } = self.data;
        let known = json!(Vec::from_iter(updates.iter().map(|it| &it.0).chain(deletes)));
        let set = Vec::from_iter(refilled.iter().map(|it| format!("{it} = DEFAULT"))).join(", ");
        let text = format!(
            "WITH later AS (UPDATE ONLY {table} t SET {set} WHERE NOT EXISTS (SELECT FROM jsonb_array_elements($1::jsonb) r (item) \
             WHERE r.item = {}) RETURNING 1) SELECT count(*) FROM later",
            self.identity()
        );
        (!refilled.is_empty()).then(|| Sql::by_postgres(text, vec![Param::Text(known.to_string())]))
    }

    /// Counts the rows with recorded values that are no longer in the table, and those of them that are in `family`.
    pub fn strayed(&self, family: &str) -> Sql {
        let rows = self.data.updates.iter().filter(|it| it.1.values().any(Option::is_some));
        let (table, identity) = (&self.data.table, self.identity());
        let text = format!(
            "WITH lost AS (SELECT jsonb_array_elements($1::jsonb) AS item EXCEPT SELECT {identity} FROM ONLY {table} t) \
             SELECT count(*), CASE WHEN count(*) > 0 THEN (SELECT count(*) FROM {family} t WHERE {identity} IN (TABLE lost)) ELSE 0 END FROM lost"
        );
        Sql::by_postgres(
            text,
            vec![Param::Text(json!(Vec::from_iter(rows.map(|it| &it.0))).to_string())],
        )
    }

    /// Its updates, deletes and inserts, as parts of a `WITH`. Each takes its rows from the place of a zero byte, which no name holds.
    fn parts(&self) -> Vec<(String, String)> {
        let (TableData { table, columns, inserts, deletes, updates, .. }, identity) =
            (self.data, self.identity());
        let mut parts = Vec::new();
        if !updates.is_empty() {
            let assignment = |name: &String| {
                let key = sql_literal(name);
                format!(
                    "{name} = CASE WHEN r.item -> 1 ? {key} THEN {} ELSE t.{name} END",
                    self.cast(format!("r.item -> 1 ->> {key}"), name)
                )
            };
            let set = Vec::from_iter(
                BTreeSet::from_iter(updates.iter().flat_map(|it| it.1.keys()))
                    .into_iter()
                    .map(assignment),
            )
            .join(", ");
            parts.push((format!("UPDATE ONLY {table} t SET {set} FROM \0 r (item) WHERE r.item -> 0 = {identity}"), json!(updates).to_string()));
        }
        if !deletes.is_empty() {
            // Of rows that are alike, only as many go as were inserted.
            let text = format!(
                "DELETE FROM ONLY {table} WHERE ctid = ANY (ARRAY(SELECT ctid FROM (SELECT t.ctid, r.rows, \
                 row_number() OVER (PARTITION BY r.item) AS number FROM ONLY {table} t \
                 JOIN (SELECT item, count(*) AS rows FROM \0 r (item) GROUP BY item) r ON r.item = {identity}) found WHERE number <= rows))"
            );
            parts.push((text, json!(deletes).to_string()));
        }
        if !inserts.is_empty() {
            let values = Vec::from_iter(
                columns
                    .iter()
                    .enumerate()
                    .map(|(at, name)| self.cast(format!("r.item ->> {at}"), name)),
            )
            .join(", ");
            let list = if columns.is_empty() {
                String::new()
            } else {
                format!(" ({})", columns.join(", "))
            };
            parts.push((format!("INSERT INTO {table}{list} OVERRIDING SYSTEM VALUE SELECT {values} FROM \0 r (item)"), json!(inserts).to_string()));
        }
        parts
    }
}

/// All rows in one statement, at whose end Postgres checks the foreign keys between them. It gives their number.
pub fn refilling(tables: &[Refill]) -> Sql {
    let (parts, rows): (Vec<_>, Vec<_>) = tables.iter().flat_map(Refill::parts).unzip();
    let named = |(part, number): (&String, usize)| {
        format!(
            "part{number} AS ({} RETURNING 1)",
            part.replace('\0', &format!("jsonb_array_elements(${number}::jsonb)"))
        )
    };
    let with = Vec::from_iter(parts.iter().zip(1..).map(named)).join(", ");
    let count = Vec::from_iter(
        (1..=parts.len()).map(|number| format!("(SELECT count(*) FROM part{number})")),
    )
    .join(" + ");
    Sql::by_postgres(
        format!("WITH {with} SELECT {count}"),
        rows.into_iter().map(Param::Text).collect(),
    )
}
