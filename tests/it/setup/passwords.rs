//! Where the new logins' passwords go.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::{Operator, can, client_of};
use crate::harness::{
    Cert, Certs, Client, Cluster, ClusterOptions, Database, Finished, Proxy, run,
};

const NOTES: &str = "CREATE TABLE notes (id int)";

fn server_in(finished: &Finished) -> Value {
    let entry: Value = serde_json::from_str(&finished.stdout).unwrap();
    entry["mcpServers"].as_object().unwrap().values().next().unwrap().clone()
}

#[test]
fn a_password_goes_to_a_private_file_and_is_printed_only_on_request() {
    let db = Database::new(NOTES);
    let operator = Operator::superuser(&db);
    let first = operator.applies(&["-write"]);
    let path = server_in(&first)["args"][2].as_str().unwrap().to_owned();
    let stored = || fs::read_to_string(&path).unwrap().trim().to_owned();
    let old = stored();
    assert!(path.starts_with(operator.home.path().to_str().unwrap()));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!first.to_string().contains(old.split([':', '@']).nth(2).unwrap()), "{first}");
    assert_eq!(operator.applies(&["-write"]).stdout, first.stdout);

    let rotated = operator.applies(&["-write", "-rotate"]);
    assert!(stored() != old && can(&client_of(&rotated), "TABLE notes"));
    Client::with_dsn(&old, &[]).query("SELECT").error("connection_failed");
    let printed = operator.applies(&["-write", "-rotate", "-print-password"]);
    assert_eq!(server_in(&printed)["env"]["AGENT_DSN"], stored());
    assert!(can(&client_of(&printed), "TABLE notes"));

    // Another server's role of the same name gets a file of its own.
    let proxy = Proxy::new(db.read.port);
    let (kept, elsewhere) =
        (stored(), Operator { admin: operator.admin.via(proxy.port), ..operator });
    elsewhere.applies(&["-write", "-rotate"]);
    assert_eq!(stored(), kept);
}

#[test]
fn no_role_is_made_whose_password_cannot_be_stored() {
    let db = Database::new(NOTES);
    let operator = Operator::superuser(&db);
    let no_folder = operator.home.write("file", "");
    let with = |flags| run(operator.command(flags).env("XDG_CONFIG_HOME", &no_folder));
    let failed = with(&["-apply"]);
    assert!(failed.code == Some(1) && failed.stderr.contains("-print-password"), "{failed}");
    assert!(can(
        &client_of(&with(&["-apply", "-print-password", "-client", "cursor"])),
        "TABLE notes"
    ));
}

/// The stand-in for Neon stores a plain password as MD5, by which its trigger tells that from a verifier.
#[test]
fn a_server_that_takes_no_verifier_gets_the_password_but_only_over_tls() {
    let certs = Certs::new();
    certs.issue("server", Cert::SERVER);
    let files = ["server.crt", "server.key"].map(|name| (name, certs.read(name)));
    let cluster = Cluster::new(ClusterOptions {
        settings: "ssl = on\npassword_encryption = md5\nlog_statement = ddl",
        hba: Some("host all all 127.0.0.1/32 md5"),
        files: &files.each_ref().map(|(name, content)| (*name, &content[..])),
        ..Default::default()
    });
    let db = Database::create(&cluster, "", &format!(
        "{NOTES}; CREATE FUNCTION control_plane() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN
           IF EXISTS (SELECT FROM pg_authid WHERE rolname LIKE '%agent%' AND rolpassword LIKE 'SCRAM%') THEN
             RAISE 'Received HTTP code 400 from control plane: Neon only supports being given plaintext passwords'
               USING ERRCODE = 'XX000';
           END IF; END$$;
         CREATE EVENT TRIGGER control_plane ON ddl_command_end EXECUTE FUNCTION control_plane()"
    ));
    let operator = Operator::superuser(&db);
    let with =
        |mode| run(operator.command(&["-apply", "-client", "cursor"]).env("PGSSLMODE", mode));
    let refused = with("disable");
    assert!(refused.code == Some(1) && refused.stderr.contains("only over TLS"), "{refused}");
    assert_eq!(cluster.log().matches("_agent_read LOGIN PASSWORD").count(), 1);
    assert!(can(&client_of(&with("require")), "TABLE notes"));
}
