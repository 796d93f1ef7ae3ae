//! An import loads a file as people save it, exactly or not at all, and can be undone.

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database, Outcome, Pooler, TYPES, each};

const ORDERS: &str = "CREATE TABLE orders (id serial PRIMARY KEY, customer varchar(12) NOT NULL, ordered_on date,
    amount numeric(8, 2) CHECK (amount <> 13), paid bool, token uuid, seen timestamp(0), span interval month)";
const CLEAN: &str = "id,customer,ordered_on,amount,paid\n1,\"Zoë, \"\"Z\"\"\",2024-01-02,1234.50,true\n2,Bob,2024-03-15,-0.05,\n";
const LOADED: &str = "1|Zoë, \"Z\"|2024-01-02|1234.50|t|||\n2|Bob|2024-03-15|-0.05||||";

struct Importer {
    db: Database,
    config: Config,
    client: Client,
}

impl Importer {
    fn new(schema: &str) -> Self {
        let db = Database::new(schema);
        let config = Config::new(&db).with_jobs().set("undo.folder", "./undo");
        Self { client: config.serve(), config, db }
    }

    fn import(&self, content: impl AsRef<[u8]>, more: Value) -> Outcome {
        self.config.folder.write("imports/file.csv", content);
        let mut arguments = json!({"file": "file.csv", "table": "orders"});
        arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.client.call("import", arguments)
    }

    #[track_caller]
    fn undo(&self, result: &Value) {
        self.client.call("undo", json!({"id": result["undo"]})).ok();
    }
}

#[test]
fn a_file_as_people_save_it_gives_the_rows_of_a_clean_one() {
    let it = Importer::new(ORDERS);
    let utf16 = "\u{feff}".encode_utf16().chain(CLEAN.encode_utf16()).flat_map(u16::to_le_bytes);
    let latin = Vec::from_iter(CLEAN.chars().map(|it| it as u8));
    #[rustfmt::skip]
    let cases: [(Vec<u8>, Value); 11] = [
        (CLEAN.into(), json!({})),
        (format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into(), json!({})),
        (CLEAN.replace('\n', "\r").trim_end().into(), json!({})),
        (utf16.collect(), json!({})),
        (latin, json!({"encoding": "windows-1252"})),
        ("Orders;;;;\n;;;;\nID; Customer ;Ordered On;AMOUNT;paid;\n1;Zoë, \"Z\";02.01.2024;1.234,5;Yes;\n  \n;;;;;\n2.0e0; Bob ;15.03.2024;(0,05);;\n".replace("2.0e0", "2,0").into(), json!({})),
        ("paid\tamount\tordered_on\tcustomer\tid\nTRUE\t1,234.50\t1/2/2024\tZoë, \"Z\"\t1\n\t−5e-2\t3/15/2024 0:00\tBob\t2".into(), json!({})),
        ("\"id\",\"customer\",\"ordered_on\",\"amount\",\"paid\"\n\"1\", \"Zoë, \"\"Z\"\"\" ,\"2 Jan 2024\",\"1234.5\",\"1\"\n\"2\",\"Bob\",\"March 15, 2024\",\"-.05\",\"\"".into(), json!({})),
        ("id,who,x,ordered_on,amount,paid\n1,\"Zoë, \"\"Z\"\"\",a,2024/01/02,1234.50,t\n2,Bob,b,20240315,-0.05,".into(), json!({"columns": {"who": "customer", "x": null}})),
        (CLEAN.replace("2024-01-02", "02/01/2024").into(), json!({"date_order": "dmy"})),
        ("{\"id\":2,\"customer\":\"Bob\",\"ordered_on\":\"2024-03-15\",\"amount\":-5e-2}\r\n\n{\"paid\":true,\"amount\":\"1234.50\",\"ordered_on\":\"2024-01-02\",\"customer\":\"Zo\\u00eb, \\\"Z\\\"\",\"id\":1.0}".into(), json!({})),
    ];
    each(
        cases
            .into_iter()
            .map(|(file, more)| (String::from_utf8_lossy(&file).into_owned(), file, more)),
        |(_, file, more)| {
            it.db.sql("TRUNCATE orders");
            assert_eq!(it.import(file, more).changes(), ["public.orders +2 ~0 -0"]);
            assert_eq!(it.db.sql("TABLE orders ORDER BY id"), LOADED);
        },
    );
    assert_eq!(it.db.sql("INSERT INTO orders (customer) VALUES ('') RETURNING id"), "3");
}

