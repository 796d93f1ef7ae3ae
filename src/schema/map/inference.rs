//! Keys that nobody has declared, from the names and types of columns within a schema.
//!
//! A column refers to the table that it is named after (`plan_id` or `plan`), or else to the table whose key
//! has its name (`isbn`), or else to the people, if it names a role (`created_by`).

use std::collections::HashMap;

use super::model::{Column, Evidence, Key, Map, Table};
use super::namesakes::Namesakes;
use super::parts::{MARKERS, Parts};
use super::words::{abbreviates, lowercase, stem};

/// Names that many tables give to unrelated columns.
const GENERIC: [&str; 8] = ["name", "value", "type", "version", "date", "title", "slug", "status"];
/// These end a table's name without changing what it holds.
const TABLE_ENDINGS: [&str; 7] = ["dim", "master", "mst", "tbl", "table", "lookup", "lkp"];
/// What another row of the same table is to a row.
const RELATIVES: [&str; 12] = [
    "parent",
    "previous",
    "prev",
    "next",
    "original",
    "source",
    "root",
    "related",
    "master",
    "duplicate",
    "manager",
    "supervisor",
];
/// Among more tables than this, a part of a name says nothing.
const MOST_CANDIDATES: usize = 50;
/// What the table of those people is called, the likeliest first.
const PEOPLE: [&str; 6] = ["user", "usr", "person", "employee", "staff", "member"];

pub fn is_key_like(column: &Column) -> bool {
    column.r#type.can_identify() && (column.is_unique || Parts::of(&column.name).marker.is_some())
}

/// What a table holds, as the words of its name.
pub fn subject_of(table: &Table) -> Vec<String> {
    let mut words = lowercase(&table.name);
    if words.len() > 1 {
        words.pop_if(|last| TABLE_ENDINGS.contains(&last.as_str()));
    }
    words
}

/// Words in a form that is the same with and without separators or a plural.
pub fn run_together(words: &[String]) -> String {
    stem(&words.concat())
}

