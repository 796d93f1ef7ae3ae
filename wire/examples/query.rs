//! Runs one statement and prints its rows, without ever holding a value over 1 KiB.
//!
//! ```text
//! cargo run -p adaptive-pg-wire --example query -- postgres://app@localhost/shop 'TABLE orders'
//! ```

use adaptive_pg_wire::{Config, Connector, Field, Message};

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match &arguments[..] {
        [dsn, sql] => query(dsn, sql).await,
        _ => Err("usage: query CONNECTION_STRING SQL".into()),
    };
    u8::from(outcome.inspect_err(|error| eprintln!("{error}")).is_err()).into()
}

async fn query(dsn: &str, sql: &str) -> Result<(), Box<dyn std::error::Error>> {
    let connector = Connector::new(Config::parse(dsn)?);
    let mut connection = connector.connect(None).await?;
    connection.outbox().statement(sql, &[])?;
    connection.outbox().copy_fail();
    connection.outbox().sync();
    loop {
        match connection.message().await? {
            Message::DataRow { fields } => {
                let mut row = Vec::new();
                for _ in 0..fields {
                    row.push(match connection.field(1024).await? {
                        Field::Null => "NULL".to_owned(),
                        Field::Value(text) => format!("{:?}", String::from_utf8_lossy(text)),
                        Field::TooLarge(length) | Field::Clipped(_, length) => {
                            format!("({length} bytes)")
                        }
                    });
                }
                println!("{}", row.join("\t"));
            }
            Message::ErrorResponse(error) => return Err(error),
            Message::ReadyForQuery => break,
            _ => {}
        }
    }
    connection.close().await;
    Ok(())
}
