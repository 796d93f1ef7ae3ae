//! Every built-in tool on a small and a large input, through each way of calling it.

use std::time::Instant;

use serde_json::{Value, json};

use crate::driver::{Answer, Server};
use crate::harness::{
    BUILT_IN_TOOLS, Cert, Certs, Cluster, ClusterOptions, Config, Database, run as run_program,
};
use crate::http_client::Client;
use crate::measure::{Contender, medians, names, warm};
use crate::report::Report;
use crate::report::Unit::Seconds;
use crate::stage::Stage;

/// `shop` is the small input. `depot` has 300 tables in a chain, a wide one and a long one.
const SCHEMA: &str = "CREATE SCHEMA shop; CREATE SCHEMA depot AUTHORIZATION :write;
    CREATE TABLE shop.maker (id int PRIMARY KEY, name text);
    CREATE TABLE shop.part (id int PRIMARY KEY, maker_id int REFERENCES shop.maker, stock int);
    INSERT INTO shop.maker VALUES (1, 'Acme');
    INSERT INTO shop.part SELECT i, 1, i FROM generate_series(1, 20) i;
    SELECT format('CREATE TABLE depot.bay%s (id int PRIMARY KEY, next_id int REFERENCES depot.bay%s)',
      i, greatest(i - 1, 1)) FROM generate_series(1, 300) i \\gexec
    SELECT format('CREATE TABLE depot.wide (%s)', string_agg('reading_' || i || ' int', ', '))
      FROM generate_series(1, 300) i \\gexec
    CREATE TABLE depot.move (id int PRIMARY KEY, bay int, note text, facts jsonb);
    INSERT INTO depot.move SELECT i, i % 300, md5(i::text), jsonb_build_object('n', i)
      FROM generate_series(1, 200000) i;
    ALTER TABLE depot.move OWNER TO :write; ALTER TABLE shop.part OWNER TO :write;
    GRANT USAGE ON SCHEMA depot TO :read; VACUUM ANALYZE";

/// Each tool's small and large arguments. Most writes are dry runs, so that each turn does the same.
fn inputs(tool: &str) -> Vec<Value> {
    let up_to = |id: u32| json!([{"column": "id", "op": "<=", "value": id}]);
    let part = json!({"schema": "shop", "table": "part"});
    let moves = json!({"schema": "depot", "table": "move"});
    let with = |table: &Value, more: Value| {
        let mut all = table.clone();
        all.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        all
    };
    let write = |small, large| {
        [with(&part, small), with(&moves, large)]
            .map(|it| with(&it, json!({"dry_run": true})))
            .into()
    };
    let sql = |texts: [&str; 2]| texts.map(|sql| json!({"sql": sql})).into();
    let dry_sql = |texts: [&str; 2]| texts.map(|sql| json!({"sql": sql, "dry_run": true})).into();
    let new_rows = |count: u32| Vec::from_iter((0..count).map(|n| json!({"id": 500_000 + n})));
    let one_update = "UPDATE shop.part SET stock = 0 WHERE id = 1";
    let batch =
        |count| json!({"statements": vec![json!({"sql": one_update}); count], "dry_run": true});
    match tool {
        // An id is good once, and so cannot be timed in turns.
        "undo" => Vec::new(),
        "list_databases" | "list_schemas" | "list_writes" => vec![json!({})],
        "list_tables" => vec![json!({"schema": "shop"}), json!({"schema": "depot"})],
        "describe_table" => vec![part, json!({"schema": "depot", "table": "wide"})],
        "search_schema" => {
            vec![json!({"query": "maker", "schema": "shop"}), json!({"query": "bay reading"})]
        }
        "join_path" => vec![
            json!({"tables": ["part", "maker"]}),
            json!({"tables": ["bay1", "bay20", "bay40"]}),
        ],
        "describe_function" => vec![json!({"name": "now"}), json!({"name": "max"})],
        "read_rows" => vec![part, moves],
        "aggregate" => vec![
            with(&part, json!({"function": "count"})),
            with(&moves, json!({"function": "count", "group_by": ["bay"]})),
        ],
        "query_sql" | "explain" => {
            sql(["TABLE shop.part", "SELECT * FROM depot.move ORDER BY note"])
        }
        "health" => vec![json!({"checks": ["connections"]}), json!({})],
        "insert_rows" => write(json!({"rows": new_rows(1)}), json!({"rows": new_rows(1000)})),
        "update_rows" => write(
            json!({"set": {"stock": 0}, "where": up_to(1)}),
            json!({"set": {"bay": 0}, "where": up_to(1000)}),
        ),
        "delete_rows" => write(json!({"where": up_to(1)}), json!({"where": up_to(1000)})),
        "execute_sql" => dry_sql([one_update, "UPDATE depot.move SET bay = 0 WHERE id <= 1000"]),
        "execute_batch" => vec![batch(2), batch(200)],
        "execute_ddl" => {
            dry_sql(["ALTER TABLE shop.part ADD note text", "CREATE INDEX ON depot.move (bay)"])
        }
        "migrate" => [2, 20]
            .map(|count| {
                let add =
                    |number| json!({"sql": format!("ALTER TABLE depot.move ADD c{number} int")});
                json!({"statements": Vec::from_iter((0..count).map(add)), "dry_run": true})
            })
            .into(),
        "maintain" => [part, moves].map(|it| with(&it, json!({"action": "analyze"}))).into(),
        "execute_bulk" => [(part, "stock = 0"), (moves, "bay = 0")]
            .map(|(it, set)| {
                with(&it, json!({"action": "update", "set": set, "where": "id <= 10000"}))
            })
            .into(),
        "export" => sql(["TABLE shop.part", "TABLE depot.move"]),
        "import" => write(json!({"file": "1.csv"}), json!({"file": "1000.csv"})),
        _ => panic!("{tool} has no input to be timed on"),
    }
}

