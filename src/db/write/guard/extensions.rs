//! Guards against the extensions that change rows where Postgres's counters do not see them.
//!
//! Citus keeps a distributed table's rows in shards on other nodes. The table that a statement names stays
//! empty, so as with a foreign table, a lock is the only local sign of a write.

use serde::Deserialize;

use super::stats::WriteStats;
use crate::base::names::TableName;
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::pipeline::send;
use crate::db::session::exchange::Exchange;
use crate::db::session::reply::{self, One, Reply};
use crate::db::write::structure::losses::Damage;

const EXTENSIONS: &str = include_str!("extensions.sql");
const DISTRIBUTED_TABLES: &str = include_str!("distributed_tables.sql");
/// Citus can hand a whole function to another node, and then no table is locked here.
const HAS_REACHED_NODES: &str =
    "SELECT transaction_number <> 0 FROM pg_catalog.get_current_transaction_id()";

#[derive(Clone, Copy, Default)]
pub struct Extensions {
    has_citus: bool,
    tells_of_nodes: bool,
}

/// A row of [`DISTRIBUTED_TABLES`].
#[derive(Deserialize)]
struct Distributed {
    oid: u32,
    name: TableName,
    is_written: bool,
}

pub struct ExtensionsReply(Reply<One<(bool, bool, Option<String>)>>);

impl ExtensionsReply {
    pub fn queue(exchange: &mut Exchange) -> Self {
        Self(reply::row(exchange.outbox(), EXTENSIONS, &[]))
    }

    /// Makes only the setting that comes with the question.
    pub fn queue_setting(exchange: &mut Exchange) {
        send(exchange.outbox(), EXTENSIONS);
    }

    pub async fn read(self, exchange: &mut Exchange<'_>) -> Result<Extensions, Fault> {
        let (has_citus, tells_of_nodes, _) = self.0.read(exchange).await?;
        Ok(Extensions { has_citus, tells_of_nodes })
    }
}

impl Extensions {
    /// Refuses a write that may have changed or destroyed rows in shards. A plain definition that damages no
    /// distributed table passes, such as `ADD COLUMN`. Only on Citus does this take a round trip.
    pub async fn leaves_shards_alone(
        self,
        exchange: &mut Exchange<'_>,
        stats: &WriteStats<'_>,
        damage: &Damage,
    ) -> Result<(), Fault> {
        if !self.has_citus {
            return Ok(());
        }
        let is_definition = stats.is_definition();
        let asks_nodes = self.tells_of_nodes && !is_definition;
        let outbox = exchange.outbox();
        let locked = reply::pinned_rows::<Distributed>(outbox, DISTRIBUTED_TABLES, &[]);
        let nodes = asks_nodes.then(|| reply::pinned_rows(outbox, HAS_REACHED_NODES, &[]).one());
        exchange.sync();
        let locked = locked.read(exchange).await?;
        let (has_reached_nodes,) = match nodes {
            Some(nodes) => nodes.read(exchange).await?,
            None => (false,),
        };

        let is_at_risk =
            |it: &&Distributed| it.is_written || !is_definition || damage.contains_key(&it.oid);
        let catalog = TableName::new("pg_catalog", "pg_dist_partition");
        let what = match locked.iter().find(is_at_risk) {
            Some(table) => format!("a distributed table ({})", table.name.within(stats.visible)),
            None if stats.tables.iter().any(|it| it.name == catalog && it.counts[2] > 0) => {
                "a distributed table that it drops".into()
            }
            None if has_reached_nodes => "the other nodes that it has reached".into(),
            None => return Ok(()),
        };
        Err(Fault::refused(
            Refusal::RemoteShards,
            format!(
                "the statement may change rows in the shards of {what}, where they cannot be \
                 counted. A person has to run it, as with psql."
            ),
        ))
    }
}
