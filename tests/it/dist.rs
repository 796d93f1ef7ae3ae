//! What `make dist` leaves in dist/. `make test-dist` builds that and runs these tests. It needs
//! root, for the chroot and for port 53.

use std::net::UdpSocket;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::harness::{Database, Folder, Outcome, run};

const DIST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/dist");

#[test]
#[ignore = "run by make test-dist"]
fn the_archive_and_its_sbom_are_complete() {
    assert_eq!(shell("sha256sum --check SHA256SUMS", DIST).lines().count(), 7);
    let (_folder, release) = unpack();
    for file in ["LICENSE", "README.md", "licences"] {
        assert!(release.join(file).exists(), "{file}");
    }

    let sbom: Value = serde_json::from_str(&shell("cat ./*.spdx.json", DIST)).unwrap();
    let package = |name: &str| {
        let mut packages = sbom["packages"].as_array().unwrap().iter();
        packages.find(|package| package["name"] == name).unwrap_or_else(|| panic!("no {name}"))
    };
    let described = &package("adaptive-pg-mcp")["checksums"][0]["checksumValue"];
    assert_eq!(described, &shell("sha256sum adaptive-pg-mcp", release)[..64]);
    for name in ["adaptive-pg-wire", "ring", "glibc"] {
        assert_ne!(package(name)["licenseDeclared"], "NOASSERTION");
    }
}

#[test]
#[ignore = "run by make test-dist"]
fn the_binary_finds_its_database_from_an_empty_root() {
    let db = Database::new("CREATE TABLE t AS SELECT 7 AS id");
    let (root, (_folder, release)) = (Folder::new(), unpack());
    fs::copy(release.join("adaptive-pg-mcp"), root.path().join("server")).unwrap();
    let query = |host: &str| {
        let dsn = db.read.dsn().replace("127.0.0.1", host);
        let arguments = ["/server", "call", "-dsn", &dsn, "query_sql", r#"{"sql": "TABLE t"}"#];
        let finished = run(Command::new("chroot").arg(root.path()).args(arguments));
        Outcome { is_error: finished.code != Some(0), text: finished.stdout + &finished.stderr }
    };
    assert_eq!(query("localhost").rows(), json!([[7]]));

    root.write("etc/hosts", "127.0.0.1 listed.test\n");
    let name_server = serve_dns(b"\x06served\x04test\0");
    root.write("etc/resolv.conf", format!("nameserver {name_server}\nsearch test\n"));
    let resolves = || {
        for host in ["listed.test", "served.test", "served"] {
            assert_eq!(query(host).rows(), json!([[7]]), "{host}");
        }
    };
    resolves();
    query("unknown.test").error_with("connection_failed", &["lookup"]);

    // A binary that heeded this would try to load shared libraries.
    root.write("etc/nsswitch.conf", "hosts: mdns4_minimal resolve\n");
    resolves();
}

/// A temporary folder, and the archive's own folder in it.
fn unpack() -> (Folder, PathBuf) {
    let folder = Folder::new();
    shell(&format!("tar -xzf ./*.tar.gz -C '{}'", folder.path().display()), DIST);
    let release = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    (folder, release)
}

fn shell(script: &str, folder: impl AsRef<Path>) -> String {
    let finished = run(Command::new("sh").args(["-c", script]).current_dir(folder));
    assert_eq!(finished.code, Some(0), "{finished}");
    finished.stdout
}

/// Starts a name server that knows one name, as 127.0.0.1, and returns its address. resolv.conf
/// takes no port, so each process takes a loopback address of its own.
fn serve_dns(name: &'static [u8]) -> String {
    const HEADER: usize = 12;
    const TYPE_A: [u8; 2] = [0, 1];
    const NO_SUCH_NAME: u8 = 3;
    // A pointer to the question's name, type A, class IN, no time to live, and four bytes.
    const RECORD: &[u8] = &[0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 1];

    let [.., high, low] = process::id().to_be_bytes();
    let address = format!("127.53.{high}.{low}");
    let socket = UdpSocket::bind((&*address, 53)).unwrap();
    thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut query) {
            let mut reply = query[..length].to_vec();
            // The flags of a recursive server's answer.
            reply[2..4].copy_from_slice(&[0x81, 0x80]);
            match query[HEADER..].strip_prefix(name) {
                Some(rest) if rest.starts_with(&TYPE_A) => {
                    reply[7] = 1;
                    reply.extend(RECORD);
                }
                Some(_) => {}
                None => reply[3] |= NO_SUCH_NAME,
            }
            socket.send_to(&reply, client).unwrap();
        }
    });
    address
}
