//! The server as an OAuth resource server.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use super::{audit, call, query, walk_through};
use crate::harness::{
    AUDIENCE, Config, Database, HttpServer, Issuer, Post, Transport, each, wait_until,
};

fn status(server: &HttpServer, token: &str) -> u16 {
    server.post(query("SELECT 1").token(token)).status
}

#[test]
fn the_walk_through_of_a_team_works() {
    let (db, issuer) = (
        Database::new(
            "CREATE TABLE customers (id int, name text, ssn text); CREATE TABLE orders (id int); INSERT INTO customers VALUES (1, 'Ann', '078')",
        ),
        Issuer::new(""),
    );
    let config = walk_through(
        "docs/sign-in.md",
        &db,
        &[("SHOP_READ_DSN", "shop_read"), ("SHOP_ANALYST_DSN", "shop_analyst")],
    );
    let config = config.set("oidc.issuer", &*issuer.url);
    let server = HttpServer::start(&config, Transport::Https2);

    let first = server.post(query("SELECT 1").without("authorization"));
    let challenge = r#"Bearer resource_metadata="https://db.example.com/.well-known/oauth-protected-resource/mcp", scope="db:read""#;
    assert_eq!((first.status, first.header("www-authenticate")), (401, Some(challenge)));
    let metadata = server
        .post(Post::get("/.well-known/oauth-protected-resource/mcp").without("authorization"))
        .json();
    assert_eq!(
        (&metadata["resource"], &metadata["authorization_servers"]),
        (&json!(AUDIENCE), &json!([issuer.url]))
    );

    let person = |name, groups: &[&str]| {
        issuer.token(json!({"sub": name, "groups": groups, "scope": "db:read"}))
    };
    let ssn = |token: String| server.post(query("SELECT ssn FROM customers").token(&token));
    assert_eq!(ssn(person("bo", &["data", "dba"])).outcome().rows(), json!([["078"]]));
    ssn(person("ada", &["data"])).outcome().error_with("query_failed", &["42501"]);
    assert_eq!(ssn(person("cy", &["sales"])).status, 403);
    let unscoped = ssn(issuer.token(json!({})));
    assert!(
        unscoped.status == 403
            && unscoped.header("www-authenticate").unwrap().contains("insufficient_scope")
    );
    let line = &audit(&config, 2)[1];
    assert_eq!([&line["caller"], &line["person"], &line["client"]], ["analysts", "ada", "chat"]);
}

#[test]
fn each_issuers_dialect_is_accepted() {
    let db = Database::new("");
    let rs256 = json!({"alg": "RS256", "kid": "rsa"});
    let jwt = json!({"alg": "RS256", "kid": "rsa", "typ": "JWT"});
    #[rustfmt::skip]
    let dialects = [
        ("Entra ID", "/tenant/v2.0", &jwt, json!({"audience": "6e74", "groups_claim": "roles", "person_claim": "oid", "scopes": ["api://6e74/read"]}),
            json!({"aud": "6e74", "tid": "tenant", "oid": "ada", "sub": "pairwise", "azp": "chat", "scp": "read write", "roles": ["data"], "nbf": 1})),
        ("Okta", "/oauth2/default", &rs256, json!({"audience": "api://default", "person_claim": "uid", "scopes": "read"}),
            json!({"aud": "api://default", "cid": "chat", "uid": "ada", "sub": "a@example.com", "scp": ["openid", "read"], "groups": ["Everyone", "data"]})),
        ("Auth0", "/", &jwt, json!({"groups_claim": ["https://example.com/roles"]}),
            json!({"aud": ["https://example.com/userinfo", AUDIENCE], "azp": "chat", "scope": "openid", "https://example.com/roles": ["data"]})),
        ("Keycloak", "/realms/main", &json!({"alg": "PS256", "kid": "rsa", "typ": "JWT"}), json!({"groups_claim": ["realm_access", "roles"]}),
            json!({"aud": [AUDIENCE, "account"], "typ": "Bearer", "azp": "chat", "nonce": "n", "realm_access": {"roles": ["data"]}})),
        ("Cognito", "/eu-west-1_pool", &rs256, json!({"audience": "chat", "groups_claim": "cognito:groups"}),
            json!({"aud": null, "client_id": "chat", "token_use": "access", "cognito:groups": ["data"]})),
    ];
    each(dialects, |(_, path, header, settings, mut claims): (_, _, &Value, Value, Value)| {
        let issuer = Issuer::new(path);
        let config =
            issuer.trusted_by(Config::new(&db).set("oidc", settings)).set("audit", "./audit.jsonl");
        let server = HttpServer::start(&config, Transport::Http1);
        for usual in ["client_id", "groups"] {
            claims.as_object_mut().unwrap().entry(usual).or_insert(Value::Null);
        }
        server.post(query("SELECT 1").token(&issuer.sign(header.clone(), claims))).outcome().ok();
        let line = &audit(&config, 1)[0];
        assert_eq!([&line["person"], &line["client"]], ["ada", "chat"]);
    });
}

