//! `join_path`: the shortest ways over foreign keys, as clauses ready to run.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::base::error::{Result, ToolError};
use crate::base::text::quoted;
use crate::config::FreeSql;
use crate::db::{Param, Rows, Sql};
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::definition::{Definition, Instruction, SqlAuthor, Work};
use crate::tools::discover::lookup::{no_table, scope};
use crate::tools::discover::smallest_trees::{Graph, Trees};
use crate::tools::output::Output;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "join_path",
    description: |limits| {
        let purpose = "Gives the shortest FROM … JOIN clauses that connect tables over foreign \
            keys. fans_out: rows of the first table can repeat.";
        schema::read_description(purpose, limits)
    },
    arguments: || {
        vec![schema::required("tables", schema::strings("Two or more, as name or schema.name."))]
    },
    instruction: Some(Instruction { rank: 20, line: "join_path writes the joins between tables." }),
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    work: Work::Read(|context, arguments| Box::pin(run(context, arguments))),
    after_refusal: |_, _| None,
    subject: |_| None,
};

const MOST_TABLES: usize = 14;
const MOST_WAYS: usize = 10;

/// `$3` holds the names that the call gave.
const TABLES: &str = with_visible!(
    "SELECT t.oid::int8, nspname, relname, quote_ident(nspname), quote_ident(relname),
      CASE WHEN NOT has_table_privilege(t.oid, 'SELECT') THEN (
        SELECT json_agg(quote_ident(a.attname)) FROM pg_attribute a WHERE",
    usable_column!(),
    "AND has_column_privilege(t.oid, a.attnum, 'SELECT')) END,
      CASE WHEN relispartition THEN to_json(ARRAY(
        SELECT relid::int8 FROM pg_partition_ancestors(t.oid) WHERE relid <> t.oid)) END,
      relkind <> 'p' AND t.oid IN (SELECT inhparent FROM pg_inherits),
      CASE WHEN relname::text = ANY ($3::text[]) OR quote_ident(relname) = ANY ($3)
        THEN to_regclass(quote_ident(relname))::oid = t.oid END
    FROM visible t WHERE NOT is_system AND has_any_column_privilege(t.oid, 'SELECT')
    ORDER BY nspname, relname"
);

/// Every key as it was declared, without its copies for partitions. [`Schema::new`] leaves out
/// those that may not be used. The operator is the key's own, which for an extension's type may
/// be off the login's path. Between two collations other than the default, Postgres will not choose.
const KEYS: &str = "SELECT conrelid::int8, confrelid::int8,
      CASE WHEN pg_partition_root(conrelid) <> conrelid THEN (
        SELECT json_agg(relid::int8) FROM pg_partition_ancestors(conrelid)) END,
      (SELECT json_agg(json_build_array(
          quote_ident(a.attname),
          (SELECT CASE WHEN pg_operator_is_visible(o.oid)
                OR NOT has_schema_privilege(oprnamespace, 'USAGE') THEN oprname::text
              ELSE format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) END
            FROM pg_operator o WHERE o.oid = conppeqop[i]),
          quote_ident(b.attname),
          CASE WHEN a.attcollation NOT IN (0, 100) AND b.attcollation NOT IN (0, 100, a.attcollation)
            THEN ' COLLATE ' || b.attcollation::regcollation ELSE '' END))
        FROM generate_subscripts(conkey, 1) i,
          LATERAL (SELECT attname, attcollation FROM pg_attribute
            WHERE attrelid = conrelid AND attnum = conkey[i] LIMIT 1) a,
          LATERAL (SELECT attname, attcollation FROM pg_attribute
            WHERE attrelid = confrelid AND attnum = confkey[i] LIMIT 1) b),
      (SELECT true FROM pg_index WHERE indrelid = conrelid AND indisunique AND indisvalid
        AND indpred IS NULL AND (indkey::int2[])[0:indnkeyatts - 1] <@ conkey LIMIT 1) IS NOT NULL
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 ORDER BY conname, oid";

