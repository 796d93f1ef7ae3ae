//! Connection strings mean what they mean in psql: each goes through both, on real servers.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::harness::{
    Cert, Certs, Cluster, ClusterOptions, Fault, Proxy, Shell, block_on, closed_port, each,
    pg_version, scram_verifier, value,
};

/// Variables, the string, and the session or a part of our error.
type Case = (&'static str, &'static str, Result<&'static str, &'static str>);

const TLS: Result<&str, &str> = Ok("app shop tls primary");
const PLAIN: Result<&str, &str> = Ok("app shop plain primary");
const STANDBY: Result<&str, &str> = Ok("app shop plain standby");
const ODD: Result<&str, &str> = Ok("o'dd @:/ é a b/c? tls");

#[rustfmt::skip]
const FORMS: &[Case] = &[
    ("PGUSER=x PGPASSWORD=x PGDATABASE=x", "postgres://app:canary@127.0.0.1:$PORT/shop", TLS),
    ("", "postgresql://localhost:$PORT/postgres", Ok("app postgres tls")),
    ("", "postgres://", TLS),
    ("", "postgres://:$PORT/", TLS),
    ("", "postgres://@127.0.0.1:/?", TLS),
    ("", "postgres://[127.0.0.1]:$PORT", TLS),
    ("", "postgres://%61pp:%63anary@127.0.0.1/sho%70?ssl%6dode=%64isable", PLAIN),
    ("", "postgres://o'dd%20%40%3A%2F%20%C3%A9:canary%20%5C':%40%2f%25@/a%20b%2Fc%3F", ODD),
    ("", "postgres://x:x@127.0.0.1:$CLOSED/x?user=app&password=canary&port=$PORT&dbname=shop&", TLS),
    ("", "postgres:///shop?host=$SOCKET", PLAIN),
    ("", "postgres://$ESCAPED_SOCKET/shop", PLAIN),
    ("PGSSLMODE=disable", "postgres://?ssl=true", TLS),
    ("", "postgres://?sslmode", Err("exactly one")),
    ("", "postgres://?user=app=x", Err("exactly one")),
    ("", "postgres://?pgbuoncer=true", Err("\"pgbuoncer\" is not")),
    ("", "postgres://app:canary%zz@", Err("two hex digits")),
    ("", "postgres://app:canary%00@", Err("NUL")),
    ("", "postgres://app:canary@127.0.0.1:abc/shop", Err("port must be")),
    ("", "postgres://[::1/shop", Err("IPv6")),
    ("", "host=127.0.0.1 port=$PORT user=app password=canary dbname=shop", TLS),
    ("", "  user = app\n\tdbname =shop  ", TLS),
    ("", "user='app'dbname='shop' port=' $PORT '", TLS),
    ("", r"user='o\'dd @:/ é' password='canary \\\':@/%' dbname=a\ b/c?", ODD),
    ("", "dbname=x dbname=shop", TLS),
    ("", "dbname=''", Ok("app app tls")),
    ("", "dbname=SHOP", Err("3D000")),
    ("", "user=app shop", Err("has no \"=\"")),
    ("", "password='canary", Err("closing quote")),
    ("", "User=app", Err("\"User\" is not")),
    ("", "port=70000", Err("port must be")),
    ("", "connect_timeout=0 keepalives=0", TLS),
    ("", "connect_timeout=soon", Err("whole number")),
    ("", "keepalives_idle=30 sslcompression=0 gssencmode=disable krbsrvname=x", TLS),
    ("", "options='-c nonsense=1'", Err("42704")),
];

