//! What `setup` asks Postgres. A role that does not exist yet is asked about as `public`, whose rights it
//! will have. Names that go into statements come quoted.

use serde::Deserialize;

use crate::server::checks::carriers;

/// The database's own schemas and relations, without Postgres's, an extension's, or the key of a signed context.
macro_rules! own {
    () => {
        ", schemas AS (SELECT * FROM pg_namespace n WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
          AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (2615, n.oid, 'e'))),
        relations AS (SELECT c.*, nspname, format('%I.%I', nspname, relname) AS quoted
          FROM pg_class c JOIN schemas n ON n.oid = relnamespace
          WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND (nspname, relname) <> ('agent', 'context_key')
            AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (1259, c.oid, 'e'))) "
    };
}

/// The hidden columns, from their tables `$2` and their names `$3`. `guarded` has each partition or child
/// with a parent whose row security it would get round, and `filtered` adds the views on such tables.
macro_rules! hidden {
    () => {
        concat!(
            "WITH RECURSIVE named (oid, name) AS (SELECT * FROM unnest($2::oid[], $3::name[])),
            guarded (oid) AS (SELECT inhrelid FROM pg_inherits JOIN pg_class ON oid = inhparent WHERE relrowsecurity
              UNION SELECT inhrelid FROM pg_inherits JOIN guarded ON oid = inhparent),
            filtered (oid) AS (SELECT oid FROM pg_class WHERE relrowsecurity UNION TABLE guarded
              UNION SELECT ev_class FROM filtered f JOIN pg_depend ON (refclassid, refobjid, classid) = (1259, f.oid, 2618)
                JOIN pg_rewrite r ON r.oid = objid AND ev_type = '1')",
            carriers!(),
            own!()
        )
    };
}

pub const ADMIN: &str = "SELECT session_user, current_database(), rolsuper OR rolcreaterole
    FROM pg_roles WHERE rolname = current_user";

#[derive(Deserialize)]
pub struct Admin {
    pub name: String,
    pub database: String,
    pub may_make_roles: bool,
}

/// The comment on the role `$1`, if there is such a role.
pub const ROLE: &str = "SELECT coalesce(shobj_description(oid, 'pg_authid'), '') FROM pg_roles WHERE rolname = $1::name";

/// The columns that have the schema, table and name in `$1` to `$3`, or else the table's OID and the number in `$4` and `$5`.
pub const COLUMNS: &str = "SELECT place::int8, json_build_array(nspname, relname, attname, attrelid::int8, attnum)
    FROM unnest($1::name[], $2::name[], $3::name[], $4::oid[], $5::int2[]) WITH ORDINALITY wanted (s, t, a, id, number, place),
      LATERAL (SELECT c.oid, a FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE (nspname, relname) = (s, t)
        UNION SELECT id, attname FROM pg_attribute WHERE (attrelid, attnum) = (id, number)) found (oid, name)
    JOIN pg_attribute ON attrelid = found.oid AND attname = name AND attnum > 0 AND NOT attisdropped
    JOIN pg_class c ON c.oid = attrelid AND relkind <> 'v' JOIN pg_namespace n ON n.oid = relnamespace ORDER BY 1, nspname, relname, attname";

/// The database and the schemas that `$1` cannot use yet: the privilege with its object, the owner, and whether we may
/// grant it. The role 6171 stands for the owner of the database.
pub const PLACES: &str = concat!(
    "WITH nothing AS (SELECT)",
    own!(),
    "SELECT 'CONNECT ON DATABASE ' || quote_ident(datname), datdba::regrole::text,
      has_database_privilege(oid, 'CONNECT WITH GRANT OPTION')
    FROM pg_database WHERE datname = current_database() AND NOT has_database_privilege($1::name, oid, 'CONNECT')
    UNION ALL
    SELECT 'USAGE ON SCHEMA ' || quote_ident(nspname),
      (SELECT CASE nspowner WHEN 6171 THEN datdba ELSE nspowner END::regrole::text FROM pg_database WHERE datname = current_database()),
      has_schema_privilege(oid, 'USAGE WITH GRANT OPTION')
    FROM schemas WHERE NOT has_schema_privilege($1::name, oid, 'USAGE') ORDER BY 1"
);

