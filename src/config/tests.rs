//! The rules of the three YAML formats and of the catalog's folders, as cases.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, fs, process};

use super::*;
use crate::base::limits::Limits;
use crate::base::names::TableName;

const HASH: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";
const OTHER_HASH: &str = "ffeeddccbbaa99887766554433221100ffeeddccbbaa99887766554433221100";

const SERVER: &str = "server.yaml";
const ACCESS: &str = "access.yaml";
const TOOLS: &str = "catalog/holds/tools.yaml";
const SQL: &str = "catalog/holds/holds.sql";

const FILES: [(&str, &str); 4] = [
    (
        SERVER,
        "version: 1
mode: standalone
listen: 127.0.0.1:8080
free_sql: off
limits: { rows: 1000, bytes: 1048576, timeout: 30s, write_rows: 100 }
access: ./access.yaml
catalog: ./catalog
databases:
  shop:
    login: { dsn_env: SHOP_DSN }
  library:
    description: Books.
    logins:
      read: { dsn_env: READ_DSN }
      write: { dsn_env: WRITE_DSN, password_command: [./bin/token, --port, 5432] }
",
    ),
    (
        ACCESS,
        "version: 1
callers:
  - name: desk
    token_sha256: HASH
    tools: [read_rows, expire]
    databases: [library]
    tables: [public.books]
  - { name: job, token_sha256: OTHER_HASH, tools: [query_sql], databases: [shop] }
",
    ),
    (
        TOOLS,
        "version: 1
tools:
  expire:
    description: Frees books.
    mode: write
    databases: [library]
    login: write
    params:
      - { name: hours, description: Age., required: true, minimum: 24, maximum: 720 }
      - { name: kind, description: Which., enum: [a, 1.10, true], pattern: '^a', maxLength: 9 }
    limits: { write_rows: 20 }
",
    ),
    (SQL, "-- name: expire\nDELETE FROM holds;\n\n-- name: spare\nSELECT 1\n"),
];

/// A valid set of files in a folder of its own.
struct Files(PathBuf);

