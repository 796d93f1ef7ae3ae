//! A question that stays open, in the revisions where it is a request of the server's.

use serde_json::json;

use super::asker::{Asker, Era, Pipe, WAYS};
use super::{SETUP, config, delete, outcome, yes};
use crate::harness::{Database, Transport, each, notification};

#[test]
fn the_stream_of_an_open_question_is_kept_alive() {
    let db = Database::new(SETUP);
    let mut asker = Asker::new(&config(&db), (Pipe::Http(Transport::Http1), Era::Legacy), true);
    let question = asker.ask(delete());
    assert!(asker.next_event().unwrap().starts_with(':'));
    assert_eq!(outcome(asker.answer(&question, yes())).ok()["rowsAffected"], 2);
}

#[test]
fn the_question_of_a_cancelled_call_is_withdrawn() {
    let db = Database::new(SETUP);
    each(WAYS.into_iter().filter(|way| way.1 == Era::Legacy), |way| {
        let mut asker = Asker::new(&config(&db), way, true);
        let approval = asker.ask(delete()).answered(yes());
        let next = asker.send(notification("notifications/cancelled", json!({"requestId": 1})));
        assert_eq!(next["method"], "notifications/cancelled");
        assert_eq!(next["params"]["requestId"], approval["id"]);
    });
}
