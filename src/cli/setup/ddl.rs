//! The login of `-ddl`, which works as the tables' owner, so that the application can use what it makes.
//!
//! Where that owner has rights that no agent may have, the login gets grants and `CREATE` instead.

use super::client::for_shell;
use super::grants::{self, Outcome, Request};
use super::report::Report;
use super::survey::{self, Database, Relation, Schema, TableOwner};
use crate::base::error::{Result, ToolError};
use crate::db::{Param, Sql, Target};

/// `asked` is the role that `-owner` has named, in this run or an earlier one.
pub async fn plan(
    target: &Target<'_>,
    request: &Request<'_>,
    asked: Option<&str>,
    report: &mut Report,
) -> Result<Outcome> {
    let login = request.role;
    let query = Sql::with(survey::TABLE_OWNERS, [login.into(), Param::array(request.schemas)]);
    let roles: Vec<TableOwner> = target.fetch(query).await?;
    let owner = choose(&roles, asked)?;
    let databases = Sql::with(survey::DATABASE, [owner.name.as_str().into()]);
    let database = target.fetch::<Database>(databases).await?.pop();
    let database = database.ok_or_else(|| ToolError::internal("no database"))?;
    report.say(&format!(
        "{login} is for a database under development. Nothing is hidden from it, so agents can read passwords and tokens too."
    ));

    let alter = format!("ALTER ROLE {login} IN DATABASE {}", database.quoted);
    let joins = owner.excess.is_none();
    let mut statements = Vec::new();
    // An earlier run may have chosen another owner, or this one may have gained rights since.
    for role in &roles {
        let is_chosen = role.name == owner.name;
        if role.is_stored_role && !(is_chosen && joins) {
            statements.push(format!("{alter} RESET role"));
        }
        if role.has_login_as_member && if is_chosen { !joins } else { role.is_stored_role } {
            statements.push(format!("REVOKE {} FROM {login}", role.quoted));
        }
        if role.is_member_of_login && joins && !owner.has_login_as_member {
            statements.push(format!("REVOKE {login} FROM {}", role.quoted));
        }
    }
    statements
        .extend(owner.search_path.iter().map(|path| format!("{alter} SET search_path = {path}")));

    let mut outcome = match &owner.excess {
        None => {
            statements.extend(join(request, owner, &database, &alter)?);
            reach_as_owner(target, request, owner, &roles, report).await?
        }
        Some(excess) => {
            let name = &owner.quoted;
            report.say(&format!(
                "{login} does not work as the owner {name}, which has or can reach {excess}. It gets CREATE and may change rows. \
                 It cannot alter, index or drop the tables that exist, and what it makes is its own, which other roles than {name} need a grant for. \
                 For more, give the tables to an ordinary role with ALTER TABLE … OWNER TO, and run setup again with -owner and that role."
            ));
            // This lets an application that connects as the owner use what the login makes.
            if owner.inherits && !owner.is_member_of_login && !owner.is_superuser {
                statements.push(format!("GRANT {login} TO {name}"));
            }
            let outcome = grants::plan(target, request, report).await?;
            report.say(grants::note_on_later_objects(request.grants_later));
            outcome
        }
    };
    outcome.statements.splice(..0, statements);
    Ok(outcome)
}

/// In a database with no table yet, the database's owner stands in.
fn choose<'r>(roles: &'r [TableOwner], asked: Option<&str>) -> Result<&'r TableOwner> {
    let owners = Vec::from_iter(roles.iter().filter(|role| role.tables > 0));
    let (chosen, why) = match (asked, &owners[..]) {
        (Some(name), _) => (
            roles.iter().find(|role| role.name == name),
            format!("-owner: there is no role {name} to work as"),
        ),
        (None, []) => {
            (roles.iter().find(|role| role.owns_database), "there is no owner to work as".into())
        }
        (None, [only]) => return Ok(only),
        (None, _) => (None, "the tables have several owners".into()),
    };
    chosen.ok_or_else(|| {
        let choice =
            |it: &&TableOwner| format!("-owner {} (tables: {})", for_shell(&it.name), it.tables);
        let choices = match owners.is_empty() {
            true => "-owner and the role that runs your migrations".into(),
            false => Vec::from_iter(owners.iter().map(choice)).join(" or "),
        };
        ToolError::invalid(format!("{why}. Nothing was changed. Add {choices}."))
    })
}

/// The statements that are missing for each session of the login to start as `owner`.
fn join(
    request: &Request,
    owner: &TableOwner,
    database: &Database,
    alter: &str,
) -> Result<Vec<String>> {
    let (Request { role: login, admin, .. }, name) = (request, &owner.quoted);
    let mut statements = Vec::new();
    if !owner.has_login_as_member {
        if !owner.is_joinable {
            return Err(ToolError::invalid(format!(
                "{admin} may not add members to the owner {name}. Nothing was changed. Run setup as a superuser, or have one run: GRANT {name} TO {admin} WITH ADMIN OPTION"
            )));
        }
        statements.push(format!("GRANT {name} TO {login}"));
        if !database.can_connect {
            statements.push(format!("GRANT CONNECT ON DATABASE {} TO {login}", database.quoted));
        }
    }
    statements.extend((!owner.is_stored_role).then(|| format!("{alter} SET role = {name}")));
    Ok(statements)
}

/// Finds and reports what the login can do once it works as `owner`.
async fn reach_as_owner(
    target: &Target<'_>,
    request: &Request<'_>,
    owner: &TableOwner,
    roles: &[TableOwner],
    report: &mut Report,
) -> Result<Outcome> {
    let (login, name) = (request.role, &owner.quoted);
    report.say(&format!(
        "{login} works as {name}, so what agents make belongs to {name}. They can alter and drop all that it owns, in any schema. \
         The login also has that role's rights in other databases of this server."
    ));
    let others = roles.iter().filter(|role| role.tables > 0 && role.name != owner.name);
    report.list(
        &format!("These roles own tables too, where the login has only the rights of {name}:"),
        others.map(|role| role.quoted.clone()),
    );
    let who = || Param::from(owner.name.as_str());
    let mut schemas: Vec<Schema> = target.fetch(Sql::with(survey::SCHEMAS, [who()])).await?;
    schemas.retain(|schema| request.wants(schema));
    let is_open = |schema: &&Schema| schema.can_use && schema.can_create;
    report.list(
        &format!(
            "{name} cannot create objects in some schemas. Each statement here allows that in one:"
        ),
        schemas
            .iter()
            .filter(|it| !is_open(it))
            .map(|it| format!("GRANT USAGE, CREATE ON SCHEMA {} TO {name}", it.quoted)),
    );

    let none = || Param::array([0; 0]);
    let relations = Sql::with(survey::RELATIONS, [who(), none(), none()]);
    let mut outcome =
        Outcome { can_make_tables: schemas.iter().any(|it| is_open(&it)), ..Outcome::default() };
    for relation in target.fetch::<Relation>(relations).await? {
        let schema = schemas.iter().find(|schema| schema.name == relation.schema);
        let Some(schema) = schema.filter(|_| relation.kind != 'S' && !relation.is_partition) else {
            continue;
        };
        match schema.can_use && relation.held.iter().any(|it| it == "SELECT") {
            true => outcome.granted += 1,
            false => outcome.left_out.push(relation.oid),
        }
    }
    Ok(outcome)
}