/// The columns that seem to identify a table's rows, the likeliest first, each with whether it is
/// named after the table.
pub fn identifiers(table: &Table) -> Vec<(&Column, bool)> {
    let subject = subject_of(table);
    let endings = Vec::from_iter((0..subject.len()).map(|start| run_together(&subject[start..])));
    let (Some(whole), prefix) = (endings.first(), shared_prefix(table)) else { return Vec::new() };
    let mut found = Vec::new();
    for (position, column) in
        table.columns.iter().enumerate().filter(|(_, it)| it.r#type.can_identify())
    {
        let is_primary = table.primary_key == [position];
        let name = &column.name[prefix..];
        // Most columns are ruled out before their name is taken apart.
        if !is_primary && !table.primary_key.is_empty() && !column.is_unique {
            continue;
        }
        let Parts { subject: named, marker } = Parts::of(name);
        let named = run_together(&named);
        let is_short_form = match named.len() {
            1 => subject.len() == 1 && whole.starts_with(&named),
            _ => {
                (is_primary || position == 0)
                    && (endings.contains(&named) || abbreviates(&named, whole))
            }
        };
        let rank = match marker {
            Some(marker) if named == *whole => Some((marker, true)),
            Some(0) if named.is_empty() => Some((0, false)),
            Some(marker) if is_short_form => Some((marker + 1, true)),
            None if named == *whole || named == stem(&format!("{}name", subject.concat())) => {
                Some((MARKERS.len() + 1, true))
            }
            _ => column.is_unique.then_some((MARKERS.len() + 2, false)),
        };
        found.extend(rank.map(|(rank, is_named)| ((!is_primary, rank), column, is_named)));
    }
    found.sort_by_key(|(rank, ..)| *rank);
    found.into_iter().map(|(_, column, is_named)| (column, is_named)).collect()
}

/// The column of `table` that a column which is named after that table refers to.
pub fn meant_column<'a>(
    table: &'a Table,
    identifiers: &[(&'a Column, bool)],
    column: &Column,
    parts: &Parts,
) -> Option<&'a Column> {
    let fits = |it: &&Column| it.r#type.compares_with(&column.r#type);
    // A warehouse keeps the source's `customer_id` beside its own `customer_key`.
    let twin = table
        .columns
        .iter()
        .find(|it| it.name == column.name && parts.marker.is_some())
        .filter(fits);
    // `customer_code` means a customer's `code`, if customers have one besides their id.
    let ends_alike = |(it, is_named): &&(&Column, bool)| {
        let theirs = Parts::of(&it.name);
        fits(it) && theirs.marker == parts.marker && (*is_named || theirs.subject.is_empty())
    };
    // `line_number` counts lines, and is no key of a table `lines` whose key is `id`.
    let is_sure = parts.marker < MARKERS.iter().position(|marker| *marker == "code");
    let own = identifiers.first().map(|it| it.0).filter(fits);
    twin.or_else(|| Some(identifiers.iter().find(ends_alike)?.0)).or(
        own.filter(|own| is_sure || own.r#type.is_text() && Parts::of(&own.name).marker != Some(0))
    )
}

/// The length of a short prefix such as `o_` that all of a table's columns have.
pub fn shared_prefix(table: &Table) -> usize {
    let prefix = table.columns.first().and_then(|column| column.name.split_inclusive('_').next());
    let is_shared = |prefix: &&str| {
        prefix.len() <= 4
            && prefix.ends_with('_')
            && table.columns.iter().all(|it| it.name.starts_with(prefix))
    };
    prefix.filter(|_| table.columns.len() > 2).filter(is_shared).map_or(0, str::len)
}

/// The column beside `noteable_id` that says which table it refers to, such as `noteable_type`.
pub fn type_column<'a>(table: &'a Table, parts: &Parts) -> Option<(usize, &'a Column)> {
    let is_it = |(_, column): &(usize, &Column)| {
        let ending = column.name.len().checked_sub(4).and_then(|start| column.name.get(start..));
        column.r#type.is_text()
            && ending.is_some_and(|ending| ending.eq_ignore_ascii_case("type"))
            && lowercase(&column.name[..column.name.len() - 4]) == parts.subject
    };
    table
        .columns
        .iter()
        .enumerate()
        .find(is_it)
        .filter(|_| parts.marker == Some(0) && !parts.subject.is_empty())
}

pub fn keys(map: &Map) -> Vec<Key> {
    let tables = map.tables.iter().enumerate().filter(|(_, table)| !map.is_folded(table, None));
    let tables = Vec::from_iter(tables.map(|(index, table)| Known {
        index,
        table,
        subject: subject_of(table),
        identifiers: identifiers(table),
        prefix: shared_prefix(table),
    }));
    // The same few names recur in thousands of tables.
    let (mut keys, mut parts) = (Vec::new(), HashMap::<String, (Parts, String)>::new());
    for schema in tables.chunk_by(|a, b| a.table.schema == b.table.schema) {
        let targets = Targets::new(schema);
        let stored = schema.iter().filter(|it| it.table.kind != "view");
        let namesakes = Namesakes(HashMap::from_iter(stored.map(|it| {
            (run_together(&it.subject), (it.table, it.identifiers.iter().map(|it| it.0).collect()))
        })));
        for known in schema {
            let declared =
                map.links_from(known.index).flat_map(|link| &map.keys[link.key].comparisons);
            let declared = Vec::from_iter(declared.map(|[column, ..]| column.as_str()));
            for column in known.table.columns.iter().filter(|it| it.r#type.can_identify()) {
                let mut by_name = |name: &str| {
                    if !parts.contains_key(name) {
                        parts.insert(name.to_owned(), (Parts::of(name), lowercase(name).concat()));
                    }
                    let ((parts, plain), from) = (&parts[name], known.table);
                    let with_target = || {
                        let (to, target, evidence) = targets.of(known, column, parts, plain)?;
                        Some(Key::inferred((from, column), (to.table, target), evidence))
                    };
                    if parts.marker.is_some() {
                        return with_target();
                    }
                    let exact = namesakes.exact(from, column, name);
                    exact.or_else(with_target).or_else(|| namesakes.in_role(from, column, name))
                };
                if !declared.contains(&&*column.quoted()) {
                    // `country1` and `player_2_id` are numbered because there are two of them.
                    let name = &column.name[known.prefix..];
                    let unnumbered = name.replace(|it: char| it.is_ascii_digit(), "");
                    keys.extend(
                        by_name(name)
                            .or_else(|| by_name(Some(&unnumbered).filter(|it| *it != name)?)),
                    );
                }
            }
        }
    }
    keys
}

struct Known<'a> {
    index: usize,
    table: &'a Table,
    subject: Vec<String>,
    identifiers: Vec<(&'a Column, bool)>,
    /// The length of its [`shared_prefix`].
    prefix: usize,
}

type Target<'a> = (&'a Known<'a>, &'a Column, Evidence);