#[test]
fn a_bad_token_gets_401_and_a_line_that_does_not_hold_it() {
    let (db, issuer) = (Database::new(""), Issuer::new(""));
    let config = issuer.trusted_by(Config::new(&db)).set("audit", "./audit.jsonl");
    let server = HttpServer::start(&config, Transport::Http1);
    let (good, other) = (issuer.token(json!({})), issuer.token(json!({"sub": "root"})));
    assert_eq!(status(&server, &good), 200);
    let unsigned = |token: &str| token[..=token.rfind('.').unwrap()].to_owned();
    let cases = [
        (unsigned(&other) + good.rsplit('.').next().unwrap(), "no key of the issuer"),
        (unsigned(&issuer.sign(json!({"alg": "none"}), json!({}))), "not signed"),
        (issuer.sign(json!({"alg": "HS256", "kid": "rsa"}), json!({})), "no key of the issuer"),
        (issuer.sign(json!({"alg": "RS256", "crit": ["b64"]}), json!({})), "no plain access token"),
        (issuer.token(json!({"exp": 1000})), "expired"),
        (issuer.token(json!({"exp": null})), "expired"),
        (issuer.token(json!({"nbf": 99_999_999_999_u64})), "not valid yet"),
        (issuer.token(json!({"aud": "https://other.example.com"})), "aud"),
        (issuer.token(json!({"aud": null})), "aud"),
        (issuer.token(json!({"iss": "https://other.example.com"})), "iss"),
        (issuer.token(json!({"client_id": null, "nonce": "n"})), "ID token"),
        (issuer.token(json!({"sub": null})), "no person"),
        (issuer.token(json!({"pad": "x".repeat(17_000)})), "16 KiB"),
        ("a.b.c".into(), "nor a JWT"),
    ];
    each(&cases, |(token, why)| {
        let response = server.post(query("SELECT 1").token(token));
        assert!(response.status == 401 && response.text().contains(why), "{}", response.text());
    });
    server.wait_for_log("refused a request from 127.0.0.1", cases.len());
    assert_eq!(audit(&config, 1 + cases.len())[1]["reason"], "bad_token");
    let logs = server.process.stderr() + &config.folder.read("audit.jsonl");
    assert!(!logs.contains("eyJ"), "{logs}");

    let mut link = server.connect();
    for number in 0..200 {
        let flood = issuer.sign(json!({"alg": "ES256", "kid": number.to_string()}), json!({}));
        assert_eq!(link.send(query("SELECT 1").token(&flood)).response().status, 401);
    }
    server.wait_for_log("only counted", 1);
    assert_eq!(
        (server.process.stderr().matches("refused a request").count(), issuer.requests()),
        (60, 4)
    );
}

#[test]
fn a_rotated_key_is_picked_up_and_an_issuer_that_is_down_stops_little() {
    let (db, issuer) = (Database::new(""), Issuer::new(""));
    let config = issuer.trusted_by(Config::new(&db));
    let server = HttpServer::start(&config, Transport::Http1);
    let (old, new) =
        (issuer.token(json!({})), issuer.sign(json!({"alg": "ES256", "kid": "ec"}), json!({})));
    issuer.set_down(true);
    assert_eq!(status(&server, &old), 200);

    let late = HttpServer::start(&config, Transport::Http1);
    assert_eq!([status(&late, &old), late.post(query("SELECT 1")).status], [503, 200]);
    issuer.set_down(false);
    issuer.rotate();
    assert_eq!([status(&server, &new), status(&server, &old)], [200, 401]);
    wait_until("the keys are fetched", || status(&late, &new) == 200);
}

#[test]
fn each_person_has_their_own_rate_records_and_exports() {
    let (db, issuer) = (Database::new("CREATE TABLE t (id int PRIMARY KEY)"), Issuer::new(""));
    let config = issuer.trusted_by(Config::new(&db).with_jobs().caller("calls_per_minute", 3));
    let server = HttpServer::start(&config, Transport::Http1);
    // A refreshed token is the same person's.
    let ask = |name, post: Post| {
        server.post(
            post.token(&issuer.token(json!({"sub": name, "jti": crate::harness::free_port()}))),
        )
    };
    let id = ask("ada", call("execute_sql", json!({"sql": "INSERT INTO t VALUES (1)"})))
        .outcome()
        .ok()["undo"]
        .take();
    let export = ask("ada", call("export", json!({"sql": "TABLE t", "name": "a"}))).outcome().ok();
    assert_eq!(export["url"], "https://db.example.com/exports/a.jsonl");
    assert_eq!(
        ["ada", "bo"].map(|name| ask(name, Post::get("/exports/a.jsonl")).status),
        [200, 404]
    );
    assert!(ask("bo", call("undo", json!({"id": id}))).outcome().is_error);
    ask("ada", call("undo", json!({"id": id}))).outcome().ok();
    assert_eq!(["ada", "bo"].map(|name| ask(name, query("SELECT 1")).status), [429, 200]);
}

