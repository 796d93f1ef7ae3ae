//! What to try after a refusal. It names only tools that the caller has, and that would work.

use crate::base::refusal::Refusal;

/// `tool` is the one that refused. `has` says whether the caller may use a tool.
pub fn after(refusal: Refusal, tool: &str, has: impl Fn(&str) -> bool) -> Option<String> {
    let offer = |purpose: &str, tools: &[&str]| {
        let own: Vec<_> = tools.iter().copied().filter(|name| has(name)).collect();
        (!own.is_empty()).then(|| format!("{purpose}, use {}.", own.join(" or ")))
    };
    let table_tools = ["insert_rows", "update_rows", "delete_rows"];
    let sentences = match (refusal, tool) {
        (Refusal::TwoStatements, "execute_batch") => {
            vec![Some("Give each statement an item of its own.".into())]
        }
        (Refusal::TwoStatements | Refusal::TransactionControl, "execute_ddl") => vec![Some(
            "To apply several changes of structure together, put them into one block: \
             DO $$ BEGIN …; …; END $$."
                .into(),
        )],
        (Refusal::TwoStatements | Refusal::TransactionControl, "execute_sql") => {
            vec![offer("To change rows with several statements together", &["execute_batch"])]
        }
        (Refusal::ReadOnly, _) => vec![
            offer("To change rows", &[&["execute_sql"][..], &table_tools].concat()),
            offer("To change structure", &["execute_ddl"]),
        ],
        (Refusal::ChangesStructure, _) => vec![
            offer("For DDL", &["execute_ddl"]),
            offer("If it is a trigger of the table that changes structure", &table_tools),
        ],
        (Refusal::NoStructure, _) => {
            vec![offer("To change rows", &["execute_sql"]), offer("To read them", &["query_sql"])]
        }
        _ => Vec::new(),
    };
    let sentences: Vec<_> = sentences.into_iter().flatten().collect();
    (!sentences.is_empty()).then(|| sentences.join(" "))
}
