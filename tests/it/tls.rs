//! TLS to Postgres: the certificates that people have, and those that nobody should accept.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use adaptive_pg_wire::certificate_expiry;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::harness::{
    Cert, Certs, Cluster, ClusterOptions, Proxy, Shell, block_on, each, pg_version, scram_verifier,
    value, wait_until,
};

const TLS: Result<&str, &str> = Ok("app postgres tls");
const UNTRUSTED: Result<&str, &str> = Err("the certificate check failed");
const MISNAMED: Result<&str, &str> = Err("not for this host");
const VERSIONS: [&str; 2] =
    ["ssl_max_protocol_version=TLSv1.2", "ssl_min_protocol_version=TLSv1.3"];
const RSA: &str = "rsa:2048";
const PAST: &str = "-startdate 20200101000000Z -enddate 20200229120000Z";

const SERVER: Cert = Cert::SERVER;
const VERSION_1: Cert = Cert { common_name: "localhost", extensions: "", ..SERVER };
const CN_ONLY: Cert = Cert { extensions: "basicConstraints = CA:FALSE", ..VERSION_1 };
const MARKED_CA: Cert = Cert { common_name: "localhost", ..Cert::AUTHORITY };
const MIDDLE: Cert = Cert { common_name: "Middle", issuer: Some("root"), ..Cert::AUTHORITY };

#[test]
fn every_usual_kind_of_certificate_works_in_every_mode() {
    let server = Server::new();
    server.certs.issue("middle", MIDDLE);
    server.certs.issue("other", Cert { common_name: "Other", key: RSA, ..Cert::AUTHORITY });
    let under = |issuer, cert| Cert { issuer: Some(issuer), ..cert };
    let signed = |signing| Cert { signing, ..under("other", SERVER) };
    each(
        [
            (SERVER, "server.crt", "other.crt root.crt"),
            (under("middle", SERVER), "server.crt middle.crt", "root.crt"),
            (under("middle", SERVER), "server.crt", "middle.crt root.crt"),
            (Cert { issuer: None, ..SERVER }, "server.crt", "server.crt"),
            (Cert { key: RSA, ..MARKED_CA }, "server.crt", "server.crt"),
            (under("root", MARKED_CA), "server.crt", "root.crt"),
            (Cert { key: RSA, ..under("other", VERSION_1) }, "server.crt", "other.crt"),
            (Cert { issuer: None, ..VERSION_1 }, "server.crt", "server.crt"),
            (under("middle", VERSION_1), "server.crt middle.crt root.crt", "root.crt"),
            (CN_ONLY, "server.crt", "root.crt"),
            (Cert { key: "ed25519", signing: "-md sha384", ..SERVER }, "server.crt", "root.crt"),
            (signed("-md sha512"), "server.crt", "other.crt"),
            (
                signed("-md sha384 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest"),
                "server.crt",
                "other.crt",
            ),
        ],
        |(cert, sent, roots)| {
            let shell = server.present(cert, sent, roots).with("PGCHANNELBINDING=require");
            shell.expect_as_psql("sslrootcert=''", TLS);
            shell.expect_as_psql("sslmode=verify-ca", TLS);
            for version in VERSIONS {
                shell.expect_as_psql(&format!("sslmode=require sslrootcert='' {version}"), TLS);
                shell.expect_as_psql(&format!("sslmode=verify-full {version}"), TLS);
            }
            shell.expect_as_psql("sslmode=verify-full host=db.test", MISNAMED);
        },
    );
}

#[test]
fn a_broken_chain_is_refused_whatever_the_kind_of_certificate() {
    let server = Server::new();
    let middle = |extensions| Cert { extensions, ..MIDDLE };
    for (name, cert) in [
        ("twin", Cert::AUTHORITY),
        ("middle", MIDDLE),
        ("old", Cert { signing: PAST, ..MIDDLE }),
        ("old_root", Cert { signing: PAST, ..Cert::AUTHORITY }),
        ("leaf", middle("basicConstraints = CA:FALSE")),
        ("pinned", Cert { issuer: None, ..middle("basicConstraints = CA:FALSE") }),
        ("ancient", middle("")),
        ("fenced", middle("basicConstraints = CA:TRUE\nnameConstraints = permitted;DNS:a.test")),
        ("last", middle("basicConstraints = CA:TRUE, pathlen:0")),
        ("beyond", Cert { common_name: "Beyond", issuer: Some("last"), ..MIDDLE }),
    ] {
        server.certs.issue(name, cert);
    }
    let ordinary = Cert { extensions: "subjectAltName = DNS:db.b.test", ..SERVER };
    for leaf in [ordinary, Cert { common_name: "db.b.test", ..VERSION_1 }] {
        each(
            [
                ("twin", "server.crt", "root.crt"),
                ("twin", "server.crt twin.crt", "root.crt"),
                ("middle", "server.crt", "root.crt"),
                ("middle", "server.crt", "middle.crt"),
                ("old", "server.crt old.crt", "root.crt"),
                ("old_root", "server.crt", "old_root.crt"),
                ("leaf", "server.crt leaf.crt", "root.crt"),
                ("pinned", "server.crt", "pinned.crt"),
                ("ancient", "server.crt ancient.crt", "root.crt"),
                ("fenced", "server.crt fenced.crt", "root.crt"),
                ("beyond", "server.crt beyond.crt last.crt", "root.crt"),
            ],
            |(issuer, sent, roots)| {
                let shell = server.present(Cert { issuer: Some(issuer), ..leaf }, sent, roots);
                shell.expect_as_psql("sslmode=verify-ca", UNTRUSTED);
            },
        );
    }
}