#[test]
fn only_a_listed_origin_is_served_and_told_so() {
    let db = Database::new("");
    let config = Config::new(&db).set("allowed_origins", json!(["https://Chat.example.com/"]));
    let server = HttpServer::start(&config, Transport::Http1);
    let from = |origin, post: Post| {
        let response = server.post(post.with("origin", origin));
        (response.status, response.header("access-control-allow-origin").map(String::from))
    };
    let (listed, preflight) = ("https://chat.example.com", || {
        Post { method: "OPTIONS", ..Post::get("/mcp") }.without("authorization")
    });
    assert_eq!(from(listed, preflight()), (204, Some(listed.into())));
    assert_eq!(from(listed, query("SELECT 1")), (200, Some(listed.into())));
    assert_eq!(from(listed, query("SELECT 1").token("wrong")), (401, Some(listed.into())));
    assert_eq!(from("https://chat.example.com.evil.test", preflight()), (403, None));
    assert_eq!(server.post(Post::get("/.well-known/oauth-protected-resource")).status, 404);
}

#[test]
fn a_key_that_leaves_the_jwks_file_signs_nobody_in_and_a_broken_file_changes_nothing() {
    let (db, issuer) = (Database::new(""), Issuer::new(""));
    issuer.set_down(true);
    let config = issuer.trusted_by(Config::new(&db)).set("oidc.jwks_file", "keys.json");
    config.folder.write("keys.json", format!("\u{feff}{}", issuer.keys()));
    let (server, token) = (HttpServer::start(&config, Transport::Https2), issuer.token(json!({})));
    assert_eq!(status(&server, &token), 200);
    config.folder.write("keys.json", "{");
    wait_until("the fault is logged", || server.process.stderr().contains("oidc.jwks_file"));
    assert_eq!(status(&server, &token), 200);
    issuer.rotate();
    config.folder.write("keys.json", issuer.keys());
    wait_until("the old key is out", || status(&server, &token) == 401);
}

#[test]
fn a_scope_that_tokens_do_not_repeat_is_not_demanded() {
    let (db, issuer) = (Database::new(""), Issuer::new(""));
    let scopes = json!(["db:read", "openid", "offline_access"]);
    let config = issuer.trusted_by(Config::new(&db)).set("oidc.scopes", scopes);
    let server = HttpServer::start(&config, Transport::Http1);
    server.wait_for_log("offline_access is passed over", 1);
    let with = |scope| status(&server, &issuer.token(json!({"scope": scope})));
    assert_eq!([with("db:read"), with("openid offline_access")], [200, 403]);
    let metadata = server.post(Post::get("/.well-known/oauth-protected-resource/mcp/")).json();
    assert_eq!(metadata["scopes_supported"], json!(["db:read", "openid"]));
    let for_slash = issuer.token(json!({"scope": "db:read", "aud": format!("{AUDIENCE}/")}));
    assert_eq!(status(&server, &for_slash), 200);
}

#[test]
fn ed25519_goes_by_either_name() {
    let (db, issuer) = (Database::new(""), Issuer::new(""));
    let pair = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
    let names = ["EdDSA", "Ed25519"];
    let key = |name| json!({"kty": "OKP", "crv": "Ed25519", "kid": name, "alg": name, "x": BASE64.encode(pair.public_key())});
    let config = issuer.trusted_by(Config::new(&db)).set("oidc.jwks_file", "keys.json");
    config.folder.write("keys.json", json!({"keys": names.map(key)}).to_string());
    let server = HttpServer::start(&config, Transport::Http1);
    each(names.into_iter().flat_map(|alg| names.map(|kid| (alg, kid))), |(alg, kid)| {
        let token = issuer.sign(json!({"alg": alg, "kid": kid}), json!({}));
        let (signed, _) = token.rsplit_once('.').unwrap();
        let token = format!("{signed}.{}", BASE64.encode(pair.sign(signed.as_bytes())));
        assert_eq!(status(&server, &token), 200);
    });
}

#[test]
fn a_person_who_is_not_let_in_is_named_and_so_is_the_cause() {
    let (db, issuer) = (Database::new(""), Issuer::new(""));
    let config = issuer.trusted_by(Config::new(&db)).set("audit", "./audit.jsonl");
    let server = HttpServer::start(&config, Transport::Http1);
    let cases = [
        (json!({"groups": ["sales"]}), 403, "their group or subject"),
        (json!({"groups": null}), 403, "oidc.groups_claim"),
        (json!({"groups": null, "_claim_names": {"groups": "src1"}}), 403, "app roles"),
        (json!({"at_hash": "as from Dex"}), 401, "ID token"),
        (json!({"exp": 1000}), 401, "expired"),
    ];
    each(cases.into_iter().enumerate(), |(index, (claims, expected, cause))| {
        assert_eq!(status(&server, &issuer.token(claims)), expected);
        server.wait_for_log(cause, 1);
        let line = &audit(&config, index + 1)[index];
        assert_eq!(
            [&line["outcome"], &line["person"], &line["client"]],
            ["refused", "ada", "chat"]
        );
    });
}
