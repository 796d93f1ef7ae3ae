//! What a capture has to know of the write's transaction and of its tables.

use serde::Deserialize;

use crate::base::names::TableName;
use crate::db::write::locator::{key_of_t, sees_row_versions_of_t};
use crate::db::write::versions::Column;

/// Gives the [`TransactionFacts`]. It travels with the write.
pub const TRANSACTION_FACTS: &str = "SELECT concat(current_setting('apm.noted', true)),
    current_setting('transaction_isolation') IN ('read committed', 'read uncommitted'),
    json_build_array(
      ARRAY[to_char(timezone('UTC', first), form), to_char(timezone('UTC', last), form)],
      ARRAY[to_char(first, form), to_char(last, form)])
    FROM (SELECT now(), clock_timestamp() + '1s', 'YYYY-MM-DD HH24:MI:SS') t (first, last, form)";

/// What only the writer can tell.
#[derive(Default, Deserialize)]
pub struct TransactionFacts {
    /// What its statements have noted of their rows.
    pub noted: String,
    pub is_read_committed: bool,
    /// The first and the last second of the transaction, in UTC and in the session's time zone.
    pub seconds: Vec<[String; 2]>,
    /// Unless the login may not ask for it.
    #[serde(skip)]
    pub database_id: Option<String>,
}

/// What the login's policies on the table `t` read besides its own row, as an array: the OIDs of plain tables,
/// and 0 for anything that could read any table. The signed context reads only its key.
macro_rules! policy_inputs_of_t {
    () => {
        " ARRAY(SELECT coalesce((SELECT oid::int8 FROM pg_class
              WHERE refclassid = 1259 AND oid = refobjid AND relkind = 'r' AND NOT relhassubclass), 0)
            FROM pg_depend WHERE classid = 3256 AND objid = ANY (ARRAY(
                SELECT oid FROM pg_policy, unnest(polroles) role
                WHERE polrelid = t AND CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END))
              AND CASE refclassid WHEN 1259 THEN refobjid <> t
                WHEN 1255 THEN (pg_identify_object_as_address(1255, refobjid, 0)).object_names <> '{agent,context}' END) "
    };
}

/// Opens a query with `above (oid)`: the given table and then its ancestors, as a partition or by inheritance.
macro_rules! with_above {
    ($table:literal) => {
        concat!(" WITH RECURSIVE above (oid) AS (SELECT ", $table, "
          UNION SELECT unnest(ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = above.oid)) FROM above) ")
    };
}

pub(crate) use {policy_inputs_of_t, with_above};

