//! `setup` makes logins that can do what it says and no more, or changes nothing.

mod ddl;
mod frameworks;
mod passwords;
mod reach;

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Client, Database, Finished, Folder, Login, binary, each, run};

/// Two owners, of which `stranger` is none that an ordinary admin belongs to.
const SHOP: &str = r#"
    SELECT :'db' || '_owner' AS owner, :'db' || '_stranger' AS stranger \gset
    CREATE ROLE :owner; CREATE ROLE :stranger; ALTER DATABASE :db OWNER TO :owner; REVOKE CONNECT ON DATABASE :db FROM PUBLIC;
    GRANT CREATE ON SCHEMA public TO :owner; CREATE SCHEMA theirs AUTHORIZATION :stranger;
    SET ROLE :stranger; CREATE TABLE theirs.t AS SELECT 1 AS id; SET ROLE :owner;
    CREATE SCHEMA "Sales Dept";
    CREATE TABLE "Sales Dept"."People" (id int, "S'SN" text, api_key text, copy text GENERATED ALWAYS AS (lower("S'SN")) STORED) PARTITION BY LIST (id);
    CREATE TABLE few PARTITION OF "Sales Dept"."People" DEFAULT; INSERT INTO few VALUES (1, 'hidden', 'k');
    CREATE VIEW leak AS SELECT "S'SN" FROM "Sales Dept"."People"; CREATE VIEW on_leak AS TABLE leak;
    CREATE VIEW whole AS SELECT id, to_json(few) FROM few; CREATE VIEW ids AS SELECT id FROM few;
    CREATE TABLE notes (id serial PRIMARY KEY, body text);"#;
const HIDE: [&str; 2] = ["-hide", "Sales Dept.People.S'SN"];
const SHOW: [&str; 2] = ["-show", "Sales Dept.People.api_key"];

/// Somebody who runs `setup`, with a configuration folder of their own.
struct Operator {
    admin: Login,
    home: Folder,
}

impl Operator {
    fn new(admin: Login) -> Self {
        Self { admin, home: Folder::new() }
    }

    fn superuser(db: &Database) -> Self {
        Self::new(db.login("admin", "SUPERUSER"))
    }

    /// A member of the owner of [`SHOP`].
    fn of_shop(db: &Database, attributes: &str) -> Self {
        let admin = db.login("admin", attributes);
        db.sql(&format!("GRANT {}_owner TO {}", db.name, admin.user));
        Self::new(admin)
    }

    fn command(&self, flags: &[&str]) -> Command {
        let mut command = binary();
        command.args(["setup", "-dsn", &self.admin.dsn()]).args(flags);
        command.env("XDG_CONFIG_HOME", self.home.path());
        command
    }

    fn runs(&self, flags: &[&str]) -> Finished {
        run(&mut self.command(flags))
    }

    #[track_caller]
    fn applies(&self, flags: &[&str]) -> Finished {
        let finished = self.runs(&[flags, &["-apply", "-client", "cursor"]].concat());
        assert_eq!(finished.code, Some(0), "{finished}");
        finished
    }

    #[track_caller]
    fn client(&self, flags: &[&str]) -> Client {
        client_of(&self.applies(flags))
    }
}

/// Starts the server as the printed JSON says.
fn client_of(finished: &Finished) -> Client {
    assert_eq!(finished.code, Some(0), "{finished}");
    let entry: Value = serde_json::from_str(&finished.stdout).unwrap();
    let server = entry["mcpServers"].as_object().unwrap().values().next().unwrap();
    let mut command = binary();
    assert_eq!(command.get_program(), server["command"].as_str().unwrap());
    command.args(server["args"].as_array().unwrap().iter().filter_map(Value::as_str));
    Client::connect(command.envs(server["env"]["AGENT_DSN"].as_str().map(|dsn| ("AGENT_DSN", dsn))))
}

fn can(client: &Client, sql: &str) -> bool {
    let outcome = client.query(sql);
    assert!(!outcome.is_error || outcome.text.contains("42501"), "{}", outcome.text);
    !outcome.is_error
}

#[test]
fn a_superuser_or_a_providers_admin_makes_logins_that_hide_a_column_everywhere() {
    each(["SUPERUSER", "CREATEROLE"], |attributes| {
        let db = Database::new(SHOP);
        let (admin, is_super) = (Operator::of_shop(&db, attributes), attributes == "SUPERUSER");
        let first = admin.applies(&[&HIDE[..], &SHOW, &["-later"]].concat());
        let reader = client_of(&first);
        let said = [
            "'Sales Dept.People.copy'",
            "public.leak\n  public.on_leak\n  public.whole",
            "run setup again to grant the later tables",
        ];
        assert!(said.iter().all(|words| first.stderr.contains(words)), "{first}");
        assert_eq!(
            first.stderr.contains("_stranger, or the use of the schema"),
            !is_super,
            "{first}"
        );
        let again = admin.runs(&["-later"]);
        assert!(again.stdout.is_empty() && again.stderr.contains("nothing to change"), "{again}");

        // The earlier hide follows a renaming, and holds for a new partition and a new login.
        db.sql(&format!(
            r#"SET ROLE {0}_owner; ALTER TABLE "Sales Dept"."People" RENAME "S'SN" TO ssn;
            CREATE TABLE new PARTITION OF "Sales Dept"."People" FOR VALUES IN (7);
            SET ROLE {0}_stranger; CREATE TABLE theirs.later ()"#,
            db.name
        ));
        assert_eq!(
            ["SELECT ssn FROM new", "TABLE theirs.later"].map(|sql| can(&reader, sql)),
            [false, is_super]
        );
        db.sql(&format!("GRANT {}_stranger TO {}", db.name, admin.admin.user));
        let writer = client_of(&admin.runs(&["-apply", "-write", "-client", "claude-desktop"]));
        for client in [&reader, &writer] {
            each(
                [
                    r#"SELECT id FROM "Sales Dept"."People""#,
                    "SELECT api_key FROM new",
                    "TABLE ids",
                    "TABLE theirs.t",
                ],
                |sql| assert!(can(client, sql)),
            );
            each(
                [
                    r#"TABLE "Sales Dept"."People""#,
                    "TABLE few",
                    "TABLE new",
                    "TABLE on_leak",
                    "SELECT copy FROM few",
                    "TABLE whole",
                ],
                |sql| assert!(!can(client, sql)),
            );
        }
        writer.call("insert_rows", json!({"table": "notes", "rows": [{"body": "a"}]})).ok();
        writer.execute("UPDATE few SET api_key = 'l'").ok();
        assert!(admin.runs(&["-write"]).stdout.is_empty());
    });
}

