//! The statements that would give the logins what they should have, and no more.

use adaptive_pg_wire::{Secret, scram_verifier};
use serde_json::{Value, json};

use super::client::for_shell;
use super::survey::{self, Admin, Maker, Relation};
use super::wishes::Wishes;
use crate::base::error::{Result, ToolError};
use crate::base::names::TableName;
use crate::base::random;
use crate::config::HiddenColumn;
use crate::db::{Param, Sql, Target};

/// Starts the comment on each role that `setup` has made. JSON follows, with its database and the hidden columns.
const MARK: &str = "Made by adaptive-pg-mcp setup: ";
const WRITES: [&str; 4] = ["SELECT", "INSERT", "UPDATE", "DELETE"];
const MOST_NAMED: usize = 10;
const TABLES_IN_A_GRANT: usize = 20;

/// A schema, a table and a column, with the table's OID and the column's number, which follow a renaming.
type Hide = (String, String, String, u32, i16);

#[derive(Default)]
pub struct Plan {
    pub admin: String,
    pub server_name: String,
    pub roles: Vec<Role>,
    pub hidden: Vec<HiddenColumn>,
    pub statements: Vec<String>,
    pub notes: Vec<String>,
    /// A reason, and all that it holds for. Each becomes one note.
    lists: Vec<(String, Vec<String>)>,
}

pub struct Role {
    /// It needs no quotes.
    pub name: String,
    pub writes: bool,
    /// `None` if the role exists already.
    pub password: Option<Secret>,
    comment: Option<String>,
}

impl Plan {
    pub async fn new(target: &Target<'_>, wishes: &Wishes) -> Result<Self> {
        let admin = target.fetch::<Admin>(Sql::new(survey::ADMIN)).await?.pop();
        let Admin { name, database, may_make_roles } =
            admin.ok_or_else(|| ToolError::internal("no role"))?;
        let plain = |letter: char| {
            if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '_' }
        };
        let server_name = String::from_iter(database.chars().map(plain).take(40));
        let is_fit = server_name.starts_with(|c: char| !c.is_ascii_digit())
            && !format!("{server_name}_").starts_with("pg_");
        let stem = wishes
            .name
            .clone()
            .unwrap_or(format!("{}{server_name}_agent", if is_fit { "" } else { "db_" }));
        let mut plan = Self { admin: name, server_name, ..Self::default() };

