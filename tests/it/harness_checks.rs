//! The parts of the harness on whose behaviour other tests rest without seeing it.

use std::process::Command;

use crate::harness::{Cluster, ClusterOptions, Database, Fault, Proxy, each, pg_bin, run};

#[test]
fn a_private_cluster_restarts_and_leaves_nothing() {
    let cluster = Cluster::new(ClusterOptions { settings: "work_mem = 7MB", ..Default::default() });
    cluster.restart();
    assert_eq!(cluster.sql("SHOW work_mem"), "7MB");
    let (folder, port) = (cluster.folder().to_owned(), cluster.port);
    drop(cluster);
    assert!(!folder.exists());
    assert!(std::net::TcpListener::bind(("127.0.0.1", port)).is_ok());
}

#[test]
fn the_proxy_cuts_on_the_stated_side_of_a_statement() {
    let db = Database::new("CREATE TABLE t (id int)");
    let proxy = Proxy::new(db.write.port);
    let dsn = db.write.via(proxy.port).dsn();
    each([(Fault::CutBefore, "0"), (Fault::CutInside, "0"), (Fault::CutAfter, "1")], |case| {
        let (fault, rows) = case;
        proxy.on(b"INSERT", fault);
        let mut psql = Command::new(pg_bin().join("psql"));
        let finished = run(psql.env_clear().args([&dsn, "-Xc", "INSERT INTO t VALUES (1)"]));
        assert!(proxy.sprung() && finished.code == Some(2), "{finished}");
        assert_eq!(db.sql("SELECT count(*) FROM t"), rows);
    });
    assert_eq!(proxy.round_trips_from(b"INSERT"), 3);
}
