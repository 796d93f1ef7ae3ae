//! What `setup` hides by itself, on schemas in the styles of common frameworks.

use serde_json::json;

use super::{Operator, can};
use crate::harness::{Client, Database, each};

pub const RAILS: &str = include_str!("rails.sql");
const DJANGO: &str = include_str!("django.sql");
const PRISMA: &str = include_str!("prisma.sql");
const SUPABASE: &str = include_str!("supabase.sql");

/// The columns that a schema's comments mark, as `schema.table.column`.
fn marked_secrets(schema: &str) -> Vec<String> {
    let (mut table, mut secrets) = (String::new(), Vec::new());
    for line in schema.replace('"', "").lines() {
        let first_word = |text: &str| text.split_whitespace().next().unwrap().to_owned();
        if let Some(name) = line.strip_prefix("CREATE TABLE ").map(first_word) {
            table = if name.contains('.') { name } else { format!("public.{name}") };
        } else if line.ends_with("-- secret") {
            secrets.push(format!("{table}.{}", first_word(line)));
        }
    }
    secrets.sort();
    secrets
}

#[test]
fn it_hides_and_lists_every_secret_and_nothing_else() {
    each([RAILS, DJANGO, PRISMA, SUPABASE], |schema| {
        let db = Database::new(schema);
        let finished = Operator::superuser(&db).applies(&["-write"]);
        let secrets = marked_secrets(schema);
        for (role, privilege) in [("read", "SELECT"), ("write", "SELECT"), ("write", "UPDATE")] {
            let withheld = db.sql(&format!(
                "SELECT concat_ws('.', table_schema, table_name, column_name) COLLATE \"C\" FROM information_schema.columns
                 WHERE table_schema IN ('public', 'auth') AND NOT has_column_privilege(:'db' || '_agent_{role}',
                   format('%I.%I', table_schema, table_name), column_name, '{privilege}') ORDER BY 1"
            ));
            assert_eq!(Vec::from_iter(withheld.lines()), secrets);
        }
        assert!(
            secrets.iter().all(|name| finished.stderr.contains(&format!("  {name}\n"))),
            "{finished}"
        );
    });
}

#[test]
fn a_search_shows_no_secret_even_where_the_login_can_read_it() {
    let db = Database::new(DJANGO);
    let client = Client::with_dsn(&db.read.dsn(), &[]);
    let found =
        client.call("search_schema", json!({"query": "how many users signed up last week"}));
    assert!(
        found.text.contains("otp_totp_totpdevice") && found.text.contains("'phone'"),
        "{}",
        found.text
    );
    let described = client.call("describe_table", json!({"table": "otp_totp_totpdevice"}));
    assert!(!(found.text + &described.text).contains("canary"));
}

#[test]
fn an_agent_inserts_a_secret_but_neither_reads_nor_updates_one_until_it_is_shown() {
    let db = Database::new(RAILS);
    let operator = Operator::superuser(&db);
    let client = operator.client(&["-write"]);
    let row = json!({"email": "bo@example.com", "password_digest": "x"});
    client.call("insert_rows", json!({"table": "users", "rows": [row]})).ok();
    db.sql("ALTER TABLE api_keys ADD scope text");
    let first = json!([{"column": "id", "op": "=", "value": 1}]);
    let refused = [
        client.query("SELECT * FROM api_keys"),
        client.query("SELECT scope FROM api_keys"),
        client.execute("UPDATE api_keys SET value = 'mine' WHERE id = 1"),
        client.call("read_rows", json!({"table": "api_keys", "columns": ["value"]})),
        client.call(
            "update_rows",
            json!({"table": "api_keys", "set": {"value": "x"}, "where": first}),
        ),
    ];
    for outcome in refused {
        outcome
            .error_with("query_failed", &["42501", ": id, user_id, name, last_used_at.", "setup"]);
    }
    operator.applies(&[]);
    assert!(can(&client, "SELECT scope FROM api_keys") && !can(&client, "TABLE api_keys"));

    // Each choice outlasts a run that does not repeat it.
    for (flag, is_readable) in [("-show", true), ("-hide", false)] {
        operator.applies(&[flag, "public.api_keys.value"]);
        assert!(operator.runs(&[]).stderr.contains("nothing to change"));
        assert_eq!(can(&client, "TABLE api_keys"), is_readable);
    }
}

