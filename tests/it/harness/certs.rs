//! Certificates, made at test time by the `openssl` command.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::folder::Folder;
use super::program::run;

const CONFIG: &str = "
[req]
distinguished_name = empty
[empty]
[ca]
default_ca = authority
[authority]
database = index
serial = serial
new_certs_dir = .
unique_subject = no
default_md = default
policy = names
[names]
commonName = supplied
";

/// What goes into a certificate.
#[derive(Clone, Copy, Debug)]
pub struct Cert<'a> {
    pub common_name: &'a str,
    /// The name of an earlier certificate. `None` makes a self-signed one.
    pub issuer: Option<&'a str>,
    /// Lines of OpenSSL's configuration. With none, the certificate is of version 1.
    pub extensions: &'a str,
    /// The arguments of `openssl req -newkey`.
    pub key: &'a str,
    /// Further arguments for signing, such as `-md sha384` or `-enddate 20200101000000Z`.
    pub signing: &'a str,
}

impl Cert<'_> {
    pub const AUTHORITY: Self = Self {
        common_name: "Test root",
        issuer: None,
        extensions: "basicConstraints = critical, CA:TRUE",
        key: "ec -pkeyopt ec_paramgen_curve:P-256",
        signing: "",
    };
    /// For `localhost` and 127.0.0.1, from the authority named `root`.
    pub const SERVER: Self = Self {
        common_name: "Test server",
        issuer: Some("root"),
        extensions: "subjectAltName = DNS:localhost, IP:127.0.0.1",
        ..Self::AUTHORITY
    };
}

/// A folder of `NAME.crt` and `NAME.key` files. It starts with the authority `root`.
pub struct Certs(pub Folder);

impl Certs {
    pub fn new() -> Self {
        let certs = Self(Folder::new());
        certs.0.write("openssl.cnf", CONFIG);
        certs.0.write("index", "");
        certs.issue("root", Cert::AUTHORITY);
        certs
    }

    /// Makes or replaces a certificate and its key.
    pub fn issue(&self, name: &str, cert: Cert) {
        let Cert { common_name, issuer, extensions, key, signing } = cert;
        let request = format!("req -newkey {key} -nodes -keyout {name}.key");
        let subject = ["-subj", &format!("/CN={common_name}")];
        if extensions.is_empty() {
            return self.issue_version_1(name, &request, &subject, issuer);
        }
        self.openssl(&format!("{request} -out request"), &subject);
        self.0.write("extensions", extensions);
        let signer = match issuer {
            Some(issuer) => format!("-cert {issuer}.crt -keyfile {issuer}.key"),
            None => format!("-selfsign -keyfile {name}.key"),
        };
        let fixed = "ca -batch -notext -rand_serial -days 30 -in request -extfile extensions";
        self.openssl(&format!("{fixed} {signer} {signing} -out {name}.crt"), &[]);
    }

    fn issue_version_1(&self, name: &str, request: &str, subject: &[&str], issuer: Option<&str>) {
        // From 3.2 on, OpenSSL makes version 1 only when asked.
        let must_ask = self.openssl("req -help", &[]).contains("-x509v1");
        let form = if must_ask { "-x509v1" } else { "-x509" };
        let signer = issuer.map(|it| format!("-CA {it}.crt -CAkey {it}.key")).unwrap_or_default();
        self.openssl(&format!("{request} {form} {signer} -out {name}.crt"), subject);
        assert!(self.openssl(&format!("x509 -text -in {name}.crt"), &[]).contains("Version: 1 "));
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder().join(file)
    }

    /// The files, one after the other. Spaces part their names.
    pub fn read(&self, files: &str) -> Vec<u8> {
        files.split(' ').flat_map(|file| fs::read(self.path(file)).unwrap()).collect()
    }

    /// Runs `openssl` in the folder, with `words` split at spaces, and returns what it prints.
    pub fn openssl(&self, words: &str, more: &[&str]) -> String {
        let mut command = Command::new("openssl");
        command.args(words.split_whitespace()).args(more).current_dir(self.folder());
        let finished = run(command.env("OPENSSL_CONF", self.path("openssl.cnf")));
        assert_eq!(finished.code, Some(0), "openssl {words}: {finished}");
        finished.stdout + &finished.stderr
    }
}

impl Default for Certs {
    fn default() -> Self {
        Self::new()
    }
}
