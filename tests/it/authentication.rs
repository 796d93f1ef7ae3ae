//! Each way to log in, and each way to fail at it, on a real Postgres.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use adaptive_pg_wire::Secret;

use crate::harness::{
    Cluster, ClusterOptions, Database, Folder, Shell, block_on, closed_port, each, pg_version,
};

#[test]
fn each_method_takes_the_right_password_and_no_other() {
    let cluster = Cluster::new(ClusterOptions {
        hba: Some(
            "host all trusted 127.0.0.1/32 trust
             host all clear 127.0.0.1/32 password
             host all hashed 127.0.0.1/32 md5
             host all salted 127.0.0.1/32 scram-sha-256",
        ),
        ..Default::default()
    });
    cluster.sql(
        "CREATE USER trusted; CREATE USER clear PASSWORD 'canary é';
         CREATE USER salted PASSWORD 'canary é';
         SET password_encryption = md5; CREATE USER hashed PASSWORD 'canary é'",
    );
    let shell = Shell::new(cluster.folder(), cluster.port);
    let methods = [
        ("trusted", "none"),
        ("clear", "password"),
        ("hashed", "md5"),
        ("salted", "scram-sha-256"),
    ];
    each(methods, |(user, method)| {
        let right = format!("user={user} password='canary é'");
        shell.expect_as_psql(&right, Ok(user));
        let unless_trusted = |error| if method == "none" { Ok(user) } else { Err(error) };
        shell.expect_as_psql(&format!("user={user} password=canary"), unless_trusted("28P01"));
        shell.expect_as_psql(&format!("user={user}"), unless_trusted("wants a password"));
        shell.expect_as_psql(&format!("{right} channel_binding=require"), Err("channel_binding"));
        for (_, listed) in methods {
            for (sign, allowed) in [("", listed == method), ("!", listed != method)] {
                let dsn = format!("{right} require_auth={sign}{listed}");
                let expected = if allowed { Ok(user) } else { Err("require_auth must allow") };
                match pg_version() {
                    16.. => shell.expect_as_psql(&dsn, expected),
                    _ => _ = shell.expect(&dsn, expected),
                }
            }
        }
    });
    shell.expect_as_psql("user=unlisted", Err("pg_hba.conf"));
}

#[test]
fn scram_prepares_a_password_as_postgres_does() {
    let db = Database::new("");
    let (home, user) = (Folder::new(), &db.read.user);
    let shell = Shell::new(home.path(), db.read.port);
    each(
        [
            ("normalized", "x\u{a0}\u{fb01}", "x fi", true),
            ("mapped to nothing", "I\u{ad}X", "\u{2168}", true),
            ("composed", "e\u{301}", "\u{e9}", true),
            ("unassigned, so raw", "x\u{a0}\u{1f600}", "x \u{1f600}", false),
            ("unassigned before it is normalized", "x\u{1d2c}", "xA", false),
            ("forbidden before it is normalized", "e\u{341}", "\u{e9}", false),
            ("a control character", "x\u{a0}\u{7}", "x \u{7}", false),
            ("mixed directions", "\u{627}\u{a0}1", "\u{627} 1", false),
            ("nothing left", "\u{ad}", "\u{ad}\u{ad}", false),
        ],
        |(_, password, variant, same)| {
            db.sql(&format!("ALTER ROLE :read PASSWORD '{password}'"));
            shell.expect_as_psql(&format!("user={user} password='{password}'"), Ok(user));
            let expected = if same { Ok(user.as_str()) } else { Err("28P01") };
            shell.expect_as_psql(&format!("user={user} password='{variant}'"), expected);
        },
    );
}

#[test]
fn a_given_password_wins_and_a_changed_one_is_followed() {
    let (db, home) = (Database::new(""), Folder::new());
    let connector = Shell::new(home.path(), db.read.port).connector(&db.read.dsn()).unwrap();
    let refused = |password: Option<&str>| {
        let outcome = block_on(connector.connect(password.map(Secret::new).as_ref()));
        outcome.err().map(|error| error.is_authentication())
    };
    assert_eq!((refused(None), refused(Some("next"))), (None, Some(true)));
    // The same password again gets a new salt.
    db.sql(&format!("ALTER ROLE :read PASSWORD '{}'", db.read.password));
    assert_eq!(refused(None), None);
    db.sql("ALTER ROLE :read PASSWORD 'next'");
    assert_eq!((refused(None), refused(Some("next"))), (Some(true), None));
}

#[test]
fn a_full_server_is_not_a_refused_login() {
    let (db, home) = (Database::new("ALTER ROLE :read CONNECTION LIMIT 0"), Folder::new());
    let connector = Shell::new(home.path(), db.read.port).connector(&db.read.dsn()).unwrap();
    let error = block_on(connector.connect(None)).err().unwrap();
    assert!(error.is_too_many_connections() && !error.is_authentication(), "{error}");
}

#[test]
fn a_failure_names_its_step() {
    let (db, home) = (Database::new(""), Folder::new());
    let shell = Shell::new(home.path(), db.read.port)
        .with(&format!("PGUSER={} PGPASSWORD=canary", db.read.user));
    let (_held, closed) = closed_port();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = silent.local_addr().unwrap().port();
    let http = || answering(b"HTTP/1.1 400 Bad Request\r\n\r\n");
    each(
        [
            // No resolver asks about a name with an empty label.
            ("host=no..such".into(), "the name lookup failed for no..such"),
            (format!("port={closed}"), "the TCP connection failed for 127.0.0.1:"),
            (format!("host={}", home.path().display()), "the socket connection failed"),
            (format!("port={silent} connect_timeout=1"), "no answer in time"),
            (format!("port={}", http()), "does not speak the Postgres protocol"),
            (format!("port={} sslmode=disable", http()), "does not speak the Postgres protocol"),
            (format!("port={}", answering(b"")), "name a Postgres server"),
            (format!("port={}", answering(b"Ecanary")), "the server reports an error"),
            (format!("port={} sslmode=require", answering(b"SR\0\0\0\x08\0\0\0\0")), "TLS failed"),
            ("sslmode=require".into(), "the server has TLS off"),
            (String::new(), "authentication failed for 127.0.0.1:"),
            (format!("password={} dbname=none", db.read.password), "check the database's name"),
        ],
        |(dsn, part)| _ = shell.expect(&dsn, Err(part)),
    );
}

/// The port of a peer that gives this answer to its first client, and hangs up.
fn answering(answer: &'static [u8]) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        let (mut client, _) = listener.accept()?;
        _ = client.read(&mut [0; 1024])?;
        client.write_all(answer)
    });
    port
}