#[rustfmt::skip]
const HOSTS: &[Case] = &[
    ("", "host=$SOCKET sslmode=verify-full", PLAIN),
    ("", "host=$HOME,$SOCKET", PLAIN),
    ("", "host=no..such hostaddr=127.0.0.1", TLS),
    ("", "host=no..such,localhost", TLS),
    ("", "hostaddr=localhost", Err("IP address")),
    ("", "host=localhost,localhost hostaddr=127.0.0.1", Err("same number")),
    ("", "port=$PORT,$PORT", Err("one for each")),
    ("", "port=$CLOSED", Err("TCP connection failed")),
    ("", "$TWO port=$CLOSED,$PORT", TLS),
    ("", "postgres://127.0.0.1:$CLOSED,127.0.0.1:$STANDBY,127.0.0.1:$PORT", STANDBY),
    ("", "$TWO port=$PORT,$STANDBY password=wrong", Err("28P01")),
    ("", "$TWO port=$STANDBY,$PORT dbname=app", Err("3D000")),
    ("", "$TWO port=$STANDBY,$PORT sslmode=require", Err("TLS off")),
    ("", "$TWO port=$STANDBY,$PORT target_session_attrs=any", STANDBY),
    ("", "$TWO port=$STANDBY,$PORT target_session_attrs=read-write", TLS),
    ("", "$TWO port=$STANDBY,$PORT target_session_attrs=primary", TLS),
    ("", "$TWO port=$PORT,$STANDBY target_session_attrs=read-only", STANDBY),
    ("", "$TWO port=$PORT,$STANDBY target_session_attrs=standby", STANDBY),
    ("", "$TWO port=$PORT,$STANDBY target_session_attrs=prefer-standby", STANDBY),
    ("", "$TWO port=$PORT,$CLOSED target_session_attrs=prefer-standby", TLS),
    ("PGOPTIONS=-cdefault_transaction_read_only=on", "target_session_attrs=read-only", TLS),
    ("PGOPTIONS=-cdefault_transaction_read_only=on", "target_session_attrs=primary", TLS),
    ("PGTARGETSESSIONATTRS=standby", "user=app", Err("not a standby")),
    ("", "target_session_attrs=master", Err("must be one of")),
];

#[rustfmt::skip]
const ENCRYPTION: &[Case] = &[
    ("", "sslmode=disable", PLAIN),
    ("", "sslmode=allow", PLAIN),
    ("", "sslmode=allow user=tls_only", Ok("tls_only shop tls")),
    ("", "sslmode=disable user=tls_only", Err("pg_hba.conf")),
    ("", "sslmode=prefer user=plain_only", Ok("plain_only shop plain")),
    ("", "sslmode=require user=plain_only", Err("pg_hba.conf")),
    ("", "sslmode=require", TLS),
    ("", "sslmode=require sslrootcert=$HOME/absent", TLS),
    ("", "sslmode=require sslrootcert=$HOME/other.crt", Err("trusted authority")),
    ("", "sslmode=prefer sslrootcert=$HOME/other.crt", PLAIN),
    ("", "sslmode=verify-ca", Err("does not exist")),
    ("", "sslmode=verify-full sslrootcert=$HOME/absent", Err("does not exist")),
    ("", "sslmode=verify-ca sslrootcert=$HOME/root.key", Err("PEM")),
    ("", "sslmode=verify-full", Err("trusted authority")),
    ("PGSSLROOTCERT=$HOME/root.crt", "sslmode=verify-full host=localhost", TLS),
    ("PGSSLROOTCERT=$HOME/root.crt", "sslmode=verify-full host=x hostaddr=127.0.0.1", Err("not for this host")),
    ("PGSSLROOTCERT=$HOME/root.crt", "sslmode=verify-ca host=x hostaddr=127.0.0.1", TLS),
    ("PGSSLROOTCERT=$HOME/root.crt", "sslmode=verify-full host='' hostaddr=127.0.0.1", Err("needs a name")),
    ("HOME=$HOME/equipped", "sslmode=verify-full host=localhost", TLS),
    ("PGSSLMODE=disable", "user=app", PLAIN),
    ("PGREQUIRESSL=1", "port=$STANDBY", Err("TLS off")),
    ("", "requiressl=1 port=$STANDBY", Err("TLS off")),
    ("", "sslmode=REQUIRE", Err("must be one of")),
    ("", "sslmode=''", Err("must be one of")),
    ("", "channel_binding=require", TLS),
    ("", "channel_binding=disable", TLS),
    ("PGCHANNELBINDING=require", "sslmode=disable", Err("channel_binding")),
    ("", "ssl_min_protocol_version=TLSv1.3 ssl_max_protocol_version=TLSv1.2", Err("must leave")),
];