/// How a key with a `PERIOD` compares its last column. It can match many rows either way.
const OVERLAPS: &str = "&&";

#[derive(Deserialize)]
struct Table {
    oid: u32,
    schema: String,
    name: String,
    quoted_schema: String,
    quoted_name: String,
    /// The columns that the login may read, unless it may read all.
    readable: Option<Vec<String>>,
    /// The tables that it is a partition of.
    ancestors: Option<Vec<u32>>,
    /// Other tables inherit from it, and no unique index covers their rows.
    is_inherited: bool,
    /// If the call gave its bare name and the login's path has that name: whether it is this table.
    is_first_on_path: Option<bool>,
}

#[derive(Deserialize)]
struct Key {
    from: u32,
    to: u32,
    /// If `from` is a partition: it and its ancestors, upwards.
    lineage: Option<Vec<u32>>,
    /// A referring column, an operator, the column referred to, and any `COLLATE`.
    comparisons: Vec<[String; 4]>,
    /// At most one row refers to each row.
    is_unique: bool,
}

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let names = arguments.some_items("tables", arguments::text)?;
    if !(2..=MOST_TABLES).contains(&names.len()) {
        return Err(ToolError::invalid(format!("tables: expected 2 to {MOST_TABLES} tables.")));
    }
    let given = Param::array(names.iter().filter(|name| !name.contains('\0')));
    let tables: Vec<Table> = context.target.fetch(scope(context, TABLES, [given])).await?;
    let mut nodes: Vec<_> = tables.iter().collect();
    let mut wanted = Vec::new();
    for name in &names {
        let mut node = resolve(context, &tables, name)?;
        // A table named twice is joined to itself, so it stands in the graph twice.
        if wanted.contains(&node) {
            nodes.push(nodes[node]);
            node = nodes.len() - 1;
        }
        wanted.push(node);
    }
    let keys: Vec<Key> = context.target.fetch(Sql::new(KEYS)).await?;

    let schema = Schema::new(nodes, &wanted, &keys);
    let trees = context.target.computing(schema.graph.connect(wanted[0], &wanted[1..])).await?;
    let trees = trees.ok_or_else(|| {
        ToolError::invalid("tables: too many for a schema of this size. Connect fewer per call.")
    })?;
    let mut ways = schema.ways(&trees, &|tree| !schema.is_idle(tree));
    if ways.is_empty() {
        ways = schema.ways(&trees, &|_| true);
    }
    let limits = context.target.limits;
    let rows = Rows::new(limits.rows.min(MOST_WAYS as u32), limits.bytes);
    let columns = [("from", "text"), ("fans_out", "bool")];
    let output = Output::made(&columns, rows, ways, "Add a table that the way should pass.");
    Ok(output.or_note("No foreign keys connect these tables. search_schema shows their columns."))
}