/// Each relation, with what `$1` has on it.
pub const RELATIONS: &str = concat!(
    hidden!(),
    ", withheld AS (SELECT oid, array_agg(attnum) AS numbers FROM carriers GROUP BY oid),
    privileges (names) AS (VALUES (ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE', 'USAGE']))
    SELECT quoted, relkind, relowner::regrole::text, held, grantable, numbers IS NOT NULL,
      r.oid IN (TABLE filtered) AND NOT relrowsecurity AND NOT EXISTS (SELECT FROM pg_options_to_table(reloptions)
        WHERE CASE WHEN option_name = 'security_invoker' THEN option_value::bool END),
      shown, public_way, own_way, lacks_column, secrets
    FROM relations r LEFT JOIN withheld USING (oid),
      LATERAL (SELECT
          to_json(coalesce(array_agg(name) FILTER (WHERE CASE relkind WHEN 'S' THEN has_sequence_privilege($1::name, r.oid, name)
            ELSE has_table_privilege($1::name, r.oid, name) END), '{}')) AS held,
          to_json(coalesce(array_agg(name) FILTER (WHERE has_schema_privilege(relnamespace, 'USAGE') AND CASE relkind
            WHEN 'S' THEN has_sequence_privilege(r.oid, name || ' WITH GRANT OPTION')
            ELSE has_table_privilege(r.oid, name || ' WITH GRANT OPTION') END), '{}')) AS grantable
        FROM privileges, unnest(names) name WHERE (name = 'USAGE') = (relkind = 'S')) rights,
      LATERAL (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FILTER (WHERE NOT is_hidden AND numbers IS NOT NULL) AS shown,
          bool_or(is_hidden AND has_column_privilege('public', r.oid, attnum, 'SELECT')) IS TRUE AS public_way,
          bool_or(is_hidden AND has_column_privilege($1::name, r.oid, attnum, 'SELECT')) IS TRUE AS own_way,
          bool_or(NOT is_hidden AND numbers IS NOT NULL AND NOT has_column_privilege($1::name, r.oid, attnum, 'SELECT')) IS TRUE AS lacks_column,
          to_json(coalesce(array_agg(ARRAY[nspname, relname, attname] ORDER BY attnum) FILTER (
            WHERE NOT is_hidden AND relkind IN ('r', 'p') AND NOT relispartition AND atttypid NOT IN (16, 1082, 1114, 1184)
              AND attname ~* 'passw|secret|token$|api_?key|private_?key|(^|_)(ssn|salt|pwd|otp|cvv|iban)($|_)|credit_?card'), '{}')) AS secrets
        FROM pg_attribute, LATERAL (SELECT numbers IS NOT NULL AND (attnum = ANY (numbers)) IS NOT FALSE) hidden (is_hidden)
        WHERE attrelid = r.oid AND attnum > 0 AND NOT attisdropped) columns
    ORDER BY quoted"
);

#[derive(Deserialize)]
pub struct Relation {
    pub quoted: String,
    pub kind: String,
    pub owner: String,
    /// Privileges on all of it: those that the role has, and those that we may grant.
    pub held: Vec<String>,
    pub grantable: Vec<String>,
    /// It has a hidden column, or is a view that uses one.
    pub carries: bool,
    pub evades_row_security: bool,
    /// Its other columns, if it `carries`.
    pub shown: Option<String>,
    /// Everybody can read what is to be hidden, or the role can.
    pub has_public_way: bool,
    pub has_own_way: bool,
    /// The role cannot read all of `shown`.
    pub lacks_column: bool,
    /// The schema, table and name of each column that is named like a secret.
    pub secrets: Vec<[String; 3]>,
}

/// Each role that may make tables later, with what `$1` gets on those by default.
pub const MAKERS: &str = concat!(
    hidden!(),
    "SELECT quote_ident(rolname), pg_has_role(m.oid, 'USAGE'),
      (SELECT min(quoted) FROM relations p WHERE (relkind = 'p' OR relhassubclass) AND pg_has_role(m.oid, relowner, 'USAGE')
        AND (relrowsecurity OR p.oid IN (SELECT oid FROM carriers))),
      (SELECT coalesce(string_agg(DISTINCT defaclobjtype::text, ''), '') FROM pg_default_acl, aclexplode(defaclacl)
        WHERE defaclrole = m.oid AND defaclnamespace = 0 AND grantee = (SELECT oid FROM pg_roles WHERE rolname = $1::name))
    FROM pg_roles m
    WHERE rolname !~ '^pg_' AND rolname <> $1::name AND (rolname = current_user OR m.oid IN (
      SELECT relowner FROM relations UNION SELECT nspowner FROM schemas WHERE nspname <> 'public'
      UNION SELECT datdba FROM pg_database WHERE datname = current_database()
      UNION SELECT defaclrole FROM pg_default_acl, aclexplode(defaclacl) WHERE grantee = (SELECT oid FROM pg_roles WHERE rolname = $1::name)))
    ORDER BY 1"
);

#[derive(Deserialize)]
pub struct Maker {
    pub quoted: String,
    /// We may change its default privileges.
    pub is_ours: bool,
    /// A table to which it could add a partition or child that shows what the table does not.
    pub parent: Option<String>,
    /// The kinds of object that it grants already: `n` for schemas, `r` for tables and `S` for sequences.
    pub granted: String,
}
