//! One module per job. Each makes the data that it needs, so it can run alone.

mod caps;
mod discovery;
mod heavy;
mod http;
mod idle;
mod import;
mod indexes;
mod jobs;
mod large;
mod latency;
mod link;
mod migrations;
mod soak;
mod start;
mod teams;
mod tools;
mod undo;
mod wire;
mod writes;

use crate::report::Report;
use crate::stage::Stage;

type Section = fn(&Stage) -> Report;

/// Those that leave the system much to write to disk come late.
pub const SECTIONS: [(&str, Section); 24] = [
    ("start", start::run),
    ("one-row", latency::one_row),
    ("many-rows", latency::many_rows),
    ("one-write", latency::one_write),
    ("link", link::run),
    ("large", large::run),
    ("heavy", heavy::run),
    ("tools", tools::run),
    ("idle", idle::run),
    ("wire", wire::run),
    ("http", http::run),
    ("teams", teams::run),
    ("soak", soak::run),
    ("writes", writes::run),
    ("undo", undo::run),
    ("export", jobs::export),
    ("import", import::run),
    ("indexes", indexes::run),
    ("rehearsal", undo::rehearsal),
    ("large-undo", undo::large),
    ("migrations", migrations::run),
    ("bulk", jobs::bulk),
    ("discovery", discovery::run),
    ("caps", caps::run),
];

/// Flags under which no result is cut.
const UNCAPPED: &str = "-rows 2000000 -bytes 1000000000";