#[test]
fn a_refused_certificate_names_the_check() {
    let server = Server::new();
    server.certs.issue("twin", MARKED_CA);
    let future = "-startdate 20900101000000Z -enddate 20910101000000Z";
    let extended = |extensions| Cert { extensions, ..CN_ONLY };
    each(
        [
            (Cert { signing: PAST, ..SERVER }, "root.crt", "has expired"),
            (Cert { signing: PAST, ..CN_ONLY }, "root.crt", "has expired"),
            (Cert { signing: PAST, ..MARKED_CA }, "server.crt", "has expired"),
            (Cert { signing: future, ..CN_ONLY }, "root.crt", "not valid yet"),
            (MARKED_CA, "root.crt", "trusted authority"),
            (MARKED_CA, "twin.crt", "a signature does not match"),
            (extended("extendedKeyUsage = clientAuth"), "root.crt", "not meant for a server"),
            (extended("1.2.3.4 = critical, ASN1:NULL"), "root.crt", "CriticalExtension"),
            (extended("subjectAltName = DNS:db.test"), "root.crt", r#"is for ["db.test"]"#),
        ],
        |(cert, roots, reason)| {
            let shell = server.present(cert, "server.crt", roots);
            shell.expect_as_psql("sslmode=verify-full", Err(reason));
        },
    );
}

#[test]
fn a_host_matches_a_wildcard_or_an_address() {
    let server = Server::new();
    let cert = Cert { extensions: "subjectAltName = DNS:*.db.test, IP:127.0.0.1", ..SERVER };
    let shell = server.present(cert, "server.crt", "root.crt").with("PGSSLMODE=verify-full");
    shell.expect_as_psql("host=One.DB.test", TLS);
    shell.expect_as_psql("host=a.b.db.test", MISNAMED);
    shell.expect_as_psql("host=127.0.0.2", MISNAMED);
    // libpq 14 does not look at addresses.
    shell.expect("host=127.0.0.1", TLS);
}

#[test]
fn a_server_without_its_certificates_key_is_refused_in_every_mode() {
    let certs = Certs::new();
    certs.issue("server", Cert { issuer: None, ..VERSION_1 });
    let trust = format!("sslmode=verify-full sslrootcert={}", certs.path("server.crt").display());
    for mode in ["sslmode=require", &trust] {
        each(VERSIONS, |version| {
            let shell = Shell::new(certs.folder(), impostor(&certs));
            shell.expect(&format!("user=app {mode} {version}"), Err("a signature does not match"));
        });
    }
}

/// The port of a peer that shows `server.crt` and signs with another key.
fn impostor(certs: &Certs) -> u16 {
    let chain = vec![CertificateDer::from_pem_file(certs.path("server.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(certs.path("root.key")).unwrap();
    let key = rustls::crypto::ring::sign::any_supported_type(&key).unwrap();
    #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
    let config = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key))));
    let mut session = rustls::ServerConnection::new(Arc::new(config)).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        let (mut client, _) = listener.accept()?;
        client.read_exact(&mut [0; 8])?;
        client.write_all(b"S")?;
        session.complete_io(&mut client)
    });
    port
}

#[test]
fn a_client_certificate_logs_in() {
    let server = Server::new();
    let certs = &server.certs;
    let holder = Cert { common_name: "holder", ..CN_ONLY };
    certs.issue("holder", holder);
    certs.issue("v1", Cert { common_name: "holder", key: RSA, ..VERSION_1 });
    certs.issue("stranger", Cert { issuer: None, ..holder });
    certs.openssl("pkey -in v1.key -outform der -out der.key", &[]);
    certs.openssl("pkey -in v1.key -traditional -out pkcs1.key", &[]);
    certs.openssl("pkey -in holder.key -aes128 -passout pass:x -out locked.key", &[]);
    let exposed = certs.0.write("exposed.key", certs.read("holder.key"));
    fs::set_permissions(exposed, Permissions::from_mode(0o644)).unwrap();
    let dsn = |cert: &str, key: &str| {
        let folder = certs.folder().display();
        format!("user=holder sslmode=require sslcert={folder}/{cert}.crt sslkey={folder}/{key}.key")
    };
    let shell = server.shell();
    let welcome = Ok("holder postgres tls");
    each(
        [
            ("holder", "holder", welcome),
            ("v1", "v1", welcome),
            ("v1", "der", welcome),
            ("v1", "pkcs1", welcome),
            ("absent", "holder", Err("28000")),
            ("holder", "absent", Err("sslkey cannot be read")),
            ("holder", "root", Err("sslkey is not the key")),
            ("holder", "exposed", Err("chmod 600")),
            ("stranger", "stranger", Err("refuses the client's certificate")),
        ],
        |(cert, key, expected)| {
            for version in VERSIONS {
                shell.expect_as_psql(&format!("{} {version}", dsn(cert, key)), expected);
            }
        },
    );
    shell.expect(&dsn("holder", "locked"), Err("without a passphrase"));

    let connector = shell.connector(&dsn("renewed", "renewed")).unwrap();
    assert!(block_on(connector.connect(None)).is_err());
    certs.issue("renewed", holder);
    assert!(block_on(connector.connect(None)).is_ok());
}

