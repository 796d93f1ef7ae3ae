//! The check `missing_indexes`.

use serde_json::{Value, json};

use super::finding::{Finding, Severity};
use super::lookup::extension_schema;
use super::workload::Recurring;
use crate::base::error::Result;
use crate::schema::plans::indexes::{self, Advice, Index, Statement};
use crate::tools::context::Context;

pub const MOST_STATEMENTS: u64 = 50;

pub fn maintain_call(index: &Index) -> Value {
    let (table, definition) = (&index.table, index.definition());
    json!({"action": "create_index", "schema": table.schema, "table": table.table, "definition": definition})
}

pub async fn findings(context: &Context<'_>, workload: &[Recurring]) -> Result<Vec<Finding>> {
    let statements = workload.iter().map(|it| Statement {
        text: &it.text,
        values: Default::default(),
        weight: it.milliseconds,
    });
    let hypopg = extension_schema(context, "hypopg").await?;
    let found =
        indexes::advise(&context.target, &Vec::from_iter(statements), hypopg.as_ref()).await?;
    let finding = |Advice { index, statements, saving }: &Advice| {
        let time: f64 = statements.iter().map(|&at| workload[at].milliseconds).sum();
        let effect = match saving {
            Some(saving) => {
                format!("saves {:.0}% of the estimated cost of", (saving * 100.0).floor())
            }
            None => "is untried, for want of HypoPG, and may speed up".into(),
        };
        let served = match statements.len() {
            1 => format!("a statement that took {time:.0} ms"),
            count => format!("{count} statements that took {time:.0} ms, such as"),
        };
        Finding {
            severity: Severity::Warning,
            text: format!(
                "An index on {} {effect} {served}: {}",
                index.table,
                workload[statements[0]].shown()
            ),
            advice: format!("{}\n{}", index.statement(), maintain_call(index)),
        }
    };
    let mut findings = Vec::from_iter(found.advice.iter().map(finding));
    findings.extend((found.unplanned > 0).then(|| {
        let text = format!("Not checked: {} statements that Postgres does not plan on this login as they are kept.", found.unplanned);
        Finding::info(text, "If slow_statements shows one that matters, call explain with real values.")
    }));
    Ok(findings)
}