#[test]
fn an_update_of_a_user_has_its_diff_and_its_undo() {
    let db = Database::new(RAILS);
    let client = Operator::superuser(&db).client(&["-write"]);
    let first = json!([{"column": "id", "op": "=", "value": 1}]);
    assert!(!can(&client, "SELECT password_digest FROM users"));
    let writes = [
        ("update_rows", json!({"table": "users", "set": {"name": "Grace"}, "where": first})),
        ("execute_sql", json!({"sql": "UPDATE users SET name = 'Grace' WHERE id = 1"})),
        (
            "execute_sql",
            json!({"sql": "INSERT INTO users (name, password_digest) VALUES ('Grace', 'x')"}),
        ),
    ];
    each(writes, |(tool, arguments)| {
        let written = client.call(tool, arguments).ok();
        let diff = written["diff"].to_string();
        assert!(diff.contains("Grace") && !diff.contains("canary"), "{written}");
        client.call("undo", json!({"id": written["undo"]})).ok();
        assert_eq!(db.sql("SELECT name || password_digest FROM users"), "Adacanary");
    });
}

#[test]
fn it_grants_nothing_in_a_schema_that_it_cannot_open_and_says_so() {
    let db = Database::new(SUPABASE);
    let admin = db.login("admin", "CREATEROLE");
    db.sql(&format!(
        "ALTER TABLE profiles OWNER TO {0}; GRANT USAGE ON SCHEMA auth TO {0};
         GRANT ALL ON ALL TABLES IN SCHEMA auth TO {0} WITH GRANT OPTION;
         SELECT format('CREATE TABLE theirs_%s (id int)', i) FROM generate_series(1, 13) i \\gexec",
        admin.user
    ));
    let finished = Operator::new(admin).applies(&["-write"]);
    let said = &finished.stderr;
    assert!(said.contains("the schema auth,") && !said.contains("auth.users"), "{finished}");
    assert!((1..=13).all(|i| said.contains(&format!("public.theirs_{i}\n"))), "{finished}");
    let granted = "SELECT DISTINCT table_name FROM information_schema.table_privileges WHERE grantee LIKE :'db' || '_agent%'";
    assert_eq!(db.sql(granted), "profiles");
}

const COPIES: &str = "
    CREATE TABLE users (id uuid PRIMARY KEY, password text, g text GENERATED ALWAYS AS (upper(password)) STORED);
    INSERT INTO users VALUES (gen_random_uuid(), 'canary');
    CREATE MATERIALIZED VIEW km AS SELECT id, password AS d FROM users;
    CREATE TABLE django_session (session_key text PRIMARY KEY); INSERT INTO django_session VALUES ('canary');
    CREATE TABLE visits (who uuid REFERENCES users, page text, session text UNIQUE REFERENCES django_session);
    INSERT INTO visits SELECT id, 'home', 'canary' FROM users;
    CREATE TABLE clicks (id int, visit text REFERENCES visits (session)); INSERT INTO clicks VALUES (1, 'canary');
    CREATE TABLE archive (id int, old users, olds users[]); INSERT INTO archive SELECT 1, u, ARRAY[u] FROM users u;
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO :read";

#[test]
fn no_value_is_shown_of_what_is_made_from_a_secret() {
    let db = Database::new(COPIES);
    db.sql("REVOKE ALL ON django_session FROM :read");
    let client = Client::with_dsn(&db.read.dsn(), &[]);
    let mut text = String::new();
    for table in ["users", "km", "visits", "clicks", "archive"] {
        text += &client.call("describe_table", json!({"table": table})).ok().to_string();
        text += &client.call("search_schema", json!({"query": table})).text;
    }
    assert!(text.contains("home") && !text.to_lowercase().contains("canary"), "{text}");
}

#[test]
fn it_hides_the_copies_of_a_secret_and_a_table_of_secrets_alone_takes_inserts() {
    let db = Database::new(COPIES);
    let operator = Operator::superuser(&db);
    let client = operator.client(&["-write"]);
    for copy in
        ["session FROM visits", "visit FROM clicks", "old FROM archive", "olds FROM archive"]
    {
        assert!(!can(&client, &format!("SELECT {copy}")), "{copy}");
    }
    assert!(can(&client, "SELECT who, page FROM visits") && !can(&client, "TABLE django_session"));
    let rows = json!([{"session_key": "new"}]);
    client.call("insert_rows", json!({"table": "django_session", "rows": rows})).ok();
    client.execute("INSERT INTO django_session VALUES ('newer')").ok();
    assert_eq!(db.sql("SELECT count(*) FROM django_session"), "3");
    operator.applies(&["-show", "public.visits.session"]);
    assert!(can(&client, "TABLE visits") && can(&client, "TABLE clicks"));
}
