//! The logins that there should be, and the statements that are missing for them.

use adaptive_pg_wire::{Secret, scram_verifier};

use super::comment::Comment;
use super::options::SetupOptions;
use super::report::Report;
use super::survey::{self, Admin, ExistingRole, Schema};
use super::{ddl, grants, hidden};
use crate::base::changes::Changes;
use crate::base::error::{Result, ToolError};
use crate::base::random;
use crate::config::DEFAULT_MAX_CONNECTIONS;
use crate::db::secret_columns::Secrets;
use crate::db::{Sql, Target};

/// Each client starts a server of its own, and this leaves room for two with full pools.
const CONNECTION_LIMIT: usize = 2 * DEFAULT_MAX_CONNECTIONS;
const TEMP_FILE_GIGABYTES: i64 = 5;
/// As a value of `-schema`, it ends an earlier run's limit.
const ALL_SCHEMAS: &str = "*";

pub struct Plan {
    pub admin: String,
    pub server_name: String,
    pub roles: Vec<Role>,
    /// All but those that make a role or set its password.
    statements: Vec<String>,
    /// Why a login would get no row, if one would.
    pub shortfall: Option<Shortfall>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shortfall {
    NoTable,
    NoPolicy,
}

pub struct Role {
    /// It needs no quotes.
    pub name: String,
    pub may_change: Changes,
    /// `None` if the role keeps the one that it has.
    pub password: Option<Secret>,
    existing: Option<ExistingRole>,
}

/// How a statement gives a password.
#[derive(Clone, Copy, PartialEq)]
pub enum PasswordForm {
    Verifier,
    Plain,
}

impl Plan {
    pub async fn new(
        target: &Target<'_>,
        options: &SetupOptions,
        report: &mut Report,
    ) -> Result<Self> {
        let admin = target.fetch::<Admin>(Sql::new(survey::ADMIN)).await?.pop();
        let admin = admin.ok_or_else(|| ToolError::internal("no role"))?;
        let plain = |letter: char| {
            if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '_' }
        };
        let server_name = String::from_iter(admin.database.chars().map(plain).take(40));
        let (roles, mut comment) = find_roles(target, options, &admin, &server_name).await?;
        if !options.schemas.is_empty() {
            comment.schemas = chosen_schemas(target, &options.schemas).await?;
        }
        if options.owner.is_some() {
            comment.owner.clone_from(&options.owner);
        }
        let is_ddl = options.may_change == Changes::Structure;
        let hidden = match is_ddl {
            true => Secrets::default(),
            false => hidden::choose(target, options, &mut comment).await?,
        };

        let (mut statements, mut shortfall) = (Vec::new(), None);
        for role in &roles {
            statements.extend(limits(target, &admin, role, report).await?);
            // With `-ddl`, one login also does the reading.
            if options.monitors && role.may_change != Changes::Rows {
                statements.extend(monitoring(role, report));
            }
            let request = grants::Request {
                admin: &admin.name,
                role: &role.name,
                exists: role.existing.is_some(),
                may_change: role.may_change,
                schemas: &comment.schemas,
                grants_later: options.grants_later,
                hidden: &hidden,
            };
            let mut outcome = match is_ddl {
                true => ddl::plan(target, &request, comment.owner.as_deref(), report).await?,
                false => grants::plan(target, &request, report).await?,
            };
            let awaits_tables = options.grants_later && outcome.left_out.is_empty();
            shortfall = shortfall.or(match outcome.granted {
                _ if outcome.can_make_tables => None,
                0 => (!awaits_tables).then_some(Shortfall::NoTable),
                granted => (granted == outcome.without_policy).then_some(Shortfall::NoPolicy),
            });
            comment.left_out = outcome.left_out;
            let text = comment.text();
            if role.existing.as_ref().is_none_or(|it| it.comment != text) {
                let text = text.replace('\\', r"\\").replace('\'', "''");
                statements.push(format!("COMMENT ON ROLE {} IS E'{text}'", role.name));
            }
            statements.append(&mut outcome.statements);
        }
        if !is_ddl {
            report.say(grants::note_on_later_objects(options.grants_later));
        }
        Ok(Self { admin: admin.name, server_name, roles, statements, shortfall })
    }

    pub fn statements(&self, form: PasswordForm) -> Vec<String> {
        let with_password =
            self.roles.iter().filter_map(|Role { name, password, existing, .. }| {
                let password = match form {
                    PasswordForm::Verifier => {
                        scram_verifier(password.as_ref()?, &random::bytes::<16>())
                    }
                    PasswordForm::Plain => password.as_ref()?.expose().into(),
                };
                Some(match existing {
                    Some(_) => format!("ALTER ROLE {name} PASSWORD '{password}'"),
                    None => format!("CREATE ROLE {name} LOGIN PASSWORD '{password}'"),
                })
            });
        with_password.chain(self.statements.iter().cloned()).collect()
    }
}