        let mut earlier = Vec::new();
        for (writes, suffix) in [(false, "read"), (true, "write")] {
            let name = format!("{stem}_{suffix}");
            let comment = target
                .fetch::<(String,)>(Sql::with(survey::ROLE, [name.as_str().into()]))
                .await?
                .pop();
            let comment = comment.map(|(comment,)| comment);
            match &comment {
                Some(comment) => earlier.extend(hides_in(comment, &name, &database)?),
                None if writes && !wishes.writes => continue,
                None if may_make_roles => {}
                None => {
                    return Err(ToolError::invalid(format!(
                        "{} may not make roles. Give the connection string of a superuser, or of your provider's admin role.",
                        plan.admin
                    )));
                }
            }
            let password = comment.is_none().then(|| Secret::new(random::id::<16>()));
            plan.roles.push(Role { name, writes, password, comment });
        }
        let (found, hides) = find_hides(target, &wishes.hide, earlier).await?;
        plan.hidden = found
            .iter()
            .map(|(schema, table, column, ..)| (TableName::new(schema, table), column.clone()))
            .collect();
        let comment = format!("{MARK}{}", json!({"database": database, "hidden": hides}));
        for role in std::mem::take(&mut plan.roles) {
            plan.add_role(target, &role, &comment, &found).await?;
            plan.roles.push(role);
        }
        plan.notes.extend((!found.is_empty()).then(|| {
            "Run setup again after each migration: a new view or copy of a table would show its hidden columns.".into()
        }));
        for (reason, mut names) in std::mem::take(&mut plan.lists) {
            let more = names.drain(names.len().min(MOST_NAMED)..).count();
            names.extend((more > 0).then(|| format!("and {more} more")));
            plan.notes.push(format!("{reason}: {}", names.join(", ")));
        }
        Ok(plan)
    }

    async fn add_role(
        &mut self,
        target: &Target<'_>,
        role: &Role,
        comment: &str,
        hidden: &[Hide],
    ) -> Result<()> {
        let name = &role.name;
        if let Some(password) = &role.password {
            let verifier = scram_verifier(password, &random::bytes::<16>());
            self.statements.push(format!("CREATE ROLE {name} LOGIN PASSWORD '{verifier}'"));
        }
        if role.comment.as_deref() != Some(comment) {
            let text = comment.replace('\\', r"\\").replace('\'', "''");
            self.statements.push(format!("COMMENT ON ROLE {name} IS E'{text}'"));
        }
        let who = || Param::from(if role.password.is_some() { "public" } else { name.as_str() });
        for (privilege, owner, may) in
            target.fetch::<(String, String, bool)>(Sql::with(survey::PLACES, [who()])).await?
        {
            match may {
                true => self.statements.push(format!("GRANT {privilege} TO {name}")),
                false => self.cannot(&owner, privilege),
            }
        }
        let question = |text| {
            let tables = Param::array(hidden.iter().map(|it| it.3.to_string()));
            Sql::with(text, [who(), tables, Param::array(hidden.iter().map(|it| &it.2))])
        };
        let mut grants: Vec<(String, Vec<String>)> = Vec::new();
        for relation in target.fetch::<Relation>(question(survey::RELATIONS)).await? {
            if let Some(privileges) = self.add_relation(role, &relation)? {
                add(&mut grants, privileges, relation.quoted);
            }
        }
        for (privileges, tables) in grants {
            let grant = |tables: &[String]| {
                format!("GRANT {privileges} ON {} TO {name}", tables.join(", "))
            };
            self.statements.extend(tables.chunks(TABLES_IN_A_GRANT).map(grant));
        }
        for maker in target.fetch::<Maker>(question(survey::MAKERS)).await? {
            self.add_maker(role, maker)?;
        }
        Ok(())
    }

    /// Returns the privileges to grant on all of it, which can share a statement with other relations.
    fn add_relation(&mut self, role: &Role, relation: &Relation) -> Result<Option<String>> {
        let Relation { quoted, kind, owner, held, grantable, .. } = relation;
        let wanted: &[&str] = match (kind.as_str(), role.writes) {
            ("S", true) => &["USAGE"],
            ("S", false) => return Ok(None),
            ("r" | "p", true) => &WRITES,
            _ => &WRITES[..1],
        };
        let may = wanted.iter().all(|wanted| grantable.iter().any(|it| it == wanted));
        let is_withheld =
            relation.evades_row_security || relation.carries && relation.shown.is_none();
        // Default privileges cannot tell a view from a table, so a later view may have become writable.
        let is_writable_view =
            matches!(kind.as_str(), "v" | "m") && held.iter().any(|it| it != "SELECT");
        let has_too_much = is_writable_view && may
            || relation.has_own_way
            || relation.evades_row_security && !held.is_empty();
        if relation.has_public_way {
            return Err(ToolError::invalid(format!(
                "PUBLIC may read {quoted}, and so the hidden column. Nothing was changed. First run: REVOKE SELECT ON {quoted} FROM PUBLIC"
            )));
        } else if relation.has_own_way && !may {
            return Err(ToolError::invalid(format!(
                "the grant on {quoted} shows the hidden column, and only {owner} can revoke it. Nothing was changed. Run setup as a member of that role, or as a superuser."
            )));
        } else if has_too_much && may {
            self.statements.push(format!("REVOKE ALL ON {quoted} FROM {}", role.name));
        }
        if is_withheld {
            let reason = match relation.evades_row_security {
                true => "Left out, since they would get round a table's row security",
                false => "Left out, since they use a hidden column",
            };
            add(&mut self.lists, reason.into(), quoted.clone());
            return Ok(None);
        }
        let is_missing = |wanted: &&str| !held.iter().any(|it| it == wanted);
        let needs_grant = if relation.carries {
            has_too_much || relation.lacks_column
        } else {
            has_too_much || wanted.iter().any(is_missing)
        };
        if needs_grant && !may {
            self.cannot(owner, quoted.clone());
            return Ok(None);
        }
        for parts in &relation.secrets {
            let part = |name: &String| {
                if name.contains(['.', '"', '*']) {
                    format!("\"{}\"", name.replace('"', "\"\""))
                } else {
                    name.clone()
                }
            };
            let flag = format!("-hide {}", for_shell(&parts.each_ref().map(part).join(".")));
            add(
                &mut self.lists,
                "These columns look like secrets, and agents can read them. To withhold one, add"
                    .into(),
                flag,
            );
        }
        if let Some(columns) = relation.shown.as_ref().filter(|_| needs_grant) {
            let by_column = |name: &&str| {
                if *name == "DELETE" { name.to_string() } else { format!("{name} ({columns})") }
            };
            let privileges = Vec::from_iter(wanted.iter().map(by_column)).join(", ");
            self.statements.push(format!("GRANT {privileges} ON {quoted} TO {}", role.name));
            return Ok(None);
        }
        Ok(needs_grant.then(|| wanted.join(", ")))
    }

    fn add_maker(
        &mut self,
        role: &Role,
        Maker { quoted, is_ours, parent, granted }: Maker,
    ) -> Result<()> {
        let (name, mut changes) = (&role.name, Vec::new());
        let of_tables = if role.writes { WRITES.join(", ") } else { WRITES[0].into() };
        let kinds = [
            ('n', "USAGE", "SCHEMAS", true),
            ('S', "USAGE", "SEQUENCES", role.writes),
            ('r', &of_tables, "TABLES", parent.is_none()),
        ];
        for (letter, privileges, objects, is_wanted) in kinds {
            match (is_wanted, granted.contains(letter)) {
                (true, false) => changes.push(format!("GRANT {privileges} ON {objects} TO {name}")),
                (false, true) if is_ours => {
                    changes.push(format!("REVOKE ALL ON {objects} FROM {name}"))
                }
                (false, true) => {
                    return Err(ToolError::invalid(format!(
                        "later tables of {quoted} are granted, and could show too much. Nothing was changed. Run setup as a member of that role, or as a superuser."
                    )));
                }
                _ => {}
            }
        }
        if let Some(parent) = parent {
            let reason = format!(
                "A new partition or child of {parent} would show what that hides. So run setup again to grant the later tables of"
            );
            add(&mut self.lists, reason, quoted.clone());
        }
        match is_ours {
            true => self.statements.extend(
                changes.iter().map(|it| format!("ALTER DEFAULT PRIVILEGES FOR ROLE {quoted} {it}")),
            ),
            false if changes.is_empty() => {}
            false => self.cannot(&quoted, "its later tables".into()),
        }
        Ok(())
    }

    fn cannot(&mut self, owner: &str, what: String) {
        let reason = format!(
            "Not granted, since {} lacks the rights of the owner {owner}, or the use of the schema. Run as a role that has both, such as a superuser, setup would add",
            self.admin
        );
        add(&mut self.lists, reason, what);
    }
}

