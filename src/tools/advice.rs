//! What to try after a refusal. It names only tools that the caller has, and that would work.

use crate::base::refusal::Refusal;

/// The names of the tools that a caller has.
pub struct Toolbox<'a>(pub Vec<&'a str>);

impl Toolbox<'_> {
    /// A sentence that offers those of `tools` which the caller has, if any.
    pub fn offer(&self, purpose: &str, tools: &[&str]) -> Option<String> {
        let own: Vec<_> = tools.iter().copied().filter(|name| self.0.contains(name)).collect();
        (!own.is_empty()).then(|| format!("{purpose}, use {}.", own.join(" or ")))
    }
}

/// The advice that holds whichever tool was refused.
pub fn for_any_tool(refusal: Refusal, toolbox: &Toolbox) -> Option<String> {
    let offer = |purpose, tools: &[&str]| toolbox.offer(purpose, tools);
    let table_tools = ["insert_rows", "update_rows", "delete_rows"];
    let sentences = match refusal {
        Refusal::ReadOnly => vec![
            offer("To change rows", &[&["execute_sql"][..], &table_tools].concat()),
            offer("To change structure", &["execute_ddl"]),
        ],
        Refusal::ChangesStructure => vec![
            offer("For DDL", &["execute_ddl"]),
            offer("If it is a trigger of the table that changes structure", &table_tools),
        ],
        Refusal::NoStructure => {
            vec![offer("To change rows", &["execute_sql"]), offer("To read them", &["query_sql"])]
        }
        _ => Vec::new(),
    };
    let sentences: Vec<_> = sentences.into_iter().flatten().collect();
    (!sentences.is_empty()).then(|| sentences.join(" "))
}
