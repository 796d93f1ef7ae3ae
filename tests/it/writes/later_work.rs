//! Random writes on an application with counters, totals, stamps, logs and children that triggers make, and then
//! random work by another session. The oracle is the database that the later work alone would have left.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database, Random, Session};

const SEEDS: u64 = 6;
const ROUNDS: u64 = 20;

const TABLES: [&str; 5] = ["users", "profiles", "credits", "posts", "comments"];
/// Each child, its column, and its parent.
const FOREIGN_KEYS: [[&str; 3]; 4] = [
    ["profiles", "id", "users"],
    ["credits", "user_id", "users"],
    ["posts", "user_id", "users"],
    ["comments", "post_id", "posts"],
];
const STAMPS: [&str; 2] = ["updated_at", "version"];
const DERIVED: [&str; 4] = ["post_count", "comment_count", "total", "shout"];

const SCHEMA: &str = "
    CREATE TABLE users (id int PRIMARY KEY, name text, email text UNIQUE, post_count int DEFAULT 0,
      created_at timestamptz DEFAULT '2020-01-01', updated_at timestamptz DEFAULT '2020-01-01');
    CREATE TABLE profiles (id int PRIMARY KEY REFERENCES users ON DELETE CASCADE, bio text);
    CREATE TABLE credits (id int PRIMARY KEY, user_id int REFERENCES users ON DELETE CASCADE, amount int);
    CREATE TABLE posts (id int PRIMARY KEY, user_id int REFERENCES users ON DELETE CASCADE, title text, shout text,
      comment_count int DEFAULT 0, total int DEFAULT 0, version int DEFAULT 1, updated_at timestamptz DEFAULT '2020-01-01');
    CREATE TABLE comments (id int PRIMARY KEY, post_id int REFERENCES posts ON DELETE CASCADE, body text, points int,
      is_hidden bool DEFAULT false);
    CREATE TABLE audit (id serial PRIMARY KEY, what text);
    CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.updated_at = now(); RETURN NEW; END $$;
    CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.version = OLD.version + 1; RETURN NEW; END $$;
    CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.shout = upper(NEW.title); RETURN NEW; END $$;
    CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      BEGIN INSERT INTO audit (what) VALUES (TG_OP); PERFORM 1 / (coalesce(NEW.id, OLD.id) % 3);
      EXCEPTION WHEN division_by_zero THEN NULL; END; RETURN NULL; END $$;
    CREATE FUNCTION welcome() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      INSERT INTO profiles VALUES (NEW.id, ''); INSERT INTO credits VALUES (NEW.id + 100000, NEW.id, 10); RETURN NULL; END $$;
    CREATE FUNCTION count_posts() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      UPDATE users SET post_count = post_count - 1 WHERE id = OLD.user_id;
      UPDATE users SET post_count = post_count + 1 WHERE id = NEW.user_id; RETURN NULL; END $$;
    CREATE FUNCTION add_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      UPDATE posts SET comment_count = comment_count - 1, total = total - OLD.points WHERE id = OLD.post_id AND NOT OLD.is_hidden;
      UPDATE posts SET comment_count = comment_count + 1, total = total + NEW.points WHERE id = NEW.post_id AND NOT NEW.is_hidden;
      RETURN coalesce(NEW, OLD); END $$;
    CREATE FUNCTION recount() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      UPDATE posts SET (comment_count, total) = (
        SELECT count(*), coalesce(sum(points), 0) FROM comments WHERE post_id = posts.id AND NOT is_hidden)
      WHERE id IN (OLD.post_id, NEW.post_id); RETURN NULL; END $$;";

const FIRST_ROWS: &str = "
    SET session_replication_role = replica;
    DELETE FROM users; DELETE FROM profiles; DELETE FROM credits; DELETE FROM posts; DELETE FROM comments;
    INSERT INTO users (id, name, email, post_count) SELECT i, 'u' || i, 'e' || i, 2 FROM generate_series(1, 3) i;
    INSERT INTO profiles SELECT id, 'bio' || id FROM users; INSERT INTO credits SELECT id, id, 7 FROM users;
    INSERT INTO comments SELECT i, 1 + i % 6, 'c' || i, 1 + i, i % 5 = 0 FROM generate_series(1, 12) i;
    INSERT INTO posts SELECT i, 1 + i % 3, 't' || i, 'T' || i, count(*), sum(points)
      FROM generate_series(1, 6) i JOIN comments ON post_id = i AND NOT is_hidden GROUP BY i;
    RESET session_replication_role;";

/// Each row by its table and id.
type Dump = BTreeMap<(String, i64), Value>;

