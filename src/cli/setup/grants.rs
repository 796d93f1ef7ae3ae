//! The grants and revocations that give one login what it should have, and no more.

use std::collections::BTreeMap;

use super::client::for_shell;
use super::report::Report;
use super::survey::{self, Database, Owner, Relation, Schema};
use crate::base::changes::Changes;
use crate::base::error::{Result, ToolError};
use crate::base::text::sql_name;
use crate::db::secret_columns::Secrets;
use crate::db::{Param, Sql, Target};

const WRITES: [&str; 4] = ["SELECT", "INSERT", "UPDATE", "DELETE"];
/// A new table's foreign key needs the last.
const WRITES_AND_REFERENCES: [&str; 5] = ["SELECT", "INSERT", "UPDATE", "DELETE", "REFERENCES"];
/// A write finds its own rows by these, for the diff and the undo.
const SYSTEM_COLUMNS: &str = "ctid, xmin, xmax, cmin, cmax, tableoid";
const TABLES_IN_A_GRANT: usize = 20;

const HIDDEN: &str = "These columns are hidden. To let agents read one, add -show and its name:";
const USES_HIDDEN: &str = "Left out, since they use a hidden column:";
const EVADES: &str = "Left out, since they would get round a table's row security:";
const OPAQUE: &str = "Left out, since they call a function that can read more than the login can. \
    To grant a column of one, add -show SCHEMA.VIEW.COLUMN:";

/// What is asked for one login.
pub struct Request<'a> {
    pub admin: &'a str,
    /// It needs no quotes.
    pub role: &'a str,
    pub exists: bool,
    pub may_change: Changes,
    /// Empty for all.
    pub schemas: &'a [String],
    pub grants_later: bool,
    pub hidden: &'a Secrets,
}

#[derive(Default)]
pub struct Outcome {
    pub statements: Vec<String>,
    /// The tables and views that the login will not be able to read. Partitions are not among them.
    pub left_out: Vec<u32>,
    /// How many it will be granted, and how many of those will give it no row for want of a policy.
    pub granted: usize,
    pub without_policy: usize,
    /// It is meant to make tables, and there is a schema where it can.
    pub can_make_tables: bool,
}

pub async fn plan(
    target: &Target<'_>,
    request: &Request<'_>,
    report: &mut Report,
) -> Result<Outcome> {
    report.list(
        "Only these schemas are granted. For all, add -schema '*':",
        request.schemas.to_vec(),
    );
    let who = || Param::from(if request.exists { request.role } else { "public" });
    let carriers = &request.hidden.carriers;
    let oids = || Param::array(carriers.iter().map(|it| it.0));
    let mut grants = Grants { request, report, outcome: Outcome::default() };

    let schemas: Vec<Schema> = target.fetch(Sql::with(survey::SCHEMAS, [who()])).await?;
    if !schemas.iter().any(|schema| request.wants(schema)) && !request.schemas.is_empty() {
        return Err(ToolError::invalid("none of the schemas of -schema is left. Name others."));
    }
    let numbers = Param::array(carriers.iter().map(|it| it.1));
    let relations: Vec<Relation> =
        target.fetch(Sql::with(survey::RELATIONS, [who(), oids(), numbers])).await?;
    let databases: Vec<Database> = target.fetch(Sql::with(survey::DATABASE, [who()])).await?;
    databases.iter().for_each(|database| grants.on_database(database));
    schemas.iter().for_each(|schema| grants.on_schema(schema));
    grants.on_relations(&relations, &schemas)?;
    for owner in target.fetch::<Owner>(Sql::with(survey::OWNERS, [who(), oids()])).await? {
        grants.on_later_objects(&owner, &schemas)?;
    }

    let usable = schemas.iter().filter(|schema| request.will_use(schema)).map(|it| &it.name);
    let definers = Sql::with(survey::DEFINERS, [who(), Param::array(usable)]);
    let definers = target.fetch::<(String,)>(definers).await?;
    grants.report.list(
        "Agents can run these SECURITY DEFINER functions, with their owners' rights, past hidden columns and row security. \
         To end that, run REVOKE EXECUTE ON ROUTINE … FROM PUBLIC, and grant each to the roles that need it:",
        definers.into_iter().map(|(name,)| name),
    );
    Ok(grants.outcome)
}

/// The report's last word on a login that has grants of its own.
pub fn note_on_later_objects(grants_later: bool) -> &'static str {
    match grants_later {
        true => {
            "Whatever is made later is granted, even a new secret, or a view or copy that shows a hidden column. So run setup again after each migration."
        }
        false => {
            "Tables and views that are made later are not granted. Run setup again after each migration."
        }
    }
}