/// The roles to make or keep up, and what earlier runs have noted on them.
async fn find_roles(
    target: &Target<'_>,
    options: &SetupOptions,
    admin: &Admin,
    server_name: &str,
) -> Result<(Vec<Role>, Comment)> {
    let is_fit = server_name.starts_with(|c: char| !c.is_ascii_digit())
        && !format!("{server_name}_").starts_with("pg_");
    let stem = options
        .name
        .clone()
        .unwrap_or(format!("{}{server_name}_agent", if is_fit { "" } else { "db_" }));
    let (mut roles, mut comment) =
        (Vec::new(), Comment { database: admin.database.clone(), ..Comment::default() });
    let kinds: &[_] = match options.may_change {
        Changes::Structure => &[(Changes::Structure, "ddl")],
        _ => &[(Changes::Nothing, "read"), (Changes::Rows, "write")],
    };
    for &(may_change, suffix) in kinds {
        let name = format!("{stem}_{suffix}");
        let existing = target
            .fetch::<ExistingRole>(Sql::with(survey::ROLE, [name.as_str().into()]))
            .await?
            .pop();
        match &existing {
            Some(role) => {
                let earlier = Comment::read(&role.comment, &name, &admin.database)?;
                comment.hidden.extend(earlier.hidden);
                comment.shown.extend(earlier.shown);
                (comment.schemas, comment.owner) = (earlier.schemas, earlier.owner);
            }
            None if may_change > options.may_change => continue,
            None if admin.may_make_roles => {}
            None => {
                return Err(ToolError::invalid(format!(
                    "{} may not make roles. Give the connection string of a superuser, or of your provider's admin role.",
                    admin.name
                )));
            }
        }
        let password =
            (existing.is_none() || options.rotates).then(|| Secret::new(random::id::<16>()));
        roles.push(Role { name, may_change, password, existing });
    }
    Ok((roles, comment))
}

async fn chosen_schemas(target: &Target<'_>, asked: &[String]) -> Result<Vec<String>> {
    if asked.iter().any(|name| name == ALL_SCHEMAS) {
        return Ok(Vec::new());
    }
    let schemas = target.fetch::<Schema>(Sql::with(survey::SCHEMAS, ["public".into()])).await?;
    let mut names =
        Vec::from_iter(schemas.into_iter().filter(|it| !it.is_of_extension).map(|it| it.name));
    if let Some(absent) = asked.iter().find(|name| !names.contains(name)) {
        return Err(ToolError::invalid(format!(
            "-schema: there is no schema {absent} to grant. There are: {}.",
            names.join(", ")
        )));
    }
    names.retain(|name| asked.contains(name));
    Ok(names)
}

fn monitoring(Role { name, existing, .. }: &Role, report: &mut Report) -> Option<String> {
    report.say(&format!(
        "With pg_monitor, {name} sees the statements of other sessions, and any values that are written in them."
    ));
    (!existing.as_ref().is_some_and(|it| it.monitors))
        .then(|| format!("GRANT pg_monitor TO {name}"))
}

/// The limits that the role lacks. One that a DBA has set stays.
async fn limits(
    target: &Target<'_>,
    admin: &Admin,
    role: &Role,
    report: &mut Report,
) -> Result<Vec<String>> {
    let (name, existing, mut statements) = (&role.name, role.existing.as_ref(), Vec::new());
    if admin.may_make_roles && !existing.is_some_and(|it| it.limits_connections) {
        statements.push(format!("ALTER ROLE {name} CONNECTION LIMIT {CONNECTION_LIMIT}"));
    }
    let is_lower = (0..=TEMP_FILE_GIGABYTES << 20).contains(&admin.temp_file_limit);
    if !is_lower && !existing.is_some_and(|it| it.limits_files) {
        let statement =
            format!("ALTER ROLE {name} SET temp_file_limit = '{TEMP_FILE_GIGABYTES}GB'");
        let may = admin.is_superuser
            || admin.may_make_roles
                && admin.server_version >= 150_000
                && target.fetch::<(bool,)>(Sql::new(survey::MAY_LIMIT_FILES)).await? == [(true,)];
        match may {
            true => statements.push(statement),
            false => report.list(
                "A query's temporary files can fill the disk. A superuser can limit them:",
                [statement],
            ),
        }
    }
    Ok(statements)
}