#[test]
fn a_bad_file_loads_nothing_and_its_error_names_the_cause() {
    let it = Importer::new(ORDERS);
    let long = format!("id,customer\n1,\"{}", "x".repeat(5 << 20));
    #[rustfmt::skip]
    let cases: [(&[u8], &[&str]); 24] = [
        (b"", &["empty"]),
        (b"id,customer\n1,\"a\n2,b", &["line 2", "never closed"]),
        (b"id,customer\n1,\"Big\" Al", &["line 2", "closing quote"]),
        (b"id,customer,paid\n1,\"a\nb\",t\n2,b", &["line 4", "2 cells"]),
        (b"id,customer,paid\n1,a,\n2,b,,", &["line 3", "line 2 has 3"]),
        (b"id,customer\n1,a\0", &["line 2", "NUL"]),
        (b"id,customer\n1,Zo\xeb", &["line 2", "encoding"]),
        (b"PK\x03\x04\x14", &["workbook", "CSV"]),
        (b"id,customer,id\n1,a,1", &["twice"]),
        (b"id,custmer\n1,a", &["Nearest: customer"]),
        (long.as_bytes(), &["line 2", "4 MB"]),
        (b"customer,amount\na,1\nTotal,1", &["line 3", "totals"]),
        (b"customer,ordered_on\na,01/02/2024", &["line 2", "date_order"]),
        (b"customer,ordered_on\na,13/02/2024\nb,02/13/2024", &["no date"]),
        (b"customer,amount\na,1.005", &["decimal"]),
        (b"customer,amount\na,1.005\nb,2.5\nc,n/a\nd,1e7", &["line 2, column \"amount\"", "rounded", "line 4", "line 5"]),
        (b"customer,ordered_on,seen\nmuch too long a name,2024-01-02 10:00,2024-01-02 10:00:00.5", &["too long", "lose its time", "rounded"]),
        (b"customer,seen\na,2024-01-02T10:00+02", &["time zone"]),
        (b"customer,span\na,1 mon\n\nb,1 day", &["line 4", "would round"]),
        (b"customer,token\na,\n\nb,x", &["line 4, column \"token\"", "uuid"]),
        (b"customer,amount\na,1\nb,13", &["line 3", "orders_amount_check"]),
        (b"id,customer\n7,a\n8,b\n7,c", &["line 2", "also line 4", "on_conflict"]),
        (b"{\"customer\":\"a\"}\n{\"customer\":\"b", &["line 2", "cut short"]),
        (b"{\"customer\":\"a\",\"customer\":\"b\"}", &["line 1", "twice"]),
    ];
    each(cases.map(|(file, words)| (words, file)), |(words, file)| {
        let outcome = it.import(file, json!({}));
        assert!(
            outcome.is_error && words.iter().all(|word| outcome.text.contains(word)),
            "{}",
            outcome.text
        );
    });
    assert_eq!(it.db.sql("SELECT count(*) FROM orders"), "0");
}