impl Request<'_> {
    fn writes(&self) -> bool {
        self.may_change > Changes::Nothing
    }

    fn creates(&self) -> bool {
        self.may_change == Changes::Structure
    }

    pub fn wants(&self, schema: &Schema) -> bool {
        !schema.is_of_extension && (self.schemas.is_empty() || self.schemas.contains(&schema.name))
    }

    /// Whether its tables are to be granted. A grant in a schema that stays closed would lie in wait.
    fn opens(&self, schema: &Schema) -> bool {
        self.wants(schema) && (schema.can_use || schema.is_grantable)
    }

    fn closes(&self, schema: &Schema) -> bool {
        !self.wants(schema)
            && !schema.is_of_extension
            && schema.is_revocable
            && schema.owner != self.role
    }

    fn will_use(&self, schema: &Schema) -> bool {
        self.opens(schema) || schema.public_can_use || schema.can_use && !self.closes(schema)
    }
}

struct Grants<'a> {
    request: &'a Request<'a>,
    report: &'a mut Report,
    outcome: Outcome,
}

impl Grants<'_> {
    fn grant(&mut self, what: String) {
        self.outcome.statements.push(format!("GRANT {what} TO {}", self.request.role));
    }

    fn revoke(&mut self, what: String) {
        self.outcome.statements.push(format!("REVOKE {what} FROM {}", self.request.role));
    }

    fn cannot(&mut self, owner: &str, what: String) {
        let sentence = format!(
            "Not granted, since {} lacks the rights of the owner {owner}, or the use of the schema. Run as a role that has both, such as a superuser, setup would add:",
            self.request.admin
        );
        self.report.list(&sentence, [what]);
    }

    fn can_create(&mut self, what: String) {
        let sentence = "Agents' logins can create objects. Each statement here ends that, though one with PUBLIC does so for other roles too:";
        self.report.list(sentence, [what]);
    }

    fn on_database(&mut self, database: &Database) {
        let Database { quoted, owner, .. } = database;
        match (database.can_connect, database.is_grantable) {
            (true, _) => {}
            (false, true) => self.grant(format!("CONNECT ON DATABASE {quoted}")),
            (false, false) => self.cannot(owner, format!("CONNECT ON DATABASE {quoted}")),
        }
        if self.request.creates() {
            // A schema of its own would be outside those of `-schema`.
            match (
                database.can_create || !self.request.schemas.is_empty(),
                database.may_grant_create,
            ) {
                (true, _) => {}
                (false, true) => self.grant(format!("CREATE ON DATABASE {quoted}")),
                (false, false) => self.cannot(owner, format!("CREATE ON DATABASE {quoted}")),
            }
            return;
        }
        if database.can_create {
            self.can_create(format!(
                "Schemas: REVOKE CREATE ON DATABASE {quoted} FROM PUBLIC, {}",
                self.request.role
            ));
        }
        if database.can_create_temporary {
            self.can_create(format!(
                "Temporary tables: REVOKE TEMPORARY ON DATABASE {quoted} FROM PUBLIC"
            ));
        }
    }

    fn on_schema(&mut self, schema: &Schema) {
        let (request, quoted) = (self.request, &schema.quoted);
        if request.closes(schema) {
            let privileges = if request.creates() { "ALL" } else { "USAGE" };
            self.revoke(format!("{privileges} ON SCHEMA {quoted}"));
        } else if request.opens(schema) && !schema.can_use {
            self.grant(format!("USAGE ON SCHEMA {quoted}"));
        } else if request.wants(schema) && !schema.can_use {
            self.cannot(&schema.owner, format!("the schema {quoted}, with all its tables"));
        }
        if request.creates() && request.opens(schema) {
            match (schema.can_create, schema.may_grant_create) {
                (true, _) => {}
                (false, true) => self.grant(format!("CREATE ON SCHEMA {quoted}")),
                (false, false) => self.cannot(&schema.owner, format!("CREATE ON SCHEMA {quoted}")),
            }
            self.outcome.can_make_tables |= schema.can_create || schema.may_grant_create;
        } else if schema.can_create && !request.creates() {
            let grantee = if schema.public_can_create { "PUBLIC" } else { request.role };
            self.can_create(format!(
                "In {quoted}: REVOKE CREATE ON SCHEMA {quoted} FROM {grantee}"
            ));
        }
    }

    fn on_relations(&mut self, relations: &[Relation], schemas: &[Schema]) -> Result<()> {
        let schemas = BTreeMap::from_iter(schemas.iter().map(|schema| (&schema.name, schema)));
        let (mut by_privileges, mut public) = (BTreeMap::<_, Vec<&str>>::new(), Vec::new());
        // What the login has made is its own, and a revocation would take that away.
        let role = self.request.role;
        for relation in relations.iter().filter(|relation| relation.owner != role) {
            let Some(schema) = schemas.get(&relation.schema) else { continue };
            if relation.has_public_way && self.request.will_use(schema) {
                public.push(relation);
            } else if let Some(privileges) = self.on_relation(relation, schema)? {
                by_privileges.entry(privileges).or_default().push(&relation.quoted);
            }
        }
        if !public.is_empty() {
            let columns =
                public.iter().filter(|it| !it.uses_hidden).flat_map(|it| hidden_names(it));
            let show = String::from_iter(columns.map(|name| format!(" -show {name}")));
            let revoke = public
                .iter()
                .map(|it| format!("REVOKE SELECT, UPDATE ON {} FROM PUBLIC", it.quoted));
            return Err(ToolError::invalid(format!(
                "PUBLIC may read or update a column that is to be hidden. Nothing was changed. {}First run: {}",
                if show.is_empty() { show } else { format!("If it is no secret, add{show}. ") },
                Vec::from_iter(revoke).join("; ")
            )));
        }
        for (privileges, tables) in by_privileges {
            for tables in tables.chunks(TABLES_IN_A_GRANT) {
                self.grant(format!("{privileges} ON {}", tables.join(", ")));
            }
        }
        Ok(())
    }

    /// Returns the privileges to grant on it. Relations with the same ones share a statement.
    fn on_relation(&mut self, relation: &Relation, schema: &Schema) -> Result<Option<String>> {
        let Relation { quoted, kind, owner, held, grantable, .. } = relation;
        let is_open = self.request.opens(schema);
        let reason = self.reason_to_withhold(relation);
        let wanted: &[&str] = match (kind, self.request.writes()) {
            ('r' | 'p', true) if is_open && reason == Some(USES_HIDDEN) => &["INSERT"],
            _ if !is_open || reason.is_some() => &[],
            ('S', true) => &["USAGE"],
            ('S', false) => &[],
            ('r' | 'p', true) if self.request.creates() => &WRITES_AND_REFERENCES,
            ('r' | 'p', true) => &WRITES,
            _ => &WRITES[..1],
        };
        if relation.has_own_way && !relation.is_revocable && self.request.will_use(schema) {
            return Err(ToolError::invalid(format!(
                "the grant on {quoted} shows the hidden column, and only {owner} can revoke it. Nothing was changed. Run setup as a member of that role, or as a superuser."
            )));
        }
        // Default privileges cannot tell a view from a table, so a later view may have become writable.
        let is_writable_view = matches!(kind, 'v' | 'm') && held.iter().any(|it| it != "SELECT");
        let holds_too_much = reason.is_some() && (wanted.is_empty() || held != wanted);
        let starts_over = relation.is_revocable
            && (!is_open || holds_too_much || relation.has_own_way || is_writable_view);
        if starts_over {
            self.revoke(format!("ALL ON {quoted}"));
        }
        let has = |privilege: &str| match (privilege, &relation.shown) {
            _ if starts_over => false,
            ("SELECT", Some(_)) => {
                relation.reads_shown && (relation.reads_system_columns || wanted != WRITES)
            }
            ("UPDATE", Some(_)) => relation.updates_shown,
            _ => held.iter().any(|it| it == privilege),
        };
        let missing = wanted.iter().copied().filter(|privilege| !has(privilege));
        let (granted, denied): (Vec<_>, Vec<_>) =
            missing.partition(|it| grantable.iter().any(|may| may == it));
        if !denied.is_empty() {
            self.cannot(owner, format!("{} on {quoted}", denied.join(", ")));
        }

        let is_readable = wanted.contains(&"SELECT") && !denied.contains(&"SELECT");
        if let Some(reason) = reason.filter(|_| is_open) {
            self.report.list(reason, [quoted.clone()]);
        }
        if *kind != 'S' && !relation.is_partition {
            if is_readable || is_open && reason == Some(USES_HIDDEN) && !relation.uses_hidden {
                self.report.list(HIDDEN, hidden_names(relation));
            }
            if is_readable && relation.lacks_policy {
                self.outcome.without_policy += 1;
                let sentence = format!(
                    "Row security gives {0} no row of these. A policy would, such as CREATE POLICY {0} ON … FOR SELECT TO {0} USING (true):",
                    self.request.role
                );
                self.report.list(&sentence, [quoted.clone()]);
            }
            self.outcome.granted += usize::from(is_readable);
            self.outcome
                .left_out
                .extend((!is_readable && self.request.wants(schema)).then_some(relation.oid));
        }
        let spelled = granted.iter().map(|&privilege| match (privilege, &relation.shown) {
            ("SELECT", Some(columns)) if wanted == WRITES => {
                format!("SELECT ({columns}, {SYSTEM_COLUMNS})")
            }
            ("SELECT" | "UPDATE", Some(columns)) => format!("{privilege} ({columns})"),
            _ => privilege.into(),
        });
        Ok((!granted.is_empty()).then(|| Vec::from_iter(spelled).join(", ")))
    }

    fn reason_to_withhold(&self, relation: &Relation) -> Option<&'static str> {
        let is_all_hidden = !relation.hidden.is_empty() && relation.shown.is_none();
        let is_opaque = self.request.hidden.opaque_views.contains(&relation.oid);
        match () {
            _ if relation.evades_row_security => Some(EVADES),
            _ if is_all_hidden && is_opaque && !relation.uses_hidden => Some(OPAQUE),
            _ => is_all_hidden.then_some(USES_HIDDEN),
        }
    }

    /// Sets the default privileges that `-later` asks for, and takes back all others.
    fn on_later_objects(&mut self, owner: &Owner, schemas: &[Schema]) -> Result<()> {
        let (request, Owner { quoted, granted, parent, .. }) = (self.request, owner);
        let places = match (request.grants_later, request.schemas.is_empty()) {
            (false, _) => Vec::new(),
            (true, true) => vec![None],
            (true, false) => schemas
                .iter()
                .filter(|it| request.opens(it))
                .map(|it| Some(it.quoted.clone()))
                .collect(),
        };
        let mut wanted = Vec::new();
        for place in places {
            let kinds = [
                ("SCHEMAS", place.is_none()),
                ("SEQUENCES", request.writes()),
                ("TABLES", parent.is_none()),
            ];
            let kinds = kinds.into_iter().filter(|(_, is_wanted)| *is_wanted);
            wanted.extend(kinds.map(|(objects, _)| (place.clone(), objects.to_owned())));
        }
        if let Some(parent) = parent.as_ref().filter(|_| request.grants_later) {
            let sentence = format!(
                "A new partition or child of {parent} would show what that hides. So run setup again to grant the later tables of:"
            );
            self.report.list(&sentence, [quoted.clone()]);
        }
        let alter = |place: &Option<String>| {
            let place =
                place.as_ref().map_or(String::new(), |schema| format!(" IN SCHEMA {schema}"));
            format!("ALTER DEFAULT PRIVILEGES FOR ROLE {quoted}{place}")
        };
        for (place, objects) in granted.iter().filter(|it| !wanted.contains(it)) {
            if !owner.is_ours {
                return Err(ToolError::invalid(format!(
                    "later tables of {quoted} are granted, and could show too much. Nothing was changed. Run setup as a member of that role, or as a superuser."
                )));
            }
            self.outcome.statements.push(format!(
                "{} REVOKE ALL ON {objects} FROM {}",
                alter(place),
                request.role
            ));
        }
        for (place, objects) in wanted.iter().filter(|it| !granted.contains(it)) {
            let privileges = match objects.as_str() {
                "TABLES" if request.writes() => &WRITES.join(", "),
                "TABLES" => "SELECT",
                _ => "USAGE",
            };
            match owner.is_ours {
                true => self.outcome.statements.push(format!(
                    "{} GRANT {privileges} ON {objects} TO {}",
                    alter(place),
                    request.role
                )),
                false => self.cannot(quoted, "its later tables".into()),
            }
        }
        Ok(())
    }
}

/// The relation's hidden columns, each as `-show` takes it in a shell.
fn hidden_names(relation: &Relation) -> impl Iterator<Item = String> {
    let part = |name: &String| match name.contains(['.', '"', '*']) {
        true => sql_name(name),
        false => name.clone(),
    };
    relation.hidden.iter().map(move |column| {
        for_shell(&[&relation.schema, &relation.name, column].map(part).join("."))
    })
}
