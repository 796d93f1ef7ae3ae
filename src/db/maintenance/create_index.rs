//! Builds an index concurrently under a working name with a random part, and renames it once it is valid.
//! So what a failure leaves under that name is ours, whatever other sessions have built meanwhile.
//!
//! Each partition gets its index in that way. The index on the whole table then only has to attach them.

use adaptive_pg_wire::SqlState;

use super::command::{self, Command, Maintained};
use super::leftovers::{DropOutcome, Leftovers};
use crate::base::error::{Result, ToolError};
use crate::base::random;
use crate::db::session::target::Target;
use crate::db::sql::{Ident, Sql};

/// Two builds that start on one table at the same moment can deadlock, and one is then started again.
const TRIES: usize = 3;
/// How many further names are tried where another session has taken the one that was planned.
const OTHER_NAMES: usize = 50;

pub struct CreateIndex {
    /// `CREATE INDEX`, with or without `UNIQUE`.
    pub words: &'static str,
    pub definition: String,
    /// The index on the table, or one on each of its partitions that hold rows.
    pub leaves: Vec<NewIndex>,
    /// The index on the table itself, if the table is partitioned.
    pub parent: Option<NewIndex>,
}

pub struct NewIndex {
    pub schema: Ident,
    pub table: Ident,
    pub table_oid: u32,
    pub name: Ident,
    /// What [`generated_names`] made the name from, unless the caller chose it.
    pub stem: Option<String>,
}

/// The names that Postgres would try for an index, in its order.
pub fn generated_names(stem: &str) -> impl Iterator<Item = String> {
    let stem = &stem[..stem.floor_char_boundary(54)];
    (0..).map(move |number| match number {
        0 => format!("{stem}_idx"),
        number => format!("{stem}_idx{number}"),
    })
}

impl NewIndex {
    fn qualified(&self, name: &Ident) -> String {
        format!("{}.{}", self.schema.quoted(), name.quoted())
    }

    fn working_name(&self) -> Result<Ident> {
        let name = self.name.as_str();
        Ident::new(format!("{}_apm{}", &name[..name.floor_char_boundary(46)], random::id::<6>()))
    }

    /// Runs `command` with the planned name, or with the next free one if the server chose that name.
    async fn take_name(
        &self,
        target: Target<'_>,
        command: impl Fn(&Ident) -> Command,
    ) -> Result<(Ident, Vec<String>)> {
        let others = self.stem.as_deref().map(|stem| generated_names(stem).take(OTHER_NAMES));
        let mut others = Vec::from_iter(others.into_iter().flatten()).into_iter();
        let mut name = self.name.clone();
        loop {
            match (command(&name).run(target).await, others.next()) {
                (Err(error), Some(next)) if is_name_taken(&error) => name = Ident::new(next)?,
                (outcome, _) => return Ok((name, outcome?)),
            }
        }
    }

    async fn rename(&self, target: Target<'_>, working_name: &Ident) -> Result<Ident> {
        let rename = |name: &Ident| {
            let text =
                format!("ALTER INDEX {} RENAME TO {}", self.qualified(working_name), name.quoted());
            Command::new(Sql::by_postgres(text, Vec::new()))
        };
        Ok(self.take_name(target, rename).await?.0)
    }
}

/// Whether `error` says that an index's name is taken. Postgres reports that in a second way if the session
/// that took the name had not yet committed.
fn is_name_taken(error: &ToolError) -> bool {
    error.sqlstate == SqlState::DUPLICATE_TABLE
        || error.sqlstate == SqlState::UNIQUE_VIOLATION
            && error.message.contains("pg_class_relname_nsp_index")
}

impl CreateIndex {
    pub fn commands(&self) -> Vec<Sql> {
        let leaves = self.leaves.iter().map(|leaf| self.concurrent(leaf, &leaf.name));
        leaves.chain(self.parent.iter().map(|parent| self.sql("", parent, &parent.name))).collect()
    }

    fn concurrent(&self, index: &NewIndex, name: &Ident) -> Sql {
        self.sql(" CONCURRENTLY", index, name)
    }

    fn sql(&self, how: &str, index: &NewIndex, name: &Ident) -> Sql {
        let Self { words, definition, .. } = self;
        let (name, table) = (name.quoted(), index.qualified(&index.table));
        Sql::free(format!("{words}{how} {name} ON {table} {definition}"), Vec::new())
    }

    pub(super) async fn run(&self, target: Target<'_>) -> Result<Maintained> {
        let names = self.leaves.iter().map(NewIndex::working_name).collect::<Result<Vec<_>>>()?;
        let leaves = Vec::from_iter(self.leaves.iter().zip(&names));
        let leftovers = Leftovers::named(leaves.iter().map(|(leaf, name)| leaf.qualified(name)));
        match self.build_all(target, &leaves, &leftovers).await {
            Ok(done) => Ok(done),
            Err(mut error) => {
                for (leaf, name) in leaves {
                    error.message = error.message.replace(name.as_str(), leaf.name.as_str());
                }
                Err(leftovers.remove(target).await.added_to(error))
            }
        }
    }

    /// Each of the `leaves` comes with its working name.
    async fn build_all(
        &self,
        target: Target<'_>,
        leaves: &[(&NewIndex, &Ident)],
        leftovers: &Leftovers,
    ) -> Result<Maintained> {
        let (mut commands, mut notices) = (Vec::new(), Vec::new());
        for (leaf, name) in leaves {
            notices.extend(self.build(target, leaf, name).await?);
        }
        let Some(parent) = &self.parent else {
            for (leaf, name) in leaves {
                commands.push(self.concurrent(leaf, &leaf.rename(target, name).await?));
            }
            return Ok(Maintained { commands, notices });
        };
        let attach = |name: &Ident| {
            Command::making_partitioned_index(self.sql("", parent, name), parent.qualified(name))
        };
        let (parent_name, said) = parent.take_name(target, attach).await?;
        notices.extend(said);

        // The index is committed, so nothing below fails the call. Where a partition had such an index
        // already, Postgres has attached that one, and ours is spare.
        let spare = leftovers.find(target).await.unwrap_or_default();
        for &(leaf, name) in leaves {
            if spare.iter().any(|index| index.quoted == leaf.qualified(name)) {
                let table = leaf.qualified(&leaf.table);
                notices.push(format!("{table} had such an index already, and keeps that one."));
                continue;
            }
            let renamed = leaf.rename(target, name).await;
            commands.push(self.concurrent(leaf, renamed.as_ref().unwrap_or(name)));
        }
        commands.push(self.sql("", parent, &parent_name));
        match leftovers.remove(target).await {
            DropOutcome::NoneLeft | DropOutcome::Removed => {}
            removal => notices.push(removal.sentence()),
        }
        Ok(Maintained { commands, notices })
    }

    async fn build(
        &self,
        target: Target<'_>,
        index: &NewIndex,
        name: &Ident,
    ) -> Result<Vec<String>> {
        let mut tries = 1..TRIES;
        loop {
            command::wait_for_other_builds(target, index.table_oid).await?;
            match Command::new(self.concurrent(index, name)).run(target).await {
                Err(error)
                    if error.sqlstate == SqlState::DEADLOCK_DETECTED && tries.next().is_some() =>
                {
                    command::wait_for_other_builds(target, index.table_oid).await?;
                    let text =
                        format!("DROP INDEX CONCURRENTLY IF EXISTS {}", index.qualified(name));
                    Command::new(Sql::by_postgres(text, Vec::new())).run(target).await?;
                }
                outcome => return outcome,
            }
        }
    }
}