/// A bare name is the first table on the login's path, then that in `public`, or else the only one
/// of that name, in any case. If the path leads to a table that is hidden, no other stands in.
fn resolve(context: &Context, tables: &[Table], wanted: &str) -> Result<usize> {
    let find = |matches: &dyn Fn(&Table) -> bool| {
        Vec::from_iter((0..tables.len()).filter(|&index| matches(&tables[index])))
    };
    let find_bare = |matches: &dyn Fn(&Table) -> bool| {
        find(&|table| table.is_first_on_path != Some(false) && matches(table))
    };
    let is_named = |table: &Table, name: &str| name == table.name || name == table.quoted_name;
    let is_qualified = |table: &Table| {
        [&table.schema, &table.quoted_schema].iter().any(|schema| {
            let name = wanted.strip_prefix(*schema).and_then(|rest| rest.strip_prefix('.'));
            name.is_some_and(|name| is_named(table, name))
        })
    };
    let candidates = [
        find(&is_qualified),
        find_bare(&|table| table.is_first_on_path == Some(true) && is_named(table, wanted)),
        find_bare(&|table| table.schema == "public" && is_named(table, wanted)),
        find_bare(&|table| is_named(table, wanted)),
        find_bare(&|table| table.name.eq_ignore_ascii_case(wanted)),
    ];
    match candidates.iter().find(|found| !found.is_empty()).map(Vec::as_slice) {
        Some(&[only]) => Ok(only),
        Some(several) => {
            let several = several.iter().take(10).map(|&index| &tables[index]);
            let names: Vec<_> = several.map(Table::qualified_name).collect();
            Err(ToolError::invalid(format!(
                "{} fits several tables. Write one of: {}.",
                quoted(wanted),
                names.join(", ")
            )))
        }
        None => {
            let parts = wanted.split_once('.');
            let (schema, name) =
                parts.map_or((None, wanted), |(schema, name)| (Some(schema), name));
            if !context.permit.has_table(schema, name) {
                return Err(context.permit.refuse_table(schema, name));
            }
            Err(no_table(wanted, tables.iter().map(|table| (&*table.schema, &*table.name))))
        }
    }
}

impl Table {
    fn qualified_name(&self) -> String {
        format!("{}.{}", self.quoted_schema, self.quoted_name)
    }

    fn may_read(&self, column: &String) -> bool {
        self.readable.as_ref().is_none_or(|readable| readable.contains(column))
    }
}

struct Schema<'a> {
    nodes: Vec<&'a Table>,
    /// The referring node, the node referred to, and their key.
    edges: Vec<(usize, usize, &'a Key)>,
    graph: Graph,
}

impl<'a> Schema<'a> {
    /// A partition is used only if it is `wanted`, since a way through it would lose the rows of
    /// its siblings. Then it has its ancestors' keys. A key of its own serves the whole table too.
    fn new(nodes: Vec<&'a Table>, wanted: &[usize], keys: &'a [Key]) -> Self {
        let mut by_oid = HashMap::<_, Vec<_>>::new();
        for (node, table) in nodes.iter().enumerate() {
            let ancestors = table.ancestors.iter().filter(|_| wanted.contains(&node)).flatten();
            for oid in ancestors.chain([&table.oid]) {
                by_oid.entry(*oid).or_default().push(node);
            }
        }
        let of = |oid| by_oid.get(&oid).into_iter().flatten().copied();
        let (mut edges, mut seen) = (Vec::new(), HashSet::new());
        for key in keys {
            let is_visible = |oid: &&u32| of(**oid).any(|node| nodes[node].oid == **oid);
            let whole = key.lineage.iter().flatten().rfind(is_visible).unwrap_or(&key.from);
            for from in of(*whole).chain(of(key.from).filter(|node| wanted.contains(node))) {
                let is_usable = |&to: &usize| {
                    let may_read =
                        |[a, _, b, _]: &[_; 4]| nodes[from].may_read(a) && nodes[to].may_read(b);
                    to != from
                        && key.comparisons.iter().all(may_read)
                        && seen.insert((from, to, &key.comparisons))
                };
                edges.extend(of(key.to).filter(is_usable).map(|to| (from, to, key)));
            }
        }
        let graph = Graph::new(nodes.len(), edges.iter().map(|&(from, to, _)| (from, to)));
        Self { nodes, edges, graph }
    }

    /// Whether a tree follows one key of a table twice, which only pairs a row with itself.
    fn is_idle(&self, tree: &[usize]) -> bool {
        let mut followed = HashSet::new();
        let mut edges = tree.iter().map(|&edge| self.edges[edge]);
        edges.any(|(from, _, key)| !followed.insert((from, std::ptr::from_ref(key))))
    }