/// A row of [`Facts`] for each of the tables `$1`, in their order. `$2` is the writer's pid. `$3` says
/// whether the caller is narrowed to some tables.
///
/// No index leads from a table to the foreign keys that refer to it, but their triggers for deletes do.
/// Planning takes most of the time, and Postgres would plan a correlated `EXISTS` twice.
pub const FACTS: &str = concat!(
    "SELECT pg_relation_size(t, 'main'), current_setting('block_size')::int8,",
    sees_row_versions_of_t!(),
    ", has_table_privilege(t, 'SELECT'),
      (SELECT true FROM pg_attribute WHERE attrelid = t AND attnum > 0 AND NOT attisdropped
        AND has_column_privilege(t, attnum, 'UPDATE') AND NOT has_column_privilege(t, attnum, 'SELECT') LIMIT 1) IS TRUE,
      (SELECT true FROM pg_index WHERE indrelid = t AND NOT indimmediate LIMIT 1) IS TRUE,
      row_security_active(t), to_json(",
    policy_inputs_of_t!(),
    "), EXISTS (SELECT FROM pg_class WHERE oid = ANY (lineage)
        AND (relrowsecurity OR NOT relispartition AND (SELECT true FROM pg_inherits WHERE inhrelid = t LIMIT 1))),
      (SELECT true FROM pg_rewrite WHERE ev_class = t AND ev_enabled <> 'D' LIMIT 1) IS TRUE,
      to_json(ARRAY(SELECT json_build_array(json_build_array(attname,
          (SELECT coalesce(nullif(typbasetype, 0), oid)::int8 FROM pg_type WHERE oid = atttypid),
          atttypmod, attgenerated <> '', attidentity = 'a', NOT has_column_privilege(t, attnum, 'SELECT')),
          attlen > 0)
        FROM pg_attribute WHERE attrelid = t AND attnum > 0 AND NOT attisdropped ORDER BY attnum)),",
    key_of_t!(),
    ", to_json(ARRAY(SELECT json_build_array(confrelid::int8, ARRAY(
          SELECT ARRAY[(pg_identify_object_as_address(1259, conrelid, own)).object_names[3],
            (pg_identify_object_as_address(1259, confrelid, other)).object_names[3]]
          FROM unnest(conkey, confkey) pairs (own, other)))
        FROM pg_constraint WHERE conrelid = ANY (lineage) AND contype = 'f')),
      to_json(ARRAY(SELECT (SELECT to_json(ARRAY(
            SELECT (pg_identify_object_as_address(1259, t, unnest(confkey))).object_names[3]))
          FROM pg_constraint WHERE oid = tgconstraint AND contype = 'f')
        FROM pg_trigger WHERE tgrelid = t AND tgconstrrelid <> 0 AND tgisinternal AND tgtype = 9)),
      CASE WHEN $3 THEN to_json(ARRAY(",
    with_above!("t"),
    "SELECT to_json((pg_identify_object_as_address(1259, oid, 0)).object_names) FROM above)) ELSE '[]' END,
      (SELECT json_build_array(count(*) > 0, count(*) FILTER (WHERE is_instead) > 0)
        FROM pg_lock_status(), LATERAL (
          SELECT tgtype & 64 > 0 FROM pg_trigger
          WHERE tgrelid = relation AND NOT tgisinternal AND tgenabled <> 'D'
          UNION ALL SELECT true FROM pg_rewrite WHERE ev_class = relation AND ev_type <> '1'
          OFFSET 0) found (is_instead)
        WHERE pid = $2 AND locktype = 'relation' AND mode = 'RowExclusiveLock')
    FROM unnest($1::oid[]) WITH ORDINALITY tables (t, place),
      LATERAL (SELECT t || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(t)) OFFSET 0) l (lineage)
    ORDER BY place"
);

#[derive(Deserialize)]
pub struct Facts {
    pub bytes: u64,
    pub bytes_of_a_page: u64,
    /// The login may read its system columns, by which the changed rows are found.
    pub is_readable: bool,
    /// The login has `SELECT` on the table itself, which `currtid2` needs to follow a row to its newest version.
    pub can_follow_rows: bool,
    /// The login may update a column that it may not read.
    pub updates_hidden_column: bool,
    /// One statement can swap two rows' keys.
    pub has_deferrable_key: bool,
    /// Policies hide rows of it from the login that writes.
    pub is_filtered: bool,
    pub policy_inputs: Vec<u32>,
    pub may_have_policies: bool,
    pub has_rule: bool,
    /// Each with whether its type has a fixed size.
    pub columns: Vec<(Column, bool)>,
    pub key: Option<Vec<String>>,
    pub references: Vec<Reference>,
    /// The columns that each foreign key to it refers to.
    pub referred_to: Vec<Vec<String>>,
    /// Upwards, also by inheritance. It is known only for a caller that is narrowed to some tables.
    pub ancestors: Vec<TableName>,
    /// Whether the write has met a trigger or rule, and whether one could take its statement's place.
    pub triggers: (bool, bool),
}

/// A foreign key.
#[derive(Deserialize)]
pub struct Reference {
    pub parent: u32,
    /// Each column, with the parent's.
    pub columns: Vec<[String; 2]>,
}
