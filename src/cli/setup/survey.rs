//! What `setup` asks Postgres. A role that does not exist yet is asked about as `public`, whose rights it
//! will have. Names that go into statements come quoted.

use serde::Deserialize;

pub const ADMIN: &str = include_str!("survey/admin.sql");
/// From Postgres 15 on, a role that is no superuser can be given the right to a setting.
pub const MAY_LIMIT_FILES: &str = "SELECT has_parameter_privilege('temp_file_limit', 'SET')";

#[derive(Deserialize)]
pub struct Admin {
    pub name: String,
    pub database: String,
    pub may_make_roles: bool,
    pub is_superuser: bool,
    pub server_version: u32,
    pub temp_file_limit: i64,
}

pub const ROLE: &str = include_str!("survey/role.sql");

#[derive(Default, Deserialize)]
pub struct ExistingRole {
    pub comment: String,
    pub limits_connections: bool,
    pub limits_files: bool,
    pub monitors: bool,
}

pub const DATABASE: &str = include_str!("survey/database.sql");

#[derive(Deserialize)]
pub struct Database {
    pub quoted: String,
    pub owner: String,
    pub can_connect: bool,
    pub is_grantable: bool,
    pub can_create: bool,
    pub can_create_temporary: bool,
    pub may_grant_create: bool,
}

pub const SCHEMAS: &str = include_str!("survey/schemas.sql");

#[derive(Deserialize)]
pub struct Schema {
    pub name: String,
    pub quoted: String,
    pub owner: String,
    pub is_of_extension: bool,
    pub can_use: bool,
    pub public_can_use: bool,
    pub is_grantable: bool,
    /// The role has `USAGE` by a grant that we can take back.
    pub is_revocable: bool,
    pub can_create: bool,
    pub public_can_create: bool,
    pub may_grant_create: bool,
}

pub const RELATIONS: &str = include_str!("survey/relations.sql");

#[derive(Deserialize)]
pub struct Relation {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    pub quoted: String,
    pub kind: char,
    pub is_partition: bool,
    pub owner: String,
    /// Privileges on all of it: those that the role has, and those that we may grant.
    pub held: Vec<String>,
    pub grantable: Vec<String>,
    /// The role has a grant on it or on a column that we can take back.
    pub is_revocable: bool,
    pub evades_row_security: bool,
    /// Row security is on, and no policy lets the role read.
    pub lacks_policy: bool,
    /// It is a view that uses a hidden column.
    pub uses_hidden: bool,
    pub hidden: Vec<String>,
    /// Its other columns, if any is `hidden`.
    pub shown: Option<String>,
    /// Everybody can read or update what is to be hidden, or the role can.
    pub has_public_way: bool,
    pub has_own_way: bool,
    /// What the role can do with all of `shown`.
    pub reads_shown: bool,
    pub updates_shown: bool,
    pub reads_system_columns: bool,
}

pub const OWNERS: &str = include_str!("survey/owners.sql");

#[derive(Deserialize)]
pub struct Owner {
    pub quoted: String,
    /// We may change its default privileges.
    pub is_ours: bool,
    /// A table to which it could add a partition or child that shows what the table does not.
    pub parent: Option<String>,
    /// What it grants already: in which schema, or in all, and a kind of object such as `TABLES`.
    pub granted: Vec<(Option<String>, String)>,
}

pub const DEFINERS: &str = include_str!("survey/definers.sql");

pub const TABLE_OWNERS: &str = include_str!("survey/table_owners.sql");

#[derive(Deserialize)]
pub struct TableOwner {
    pub name: String,
    pub quoted: String,
    pub tables: u64,
    pub owns_database: bool,
    /// The rights that it has or can reach which no agent may have, in words.
    pub excess: Option<String>,
    /// We may make others its members.
    pub is_joinable: bool,
    pub is_superuser: bool,
    pub inherits: bool,
    pub has_login_as_member: bool,
    pub is_member_of_login: bool,
    /// The login starts its sessions in this database as this role.
    pub is_stored_role: bool,
    /// Its own stored `search_path` as a list of literals, unless the login has one.
    pub search_path: Option<String>,
}