#[test]
fn a_later_hide_takes_back_what_an_earlier_run_gave() {
    let db = Database::new(SHOP);
    let admin = Operator::of_shop(&db, "CREATEROLE");
    let client = admin.client(&[&SHOW[..], &["-write", "-later"]].concat());
    let later = |table| {
        db.sql(&format!(
            "SET ROLE {}_owner; CREATE SCHEMA {table}; CREATE TABLE {table}.t ()",
            db.name
        ))
    };
    later("first");
    db.sql(&format!("SET ROLE {}_owner; CREATE VIEW late AS TABLE notes", db.name));
    assert!(can(&client, "TABLE first.t") && can(&client, "TABLE leak"));
    let hidden = admin.runs(&[&HIDE[..], &["-apply", "-later"]].concat());
    assert!(hidden.code == Some(0) && hidden.stdout.starts_with("claude mcp add"), "{hidden}");
    later("second");
    assert!(
        can(&client, "TABLE late") && client.execute("DELETE FROM late").text.contains("42501")
    );
    assert_eq!(
        ["TABLE leak", "TABLE few", "TABLE second.t", "SELECT id FROM few"]
            .map(|sql| can(&client, sql)),
        [false, false, false, true]
    );
}

#[test]
fn the_printed_sql_holds_no_password_and_works() {
    let db = Database::new(&format!(
        "{SHOP} CREATE TABLE guarded (id int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF guarded DEFAULT;
         ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; CREATE VIEW around AS TABLE guarded"
    ));
    let admin = Operator::of_shop(&db, "SUPERUSER");
    let refused = Client::with_dsn(&admin.admin.dsn(), &[]).query("SELECT 1");
    refused.error_with("query_rejected", &["adaptive-pg-mcp setup -dsn CONNECTION_STRING -apply"]);
    let printed = admin.runs(&HIDE);
    let dsn = printed.stderr.rsplit(' ').next().unwrap().trim();
    let password = dsn.split([':', '@']).nth(2).unwrap();
    assert!(
        printed.stdout.contains("SCRAM-SHA-256$") && !printed.stdout.contains(password),
        "{printed}"
    );
    db.sql(&printed.stdout);
    let client = Client::with_dsn(dsn, &[]);
    assert_eq!(
        ["TABLE guarded", "TABLE part", "TABLE leak", "TABLE around"].map(|sql| can(&client, sql)),
        [true, false, false, false]
    );
}

#[test]
fn a_failure_leaves_no_role() {
    let db = Database::new(SHOP);
    let admin = Operator::of_shop(&db, "CREATEROLE");
    let fails = |admin: &Operator, flags: &[&str], words| {
        let finished = admin.runs(&[flags, &["-apply"]].concat());
        assert!(finished.code == Some(1) && finished.stderr.contains(words), "{finished}");
        assert_eq!(
            db.sql("SELECT count(*) FROM pg_roles WHERE starts_with(rolname, :'db' || '_agent')"),
            "0"
        );
    };
    db.sql("GRANT SELECT ON leak TO PUBLIC; GRANT CONNECT ON DATABASE :db TO :read");
    fails(&Operator::new(db.read.clone()), &[], "may not make roles");
    fails(&admin, &["-hide", "notes.absent"], "no column public.notes.absent");
    fails(&admin, &["-show", "notes.absent"], "no column public.notes.absent");
    fails(&admin, &["-schema", "absent"], "no schema absent");
    fails(&admin, &HIDE, "REVOKE SELECT, UPDATE ON public.leak FROM PUBLIC");
    fails(&admin, &["-name", &db.name], "setup has not made it");
    db.sql("CREATE FUNCTION veto() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'vetoed'; END$$;
        CREATE EVENT TRIGGER veto ON ddl_command_end WHEN TAG IN ('GRANT') EXECUTE FUNCTION veto()");
    fails(&admin, &[], "Nothing was changed");
}

#[test]
fn monitor_lets_the_login_that_reads_see_other_sessions() {
    let db = Database::new("CREATE TABLE t (id int)");
    let operator = Operator::superuser(&db);
    let monitors =
        |client: Client| client.query("SELECT pg_has_role('pg_monitor', 'USAGE')").rows();
    assert_eq!(monitors(operator.client(&[])), serde_json::json!([[false]]));
    let finished = operator.applies(&["-monitor"]);
    assert!(finished.stderr.contains("statements of other sessions"), "{finished}");
    assert_eq!(monitors(client_of(&finished)), serde_json::json!([[true]]));
}