impl Files {
    fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let files = Self(env::temp_dir().join(format!("config-{}-{number}", process::id())));
        for (name, text) in FILES {
            files.write(name, text.replace("OTHER_HASH", OTHER_HASH).replace("HASH", HASH));
        }
        files
    }

    fn straza() -> Self {
        let files = Self::new();
        files.edit(SERVER, "standalone", "straza");
        files.edit(SERVER, "access: ./access.yaml", &format!("gateway_tokens_sha256: [{HASH}]"));
        files
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap()
    }

    fn edit(&self, name: &str, from: &str, to: &str) -> &Self {
        let text = self.read(name);
        assert!(text.contains(from), "{name} lacks {from}");
        self.write(name, text.replacen(from, to, 1))
    }

    fn load(&self) -> Result<Config, Vec<String>> {
        load(&self.0.join(SERVER), &crate::tools::registry::for_config()).map_err(|it| it.sentences)
    }

    /// Expects exactly one finding, so that no fault drags others behind it.
    #[track_caller]
    fn refused(&self, file: &str, expected: &str) {
        let Err(findings) = self.load() else { panic!("loads, but expected: {expected}") };
        let is_right = findings.len() == 1
            && findings[0].starts_with(&format!("{}: ", self.0.join(file).display()))
            && findings[0].contains(expected);
        assert!(is_right, "expected `{expected}` in {file}, found {findings:#?}");
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

fn callers(config: &Config) -> &[Caller] {
    let Mode::Standalone { callers } = &config.mode else { panic!("not standalone") };
    callers
}

#[test]
fn valid_files_load() {
    let files = Files::new();
    let config = files.load().unwrap();
    let limits = Limits {
        rows: 1000,
        bytes: 1 << 20,
        timeout: Duration::from_secs(30),
        write_rows: 100,
        ..Limits::LEAST
    };
    assert_eq!((config.limits, config.free_sql), (limits, super::FreeSql::Off));

    let [shop, library] = &config.databases[..] else { panic!("two databases") };
    assert_eq!((&*shop.name, shop.max_connections), ("shop", 10));
    assert_eq!(shop.logins[0].names, ["read", "write"]);
    let command = library.logins[1].password_command.as_ref().unwrap();
    assert_eq!((&command.program, &command.folder), (&files.0.join("bin").join("token"), &files.0));
    assert_eq!(command.arguments, ["--port", "5432"]);

    let desk = &callers(&config)[0];
    assert_eq!(token_of(desk).0[..3], [0x00, 0x11, 0x22]);
    assert_eq!(desk.tables, Some(vec![TableName::new("public", "books")]));

    let [tool] = &config.catalog.tools[..] else { panic!("one tool") };
    assert_eq!((tool.writes, &*tool.sql), (true, "DELETE FROM holds;"));
    assert_eq!(tool.limits, Limits { write_rows: 20, ..limits });
    assert_eq!((tool.params[0].required, tool.params[1].required), (true, false));
    assert_eq!(tool.params[0].maximum, Some(720.into()));
    assert_eq!(tool.params[1].allowed.as_ref().unwrap(), &["a", "1.10", "true"]);
    assert_eq!(config.catalog.unlisted, [format!("{}: spare", files.0.join(SQL).display())]);
}

#[test]
fn other_spellings_mean_the_same() {
    let upper_case = HASH.to_uppercase();
    let only_returns = FILES[3].1.replace('\n', "\r");
    let cases = [
        (SERVER, "version: 1", "\u{feff}---\r\nversion: \"1\"\r"),
        (SERVER, "rows: 1000", "rows: '1000'"),
        (SERVER, "free_sql: off", "free_sql: \"off\""),
        (SERVER, "rows: 1000, bytes: 1048576,", "<<: { rows: 1000, timeout: 1s }, bytes: 1048576,"),
        (
            SERVER,
            "rows: 1000, bytes: 1048576,",
            "<<: [{ rows: 1000 }, { rows: 1, bytes: 1048576 }],",
        ),
        (SERVER, "  shop:", "  shop:\n    description: ''"),
        (ACCESS, HASH, &upper_case),
        (ACCESS, "public.books", "books"),
        (ACCESS, "[library]", "[library, library]"),
        (TOOLS, "required: true", "required: True"),
        (SQL, FILES[3].1, &only_returns),
        (SQL, "-- name: expire\n", "\u{feff}-- name: expire\r\n"),
    ];
    for (file, from, to) in cases {
        let files = Files::new();
        let meaning = |config| format!("{:?}", Config { files: Default::default(), ..config });
        let clean = meaning(files.load().unwrap());
        assert_eq!(meaning(files.edit(file, from, to).load().unwrap()), clean, "{to}");
    }
}

#[test]
fn a_bound_may_lack_its_leading_zero() {
    for (spelt, bound) in [(".5", 0.5), ("-.5", -0.5)] {
        let config = Files::new().edit(TOOLS, "24", spelt).load().unwrap();
        assert_eq!(config.catalog.tools[0].params[0].minimum, serde_json::Number::from_f64(bound));
    }
}

#[test]
fn a_hash_that_looks_like_a_number_keeps_its_digits() {
    for (hash, last_byte) in [("12".repeat(32), 0x12), (format!("{}e1", "1".repeat(62)), 0xe1)] {
        let config = Files::new().edit(ACCESS, HASH, &hash).load().unwrap();
        assert_eq!(token_of(&callers(&config)[0]).0[31], last_byte);
    }
}

#[test]
fn logins_with_the_same_settings_are_one() {
    let files = Files::new();
    files.edit(SERVER, "      write:", "      report: { dsn_env: READ_DSN }\n      write:");
    let logins = &files.load().unwrap().databases[1].logins;
    assert_eq!((logins.len(), &logins[0].names[..]), (2, &["read".into(), "report".into()][..]));
}

#[test]
fn only_loopback_needs_no_tls() {
    let cases = [
        ("localhost:80", true),
        ("127.8.0.1:0", true),
        ("'[::1]:80'", true),
        ("0.0.0.0:80\nallow_plain_http: true", false),
        ("':80'\nallow_plain_http: true", false),
        ("db_mcp:80\nallow_plain_http: true", false),
        ("localhost:80\naudit: /dev/stdout", true),
        ("localhost.example:80\ntls: { cert_file: a, key_file: b }", false),
    ];
    for (listen, is_loopback) in cases {
        let config = Files::new().edit(SERVER, "127.0.0.1:8080", listen).load().unwrap();
        assert!(matches!(config.listen, Listen::Http(http) if http.is_loopback == is_loopback));
    }
}

#[test]
fn a_fault_gets_one_finding_with_its_file_and_key() {
    let empty_token = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    #[rustfmt::skip]
    let cases = [
        (SERVER, "version: 1\n", "", "version is missing"),
        (SERVER, "version: 1", "version: 2", "version must be `1`"),
        (SERVER, "free_sql", "free-sql", "free-sql is not a known key; did you mean `free_sql`?"),
        (SERVER, "free_sql: off", "free_sql: off\nfree_sql: read", "free_sql is repeated"),
        (SERVER, "free_sql: off", "free_sql: false", "free_sql must be `off` or"),
        (SERVER, "free_sql: off", "free_sql:", "free_sql has no value"),
        (SERVER, "free_sql: off", "free_sql: !env X", "line 4 has a tag"),
        (SERVER, "free_sql: off", "free_sql: off\n---\na: 1", "more than one YAML document"),
        (SERVER, "  shop:", "\tshop:", "not tabs"),
        (SERVER, "version: 1", "version:\u{a0}1", "no-break space"),
        (SERVER, "version: 1", "```yaml\nversion: 1", "Markdown fence"),
        (SERVER, "Books.", "Books: all", "at line 12"),
        (SERVER, "standalone", "gateway", "mode must be"),
        (SERVER, "127.0.0.1:8080", "8080", "listen must be"),
        (SERVER, "127.0.0.1:8080", "127.0.0.1:80800", "listen must be"),
        (SERVER, "127.0.0.1:8080", "0.0.0.0:8080", "allow_plain_http"),
        (SERVER, "127.0.0.1:8080", "stdio\ntls: {}", "tls has no use"),
        (SERVER, "8080", "8080\ntls: { cert_file: a }", "tls.key_file is missing"),
        (SERVER, "8080", "8080\nlisting_tokens_sha256: []", "belongs to `mode: straza`"),
        (SERVER, "8080", "8080\naudit: stdout", "audit must be"),
        (SERVER, "8080", "8080\naudit: No", "audit must be"),
        (SERVER, "8080", "8080\naudit: ${AUDIT}", "audit must be"),
        (SERVER, "127.0.0.1:8080", "stdio\naudit: /dev/stdout", "audit is stdout"),
        (SERVER, "127.0.0.1:8080", "stdio\naudit: /dev/fd/1", "audit is stdout"),
        (SERVER, "127.0.0.1:8080", "stdio\naudit: /proc/self/fd/1", "audit is stdout"),
        (SERVER, "127.0.0.1:8080", "':8080'", "allow_plain_http"),
        (SERVER, "127.0.0.1:8080", "'::1:8080'", "listen must be"),
        (SERVER, "rows: 1000, ", "", "limits.rows is missing"),
        (SERVER, "rows: 1000", "rows: 0", "limits.rows must be from 1"),
        (SERVER, "rows: 1000", "rows: 2147483647", "limits.rows must be from 1"),
        (SERVER, "rows: 1000", "rows: 4294967297", "limits.rows must be from 1"),
        (SERVER, "1048576", "1MB", "limits.bytes must be a whole number"),
        (SERVER, "1048576", "1073741825", "limits.bytes must be from 2"),
        (SERVER, "30s", "30", "limits.timeout must be a duration"),
        (SERVER, "30s", "0s", "limits.timeout must be from 1ms"),
        (SERVER, "write_rows: 100", "write_rows: -1", "limits.write_rows must be"),
        (SERVER, "./access.yaml", "./nowhere.yaml", "nowhere.yaml, which cannot be read"),
        (SERVER, "./catalog", "./access.yaml", "which is not a folder"),
        (SERVER, "login: { dsn_env: SHOP_DSN }", "optional: true", "databases.shop.login is missing"),
        (SERVER, "SHOP_DSN", "$SHOP_DSN", "databases.shop.login.dsn_env must be"),
        (SERVER, "description: Books.", "login: { dsn_env: A }", "cannot stand beside `login`"),
        (SERVER, "description: Books.", "max_connections: 0", "max_connections must be"),
        (SERVER, "description: Books.", "optional: yes", "optional must be true or false"),
        (SERVER, "read: {", "reader: {", "has no `read` login"),
        (SERVER, "[./bin/token, --port, 5432]", "token --port 5432", "password_command must be a list"),
        (SERVER, "[./bin/token, --port, 5432]", "[]", "password_command is empty"),
        (ACCESS, "name: job", "name: desk", "`name` of an earlier caller"),
        (ACCESS, OTHER_HASH, HASH, "callers[job] has the same `token_sha256` as `desk`"),
        (ACCESS, HASH, &HASH[1..], "callers[desk].token_sha256 must be"),
        (ACCESS, HASH, empty_token, "hash of an empty token"),
        (ACCESS, "[library]", "[libary]", "did you mean `library`?"),
        (ACCESS, "[library]", "library", "callers[desk].databases must be a list"),
        (ACCESS, "read_rows", "explain", "tables cannot narrow explain"),
        (ACCESS, " [public.books]", "", "tables has no value"),
        (ACCESS, "tables:", "table:", "did you mean `tables`?"),
        (ACCESS, "tables: [public.books]", "calls_per_minute: 0", "calls_per_minute must be"),
        (TOOLS, "    description: Frees books.\n", "", "tools.expire.description is missing"),
        (TOOLS, "Frees books.", "' '", "tools.expire.description must be"),
        (TOOLS, "expire:", "lapse:", "tools.lapse has no statement"),
        (TOOLS, "expire:", "free books:", "needs a name"),
        (TOOLS, "expire:", "expiré:", "ASCII letters"),
        (TOOLS, "[library]", "[]", "databases is empty"),
        (TOOLS, "[library]", "[archive]", "`archive`, which is not among the databases"),
        (TOOLS, "login: write", "login: batch", "`batch`, which is not among the logins of `library`"),
        (TOOLS, "description: Age., ", "", "params[hours].description is missing"),
        (TOOLS, "name: kind", "name: hours", "name of an earlier parameter"),
        (TOOLS, "name: kind", "name: database", "that the server takes itself"),
        (TOOLS, "maximum: 720", "maximum: 99999999999999999999.99", "at most 15 digits"),
        (TOOLS, "minimum: 24", "minimum: 721", "`minimum` above its `maximum`"),
        (TOOLS, "minimum: 24", "minimum: .nan", "minimum must be a number"),
        (TOOLS, "[a, 1.10, true]", "[a, null]", "enum[1] has no value"),
        (TOOLS, "'^a'", "'(a'", "pattern does not compile"),
        (TOOLS, "'^a'", r"'\<a\>'", "without a backslash"),
        (TOOLS, "maxLength: 9", "maxLength:9", "maxLength: is not a known key"),
        (TOOLS, "maxLength", "max_length", "did you mean `maxLength`?"),
        (TOOLS, "write_rows: 20", "timeout: 25h", "tools.expire.limits.timeout must be"),
        (SQL, "name: spare", "name: expire", "`expire` is used twice"),
    ];
    for (file, from, to, expected) in cases {
        Files::new().edit(file, from, to).refused(file, expected);
    }
}

#[test]
fn straza_mode_has_rules_of_its_own() {
    let files = Files::straza();
    files.edit(SERVER, "8080", &format!("8080\nlisting_tokens_sha256: [{OTHER_HASH}]"));
    let Mode::Straza { gateway_tokens, listing_tokens } = files.load().unwrap().mode else {
        panic!("not straza");
    };
    assert_eq!((gateway_tokens[0].0[0], listing_tokens[0].0[0]), (0x00, 0xff));

    let overlap = format!("8080\nlisting_tokens_sha256: [{HASH}]");
    let cases = [
        ("127.0.0.1:8080", "stdio", "cannot be `stdio`"),
        ("8080", "8080\naccess: access.yaml", "belongs to `mode: standalone`"),
        ("8080", &overlap, "is also in gateway_tokens_sha256"),
        (HASH, "", "gateway_tokens_sha256 is empty"),
        ("description: Books.", "reuse_connections: true", "refused in straza mode"),
    ];
    for (from, to, expected) in cases {
        Files::straza().edit(SERVER, from, to).refused(SERVER, expected);
    }
}

#[test]
fn files_that_are_not_yaml_name_the_cause() {
    let utf16: Vec<u8> = "version: 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let doublings = (0..40).map(|n| format!("a{}: &a{0} [*a{n}, *a{n}]\n", n + 1));
    let deep_aliases = format!("a0: &a0 x\n{}", doublings.collect::<String>());
    let wide_aliases = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(10_000));
    let cases: [(Vec<u8>, &str); 11] = [
        (Vec::new(), "is empty"),
        ("# Later.\n".into(), "is empty"),
        ("- a\n".into(), "must be a mapping"),
        ([&[0xff, 0xfe], &utf16[..]].concat(), "UTF-16"),
        (utf16, "UTF-16"),
        (b"version: 1 # caf\xe9".into(), "not UTF-8"),
        (vec![b'#'; 5 << 20], "larger than 4 MiB"),
        (vec![b'['; 1 << 20], "nests too deeply"),
        ("a: &a [*a]".into(), "nesting without end"),
        (deep_aliases.into(), "fewer aliases"),
        (wide_aliases.into(), "fewer aliases"),
    ];
    for (content, expected) in cases {
        Files::new().write(ACCESS, content).refused(ACCESS, expected);
    }
}