#[test]
fn one_hello_is_enough_and_carries_the_name_unless_sni_is_off() {
    let server = Server::new();
    each([("", 1), ("sslsni=0", 0)], |(setting, sent)| {
        let proxy = Proxy::new(server.cluster.port);
        server.shell().expect(&format!("host=sni.db.test port={} {setting}", proxy.port), TLS);
        assert_eq!(readable(&proxy, 0).matches("sni.db.test").count(), sent);
    });
}

#[test]
fn a_cancel_request_travels_as_its_session_does() {
    const CANCEL_REQUEST: &str = "\x04\u{fffd}\x16\x2e";
    const SLEEPERS: &str = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    let server = Server::new();
    let direct = (pg_version() >= 17).then_some("sslmode=require sslnegotiation=direct");
    each(["sslmode=disable", "sslmode=prefer"].into_iter().chain(direct), |mode| {
        let proxy = Proxy::new(server.cluster.port);
        let connector = server.shell().connector(&format!("port={} {mode}", proxy.port)).unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let connecting = runtime.spawn(async move { connector.connect(None).await });
        let mut connection = runtime.block_on(connecting).unwrap().unwrap();
        let canceller = connection.canceller();
        let sleep =
            runtime.spawn(async move { value(&mut connection, "SELECT pg_sleep(60)").await });
        wait_until("the statement sleeps", || server.cluster.sql(SLEEPERS) == "1");
        runtime.block_on(runtime.spawn(async move { canceller.cancel().await })).unwrap().unwrap();
        assert!(runtime.block_on(sleep).unwrap().unwrap_err().starts_with("57014"));
        assert_eq!(readable(&proxy, 1).contains(CANCEL_REQUEST), mode == "sslmode=disable");
    });
}

/// What the client sent on one connection, as an eavesdropper reads it.
fn readable(proxy: &Proxy, connection: usize) -> String {
    String::from_utf8_lossy(&proxy.turns()[connection].concat()).into_owned()
}

#[test]
fn the_expiry_is_read_from_a_certificate_and_from_nothing_less() {
    let certs = Certs::new();
    certs.issue("old", Cert { signing: PAST, ..SERVER });
    let der = CertificateDer::from_pem_file(certs.path("old.crt")).unwrap();
    assert_eq!(certificate_expiry(&der), Some(UNIX_EPOCH + Duration::from_secs(1_582_977_600)));
    assert!((0..der.len()).all(|length| certificate_expiry(&der[..length]).is_none()));
}

/// A cluster that takes only TLS from `holder`, and anything from `app`.
struct Server {
    cluster: Cluster,
    certs: Certs,
}

impl Server {
    fn new() -> Self {
        let certs = Certs::new();
        certs.issue("server", SERVER);
        let files = ["server.crt", "server.key", "root.crt"].map(|name| (name, certs.read(name)));
        let cluster = Cluster::new(ClusterOptions {
            settings: "ssl = on\nssl_ca_file = 'root.crt'",
            hba: Some("hostssl all holder all cert\nhost all app all scram-sha-256"),
            files: &files.each_ref().map(|(name, content)| (*name, &content[..])),
            ..Default::default()
        });
        let canary = scram_verifier("canary");
        cluster.sql(&format!("CREATE USER app PASSWORD '{canary}'; CREATE USER holder"));
        Self { cluster, certs }
    }

    fn shell(&self) -> Shell {
        Shell::new(self.certs.folder(), self.cluster.port)
            .with("PGHOST=localhost PGHOSTADDR=127.0.0.1 PGUSER=app PGPASSWORD=canary")
    }

    /// Issues `server.crt` anew, has Postgres send the files `sent`, and trusts the files `roots`.
    fn present(&self, cert: Cert, sent: &str, roots: &str) -> Shell {
        self.certs.issue("server", cert);
        self.cluster.write("server.crt", &self.certs.read(sent));
        self.cluster.write("server.key", &self.certs.read("server.key"));
        self.cluster.restart();
        let roots = self.certs.0.write("trusted.crt", self.certs.read(roots));
        self.shell().with(&format!("PGSSLROOTCERT={}", roots.display()))
    }
}
