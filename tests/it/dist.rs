//! What `make dist` leaves in dist/. `make test-dist` builds that and runs these tests. It needs
//! root, for the chroot, for buildah and for port 53.

use std::net::UdpSocket;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs, thread};

use serde_json::{Value, json};

use crate::harness::{Client, Database, Folder, Outcome, project, run};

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

#[test]
#[ignore = "run by make test-dist"]
fn the_image_reads_writes_and_undoes_as_its_own_user() {
    let db = Database::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (7)");
    let (image, dsn) = (Image::build(), db.write.dsn());
    let client = Client::connect(image.command().args(["serve", "-write", "-dsn", &dsn]));
    assert_eq!(user_of(&image.entrypoint, &dsn), (65532, 65532));
    assert_eq!(client.query("TABLE t").rows(), json!([[7]]));

    let written = client.execute("DELETE FROM t WHERE id = 7");
    assert!(written.text.contains("no state folder"), "{}", written.text);
    assert_eq!(db.sql("SELECT count(*) FROM t"), "0");
    client.call("undo", json!({"id": written.ok()["undo"]})).ok();
    assert_eq!(db.sql("TABLE t"), "7");
    let finished = client.finish();
    assert_eq!(finished.code, Some(0), "{finished}");
}

/// The Dockerfile's last stage, built without an engine and without pulling anything.
struct Image {
    /// It holds buildah's storage too.
    folder: Folder,
    entrypoint: String,
}

impl Image {
    fn build() -> Self {
        let (folder, release) = unpack();
        // These are the two things that the first stage leaves.
        let built = folder.path().join("built");
        fs::create_dir(&built).unwrap();
        fs::rename(release.join("adaptive-pg-mcp"), built.join("adaptive-pg-mcp")).unwrap();
        fs::rename(release, built.join("release")).unwrap();

        // Like the real base, the stand-in has an account, and neither a shell nor a C library.
        folder.write("base/passwd", "nonroot:x:65532:65532:nonroot:/home/nonroot:/sbin/nologin\n");
        folder.write("base/Dockerfile", "FROM scratch\nCOPY passwd /etc/\n");
        // Local images have no signatures, and buildah does not start without a policy on those.
        folder.write("policy.json", r#"{"default": [{"type": "insecureAcceptAnything"}]}"#);
        let dockerfile = fs::read_to_string(project("Dockerfile")).unwrap();
        let base = dockerfile.lines().rev().find_map(|line| line.strip_prefix("FROM ")).unwrap();
        folder.write("built/Dockerfile", &dockerfile);

        let succeeds = |arguments: &str| {
            let finished = run(buildah(&folder).args(arguments.split(' ')));
            assert_eq!(finished.code, Some(0), "{finished}");
            finished.stdout
        };
        let local = "--pull-never --signature-policy policy.json";
        succeeds(&format!("build {local} --tag {base} base"));
        succeeds(&format!("build {local} --build-context build=built --tag server built"));
        succeeds(&format!("from {local} --name container server"));
        let about: Value = serde_json::from_str(&succeeds("inspect container")).unwrap();
        let entrypoint = about["OCIv1"]["config"]["Entrypoint"][0].as_str().unwrap().into();
        Self { folder, entrypoint }
    }

    /// `buildah run` takes the user and the environment from the image, but not the entry point.
    fn command(&self) -> Command {
        let mut command = buildah(&self.folder);
        command.args(["run", "container", "--", &self.entrypoint]);
        command
    }
}

fn buildah(folder: &Folder) -> Command {
    let mut command = Command::new(env::var_os("BUILDAH").expect("make test-dist sets BUILDAH"));
    command.current_dir(folder.path()).env("TMPDIR", folder.path());
    command.env("BUILDAH_ISOLATION", "chroot").args(["--storage-driver", "vfs"]);
    command.arg("--root").arg(folder.path().join("storage"));
    command.arg("--runroot").arg(folder.path().join("state"));
    command
}

/// The user and the group of the process that runs `program` with this argument.
fn user_of(program: &str, argument: &str) -> (u32, u32) {
    let mut processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    let found = processes.find(|process| {
        let line = fs::read_to_string(process.join("cmdline")).unwrap_or_default();
        line.starts_with(program) && line.contains(argument)
    });
    let owner = found.expect("the server runs").metadata().unwrap();
    (owner.uid(), owner.gid())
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
