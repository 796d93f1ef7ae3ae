//! `execute_batch`: several statements of the caller's, as one write.

use serde_json::json;

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::config::FreeSql;
use crate::db::{Intent, Sql, Write};
use crate::tools::advice::Toolbox;
use crate::tools::arguments::Arguments;
use crate::tools::definition::{Definition, Instruction, SqlAuthor, Subject, Work, Writing};
use crate::tools::sql::statement;
use crate::tools::{arguments, schema};

pub const TOOL: Definition = Definition {
    name: "execute_batch",
    description: |limits| {
        let purpose = "Runs several statements as execute_sql does, all or nothing, under one set \
            of limits. Returns the last one's rows. rowsAffected is the total.";
        schema::write_description(purpose, limits)
    },
    arguments: || {
        let item = json!({"sql": statement::sql().schema, "params": statement::params().schema});
        vec![schema::required("statements", schema::records(item, &["sql"]))]
    },
    instruction: Some(Instruction {
        rank: 70,
        line: "execute_batch applies several writes together or not at all.",
    }),
    needs: FreeSql::ReadWrite,
    sql_author: SqlAuthor::Caller,
    work: Work::WriteRows(Writing {
        plan: |_, arguments| Box::pin(async { plan(arguments) }),
        advise: |context, write, error| Box::pin(statement::advise_write(context, write, error)),
    }),
    after_refusal,
    subject,
};

const MAX_BATCH: usize = 1000;

fn plan(arguments: &Arguments) -> Result<Write> {
    Ok(Write::new(batch(arguments)?, Intent::Rows))
}

fn batch(arguments: &Arguments) -> Result<Vec<Sql>> {
    let statements = arguments.some_items("statements", |item| {
        arguments::record(item, &["sql", "params"], |mut keys| {
            keys.drop_empty(|key| key == "params");
            statement::read(&keys)
        })
    })?;
    if statements.len() > MAX_BATCH {
        return Err(ToolError::invalid(format!("statements: expected at most {MAX_BATCH}.")));
    }
    Ok(statements)
}

fn after_refusal(refusal: Refusal, _: &Toolbox) -> Option<String> {
    match refusal {
        Refusal::TwoStatements => Some("Give each statement an item of its own.".into()),
        _ => None,
    }
}

fn subject(arguments: &Arguments) -> Option<Subject> {
    let statements = batch(arguments).ok()?;
    Some(Subject::Sql(statements.iter().map(Sql::as_str).collect::<Vec<_>>().join(";\n")))
}
