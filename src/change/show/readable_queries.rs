//! The questions that [`super::readable`] asks the login that reads.

use crate::db::{policy_inputs_of_t, with_above};

/// For the tables with the schemas `$1` and the names `$2`: each table of its `lineage`, from itself upwards,
/// with the columns that the login may read there; and then the given values. The rows are of the table
/// `$3`.`$4`, which may be a partition of it.
macro_rules! readable {
    ($lineage:expr; $($values:expr),+) => {
        concat!("SELECT place, to_json(ARRAY(
            SELECT json_build_array((pg_identify_object_as_address(1259, t, 0)).object_names, ARRAY(
              SELECT attname FROM pg_attribute WHERE attrelid = t AND attnum > 0 AND NOT attisdropped
                AND has_schema_privilege((SELECT relnamespace FROM pg_class WHERE oid = t), 'USAGE')
                AND has_column_privilege(t, attnum, 'SELECT')))
            FROM unnest(lineage) t)), ",
        $($values),+,
        " FROM ROWS FROM (unnest($1::name[]), unnest($2::name[]), unnest($3::name[]), unnest($4::name[]))
          WITH ORDINALITY wanted (schema, name, real_schema, real_name, place),
        LATERAL (SELECT ", $lineage, " FROM pg_class c
          WHERE relname = name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema)
          OFFSET 0) c (lineage)")
    };
}

/// For tables that can have no policies and no parent by inheritance. Planning the questions about those
/// would take as long as a small write.
pub const WITHOUT_POLICIES: &str = readable!("oid || (ARRAY(SELECT relid::oid FROM pg_partition_ancestors(oid)))[2:]"; "NULL, false");

/// Also gives, if policies apply to the login, a query that tells which of some rows they let through. To
/// be safe, a table has the policies of all its ancestors that the login may read.
///
/// A changed row cannot be read back: its old version is gone after the commit, and a dry run has no new
/// one. So the policies are applied to the values. The last column says whether they read
/// anything else, which the write may have changed.
pub const WITH_POLICIES: &str = readable!(concat!("ARRAY(", with_above!("c.oid"), "TABLE above)"); "
      (SELECT 'SELECT apm_row FROM pg_catalog.unnest($1::pg_catalog.text[]) apm_row WHERE '
          || string_agg(format('EXISTS (SELECT FROM pg_catalog.unnest(ARRAY[apm_row::%I.%I]) %I WHERE %s)',
            real_schema, real_name, (pg_identify_object_as_address(1259, t, 0)).object_names[2], (
              SELECT format('((%s)) AND (%s)',
                coalesce(string_agg(condition, ') OR (') FILTER (WHERE polpermissive), 'false'),
                coalesce(string_agg(condition, ') AND (') FILTER (WHERE NOT polpermissive), 'true'))
              FROM pg_policy, pg_get_expr(polqual, polrelid) condition
              WHERE polrelid = t AND polcmd IN ('r', '*') AND EXISTS (
                SELECT FROM unnest(polroles) role WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END))),
            ' AND ')
        FROM unnest(lineage) t WHERE row_security_active(t) AND has_any_column_privilege(t, 'SELECT')),
      EXISTS (SELECT FROM unnest(lineage) t WHERE row_security_active(t) AND cardinality(",
    policy_inputs_of_t!(),
    ") > 0)");

/// For each of the tables `$1` that exists: its name and its topmost parent's, and its columns.
pub const SHAPES: &str = "SELECT oid::int8,
      json_build_array((pg_identify_object_as_address(1259, oid, 0)).object_names,
        (pg_identify_object_as_address(1259, coalesce(pg_partition_root(oid), oid), 0)).object_names),
      to_json(ARRAY(SELECT attname FROM pg_attribute
        WHERE attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum))
    FROM pg_class WHERE oid = ANY ($1::oid[])";
