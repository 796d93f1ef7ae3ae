//! `stream CLIENT DSN SQL` reads rows of an integer, a text and a boolean, and decodes each value.
//! It prints their sum, and the wall and CPU seconds from the query to its last row.

use std::error::Error;
use std::pin::pin;
use std::time::Instant;

use adaptive_pg_wire::{Config, Connection, Connector, Field, Message};
use futures_util::TryStreamExt;
use tokio_postgres::{Client, NoTls};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [client, dsn, sql] if client == "adaptive-pg-wire" => {
            let connection = Connector::new(Config::parse(dsn)?).connect(None).await?;
            timed(ours(connection, sql)).await
        }
        [client, dsn, sql] if client == "tokio-postgres" => {
            let (client, connection) = tokio_postgres::connect(dsn, NoTls).await?;
            tokio::spawn(connection);
            timed(theirs(client, sql)).await
        }
        _ => Err("usage: stream adaptive-pg-wire|tokio-postgres DSN SQL".into()),
    }
}

async fn timed(work: impl Future<Output = Result<u64>>) -> Result<()> {
    let (started, cpu) = (Instant::now(), cpu_seconds()?);
    let sum = work.await?;
    println!("{sum} {} {}", started.elapsed().as_secs_f64(), cpu_seconds()? - cpu);
    Ok(())
}

async fn ours(mut connection: Connection, sql: &str) -> Result<u64> {
    connection.outbox().statement(sql, &[])?;
    connection.outbox().sync();
    let mut sum = 0;
    loop {
        if connection.arrived_row().is_none() {
            match connection.message().await? {
                Message::DataRow { .. } => {}
                Message::ErrorResponse(error) => return Err(error),
                Message::ReadyForQuery => return Ok(sum),
                _ => continue,
            }
        }
        for column in 0..3 {
            let field = match connection.arrived_field(usize::MAX) {
                Some(field) => field,
                None => connection.field(usize::MAX).await?,
            };
            let Field::Value(value) = field else { return Err("a value is missing".into()) };
            sum += match column {
                0 => str::from_utf8(value)?.parse()?,
                1 => str::from_utf8(value)?.len() as u64,
                _ => u64::from(value == b"t"),
            };
        }
    }
}

/// Its streaming call, with binary values and borrowed text.
async fn theirs(client: Client, sql: &str) -> Result<u64> {
    let mut rows = pin!(client.query_raw(sql, [0_i32; 0]).await?);
    let mut sum = 0;
    while let Some(row) = rows.try_next().await? {
        sum += row.get::<_, i32>(0) as u64;
        sum += row.get::<_, &str>(1).len() as u64;
        sum += u64::from(row.get::<_, bool>(2));
    }
    Ok(sum)
}

/// User and system time of this process, which Linux gives in hundredths of a second.
fn cpu_seconds() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    stat.split(' ').skip(13).take(2).map(|ticks| Ok(ticks.parse::<f64>()? / 100.0)).sum()
}
