//! Tells Postgres whose call a transaction is: by name for a DBA, and by context for row security.

use std::time::Duration;

use adaptive_pg_wire::Outbox;
use hmac::{Hmac, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use crate::base::names::PrincipalId;
use crate::base::{NAME, calendar, random};
use crate::db::pipeline::{send, send_with};
use crate::db::pool::login::{ContextKey, Login};
use crate::db::sql::Origin;
use crate::db::tenancy::Tenancy;

/// This statement's values are bound, so they stay text and do not show in `pg_stat_activity`.
const SET: &str = "SELECT pg_catalog.set_config($1, $2, true) /* adaptive-pg-mcp */";
/// Tells the queries of the discovery tools to give no estimate that counts other tenants' rows.
const FOR_TENANT: &str = "SET LOCAL apm.for_tenant = on";
/// How far Postgres's clock may be ahead of ours, in seconds.
const SLACK: i64 = 60;
/// Postgres keeps 63 bytes, and the call's id has to fit.
const LONGEST_CALLER: usize = 30;

pub(in crate::db) struct CallerSettings<'a> {
    pub caller: &'a PrincipalId,
    pub call_id: Option<&'a str>,
    /// How long the transaction may yet wait to begin, as it can behind a pooler.
    pub time_left: Duration,
    pub tenancy: Option<Tenancy<'a>>,
    pub origin: Origin,
}

impl CallerSettings<'_> {
    pub fn queue(&self, outbox: &mut Outbox, login: &Login) {
        if let Some(id) = self.call_id.filter(|_| !login.session.names_application) {
            // A plain `SET` costs less than a query with a bound value. The name keeps no character, such
            // as `'`, that could end the string.
            let plain =
                |c: char| if c.is_ascii_alphanumeric() || " _-.@".contains(c) { c } else { '?' };
            let caller =
                String::from_iter(self.caller.caller().chars().take(LONGEST_CALLER).map(plain));
            send(outbox, &format!("SET LOCAL application_name = '{NAME} {caller} {id}'"));
        }
        let context = self.caller.context();
        let mut set = |name: &str, value: &str| send_with(outbox, SET, &[Some(name), Some(value)]);
        context.iter().for_each(|(name, value)| set(name, value));
        if let Some(key) = login.context_key.as_ref().filter(|_| !context.is_empty()) {
            let expires = calendar::seconds() + self.time_left.as_secs() as i64 + SLACK;
            let context = Value::from_iter(
                context.iter().map(|(name, value)| (name.clone(), Value::from(&**value))),
            );
            let text = json!({"context": context, "expires": expires}).to_string();
            set("apm.context", &text);
            set("apm.signature", &signature(key, &text));
        }
        if let Some(tenancy) = self.tenancy {
            match self.origin {
                // Every transaction begins here, so no text of the caller's is even parsed before this.
                Origin::Verbatim => tenancy.queue_guard(outbox),
                Origin::Generated => send(outbox, FOR_TENANT),
            }
        }
    }
}

fn signature(key: &ContextKey, text: &str) -> String {
    let mac =
        Hmac::<Sha256>::new_from_slice(key.0.as_bytes()).expect("HMAC takes a key of any length");
    random::hex(&mac.chain_update(text).finalize().into_bytes())
}