#[rustfmt::skip]
const FILES: &[Case] = &[
    ("", "password='' passfile=$HOME/passwords", TLS),
    ("PGPASSFILE=$HOME/passwords", r"password='' user='o\'dd @:/ é' dbname='a b/c?'", ODD),
    ("PGPASSFILE=$HOME/passwords", "password='' host=localhost", Err("28P01")),
    ("PGPASSFILE=$HOME/passwords", "password='' host='' hostaddr=127.0.0.1", TLS),
    ("PGPASSFILE=$HOME/passwords", "password='' host=$SOCKET", PLAIN),
    ("PGPASSFILE=$HOME/passwords", "password='' dbname=postgres", Err("wants a password")),
    ("PGPASSFILE=$HOME/passwords", "password=wrong", Err("28P01")),
    ("PGPASSFILE=$HOME/exposed", "password=''", Err("chmod 600")),
    ("HOME=$HOME/equipped", "password=''", TLS),
    ("HOME=$HOME/equipped", "service=own", Ok("app postgres plain")),
    ("HOME=$HOME/equipped", "postgres:///shop?service=own", PLAIN),
    ("HOME=$HOME/equipped PGSERVICE=own", "sslmode=require", Ok("app postgres tls")),
    ("HOME=$HOME/equipped", "service=system", Ok("app app tls")),
    ("HOME=$HOME/equipped", "service=broken", Err("line 10")),
    ("HOME=$HOME/equipped", "service=nested", Err("line 12")),
    ("", "service=own", Ok("app app tls")),
    ("PGSERVICEFILE=$HOME/equipped/.pg_service.conf", "service=own", Ok("app postgres plain")),
    ("PGSERVICEFILE=$HOME/absent", "service=own", Err("cannot be read")),
    ("", "service=ow", Err("no service file")),
];

#[rustfmt::skip]
const SINCE_16: &[Case] = &[
    ("PGREQUIREAUTH=scram-sha-256", "channel_binding=require", TLS),
    ("", "require_auth=md5,password", Err("require_auth must allow")),
    ("", "sslcertmode=disable load_balance_hosts=random", TLS),
    ("", "sslrootcert=system sslmode=require", Err("needs sslmode=verify-full")),
    ("", "sslrootcert=system", Err("trusted authority")),
];

#[rustfmt::skip]
const SINCE_17: &[Case] = &[
    ("", "sslnegotiation=direct sslmode=require channel_binding=require", TLS),
    ("", "sslnegotiation=direct sslmode=require port=$STANDBY", Err("TLS failed")),
    ("", "sslnegotiation=direct", Err("needs sslmode=require")),
    ("PGSSLNEGOTIATION=postgres", "user=app", TLS),
];

/// psql refuses these, so each has the meaning that its framework gives it.
#[rustfmt::skip]
const FRAMEWORKS: &[Case] = &[
    ("", "postgres://?pgbouncer=true&connection_limit=1&supa=base-pooler.x", TLS),
    ("", "postgres://?schema=app&pool_timeout=5&socket_timeout=5&statement_cache_size=0", TLS),
    ("", "\"postgres://127.0.0.1:$PORT/shop?sslmode=disable\"", PLAIN),
    ("", "postgres://?options=-cgeqo=off", TLS),
    ("", "postgres://?ssl=false", PLAIN),
    ("PGSSLROOTCERT=$HOME/other.crt", "postgres://?sslmode=no-verify", TLS),
    ("PGSSLMODE=no-verify", "postgres://?sslrootcert=$HOME/other.crt", TLS),
    ("", "postgres://:$STANDBY?sslmode=no-verify", Err("TLS off")),
    ("PGSSLMODE=disable", "postgres://localhost?sslaccept=strict", Err("trusted authority")),
    ("", "postgres://localhost?sslaccept=strict&sslcert=$HOME/root.crt", TLS),
    ("", "postgres://?sslmode=require&sslaccept=accept_invalid_certs&sslcert=$HOME/other.crt", TLS),
    ("", "postgresql+asyncpg://app:canary@127.0.0.1:$PORT/shop", TLS),
    ("", "postgresql+asyncpg://127.0.0.1:$STANDBY?ssl=require", Err("TLS off")),
    ("", "postgresql+psycopg:///shop?host=127.0.0.1:$STANDBY&host=127.0.0.1:$PORT", STANDBY),
    ("PGUSER=x PGPASSWORD=x", "jdbc:postgresql://127.0.0.1:$PORT/shop?user=app&password=canary", TLS),
    ("", "jdbc:postgresql://localhost/shop?ssl=true", Err("trusted authority")),
    ("", "jdbc:postgresql://localhost/shop?ssl&sslrootcert=$HOME/root.crt", TLS),
    ("", "jdbc:postgresql://localhost/shop?ssl=true&sslmode=require", TLS),
    ("", "jdbc:postgresql://localhost/shop?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory", TLS),
    ("", "jdbc:postgresql://localhost/shop?sslmode=require&sslfactory=org.postgresql.ssl.DefaultJavaSSLFactory", Err("trusted authority")),
    ("", "jdbc:postgresql://127.0.0.1:$STANDBY,127.0.0.1:$PORT/shop?targetServerType=primary", TLS),
    ("", "jdbc:postgresql://127.0.0.1:$STANDBY/shop?targetServerType=preferPrimary", STANDBY),
    ("", "jdbc:postgresql://127.0.0.1/shop?readOnly=true&targetServerType=secondary", TLS),
];