#[test]
fn one_load_finds_the_faults_of_every_file() {
    let files = Files::new();
    files.edit(SERVER, "30s", "soon").edit(SERVER, "SHOP_DSN", "1");
    files.edit(ACCESS, "[library]", "[archive]").edit(TOOLS, "mode: write", "mode: delete");
    files.write("catalog/other.sql", "SELECT 1");
    assert_eq!(files.load().unwrap_err().len(), 5);
}

/// Puts each text in the place of each word of each file.
#[test]
fn findings_hold_no_secret_and_no_control_character() {
    let pasted = [
        "postgres://app:canary@db/shop",
        "'host=db password=canary'",
        "!!int postgres://canary",
        "apm_canary-0123456789_0123456789-0123456789_012",
        r#""a\e[2J\nb\u202e""#,
    ];
    let files = Files::new();
    let word = regex_lite::Regex::new(r"[\w./]+").unwrap();
    for (file, _) in FILES {
        let text = files.read(file);
        for (word, pasted) in word.find_iter(&text).flat_map(|word| pasted.map(|p| (word, p))) {
            files.write(file, [&text[..word.start()], pasted, &text[word.end()..]].concat());
            for finding in files.load().err().unwrap_or_default() {
                let is_safe = !finding.contains("canary")
                    && !finding.contains(|c: char| c.is_control() || c == '\u{202e}');
                assert!(is_safe, "{finding:?}");
            }
        }
        files.write(file, text);
    }
}

