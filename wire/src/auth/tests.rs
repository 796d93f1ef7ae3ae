//! Replays exchanges recorded between psql and Postgres 15, whole and tampered with.

use super::*;
use crate::Config;

const NONCE: &str = "cM8WUwslcFzbNpOkryyloRiz";
const CHALLENGE: &str =
    "r=cM8WUwslcFzbNpOkryyloRizG6DWllRuj71Z5ifqgnD9GcNT,s=+nFIlUcJahINS3J2W3MvOg==,i=4096";
const PROOF: &str = "v=NdY6RqkaGr60PVyw00P0BZ1wBWTlKhl+uXfjr3ZyCl4=";
const MD5: Authentication = Authentication::Md5Password { salt: *b"\x0eP\xd1\xc2" };
const CLEARTEXT: Authentication = Authentication::CleartextPassword;
const OK: Authentication = Authentication::Ok;

fn offer(mechanisms: &[&str]) -> Authentication {
    Authentication::Sasl { mechanisms: mechanisms.iter().map(|&name| name.into()).collect() }
}

fn scram(challenge: &str, last: Authentication) -> Vec<Authentication> {
    vec![offer(&[scram::UNBOUND]), Authentication::SaslContinue(challenge.into()), last, OK]
}

fn proof(text: &str) -> Authentication {
    Authentication::SaslFinal(text.into())
}

fn tls() -> Link {
    Link::Tls(Some(vec![1; 32]))
}

/// What the client sent, and whether it ended logged in.
fn replay(
    settings: &str,
    link: Link,
    requests: Vec<Authentication>,
) -> (String, Result<bool, Objection>) {
    let config = Config::parse_with(&format!("user=old {settings}"), |_| None).unwrap();
    let authenticator = Authenticator {
        user: config.user(),
        password: Ok(&Secret::new("pencil")),
        policy: &config.policy,
        link,
        keys: &KeyCache::default(),
        nonce: NONCE.into(),
    };
    let mut outbox = Outbox::default();
    let end = requests.into_iter().try_fold(AuthState::default(), |state, request| {
        authenticator.answer(state, request, &mut outbox)
    });
    let sent = String::from_utf8(outbox.bytes.to_vec()).unwrap();
    (sent, end.map(|end| matches!(end, AuthState::Accepted)))
}

#[test]
fn the_answers_are_those_of_psql() {
    for (requests, expected) in [
        (vec![OK], ""),
        (vec![CLEARTEXT, OK], "p\0\0\0\x0bpencil\0"),
        (vec![MD5, OK], "p\0\0\0(md509c2e88671cc3cf6030f9e1b3f0b2a6c\0"),
        (
            scram(CHALLENGE, proof(PROOF)),
            "p\0\0\x006SCRAM-SHA-256\0\0\0\0 n,,n=,r=cM8WUwslcFzbNpOkryyloRiz\
             p\0\0\0lc=biws,r=cM8WUwslcFzbNpOkryyloRizG6DWllRuj71Z5ifqgnD9GcNT,\
             p=QZVcatiPFn9KXwMgmOKnHE1PO1oI8KqcqKPTKxyD4aw=",
        ),
    ] {
        assert_eq!(replay("", Link::Plain, requests), (expected.into(), Ok(true)));
    }
}

#[test]
fn a_server_that_strays_from_scram_is_refused() {
    let changed = |from, to| scram(&CHALLENGE.replace(from, to), proof(PROOF));
    for (requests, reason) in [
        (scram(CHALLENGE, proof(&PROOF.replace("NdY", "NdZ"))), "impostor"),
        (scram(CHALLENGE, proof("v=")), "impostor"),
        (scram(CHALLENGE, OK), "skipped"),
        (scram(CHALLENGE, CLEARTEXT), "skipped"),
        (vec![offer(&[scram::UNBOUND]), OK], "skipped"),
        (vec![proof(PROOF), OK], "skipped"),
        (changed("r=c", "r=d"), "another exchange"),
        (changed("4096", "1000001"), "iterations"),
        (changed("4096", "0"), "malformed"),
        (changed("s=+", "s=!"), "malformed"),
        (changed("r=", "m=x,r="), "malformed"),
    ] {
        let (sent, end) = replay("", Link::Plain, requests);
        assert!(end.is_err_and(|refusal| refusal.contains(reason)), "{reason}: {end:?}");
        assert!(!sent.contains("pencil"));
    }
}

#[test]
fn a_forbidden_method_is_refused_before_anything_is_sent() {
    let both = || offer(&[scram::BOUND, scram::UNBOUND]);
    for (settings, link, request, reason) in [
        ("", Link::Exposed, CLEARTEXT, "sslmode=disable"),
        ("", Link::Plain, both(), "removes TLS"),
        ("", tls(), offer(&["OAUTHBEARER"]), "not supported"),
        ("", tls(), Authentication::Other(7), "not supported"),
        ("channel_binding=require", tls(), OK, "channel_binding"),
        ("channel_binding=require", tls(), CLEARTEXT, "channel_binding"),
        ("channel_binding=require", tls(), MD5, "channel_binding"),
        ("channel_binding=require", tls(), offer(&[scram::UNBOUND]), "channel_binding"),
        ("channel_binding=require", Link::Tls(None), both(), "channel_binding"),
        ("require_auth=scram-sha-256", tls(), OK, "allow none"),
        ("require_auth=scram-sha-256,none", tls(), CLEARTEXT, "allow password"),
        ("require_auth=!password,!md5", tls(), MD5, "allow md5"),
        ("require_auth=gss", tls(), both(), "allow scram-sha-256"),
    ] {
        let (sent, end) = replay(settings, link, vec![request]);
        assert!(end.is_err_and(|refusal| refusal.contains(reason)), "{settings}: {end:?}");
        assert_eq!(sent, "");
    }
}

#[test]
fn the_first_scram_message_says_whether_the_client_binds() {
    let both = [scram::BOUND, scram::UNBOUND];
    for (settings, link, offered, header) in [
        ("", tls(), &both[..], "p=tls-server-end-point,,"),
        ("", tls(), &both[1..], "y,,"),
        ("channel_binding=disable", tls(), &both, "n,,"),
        ("", Link::Exposed, &both[1..], "n,,"),
    ] {
        let (sent, _) = replay(settings, link, vec![offer(offered)]);
        assert!(sent.ends_with(&format!("{header}n=,r={NONCE}")), "{sent:?}");
        assert_eq!(sent.contains("-PLUS"), header.starts_with('p'));
    }
}