pub fn run(stage: &Stage) -> Report {
    let certs = Certs::new();
    certs.issue("server", Cert::SERVER);
    let files = ["server.crt", "server.key"].map(|name| (name, certs.read(name)));
    let files = &files.each_ref().map(|(name, content)| (*name, &content[..]));
    let cluster =
        Cluster::new(ClusterOptions { settings: "ssl = on", files, ..Default::default() });
    let database = Database::create(&cluster, "", SCHEMA);
    let config = |sslmode: &str| {
        let config = Config::new(&database).with_jobs().set("undo.folder", "./undo");
        let mut config = config.set("limits.write_rows", 1000);
        config.env.insert("PGSSLMODE".into(), sslmode.into());
        config
    };
    let (plain, encrypted, mut listening) =
        (config("disable"), config("require"), config("disable"));
    let [mut stdio, mut tls] =
        [&plain, &encrypted].map(|it| Server::start(&mut stage.command(it, &["serve"])));
    let (_server, port) = stage.listen(&mut listening);
    let mut http = Client::connect(port);

    // On HTTP the caller has a subfolder, which the error for a missing file names.
    let missing = json!({"name": "import", "arguments": inputs("import")[0]});
    let error = http.post("tools/call", missing).line;
    let subfolder = error.split(|it: char| !it.is_ascii_hexdigit()).find(|it| it.len() == 32);
    for (config, subfolder) in [(&plain, "."), (&encrypted, "."), (&listening, subfolder.unwrap())]
    {
        for rows in [1, 1000] {
            let keys = String::from_iter((0..rows).map(|n| format!("{}\n", 500_000 + n)));
            config.folder.write(&format!("imports/{subfolder}/{rows}.csv"), format!("id\n{keys}"));
        }
    }

    let mut report = Report::default();
    let check = |answer: &Answer| drop(answer.outcome().ok());
    for tool in BUILT_IN_TOOLS.into_iter().chain(["execute_bulk", "export", "import"]) {
        for (arguments, size) in inputs(tool).into_iter().zip(["small", "large"]) {
            let mut command = stage.command(&plain, &["call", tool, &arguments.to_string()]);
            let mut all = [
                Contender::tool("stdio", &mut stdio, tool, arguments.clone(), check),
                Contender::tool("with TLS", &mut tls, tool, arguments.clone(), check),
                Contender::new("HTTP", || {
                    let answer =
                        http.post("tools/call", json!({"name": tool, "arguments": arguments}));
                    check(&answer);
                    answer.seconds
                }),
                Contender::new("`call`", || {
                    let (started, finished) = (Instant::now(), run_program(&mut command));
                    assert_eq!(finished.code, Some(0), "{finished}");
                    started.elapsed().as_secs_f64()
                }),
            ];
            warm(&mut all, 1);
            let times = medians(&mut all, 5, 1);
            report.medians(&format!("`{tool}`, {size}"), Seconds, &names(&all), &times);
        }
    }
    report
}