/// The tables of one schema that a column could refer to.
struct Targets<'a> {
    /// By each ending of their names, with how many words come before it: `ci_jobs` is under `cijob`
    /// and `job`. Whole names come first.
    by_subject: HashMap<String, Vec<(&'a Known<'a>, usize)>>,
    /// By the names of their identifiers, with whether that is named after the table.
    by_identifier: HashMap<String, Vec<(&'a Known<'a>, &'a Column, bool)>>,
}

impl<'a> Targets<'a> {
    fn new(tables: &'a [Known<'a>]) -> Self {
        let mut targets = Self { by_subject: HashMap::new(), by_identifier: HashMap::new() };
        for known in
            tables.iter().filter(|it| !it.identifiers.is_empty() && it.table.kind != "view")
        {
            for start in 0..known.subject.len() {
                let tables =
                    targets.by_subject.entry(run_together(&known.subject[start..])).or_default();
                tables.insert(if start == 0 { 0 } else { tables.len() }, (known, start));
            }
            for &(column, is_named) in &known.identifiers {
                let name = lowercase(&column.name[known.prefix..]).concat();
                let is_primary = known.table.primary_key.len() == 1
                    && std::ptr::eq(column, known.identifiers[0].0);
                let is_specific = !MARKERS.contains(&&*name) && !GENERIC.contains(&&*name);
                if is_specific && (is_primary || is_named && name != known.subject.concat()) {
                    targets.by_identifier.entry(name).or_default().push((known, column, is_named));
                }
            }
        }
        targets
    }

    /// `plain` is the column's name in lower case and without separators.
    fn of(
        &self,
        from: &'a Known<'a>,
        column: &Column,
        parts: &Parts,
        plain: &str,
    ) -> Option<Target<'a>> {
        let target = if parts.marker.is_some() && !parts.subject.is_empty() {
            let whole = self.named(from, column, parts, &run_together(&parts.subject), true);
            whole
                .or_else(|| self.with_same_name(from, column, plain))
                .or_else(|| self.hinted(from, column, parts))
        } else {
            self.with_same_name(from, column, plain).or_else(|| self.in_role(column, parts))
        };
        target.filter(|(_, target, _)| !std::ptr::eq(*target, column))
    }

    /// The table that `subject` is the whole name of, or else the end of the name.
    fn named(
        &self,
        from: &Known,
        column: &Column,
        parts: &Parts,
        subject: &str,
        must_be_whole: bool,
    ) -> Option<Target<'a>> {
        let candidates = self.by_subject.get(subject)?;
        let takes_parts = !must_be_whole && candidates.len() <= MOST_CANDIDATES;
        let candidates = candidates.iter().take_while(|(_, start)| *start == 0 || takes_parts);
        // `ci_jobs.stage_id` means `ci_stages` rather than `deploy_stages`.
        let rank = |(known, start): &(&Known, usize)| {
            (*start > 0, !from.subject.starts_with(&known.subject[..*start]), *start)
        };
        // `team_badges` has a `badge_id` too, so it only links badges and holds none.
        let is_link = |known: &Known| {
            known
                .table
                .columns
                .iter()
                .any(|it| it.name == column.name && !std::ptr::eq(it, known.identifiers[0].0))
        };
        let others = candidates
            .filter(|(known, start)| *start == 0 || known.index != from.index && !is_link(known));
        let (to, start) = *only_best(others, |candidate| rank(candidate))?;
        let target = meant_column(to.table, &to.identifiers, column, parts)?;
        Some((
            to,
            target,
            if start == 0 && must_be_whole { Evidence::Name } else { Evidence::Hint },
        ))
    }

    fn with_same_name(&self, from: &Known, column: &Column, plain: &str) -> Option<Target<'a>> {
        let candidates =
            self.by_identifier.get(plain).filter(|all| all.len() <= MOST_CANDIDATES)?.iter();
        let candidates =
            candidates.filter(|(_, target, _)| target.r#type.compares_with(&column.r#type));
        let rank =
            |(known, _, is_named): &&(&Known, &Column, bool)| (!is_named, known.subject.len());
        let &(to, target, is_named) = only_best(candidates, rank)?;
        (to.index != from.index || std::ptr::eq(target, column)).then_some((
            to,
            target,
            if is_named { Evidence::Name } else { Evidence::Hint },
        ))
    }

    /// A part of the name fits: `source_account_id`, `sourceaccountid`, `parent_id` or `owner_id`.
    fn hinted(&self, from: &'a Known<'a>, column: &Column, parts: &Parts) -> Option<Target<'a>> {
        let is_own = from
            .identifiers
            .first()
            .is_some_and(|(own, is_named)| std::ptr::eq(*own, column) && *is_named);
        if is_own || type_column(from.table, parts).is_some() {
            return None;
        }
        let is_of_people =
            from.subject.last().is_some_and(|last| PEOPLE.iter().any(|it| stem(it) == stem(last)));
        if matches!(&parts.subject[..], [only] if only == "parent" || is_of_people && RELATIVES.contains(&only.as_str()))
        {
            let (own, _) = from
                .identifiers
                .first()
                .filter(|(own, _)| own.r#type.compares_with(&column.r#type))?;
            return Some((from, own, Evidence::Hint));
        }
        let by_words =
            (0..parts.subject.len()).map(|start| (run_together(&parts.subject[start..]), false));
        let last = run_together(&parts.subject[parts.subject.len() - 1..]);
        // A shorter ending, such as the `port` of `report`, fits by chance.
        let starts =
            last.char_indices().map(|(at, _)| at).filter(|at| *at > 2 && last.len() - at > 4);
        let by_letters = starts.map(|at| (last[at..].to_owned(), true));
        let mut endings = by_words.chain(by_letters);
        let named = || {
            endings.find_map(|(ending, must_be_whole)| {
                self.named(from, column, parts, &ending, must_be_whole)
            })
        };
        let (to, target, _) = self.in_role(column, parts).or_else(named)?;
        // `accounts.provider_account_id` is an id in another system.
        let is_relative = parts.names_a_role()
            || parts.subject.iter().any(|word| RELATIVES.iter().any(|it| word.starts_with(it)));
        (to.index != from.index || is_relative).then_some((to, target, Evidence::Hint))
    }

    fn in_role(&self, column: &Column, parts: &Parts) -> Option<Target<'a>> {
        // A text such as `author` or `sent_by` is more often a name than a key.
        if parts.marker.is_none() && column.r#type.is_text() || !parts.names_a_role() {
            return None;
        }
        let tables = |name: &&str| self.by_subject.get(&stem(name));
        let whole = PEOPLE
            .iter()
            .filter_map(tables)
            .filter_map(|all| all.first())
            .find(|(_, start)| *start == 0);
        // A framework puts its own name before it, as in `auth_user`.
        let only = || tables(&PEOPLE[0]).filter(|all| all.len() == 1)?.first();
        let (to, _) = whole.or_else(only)?;
        let (target, _) =
            to.identifiers.iter().find(|(it, _)| it.r#type.compares_with(&column.r#type))?;
        Some((to, target, Evidence::Hint))
    }
}

/// The item of the lowest rank, unless another shares that rank.
fn only_best<T, R: Ord>(
    items: impl Iterator<Item = T> + Clone,
    rank: impl Fn(&T) -> R,
) -> Option<T> {
    let best = items.clone().map(|item| rank(&item)).min()?;
    let mut best = items.filter(|item| rank(item) == best);
    best.next().filter(|_| best.next().is_none())
}
