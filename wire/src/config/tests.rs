use super::*;
use crate::route::default_host;
use crate::tls::SslMode;

/// `variables` is a list of `NAME=value`.
fn parse(dsn: &str, variables: &str) -> Result<Config, DsnError> {
    let variables = format!("{variables} USER=me HOME=/nonexistent PGSYSCONFDIR=/nonexistent");
    Config::parse_with(dsn, |name| {
        let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.find(|pair| pair.0 == name).map(|pair| pair.1.into())
    })
}

/// `user|password|hosts|database`
fn summary(config: &Config) -> String {
    let hosts: Vec<_> =
        config.hosts.iter().map(|host| format!("{}:{}", host.passfile_name(), host.port)).collect();
    let password = config.password.as_ref().map_or("", Secret::expose);
    format!("{}|{password}|{}|{}", config.user(), hosts.join(","), config.database())
}

#[test]
fn both_forms_are_read_as_libpq_reads_them() {
    for (dsn, expected) in [
        ("", "me||localhost:5432|me"),
        ("postgres://", "me||localhost:5432|me"),
        ("postgresql://u:p@h:1/d", "u|p|h:1|d"),
        ("\u{feff} postgres://u:p@h/d\r\n", "u|p|h:5432|d"),
        ("postgres://u%40x:p%2F%25%c3%a9@h/d%20b", "u@x|p/%é|h:5432|d b"),
        ("postgres://u:a:b?c#d+e&f=g@h", "u|a:b?c#d+e&f=g|h:5432|u"),
        ("postgres://[::1]:1,[2001:db8::1],h:3/d", "me||::1:1,2001:db8::1:5432,h:3|d"),
        ("postgres://h/a@b", "me||h:5432|a@b"),
        ("postgres://u@h:1/d?user=v@x&port=2&dbname=e&", "v@x||h:2|e"),
        ("postgres://:7", "me||localhost:7|me"),
        ("host=h port=1 user=u password=p dbname=d", "u|p|h:1|d"),
        ("\thost = h\r\n user= u\n", "u||h:5432|u"),
        (r"password='a \'b\' \\'user=u\ v dbname=''", r"u v|a 'b' \|localhost:5432|u v"),
        ("password=a=b'c user=x user=y", "y|a=b'c|localhost:5432|y"),
        ("host=a,b port=1", "me||a:1,b:1|me"),
        ("host=a,,c port=1,2,", "me||a:1,localhost:2,c:5432|me"),
        ("hostaddr=::1,127.0.0.1", "me||::1:5432,127.0.0.1:5432|me"),
        ("keepalives_idle=5 gssencmode=prefer sslcrl='' host=h", "me||h:5432|me"),
    ] {
        assert_eq!(summary(&parse(dsn, "").unwrap()), expected, "{dsn}");
    }
}

#[test]
fn variables_fill_only_what_the_string_leaves_out() {
    let variables = "PGHOST=eh PGPORT=9 PGUSER=eu PGPASSWORD=ep PGDATABASE=ed";
    for (dsn, expected) in [
        ("", "eu|ep|eh:9|ed"),
        ("postgres://u@h/", "u|ep|h:9|ed"),
        ("postgres://a,b", "eu|ep|a:5432,b:5432|ed"),
        ("user='' password='' port='' dbname=''", "me||eh:5432|me"),
    ] {
        assert_eq!(summary(&parse(dsn, variables).unwrap()), expected, "{dsn}");
    }
}

#[test]
fn defaults_are_those_documented() {
    let config = parse("", "").unwrap();
    assert_eq!(config.hosts[0].name, default_host());
    assert_eq!((config.timeout, config.tls.mode), (Duration::from_secs(10), SslMode::Prefer));
    assert_eq!(parse("connect_timeout=0", "").unwrap().timeout, Duration::MAX);
    assert_eq!(parse("sslrootcert=system", "").unwrap().tls.mode, SslMode::VerifyFull);
}

