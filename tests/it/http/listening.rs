//! Starting to listen: the port, the TLS pair, and the versions of TLS.

use std::process::Command;

use serde_json::json;

use crate::harness::{Cert, Certs, Config, Database, HttpServer, Transport, each, run};

#[test]
fn a_pair_that_no_client_would_accept_refuses_the_start() {
    let db = Database::new("");
    let certs = Certs::new();
    certs.issue("good", Cert::SERVER);
    certs.issue("rsa", Cert { key: "rsa:2048", ..Cert::SERVER });
    let signing = "-startdate 20200101000000Z -enddate 20200102000000Z";
    certs.issue("old", Cert { signing, ..Cert::SERVER });
    certs.openssl("pkey -in good.key -aes256 -passout pass:secret -out locked.key", &[]);
    certs.openssl("pkey -in rsa.key -traditional -out pkcs1.key", &[]);
    let cases = [
        ("good.crt root.crt", "good.key", None),
        ("good.key good.crt", "good.crt good.key", None),
        ("rsa.crt", "pkcs1.key", None),
        ("old.crt", "old.key", Some("expired")),
        ("good.crt", "root.key", Some("does not fit")),
        ("root.crt good.crt", "good.key", Some("does not fit")),
        ("good.crt", "locked.key", Some("unencrypted")),
        ("good.key", "good.crt", Some("no certificate")),
    ];
    let tls = json!({"cert_file": "cert.pem", "key_file": "key.pem"});
    let config = Config::new(&db).set("listen", "127.0.0.1:0").set("tls", tls);
    each(cases, |(cert, key, refusal)| {
        for (name, files) in [("cert.pem", cert), ("key.pem", key)] {
            let text = String::from_utf8(certs.read(files)).unwrap();
            config.folder.write(name, format!("\u{feff}{}", text.replace('\n', "\r\n")));
        }
        let Some(word) = refusal else { return assert_eq!(config.check().code, Some(0)) };
        let serve = run(&mut config.command(&["serve"]));
        assert!(serve.code == Some(1) && serve.stderr.contains(word), "{serve}");
    });
}

#[test]
fn tls_starts_at_version_1_2() {
    let db = Database::new("");
    let server = HttpServer::start(&Config::new(&db), Transport::Https1);
    each([("-tls1_1", false), ("-tls1_2", true), ("-tls1_3", true)], |(version, is_spoken)| {
        let mut openssl = Command::new("openssl");
        openssl.args(["s_client", version, "-cipher", "DEFAULT@SECLEVEL=0", "-connect"]);
        let finished = run(openssl.arg(format!("127.0.0.1:{}", server.port)));
        assert_eq!(finished.code == Some(0), is_spoken, "{finished}");
        assert!(is_spoken || finished.stderr.contains("alert"), "{finished}");
    });
}

#[test]
fn a_port_that_is_taken_refuses_the_start() {
    let db = Database::new("");
    let first = HttpServer::start(&Config::new(&db), Transport::Http1);
    let address = format!("127.0.0.1:{}", first.port);
    let second = run(&mut Config::new(&db).set("listen", &*address).command(&["serve"]));
    assert!(second.code == Some(1) && second.stderr.contains(&address), "{second}");
}
