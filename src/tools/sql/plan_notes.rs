//! What the note of `explain` says is wrong with a plan.

use crate::base::json::Json;
use crate::db::{Param, Sql};
use crate::schema::plans::faults::{self, Fault};
use crate::schema::plans::indexes::{self, Statement};
use crate::tools::context::Context;
use crate::tools::discover::index_advice::maintain_call;
use crate::tools::discover::lookup::extension_schema;

const MOST_INDEXES: usize = 2;

pub fn faults(context: &Context, lines: &[String]) -> Vec<String> {
    let sentence = |fault| match fault {
        Fault::Estimate { step, expected, found } => format!(
            "The estimate for {step} is far off, {expected:.0} rows for {found:.0}: run ANALYZE on the table{}, \
             and if that does not help, CREATE STATISTICS on the columns of its conditions.",
            if context.toolbox.has("maintain") { " with maintain" } else { "" }
        ),
        Fault::Waste { step, read, kept } => {
            format!("{step} throws most rows away: it keeps {kept:.0} of {read:.0}.")
        }
        Fault::Spill { step, megabytes } => {
            format!(r#"{step} spilled to disk: try settings {{"work_mem": "{megabytes}MB"}}."#)
        }
    };
    faults::of(lines).into_iter().map(sentence).collect()
}

/// A failure only costs the advice.
pub async fn indexes(context: &Context<'_>, statement: &Sql, lines: &[String]) -> Vec<String> {
    let could_gain =
        ["Seq Scan", "Sort", "Filter"].iter().any(|it| lines.iter().any(|line| line.contains(it)));
    // The statistics behind the advice are those of all tenants.
    if !could_gain || context.target.has_context() {
        return Vec::new();
    }
    let value = |(param, number): (&Param, usize)| match param {
        Param::Text(text) => Some((number, text.clone())),
        Param::List(list) => Some((number, Param::array_literal(Json::borrow(list))?)),
        Param::Null => None,
    };
    let values = statement.params().iter().zip(1..).filter_map(value).collect();
    let statements = [Statement { text: statement.as_str(), values, weight: 1.0 }];
    let hypopg = extension_schema(context, "hypopg").await.ok().flatten();
    let findings = indexes::advise(&context.target, &statements, hypopg.as_ref()).await;
    let sentence = |advice: indexes::Advice| {
        let saving = advice.saving.map_or("untried, for want of HypoPG".into(), |saving| {
            format!("{:.0}% less estimated cost", (saving * 100.0).floor())
        });
        let call = maintain_call(&advice.index).to_string();
        let way = context.can_maintain().then(|| format!(" maintain builds it with {call}"));
        format!("Index to try ({saving}): {}.{}", advice.index.statement(), way.unwrap_or_default())
    };
    findings.into_iter().flat_map(|it| it.advice).take(MOST_INDEXES).map(sentence).collect()
}