#[test]
fn an_undo_leaves_what_the_later_work_alone_would_have_or_meets_a_real_conflict() {
    let mut tally = BTreeMap::<_, u32>::new();
    // A longer run takes the number of seeds from the environment.
    for seed in 0..std::env::var("UNDO_SEEDS").map_or(SEEDS, |it| it.parse().unwrap()) {
        let mut random = Random(seed);
        let db = Database::new(&format!("{SCHEMA} {}", triggers(&mut random, seed)));
        let client = Config::new(&db).set("databases.db.reuse_connections", true).serve();
        let mut psql = db.psql.hold("");
        for round in 0..ROUNDS {
            print!("seed {seed}, round {round}: ");
            *tally.entry(play(&client, &mut psql, &mut random)).or_default() += 1;
        }
    }
    println!("{tally:?}");
    let count = |outcome| tally.get(outcome).copied().unwrap_or(0);
    assert!(count("undone alone") >= 15 && count("undone beside later work") >= 40, "{tally:?}");
    assert!(count("changed again") + count("gone") + count("referred to") >= 5, "{tally:?}");
}

fn triggers(random: &mut Random, seed: u64) -> String {
    const ANY: &str = "INSERT OR UPDATE OR DELETE";
    let counting = [
        format!("TRIGGER tally AFTER {ANY} ON comments FOR EACH ROW EXECUTE FUNCTION add_up()"),
        format!("TRIGGER tally BEFORE {ANY} ON comments FOR EACH ROW EXECUTE FUNCTION add_up()"),
        format!(
            "CONSTRAINT TRIGGER tally AFTER {ANY} ON comments INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION recount()"
        ),
    ];
    let mut triggers = vec![
        counting[seed as usize % counting.len()].clone(),
        "TRIGGER tally AFTER INSERT OR UPDATE OF user_id OR DELETE ON posts FOR EACH ROW EXECUTE FUNCTION count_posts()".into(),
    ];
    let optional = [
        "TRIGGER stamp BEFORE UPDATE ON users FOR EACH ROW EXECUTE FUNCTION stamp()".into(),
        "TRIGGER stamp BEFORE INSERT OR UPDATE ON posts FOR EACH ROW EXECUTE FUNCTION stamp()"
            .into(),
        "TRIGGER bump BEFORE UPDATE ON posts FOR EACH ROW EXECUTE FUNCTION bump()".into(),
        "TRIGGER shout BEFORE INSERT OR UPDATE ON posts FOR EACH ROW EXECUTE FUNCTION shout()"
            .into(),
        "TRIGGER welcome AFTER INSERT ON users FOR EACH ROW EXECUTE FUNCTION welcome()".into(),
        format!("TRIGGER log AFTER {ANY} ON users FOR EACH ROW EXECUTE FUNCTION log()"),
        format!("TRIGGER log AFTER {ANY} ON comments FOR EACH ROW EXECUTE FUNCTION log()"),
    ];
    triggers.extend(optional.into_iter().filter(|_| random.below(3) > 0));
    triggers.iter().map(|trigger| format!("CREATE {trigger};")).collect()
}

/// A statement on rows that are in `now`. Each `fresh` number gives values that no row has had.
fn statement(random: &mut Random, now: &Dump, fresh: u64) -> String {
    let mut any = |table: &str| {
        let ids = Vec::from_iter(now.keys().filter(|it| it.0 == table).map(|it| it.1));
        ids.get(random.below(ids.len().max(1) as u64) as usize).copied().unwrap_or(0)
    };
    let [user, post, comment] = ["users", "posts", "comments"].map(&mut any);
    let hides = now.get(&("comments".into(), comment)).is_some_and(|it| it["is_hidden"] == false);
    match random.below(15) {
        0 => format!("INSERT INTO users (id, name, email) VALUES ({fresh}, 'n', 'e{fresh}')"),
        1 => format!(
            "INSERT INTO posts (id, user_id, title) SELECT {fresh}, id, 'n' FROM users WHERE id = {user}"
        ),
        2 | 3 => format!(
            "INSERT INTO comments SELECT {fresh}, id, 'n', {fresh} FROM posts WHERE id = {post}"
        ),
        4 => format!("UPDATE users SET name = 'n{fresh}' WHERE id = {user}"),
        5 => format!("UPDATE users SET email = 'e{fresh}' WHERE id = {user}"),
        6 => format!("UPDATE profiles SET bio = 'b{fresh}' WHERE id = {user}"),
        7 => format!("UPDATE posts SET title = 't{fresh}' WHERE id = {post}"),
        8 => format!(
            "UPDATE posts SET user_id = u.id FROM users u WHERE u.id = {user} AND posts.id = {post}"
        ),
        9 => format!("UPDATE comments SET points = {fresh} WHERE id = {comment}"),
        10 => format!("UPDATE comments SET is_hidden = {hides} WHERE id = {comment}"),
        11 => format!(
            "UPDATE comments SET post_id = p.id FROM posts p WHERE p.id = {post} AND comments.id = {comment}"
        ),
        12 => format!("DELETE FROM comments WHERE id = {comment}"),
        13 => format!("DELETE FROM posts WHERE id = {post}"),
        _ => format!("DELETE FROM users WHERE id = {user}"),
    }
}