const PASSWORDS: &str = "# A comment\r\n\
    localhost:*:*:app:wrong\r\n\
    *:$PORT:shop:app:canary\r\n\
    *:*:*:o'dd @\\:/ é:canary \\\\'\\:@/%";
const SERVICES: &str = "# A comment\r\n\r\n[own]\r\n  dbname=postgres  \r\n# sslmode=require\r\n\
    sslmode=disable\r\nsslmode=require\r\n\r\n[broken]\r\ncanary\r\n[nested]\r\nservice=own";

#[test]
fn every_string_gives_the_session_that_psql_gets() {
    let servers = Servers::new();
    let newer = [(16, SINCE_16), (17, SINCE_17)].into_iter().filter(|it| pg_version() >= it.0);
    let cases = [FORMS, HOSTS, ENCRYPTION, FILES].into_iter().chain(newer.map(|it| it.1));
    each(cases.flatten(), |&(variables, dsn, expected)| {
        let (shell, dsn) = (servers.shell(variables), servers.fill(dsn));
        // libpq 14 does not look at HOME.
        match variables.starts_with("HOME=") && pg_version() < 15 {
            true => _ = shell.expect(&dsn, expected),
            false => shell.expect_as_psql(&dsn, expected),
        }
    });
}

#[test]
fn the_strings_of_frameworks_connect_as_they_do_there() {
    let servers = Servers::new();
    each(FRAMEWORKS, |&(variables, dsn, expected)| {
        servers.shell(variables).expect(&servers.fill(dsn), expected);
    });
}

#[test]
fn the_session_gets_the_settings_that_were_asked_for() {
    const SETTINGS: &str = "SELECT concat_ws('|', current_setting('search_path'),
        current_setting('application_name'), current_setting('TimeZone'), '1/2/2024'::date)";
    let cluster = Cluster::shared();
    let shell = Shell::new(cluster.folder(), cluster.port)
        .with("PGUSER=postgres PGAPPNAME=agent PGTZ=Asia/Tokyo PGDATESTYLE=ISO,DMY");
    let socket = cluster.folder().display();
    let dsn = format!("postgres://?host={socket}&options=-c%20search_path%3Da,b");
    let expected = Ok("a,b|agent|Asia/Tokyo|2024-02-01".to_owned());
    assert_eq!(shell.query(&dsn, SETTINGS), expected);
    assert_eq!(shell.psql(&dsn, SETTINGS), expected);
}

#[test]
fn files_as_editors_save_them_work() {
    let servers = Servers::new();
    servers.write("edited/.pgpass", "\u{feff}*:*:*:app:canary\r\n", 0o600);
    servers.write("edited/.pg_service.conf", "\u{feff}[a]\r\nsslmode = verify-full\r\n", 0o644);
    let root = servers.certs.0.read("root.crt").replace('\n', "\r\n");
    servers.write("edited/.postgresql/root.crt", &format!("\u{feff}{root}"), 0o644);
    servers.shell("HOME=$HOME/edited").expect("service=a password=''", TLS);
}