fn add(lists: &mut Vec<(String, Vec<String>)>, key: String, item: String) {
    match lists.iter_mut().find(|(known, _)| *known == key) {
        // Both roles come to the same notes.
        Some((_, items)) => items.extend((!items.contains(&item)).then_some(item)),
        None => lists.push((key, vec![item])),
    }
}

/// Refuses a role that `setup` has not made for this database, since it may have any rights.
fn hides_in(comment: &str, role: &str, database: &str) -> Result<Vec<Hide>> {
    let marked = comment
        .strip_prefix(MARK)
        .and_then(|json| serde_json::from_slice::<Value>(json.as_bytes()).ok());
    let hides = marked
        .filter(|it| it["database"] == database)
        .and_then(|it| serde_json::from_slice(it["hidden"].to_string().as_bytes()).ok());
    hides.ok_or_else(|| ToolError::invalid(format!(
        "the role {role} exists, and setup has not made it for this database. Choose other names with -name, as in -name my_agent."
    )))
}

/// The columns to hide as they are named now, and those to remember. An earlier one that is gone stays among
/// the latter, since a migration may bring it back.
async fn find_hides(
    target: &Target<'_>,
    asked: &[HiddenColumn],
    earlier: Vec<Hide>,
) -> Result<(Vec<Hide>, Vec<Hide>)> {
    let (known, mut wanted) = (earlier.len(), earlier);
    wanted.extend(
        asked
            .iter()
            .map(|(name, column)| (name.schema.clone(), name.table.clone(), column.clone(), 0, 0)),
    );
    let parts: [fn(&Hide) -> String; 5] = [
        |it| it.0.clone(),
        |it| it.1.clone(),
        |it| it.2.clone(),
        |it| it.3.to_string(),
        |it| it.4.to_string(),
    ];
    let question =
        Sql::with(survey::COLUMNS, parts.map(|part| Param::array(wanted.iter().map(part))));
    let rows: Vec<(usize, Hide)> = target.fetch(question).await?;
    let (mut found, mut remembered) = (Vec::new(), Vec::new());
    let keep = |list: &mut Vec<Hide>, hide: &Hide| {
        list.extend((!list.contains(hide)).then(|| hide.clone()))
    };
    for (index, hide @ (schema, table, column, ..)) in wanted.iter().enumerate() {
        let now = Vec::from_iter(rows.iter().filter(|(place, _)| *place == index + 1));
        if now.is_empty() && index >= known {
            return Err(ToolError::invalid(format!(
                "-hide: there is no column {schema}.{table}.{column} in a table. Write it in the case that Postgres stores."
            )));
        } else if now.is_empty() {
            keep(&mut remembered, hide);
        }
        for (_, hide) in now {
            keep(&mut found, hide);
            keep(&mut remembered, hide);
        }
    }
    Ok((found, remembered))
}