/// One write, later work, and the undo. Returns how it ended.
fn play(client: &Client, psql: &mut Session, random: &mut Random) -> &'static str {
    psql.run(FIRST_ROWS);
    let first = dump(psql);
    let [a, b, c] = [101, 102, 103].map(|fresh| statement(random, &first, fresh));
    let (tool, call) = match random.below(5) {
        0 => ("execute_batch", json!({"statements": [{"sql": a}, {"sql": b}, {"sql": c}]})),
        1 => {
            let failing =
                format!("BEGIN {b}; PERFORM 1 / 0; EXCEPTION WHEN division_by_zero THEN NULL; END");
            ("execute_sql", json!({"sql": format!("DO $$ BEGIN {a}; {failing}; {c}; END $$")}))
        }
        _ => ("execute_sql", json!({"sql": a})),
    };
    println!("{call}");
    let result = client.call(tool, call).ok();
    let written = dump(psql);
    if written == first {
        return "no change";
    }
    assert!(result["undo"].is_string() && result["note"].is_null(), "{result}");

    // A statement that finds nothing to change after the write is no part of the later work.
    let (mut later, mut steps) = (String::new(), vec![written.clone()]);
    for fresh in (201..).take(random.below(4) as usize) {
        let sql = statement(random, &steps[steps.len() - 1], fresh) + ";";
        psql.run(&sql);
        let now = dump(psql);
        if without(&now, &STAMPS) != without(&steps[steps.len() - 1], &STAMPS) {
            later += &sql;
            steps.push(now);
        }
    }
    println!("  later: {later}");
    let last = dump(psql);
    let undone = client.call("undo", json!({"id": result["undo"]}));
    if undone.is_error {
        assert_eq!(dump(psql), last);
        return conflict(&first, &written, &last).unwrap_or_else(|| panic!("{}", undone.text));
    }
    // Later work can put a value back as the write left it, or add a row and delete it. No undo can see that.
    if steps.iter().any(|step| conflict(&first, &written, step).is_some())
        && conflict(&first, &written, &last).is_none()
    {
        return "later work left no trace";
    }
    let got = dump(psql);
    psql.run(&format!("{FIRST_ROWS} {later}"));
    let (got, expected) = (without(&got, &STAMPS), without(&dump(psql), &STAMPS));
    let wrong = Vec::from_iter(
        got.keys().chain(expected.keys()).filter(|it| got.get(it) != expected.get(it)),
    );
    let wrong = Vec::from_iter(
        wrong
            .into_iter()
            .map(|it| format!("{it:?}: {} for {}", json!(got.get(it)), json!(expected.get(it)))),
    );
    assert!(wrong.is_empty(), "{wrong:#?}\n{}", undone.text);
    if later.is_empty() { "undone alone" } else { "undone beside later work" }
}

/// Why the write from `first` to `written` cannot be taken out of `last`, if it cannot.
fn conflict(first: &Dump, written: &Dump, last: &Dump) -> Option<&'static str> {
    let owned = [&STAMPS[..], &DERIVED].concat();
    let [plain_first, plain_written, plain_last] =
        [first, written, last].map(|it| without(it, &owned));
    let parents = |(table, _): &(String, i64), row: &Value| {
        let keys = FOREIGN_KEYS.iter().filter(|[child, ..]| child == table);
        Vec::from_iter(
            keys.map(|[_, column, parent]| (parent.to_string(), row[column].as_i64().unwrap())),
        )
    };
    for (id, row) in plain_written.iter().filter(|(id, _)| first.get(id) != written.get(id)) {
        let Some(now) = plain_last.get(id) else { return Some("gone") };
        let is_written =
            |column: &String| plain_first.get(id).is_none_or(|old| old[column] != row[column]);
        if row.as_object().unwrap().keys().any(|it| is_written(it) && row[it] != now[it]) {
            return Some("changed again");
        }
    }
    for (id, row) in last {
        let is_new = |parent: &(String, i64)| {
            written.get(id).is_none_or(|it| !parents(id, it).contains(parent))
        };
        if parents(id, row)
            .iter()
            .any(|it| is_new(it) && written.contains_key(it) && !first.contains_key(it))
        {
            return Some("referred to");
        }
    }
    let is_lost =
        |parent: &(String, i64)| written.contains_key(parent) && !last.contains_key(parent);
    let mut restored = first.iter().filter(|(id, row)| written.get(id) != Some(row));
    restored.any(|(id, row)| parents(id, row).iter().any(is_lost)).then_some("parent gone")
}

fn dump(psql: &mut Session) -> Dump {
    let select = |table| format!("SELECT json_build_array('{table}', t.*) FROM {table} t;");
    let row = |line| {
        let (table, row): (String, Value) = serde_json::from_str(line).unwrap();
        ((table, row["id"].as_i64().unwrap()), row)
    };
    psql.run(&TABLES.map(select).concat()).lines().map(row).collect()
}

fn without(dump: &Dump, columns: &[&str]) -> Dump {
    let mut dump = dump.clone();
    let rows = dump.values_mut().filter_map(Value::as_object_mut);
    rows.for_each(|row| row.retain(|column, _| !columns.contains(&&**column)));
    dump
}