#[test]
fn an_error_names_the_fault_and_nothing_of_the_password() {
    for (dsn, expected) in [
        ("postgres://app:canary@127.0.0.1:abc/db", "port must be"),
        ("postgres://app:canary/db", "port must be"),
        ("postgres://app:x@canary@h/db", "%40"),
        ("postgres://h:1?user=app&password=x@canary", "%40"),
        ("postgres://app:x@canary/y@h/db", "%40"),
        ("postgres://app:12/canary@h/db", "%2F"),
        ("postgres://app:12/x?canary=y@h/db", "setting 1 "),
        ("postgres://h?password=x&canary=y", "setting 2 "),
        ("postgres://h?password=x&canary", "exactly one"),
        ("postgres://h?password=canary=", "exactly one"),
        ("postgres://app:canary%@h", "two hex digits"),
        ("postgres://app:canary%+1@h", "two hex digits"),
        ("postgres://app:canary%ff@h", "UTF-8"),
        ("postgres://app:canary%00@h", "NUL"),
        ("postgres://app:canary@[::1/db", "IPv6"),
        ("postgres://app:canary@h/db?shema=public", "\"shema\" is not"),
        ("jdbc:postgresql://h/db?sslMode=require&password=canary", "\"sslMode\" is not"),
        ("jdbc:postgresql://h/db?user=app;password=canary", "exactly one"),
        ("jdbc:postgresql://h/db?sslfactory=com.example.Canary", "sslfactory must be"),
        ("jdbc:postgresql://h/db?socketFactory=canary", "socketFactory is not supported"),
        ("postgres://h/db?sslidentity=canary.p12", "sslidentity is not supported"),
        ("postgres://h/db?sslaccept=canary", "sslaccept must be"),
        ("postgres://h/db?ssl=canary", "sslmode must be"),
        ("postgres://h/db?sslmode=verify_full&sslaccept=strict", "sslmode must be"),
        ("mysql://app:canary@h/db", "not one of Postgres"),
        ("prisma+postgres://h/?api_key=canary", "not one of Postgres"),
        ("\"postgres://app:canary@h/db", "starts with a quote"),
        ("canary", "has no \"=\""),
        ("hots=h password=canary", "\"hots\" is not"),
        ("password=x canary=y", "setting 2 "),
        ("password=x canary port=1", "has no \"=\""),
        ("password='canary", "closing quote"),
        ("user= password=canary", "user holds other settings"),
        ("options= password=canary", "options holds other settings"),
        ("Host=h;Password=canary", "\"Host\" is not"),
        ("host=h;pwd=canary", "host must be"),
        ("dbname=postgres://app:canary@h", "dbname holds other settings"),
        ("password=x sslmode=canary", "sslmode must be one of"),
        ("password=x service=canary", "no service file"),
        ("port=0", "port must be"),
        ("host=a,b,c port=1,2", "one for each"),
        ("host=a hostaddr=::1,::1", "same number"),
        ("hostaddr=localhost", "IP address"),
        ("connect_timeout=3s", "whole number"),
        ("require_auth=md5,!none", "require_auth"),
        ("require_auth=md5,md5", "require_auth"),
        ("sslrootcert=system sslmode=require", "verify-full"),
        ("sslnegotiation=direct", "sslmode=require"),
        ("ssl_max_protocol_version=TLSv1.1", "must leave"),
        ("sslpassword=canary", "sslpassword is not supported"),
        ("sslcrl=x", "sslcrl is not supported"),
        ("requirepeer=x", "requirepeer is not supported"),
        ("oauth_issuer=x", "oauth_issuer is not supported"),
        ("gssencmode=require", "only as disable or prefer"),
    ] {
        let error = parse(dsn, "").expect_err(dsn).to_string();
        assert!(error.contains(expected) && !error.contains("canary"), "{dsn}: {error}");
    }
    assert!(parse("", "PGSSLCRL=x").is_err());
    assert!(!format!("{:?}", parse("password=canary", "")).contains("canary"));
}

#[test]
fn a_remote_host_counts_as_verified_only_if_no_connection_can_skip_the_check() {
    let exists = concat!("sslrootcert='", env!("CARGO_MANIFEST_DIR"), "/Cargo.toml'");
    for (dsn, expected) in [
        ("host=db.example", true),
        ("host=localhost,db.example sslmode=require", true),
        ("host=localhost hostaddr=192.0.2.1", true),
        ("host=db.example sslmode=require sslrootcert=/nonexistent", true),
        (&format!("host=db.example sslmode=prefer {exists}"), true),
        (&format!("host=db.example sslmode=require {exists}"), false),
        ("host=db.example sslmode=verify-ca", false),
        ("host=db.example sslrootcert=system", false),
        ("host=db.example hostaddr=::1", false),
        ("host=localhost,127.0.0.2,::1,", false),
    ] {
        assert_eq!(parse(dsn, "").unwrap().is_remote_and_unverified(), expected, "{dsn}");
    }
}

#[test]
fn the_urls_of_frameworks_name_the_same_server_and_login() {
    for (dsn, expected) in [
        ("\"postgres://u:p@h/d\"\n", "u|p|h:5432|d"),
        ("'host=h user=u'", "u||h:5432|u"),
        ("postgis://u:p@h/d?pool=5&encoding=unicode", "u|p|h:5432|d"),
        ("postgresql+asyncpg://u:a+b@h/d?prepared_statement_cache_size=0", "u|a+b|h:5432|d"),
        ("postgresql+psycopg://u@/d?host=a:1&host=b:2", "u||a:1,b:2|d"),
        ("postgresql+psycopg2://u@/d?host=/run/pg&port=7", "u||/run/pg:7|d"),
        ("jdbc:postgresql://a:1,b/d?user=u@x&password=a+b%2B==", "u@x|a b+==|a:1,b:5432|d"),
        ("host=h pool_max_conns=4 TimeZone=UTC", "me||h:5432|me"),
    ] {
        assert_eq!(summary(&parse(dsn, "").expect(dsn)), expected, "{dsn}");
    }
}

#[test]
fn a_framework_s_keywords_keep_their_meaning() {
    let with = |query| parse(&format!("postgres://h/d?{query}"), "PGOPTIONS=-cgeqo=off").unwrap();
    assert_eq!(with("schema=My%22App,x").search_path(), Some(r#""My""App,x""#));
    assert_eq!(with("currentSchema=App,public").search_path(), Some("App,public"));
    assert_eq!(with("schema=").search_path(), None);
    assert_eq!(with("pool_max_conns=3").connection_limit(), Some(3));
    assert_eq!(with("connection_limit=0").connection_limit(), None);
    assert_eq!(with("connectTimeout=3").timeout, Duration::from_secs(3));
    let config = with("ApplicationName=app&statement_timeout=5%20s&TimeZone=UTC");
    let options = r"-cgeqo=off -c statement_timeout=5\ s";
    let expected = [("application_name", "app"), ("options", options), ("timezone", "UTC")];
    assert_eq!(config.session_settings().collect::<Vec<_>>(), expected);
}