#[test]
fn a_route_leads_back_to_the_same_server_past_a_silent_one() {
    let servers = Servers::new();
    let first = Proxy::new(servers.standby.port);
    first.on(b"user\0", Fault::SilenceBefore);
    let dsn = servers.fill(&format!("$TWO port={},$PORT connect_timeout=5", first.port));
    let connector = servers.shell("").connector(&dsn).unwrap();
    block_on(async {
        let mut connection = connector.connect(None).await.unwrap();
        let pid = value(&mut connection, "SELECT pg_backend_pid()").await;
        assert_eq!(pid, Ok(connection.pid().to_string()));
        let mut again = connector.connect_to(connection.route(), None).await.unwrap();
        assert_eq!(value(&mut again, "SELECT pg_is_in_recovery()").await.unwrap(), "f");
        let mut anew = connector.connect(None).await.unwrap();
        assert_eq!(value(&mut anew, "SELECT pg_is_in_recovery()").await.unwrap(), "t");
    });
}

/// A primary with TLS and passwords, a standby with neither, and a home folder.
struct Servers {
    primary: Cluster,
    standby: Cluster,
    certs: Certs,
    closed: (tokio::net::TcpSocket, u16),
}

impl Servers {
    fn new() -> Self {
        let certs = Certs::new();
        certs.issue("server", Cert::SERVER);
        certs.issue("other", Cert { common_name: "Other root", ..Cert::AUTHORITY });
        let primary = Cluster::new(ClusterOptions {
            settings: "ssl = on",
            hba: Some(
                "hostssl all plain_only all reject
                 hostnossl all tls_only all reject
                 host all all all scram-sha-256
                 local all all scram-sha-256",
            ),
            files: &[
                ("server.crt", &certs.read("server.crt")),
                ("server.key", &certs.read("server.key")),
            ],
            ..Default::default()
        });
        let standby = Cluster::new(ClusterOptions {
            hba: Some("host all all all trust"),
            ..Default::default()
        });
        let canary = scram_verifier("canary");
        for cluster in [&primary, &standby] {
            cluster.sql(&format!("CREATE USER app PASSWORD '{canary}'; CREATE DATABASE shop"));
        }
        primary.sql(
            r#"CREATE USER tls_only PASSWORD 'canary'; CREATE USER plain_only PASSWORD 'canary';
               CREATE USER "o'dd @:/ é" PASSWORD 'canary \'':@/%';
               CREATE DATABASE "a b/c?"; CREATE DATABASE app"#,
        );
        standby.write("standby.signal", b"");
        standby.restart();
        let servers = Self { primary, standby, certs, closed: closed_port() };
        for (name, text, mode) in [
            ("passwords", PASSWORDS, 0o600),
            ("exposed", PASSWORDS, 0o640),
            ("pg_service.conf", "[own]\ndbname=app\n[system]\ndbname=app\n", 0o644),
            ("equipped/.pgpass", PASSWORDS, 0o600),
            ("equipped/.pg_service.conf", SERVICES, 0o644),
            ("equipped/.postgresql/root.crt", &servers.certs.0.read("root.crt"), 0o644),
        ] {
            servers.write(name, text, mode);
        }
        servers
    }

    fn write(&self, name: &str, text: &str, mode: u32) {
        let path = self.certs.0.write(name, self.fill(text));
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    fn shell(&self, variables: &str) -> Shell {
        Shell::new(self.certs.folder(), self.primary.port)
            .with("PGUSER=app PGPASSWORD=canary PGDATABASE=shop")
            .with(&self.fill(variables))
    }

    fn fill(&self, text: &str) -> String {
        let socket = self.primary.folder().to_str().unwrap();
        text.replace("$TWO", "host=127.0.0.1,127.0.0.1")
            .replace("$PORT", &self.primary.port.to_string())
            .replace("$STANDBY", &self.standby.port.to_string())
            .replace("$CLOSED", &self.closed.1.to_string())
            .replace("$SOCKET", socket)
            .replace("$ESCAPED_SOCKET", &socket.replace('/', "%2F"))
            .replace("$HOME", self.certs.folder().to_str().unwrap())
    }
}
