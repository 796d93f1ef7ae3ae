//! Startup against a scripted server.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{Config, Connection, Connector, Error};

const OK: &[u8] = b"R\0\0\0\x08\0\0\0\0";
const CLEARTEXT: &[u8] = b"R\0\0\0\x08\0\0\0\x03";
const KEY: &[u8] = b"K\0\0\0\x0c\0\0\0\x07abcd";
const READY: &[u8] = b"Z\0\0\0\x05I";

fn error(code: &str, message: &str) -> Vec<u8> {
    let body = format!("SFATAL\0C{code}\0M{message}\0\0");
    [b"E", &(body.len() as u32 + 4).to_be_bytes()[..], body.as_bytes()].concat()
}

/// The outcome, and the body of the startup message.
async fn start(script: &[&[u8]]) -> (Result<Connection, Error>, Vec<u8>) {
    let config = Config::parse_with("user=app password=canary77 dbname=shop", |_| None).unwrap();
    let (client, mut server) = tokio::io::duplex(4096);
    server.write_all(&script.concat()).await.unwrap();
    server.shutdown().await.unwrap();
    let outcome = Connector::new(config).connect_over(client, None).await;
    let mut body = vec![0; server.read_u32().await.unwrap() as usize - 4];
    server.read_exact(&mut body).await.unwrap();
    (outcome, body)
}

#[tokio::test]
async fn startup_sends_only_what_a_pooler_accepts() {
    let (connection, sent) = start(&[OK, KEY, READY]).await;
    assert_eq!(connection.unwrap().pid(), 7);
    let expected = b"\0\x03\0\0user\0app\0database\0shop\0client_encoding\0UTF8\0\
                     application_name\0adaptive-pg-mcp\0\0";
    assert_eq!(sent, expected);
}

#[tokio::test]
async fn a_session_without_a_key_works_but_cannot_be_cancelled() {
    let connection = start(&[OK, READY]).await.0.unwrap();
    assert!(matches!(connection.canceller().cancel().await, Err(Error::Unsendable(_))));
}

#[tokio::test]
async fn a_refusal_is_told_apart_and_never_repeats_the_password() {
    for (script, text, is_login, is_full) in [
        (&[READY][..], "out of turn", false, false),
        (&[CLEARTEXT, KEY, READY], "out of turn", false, false),
        (&[OK, CLEARTEXT], "skipped or repeated", false, false),
        (&[OK], "closed the connection", false, false),
        (&[&error("53300", "too many")], "too many", false, true),
        (&[&error("28000", "one\nline")], "one line", true, false),
        (&[&error("08P01", "unsupported parameter")], "startup failed", false, false),
        (&[CLEARTEXT, &error("08P01", "canary77 is wrong")], "*** is wrong", true, false),
        (&[CLEARTEXT, OK, &error("08P01", "canary77 is old")], "*** is old", false, false),
    ] {
        let error = start(script).await.0.err().unwrap();
        assert!(error.to_string().contains(text), "{error}");
        assert!(!format!("{error:?}").contains("canary77"));
        assert_eq!(error.is_authentication(), is_login, "{error}");
        assert_eq!(error.is_too_many_connections(), is_full, "{error}");
    }
}
