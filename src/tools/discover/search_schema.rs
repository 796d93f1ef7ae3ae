//! `search_schema`: from keywords or a question to the tables, keys and values that it needs.

use std::cmp::Reverse;

use crate::base::error::Result;
use crate::config::FreeSql;
use crate::db::{Ident, Rows};
use crate::schema::map::model::Map;
use crate::schema::map::samples::MOST_PAGES;
use crate::schema::search::matches::Matches;
use crate::schema::search::order::{self, Pick};
use crate::schema::search::page::Page;
use crate::schema::search::question::Question;
use crate::tools::arguments::{self, Arguments, expected};
use crate::tools::context::Context;
use crate::tools::definition::{Definition, Instruction, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::lookup::{MOST_NAMES, NO_TABLES, map_view};
use crate::tools::discover::not_granted::with_note;
use crate::tools::output::Output;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "search_schema",
    description: "Start here. Finds the tables for a question, with their columns, keys (~> if \
        inferred) and stored values.",
    arguments: || {
        vec![
            schema::optional("query", schema::string("Keywords or the whole question.")),
            schema::optional("schema", schema::text()),
            schema::optional("limit", schema::count()),
        ]
    },
    instruction: Some(Instruction {
        rank: 10,
        line: "Start with search_schema: give it the question, and it shows the tables, keys and values.",
    }),
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Read(|context, arguments| Box::pin(with_note(context, run(context, arguments)))),
    after_refusal: |_, _| None,
    has_view: false,
    subject: |_| None,
};

const LONGEST_QUERY: usize = 2000;
/// No row is shorter, which bounds how many tables are worth describing.
const SHORTEST_ROW: usize = 25;
/// The most tables whose values are searched, and the most pages of them. Fewer where the map itself
/// takes long to load.
const SEARCHED: [(usize, u64); 2] = [(250, 2000), (40, 400)];
const LARGE_MAP: usize = 2000;

const COLUMNS: [(&str, &str); 5] = [
    ("schema", "text"),
    ("name", "text"),
    ("kind", "text"),
    ("estimated_rows", "int8"),
    ("columns", "text"),
];

const MORE: &str =
    "More tables match. For more, raise limit; for others, give schema or other words.";
const NO_WORDS: &str = "query has no word that could name something, so these are the largest tables. \
    Try the things that it is about, such as: customer invoice.";

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let query = arguments.optional("query", |value| match arguments::text(value)? {
        text if text.chars().count() > LONGEST_QUERY => Err(expected("at most 2,000 characters")),
        text => Ok(text),
    })?;
    let schema = arguments.optional("schema", arguments::name)?;
    let (schema, target) = (schema.as_ref().map(Ident::as_str), &context.target);
    let most_rows = (target.limits.rows as usize).min(target.limits.bytes / SHORTEST_ROW);
    let limit = arguments::amount(arguments, "limit")?.map(|limit| limit.min(most_rows));
    let question = Question::new(query.as_deref().unwrap_or_default());

    let map_view = map_view(context, schema).await?;
    let map = &map_view.map;
    let is_here = |name: &str| schema.is_none_or(|schema| schema == name);
    let tables = map.tables.iter().map(|table| {
        is_here(&table.schema)
            && !map.is_folded(table, schema)
            && (schema.is_some() || !table.is_internal)
    });
    let functions =
        map.functions.iter().map(|it| context.visibility.functions && is_here(&it.schema));
    let listed = Vec::from_iter(tables.chain(functions));
    let mut largest = Vec::from_iter((0..map.tables.len()).filter(|&table| listed[table]));
    largest.sort_by_key(|&table| {
        (map.tables[table].is_of_extension, Reverse(map.tables[table].estimated_rows))
    });

    let searched =
        if question.terms.is_empty() { Vec::new() } else { worth_searching(map, &largest) };
    let samples = map_view.recent_samples(target, &searched).await?;
    let matches = Matches::new(&map_view, &question, &listed, &samples);
    let picks = match question.terms.is_empty() {
        true => Vec::from_iter(largest.iter().take(most_rows + 1).map(|&item| Pick {
            item,
            is_needed: false,
            is_match: true,
        })),
        false => order::picks(map, &matches, &listed, limit),
    };
    // The first filling tells whose values to read afresh, and the second shows only those.
    let page = Page {
        map,
        question: &question,
        matches: &matches,
        listed: &listed,
        most_bytes: target.limits.bytes,
        limit,
    };
    let described = page.fill(&picks, &samples, |_| true).described;
    let tables = described.iter().copied().filter(|&item| item < map.tables.len());
    let samples = map_view.fresh_samples(target, &Vec::from_iter(tables.take(MOST_NAMES))).await?;
    let filled = page.fill(&picks, &samples, |item| described.contains(&item));

    let rows = Rows::new(target.limits.rows, target.limits.bytes);
    let mut output = Output::made(&COLUMNS, rows, filled.rows, "Narrow it with query or schema.");
    let has_more = filled.has_more || order::has_left_out(&picks, &matches);
    if has_more && !std::mem::replace(&mut output.truncated, true) {
        output.add_note(MORE.into());
    }
    if filled.is_shortened {
        output.add_note("describe_table has all columns of a line that ends in ….".into());
    }
    if largest.is_empty() {
        return Ok(output.or_note(NO_TABLES));
    }
    if query.is_some() && question.terms.is_empty() {
        output.add_note(NO_WORDS.into());
    }
    let names = Vec::from_iter(
        largest.iter().take(MOST_NAMES).map(|&table| map.tables[table].name.as_str()),
    );
    Ok(output.or_note(&format!(
        "No table matches. Try other words, in the language of the names. The largest are: {}.",
        names.join(", ")
    )))
}

/// The tables whose values help to rank. Those that others refer to come first, since that is where
/// names and codes are kept, and then the largest.
fn worth_searching(map: &Map, largest: &[usize]) -> Vec<usize> {
    let (most, mut pages) = SEARCHED[usize::from(map.tables.len() > LARGE_MAP)];
    let has_text =
        |&table: &usize| map.tables[table].columns.iter().any(|column| column.r#type.is_text());
    let mut tables = Vec::from_iter(largest.iter().copied().filter(has_text));
    tables.sort_by_key(|&table| {
        let is_referred_to = map.neighbours(table).len() > map.links_from(table).count();
        (map.tables[table].estimated_rows == Some(0), !is_referred_to)
    });
    tables.truncate(most);
    tables.retain(|&table| {
        // Statistics stand in for the pages of a large table, and cost about what a few pages do.
        let cost = Some(map.tables[table].pages).filter(|pages| *pages <= MOST_PAGES).unwrap_or(4);
        pages.checked_sub(cost).inspect(|left| pages = *left).is_some()
    });
    tables
}