#[test]
fn amounts_and_the_items_of_arrays_and_ranges_are_exact_too_and_show_in_the_diff() {
    let it = Importer::new(
        "CREATE DOMAIN price AS numeric(5, 2);
         CREATE TABLE orders (id int, m money, days date[], stay daterange, stays tsrange[], prices price[])",
    );
    let bad = [
        ("m", "$1.005\n2;0.5", "would round"),
        ("m", "€5", "currency"),
        ("days", "{01/02/2024}", "2024-01-31"),
        ("days", "{2024-01-01 10:30}", "lose its time"),
        ("stay", "[01/02/2024,2024-04-03)", "2024-01-31"),
        ("stays", r#"{"[2024-01-01 10:00+02,)"}"#, "time zone"),
        ("prices", "{1.005}", "rounded"),
    ];
    each(bad, |(column, cell, cause)| {
        let outcome = it.import(format!("id;{column}\n1;{cell}"), json!({"date_order": "dmy"}));
        assert!(outcome.is_error && outcome.text.contains(cause), "{}", outcome.text);
    });
    it.import("id;m;prices\n1;-$12,50;[1.25,2]", json!({})).ok();
    let plain = it.import("id;stay\n2;[2024-02-01,)", json!({})).ok();
    assert_eq!(plain["diff"][0]["rows"][0]["after"]["stay"], "[2024-02-01,)");
    let stored = it.db.sql("SELECT m::numeric, prices FROM orders WHERE id = 1");
    assert_eq!(stored, "-12.50|{1.25,2.00}");
}

#[test]
fn no_name_or_link_leads_out_of_the_folder() {
    let it = Importer::new(ORDERS);
    let (folder, outside) = (it.config.folder.path(), it.config.folder.path().join("outside.csv"));
    it.config.folder.write("outside.csv", CLEAN);
    std::os::unix::fs::symlink(&outside, folder.join("imports/link.csv")).unwrap();
    each(["../outside.csv", outside.to_str().unwrap(), "link.csv", ".", "absent.csv"], |file| {
        it.import(CLEAN, json!({"file": file}))
            .error_with("invalid_input", &["is no file in", "It has: \"file.csv\""]);
    });
}

#[test]
fn a_file_that_changes_while_it_is_read_loads_nothing() {
    let it = Importer::new(ORDERS);
    it.config.folder.write("imports/file.csv", CLEAN);
    let mut other = it.db.psql.hold("BEGIN; LOCK orders IN SHARE MODE");
    let call = it.client.start("import", json!({"file": "file.csv", "table": "orders"}));
    it.db.wait_until_blocked();
    it.config.folder.write("imports/file.csv", CLEAN.replace("Bob", "Eve"));
    other.run("COMMIT");
    it.client.outcome(call).error_with("invalid_input", &["has changed"]);
    assert_eq!(it.import(CLEAN, json!({})).changes(), ["public.orders +2 ~0 -0"]);
}

#[test]
fn an_export_of_every_built_in_type_is_equal_in_another_database() {
    let columns =
        Vec::from_iter(TYPES.iter().zip(0..).map(|((kind, _), at)| format!("c{at} {kind}")));
    let row =
        |side: usize| Vec::from_iter(TYPES.iter().map(|it| format!("'{}'", it.1[side]))).join(", ");
    let table = format!("CREATE TABLE t ({})", columns.join(", "));
    let [from, to] = [(); 2].map(|()| Database::new(&table));
    from.sql(&format!(
        r#"INSERT INTO t VALUES ({}), ({}); INSERT INTO t (c9, c23, c24) VALUES ('=1+1', '12345678901234567890', '[12345678901234567890]');
           UPDATE t SET c23 = regexp_replace(c23::text, '\s', '', 'g')::json"#,
        row(0),
        row(1)
    ));
    let config = Config::new(&from)
        .with_jobs()
        .database("other", &[("read", &to.read), ("write", &to.write)]);
    let (client, dump) = (config.serve(), "SELECT t::text FROM t ORDER BY 1");
    each(["jsonl", "csv", "excel"], |format| {
        to.sql("TRUNCATE t");
        let exported = client
            .call("export", json!({"database": "db", "sql": "TABLE t", "format": format}))
            .ok();
        let content = std::fs::read_to_string(exported["path"].as_str().unwrap()).unwrap();
        assert_eq!(content.starts_with('\u{feff}'), format == "excel");
        let result = client
            .call("import", json!({"database": "other", "table": "t", "file": exported["path"]}))
            .ok();
        let has_apostrophe = result["note"].to_string().contains("before a formula: 1.");
        assert_eq!(has_apostrophe, format != "jsonl", "{result}");
        assert_eq!(
            to.sql(dump),
            from.sql(dump).replace("=1+1", if has_apostrophe { "'=1+1" } else { "=1+1" })
        );
    });
}

#[test]
fn conflicts_are_skipped_or_updated_under_row_security_and_in_partitions_and_undone() {
    let it = Importer::new(
        "CREATE TABLE orders (id int PRIMARY KEY, name text, state text NOT NULL DEFAULT 'new') PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF orders DEFAULT;
         INSERT INTO orders VALUES (1, 'old', 'paid');
         ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON orders USING (id < 100)",
    );
    let (file, dump) = ("id,name,state\n1,a,sent\n11,b,\n", "TABLE orders ORDER BY id");
    each(
        [("skip", "1|old|paid\n11|b|new"), ("update", "1|a|sent\n11|b|new")],
        |(on_conflict, rows)| {
            let result = it.import(file, json!({"on_conflict": on_conflict})).ok();
            assert_eq!(
                (it.db.sql(dump), result["skipped"] == 1),
                (rows.into(), on_conflict == "skip")
            );
            assert!(result["diff"].to_string().contains(r#""name":"b""#), "{result}");
            it.undo(&result);
        },
    );
    it.import("id\n100", json!({})).error_with("query_failed", &["row-level security"]);
    assert_eq!(
        it.import(file, json!({"on_conflict": "update", "dry_run": true})).ok()["rowsAffected"],
        2
    );
    assert_eq!(it.db.sql(dump), "1|old|paid");
}

#[test]
fn a_large_import_is_recorded_page_by_page_and_taken_back_whole() {
    let it = Importer::new(
        "CREATE TABLE orders (id int PRIMARY KEY, n int); INSERT INTO orders SELECT i * 9, 0 FROM generate_series(1, 900) i",
    );
    let file = String::from_iter((1..=31_000).map(|id| format!("{id},1\n")));
    let result = it.import(format!("id,n\n{file}"), json!({"on_conflict": "update"}));
    assert_eq!(result.changes(), ["public.orders +30100 ~900 -0"]);
    let (result, sums) = (result.ok(), "SELECT count(*), sum(n) FROM orders");
    assert_eq!(it.client.call("list_writes", json!({})).column("id"), json!([result["undo"]]));
    it.undo(&result);
    assert_eq!(it.db.sql(sums), "900|0");
}

#[test]
fn the_cap_counts_triggers_and_a_sequence_needs_its_grant() {
    let db = Database::new(&format!(
        "{ORDERS}; CREATE TABLE log (n int); REVOKE UPDATE ON orders_id_seq FROM :write;
         CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES (1); RETURN NULL; END';
         CREATE TRIGGER log AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION log()"
    ));
    let config =
        Config::new(&db).with_jobs().set("limits.write_rows", 2).set("limits.bulk_rows", 4);
    let it = Importer { client: config.serve(), config, db };
    it.import("customer\na\nb\nc", json!({}))
        .error_with("query_rejected", &["6 rows", "bulk_rows"]);
    let refused = it.import("id,customer\n50,a", json!({}));
    let grant =
        refused.error("query_rejected").split("run: ").nth(1).unwrap().split(';').next().unwrap();
    it.db.sql(grant);
    let result = it.import("id,customer\n50,a", json!({})).ok();
    assert_eq!(it.db.sql("SELECT nextval('orders_id_seq')"), "51");
    it.undo(&result);
    assert_eq!(it.db.sql("SELECT count(*) FROM orders"), "0");
}

#[test]
fn a_new_table_keeps_every_value_and_its_headers_are_only_names() {
    let it = Importer::new("");
    let file = "Zip;\"a\"\"); DROP TABLE x; --\";n;price;day;at;ok;phone\n01234;x;1;1,50;31.01.2024;2024-01-02T03:04:05Z;true;+49 1\n90210;y;9007199254740993;2;01.02.2024;;FALSE;12";
    let result = it.import(file, json!({"create": true})).ok();
    let types = "SELECT string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'orders'::regclass AND attnum > 0";
    assert_eq!(
        it.db.sql(types),
        "Zip text, a\"); DROP TABLE x; -- text, n bigint, price numeric, day date, at timestamp with time zone, ok boolean, phone text"
    );
    assert_eq!(
        it.db.sql("TABLE orders"),
        "01234|x|1|1.50|2024-01-31|2024-01-02 03:04:05+00|t|+49 1\n90210|y|9007199254740993|2|2024-02-01||f|12"
    );
    it.undo(&result);
    assert_eq!(it.db.sql("SELECT to_regclass('orders')"), "");
    let config = Config::new(&it.db).with_jobs().caller("tools", json!(["import"]));
    Importer { client: config.serve(), config, ..it }
        .import(file, json!({"create": true}))
        .error_with("query_rejected", &["execute_ddl"]);
}

#[test]
fn a_migration_comes_from_a_file_and_the_audit_log_has_its_text() {
    let db = Database::new("");
    let config = Config::new(&db).with_jobs().set("audit", "./audit.log");
    config
        .folder
        .write("imports/001.sql", "\u{feff}BEGIN;\r\nCREATE TABLE made (id int);\r\nCOMMIT;\r\n");
    assert!(config.serve().call("migrate", json!({"file": "001.sql"})).ok()["undo"].is_string());
    let log = std::fs::read_to_string(config.folder.path().join("audit.log")).unwrap();
    assert!(
        log.contains("CREATE TABLE made") && db.sql("SELECT count(*) FROM made") == "0",
        "{log}"
    );
}

#[test]
fn an_import_and_its_undo_work_through_a_pooler() {
    let db = Database::new(ORDERS);
    let pooler = Pooler::new(&db, 2);
    let config =
        Config::with_logins(&db.read.via(pooler.port), &db.write.via(pooler.port)).with_jobs();
    let it = Importer { client: config.serve(), config, db };
    it.import(CLEAN.replace("-0.05", "13"), json!({})).error_with("query_failed", &["line 3"]);
    let result = it.import(CLEAN, json!({})).ok();
    assert_eq!(it.db.sql("TABLE orders"), LOADED);
    it.undo(&result);
    assert_eq!(it.db.sql("TABLE orders"), "");
}