#[test]
fn the_catalog_skips_dot_names_and_keeps_folders_apart() {
    let files = Files::new();
    files.write("catalog/.git/broken.sql", "\\q").write("catalog/README.md", "\\q");
    assert_eq!(files.load().unwrap().catalog.tools.len(), 1);

    let twice = "-- name: expire\nSELECT 1";
    Files::new().write("catalog/z.sql", twice).refused("catalog/z.sql", "used twice");
    Files::new().write(SQL, "").write("catalog/z.sql", twice).refused(TOOLS, "has no statement");
    Files::new().write("catalog/tools.yml", "").refused("catalog/tools.yml", "rename it");
}

#[cfg(unix)]
#[test]
fn links_stay_inside_the_catalog() {
    let cases = [
        ("/", "is an absolute link"),
        ("../access.yaml", "leaves the catalog"),
        ("..", "leaves the catalog"),
        ("missing", "leads nowhere"),
        ("link", "leads nowhere"),
        (".", "already holds"),
        ("holds", "already holds"),
    ];
    for (target, expected) in cases {
        let files = Files::new();
        std::os::unix::fs::symlink(target, files.0.join("catalog/link")).unwrap();
        files.refused("catalog/link", expected);
    }
}

fn token_of(caller: &Caller) -> TokenHash {
    let Proof::Token(token) = caller.proof else { panic!("{caller:?}") };
    token
}