    /// Clauses, one more than are shown at most. Those that cannot fan out are sought first, or
    /// the many ways through a hub such as `users` would crowd them out.
    fn ways(&self, trees: &Trees, is_wanted: &dyn Fn(&[usize]) -> bool) -> Vec<(String, bool)> {
        let (mut seen, mut shapes, mut ways) = (HashSet::new(), HashSet::new(), Vec::new());
        for may_fan_out in [false, true] {
            let mut found = trees.by(|node, edge| may_fan_out || !self.fans_out(node, edge));
            while ways.len() <= MOST_WAYS
                && let Some(tree) = found.find(|tree| is_wanted(tree) && seen.insert(tree.clone()))
            {
                if shapes.insert(self.shape(trees.root, None, &tree)) {
                    ways.push(self.clause(trees.root, &tree));
                }
            }
        }
        ways
    }

    /// A text that is the same for trees which join the same rows. The copies of a table that is
    /// named again can swap places, two tables can each refer to the other by the same columns,
    /// and a key can be declared twice with its columns in another order.
    fn shape(&self, node: usize, by: Option<usize>, tree: &[usize]) -> String {
        let mut parts = Vec::new();
        if let Some((from, _, key)) = by.map(|edge| self.edges[edge]) {
            let pair = |[a, _, b, _]: &[String; 4]| match from == node {
                true => format!("{a}={b}"),
                false => format!("{b}={a}"),
            };
            parts.extend(key.comparisons.iter().map(pair));
        }
        let onward = self.onward(node, by, tree);
        parts.extend(onward.map(|(next, edge)| self.shape(next, Some(edge), tree)));
        parts.sort();
        format!("{}({})", self.nodes[node].oid, parts.join(","))
    }

    /// The nodes that a tree reaches from `node`, which it came to `by` an edge, with their edges.
    fn onward(
        &self,
        node: usize,
        by: Option<usize>,
        tree: &[usize],
    ) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let neighbours = self.graph.neighbours(node).iter().copied();
        neighbours.filter(move |(_, edge)| Some(*edge) != by && tree.binary_search(edge).is_ok())
    }

    /// Whether joining `node` by `edge` can repeat the rows joined so far.
    fn fans_out(&self, node: usize, edge: usize) -> bool {
        let (table, (from, _, key)) = (self.nodes[node], self.edges[edge]);
        let is_unique = key.is_unique && (key.lineage.is_none() || table.oid == key.from);
        let overlaps = key.comparisons.iter().any(|[_, operator, ..]| operator == OVERLAPS);
        node == from && !is_unique || table.is_inherited || overlaps
    }

    /// The clause for a tree of edges, and whether it can repeat rows of `root`.
    fn clause(&self, root: usize, tree: &[usize]) -> (String, bool) {
        let (mut clause, mut fans_out) = (String::new(), false);
        let (mut aliases, mut taken) = (HashMap::new(), HashSet::new());
        let mut spare = (2..).map(|number| format!("t{number}"));
        let mut stack = vec![(root, None)];
        while let Some((node, by)) = stack.pop() {
            let table = self.nodes[node];
            clause += if node == root { "FROM " } else { " JOIN " };
            clause += &table.qualified_name();
            let mut names = std::iter::once(table.quoted_name.clone()).chain(&mut spare);
            let alias = names.find(|name| taken.insert(name.clone()));
            let alias = alias.expect("numbers do not run out");
            if alias != table.quoted_name {
                clause += &format!(" AS {alias}");
            }
            aliases.insert(node, alias);
            if let Some(edge) = by {
                fans_out |= self.fans_out(node, edge);
                let (from, to, key) = self.edges[edge];
                let (from, to) = (&aliases[&from], &aliases[&to]);
                for (index, [a, operator, b, collate]) in key.comparisons.iter().enumerate() {
                    clause += if index == 0 { " ON " } else { " AND " };
                    clause += &format!("{from}.{a} {operator} {to}.{b}{collate}");
                }
            }
            stack.extend(self.onward(node, by, tree).rev().map(|(next, edge)| (next, Some(edge))));
        }
        (clause, fans_out)
    }
}
