//! With several hosts, calls go to one that answers and has the wanted role.

use serde_json::{Value, json};

use crate::harness::{
    Client, Cluster, ClusterOptions, Database, Login, Pooler, Proxy, each, on_each_pooler,
    wait_until,
};

const SETUP: &str = "CREATE TABLE t (id int); CREATE VIEW port AS SELECT inet_server_port()";

fn serve(login: &Login, [first, second]: [u16; 2], target: &str) -> Client {
    let Login { user, password, database, .. } = login;
    let dsn = format!(
        "host=127.0.0.1,127.0.0.1 port={first},{second} user={user} password={password} \
         dbname={database} target_session_attrs={target}"
    );
    Client::with_dsn(&dsn, &["-write", "-timeout", "5s", "-max-connections", "3"])
}

/// Where a kept link and a spare lead.
#[track_caller]
fn ports(client: &Client) -> [Value; 2] {
    [client.call("read_rows", json!({"table": "port"})), client.query("TABLE port")]
        .map(|outcome| outcome.rows()[0][0].take())
}

#[test]
fn calls_follow_a_promotion() {
    let old = Cluster::new(ClusterOptions::default());
    let db = Database::create(&old, "", SETUP);
    let (new, other) = (old.standby(), old.standby());
    let cases = [
        ("read-write", [old.port, new.port]),
        ("read-only", [new.port, old.port]),
        ("standby", [new.port, other.port]),
        ("prefer-standby", [new.port, other.port]),
    ];
    let clients = cases.map(|(target, hosts)| serve(&db.write, hosts, target));
    let alone = Client::with_dsn(&(db.write.dsn() + "?target_session_attrs=read-write"), &[]);
    ports(&alone);
    for (client, (_, [first, _])) in clients.iter().zip(cases) {
        assert_eq!(ports(client), [first, first]);
    }

    old.sql("ALTER SYSTEM SET default_transaction_read_only = on; SELECT pg_reload_conf()");
    wait_until("it is read-only", || old.sql("SHOW transaction_read_only") == "on");
    new.promote();
    each(cases.iter().enumerate(), |(index, &(_, [_, second]))| {
        assert_eq!(ports(&clients[index]), [second, second]);
    });
    clients[0].call("insert_rows", json!({"table": "t", "rows": [{"id": 1}]})).ok();
    assert_eq!(new.psql(&db.name).run("TABLE t"), "1");
    wait_until("the link to a lone host that no longer fits is given up", || {
        alone.call("read_rows", json!({"table": "t"})).text.contains("read-only")
    });
}

#[test]
fn prefer_standby_returns_to_a_standby_that_is_back() {
    let primary = Cluster::new(ClusterOptions::default());
    let db = Database::create(&primary, "", SETUP);
    let standby = primary.standby();
    standby.stop();
    let client = serve(&db.read, [primary.port, standby.port], "prefer-standby");
    assert_eq!(ports(&client), [primary.port; 2]);
    standby.start();
    wait_until("both kinds of call use it", || ports(&client) == [standby.port; 2]);
}

#[test]
fn the_second_host_serves_when_the_first_goes_silent() {
    let db = Database::new(SETUP);
    each([false, true], |has_links| {
        let first = Proxy::new(db.write.port);
        if !has_links {
            first.silence_for_good();
        }
        let client = serve(&db.write, [first.port, db.write.port], "any");
        if has_links {
            ports(&client);
            wait_until("the spares are open", || db.backends("state = 'idle'") == 3);
            first.silence_for_good();
        }
        client.call("insert_rows", json!({"table": "t", "rows": [{"id": 1}]})).ok();
        let attempts = first.connections();
        (0..5).for_each(|_| drop(ports(&client)));
        assert_eq!(first.connections(), attempts);
        assert_eq!(client.execute("DELETE FROM t").ok()["rowsAffected"], 1);
    });
}

#[test]
fn a_pooler_whose_server_is_silent_is_passed_over() {
    on_each_pooler(|| {
        let db = Database::new(SETUP);
        let behind = Proxy::new(db.write.port);
        let pooler = Pooler::before(behind.port, &db, 2);
        let client = serve(&db.write, [pooler.port, db.write.port], "any");
        ports(&client);
        behind.silence_for_good();
        ports(&client);
        ports(&serve(&db.write, [pooler.port, db.write.port], "any"));
    });
}
