//! Postgres values as JSON.

use serde_json::{Value, json};

use crate::harness::{Client, Cluster, Config, Database, each};

/// Each case is an expression and the exact JSON that stands for its value.
fn check(client: &Client, cases: &[(&str, &str)]) {
    each(cases, |(expression, expected)| {
        assert_eq!(
            client.query(&format!("SELECT {expression}")).raw_rows(),
            format!("[[{expected}]]")
        );
    });
}

#[test]
fn numbers_keep_every_digit() {
    let db = Database::new("ALTER ROLE :read SET extra_float_digits = -5");
    let beyond_a_double = format!(r#""1{}""#, "0".repeat(400));
    let below_a_double = format!(r#""0.{}1""#, "0".repeat(399));
    #[rustfmt::skip]
    check(&Config::new(&db).serve(), &[
        ("(-32768)::int2", "-32768"),
        ("2147483647::int4", "2147483647"),
        ("9007199254740991::int8", "9007199254740991"),
        ("-9007199254740991::int8", "-9007199254740991"),
        ("9007199254740992::int8", r#""9007199254740992""#),
        ("9007199254740993::int8", r#""9007199254740993""#),
        ("'-9223372036854775808'::int8", r#""-9223372036854775808""#),
        ("1000000000000000000::int8", "1000000000000000000"),
        ("0::numeric", "0"),
        ("19.90", "19.90"),
        ("-0.50", "-0.50"),
        ("9007199254740991::numeric", "9007199254740991"),
        ("1234567890.12345", "1234567890.12345"),
        ("1234567890.123456", r#""1234567890.123456""#),
        ("1.50000000000000000000", "1.50000000000000000000"),
        ("0.000000000000000000123", "0.000000000000000000123"),
        ("123456789012345678901234567890.123456789", r#""123456789012345678901234567890.123456789""#),
        ("1e400", &beyond_a_double),
        ("1e-400", &below_a_double),
        ("1.1::float4", "1.1"),
        ("0.1::float8 + 0.2::float8", "0.30000000000000004"),
        ("1e300::float8", "1e+300"),
        ("'NaN'::float4, 'NaN'::float8, 'NaN'::numeric", r#""NaN","NaN","NaN""#),
        ("'inf'::float4, 'inf'::float8, 'inf'::numeric", r#""Infinity","Infinity","Infinity""#),
        ("'-inf'::float8, '-inf'::numeric", r#""-Infinity","-Infinity""#),
    ]);
}

#[test]
fn times_are_iso_and_utc_whatever_the_login_and_the_host_prefer() {
    let db = Database::new(
        "ALTER ROLE :read SET TimeZone = 'America/St_Johns';
         ALTER ROLE :read SET DateStyle = 'German, DMY'",
    );
    let client = Client::connect(Config::new(&db).command(&["serve"]).env("TZ", "Asia/Tokyo"));
    #[rustfmt::skip]
    check(&client, &[
        ("date '2024-02-29'", r#""2024-02-29""#),
        ("date '0001-01-01'", r#""0001-01-01""#),
        ("timestamp '2024-03-04 05:06:07'", r#""2024-03-04T05:06:07""#),
        ("timestamp '2024-02-29 13:45:00.123'", r#""2024-02-29T13:45:00.123""#),
        ("timestamptz '2024-03-04 05:06:07.123456+05:30'", r#""2024-03-03T23:36:07.123456Z""#),
        // Local time is still in the day, month or year before.
        ("timestamptz '2024-02-29 01:00Z'", r#""2024-02-29T01:00:00Z""#),
        ("timestamptz '2024-03-01 01:00Z'", r#""2024-03-01T01:00:00Z""#),
        ("timestamptz '2100-03-01 01:00Z'", r#""2100-03-01T01:00:00Z""#),
        ("timestamptz '2025-01-01 00:00Z'", r#""2025-01-01T00:00:00Z""#),
        // The zone's offset had seconds then.
        ("timestamptz '1880-01-01 00:00Z'", r#""1880-01-01T00:00:00Z""#),
        ("date 'infinity', timestamp '-infinity', timestamptz 'infinity'", r#""infinity","-infinity","infinity""#),
        ("date '0044-03-15 BC'", r#""0044-03-15 BC""#),
        ("timestamp '0044-03-15 12:00 BC'", r#""0044-03-15 12:00:00 BC""#),
        ("timestamptz '0044-03-15 12:00 BC'", r#""0044-03-15 12:00:00-03:30:52 BC""#),
        ("date '10000-01-01', timestamp '10000-01-01'", r#""10000-01-01","10000-01-01 00:00:00""#),
        ("timestamptz '12000-01-01 12:00'", r#""12000-01-01 12:00:00-03:30""#),
        // The login's zone and date order still give a statement its meaning.
        ("timestamptz '2024-01-01 12:00'", r#""2024-01-01T15:30:00Z""#),
        ("timestamptz '2024-01-01 01:00Z'::date", r#""2023-12-31""#),
        ("date '01/02/2024'", r#""2024-02-01""#),
    ]);
}

#[test]
fn times_east_of_utc_go_back_across_days() {
    let db = Database::new("ALTER ROLE :read SET TimeZone = 'Asia/Kathmandu'");
    #[rustfmt::skip]
    check(&Config::new(&db).serve(), &[
        ("timestamptz '2024-03-01 05:44:59.5'", r#""2024-02-29T23:59:59.5Z""#),
        ("timestamptz '2023-03-01 00:00'", r#""2023-02-28T18:15:00Z""#),
        ("timestamptz '2024-01-01 00:00'", r#""2023-12-31T18:15:00Z""#),
    ]);
}

#[test]
fn other_types_are_postgres_s_text() {
    let db = Database::new(
        "CREATE TYPE mood AS ENUM ('true', '7'); CREATE DOMAIN price AS numeric(6, 2)",
    );
    #[rustfmt::skip]
    check(&Config::new(&db).serve(), &[
        ("NULL, NULL::int, NULL::jsonb, true, false", "null,null,null,true,false"),
        ("'', 'null', '42', 't'", r#""","null","42","t""#),
        ("'a'::char(3)", r#""a  ""#),
        ("'00000000-0000-0000-0000-0000000000ab'::uuid", r#""00000000-0000-0000-0000-0000000000ab""#),
        (r"'\x00ff'::bytea", r#""\\x00ff""#),
        ("ARRAY[1, NULL], ARRAY['a b']", r#""{1,NULL}","{\"a b\"}""#),
        ("interval '1 day 2 hours', time '13:45', timetz '13:45+02'", r#""1 day 02:00:00","13:45:00","13:45:00+02""#),
        ("int4range(1, 5), inet '10.0.0.1/8', B'0101', ROW(1, 'a')", r#""[1,5)","10.0.0.1/8","0101","(1,a)""#),
        ("'true'::mood, '7'::mood", r#""true","7""#),
        ("7::price", "7.00"),
    ]);
}

#[test]
fn text_survives_with_every_character() {
    let db = Database::new("");
    let client = Config::new(&db).serve();
    let text: String = ('\u{1}'..='\u{ff}').chain(['\u{2028}', '\u{feff}', '漱', '😀']).collect();
    // Long enough for characters to straddle the reads from the socket.
    let text = text.repeat(500);
    let echo = client.call("query_sql", json!({"sql": "SELECT $1::text", "params": [text]}));
    assert!(echo.rows() == json!([[text]]));
}

#[test]
fn json_is_embedded_unless_a_client_would_damage_it() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let embedded = [
        r#"{"a": [1, 2.50, true, null], "b": "x\n\"é"}"#,
        "{\r\n\t\"on\": \"several lines\"\n}",
        r#""9007199254740993 [[[[ in a string""#,
        r#"{"ends in \\": 9007199254740991}"#,
        "null",
        "-1.5",
        &nested(64),
    ];
    let as_text = [
        r#"{"id": 9007199254740993}"#,
        r#"["\\", 0.1234567890123456789]"#,
        "123456789012345678901234567890",
        &nested(65),
    ];
    let db = Database::new("");
    let client = Config::new(&db).serve();
    let select = |sql: &str, text: &str| {
        client.call("query_sql", json!({"sql": sql, "params": [text]})).rows()
    };
    let both = "SELECT $1::text::json, $1::text::jsonb";
    each(embedded, |text| {
        let value: Value = serde_json::from_str(text).unwrap();
        assert_eq!(select(both, text), json!([[value, value]]));
    });
    each(as_text, |text| assert_eq!(select(both, text), json!([[text, text]])));
    // Only `json` stores these, and strict parsers refuse them.
    each(["[1e400]", r#"["\ud800"]"#], |text| {
        assert_eq!(select("SELECT $1::json", text), json!([[text]]));
    });
}

#[test]
fn a_database_in_another_encoding_reads_and_writes_as_unicode() {
    let options = "ENCODING 'LATIN1' TEMPLATE template0";
    let db = Database::create(Cluster::shared(), options, r#"CREATE TABLE "é" ("ü" text)"#);
    let client = Config::new(&db).serve();
    check(&client, &[("chr(233), length('é')", r#""é",1"#)]);
    client.call("insert_rows", json!({"table": "é", "rows": [{"ü": "ß"}]})).ok();
    assert_eq!(client.call("read_rows", json!({"table": "é"})).column("ü"), json!(["ß"]));
    client.query("SELECT '😀'").error_with("query_failed", &["22P05"]);
}

#[test]
fn bytes_that_are_not_utf_8_never_reach_the_client() {
    let options = "ENCODING 'SQL_ASCII' TEMPLATE template0";
    let db = Database::create(Cluster::shared(), options, "");
    let client = Config::new(&db).serve();
    client.query("SELECT chr(233)").error_with("query_failed", &["22021"]);
    for encoding in ["SQL_ASCII", "LATIN1"] {
        let sql = format!("SELECT set_config('client_encoding', '{encoding}', true), chr(233)");
        client.query(&sql).error("query_rejected");
    }
}

#[test]
fn a_type_renamed_by_ddl_shows_its_new_name() {
    let db = Database::new("CREATE TYPE mood AS ENUM ('a'); ALTER TYPE mood OWNER TO :write");
    let client = Config::new(&db).serve();
    let type_of = |sql| client.query(sql).ok()["columns"][0]["type"].clone();
    assert_eq!(type_of("SELECT 'a'::mood"), "mood");
    client.call("execute_ddl", json!({"sql": "ALTER TYPE mood RENAME TO temper"})).ok();
    assert_eq!(type_of("SELECT 'a'::temper"), "temper");
}
